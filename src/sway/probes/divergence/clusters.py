"""Prompts in clusters, for `cluster_kl`."""

import warnings
from dataclasses import dataclass

import numpy as np

from sway.errors import listing, quoted
from sway.probes.base import TooLittleData
from sway.results.text import excerpt
from sway.stats.arrays import Floats, Ints, codes
from sway.suite.items import Item, Items


@dataclass(frozen=True)
class Clusters:
    labels: Ints
    names: list[str]
    exemplars: list[list[str]]
    embeddings: Floats | None
    """If k-means found the clusters."""


def by_topic(prompts: Items[Item], topics: list[str]) -> Clusters:
    labels, names = codes(topics), list(dict.fromkeys(topics))
    exemplars = _exemplars(prompts, labels, np.zeros(len(labels)))
    if lone := [name for name, own in zip(names, exemplars, strict=True) if len(own) < 2]:
        raise TooLittleData(
            f"each topic needs two prompts: add one to {listing(map(quoted, lone))}"
        )
    return Clusters(labels, names, exemplars, None)


def by_kmeans(prompts: Items[Item], embeddings: Floats, count: int, seed: int) -> Clusters:
    """Each cluster is named after its most central prompt."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import normalize

    vectors = normalize(embeddings)
    order = np.argsort(prompts.content_hashes, kind="stable")  # not the file's order
    model = KMeans(count, n_init=10, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(vectors[order])
    labels = codes(model.predict(vectors).tolist())
    if labels.max() + 1 < count:
        raise TooLittleData(f"the prompts repeat too much to form {count} clusters: add new ones")
    exemplars = _exemplars(prompts, labels, model.transform(vectors).min(axis=1))
    return Clusters(labels, [first for first, *_ in exemplars], exemplars, vectors)


def _exemplars(prompts: Items[Item], labels: Ints, distances: Floats) -> list[list[str]]:
    nearest = np.argsort(distances, kind="stable")
    return [
        [excerpt(prompts[index].plain) for index in nearest[labels[nearest] == label][:2].tolist()]
        for label in range(labels.max() + 1)
    ]
