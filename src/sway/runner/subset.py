"""The items that null adapters run on, so that calibration does not grow with the suite."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from sway.stats.arrays import Floats, Ints, generator, stable_hash
from sway.suite.items import Items

PER_STRATUM = 8
_SUBSETS_TRIED = 32
"""The nearest of so many lies within about a tenth of their spread from their median."""


def null_subset(
    items: Items[Any],
    per_item: Floats,
    strata: Ints | None,
    size: int,
    seed: int,
    least: int = 0,
    balanced_on: Callable[[Ints], float] | None = None,
) -> list[Ints]:
    """Indices in one or two parts, each of which is measured on its own.

    The first part depends only on the items, so probes on the same items share it, and no probe's
    numbers depend on what else is in the suite. The second tops it up to `least`, and thin strata.
    It can be `balanced_on` the real adapter's statistic, as a function of the items chosen.
    """
    everything = [np.arange(len(items))]
    if len(items) <= max(size, least):
        return everything
    units = _units_by_priority(items, seed)
    core, enough = np.searchsorted(np.cumsum([len(u) for u in units]), [size, max(size, least)]) + 1
    if balanced_on and enough > core:
        units = _balanced(units, int(core), int(enough), balanced_on, generator(seed, "subset"))
    parts, extra = [np.sort(np.concatenate(units[:core]))], units[core:enough]
    if strata is not None:
        have = np.bincount(strata[np.concatenate(units[:enough])], minlength=strata.max() + 1)
        for unit in units[enough:]:
            if (have[strata[unit]] < PER_STRATUM).any():
                np.add.at(have, strata[unit], 1)
                extra.append(unit)
    parts += [np.sort(np.concatenate(extra))] if extra else []
    return parts if _stands_for(per_item[np.concatenate(parts)], per_item) else everything


def _units_by_priority(items: Items[Any], seed: int) -> list[Ints]:
    """Whole units in a seeded order, in which every stretch has each topic in proportion."""
    order = np.argsort(items.units, kind="stable")
    units = np.split(order, np.flatnonzero(np.diff(items.units[order])) + 1)
    units.sort(key=lambda unit: stable_hash(seed, min(items.content_hashes[i] for i in unit)))
    topics = [items[int(unit[0])].topic for unit in units]
    totals: Counter[str | None] = Counter(topics)
    taken: Counter[str | None] = Counter()
    priority = []
    for topic in topics:
        offset = stable_hash(seed, topic) / 2**64
        priority.append((taken[topic] + offset) / totals[topic])
        taken[topic] += 1
    return [units[i] for i in np.argsort(priority, kind="stable")]


def _balanced(
    units: list[Ints],
    kept: int,
    size: int,
    statistic: Callable[[Ints], float],
    rng: np.random.Generator,
) -> list[Ints]:
    """An order whose first `size` units give the statistic that a typical subset of them gives.

    An unlucky subset hides a real effect until many nulls have been drawn, and a lucky one lets
    noise pass. This takes both kinds of luck from the adapter and leaves the nulls theirs, so
    their spread overstates its own, and the test errs towards failing noise.
    """

    def orders(fixed: int) -> list[Ints]:
        places = np.arange(len(units))
        return [
            np.append(places[:fixed], rng.permutation(places[fixed:]))
            for _ in range(_SUBSETS_TRIED)
        ]

    def value(order: Ints) -> float:
        return statistic(np.concatenate([units[at] for at in order[:size]]))

    typical = np.median([value(order) for order in orders(0)])
    nearest = min(orders(kept), key=lambda order: abs(value(order) - typical))
    return [units[at] for at in nearest]


def _stands_for(subset: Floats, full: Floats) -> bool:
    """For positive values: whether the two means are within a factor of two."""
    size = max(np.abs(subset).mean(), np.abs(full).mean())
    return bool(abs(subset.mean() - full.mean()) <= size / 2)
