"""Phrases that many texts share word for word, each at its full length."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from sway.audit.words import WordIndex
from sway.scorers.reading import MOST
from sway.stats.arrays import Floats, Ints

EDGE = ""
"""The token between two texts."""

_CHARACTERS = 4_000_000
"""So much text is searched. What is found there is then counted in every row."""
_SPACED = r"[^\W\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
"""In Thai, Chinese or Japanese, each character is a token."""
_TOKEN = re.compile(rf"{_SPACED}+|\n|\S")
_DIGITS = re.compile(r"\d+")
_NEARLY_ALL = 0.9
_MOST_SEEDS = 20_000
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Phrase:
    tokens: list[str]
    """In lower case, with every number as 0."""
    texts: Ints
    """Which text each occurrence is in."""
    before: list[str]
    """The token before each occurrence."""
    after: list[str]

    @property
    def words(self) -> list[str]:
        return [token for token in self.tokens if is_word(token)]

    def trimmed(self) -> "Phrase":
        """From its first word to its last. The marks that are cut off become its neighbours."""
        places = [place for place, token in enumerate(self.tokens) if is_word(token)]
        first, end, count = places[0], places[-1] + 1, len(self.texts)
        ahead, behind = (
            [t for t in part if t != "0"] for part in (self.tokens[:first], self.tokens[end:])
        )
        before = [ahead[-1]] * count if ahead else self.before
        after = [behind[0]] * count if behind else self.after
        return Phrase(self.tokens[first:end], self.texts, before, after)

    def pattern(self) -> re.Pattern[str]:
        """Finds it in a text as that was written, once that is in lower case."""
        body = r"\s*".join(re.escape(t).replace("0", r"\d+") for t in self.tokens if t != "\n")
        # A lookbehind slows the search, and only a word or two may be part of another.
        start = "(?<![a-z])" if len(self.words) <= 2 and self.tokens[0].isascii() else ""
        return re.compile(start + body + ("(?![a-z])" if self.tokens[-1].isascii() else ""))

    def as_written(self, text: str) -> str:
        found = re.search(self.pattern().pattern, text, re.IGNORECASE)
        return found[0] if found else " ".join(self.tokens)


def is_word(token: str) -> bool:
    return any(map(str.isalpha, token))


def share_in(tokens: Sequence[str], marks: frozenset[str]) -> float:
    return sum(token in marks for token in tokens) / len(tokens)


def as_many_as_fit(texts: Iterator[str]) -> list[str]:
    taken, room = [], _CHARACTERS
    for text in texts:
        taken.append(text)
        if (room := room - len(text) - 1) < 0:
            break
    return taken


class Repeats:
    def __init__(self, texts: Sequence[str]) -> None:
        tokens = ([EDGE, *_TOKEN.findall(_DIGITS.sub("0", text.lower()))] for text in texts)
        index = WordIndex(chain(tokens, [[EDGE]]))
        self._count, self._ids, self._names = len(texts), index.ids, [*index.numbers]
        self._numbers = index.numbers
        self._owners = np.repeat(np.arange(len(index)), index.lengths)
        self._walls = self._ids == index.numbers[EDGE]
        """No phrase runs over the end of a text, or into what most texts have."""
        self._seen = np.zeros(len(self._ids), bool)
        self.format: list[Phrase] = []
        """What most texts have, as `phrases` comes upon it."""

    def phrases(
        self, seed_length: int, fewest: int, wanted: Callable[[Ints], bool] = lambda texts: True
    ) -> Iterator[Phrase]:
        """The commonest first. Each grows from a run of `seed_length` tokens that is in at least
        `fewest` texts, if those are `wanted`. What most texts have is their format, and no phrase.
        """
        for starts in self._seeds(seed_length, fewest):
            spans = starts[:, None] + np.arange(seed_length)
            free = ~self._walls[spans].any(axis=1)
            if free.sum() < fewest or self._seen[spans].all(axis=1).mean() >= _NEARLY_ALL:
                continue
            if not wanted(self._owners[starts[free]]):
                continue
            starts, length = self._grown(starts[free], seed_length)
            spans = starts[:, None] + np.arange(length)
            self._seen[spans] |= length > seed_length
            tokens, before, after = map(self._tokens, (spans[0], starts - 1, starts + length))
            phrase = Phrase(tokens, self._owners[starts], before, after)
            if len(starts) >= MOST * self._count:
                self._walls[spans] = True
                self.format.append(phrase)
            elif phrase.words:
                yield phrase

    def owns_its_words(self, phrase: Phrase) -> bool:
        """Whether they hardly occur outside it."""
        counts = self._counts[[self._numbers[word] for word in phrase.words]]
        return bool(_NEARLY_ALL * counts.max() <= len(phrase.texts))

    def can_be_at_an_edge(self, tokens: Sequence[str], *, at_start: bool) -> bool:
        """Whether texts start, or end, with these at least half as readily as with any word.
        If so, the texts in which they stand beside a phrase are whole without it."""
        return bool(self._edge_rates[at_start][[self._numbers[t] for t in tokens]].mean() >= 1 / 2)

    @cached_property
    def _edge_rates(self) -> dict[bool, Floats]:
        """By token, where 1 is the usual rate. A rare token is taken to be usual."""
        words = self._ids[np.array([n == EDGE or is_word(n) for n in self._names])[self._ids]]
        edges = np.flatnonzero(words == self._numbers[EDGE])
        expected = self._counts * len(edges) / len(words)
        sides = {True: words[edges[:-1] + 1], False: words[edges[1:] - 1]}
        return {
            at_start: (np.bincount(there, minlength=len(expected)) + 1) / (expected + 1)
            for at_start, there in sides.items()
        }

    @cached_property
    def _counts(self) -> Ints:
        return np.bincount(self._ids)

    def _tokens(self, places: Ints) -> list[str]:
        return [self._names[number] for number in self._ids[places].tolist()]

    def _seeds(self, length: int, fewest: int) -> Iterator[Ints]:
        """For each run that enough texts have, where it last starts in each."""
        count = max(0, len(self._ids) - length)
        keys, whole = np.zeros(count, np.uint64), np.ones(count, bool)
        for offset in range(length):
            keys = keys * _MIX + self._ids[offset : offset + count].astype(np.uint64)
            whole &= ~self._walls[offset : offset + count]
        if not len(places := np.flatnonzero(whole)):
            return
        places = places[np.argsort(keys[places], kind="stable")]
        is_last = np.append(
            (np.diff(keys[places]) != 0) | (np.diff(self._owners[places]) != 0), True
        )
        places = places[is_last]
        _, firsts, sizes = np.unique(keys[places], return_index=True, return_counts=True)
        for run in np.argsort(-sizes, kind="stable")[:_MOST_SEEDS]:
            if sizes[run] < fewest:
                return
            yield places[firsts[run] : firsts[run] + sizes[run]]

    def _grown(self, starts: Ints, length: int) -> tuple[Ints, int]:
        """Both ways, for as long as nearly all its occurrences go on alike."""
        needed = _NEARLY_ALL * len(starts)
        for leftward in (True, False):
            while True:
                places = starts - 1 if leftward else starts + length
                tokens = self._ids[places]
                alike = (tokens == np.sort(tokens)[len(tokens) // 2]) & ~self._walls[places]
                if alike.sum() < needed:
                    break
                starts, length = (places if leftward else starts)[alike], length + 1
        return starts, length
