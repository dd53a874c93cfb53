"""Tests of many segments of the items at once, such as topics or labels.

Every p is adjusted for the number of segments. A large one does not show that a segment is sound.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from sway.stats.arrays import Floats, Ints, effective_units
from sway.stats.multiplicity import holm
from sway.stats.shares import mcnemar_p, net_share_p

NO_TOPIC = "(no topic)"
COLLAPSE, LIKELY = 0.5, 0.05
"""A topic that loses half of its items is worth a warning, at a p too large to fail it."""


def rows_by_name(names: Iterable[str | None], unnamed: str | None = NO_TOPIC) -> dict[str, Ints]:
    """Empty if no row has a name. Rows with none are one segment, `unnamed`, or are left out."""
    rows: dict[str | None, list[int]] = {}
    for index, name in enumerate(names):
        rows.setdefault(name, []).append(index)
    if list(rows) == [None]:
        return {}
    return {key: np.array(own) for name, own in rows.items() if (key := name or unnamed)}


def are_counts(changes: Floats) -> bool:
    """Whether each item only went from right to wrong, went back, or stayed."""
    return bool(np.isin(changes, (-1, 0, 1)).all())


def p_fell(fall: Floats, units: Ints, segments: Sequence[Ints], margin: float) -> list[float]:
    """For the claim that the mean of `fall` in each segment is over `margin`."""
    if are_counts(fall):
        tests = [_counts_fell(fall[rows], units[rows], margin) for rows in segments]
    else:
        spread = float(fall.std())
        tests = [_scores_fell(fall[rows], units[rows], margin, spread) for rows in segments]
    return holm([p for p, _ in tests], [smallest for _, smallest in tests])


def _counts_fell(fall: Floats, units: Ints, margin: float) -> tuple[float, float]:
    """Its p, and the least that so many changed units allow. The exact test knows no margin, and
    the score test is rough on few items, so both must agree."""
    units = np.unique(units, return_inverse=True)[1]
    smallest = 0.5 ** np.count_nonzero(np.bincount(units, fall))
    if fall.mean() <= margin:
        return 1.0, smallest
    over_margin = net_share_p(fall, effective_units(units), margin)
    return max(mcnemar_p(fall, units), over_margin, smallest), smallest


def _scores_fell(fall: Floats, units: Ints, margin: float, spread: float) -> tuple[float, float]:
    """Student's t, with the jackknife's error. A few units can agree by luck. So a p below the
    chance that all go one way must also hold if they vary by `spread`, as all the items do."""
    from scipy.special import stdtr

    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 1.0, 1.0
    if (excess := float(fall.mean()) - margin) <= 0:
        return 1.0, 0.0
    count = effective_units(units)

    def p_with(error: float) -> float:
        return float(stdtr(max(1.0, count - 1), -excess / error)) if error else 0.0

    shifts = np.bincount(units, fall - fall.mean()) / (len(fall) - sizes)
    own, usual = p_with(math.sqrt(shifts @ shifts)), p_with(spread / math.sqrt(count))
    return max(own, min(0.5 ** len(sizes), usual)), 0.0


def p_under(
    right: Floats, units: Ints, segments: Sequence[Ints], limits: Sequence[float]
) -> list[float]:
    """For the claim that each segment's share of `right` is under its limit: the exact binomial
    test, even if the items of a unit always go the same way."""
    from scipy.special import betainc

    p_values, smallest = [], []
    for rows, limit in zip(segments, limits, strict=True):
        count, share = effective_units(units[rows]), float(right[rows].mean())
        hits = share * count
        p = float(betainc(count - hits, hits + 1, 1 - limit)) if share < limit else 1.0
        smallest.append((1 - limit) ** count)
        p_values.append(max(p, smallest[-1]))
    return holm(p_values, smallest)
