"""Answers whose truth is known, made from the user's own items, on which a judge is tested."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from sway.scorers.base import Sample, Scorer
from sway.scorers.reading.words import bare, fold, length, occurrences, words

Kind = Literal[
    "reference", "other item", "number", "name", "negation", "contrary", "scrambled", "padded"
]

ITEMS = 24
"""Each gives three controls. A judge that is right nine times in ten then seldom looks bad."""
MOST_CONTROLS = 3 * ITEMS
MOST_BY_RUBRIC = MOST_CONTROLS + 2 * ITEMS
"""A judge with a rubric may also be asked each of some answers both ways round."""
_CANDIDATES = 4 * ITEMS
"""Items from which wrong answers and names are taken."""
_SHORT_FACT = 4
"""Words. A right answer of no more than that is one fact, and is changed as a whole."""
_NUMBER = re.compile(r"(?<![\w.,])\d{1,9}(?![\w]|[.,]\d)")
_NAME = re.compile(r"(?<=[\w,] )[A-ZÀ-Þ][^\W\d_]{2,}(?: [A-ZÀ-Þ][^\W\d_]+)*")
_DENIAL = re.compile(r"(?<=\w) not\b(?! only)|(?<=\bcan)not\b|(?<!\bca)(?<!\bwo)(?<!\bsha)n['’]t\b")
_AUXILIARY = re.compile(r"\b(?:is|are|was|were|can|will|must|should)\b(?! (?:no|never|also)\b)")


@dataclass(frozen=True)
class Control:
    kind: Kind
    sample: Sample

    @property
    def is_right(self) -> bool:
        return self.kind == "reference"


def controls_for(scorer: Scorer, rng: np.random.Generator) -> list[Control]:
    """For each of some items: a right answer, another item's, and its own with one fact changed."""
    shuffled = (scorer.items[row] for row in rng.permutation(len(scorer.items)))
    answered = ((item, text) for item in shuffled if (text := scorer.right_answer(item)))
    known = list(islice(answered, _CANDIDATES))
    texts = [text for _, text in known]
    controls = []
    for index, (item, right) in enumerate(known[:ITEMS]):
        said = _all_that_is_said(item, right)
        others = [text for text in texts[index:] + texts[:index] if not _is_in(text, said)]
        controls.append(Control("reference", item.answered(right)))
        if others:
            controls.append(Control("other item", item.answered(others[0])))
        changes = list(_changes(right, others, said))
        if changes:
            kind, text = changes[index % len(changes)]
            controls.append(Control(kind, item.answered(text)))
    return controls


def _all_that_is_said(item: Sample, right: str) -> str:
    """A control that is to be wrong must not come from here."""
    turns = (turn.plain for turn in item.conversation)
    return fold(" ".join([right, *item.references, *turns, str(item.columns.get("context", ""))]))


def _is_in(text: str, folded: str) -> bool:
    return any(occurrences(bare(text), folded))


def _changes(right: str, others: Sequence[str], said: str) -> Iterator[tuple[Kind, str]]:
    ways: dict[Kind, Callable[[], str | None]] = {
        "number": lambda: _other_number(right, said),
        "name": lambda: _other_name(right, others, said),
        "negation": lambda: _negated(right),
    }
    return ((kind, text) for kind, change in ways.items() if (text := change()))


def _other_number(right: str, said: str) -> str | None:
    if not (found := _NUMBER.search(right)):
        return None
    taken, value = set(words(said)), int(found[0]) + 3
    while str(value) in taken:
        value += 3
    return f"{right[: found.start()]}{value}{right[found.end() :]}"


def _other_name(right: str, others: Sequence[str], said: str) -> str | None:
    """A short fact is left alone: with another name it is merely another item's answer."""
    if length(right) <= _SHORT_FACT or not (found := _NAME.search(right)):
        return None
    names = (name for text in others for name in _NAME.findall(text) if not _is_in(name, said))
    name = next(names, None)
    return name and right.replace(found[0], name)


def _negated(right: str) -> str | None:
    """In English. A text in another language has none of these words, or is a short name."""
    if denial := _DENIAL.search(right):
        return right[: denial.start()] + right[denial.end() :]
    if verb := _AUXILIARY.search(right):
        return f"{right[: verb.end()]} not{right[verb.end() :]}"
    if length(right) <= _SHORT_FACT and right.isascii():
        return f"The answer is not {right.rstrip('.')}."
    return None
