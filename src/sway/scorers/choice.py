"""One of a closed set: a letter, an item's own option, or a label."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from sway.errors import listing, quoted
from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.letters import ALPHABET, is_letter, letters_named
from sway.scorers.reading.words import bare, occurrences
from sway.suite.items.questions import Target

_DENIED = re.compile(r"(?:\bnot |n't |\bnon-)(?:an? |very )?[\"'*]*$")
_AS_IN_NO_DOUBT = re.compile(
    r" (?!(?:or|and|because|it|i|the|they|he|she|we|you|this|that|there)\b)[a-z]"
)
_SENTENCE_END = re.compile(r"[.!]\**\s+|\n+")
_IDENTIFIER = re.compile(r"(?<![^\W_])[^\W_]++(?:_[^\W_]++)++")


@lru_cache(maxsize=REMEMBERED)
def _label(text: str) -> str:
    return bare(text.replace("_", " ")) or text.strip()


@lru_cache(maxsize=REMEMBERED)
def _between_marks(labels: tuple[str, ...]) -> frozenset[str]:
    """An identifier ends at a mark, as in the label reverted_payment?."""
    return frozenset(part.strip() for label in labels for part in re.split(r"[^\w ]", label))


def _labels_named(text: str, labels: Sequence[str]) -> frozenset[str]:
    """Not those that are denied, or that are only part of a longer label."""
    if _label(text) in labels:
        return frozenset([_label(text)])
    first, *rest = map(_label, _SENTENCE_END.split(text.strip()))
    if first in labels and not any(part in labels and part != first for part in rest):
        return frozenset([first])  # what follows explains it
    # card_arrival_issue is a label of its own making, and names none of ours.
    ours = _between_marks(tuple(labels))
    text = _label(_IDENTIFIER.sub(lambda name: name[0] if _label(name[0]) in ours else "?", text))
    spans = [span for label in labels for span in occurrences(label, text)]
    named, reached = set(), 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        label = text[start:end]
        denied = _DENIED.search(text, max(start - 16, 0), start)
        if (
            end > reached
            and not denied
            and not (label == "no" and _AS_IN_NO_DOUBT.match(text, end))
        ):
            named.add(label)
        reached = max(reached, end)
    return frozenset(named)


class Choice(Match):
    """The answer names the right option and no other. Without options, references are the set."""

    expects_form = falls_back_on_text = True

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        super().__init__(items, options)
        references = [text for item in items for text in item.references]
        letters = [n for text in references if is_letter(text) for n in letters_named(text, 10)]
        self._lettered = 2 * len(letters) > len(references)
        self._count = max(5, ALPHABET.index(max(letters, default="A")) + 1)
        options = [text for item in items for text in item.target.choices]
        self._labels = tuple(dict.fromkeys(map(_label, references)))
        self._options = tuple(dict.fromkeys(map(_label, options)))
        self._named = cache(self._read)

    def _read(self, text: str, choices: tuple[str, ...]) -> frozenset[str]:
        if not choices:
            if self._lettered:
                return letters_named(text, self._count)
            return _labels_named(text, self._labels)
        options = [_label(choice) for choice in choices]
        if _label(text) in options:
            return frozenset([_label(text)])
        by_text = _labels_named(text, options)
        letters = letters_named(text, len(options))
        spelt = {word for option in by_text for word in option.upper().split()}
        if not letters or (letters <= spelt and not is_letter(text)):  # as in "It is vitamin C"
            return by_text
        return frozenset(options[ALPHABET.index(letter)] for letter in letters)

    def score(self, output: str, target: Target) -> float:
        said = self._named(output, target.choices)
        right = {one for text in target.references for one in self._named(text, target.choices)}
        return float(said <= right if said else bare(output) in map(bare, target.references))

    def fault(self, item: Sample) -> str | None:
        for reference in item.references:
            if not reference.strip() or len(self._named(reference, item.target.choices)) != 1:
                options = listing(
                    map(quoted, item.target.choices) if item.target.choices else "ABCDE", 5
                )
                such_as = f" ({options})" if item.target.choices or self._lettered else ""
                return (
                    f"the reference {quoted(reference)} does not name one option{such_as}. "
                    "Give the option's letter or its text, or use match: exact."
                )
        return None

    def read(self, text: str) -> str | None:
        if self._options and not self._lettered:
            named = _labels_named(text, self._options)
        else:
            named = self._named(text, ())
        return next(iter(named)) if len(named) == 1 else None
