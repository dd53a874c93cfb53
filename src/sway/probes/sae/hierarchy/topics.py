"""Shared topic: two latents that meet only because they fire in the same texts.

The null moves the child's firings at random within each text. Its mean and variance are exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sway.probes.sae.hierarchy.metrics import Mask, Pairs
from sway.probes.sae.hierarchy.record import FiringRecord
from sway.stats.arrays import Floats, Ints

_HALF = 0.5


@dataclass(frozen=True)
class WithinTexts:
    """A value for each edge."""

    z: Floats
    """The joint firings against the null. NaN if they were not tested, or cannot vary."""
    only_topic: Mask


def within_texts(
    edges: Pairs, chosen: Mask, record: FiringRecord, doc_ids: Ints | None, alpha: float
) -> WithinTexts:
    """A large p alone would also cut a true edge whose parent fires throughout its texts. So the
    joint firings must also fall clearly short of half the excess that a true parent would have."""
    z, only_topic = np.full(len(edges), np.nan), np.zeros(len(edges), dtype=bool)
    if doc_ids is None:
        return WithinTexts(z, only_topic)
    lengths, limit = np.bincount(doc_ids).astype(float), -float(ndtri(alpha))
    for parent in np.unique(edges.parent[chosen]).tolist():
        above = np.bincount(doc_ids[record.tokens_of(parent)], minlength=len(lengths))
        for edge in np.flatnonzero(chosen & (edges.parent == parent)):
            texts, own = np.unique(doc_ids[record.tokens_of(edges.child[edge])], return_counts=True)
            size, rate = lengths[texts], above[texts] / lengths[texts]
            expected = own @ rate
            variance = (own * rate * (1 - rate)) @ ((size - own) / np.maximum(size - 1, 1))
            if variance > 0:
                z[edge] = (edges.count[edge] - expected) / variance**0.5
                possible = (np.minimum(own, above[texts]).sum() - expected) / variance**0.5
                only_topic[edge] = z[edge] < min(limit, _HALF * possible - limit)
    return WithinTexts(z, only_topic)
