"""Nearness of sentence embeddings."""

from collections.abc import Sequence

import numpy as np

from sway.models.embeddings import DEFAULT_ENCODER
from sway.scorers.base import Sample, Score, Scorer, ScorerOptions
from sway.suite.context import PathOrHubId


class Similarity(Scorer):
    """The cosine of the embeddings, clipped to 0..1. An empty answer scores 0."""

    class Options(ScorerOptions):
        embedding_model: PathOrHubId = DEFAULT_ENCODER
        """The sentence encoder."""

    graded = reads_all = True
    reads_columns = False

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        texts = list(dict.fromkeys(t for one in samples for t in (one.answer, *one.references)))
        vectors = self.context.embed(texts, self.options.embedding_model).astype(np.float64)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        unit = dict(zip(texts, vectors, strict=True))

        def cosine(sample: Sample) -> float:
            best = max(float(unit[sample.answer] @ unit[text]) for text in sample.references)
            return min(1.0, max(0.0, best))

        return [Score(cosine(one) if one.answer.strip() else 0.0) for one in samples]
