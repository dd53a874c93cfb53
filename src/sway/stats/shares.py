"""Limits and tests for shares of items. Each item weighs the same, and a unit varies as one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.stats.arrays import Floats, Ints, effective_units

_MOST_COUNTED = 20_000
"""Changes in all. Beyond this, counting every way to turn the units round would be slow."""


def share_limits(share: float, count: float, tail: float) -> tuple[float, float]:
    """Clopper and Pearson's exact limits, each wrong with probability at most `tail`."""
    from scipy.special import betaincinv

    hits = share * count
    low = betaincinv(hits, count - hits + 1, tail) if share > 0 else 0
    return float(low), float(betaincinv(hits + 1, count - hits, 1 - tail) if share < 1 else 1)


def limits_of_share(flags: NDArray[Any], units: Ints, tail: float) -> tuple[float, float]:
    """For the mean of `flags`, even if the items of a unit always go the same way."""
    return share_limits(float(flags.mean()), effective_units(units), tail)


def net_share_limits(
    changes: Floats, count: float, tail: float, weights: Floats | None = None
) -> tuple[float, float]:
    """Tango's score limits for the mean of changes that are each −1, 0 or 1.

    Unlike a bootstrap's, they do not shrink to nothing when no item changed.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtri

    up, down = (float(np.average(own, weights=weights)) for own in (changes > 0, changes < 0))
    z = -float(ndtri(tail))

    def excess(net: float, sign: int) -> float:
        return sign * (net - up + down) - z * _net_share_error(up, down, net, count)

    low, high = (
        sign if up - down == sign else brentq(excess, up - down, sign, (sign,)) for sign in (-1, 1)
    )
    return float(low), float(high)


def net_share_p(changes: Floats, count: float, net: float) -> float:
    """Tango's one-sided test that the mean of such changes is over `net`."""
    from scipy.special import ndtr

    up, down = float(np.mean(changes > 0)), float(np.mean(changes < 0))
    return float(ndtr((net - up + down) / _net_share_error(up, down, net, count)))


def _net_share_error(up: float, down: float, net: float, count: float) -> float:
    """The standard error of `up` less `down`, if in truth that is `net`."""
    slope = (2 - up + down) * net - up - down
    likeliest = (math.sqrt(max(slope**2 + 8 * down * net * (1 - net), 0)) - slope) / 4
    return math.sqrt(max(2 * likeliest + net * (1 - net), 1e-18) / count)


def mcnemar_p(changes: Floats, units: Ints) -> float:
    """The exact one-sided test that more items rise than fall, if each unit could as well have
    gone the other way. With one item in each unit, this is McNemar's test."""
    from scipy.special import bdtr
    from scipy.stats import binom

    net = np.rint(np.bincount(units, changes)).astype(int)
    sizes, counts = np.unique(np.abs(net[net != 0]), return_counts=True)
    if len(sizes) <= 1:
        return float(bdtr(np.sum(net < 0), np.count_nonzero(net), 0.5))
    if sizes @ counts > _MOST_COUNTED:  # Hoeffding's bound, which errs on the safe side
        return math.exp(-(max(net.sum(), 0) ** 2) / (2 * float(net @ net)))
    chances = np.ones(1)  # of each number of items that fall
    for size, count in zip(sizes, counts, strict=True):
        own = np.zeros(size * count + 1)
        own[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, own)
    return min(1.0, float(chances[: 1 - net[net < 0].sum()].sum()))
