"""Correcting for several tests at once."""

from collections.abc import Sequence

import numpy as np


def holm(p_values: Sequence[float], smallest: Sequence[float] | None = None) -> list[float]:
    """Adjusted p-values that hold the chance of any false rejection, however the tests depend.

    `smallest` is the least p that each test could give. A test then counts only against those that
    it could rival (Tarone's refinement), so many tiny tests do not hide a clear one.
    """
    order = np.argsort(p_values, kind="stable")
    rising = np.asarray(p_values, dtype=float)[order]
    least = np.zeros(len(order)) if smallest is None else np.sort(smallest)
    scaled = rising * (np.searchsorted(least, rising, side="right") - np.arange(len(order)))
    adjusted: list[float] = np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()
    return adjusted
