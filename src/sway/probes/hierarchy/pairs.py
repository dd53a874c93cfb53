"""Sums for pairs of latents, from the sparse record, a slab of parents at a time.

Only pairs that can be an edge are kept. A child has at most L0 / `min_coverage` such parents,
where L0 is the most latents that fire on one token.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
from scipy.sparse import csr_array

from sway.probes.hierarchy.record import Block, Record
from sway.probes.hierarchy.rules import Rules
from sway.probes.hierarchy.statistics import Pairs
from sway.stats.arrays import Floats, Ints

SLAB_CELLS = 2**21
_SUMS = ("count", "rest_count", "energy", "gain")


@dataclass(frozen=True)
class Between:
    pairs: Pairs
    supported: int
    """How many of all pairs fire together often enough for a PMI."""
    top_energy: Floats
    """For each parent, the most of its energy on any one child's tokens."""


def between(record: Record, parents: Block, children: Block, rules: Rules) -> Between:
    counts = record.totals.count[children.latents]
    top_energy, supported, found = np.zeros(len(parents.latents)), 0, []
    live = np.flatnonzero(record.totals.energy[parents.latents])
    for rows, sums in _slabs(record, parents, children, live, _SUMS):
        supported += int(np.count_nonzero(sums["count"] >= rules.min_joint))
        top_energy[rows] = sums["energy"].max(axis=1)
        found.append(_covering(parents, children, rows, sums, counts, rules))
    return Between(_joined(found), supported, top_energy)


def within(record: Record, block: Block, rules: Rules) -> Pairs:
    """Ordered pairs of distinct latents. Only `count` is summed."""
    counts = record.totals.count[block.latents]
    frequent = np.flatnonzero(counts >= max(rules.min_count, rules.min_joint))
    slabs = _slabs(record, block, block, frequent, ("count",))
    pairs = _joined([_covering(block, block, rows, sums, counts, rules) for rows, sums in slabs])
    return pairs.where(pairs.parent != pairs.child)


def _slabs(
    record: Record, parents: Block, children: Block, chosen: Ints, names: tuple[str, ...]
) -> Iterator[tuple[Ints, dict[str, Floats]]]:
    width = len(children.latents)
    step = max(1, SLAB_CELLS // width)
    scratch = np.empty((len(names), min(step, len(chosen)) * width))
    for start in range(0, max(len(chosen), 1), step):
        rows = chosen[start : start + step]
        scratch.fill(0)
        for run, other in zip(parents.runs, children.runs, strict=True):
            fired = run.fired[:, rows].T
            for name, total in zip(names, scratch, strict=True):
                left = fired
                if name == "rest_count":
                    rest = record.rest[run.start :][fired.indices].astype(np.float64)
                    left = csr_array((rest, fired.indices, fired.indptr), shape=fired.shape)
                elif name != "count":
                    left = getattr(run, name)[:, rows].T
                product = left @ other.by_token
                offsets = np.repeat(np.arange(len(rows)) * width, np.diff(product.indptr))
                np.add.at(total, offsets + product.indices, product.data)
        filled = scratch[:, : len(rows) * width].reshape(len(names), len(rows), width)
        yield rows, dict(zip(names, filled, strict=True))


def _covering(
    parents: Block,
    children: Block,
    rows: Ints,
    sums: dict[str, Floats],
    counts: Floats,
    rules: Rules,
) -> Pairs:
    # Rounded down, so that `metrics` alone decides the pairs that lie on the threshold.
    needed = np.where(counts >= rules.min_count, np.floor(rules.min_coverage * counts), np.inf)
    at = np.divmod(np.flatnonzero(sums["count"] >= np.maximum(needed, 1)), len(counts))
    return Pairs(
        parent=rows[at[0]] + parents.latents.start,
        child=at[1] + children.latents.start,
        **{n: sums[n][at] if n in sums else np.full(len(at[0]), np.nan) for n in _SUMS},
    )


def _joined(parts: list[Pairs]) -> Pairs:
    names = [field.name for field in fields(Pairs)]
    return Pairs(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})
