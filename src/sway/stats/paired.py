"""Two sets of scores on the same items: is one higher, and by how much?"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.stats.arrays import Floats, Ints, effective_units
from sway.stats.intervals import bootstrap_mean, mean_limits
from sway.stats.shares import mcnemar_p, net_share_limits
from sway.stats.shuffles import shuffle_p

_CELLS_AT_ONCE = 1_000_000
_CLEARLY_NOT = 50
"""Exceedances after which more draws could not make p small."""


@dataclass(frozen=True)
class PairedDifference:
    gain: Floats
    """Each item's score, less the baseline's."""
    units: Ints
    graded: bool = False
    """If not, each gain is −1, 0 or 1, for which there are exact tests."""

    def __neg__(self) -> "PairedDifference":
        return PairedDifference(0 - self.gain, self.units, self.graded)

    @property
    def mean(self) -> float:
        return float(self.gain.mean())

    @property
    def num_units(self) -> int:
        return len(np.unique(self.units))

    def p_above_zero(self, rng: np.random.Generator, tail: float) -> float:
        """Resolved down to `tail`. A large p does not show that there is no gain."""
        if self.graded:
            return bootstrap_mean((self.gain, self.units), rng, tail).p_above(0)
        return mcnemar_p(self.gain, self.units)

    def limits(self, rng: np.random.Generator, tail: float) -> tuple[float, float]:
        if self.graded:
            return mean_limits(self.gain, self.units, rng, tail)
        return net_share_limits(self.gain, effective_units(self.units), tail)


def paired_permutation_p(
    one: NDArray[Any],
    other: NDArray[Any],
    units: Ints,
    rng: np.random.Generator,
    smallest: float,
    statistic: Callable[[NDArray[Any]], float] | None = None,
    inflation: float = 1.0,
) -> float:
    """Two-sided, swapping whole units, with enough draws to resolve a p of `smallest`.

    Without a `statistic`, it is the mean. Drawing stops early once p is clearly large.
    `inflation` is how many times the difference's variance may exceed that of independent units.
    """
    count = int(units.max()) + 1
    sums = np.bincount(units, other - one) if statistic is None else np.zeros(count)

    def differences(swaps: NDArray[np.bool_]) -> Floats:
        if statistic is None:
            totals: Floats = np.abs(np.where(swaps, -sums, sums).sum(-1))
            return totals
        rows = (swap[units].reshape(-1, *[1] * (one.ndim - 1)) for swap in swaps)
        gaps = [
            statistic(np.where(r, one, other)) - statistic(np.where(r, other, one)) for r in rows
        ]
        return np.abs(np.nan_to_num(gaps, nan=np.inf))

    observed = float(differences(np.zeros((1, count), dtype=bool))[0]) / math.sqrt(inflation)
    wanted, step = max(999, math.ceil(20 / smallest) - 1), max(1, min(250, _CELLS_AT_ONCE // count))
    draws = np.empty(0)
    while len(draws) < wanted and np.sum(draws >= observed) < _CLEARLY_NOT:
        swaps = rng.integers(2, size=(min(step, wanted - len(draws)), count), dtype=bool)
        draws = np.append(draws, differences(swaps))
    return shuffle_p(observed, draws)
