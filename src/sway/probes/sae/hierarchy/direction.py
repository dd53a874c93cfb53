"""S_res: does the direction that predicts a child hold both the child's and the parent's?

The probe's labels are the child's own firings, so this checks consistency, not meaning.

The fit is written in what NumPy and torch share. It runs in torch on the SAE's accelerator, and
otherwise in NumPy, so that grading saved arrays does not import torch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.events import Events
from sway.models.memory import free_bytes
from sway.models.sae.activations import SaeActivations
from sway.probes.sae.hierarchy import metrics
from sway.probes.sae.hierarchy.metrics import Pairs, Totals
from sway.probes.sae.hierarchy.record import Block
from sway.probes.sae.hierarchy.rules import Rules
from sway.stats.arrays import Floats, Ints

_CPU_BATCH_BYTES = 2**21
"""As much as stays in a processor's cache."""
_GPU_BATCH_BYTES = 2**30
"""Enough that a step's arithmetic outlasts the launching of its kernels."""
_SHARE_OF_FREE = 0.25
"""Of a GPU's free memory: the most that the activations take, and the most that a batch does."""
_SCORED_TOGETHER = 64


@dataclass(frozen=True, kw_only=True)
class Directions:
    """A value for each edge: NaN where there was no probe."""

    sres: Floats
    parent_rank: Floats
    child_rank: Floats

    @property
    def worse_rank(self) -> Floats:
        return np.maximum(self.parent_rank, self.child_rank)


class _Arrays:
    """Where arrays are made: in NumPy, or in torch on a device."""

    def __init__(self, device: str | None) -> None:
        self.xp: Any = np
        self.device, self.room, self.batch_bytes = device, 0, _CPU_BATCH_BYTES
        self.wide: Any = np.float64  # NumPy adds rows one by one, and its rounding builds up
        if device is not None:
            import torch

            free = free_bytes(device)
            self.xp, self.wide = torch, None
            self.room = _GPU_BATCH_BYTES if free is None else int(_SHARE_OF_FREE * free)
            self.batch_bytes = min(_GPU_BATCH_BYTES, self.room)

    def put(self, array: Any) -> Any:
        return self.xp.asarray(array, device=self.device)

    def put_if_small(self, array: NDArray[Any]) -> Any:
        return self.put(array) if array.nbytes <= self.room else array

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(self.xp.asarray(array, device="cpu"))


def worth_probing(edges: Pairs, totals: Totals, rules: Rules) -> metrics.Mask:
    frequent = totals.count[edges.child] >= rules.sres_min_count
    eligible = frequent & (metrics.pmi(edges, totals, rules) > 0)
    children = np.unique(edges.child[eligible])
    order = np.argsort(-totals.count[children], kind="stable")
    return eligible & np.isin(edges.child, children[order[: rules.sres_max_children]])


def directions(
    edges: Pairs,
    chosen: metrics.Mask,
    children: Block,
    source: SaeActivations,
    rules: Rules,
    events: Events,
    fitted: dict[int, Floats],
) -> Directions:
    """`fitted` keeps each child's probe, for its edges from other blocks."""
    found = np.full((3, len(edges)), np.nan)
    wanted = np.unique(edges.child[chosen]).tolist()
    new = [child for child in wanted if child not in fitted]
    arrays = _Arrays(source.accelerator)
    with events.task("probing children's directions", len(new)) as advance:
        for child, weight in _probes(new, children, source.resid, rules, arrays):
            fitted[child] = weight / max(float(np.linalg.norm(weight)), 1e-12)
            advance()
    probed = [child for child in wanted if child in fitted]
    weights, w_dec = [fitted[child] for child in probed], arrays.put(source.w_dec)
    for start in range(0, len(probed), _SCORED_TOGETHER):
        part = slice(start, start + _SCORED_TOGETHER)
        nearness = arrays.get(arrays.put(np.array(weights[part])) @ w_dec.T)
        for child, scores in zip(probed[part], nearness, strict=True):
            own = np.flatnonzero(chosen & (edges.child == child))
            ranks = metrics.ranks(scores, np.append(edges.parent[own], child))
            found[0, own] = np.minimum(scores[edges.parent[own]], scores[child])
            found[1, own], found[2, own] = ranks[:-1], ranks[-1]
    return Directions(sres=found[0], parent_rank=found[1], child_rank=found[2])


