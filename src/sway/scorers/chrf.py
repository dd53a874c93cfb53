"""Overlap in character n-grams."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.stats.arrays import Ints
from sway.suite.items.questions import Target


class ChrF(Match):
    """sacrebleu's sentence chrF against all the references, from 0 to 1.

    `sentence_score` counts every text's n-grams again on each call, which is too slow for
    shuffles. Here they are counted once, and sacrebleu turns the overlaps into the score.
    """

    graded = reads_all = True

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        from sacrebleu.metrics.chrf import CHRF

        super().__init__(items, options)
        self._metric = CHRF()
        self._codes: dict[tuple[str, int], int] = {}
        self._ngrams = cache(self._count)

    def _count(self, texts: tuple[str, ...]) -> tuple[Ints, Ints, Ints]:
        """A code for each use of an n-gram, its (text, order) cell, and the size of each cell."""
        from sacrebleu.metrics.helpers import extract_all_char_ngrams

        orders = self._metric.char_order
        cells = [counts for text in texts for counts in extract_all_char_ngrams(text, orders)]
        codes = [
            self._codes.setdefault((ngram, k), len(self._codes))
            for counts in cells
            for ngram, count in counts.items()
            for k in range(count)
        ]
        sizes = np.array([counts.total() for counts in cells])
        cell = np.repeat(np.arange(len(cells)), sizes)
        return np.array(codes, dtype=np.intp), cell, sizes.reshape(-1, orders)

    def score(self, output: str, target: Target) -> float:
        said, _, said_sizes = self._ngrams((output,))
        wanted, cell, sizes = self._ngrams(target.references)
        is_said = np.zeros(len(self._codes), dtype=bool)
        is_said[said] = True
        shared = np.bincount(cell[is_said[wanted]], minlength=sizes.size).reshape(sizes.shape)
        rows = np.stack([said_sizes * (sizes > 0), sizes, shared], axis=-1).reshape(len(sizes), -1)
        return min(1.0, float(max(map(self._metric._compute_f_score, rows.tolist()))) / 100)
