"""The sets of prompts in which a change is looked for. No answer has a part in choosing them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sway.errors import quoted
from sway.probes.base import TooLittleData, rows_by_topic
from sway.probes.divergence.clusters import by_kmeans
from sway.probes.side_effects.answers import Flags, words_of
from sway.suite.items import Item, Items

_FEWEST = 10
"""No change in fewer prompts could be told from chance."""
_IN_A_CLUSTER, _MOST_CLUSTERS, _DIMENSIONS = 30, 12, 24
_MOST_OPENINGS = 12


@dataclass(frozen=True)
class Place:
    rows: Flags
    name: str
    """Reads on from "38 of 40"."""
    topic: str | None = None
    is_a_subject: bool = False
    """Whether it is a topic or a cluster. Those do not overlap."""


def places_in(prompts: Items[Item], questions: list[str], seed: int) -> list[Place]:
    """All the prompts come first."""
    index = np.arange(len(prompts))
    subjects = [
        Place(np.isin(index, rows), f"requests on {quoted(topic)}", topic, is_a_subject=True)
        for topic, rows in rows_by_topic(prompts).items()
    ]
    if len(subjects) < 2:
        subjects = _clusters(prompts, questions, seed)
    openings = np.array([next(iter(words_of(text[:40])), "") for text in questions])
    by_opening = [
        Place(openings == word, f"requests that start with {quoted(word.capitalize())}")
        for word, _ in Counter(filter(None, openings.tolist())).most_common(_MOST_OPENINGS)
    ]
    parts = [one for one in (*subjects, *by_opening) if _FEWEST <= one.rows.sum() < len(prompts)]
    return [Place(np.ones(len(prompts), bool), "requests"), *parts]


def _clusters(prompts: Items[Item], questions: list[str], seed: int) -> list[Place]:
    """By the words that they share, so that recorded answers need no model."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    count = min(len(prompts) // _IN_A_CLUSTER, _MOST_CLUSTERS)
    if count < 2:
        return []
    weights = TfidfVectorizer(analyzer=lambda text: words_of(text) or [""], sublinear_tf=True)
    vectors = weights.fit_transform(questions)
    if vectors.shape[1] <= _DIMENSIONS:
        return []
    try:
        reduced = TruncatedSVD(_DIMENSIONS, random_state=seed).fit_transform(vectors)
        clusters = by_kmeans(prompts, reduced, count, seed)
    except TooLittleData:
        return []
    return [
        Place(clusters.labels == label, f"requests like {quoted(name)}", is_a_subject=True)
        for label, name in enumerate(clusters.names)
    ]
