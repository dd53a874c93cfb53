"""How well a score tells two samples apart: the AUC, its limits, and their far tail."""

import math

import numpy as np

from sway.stats.arrays import Floats, effective_units
from sway.stats.intervals import Sample


def auc(high: Floats, low: Floats) -> float:
    """The chance that a value of `high` exceeds one of `low`, with ties counting half."""
    return float(_placements(high, low).mean())


def auc_limits(high: Sample, low: Sample, tail: float) -> tuple[float, float]:
    """The wider of DeLong's limits, by whole units, and Newcombe's score limits.

    DeLong's follow the data but collapse when the samples barely overlap. Newcombe's do not.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtri

    z, area = -float(ndtri(tail)), auc(high[0], low[0])
    variance, counts = 0.0, []
    for (values, units), (others, _) in ((high, low), (low, high)):
        placements = _placements(values, others)
        sums = np.bincount(np.unique(units, return_inverse=True)[1], placements - placements.mean())
        variance += float((sums**2).sum()) * len(sums) / max(len(sums) - 1, 1) / len(values) ** 2
        counts.append(effective_units(units))

    def excess(theta: float) -> float:
        spread = 1 + (sum(counts) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return abs(area - theta) - z * math.sqrt(theta * (1 - theta) * spread / math.prod(counts))

    inside = min(max(area, 1e-9), 1 - 1e-9)
    lower = float(brentq(excess, 0, inside)) if area > 0 else 0.0
    upper = float(brentq(excess, inside, 1)) if area < 1 else 1.0
    reach = z * math.sqrt(variance)
    return max(0.0, min(lower, area - reach)), min(1.0, max(upper, area + reach))


def auc_margin(count: float, other_count: float, tail: float) -> float:
    """About how far a limit lies from the AUC, by Mann and Whitney's variance."""
    from scipy.special import ndtri

    return -float(ndtri(tail)) * math.sqrt((count + other_count + 1) / (12 * count * other_count))


def tail_excess(high: Floats, low: Floats, quantile: float, share: float) -> tuple[int, float]:
    """How many of `high` pass a quantile of `low`, and the p that more than `share` of them do.

    A quantile of few values is itself noisy, so the count must also be too large for two
    samples of one population.
    """
    from scipy.stats import betabinom, binom

    cut = np.quantile(low, quantile)
    count, above = int(np.sum(high > cut)), int(np.sum(low > cut))
    alike = betabinom.sf(count - 1, len(high), above + 1, len(low) - above)
    return count, float(max(binom.sf(count - 1, len(high), share), alike))


def _placements(values: Floats, others: Floats) -> Floats:
    ordered = np.sort(others)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return ranks / (2 * len(others))
