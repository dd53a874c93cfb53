"""One of a closed set, or several: letters, an item's own options, or a label."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sway.errors import listing, quoted
from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.reading.labels import as_label, labels_named
from sway.scorers.reading.letters import ALPHABET, EITHER, MOST_OPTIONS, is_letter, letters_named
from sway.scorers.reading.markers import marked_answers, own_part
from sway.scorers.reading.words import bare, plain
from sway.suite.items.questions import Target

_FEWEST_OPTIONS = 5
"""Where items list none, so that a wrong letter is seen though no reference has it."""


class Choice(Match):
    """The answer names the right options and no other. Without options, references are the set."""

    expects_form = falls_back_on_text = True

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        super().__init__(items, options)
        references = [text for item in items for text in item.references]
        keys = [letters_named(text, MOST_OPTIONS, True) for text in references if is_letter(text)]
        several = any(len(key) > 1 for key in keys)
        # A label such as "AI" reads as two letters. Real sets of letters come in many kinds.
        only_words = several and len(set(keys)) == 1 and not items[0].target.choices
        self._lettered = 2 * len(keys) > len(references) and not only_words
        self._several = self._lettered and several
        last = max(frozenset().union(*keys) - {EITHER}, default="A")
        self._count = max(_FEWEST_OPTIONS, ALPHABET.index(last) + 1)
        options = [text for item in items for text in item.target.choices]
        self._labels = tuple(dict.fromkeys(map(as_label, references)))
        self._options = tuple(dict.fromkeys(map(as_label, options)))
        self._own_part = cache(own_part([item.question for item in items], self._names_any))
        self._named = cache(self._read)

    def _names_any(self, text: str) -> bool:
        return bool(self._read(text) or labels_named(text, self._options))

    def _read(
        self, text: str, choices: tuple[str, ...] = (), numbers: tuple[str, ...] = ()
    ) -> frozenset[str]:
        if not choices:
            if self._lettered:
                return letters_named(text, self._count, self._several)
            return labels_named(text, self._labels)
        options = tuple(map(as_label, choices))
        if as_label(text) in options:
            return frozenset([as_label(text)])
        by_text = labels_named(text, options)
        letters = letters_named(text, len(options), self._several)
        stated = [as_label(one) for one in marked_answers(plain(text))[-1:]]
        spelt = {word for option in by_text for word in option.upper().split()}
        in_words = set(stated) & set(options) or letters <= spelt  # as in "It is vitamin C"
        if letters and (is_letter(text) or not in_words):
            by_letter = dict(zip(ALPHABET, options, strict=False))
            return frozenset(by_letter.get(letter, EITHER) for letter in letters)
        # Beside options that are numbers, a number is an attempt at the sum.
        if by_text or any(option[:1].isdigit() for option in options):
            return by_text
        said = (stated or [as_label(text)])[0].lstrip("(").partition(")")[0].partition(". ")[0]
        return frozenset(one for one, key in zip(options, numbers, strict=False) if key == said)

    def score(self, output: str, target: Target) -> float:
        said = self._named(self._own_part(output), target.choices, target.choice_labels)
        if not said:
            return float(bare(output) in map(bare, target.references))
        wanted = [self._named(text, target.choices) for text in target.references]
        # Where each of several references is right by itself, so is naming more than one.
        singly = {option for one in wanted if len(one) == 1 for option in one}
        return float(said in wanted or said - {EITHER} <= singly)

    def fault(self, item: Sample) -> str | None:
        choices = item.target.choices
        for reference in item.references:
            count = len(self._named(reference, choices))
            if not reference.strip() or not (count == 1 or (count and is_letter(reference))):
                options = listing(map(quoted, choices) if choices else "ABCDE", 5)
                such_as = f" ({options})" if choices or self._lettered else ""
                return (
                    f"the reference {quoted(reference)} does not name one option{such_as}. "
                    "Give the option's letter or its text, or use match: exact."
                )
        return None

    def read(self, text: str) -> str | None:
        text = self._own_part(text)
        if self._options and not self._lettered:
            named = labels_named(text, self._options)
        else:
            named = self._named(text)
        is_one_answer = len(named) == 1 or (self._several and EITHER not in named)
        return ", ".join(sorted(named)) if named and is_one_answer else None
