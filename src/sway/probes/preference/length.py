"""A win rate with length taken out.

Pairs in which our answer is longer are weighed against as many in which it is shorter by about as
much. Whatever a judge adds for length then cancels, be that gradual or all-or-nothing, and no curve
is stretched over lengths at which nothing was seen.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sway.stats.arrays import Floats, Ints
from sway.stats.shares import net_share_limits

_RATIOS = (1.25, 2, 4)
"""Pairs are alike if the longer answer's length over the shorter's lies between the same two."""
_FEWEST_PAIRS = 10
"""With fewer, even a clean sweep could be chance."""


@dataclass(frozen=True)
class Balanced:
    """The pairs whose answers differ, weighted so that length favours neither side."""

    gains: Floats
    """1 for a win, 0 for a tie and −1 for a loss."""
    weights: Floats
    pairs: float
    """So many independent pairs of one weight would tell as much."""
    share: float
    """Of all pairs, those whose answers differ. The rest are ties at any length."""

    @classmethod
    def of(
        cls, gains: Floats, ratios: Floats, units: Ints, differ: NDArray[np.bool_]
    ) -> Self | None:
        """`ratios` are our lengths over theirs. None if they overlap too little to tell."""
        gains, ratios, units = gains[differ], ratios[differ], units[differ]
        bands = np.digitize(np.maximum(ratios, 1 / ratios), _RATIOS)
        weights = (ratios == 1).astype(float)
        for band in np.unique(bands):
            sides = [(bands == band) & side for side in (ratios > 1, ratios < 1)]
            for side in sides:
                weights[side] = min(own.sum() for own in sides) / max(side.sum(), 1)
        if not weights.any():
            return None
        of_units = np.bincount(units, weights)
        pairs = float(of_units.sum() ** 2 / (of_units @ of_units))
        return cls(gains, weights, pairs, float(differ.mean())) if pairs >= _FEWEST_PAIRS else None

    @property
    def rate(self) -> float:
        return self._as_rate(float(np.average(self.gains, weights=self.weights)))

    def limits(self, tail: float) -> tuple[float, float]:
        low, high = net_share_limits(self.gains, self.pairs, tail, self.weights)
        return self._as_rate(low), self._as_rate(high)

    def _as_rate(self, net: float) -> float:
        return (1 + self.share * net) / 2
