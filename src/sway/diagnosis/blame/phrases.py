"""Text that bad answers, or their prompts, have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from sway.audit.words import WORD
from sway.results.text import excerpt

FEWEST = 3
"""So many bad answers must share a thing, and so many rows show it, before it is a pattern."""

_TOKEN = regex.compile(rf"{WORD.pattern}|\S", regex.V1)
"""Marks count, since they may be all that breaks a format."""
_LONGEST, _AT_EACH_END, _MOST_TEXTS = 12, 150, 300
"""A phrase's tokens; those that are read at each end of a long text; and the texts."""
_RARER = 4
"""A phrase tells bad texts from sound ones if it is so many times rarer in those."""
_TELLING = 3
"""Fewer tokens are in many rows by chance, so they stand for a phrase only if nothing else can."""
_MOST_PHRASES = 20
_CUT = "..."

Tokens = tuple[str, ...]


@dataclass(frozen=True)
class Phrase:
    text: str
    """As it was written. Case and spacing do not count."""
    with_marks: bool = True

    @property
    def shown(self) -> str:
        """Without the mark that ends the clause before it."""
        return re.sub(r"^[.!?,;:] (?=\w)", "", self.text)

    @cached_property
    def tokens(self) -> list[str]:
        words = [] if self.with_marks else WORD.findall(self.text)
        return words or _TOKEN.findall(self.text)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        body = (r"\s*" if self.with_marks else r"\W*").join(map(re.escape, self.tokens))
        start = "(?<![a-z0-9])" if re.match("[A-Za-z0-9]", self.tokens[0]) else ""
        end = "(?![a-z0-9])" if re.match("[A-Za-z0-9]", self.tokens[-1][-1]) else ""
        return re.compile(start + body + end, re.IGNORECASE)

    @cached_property
    def _longest(self) -> str:
        return max(self.tokens, key=len).lower()

    def __call__(self, text: str) -> bool:
        return self._longest in text.lower() and bool(self._pattern.search(text))

    def excerpt(self, text: str, width: int) -> str:
        """The start of a text, or a later part if the phrase would be cut off."""
        found = self._pattern.search(text)
        if found and len(text) > width and found.end() > width - len(_CUT):
            earliest = max(0, found.end() - (width - 2 * len(_CUT)))
            space = text.find(" ", earliest, found.start())
            text = _CUT + text[found.start() if space < 0 else space + 1 :]
        return excerpt(text, width)


def shared_phrases(
    bad: Sequence[str], sound: Sequence[str], taught: Sequence[str] | None = None
) -> list[Phrase]:
    """Those in the most bad texts first, and one for each set of texts.

    `taught` is what some training rows say. A model runs what it learned into words of its own, so
    the phrase is the longest part that the most of those have.
    """
    holders: dict[Tokens, list[int]] = defaultdict(list)
    written: dict[Tokens, str] = {}
    for index, text in enumerate(bad := _spread(bad)):
        for tokens, span in dict(_runs(text)).items():
            holders[tokens].append(index)
            if len(holders[tokens]) == FEWEST:
                written[tokens] = text[span]
    elsewhere = _counts(sound := _spread(sound), written)
    learned = _counts(taught or (), written)

    def rank(run: Tokens) -> tuple[int, ...]:
        return -len(holders[run]), elsewhere[run], len(run) < _TELLING, -learned[run], -len(run)

    best: dict[tuple[int, ...], Tokens] = {}
    for run in sorted(written, key=rank):
        is_rare = _RARER * elsewhere[run] * len(bad) <= len(holders[run]) * len(sound)
        if is_rare and (taught is None or learned[run] >= FEWEST):
            best.setdefault(tuple(holders[run]), run)
    return [Phrase(written[run]) for run in best.values()][:_MOST_PHRASES]


def _counts(texts: Sequence[str], wanted: Container[Tokens]) -> Counter[Tokens]:
    counts: Counter[Tokens] = Counter()
    for text, times in Counter(texts).items():
        counts.update({run: times for run, _ in _runs(text) if run in wanted})
    return counts


def _spread(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: len(texts) // _MOST_TEXTS + 1]


def _runs(text: str) -> Iterator[tuple[Tokens, slice]]:
    found = [*_TOKEN.finditer(text)]
    ends = [found[:_AT_EACH_END], found[-_AT_EACH_END:]]
    for part in ends if len(found) > 2 * _AT_EACH_END else [found]:
        tokens = [token[0].lower() for token in part]
        for first in range(len(part)):
            for last in range(first, min(first + _LONGEST, len(part))):
                yield tuple(tokens[first : last + 1]), slice(part[first].start(), part[last].end())
