"""The sequential test against a null whose draws are costly."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sway.stats.arrays import Floats
from sway.stats.scales import Scale, floored_log

FUTILE_P = 0.2
MIN_DRAWS = 4
_HOPE = 2.33
"""Drawing stops once z lies so many standard errors under what the last look would need."""

Shortfall = Literal["identical", "not_significant", "low_z", "beaten", "small_effect"]


@dataclass(frozen=True)
class SequentialResult:
    observed: float
    draws: Floats
    z: float | None
    p: float | None
    """Already multiplied by the number of looks. A large p does not show that nothing changed."""
    ratio: float
    """The observed value over the geometric mean of the draws, for positive statistics."""
    shortfall: Shortfall | None
    """The first condition for a pass that does not hold."""

    @property
    def passed(self) -> bool:
        return self.shortfall is None


def schedule(first: int = MIN_DRAWS, last: int = 32) -> tuple[int, ...]:
    """The number of draws at each look: doubling from `first` up to `last`."""
    looks = [max(first, MIN_DRAWS)]
    while looks[-1] < last:
        looks.append(min(2 * looks[-1], last))
    return tuple(looks)


def z_score(observed: float, draws: Floats, scale: Scale) -> float | None:
    """None if the observed value equals every draw; infinite if only the draws are all equal."""
    values = scale.transform(np.append(draws, observed))
    x, null = values[-1], values[:-1]
    if np.all(null == x):
        return None
    sd = max(float(null.std(ddof=1)), scale.sd_floor)
    gap = float(x - null.mean())
    return gap / sd if sd > 0 else math.copysign(math.inf, gap)


def sequential_test(
    observed: float,
    draw: Callable[[range], Sequence[float]],
    scale: Scale,
    *,
    alpha: float,
    min_z: float = 3.0,
    min_ratio: float | None = None,
    looks: Sequence[int] = schedule(),
    share: float = 1.0,
) -> SequentialResult:
    """Is `observed` above the null? `draw(range(4, 8))` must return draws 4 to 7.

    The p-value is that of a normal prediction interval, Bonferroni-corrected for the looks, and for
    this test's `share` of `alpha`. It is only as good as the null is normal on `scale`.
    """
    from scipy.special import stdtr, stdtrit

    last = looks[-1]
    needed = -stdtrit(last - 1, alpha * share / len(looks)) * math.sqrt(1 + 1 / last)
    draws = np.empty(0)
    for count in looks:
        draws = np.append(draws, draw(range(len(draws), count)))
        if not (np.isfinite(draws).all() and math.isfinite(observed)):
            raise FloatingPointError("the statistic or one of its null draws is not finite")
        logs = floored_log(np.append(draws, observed))
        ratio = float(np.exp(logs[-1] - logs[:-1].mean()))
        z = z_score(observed, draws, scale)
        if z is None:
            return SequentialResult(
                observed, draws, z=None, p=None, ratio=ratio, shortfall="identical"
            )
        p = float(stdtr(count - 1, -z / math.sqrt(1 + 1 / count)))
        adjusted = min(1.0, p * len(looks) / share)
        conditions: dict[Shortfall, bool] = {
            "not_significant": adjusted <= alpha,
            "low_z": z >= min_z,
            "beaten": observed > draws.max(),
            "small_effect": min_ratio is None or ratio >= min_ratio,
        }
        shortfall = next((name for name, holds in conditions.items() if not holds), None)
        finite_z = z if math.isfinite(z) else None
        result = SequentialResult(observed, draws, finite_z, adjusted, ratio, shortfall)
        hoped = z + _HOPE * math.sqrt((1 + z * z / 2) / count)
        if result.passed or p > FUTILE_P or hoped < needed:
            break
    return result
