"""Many texts as arrays of word numbers, in which neighbours are found in linear time."""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray
from scipy import sparse

from sway.scorers.reading import MOST
from sway.stats.arrays import Floats, Ints, shared_start

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}"
WORD = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+|[{_UNSPACED}]", regex.V1)
"""In a script without spaces each character counts as a word, and so does an emoji."""
_ASCII_WORDS = str.maketrans({c: chr(c).lower() if chr(c).isalnum() else " " for c in range(128)})

_POSTINGS = 20_000
"""A query is looked up by its rarest words and pairs of words, until these occur in so many texts.
That bounds its cost, however many texts there are."""
_WORDS_AT_ONCE, _QUERIES_AT_ONCE = 1_000_000, 200


def words_of(text: str) -> list[str]:
    """Without case or punctuation."""
    if text.isascii():  # the same words, five times as fast
        return text.translate(_ASCII_WORDS).split()
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def template_of(texts: list[str]) -> tuple[str, str]:
    """What most of them start with, and what most end with."""
    return _common_start(texts), _common_start([text[::-1] for text in texts])[::-1]


def _common_start(texts: list[str]) -> str:
    """The longest that most of them have, in whole words."""
    ordered, apart = sorted(texts), int(MOST * len(texts))
    pairs = zip(ordered, ordered[apart:], strict=False)
    longest = max((one[: shared_start(one, other)] for one, other in pairs), key=len, default="")
    return regex.sub(r"\S+\Z", "", longest)


class WordIndex:
    def __init__(self, texts: Iterable[Sequence[str]]) -> None:
        """Each text is given as its words."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        ids, ends = array("i"), array("q", [0])
        for words in texts:
            ids.extend(map(numbers.__getitem__, words))
            ends.append(len(ids))
        self.numbers = dict(numbers)
        self.ids, self.starts = np.asarray(ids), np.asarray(ends)
        self.lengths = np.diff(self.starts)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def _counts(self) -> Ints:
        counts = np.zeros(len(self.numbers), np.intp)
        for size, ids, owners in self._parts():
            held = sparse.csr_array((np.ones(len(ids), bool), (owners, ids)), (size, len(counts)))
            counts += np.bincount(held.indices, minlength=len(counts))
        return counts

    def texts_with(self, word: str) -> int:
        return int(self._counts[self.numbers[word]]) if word in self.numbers else 0

    def nearest(
        self, queries: Sequence[Sequence[str]], most: int, among: NDArray[np.bool_] | None = None
    ) -> Iterator[Ints]:
        """For each query, the texts that share most of its rare words and pairs, the best first."""
        own = [self._features(words) for words in queries]
        features = np.unique(np.concatenate([np.empty(0, np.int64), *own]))
        holders, counts = self._holders(features, among)
        rarity = np.log((len(self) + 1) / np.maximum(counts, 1))
        for first in range(0, len(own), _QUERIES_AT_ONCE):
            part = slice(first, first + _QUERIES_AT_ONCE)
            chosen = [_rarest(np.searchsorted(features, one), counts) for one in own[part]]
            columns, ends = np.concatenate(chosen), np.cumsum([0, *map(len, chosen)])
            asked = sparse.csr_array((rarity[columns], columns, ends), (len(chosen), len(features)))
            shared = asked @ holders
            for row, words in enumerate(queries[part]):
                span = slice(*shared.indptr[row : row + 2])
                texts = shared.indices[span]
                lengths = self.lengths[texts]
                fit = np.minimum(lengths, len(words)) / np.maximum(lengths, len(words))
                yield texts[_highest(shared.data[span] * np.sqrt(fit), most)]

    def _features(self, words: Sequence[str]) -> NDArray[np.int64]:
        ids = np.array([self.numbers.get(word, -1) for word in words], np.int64)
        known = ids >= 0
        return np.union1d(ids[known], self._pairs(ids)[known[:-1] & known[1:]])

    def _pairs(self, ids: NDArray[Any]) -> NDArray[np.int64]:
        pairs: NDArray[np.int64] = (ids[:-1].astype(np.int64) + 1) * len(self.numbers) + ids[1:]
        return pairs

    def _holders(
        self, features: NDArray[np.int64], among: NDArray[np.bool_] | None
    ) -> tuple[sparse.csr_array, Ints]:
        """The texts that hold each feature, and how many. Those of a common one are not kept."""
        counts = np.zeros(len(features), np.intp)
        blocks = []
        for size, ids, owners in self._parts(among):
            within = owners[:-1] == owners[1:]
            found = np.concatenate([ids, self._pairs(ids)[within]])
            owners = np.concatenate([owners, owners[:-1][within]])
            places = np.searchsorted(features, found)
            wanted = np.append(features, -1)[places] == found
            entries = np.ones(wanted.sum(), bool), (owners[wanted], places[wanted])
            block = sparse.csr_array(entries, (size, len(features)))
            counts += np.bincount(block.indices, minlength=len(features))
            block.data &= counts[block.indices] <= _POSTINGS
            block.eliminate_zeros()
            blocks.append(block)
        return sparse.vstack(blocks).T.tocsr().astype(float), counts

    def _parts(
        self, among: NDArray[np.bool_] | None = None
    ) -> Iterator[tuple[int, NDArray[Any], Ints]]:
        """Runs of texts: how many, their words, and which text of the run each word is in."""
        cuts = np.searchsorted(self.starts, np.arange(0, len(self.ids) + 1, _WORDS_AT_ONCE))
        edges = np.unique([*cuts, len(self)])
        for first, last in pairwise(edges):
            ids = self.ids[self.starts[first] : self.starts[last]]
            owners = np.repeat(np.arange(last - first), self.lengths[first:last])
            kept = slice(None) if among is None else among[first:last][owners]
            yield last - first, ids[kept], owners[kept]


def _rarest(features: Ints, counts: Ints) -> Ints:
    ordered = features[np.argsort(counts[features], kind="stable")]
    return ordered[np.cumsum(counts[ordered]) <= _POSTINGS]


def _highest(scores: Floats, most: int) -> Ints:
    top = np.argpartition(-scores, most)[:most] if len(scores) > most else np.arange(len(scores))
    return top[np.argsort(-scores[top], kind="stable")]
