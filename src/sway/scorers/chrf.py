"""Overlap in character n-grams."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.stats.arrays import Ints
from sway.suite.items.questions import Target

_KEPT_NGRAMS = 4_000_000
"""About 64 MB, and enough for a block of shuffles of texts of two thousand words."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Odd and with its bits well mixed, so that n-grams get 64-bit hashes that do not collide."""


class _NGrams(NamedTuple):
    """The distinct n-grams of some texts, sorted by hash within each text."""

    hashes: NDArray[np.uint64]
    counts: NDArray[np.int32]
    cells: NDArray[np.int32]
    """Each one's place in `sizes`, when that is flattened."""
    sizes: Ints
    """[texts, orders]: how many n-grams there are, with repeats."""


def _ngrams(texts: Sequence[str], orders: int) -> _NGrams:
    parts, sizes = [], []
    for number, text in enumerate(texts):
        encoded = "".join(text.split()).encode("utf-32-le", "surrogatepass")
        characters = np.frombuffer(encoded, "<u4").astype(np.uint64)
        by_order = [characters + _MULTIPLIER]
        for order in range(1, orders):
            by_order.append(by_order[-1][:-1] * _MULTIPLIER + characters[order:])
        sizes.append(list(map(len, by_order)))
        cells = np.repeat(np.arange(orders, dtype=np.int32) + number * orders, sizes[-1])
        hashes, first, counts = np.unique(
            np.concatenate(by_order), return_index=True, return_counts=True
        )
        parts.append((hashes, counts.astype(np.int32), cells[first]))
    joined: list[Any] = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return _NGrams._make([*joined, np.array(sizes)])


class ChrF(Match):
    """sacrebleu's sentence chrF against all the references, from 0 to 1.

    `sentence_score` counts every text's n-grams again on each call, which is too slow for
    shuffles. Here the latest counts are kept, and sacrebleu turns the overlaps into the score.
    """

    graded = reads_all = True

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        from sacrebleu.metrics.chrf import CHRF

        super().__init__(items, options)
        self._metric = CHRF()
        self._kept: dict[tuple[str, ...], _NGrams] = {}
        self._num_kept = 0

    def _counted(self, texts: tuple[str, ...]) -> _NGrams:
        if texts not in self._kept:
            if self._num_kept > _KEPT_NGRAMS:
                self._kept, self._num_kept = {}, 0
            self._kept[texts] = _ngrams(texts, self._metric.char_order)
            self._num_kept += len(self._kept[texts].hashes)
        return self._kept[texts]

    def score(self, output: str, target: Target) -> float:
        said, wanted = self._counted((output,)), self._counted(target.references)
        if not len(said.hashes):
            return 0.0
        at = np.searchsorted(said.hashes[:-1], wanted.hashes)
        both = np.minimum(said.counts[at], wanted.counts) * (said.hashes[at] == wanted.hashes)
        sizes = wanted.sizes
        shared = np.bincount(wanted.cells, both, minlength=sizes.size).reshape(sizes.shape)
        rows = np.stack([said.sizes * (sizes > 0), sizes, shared], axis=-1).reshape(len(sizes), -1)
        return min(1.0, float(max(map(self._metric._compute_f_score, rows.tolist()))) / 100)
