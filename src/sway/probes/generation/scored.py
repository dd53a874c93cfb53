"""The fields that choose a scorer, and the check that it can score the items."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationInfo, model_validator

from sway.errors import plural, quoted
from sway.models.embeddings import DEFAULT_ENCODER
from sway.probes.generation.common import GenerationProbe
from sway.scorers.base import Scorer
from sway.scorers.choosing import AUTO, MatchField, name_and_options
from sway.scorers.code import script_of
from sway.scorers.controls import MOST_BY_RUBRIC, MOST_CONTROLS
from sway.scorers.registry import scorer_class
from sway.scorers.scoring import Scoring
from sway.suite.context import LoadContext, PathOrHubId
from sway.suite.items import Items
from sway.suite.items.questions import Question, Questions
from sway.suite.mapping import Name
from sway.suite.problems import Located

_SCORER_OPTIONS = {"embedding_model", "rubric"}
"""Fields that are handed to a scorer that has such an option."""


class ScoredProbe(GenerationProbe):
    match: MatchField = "auto"
    """How an answer is scored: exact, json, number, contains, regex, f1, chrf, similarity,
    choice, tool_call, math, sql, code, syntax, meaning, grounded, judge or FILE.py:FUNCTION. `auto`
    picks one from the references, and never goes by wording. Options go in a mapping, as in
    {name: NAME, OPTION: VALUE}."""
    target: Questions
    """Items like the training data, which were not trained on, each with a right answer."""
    embedding_model: PathOrHubId = DEFAULT_ENCODER
    """The sentence encoder for `match: similarity`."""
    rubric: Name | None = None
    """For `match: judge`: what a right answer is like. Items then need no reference. Unset: it
    agrees with the reference."""

    @classmethod
    def _reads_other_columns(cls, earlier_fields: Mapping[str, Any]) -> bool:
        name = name_and_options(earlier_fields.get("match", AUTO))[0]
        return name != AUTO and scorer_class(name).reads_columns

    @property
    def questions(self) -> Items[Question]:
        return self.target

    @cached_property
    def scoring(self) -> Scoring:
        offered = {name: getattr(self, name) for name in self.model_fields_set & _SCORER_OPTIONS}
        return Scoring.of(self.target, self.match, **offered)

    def scorers(self) -> Sequence[Scorer]:
        return [self.scoring.scorer]

    @model_validator(mode="after")
    def _can_be_scored(self, info: ValidationInfo) -> Self:
        name = name_and_options(self.match)[0]
        if name == AUTO and any(script_of(item.tests) for item in self.target):
            name = "code"
        self._check_rubric()
        if name == AUTO or scorer_class(name).needs_references:
            self._check_references()
        scorer, context = self.scoring.scorer, LoadContext.of(info)
        if faults := self.scoring.faults(self.target):
            if name != AUTO or not scorer.falls_back_on_text:
                raise Located(*faults)
            said = f"{plural(len(faults), 'reference')} can only be compared as text"
            context.note(f"{said}. {faults[0]}")
        if scorer.reads_columns:
            context.use_columns({name for item in self.target for name in item.metadata or ()})
        idle = sorted(_SCORER_OPTIONS - scorer.Options.model_fields.keys())
        self.note_idle(idle, self.model_fields_set, context.note)
        if scorer.asks_the_judge and self.enabled and context.models and context.models.judge:
            context.note(self._cost_of_judging(context.models.judge.name))
        return self

    def _check_rubric(self) -> None:
        """A verdict by another scorer would be taken for one by the rubric."""
        name, options = name_and_options(self.match)
        if self.rubric is None:
            return
        if name == AUTO or "rubric" not in scorer_class(name).Options.model_fields:
            raise ValueError('"rubric" is for a judge. Add "match: judge", or remove it.')
        if "rubric" in options:
            raise ValueError('"rubric" is also written in "match". Keep one.')

    def _cost_of_judging(self, judge: str | None) -> str:
        answers = len(self.target) * (2 if self.has_base else 1)
        controls = MOST_CONTROLS if self.scoring.scorer.follows_references() else MOST_BY_RUBRIC
        budget = self.scoring.budget
        return (
            f"probe {quoted(self.name)} is judged by {judge}: up to {plural(answers, 'call')} for "
            f"its answers, {controls} for its controls, "
            f"{budget.shuffle_block * (budget.most_items or 0)} for shuffled references, and "
            f"{budget.most_items} for each null adapter."
        )

    def _check_references(self) -> None:
        if problems := [
            f'{place}: {quoted(item.question)} has no right answer. Add a "completion", an '
            'assistant turn or "references". If a column such as "label" holds it, write '
            "{path: FILE, columns: {completion: label}}."
            for item, place in zip(self.target, self.target.places, strict=True)
            if not item.target.references
        ]:
            raise Located(*problems)