def sample(child: int, firing: Ints, tokens: int, rules: Rules) -> tuple[Ints, Ints] | None:
    """Tokens on which the child fires and on which it does not, or None if too few exist."""
    silent = tokens - len(firing)
    if not len(firing) or silent < rules.sres_min_negatives:
        return None
    rng = np.random.default_rng(child)
    positives = rng.choice(firing, min(len(firing), rules.sres_max_positives), replace=False)
    nth = rng.choice(silent, min(silent, rules.sres_negative_ratio * len(positives)), replace=False)
    return positives, nth + np.searchsorted(firing - np.arange(len(firing)), nth, side="right")


def _probes(
    wanted: list[int], children: Block, resid: NDArray[Any], rules: Rules, arrays: _Arrays
) -> Iterator[tuple[int, NDArray[Any]]]:
    """Samples of like size are fitted side by side."""
    held = arrays.put_if_small(resid) if wanted else resid
    batch: dict[int, tuple[Ints, Ints]] = {}

    def fitted() -> Iterator[tuple[int, NDArray[Any]]]:
        return zip(batch, _fit(list(batch.values()), held, rules, arrays), strict=True)

    for child in sorted(wanted, key=lambda child: len(children.tokens_of(child))):
        rows = sample(child, children.tokens_of(child), len(resid), rules)
        if rows is None:
            continue
        batch[child] = rows
        if (len(batch) + 1) * sum(map(len, rows)) * resid[0].nbytes > arrays.batch_bytes:
            yield from fitted()
            batch = {}
    if batch:
        yield from fitted()


def _fit(
    samples: list[tuple[Ints, Ints]], resid: Any, rules: Rules, arrays: _Arrays
) -> NDArray[Any]:
    """The weights of a class-balanced logistic regression for each sample, by full-batch Adam."""
    longest, width = max(len(yes) + len(no) for yes, no in samples), resid.shape[1]
    xp, like = arrays.xp, {"dtype": arrays.put(resid[:1]).dtype, "device": arrays.device}
    x = xp.zeros((len(samples), longest, width + 1), **like)
    signs, shares = np.zeros((2, len(samples), longest, 1))
    for index, (yes, no) in enumerate(samples):
        rows, size = arrays.put(resid[np.append(yes, no)]), len(yes) + len(no)
        x[index, :size, :width], x[index, :, width] = rows - rows.mean(0, dtype=arrays.wide), 1
        signs[index, :size, 0] = np.repeat([1, -1], [len(yes), len(no)])
        shares[index, :size, 0] = np.repeat([len(no) / len(yes), 1], [len(yes), len(no)]) / size
    weights, mean, square = xp.zeros((3, len(samples), width + 1, 1), **like)
    penalty = xp.asarray([[2 * rules.sres_l2]] * width + [[0.0]], **like)
    signs, pulls, transposed = xp.asarray(signs, **like), xp.asarray(signs * shares, **like), x.mT
    for step in range(1, rules.sres_steps + 1):
        # The clip keeps the terms of well-fitted tokens from becoming slow subnormal numbers.
        odds = xp.exp((signs * (x @ weights)).clip(max=50))
        gradient = penalty * weights - transposed @ (pulls / (1 + odds))
        if step == 1:  # Balanced classes cancel exactly, and Adam would magnify the rounding.
            gradient[:, width] = 0
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        spread = xp.sqrt(square / (1 - 0.999**step)) + 1e-8
        weights -= rules.sres_rate / (1 - 0.9**step) * mean / spread
    return arrays.get(weights[:, :width, 0])
