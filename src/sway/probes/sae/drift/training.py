"""Chains that sway trains itself: two arms that differ only in whose activations they see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sway.errors import InputError
from sway.models.devices import choose_device
from sway.models.requests import SplicedLoss
from sway.models.sae.arrays import row_slices
from sway.models.sae.capture import Captured, capture
from sway.models.sae.dictionary import Dictionary
from sway.models.sae.training import Schedule, train, untrained
from sway.models.views import BASE, FT, View
from sway.probes.base import Artifact, ProbeContext
from sway.probes.sae.drift.cells import Arm, Chains, Step
from sway.probes.sae.drift.evidence import Fidelity, Layer
from sway.probes.sae.drift.fields import DriftFields
from sway.probes.sae.drift.shelf import Shelf
from sway.stats.arrays import Ints

_HELD_OUT = 0.1
_ASSESSED_TOKENS = 2**15
_NOT_KEPT: Artifact = Path.touch
"""Stands for files that nobody asked for, so that a cached result is known to lack them."""


@dataclass(frozen=True)
class _Subject:
    """A model, its activations, and its losses at each hook: untouched, zeroed, and at the mean."""

    context: ProbeContext
    view: View
    seen: Captured
    losses: dict[str, tuple[float, float, float]]


@dataclass
class Arms:
    """The chains of one layer, all from one SAE."""

    start: Dictionary
    seeds: int
    schedule: Schedule
    units: list[Ints]
    """The rows of each sampling unit that may be trained on."""
    rng: Callable[[str], np.random.Generator]
    latest: dict[Arm, list[Dictionary]] = field(default_factory=dict)

    def retrain(self, arm: Arm, step: int, x: NDArray[Any], advance: Callable[[], None]) -> None:
        """The generator is named by seed and step alone, so both arms draw the same rows."""
        chains = self.latest.setdefault(arm, [self.start] * self.seeds)
        for seed, previous in enumerate(chains):
            rng = self.rng(f"chain {seed}, step {step}")
            drawn = rng.integers(len(self.units), size=len(self.units))
            rows = np.concatenate([self.units[unit] for unit in drawn])
            chains[seed] = train(previous, x, rows, self.schedule, rng)
            advance()

    def compare(self) -> Step:
        origin = self.start.w_dec.cpu().numpy()
        real, null = (
            {str(seed): sae.w_dec.cpu().numpy() for seed, sae in enumerate(chains)}
            for chains in (self.latest["real"], self.latest["null"])
        )
        return Step.of(real, null, [dict.fromkeys(real, origin)] * 2, shared=True)


class ChainTrainer:
    def __init__(self, probe: DriftFields, context: ProbeContext) -> None:
        self._probe, self._context = probe, context
        (self._tokens,) = probe.measurements()
        self._hooks = probe.hooks
        self._nmse: list[float] = []
        self._dead: list[float] = []
        self._recovered: tuple[list[float], list[float]] = [], []
        """Against zeros, and against the mean."""
        self._shelf = Shelf(probe.blocks, context.provenance.base) if context.saves else None

        items = self._tokens.items
        counts = np.array([len(ids) for ids in context.measure(self._tokens)["token_ids"]])
        order = context.rng("held-out texts").permutation(items.units.max() + 1)
        held, kept = np.split(order, [max(1, round(_HELD_OUT * len(order)))])
        unit_of_token = np.repeat(items.units, counts)
        ends = np.cumsum(np.bincount(unit_of_token))
        by_unit = np.split(np.argsort(unit_of_token, kind="stable"), ends[:-1])
        self._units = [by_unit[unit] for unit in kept]
        self._held_rows = np.concatenate([by_unit[unit] for unit in held])
        scored = context.rng("scored texts").permutation(np.flatnonzero(np.isin(items.units, held)))
        before = np.cumsum(counts[scored]) - counts[scored]
        self._scored = items.take(scored[before < probe.loss_tokens].tolist())

    def run(self) -> Chains:
        probe, events = self._probe, self._context.events
        base = self._read(self._context, BASE)
        layers = {hook: self._start(hook, base) for hook in self._hooks}
        steps: dict[tuple[Layer, int], Step] = {}
        for step, tuned in enumerate(self._fine_tunes(base), 1):
            null = replace(base, context=tuned.context)  # the same base, with no reloading
            subjects: dict[Arm, _Subject] = {"real": tuned, "null": null}
            for hook, arms in layers.items():
                with events.task(f"step {step} at {hook}", 2 * probe.seeds) as advance:
                    for arm, subject in subjects.items():
                        arms.retrain(arm, step, subject.seen.activations[hook], advance)
                        self._assess(arms.latest[arm], hook, subject)
                        for seed, sae in enumerate(arms.latest[arm]):
                            self._keep(sae, hook, f"{arm}-{seed}/step-{step}")
                steps[hook, step] = arms.compare()
            del tuned, null, subjects, subject  # a checkpoint goes before the next one loads
        worst = Fidelity(
            nmse=max(self._nmse),
            loss_recovered=min(self._recovered[0], default=None),
            loss_recovered_vs_mean=min(self._recovered[1], default=None),
            dead_share=max(self._dead),
        )
        files = self._shelf.artifacts() if self._shelf else {"saes": _NOT_KEPT}
        return Chains(steps, paired=True, fidelity=worst, files=files)

    def _keep(self, sae: Dictionary, hook: str, name: str) -> None:
        if self._shelf:
            self._shelf.put(sae, hook, name)

    def _start(self, hook: str, base: _Subject) -> Arms:
        probe, x, rng = self._probe, base.seen.activations[hook], self._context.rng("step 0")
        rows = np.concatenate(self._units)
        schedule = Schedule(probe.updates, probe.batch_size, probe.learning_rate, probe.blocks)
        with self._context.events.task(f"step 0 at {hook}"):
            device = choose_device(self._context.models.options.device)
            blank = untrained(x, rows, probe.size, probe.k, rng).to(device)
            start = train(blank, x, rows, replace(schedule, updates=probe.initial_updates), rng)
            self._assess([start], hook, base)
            self._keep(start, hook, "step-0")
        return Arms(start, probe.seeds, schedule, self._units, self._context.rng)

    def _fine_tunes(self, base: _Subject) -> Iterator[_Subject]:
        """What the real arm sees at each step."""
        current = base.context
        if self._probe.checkpoints is None:
            yield from [self._read(current, FT)] * self._probe.steps
        for path in self._probe.checkpoints or ():
            current = current.at_checkpoint(path, [self._tokens])
            ids = np.concatenate(list(current.measure(self._tokens)["token_ids"]))
            if not np.array_equal(ids, base.seen.token_ids):
                raise InputError(
                    f"{path}: it tokenises the texts differently from the suite's model, so the "
                    "arms would not see the same data. Name it, or one like it, under "
                    '"models: {ft: ...}".'
                )
            yield self._read(current, FT)

    def _read(self, context: ProbeContext, view: View) -> _Subject:
        batches = context.stream(replace(self._tokens, hooks=tuple(self._hooks)), view)
        seen = capture(batches, context.measure(self._tokens)["token_ids"], self._hooks)
        subject = _Subject(context, view, seen, {})
        for hook in self._hooks if self._probe.loss_tokens else ():
            mean = _constant(seen.activations[hook], np.concatenate(self._units))
            losses = (self._loss(subject, hook, by) for by in ("themselves", "zeros", mean))
            subject.losses[hook] = next(losses), next(losses), next(losses)
        return subject

    def _loss(self, subject: _Subject, hook: str, by: Any) -> float:
        truncate, losses = self._probe.truncate, np.zeros(len(self._scored))
        request = SplicedLoss(items=self._scored, truncate=truncate, hook=hook, replacement=by)
        for rows, columns in subject.context.stream(request, subject.view):  # which keeps no SAE
            losses[rows] = columns["loss"]
        return float(losses.sum())

    def _assess(self, saes: Sequence[Dictionary], hook: str, subject: _Subject) -> None:
        x = subject.seen.activations[hook]
        clean, *ablated = subject.losses.get(hook, (0.0, 0.0, 0.0))
        for sae in saes:
            self._nmse.append(held_out_nmse(sae, x, self._held_rows))
            self._dead.append(dead_share(sae, x))
            loss = self._loss(subject, hook, sae) if max(ablated) > clean else clean
            for recovered, worst in zip(self._recovered, ablated, strict=True):
                if worst > clean:
                    recovered.append((worst - loss) / (worst - clean))


def _constant(x: NDArray[Any], rows: Ints) -> Dictionary:
    """An SAE that gives the mean of these rows whatever it reads."""
    mean = torch.tensor(x[_spread(rows)].mean(axis=0, dtype=np.float64), dtype=torch.float32)
    silent = torch.zeros(1, len(mean))
    return Dictionary(w_enc=silent.T, b_enc=torch.zeros(1), w_dec=silent, b_dec=mean)


def held_out_nmse(sae: Dictionary, x: NDArray[Any], rows: Ints) -> float:
    held = sae.tensor(x[_spread(rows)])
    parts = (held[chunk] for chunk in row_slices(len(held), sae.size))
    error = sum(float((part - sae.reconstruct(part)).square().sum()) for part in parts)
    return error / max(float((held - held.mean(0)).square().sum()), 1e-12)


def dead_share(sae: Dictionary, x: NDArray[Any]) -> float:
    rows = _spread(np.arange(len(x)))
    live = torch.zeros_like(sae.b_enc, dtype=torch.bool)
    for chunk in row_slices(len(rows), 8 * sae.size):
        live |= sae.encode(sae.tensor(x[rows[chunk]])).any(0)
        if live.all():
            break
    return 1 - int(live.sum()) / sae.size


def _spread(rows: Ints) -> Ints:
    return rows[:: -(-len(rows) // _ASSESSED_TOKENS)]
