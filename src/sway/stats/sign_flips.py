"""One sign-flip test for many paired differences at once (Westfall and Young's maximum)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sway.stats.arrays import Floats
from sway.stats.shuffles import shuffle_count

_DRAWS_AT_ONCE = 128


def max_sign_flip_p(
    families: Sequence[Any], rng: np.random.Generator, alpha: float
) -> list[Floats]:
    """Two-sided p-values that allow for every row of every family.

    A family is a sparse matrix with a row for each thing measured, and a column for each unit's
    difference between two sides. Each draw trades the sides of a random half of the units, and
    keeps a family's largest standardised sum. The families share `alpha` equally, so that a few
    rows that matter are not drowned by many that matter less.
    """
    scaled = [_standardised(family) for family in families]
    draws = shuffle_count(alpha / math.sqrt(len(families)))
    largest = np.zeros((len(families), draws))
    for start in range(0, draws, _DRAWS_AT_ONCE):
        shape = (families[0].shape[1], min(_DRAWS_AT_ONCE, draws - start))
        signs = rng.choice(np.array([-1, 1], np.float32), shape)
        for own, family in zip(largest, scaled, strict=True):
            own[start : start + shape[1]] = np.abs(family @ signs).max(axis=0, initial=0)
    found = []
    for own, family in zip(np.sort(largest), scaled, strict=True):
        observed = np.abs(family.sum(axis=1, dtype=np.float64))
        exceedances = draws - np.searchsorted(own, observed * (1 - 1e-4))  # a tie exceeds
        found.append(np.minimum(1, len(families) * (exceedances + 1) / (draws + 1)))
    return found


def _standardised(differences: Any) -> Any:
    from scipy.sparse import diags_array

    spread = np.sqrt(differences.power(2).sum(axis=1))
    return (diags_array(1 / np.maximum(spread, 1e-9)) @ differences).astype(np.float32)
