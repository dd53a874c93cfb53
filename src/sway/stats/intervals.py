"""Intervals, one-sided limits and tests for a mean, by a studentised bootstrap of whole units."""

import math
from dataclasses import dataclass

import numpy as np

from sway.stats.arrays import Floats, Ints, effective_units

MIN_UNITS_FOR_INTERVAL = 20
"""Below this, no method that we tried covers the mean of skewed values 92% of the time."""

_EVEN = 0.9
"""Units are of about one size if their effective count is this share of their number."""
_CELLS_AT_ONCE = 1_000_000
_MAX_RESAMPLES = 200_000

Sample = tuple[Floats, Ints]
"""Values, and the sampling unit of each."""


@dataclass(frozen=True)
class MeanBootstrap:
    """Each limit and p is the more cautious of the equal-tailed and the symmetric bootstrap-t.

    The first follows the skew that the sample shows; the second guards against skew that it hides.
    """

    mean: float
    error: float
    pivots: Floats
    """Infinite where a resample had no spread at all."""
    guard: tuple[float, float] | None = None
    """Where a few large units outweigh the rest, resamples that lack them understate the doubt. No
    limit or p is then bolder than Student's t, with this error and these degrees of freedom."""

    def limits(self, tail: float) -> tuple[float, float]:
        """Lower and upper limits, each meant to be wrong with probability `tail`."""
        from scipy.special import stdtrit

        either = np.quantile(np.abs(self.pivots), max(0.0, 1 - 2 * tail), method="higher")
        below = max(np.quantile(self.pivots, 1 - tail, method="higher"), either)
        above = max(-np.quantile(self.pivots, tail, method="lower"), either)
        least = self.guard[0] * -float(stdtrit(self.guard[1], tail)) if self.guard else 0.0
        down, up = (max(float(pivot) * self.error, least) for pivot in (below, above))
        return self.mean - down, self.mean + up

    def p_above(self, value: float = 0.0) -> float:
        """For the claim that the mean is above `value`. A large p does not show that it is not."""
        from scipy.special import stdtr

        gap = self.mean - value
        t = gap / self.error if self.error else math.inf if gap > 0 else -math.inf
        exceedances = float(np.sum(self.pivots >= t))
        if t > 0:
            exceedances = max(exceedances, float(np.sum(np.abs(self.pivots) >= t)) / 2)
        least = float(stdtr(self.guard[1], -gap / self.guard[0])) if self.guard else 0.0
        return max((exceedances + 1) / (len(self.pivots) + 1), least)


def bootstrap_mean(
    sample: Sample, rng: np.random.Generator, tail: float, minus: Sample | None = None
) -> MeanBootstrap:
    """The mean, less that of an independent sample, with enough resamples to resolve `tail`."""
    resamples = max(1999, min(math.ceil(50 / tail), max(_MAX_RESAMPLES, math.ceil(5 / tail))) - 1)
    mean, variance, shifts, variances = 0.0, 0.0, np.zeros(resamples), np.zeros(resamples)
    samples = [(1, sample), (-1, minus)] if minus else [(1, sample)]
    for sign, (values, units) in samples:
        if not np.isfinite(values).all():
            raise FloatingPointError("the statistic is not finite")
        _, index = np.unique(units, return_inverse=True)
        sums = np.bincount(index, values - values.mean()).astype(float)
        sizes = np.bincount(index).astype(float)
        mean += sign * float(values.mean())
        if len(sums) < 2:
            variance = math.inf
            continue
        variance += float(_mean_and_variance(sums, sizes)[1])
        step = max(1, _CELLS_AT_ONCE // len(sums))
        for start in range(0, resamples, step):
            picks = rng.integers(len(sums), size=(min(step, resamples - start), len(sums)))
            shift, spread = _mean_and_variance(sums[picks], sizes[picks])
            shifts[start : start + step] += sign * shift
            variances[start : start + step] += spread
    if math.isinf(variance):  # one unit says nothing about the spread
        return MeanBootstrap(mean, 1.0, np.array([-math.inf, math.inf]))
    if math.sqrt(variance) <= 1e-12 * abs(mean):
        return MeanBootstrap(mean, 0.0, np.zeros(resamples))
    flat = variances <= 1e-18 * variance
    errors = np.sqrt(np.where(flat, 1, variances))
    pivots = np.where(flat, np.copysign(np.inf, shifts), shifts / errors)
    return MeanBootstrap(mean, math.sqrt(variance), pivots, _guard([own for _, own in samples]))


def _guard(samples: list[Sample]) -> tuple[float, float] | None:
    """The jackknife's error, in which leaving a large unit out shows how much rests on it."""
    counts = [(effective_units(units), len(np.unique(units))) for _, units in samples]
    if all(effective >= _EVEN * count for effective, count in counts):
        return None
    variance = 0.0
    for values, units in samples:
        index = np.unique(units, return_inverse=True)[1]
        shifts = np.bincount(index, values - values.mean()) / (len(values) - np.bincount(index))
        variance += float(shifts @ shifts)
    return math.sqrt(variance), max(1.0, min(effective for effective, _ in counts) - 1)


def mean_limits(
    values: Floats, units: Ints, rng: np.random.Generator, tail: float
) -> tuple[float, float]:
    return bootstrap_mean((values, units), rng, tail).limits(tail)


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


def _mean_and_variance(sums: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The mean over items and its cluster-robust variance, along the last axis."""
    count = sums.shape[-1]
    total = sizes.sum(-1)
    mean = sums.sum(-1) / total
    residuals = sums - mean[..., None] * sizes
    return mean, (residuals**2).sum(-1) * count / (count - 1) / total**2


def units_to_settle(value: float, limits: tuple[float, float], limit: float, units: int) -> int:
    """About how many units would bring both `limits` to one side of `limit`, if `value` stays.

    Limits close in as the root of the count, and as the count itself around a share of 0.
    """
    reach = limits[1] - value if value <= limit else value - limits[0]
    if not math.isfinite(reach):
        return 4 * units
    ratio = min(reach / max(abs(limit - value), 1e-12), 1e6)
    return math.ceil(units * ratio ** (1 if value == 0 == limits[0] else 2))
