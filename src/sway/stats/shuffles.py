"""Label shuffles that respect groups, and the p-value that they give."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from sway.stats.arrays import Floats, Ints

MIN_SHUFFLES = 999


def shuffle_count(alpha: float) -> int:
    """Enough shuffles for a p-value to resolve well below `alpha`."""
    return max(MIN_SHUFFLES, math.ceil(10 / alpha) - 1)


def shuffle_p(observed: float, draws: Floats) -> float:
    """(exceedances + 1) / (draws + 1). A draw that ties to rounding error exceeds."""
    exceedances = int(np.sum(draws >= observed - 1e-12 * abs(observed)))
    return (exceedances + 1) / (len(draws) + 1)


class LabelShuffler:
    """Shuffles labels as if they were unrelated to the data, given its units.

    A unit with one label moves whole, trading labels with other such units. A unit with several
    labels has them shuffled within itself.
    """

    def __init__(self, labels: Ints, units: Ints) -> None:
        self._labels = labels
        _, first, self._units = np.unique(units, return_index=True, return_inverse=True)
        self._unit_label = labels[first]
        mixed = np.bincount(self._units, labels != self._unit_label[self._units]) > 0
        self._whole = np.flatnonzero(~mixed)
        inside = np.flatnonzero(mixed[self._units])
        self._inside = inside[np.argsort(self._units[inside], kind="stable")]

    def __call__(self, rng: np.random.Generator) -> Ints:
        unit_label = self._unit_label.copy()
        unit_label[self._whole] = rng.permutation(unit_label[self._whole])
        shuffled: Ints = unit_label[self._units]
        order = np.lexsort((rng.random(len(self._inside)), self._units[self._inside]))
        shuffled[self._inside] = self._labels[self._inside[order]]
        return shuffled

    def many(self, rng: np.random.Generator, count: int) -> Ints:
        """[count, items]: for a statistic so cheap that shuffling one at a time would dominate."""
        unit_label = np.tile(self._unit_label, (count, 1))
        unit_label[:, self._whole] = rng.permuted(unit_label[:, self._whole], axis=1)
        shuffled: Ints = unit_label[:, self._units]
        order = np.argsort(self._units[self._inside] + rng.random((count, len(self._inside))) / 2)
        shuffled[:, self._inside] = self._labels[self._inside[order]]
        return shuffled

    def draws(
        self, statistic: Callable[[Ints], float], rng: np.random.Generator, count: int
    ) -> Floats:
        return np.array([statistic(self(rng)) for _ in range(count)])

    def smallest_p(self, *, named: bool = False) -> float:
        """The least p that any data could give.

        Unless the statistic looks at which label is which (`named`), trading two equally common
        labels changes nothing, and so fewer arrangements count.
        """
        blocks = [Counter(self._unit_label[self._whole].tolist())]
        within: dict[int, Counter[int]] = {}
        for row in self._inside:
            within.setdefault(int(self._units[row]), Counter())[int(self._labels[row])] += 1
        blocks += within.values()
        log_ways = sum(
            math.lgamma(block.total() + 1) - sum(math.lgamma(n + 1) for n in block.values())
            for block in blocks
        )
        if not named:
            alike = Counter(
                tuple(block[label] for block in blocks) for label in set(self._labels.tolist())
            )
            log_ways -= sum(math.lgamma(n + 1) for n in alike.values())
        return min(1.0, math.exp(-log_ways))


def units_needed(classes: int, alpha: float) -> int:
    """How many units each of `classes` equal classes needs before a shuffle can reach `alpha`."""
    each = 2
    while True:
        labels = np.repeat(np.arange(classes), each)
        if LabelShuffler(labels, np.arange(len(labels))).smallest_p() <= alpha:
            return each
        each += 1
