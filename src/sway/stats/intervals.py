"""Intervals and one-sided limits for a mean, by a studentised bootstrap of whole units."""

import math

import numpy as np

from sway.stats.arrays import Floats, Ints

MIN_UNITS_FOR_INTERVAL = 20
"""Below this, no method that we tried covers the mean of skewed values 92% of the time."""

_CELLS_AT_ONCE = 1_000_000


def mean_limits(
    values: Floats, units: Ints, rng: np.random.Generator, tail: float
) -> tuple[float, float]:
    """Lower and upper limits for the mean, each meant to be wrong with probability `tail`.

    Each limit is the wider of the equal-tailed and the symmetric bootstrap-t: the first follows
    the skew that the sample shows, and the second guards against skew that it hides. A limit is
    infinite when so few units differ that resamples often have no spread at all.
    """
    _, index = np.unique(units, return_inverse=True)
    mean = float(values.mean())
    sums, sizes = np.bincount(index, values - mean).astype(float), np.bincount(index).astype(float)
    count = len(sums)
    if count < 2:
        return -math.inf, math.inf
    error = float(_mean_and_error(sums, sizes)[1])
    if error <= 1e-12 * abs(mean):
        return mean, mean

    resamples = max(1999, math.ceil(50 / tail) - 1)
    step = max(1, _CELLS_AT_ONCE // count)
    pivots = []
    for start in range(0, resamples, step):
        picks = rng.integers(count, size=(min(step, resamples - start), count))
        shift, spread = _mean_and_error(sums[picks], sizes[picks])
        flat = spread <= 1e-9 * error
        pivots.append(np.where(flat, np.copysign(np.inf, shift), shift / np.where(flat, 1, spread)))
    pivot = np.concatenate(pivots)
    either = np.quantile(np.abs(pivot), max(0.0, 1 - 2 * tail), method="higher")
    below = max(np.quantile(pivot, 1 - tail, method="higher"), either)
    above = max(-np.quantile(pivot, tail, method="lower"), either)
    return mean - float(below) * error, mean + float(above) * error


def mean_interval(
    values: Floats,
    units: Ints,
    rng: np.random.Generator,
    within: tuple[float, float] = (-math.inf, math.inf),
) -> tuple[float, float] | None:
    """A 95% interval for the mean, clipped to `within`; None where it could not be trusted."""
    if len(np.unique(units)) < MIN_UNITS_FOR_INTERVAL:
        return None
    low, high = mean_limits(values, units, rng, 0.025)
    if not (math.isfinite(low) and math.isfinite(high)):
        return None
    return max(low, within[0]), min(high, within[1])


def units_for_limits(alpha: float) -> int:
    """With fewer units than this, all can fall on one side by a chance greater than `alpha`."""
    return math.ceil(-math.log2(alpha))


def _mean_and_error(sums: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The mean over items and its cluster-robust standard error, along the last axis."""
    count = sums.shape[-1]
    total = sizes.sum(-1)
    mean = sums.sum(-1) / total
    residuals = sums - mean[..., None] * sizes
    return mean, np.sqrt((residuals**2).sum(-1) * count / (count - 1)) / total
