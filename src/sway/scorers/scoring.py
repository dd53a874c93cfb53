"""A scorer at work on one probe's items."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from sway.scorers import auto
from sway.scorers.base import Cost, Sample, Score, Scorer, ScorerContext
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


@dataclass(frozen=True)
class Scoring:
    name: str
    scorer: Scorer
    final_answer: Extract = str
    """Finds the part of an answer that is scored, where the references mark theirs."""

    @classmethod
    def of(cls, items: Items[Question], match: str | dict[str, Any] = AUTO, **offered: Any) -> Self:
        """Of the `offered` options, the scorer gets those that it has."""
        samples, (name, options) = list(map(sample_of, items)), name_and_options(match)
        if names_a_function(name):
            function = Function(samples, name)
            return cls(function.title, function)
        extract = None
        if name == AUTO:
            name, extract = auto.choose(samples)
        if extract:
            samples = [replace(one, target=shortened(one.target, extract)) for one in samples]
        kind = scorer_class(name)
        taken = {key: offered[key] for key in offered.keys() & kind.Options.model_fields.keys()}
        scorer = kind(samples, kind.Options.model_validate(taken | options))
        return cls(name, scorer, extract or str)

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
        own = items if rows is None else [items[row] for row in rows]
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
