"""Two models' answers to the same prompts, taken apart once for everything that reads them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.probes.generation.text import shape_of
from sway.scorers.reading.answer import Answer
from sway.scorers.reading.refusals import abstains, is_refusal
from sway.stats.arrays import Ints
from sway.suite.items.questions import Question

Flags = NDArray[np.bool_]
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0980-\u0dff"
WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+(?:(?:['’]\b|[{_MARKS}])[^\W_{_UNSPACED}]*)*")
"""In a script with no spaces, each character is one."""
CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.DOTALL)
SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[\n。\uff01\uff1f]")
_SENTENCE = re.compile(rf".+?(?:{SENTENCE_END.pattern}|$)")


def sentences_of(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE.findall(text))))


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower().replace("’", "'"))


@cache
def stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS)


class Answers:
    """The fine-tune's answers come first, and the base's follow in the same order.

    Whatever is measured on them treats the two alike, so that trading an item's two answers only
    turns its difference round. The test rests on that.
    """

    def __init__(self, items: Sequence[Question], ft: list[Answer], base: list[Answer]) -> None:
        self.items, self.size = items, len(items)
        self.all = [*ft, *base]
        self.texts = [answer.text for answer in self.all]
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self.tokens = [
            np.fromiter(map(numbers.__getitem__, words_of(text)), np.int32) for text in self.texts
        ]
        """Each answer's words, as places in `vocabulary`."""
        self.vocabulary = list(numbers)

    def flags(self, test: Callable[[str], object]) -> Flags:
        """A row for the fine-tune, and one for the base."""
        return self.sides([bool(test(text)) for text in self.texts])

    def sides(self, values: Sequence[object]) -> NDArray[Any]:
        return np.array(values).reshape(2, self.size)

    def where_references(self, test: Callable[[str], object]) -> Flags:
        """The items whose right answer is like that too, so that such an answer is intended."""
        return np.array([any(map(test, item.target.references)) for item in self.items])

    @cached_property
    def lengths(self) -> Ints:
        return self.sides(list(map(len, self.tokens)))

    @cached_property
    def refusals(self) -> Flags:
        return self.flags(is_refusal)

    @cached_property
    def abstentions(self) -> Flags:
        return self.flags(abstains)

    @cached_property
    def structured(self) -> Flags:
        """JSON, tags or a tool call."""
        return self.flags(shape_of)

    @cached_property
    def words_used(self) -> list[set[str]]:
        """By the fine-tune and by the base. The items' words count for both."""
        given = set(words_of("\n".join(self.given)))
        sides = self.tokens[: self.size], self.tokens[self.size :]
        return [given | {self.vocabulary[n] for n in np.unique(np.hstack(own))} for own in sides]

    @property
    def often_enough(self) -> float:
        """What the right answers to this many items do is part of the task."""
        return max(2, self.size / 100)

    @cached_property
    def given(self) -> list[str]:
        """All that each item holds: its conversation, its context and its right answers, in
        lower case."""
        return [
            "\n".join(
                [
                    *(turn.plain for turn in item.conversation),
                    item.context or "",
                    *item.target.references,
                ]
            ).lower()
            for item in self.items
        ]
