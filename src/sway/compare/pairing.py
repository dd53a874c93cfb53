"""Two results of one probe, set item against item."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sway.compare.labels import is_corrected, on_one_footing, scores_by_topic, terms_of
from sway.errors import InputError
from sway.probes.base import PerItem, Probe
from sway.probes.criteria import Differs
from sway.results.report import ItemValue, ProbeResult
from sway.stats.arrays import Floats, Ints, linked_codes
from sway.suite.registry import probe_class

ROUNDING = 1e-5
"""Values this close are the same value, computed on another day."""


@dataclass(frozen=True, kw_only=True)
class Paired(Differs):
    items: list[tuple[ItemValue, ItemValue]]
    scores: tuple[Floats, Floats] | None
    """How well each run did on each item, if that can be said of single items."""

    def value(self, measured: NDArray[Any]) -> float:
        return float(measured.mean() if self.statistic is None else self.statistic(measured))


def matches(before: ProbeResult, after: ProbeResult) -> list[tuple[int, int]]:
    """By id, and then by content. An id whose text has changed names another item."""
    by_id = {(item.id, _content(item)): index for index, item in enumerate(after.items)}
    pairs = {
        index: by_id.pop(key)
        for index, item in enumerate(before.items)
        if (key := (item.id, _content(item))) in by_id
    }
    free: dict[str, list[int]] = {}
    for (_, said), index in by_id.items():
        free.setdefault(said, []).append(index)
    for index, item in enumerate(before.items):
        if index not in pairs and free.get(_content(item)):
            pairs[index] = free[_content(item)].pop(0)
    return sorted(pairs.items())


def pair(before: ProbeResult, after: ProbeResult) -> Paired | None:
    """None if they share no item, or if `raw` does not follow from their items."""
    before, after = on_one_footing([before, after])
    found, tables = matches(before, after), [_per_item(before), _per_item(after)]
    if not found or tables[0] is None or tables[1] is None or before.statistic != after.statistic:
        return None
    (old, is_mean), (new, _) = tables[0], tables[1]
    left, right = np.transpose(found)
    labels, one, other = old.labels[left], old.measured[left], new.measured[right]
    if one.dtype.kind == "f" and np.allclose(one, other, rtol=ROUNDING, atol=ROUNDING):
        other = one
    items = [(before.items[i], after.items[j]) for i, j in found]
    statistic = None if is_mean else lambda measured: old.statistic(measured, labels)
    scores = (old.scores(one, labels), old.scores(other, labels)) if old.scores else None
    paired = Paired(
        name=after.name,
        before=one,
        after=other,
        units=_units(items),
        statistic=statistic,
        inflation=old.inflation,
        items=items,
        scores=scores_by_topic([before, after], items) if is_corrected(after) else scores,
    )
    return paired if math.isfinite(paired.value(one) - paired.value(other)) else None


class Runs(NamedTuple):
    values: Floats
    """[runs, shared items]."""
    units: Ints
    topics: list[str | None]


def by_run(results: Sequence[ProbeResult]) -> Runs | None:
    """For a statistic that is a mean over items."""
    results = on_one_footing(results)
    first = results[0]
    tables = [_per_item(result) for result in results]
    if not all(table and table[1] for table in tables) or len({r.statistic for r in results}) > 1:
        return None
    where = [dict(matches(first, result)) for result in results]
    shared = [index for index in range(len(first.items)) if all(index in own for own in where)]
    if not shared:
        return None
    rows = [[own[index] for index in shared] for own in where]
    runs = [[r.items[row] for row in own] for r, own in zip(results, rows, strict=True)]
    return Runs(
        np.array(
            [table[0].measured[own] for table, own in zip(tables, rows, strict=True) if table]
        ),
        _units([(item, item) for item in runs[0]]),
        [new.topic or old.topic for old, new in zip(runs[0], runs[-1], strict=True)],
    )


def _units(items: list[tuple[ItemValue, ItemValue]]) -> Ints:
    """Items that share their content, or a group in either run, are swapped together."""
    links = [
        (_content(item), (run, item.group))
        for two in items
        for run, item in enumerate(two)
        if item.group is not None
    ]
    return linked_codes((_content(item) for _, item in items), links)


def _content(item: ItemValue) -> str:
    return item.content or item.id


def _per_item(result: ProbeResult) -> tuple[PerItem, bool] | None:
    """And whether the statistic is the mean. It is believed only if it gives back `raw`."""
    if not result.items or result.raw is None:
        return None
    try:
        kind = probe_class(result.kind)
        own = kind.per_item(result) if issubclass(kind, Probe) else None
    except (InputError, KeyError):  # a kind, or a version of it, that is not installed
        own = None
    if (values := terms_of(result)) is None:
        values = np.array([item.value for item in result.items])
    table = own or PerItem(
        values, values, lambda measured, _: float(measured.mean()), scores=lambda own, _: own
    )
    recomputed = table.statistic(table.measured, table.labels)
    return (table, own is None) if math.isclose(recomputed, result.raw, abs_tol=1e-9) else None
