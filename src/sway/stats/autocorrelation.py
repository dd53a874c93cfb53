"""Whether items with like embeddings have like values: a test that needs no clusters."""

import numpy as np

from sway.stats.arrays import Floats, Ints

_CELLS_AT_ONCE = 1_000_000


class Autocorrelation:
    """fᵀKf / fᵀf, for centred values f, where K = E·Eᵀ of centred embeddings, with a zero diagonal.

    It is near 0 if the values have nothing to do with the embeddings. A unit counts as one item,
    with its items' means, and K is never formed.
    """

    def __init__(self, embeddings: Floats, units: Ints) -> None:
        self._order, self._sizes = np.argsort(units), np.unique(units, return_counts=True)[1]
        self._embeddings = self._centred(embeddings)
        self._diagonal = (self._embeddings**2).sum(1)
        self.num_units = len(self._sizes)

    def __call__(self, values: Floats) -> float:
        return float(self._of(self._centred(values)[None])[0])

    def shuffled(self, values: Floats, rng: np.random.Generator, count: int) -> Floats:
        centred, step = self._centred(values), max(1, _CELLS_AT_ONCE // self.num_units)
        sizes = (min(step, count - start) for start in range(0, count, step))
        return np.concatenate(
            [self._of(rng.permuted(np.tile(centred, (size, 1)), axis=1)) for size in sizes]
        )

    def ratio(self, values: Floats) -> float:
        """With its mean diagonal put back, and near 1 by chance. It is then a weighted χ², whose
        long upper tail a log takes away."""
        return float(1 + self(values) / max(self._diagonal.mean(), 1e-300))

    def _centred(self, values: Floats) -> Floats:
        means = values[self._order]
        if len(self._sizes) < len(means):
            sums = np.add.reduceat(means, np.cumsum(self._sizes) - self._sizes)
            means = (sums.T / self._sizes).T
        centred: Floats = means - means.mean(0)
        return centred

    def _of(self, rows: Floats) -> Floats:
        products = ((rows @ self._embeddings) ** 2).sum(1) - rows**2 @ self._diagonal
        found: Floats = products / np.maximum((rows**2).sum(1), 1e-300)
        return found
