"""Prompts in clusters, for `cluster_kl`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sway.probes.base import TooLittleData
from sway.stats.arrays import Floats, Ints, codes


@dataclass(frozen=True)
class Clusters:
    labels: Ints
    names: list[str]
    exemplars: list[list[str]]
    embeddings: Floats | None
    """If k-means found the clusters."""


def kmeans(vectors: Floats, count: int, hashes: Sequence[str], seed: int) -> tuple[Ints, Floats]:
    """Each prompt's cluster, and its distance from that cluster's centre."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    order = np.argsort(hashes, kind="stable")  # not the file's order
    model = KMeans(count, n_init=10, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(vectors[order])
    labels = codes(model.predict(vectors).tolist())
    if labels.max() + 1 < count:
        raise TooLittleData(f"the prompts repeat too much to form {count} clusters: add new ones")
    return labels, model.transform(vectors).min(axis=1)
