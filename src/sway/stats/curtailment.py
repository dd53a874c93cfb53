"""Stochastic curtailment: what a random part of a finite set of items says of the verdict on all.

The verdict itself is not tested again, so looks spend none of `alpha`. They only risk another
verdict than all the items would give, and that risk is largest for a model on the very edge.
See Jennison and Turnbull, Group Sequential Methods, chapter 10.
"""

import math
from collections.abc import Sequence

import numpy as np

from sway.stats.arrays import Floats, Ints, stable_hash
from sway.stats.segments import p_fell, rows_by_name

RISK = 0.01
"""The most that stopping may risk of a verdict that all the items would not give."""
FIRST_LOOK, LAST_LOOK = 1 / 4, 2 / 3
"""Shares of the items. A plain fail shows in the first. A pass must rule out harm in every topic,
which a sound model's stray answers often prevent on half of the items, and seldom on two thirds."""


def first_rows(ids: Sequence[str], topics: Sequence[str | None], share: float, seed: int) -> Ints:
    """That share of each topic, drawn by the seed. A larger share holds a smaller one's rows."""
    taken = [
        sorted(rows, key=lambda row: stable_hash(seed, ids[row]))[: math.ceil(share * len(rows))]
        for rows in rows_by_name(topics).values() or [np.arange(len(ids))]
    ]
    return np.sort(np.concatenate(taken))


def strict_tail(alpha: float, share: float) -> float:
    """If a limit with this tail clears a threshold on a share of the items, then the limit with the
    tail `alpha` will clear it on all, but for half of `RISK` at each of the two looks.

    With the part's standard error as the unit, that of the whole is √share, and the whole's mean
    lies about the part's with a deviation of √(1 − share). This is as good as means are normal.
    """
    from scipy.special import ndtr, ndtri

    return float(ndtr(ndtri(alpha) * math.sqrt(share) + ndtri(RISK / 2) * math.sqrt(1 - share)))


def worst_case(changes: Floats, size: int) -> Floats:
    """Changes of −1, 0 or 1, filled up to `size` with as many more of 1 as could have gone unseen.

    The count is the hypergeometric upper limit, which is wrong with probability at most `RISK`.
    That holds for each segment apart: to pass falsely, the one that is at fault must slip through.
    """
    from scipy.stats import hypergeom

    asked, seen = len(changes), int(np.sum(changes > 0))
    more = np.arange(1, size - asked + 1)
    could_be_unseen = hypergeom.cdf(seen, size, seen + more, asked) > RISK
    return np.concatenate([changes, could_be_unseen])


def least_p(fall: Floats, size: int, margin: float) -> float:
    """The least p that a segment of `size` items could get for falling by more than `margin`."""
    everyone = np.arange(size)
    return p_fell(worst_case(fall, size), everyone, [everyone], margin)[0]
