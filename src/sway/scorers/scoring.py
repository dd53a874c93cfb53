"""A scorer at work on one probe's items."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from sway.scorers import auto
from sway.scorers.base import Cost, Sample, Score, Scorer, ScorerContext
from sway.scorers.by_turn import CALLS, LAST, ByTurn, Part, kinds_of_turn
from sway.scorers.choosing import AUTO, name_and_options
from sway.scorers.function import Function, names_a_function
from sway.scorers.reading.answer import Answer
from sway.scorers.reading.final_answer import Extract, shortened
from sway.scorers.registry import scorer_class
from sway.stats.arrays import Floats
from sway.suite.items import Items
from sway.suite.items.questions import Question


@dataclass(frozen=True)
class Budget:
    """How much scoring the nulls may take, besides that of the answers themselves."""

    shuffle_block: int
    """References are shuffled within blocks of so many items, each scored against all."""
    most_items: int | None
    """Shuffles and null adapters use no more items than this."""

    def block_for(self, items: int) -> int:
        """Few items get larger blocks for the same work, or too few shuffles would exist."""
        return max(self.shuffle_block, self.shuffle_block * (self.most_items or 0) // items)


_BUDGETS: dict[Cost, Budget] = {
    "text": Budget(32, None),
    "program": Budget(4, 128),
    "model": Budget(2, 64),
}


class ScoringContext(ScorerContext, Protocol):
    def score(self, scorer: Scorer, samples: Sequence[Sample]) -> list[Score]:
        """One score for each sample, from the cache if it is there."""


def values_of(scores: Iterable[Score]) -> Floats:
    """NaN where the scorer abstained."""
    return np.array([score.value for score in scores], float)


def sample_of(item: Question) -> Sample:
    """With no answer yet."""
    return Sample(tuple(item.conversation), item.target, item.columns, "")


class _Choice(NamedTuple):
    name: str
    extract: Extract | None
    rows: list[int]


def _choices(samples: Sequence[Sample], match: str) -> list[_Choice]:
    """The scorers that `match` stands for. In chats, a named one is for the last turns and those
    like them; but one that reads any text is for all that are no call."""
    kinds = {} if match == CALLS else kinds_of_turn(samples)
    if len(kinds) < 2:
        chosen = auto.choose(samples) if match == AUTO else (match, None)
        return [_Choice(*chosen, list(range(len(samples))))]
    picked = {
        kind: auto.choose([samples[row] for row in rows])
        for kind, rows in kinds.items()
        if match == AUTO or all(samples[row].references for row in rows)
    }
    if match != AUTO:
        named = scorer_class(match)
        reads_any = named.cost == "model" or named.graded or named is Function
        own = LAST if LAST in kinds else CALLS
        like_last = picked.get(own, (match, None))[0]
        for kind in kinds:
            if kind == own or (kind != CALLS and (reads_any or picked[kind][0] == like_last)):
                picked[kind] = match, None
    found: dict[tuple[str, bool], _Choice] = {}
    for kind, (name, extract) in picked.items():
        found.setdefault((name, bool(extract)), _Choice(name, extract, [])).rows.extend(kinds[kind])
    named_first = sorted(found.values(), key=lambda choice: choice.name != match)
    return [choice._replace(rows=sorted(choice.rows)) for choice in named_first]


@dataclass(frozen=True)
class Scoring:
    name: str
    scorer: Scorer
    final_answer: Extract = str
    """Finds the part of an answer that is scored, where the references mark theirs."""

    @classmethod
    def of(
        cls, items: Items[Question], match: str | dict[str, Any] = AUTO, **offered: Any
    ) -> "Scoring":
        """Of the `offered` options, the scorer gets those that it has."""
        samples, (name, options) = list(map(sample_of, items)), name_and_options(match)

        def scoring(choice: _Choice, own: list[Sample]) -> Scoring:
            if names_a_function(choice.name):
                function = Function(own, choice.name)
                return cls(function.title, function)
            if choice.extract:
                own = [replace(one, target=shortened(one.target, choice.extract)) for one in own]
            kind = scorer_class(choice.name)
            taken = {key: offered[key] for key in offered.keys() & kind.Options.model_fields.keys()}
            written = options if choice.name == name else {}
            scorer = kind(own, kind.Options.model_validate(taken | written))
            return cls(choice.name, scorer, choice.extract or str)

        choices = _choices(samples, name)
        scorings = [scoring(choice, [samples[row] for row in choice.rows]) for choice in choices]
        if len(scorings) == 1:
            return scorings[0]
        parts = [
            Part(choice.rows, own.scorer, own.final_answer)
            for choice, own in zip(choices, scorings, strict=True)
        ]
        names = sorted({own.name for own in scorings})
        return cls(" and ".join(names), ByTurn(parts, has_calls=CALLS in names))

    @property
    def graded(self) -> bool:
        return self.scorer.graded

    @property
    def budget(self) -> Budget:
        return _BUDGETS[self.scorer.cost]

    @cached_property
    def expected(self) -> list[str | None]:
        """The short answer in each item's first reference."""
        firsts = (next(iter(item.references), "") for item in self.scorer.items)
        return list(map(self.scorer.read, firsts))

    def faults(self, items: Items[Question]) -> list[str]:
        found = zip(items.places, map(self.scorer.fault, self.scorer.items), strict=True)
        return [f"{place}: {fault}" for place, fault in found if fault]

    def scores(
        self, context: ScoringContext, answers: Sequence[Answer], rows: Iterable[int] | None = None
    ) -> list[Score]:
        """Each answer as one to the item in its row. Thinking that never ends is no answer."""
        items = self.scorer.items
        if rows is None:
            own = [
                replace(item, conversation=answer.history) if answer.history else item
                for item, answer in zip(items, answers, strict=True)
            ]
        else:
            own = [items[row] for row in rows]
        samples = [
            item.answered(self.final_answer(answer.text))
            for item, answer in zip(own, answers, strict=True)
            if not answer.unclosed
        ]
        scored = iter(context.score(self.scorer, samples))
        return [self._unanswered(one) if one.unclosed else next(scored) for one in answers]

    def values(
        self, context: ScoringContext, answers: Sequence[Answer], rows: Iterable[int] | None = None
    ) -> Floats:
        return values_of(self.scores(context, answers, rows))

    def _unanswered(self, answer: Answer) -> Score:
        stage = next(iter(self.scorer.stages), None)
        return Score(0.0, self.scorer.read(answer.text), "its thinking never ends", stage)
