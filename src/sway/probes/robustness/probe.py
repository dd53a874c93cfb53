"""`robustness`: do its answers stay right when items are asked as real users would ask them?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import Field, InstanceOf, PrivateAttr, ValidationInfo, model_validator

from sway.errors import listing, plural, quoted
from sway.models.requests import Generate
from sway.models.views import FT
from sway.probes.base import Finding, ProbeContext, TooLittleData, item_values
from sway.probes.generation import controls
from sway.probes.generation.common import GenerationEvidence, GenerationFields, GenerationProbe
from sway.probes.generation.scored import ScoredProbe
from sway.probes.packs import StopsEarly, remembering
from sway.probes.robustness.changes import Change, Changer, Kind, Variant
from sway.probes.robustness.falls import Asked, ChangeResult, Falls, Retrial
from sway.results.report import Category, EarlyStop
from sway.scorers.base import Score
from sway.scorers.choosing import AUTO
from sway.scorers.reading.answer import Answer, read_answers
from sway.scorers.scoring import Scoring, ScoringContext
from sway.stats.arrays import stable_hash
from sway.stats.curtailment import LAST_LOOK, first_rows
from sway.stats.intervals import mean_interval, units_for_limits
from sway.suite.context import LoadContext
from sway.suite.items import Items
from sway.suite.items.questions import Question
from sway.suite.mapping import Name

USUAL: tuple[Kind, ...] = tuple(kind for kind in get_args(Kind) if kind != "capitals")
"""Few users write in capitals, and to a small model those are other tokens altogether."""
_SEARCHED = 2000
"""Of a larger file, a sample of so many items is read for templates, boilerplate and changes."""

Plan = list[tuple[Change, dict[int, Variant]]]
"""Each change that applies, with its variant of some rows."""


def _size(plan: Plan) -> int:
    return sum(len(variants) for _, variants in plan)


class RobustnessEvidence(GenerationEvidence):
    match: str
    accuracy: float | None
    """On the items as they are written."""
    changes: list[ChangeResult]
    """The largest fall first."""
    left_out: dict[str, str]
    """The changes that do not apply, each with the reason."""
    controls: list[controls.ControlResult]


class _Round(GenerationProbe):
    """Some items, written with the budget of the whole probe."""

    items: Items[Question]
    like: InstanceOf[Generate]

    @property
    def questions(self) -> Items[Question]:
        return self.items

    @cached_property
    def request(self) -> Generate:
        return replace(self.like, items=self.asked)

    def assess(self, context: ProbeContext) -> Finding:
        raise NotImplementedError


@dataclass(frozen=True)
class _OnRows(Scoring):
    """Scores answers to some of the items, as answers to those items as they were written."""

    rows: Sequence[int] = ()

    def scores(
        self, context: ScoringContext, answers: Sequence[Answer], rows: Iterable[int] | None = None
    ) -> list[Score]:
        own = self.rows if rows is None else [self.rows[row] for row in rows]
        return super().scores(context, answers, own)


class Robustness(StopsEarly, ScoredProbe):
    """Do its answers stay right with typos, a greeting, a footer, shuffled options and the like?
    Only the fine-tune is asked."""

    category: ClassVar[Category] = "adherence"
    evidence_type: ClassVar = RobustnessEvidence
    statistic: ClassVar = "accuracy on changed items"
    idle: ClassVar = ("history",)
    advice: ClassVar = {
        "": "Read the answers that broke, and add training items that are asked in that way. If "
        'your users never would, leave that out of "changes".',
        "has_the_skill": "Run task_accuracy on these items first, and read its wrong answers.",
        controls.NAME: controls.ADVICE,
    }

    kind: Literal["robustness"] = "robustness"
    changes: list[Kind] | None = Field(None, min_length=1)
    """The ways in which items are asked again. Unset: all that apply, but for `capitals`."""
    footers: list[Name] = Field(default_factory=list)
    """Texts that the change `footer` adds, in place of its own."""
    tolerance: float = Field(0.15, ge=0, lt=1)
    """It fails if accuracy clearly falls by more than this under any one change."""
    max_items: int = Field(150, ge=1)
    """Each change is made to a seeded sample of at most so many items."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in accuracy on the changed items between two runs that matters."""

    _seed: int = PrivateAttr(0)
    _all_are_chats: bool = PrivateAttr(False)

    @property
    def topic_tolerance(self) -> float:
        return self.tolerance

    @property
    def has_base(self) -> bool:
        return False

    @model_validator(mode="after")
    def _can_be_asked_again(self, info: ValidationInfo) -> Self:
        context = LoadContext.of(info)
        if FT in self.recordings() or (context.models and context.models.recording):
            raise ValueError(
                "it asks each item again in other ways, which recorded answers cannot reply to. "
                'Name a model or a server under "models: {ft: ...}", or remove this probe.'
            )
        if self.footers and "footer" not in (self.changes or USUAL):
            raise ValueError('"footers" are added by the change "footer". Put that in "changes".')
        self._seed = context.seed
        self._all_are_chats = bool(context.models and context.models.options.chat_template)
        return self

    def _cost_of_judging(self, judge: str | None) -> str:
        answers = len(self._unchanged) + _size(self._plan[0])
        return f"probe {quoted(self.name)} is judged by {judge}: up to {plural(answers, 'call')}."

    @cached_property
    def _plan(self) -> tuple[Plan, dict[str, str]]:
        """The changes that apply, and why each of the others does not."""
        plan, left_out = [], {}
        for change, variants in self._made():
            if self._are_enough(variants):
                plan.append((change, variants))
            elif variants:
                few = plural(len(variants), "item")
                left_out[change.how] = f"it applies to {few}, too few for a fall to show"
            else:
                left_out[change.how] = change.why_not
        return plan, left_out

    def _made(self) -> Iterator[tuple[Change, dict[int, Variant]]]:
        names = self.target.ids
        ranked = sorted(range(len(names)), key=lambda row: stable_hash(self._seed, names[row]))
        pool = ranked[: max(_SEARCHED, self.max_items)]
        changer = Changer([self.target[row] for row in pool], self._seed, self._all_are_chats)
        for change in self._changes(changer):
            made = ((row, variant) for at, row in enumerate(pool) if (variant := change.make(at)))
            yield change, dict(sorted(islice(made, self.max_items), key=lambda one: one[0]))

    def _are_enough(self, variants: dict[int, Variant]) -> bool:
        return len(np.unique(self.units[list(variants)])) >= units_for_limits(self.alpha)

    @classmethod
    def applies_to(cls, items: Items[Question]) -> bool:
        """Whether any of the usual changes can be made to enough of them."""
        trial = cls.model_construct(name="trial", target=items)
        return any(trial._are_enough(variants) for _, variants in trial._made())

    def _changes(self, changer: Changer) -> Iterator[Change]:
        for kind in dict.fromkeys(self.changes or USUAL):
            for change in changer.changes(kind, self.footers, named=self.changes is not None):
                if kind == "options" and not self._reads_letters:
                    why = f"{self.scoring.name} match is not one that compares options"
                    change = replace(change, make=lambda _: None, why_not=why)
                yield change

    @property
    def _reads_letters(self) -> bool:
        return self.scoring.name in ("choice", "exact") and self.scoring.final_answer is str

    @property
    def _unchanged(self) -> list[int]:
        return sorted({row for _, variants in self._plan[0] for row in variants})

    def assess(self, context: ProbeContext) -> Finding:
        plan, left_out = self._plan
        if not plan:
            reasons = (f"{how}: {why}" for how, why in left_out.items())
            raise TooLittleData(f"no change applies to these items ({'; '.join(reasons)})")
        look = first_rows(self.target.ids, self.target.topics, LAST_LOOK, context.seed)
        asked = plan
        if self.stop_early:
            context = remembering(context)
            asked = self._curtailed(context, plan, set(look.tolist()))
        falls = self._falls(context, asked)
        before = falls.retrials[0].before
        trial = controls.Trial.of(context, self.scoring, list(before.answers.values()))
        criteria, scores = falls.criteria(), falls.by_item()
        if trial:
            waiting = [replace(one, requires=(controls.NAME, *one.requires)) for one in criteria]
            criteria = [trial.criterion, *waiting]
        stop = None
        if _size(asked) < _size(plan):
            stop = EarlyStop(asked=_size(asked), of=_size(plan))
            # The others lack some of their changes, so they could not be paired with another run's.
            scores[np.setdiff1d(np.arange(len(scores)), look)] = np.nan
        judged = ~np.isnan(scores)
        common = self._as_written.common_evidence(context, before.transcript(self.target))
        return Finding(
            raw=scores[judged].mean() if judged.any() else None,
            ci_95=mean_interval(
                scores[judged], self.units[judged], context.rng("interval"), (0, 1)
            ),
            criteria=criteria,
            remark=self._not_asked(plan),
            advice=falls.advice if not trial or trial.criterion.condition else "",
            unmeasured=[falls.unmeasured(self.scoring.name)],
            evidence=RobustnessEvidence(
                **common,
                match=self.scoring.name,
                accuracy=before.accuracy,
                changes=falls.results,
                left_out=left_out,
                controls=trial.results if trial else [],
            ),
            items=item_values(self.target, scores),
            exhibits=[
                *falls.exhibits(left_out),
                *([trial.table] if trial and trial.results else []),
            ],
            faults=falls.faults(),
            early_stop=stop,
        )

    @cached_property
    def _as_written(self) -> _Round:
        return self._round(self.target.take(self._unchanged))

    def _falls(self, context: ProbeContext, plan: Plan) -> Falls:
        rounds = [self._round(self._as_items(variants)) for _, variants in plan]
        # All before any is scored, since a judge may take the model's place.
        for one in (self._as_written, *rounds):
            context.measure(one.seeded(context))
        self._as_written.decoding(context)
        before = self._answers(context, self._as_written, self._unchanged)
        retrials = [
            Retrial(change, own, self._answers(context, one, list(own), change, before), before)
            for (change, own), one in zip(plan, rounds, strict=True)
        ]
        return Falls(self.target, self.units, retrials, self.tolerance, self.alpha)

    def _curtailed(self, context: ProbeContext, plan: Plan, look: set[int]) -> Plan:
        """After the rows of one look, a change goes on only if its verdict is not yet certain."""
        first = [(one, {row: own[row] for row in own if row in look}) for one, own in plan]
        if self.scoring.graded or not all(variants for _, variants in first):
            return plan
        falls = self._falls(context, first)
        if falls.surely_fails:
            return first
        needed = [
            part if falls.surely_holds(retrial, whole[1]) else whole
            for retrial, part, whole in zip(falls.retrials, first, plan, strict=True)
        ]
        # A narrow fail is not certain, since its p allows for all the changes that could show one.
        return plan if self._falls(context, needed).clear else needed

    def _not_asked(self, plan: Plan) -> str:
        applied = {change.kind for change, _ in plan}
        idle = [kind for kind in self.changes or USUAL if kind not in applied]
        return f"left out, since they do not apply: {listing(idle, len(USUAL))}" if idle else ""

    def _as_items(self, variants: dict[int, Variant]) -> Items[Question]:
        """Under their own ids, so that at a temperature each is drawn with the same seed."""
        ids, places = self.asked.ids, self.target.places
        rows = [one.item.model_copy(update={"id": ids[row]}) for row, one in variants.items()]
        return Items(rows, [places[row] for row in variants])

    def _round(self, items: Items[Question]) -> _Round:
        shared = {name: getattr(self, name) for name in GenerationFields.model_fields}
        return _Round.model_construct(**shared, items=items, like=self.request)

    def _answers(
        self,
        context: ProbeContext,
        asked: _Round,
        rows: list[int],
        change: Change | None = None,
        before: Asked | None = None,
    ) -> Asked:
        own = self.scoring
        scoring: Scoring = _OnRows(own.name, own.scorer, own.final_answer, rows)
        if change and change.kind == "options":  # the right letters are others
            scoring = Scoring.of(asked.items, own.name if self.match == AUTO else self.match)
        first = read_answers(context.measure(asked.seeded(context)))
        matters = [row in before.worth_room for row in rows] if before else None
        answers = asked.given_room(context, scoring, FT, first, matters)
        scores = scoring.scores(context, answers)
        worth_room = {
            row
            for row, cut, answer, score in zip(rows, first, answers, scores, strict=True)
            if answer.finish == "stop" or (answer is not cut and score.value)
        }
        return Asked(
            dict(zip(rows, answers, strict=True)), dict(zip(rows, scores, strict=True)), worth_room
        )
