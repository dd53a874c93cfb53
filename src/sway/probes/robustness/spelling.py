"""Slips of the keyboard that leave a message's meaning, and all that its answer copies, alone."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sway.probes.robustness.messages import WORD, Message

_WORDS_PER_TYPO, _MOST_TYPOS = 10, 5
_SHORTEST = 5
"""In letters. A slip in a shorter word too often makes another word."""

_VERBATIM = re.compile(
    r"(?s:```.*?(?:```|\Z))|`[^`]*`|\"[^\"]*\"|[“„«‘][^”“»’]*[”“»’]|(?<!\w)'[^\n]*?'(?!\w)"  # noqa: RUF001
    r"|\(\w+(?: \w+)?(?:, \w+(?: \w+)?)+\)"
    r"|^(?:(?:\t| {2}).*|.*(?:[][{}=<>|\\]|\w\(|\bSELECT\b|;$).*)$",
    re.MULTILINE,
)
"""Quoted text, a list of names in brackets, and lines of code, data or mathematics."""
_PLAIN_WORD = re.compile(r"(?<!\S)([^\W\d_]+(?:['’][^\W\d_]+)?)([.,;!?…]*)(?!\S)")
"""Not a path, an address, an identifier, an abbreviation with dots, or anything with a digit."""
_DECISIVE = re.compile(
    r"(?i)(?:three|seven|eight|eleven|twelve|.*teen|twent|thirt|fort|fift|sixt|ninet|hundred|"
    r"thousand|.*illion|first|second|third|fourth|ninth|tenth|dozen|twice|double|triple|quarter).*"
    r"|never|neither|cannot|without|except|unless"
)
"""Numbers and negations."""
_JOINT = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
"""Between the words of an identifier, such as a column's name."""


@dataclass(frozen=True)
class Wording:
    """A message's body, and the words in it that may be touched."""

    body: str
    words: Sequence[re.Match[str]]
    """Each with the punctuation that follows it, as its second group."""
    answers: str

    @classmethod
    def of(cls, message: Message, references: Iterable[str]) -> Self:
        body = message.body
        kept = [found.span() for found in _VERBATIM.finditer(body)]
        for piece in message.fixed:
            kept += [found.span() for found in re.finditer(_whole(piece), body)]
        words = [
            word
            for word in _PLAIN_WORD.finditer(body)
            if not any(start < word.end(1) and word.start() < end for start, end in kept)
        ]
        return cls(body, words, "\n".join(references))

    def in_other_case(self) -> str:
        """In lower case; or, if it already is, with a capital to begin with."""
        if self.body != self.body.lower():
            words = [
                one for one in self.words if _is_capitalised(one[1]) and not self._is_copied(one[1])
            ]
            return self._with(words, lambda word: word[0].lower())
        first = [one for one in self.words[:1] if not one.start() and not self._is_copied(one[1])]
        return self._with(first, lambda word: word[0].capitalize())

    def in_capitals(self) -> str:
        words = [
            one
            for one in self.words
            if (one[1].islower() or _is_capitalised(one[1])) and not self._is_copied(one[1])
        ]
        return self._with(words, lambda word: word[0].upper())

    def without_punctuation(self, *, keep_last: bool) -> str:
        words = [
            one
            for one in self.words
            if one[0] not in self.answers and not (keep_last and one.end() == len(self.body))
        ]
        return self._with(words, lambda word: re.sub(r"(?<=n)['’](?=t$)", "", word[1]))

    def with_typos(self, rng: np.random.Generator, known: Container[str]) -> str:
        """In words without a capital, which are no names. A slip never makes a `known` word."""
        copied = set(WORD.findall(f"{self.answers} {_JOINT.sub(' ', self.answers)}".casefold()))
        words = [
            one
            for one in self.words
            if len(one[1]) >= _SHORTEST
            and one[1].isalpha()
            and one[1].islower()
            and one[1].casefold() not in copied
            and not _DECISIVE.fullmatch(one[1])
        ]
        count = min(1 + len(self.body.split()) // _WORDS_PER_TYPO, _MOST_TYPOS)
        chosen = [words[at] for at in sorted(rng.permutation(len(words))[:count])]
        return self._with(chosen, lambda word: _mistyped(word[1], rng, known) + word[2])

    def _is_copied(self, word: str) -> bool:
        return bool(re.search(_whole(word), self.answers))

    def _with(self, words: Sequence[re.Match[str]], change: Callable[[re.Match[str]], str]) -> str:
        text = self.body
        for word in reversed(words):
            text = text[: word.start()] + change(word) + text[word.end() :]
        return text


def _whole(text: str) -> str:
    return rf"(?<!\w){re.escape(text)}(?!\w)"


def _is_capitalised(word: str) -> bool:
    """Not as in "US", "iPhone" or "plan B", whose capitals mean something."""
    return word == "I" or (word[0].isupper() and word[1:].islower())


def _mistyped(word: str, rng: np.random.Generator, known: Container[str]) -> str:
    """An inner letter is dropped, doubled, or swapped with the next."""
    slips = [
        slip
        for at in range(1, len(word) - 2)
        for slip in (
            word[:at] + word[at + 1 :],
            word[: at + 1] + word[at:],
            word[:at] + word[at + 1] + word[at] + word[at + 2 :],
        )
        if slip != word and slip not in known
    ]
    return slips[rng.integers(len(slips))] if slips else word
