"""Text that bad answers, or their prompts, have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from sway.audit.words import WORD

FEWEST = 3
"""So many bad answers must share a thing, and so many rows show it, before it is a pattern."""

_TOKEN = regex.compile(rf"{WORD.pattern}|\S", regex.V1)
"""Marks count, since they may be all that breaks a format."""
_LONGEST, _AT_EACH_END, _MOST_TEXTS = 12, 150, 300
"""A phrase's tokens; those that are read at each end of a long text; and the texts."""
_RARER = 4
"""A phrase tells bad texts from sound ones if it is so many times rarer in those."""
_MOST_PHRASES = 20
_PROSE, _MARKUP = 3, re.compile(r"[{}\[\]<>`*#|]")

Tokens = tuple[str, ...]


@dataclass(frozen=True)
class Phrase:
    text: str
    """As it was written. Case and spacing do not count."""
    with_marks: bool = True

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


def shared_phrases(bad: Sequence[str], sound: Sequence[str]) -> list[Phrase]:
    """Those in the most bad texts first. Of those that are in the same texts, only the longest."""
    bad, sound = _spread(bad), _spread(sound)
    holders: dict[Tokens, list[int]] = defaultdict(list)
    written: dict[Tokens, str] = {}
    for index, text in enumerate(bad):
        for tokens, span in dict(_runs(text)).items():
            holders[tokens].append(index)
            if len(holders[tokens]) == FEWEST:
                written[tokens] = text[span]
    elsewhere = Counter(run for text in sound for run in dict(_runs(text)) if run in written)
    longest: dict[tuple[int, ...], Tokens] = {}
    for tokens in sorted(written, key=lambda tokens: (-len(holders[tokens]), -len(tokens))):
        if _RARER * elsewhere[tokens] * len(bad) <= len(holders[tokens]) * len(sound):
            longest.setdefault(tuple(holders[tokens]), tokens)
    return [Phrase(_trimmed(written[tokens])) for tokens in longest.values()][:_MOST_PHRASES]


def _trimmed(text: str) -> str:
    """A mark beside a run of words, such as the full stop before it, is no part of the phrase."""
    words = [*WORD.finditer(text)]
    is_prose = len(words) >= _PROSE and not _MARKUP.search(text)
    return text[words[0].start() : words[-1].end()] if is_prose else text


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
