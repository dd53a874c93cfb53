"""From each chain's drift to the comparison of the two arms."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sway.errors import listing
from sway.probes.base import Artifact
from sway.probes.sae.drift.evidence import Cell, Direction, Fidelity, Layer
from sway.stats.arrays import Floats

Arm = Literal["real", "null"]
ARMS: tuple[Arm, Arm] = ("real", "null")
Decoders = dict[str, NDArray[Any]]
"""By seed."""
_ROUNDING = 1e-12


@dataclass
class Step:
    """The chains of one layer at one step: each one's drift, by seed."""

    real: dict[str, float] = field(default_factory=dict)
    null: dict[str, float] = field(default_factory=dict)
    direction: Direction | None = None
    by_latent: tuple[Floats, Floats] | None = None
    """[chains, latents], for the real arm and the null."""

    @classmethod
    def of(
        cls, real: Decoders, null: Decoders, starts: Sequence[Decoders], *, shared: bool
    ) -> Self:
        """`starts` has each arm's decoders at step 0, which may all be one `shared` SAE's."""
        drifts = [
            {seed: 1 - matched_cosines(decoder, start[seed]) for seed, decoder in arm.items()}
            for arm, start in zip((real, null), starts, strict=True)
        ]
        means = ({seed: float(own.mean()) for seed, own in arm.items()} for arm in drifts)
        step = cls(next(means), next(means))
        if shared:
            step.direction = direction(real, null)
            step.by_latent = np.array([*drifts[0].values()]), np.array([*drifts[1].values()])
        return step


@dataclass(frozen=True)
class Chains:
    steps: dict[tuple[Layer, int], Step]
    paired: bool = False
    fidelity: Fidelity | None = None
    files: Mapping[str, Artifact] = field(default_factory=dict)
    """The SAEs that were trained."""


def matched_cosine(one: NDArray[Any], other: NDArray[Any]) -> float:
    return float(matched_cosines(one, other).mean())


def matched_cosines(one: NDArray[Any], other: NDArray[Any]) -> Floats:
    """Between same-index rows. A row that is zero in both has not moved."""
    dots, first, second = (
        np.einsum("md,md->m", a, b, dtype=np.float64)
        for a, b in ((one, other), (one, one), (other, other))
    )
    lengths = np.sqrt(first * second)
    cosines = np.divide(dots, lengths, out=(first == second) * 1.0, where=lengths > 0)
    return np.asarray(np.clip(cosines, -1, 1))


def direction(real: Decoders, null: Decoders) -> Direction | None:
    """From each arm's decoders, by seed. Chains of one seed saw the same data, so are left out."""
    if min(len(real), len(null)) < 2:
        return None
    within = [[matched_cosine(*two) for two in combinations(a.values(), 2)] for a in (real, null)]
    across = [matched_cosine(real[r], null[n]) for r in real for n in null if r != n]
    return Direction(
        within_real=float(np.mean(within[0])),
        within_null=float(np.mean(within[1])),
        across=float(np.mean(across)),
        separated=min(*within[0], *within[1]) > max(across),
    )


def p_above(real: Floats, null: Floats, *, paired: bool) -> float | None:
    """A one-sided t-test. Chains that do not vary at all are copies, and support no test."""
    from scipy.special import stdtr

    if min(len(real), len(null)) < 2:
        return None
    samples = [real - null] if paired else [real, null]
    if max(np.ptp(sample) for sample in samples) <= _ROUNDING:
        return None
    shares = [sample.var(ddof=1) / len(sample) for sample in samples]
    parts = (share**2 / (len(sample) - 1) for share, sample in zip(shares, samples, strict=True))
    t = (real.mean() - null.mean()) / math.sqrt(sum(shares))
    return float(stdtr(sum(shares) ** 2 / sum(parts), -t))


def cells(chains: Chains, note: Callable[[str], None]) -> list[Cell]:
    """By layer and step, wherever both arms have a chain."""
    both = {key: step for key, step in chains.steps.items() if step.real and step.null}
    if lone := [place(*key) for key in chains.steps if key not in both]:
        note(f"only one arm has chains at {listing(lone)}, so nothing is compared there")
    layers = list(dict.fromkeys(layer for layer, _ in both))
    if all(isinstance(layer, int) for layer in layers):
        layers.sort(key=lambda layer: int(layer or 0))
    found = []
    for layer in layers:
        steps = sorted(step for own, step in both if own == layer)
        found += [
            _cell(layer, step, both[layer, step], chains.paired, step in (steps[0], steps[-1]))
            for step in steps
        ]
    return found


def last_steps(found: Sequence[Cell]) -> list[Cell]:
    return list({cell.layer: cell for cell in found}.values())


def place(layer: Layer, step: int) -> str:
    return f"step {step}" if layer is None else f"step {step} of layer {layer}"


def _cell(layer: Layer, number: int, step: Step, paired: bool, decisive: bool) -> Cell:
    real, null = (np.array([arm[seed] for seed in sorted(arm)]) for arm in (step.real, step.null))
    gap, wider = real.mean() - null.mean(), max(np.ptp(real), np.ptp(null))
    return Cell(
        layer=layer,
        step=number,
        real_mean=real.mean(),
        null_mean=null.mean(),
        n_real=len(real),
        n_null=len(null),
        real_range=(real.min(), real.max()),
        null_range=(null.min(), null.max()),
        null_share=null.mean() / real.mean() if real.mean() > _ROUNDING else None,
        residual_mean=gap,
        residual_range=(real.min() - null.max(), real.max() - null.min()),
        gap_ratio=gap / wider if wider > _ROUNDING else None,
        disjoint=bool(real.min() > null.max() or null.min() > real.max()),
        p_value=p_above(real, null, paired=paired),
        decisive=decisive,
        real=step.real,
        null=step.null,
        direction=step.direction,
    )
