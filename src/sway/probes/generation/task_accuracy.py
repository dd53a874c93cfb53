"""`task_accuracy`: does it get the answers right?"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ValidationInfo, model_validator

from sway.errors import plural, quoted
from sway.models.embeddings import DEFAULT_ENCODER
from sway.models.views import BASE, FT
from sway.probes.accuracy import regression
from sway.probes.accuracy.choosing import VARIANTS, variant_for
from sway.probes.accuracy.fields import AccuracyFields, beats_nulls
from sway.probes.advice import REPAIR, TRAIN_MORE
from sway.probes.base import (
    CalibratedEvidence,
    Finding,
    PerItem,
    ProbeContext,
    item_values,
    rows_by_topic,
)
from sway.probes.criteria import (
    BeatsNullAdapters,
    BeatsShuffles,
    Bound,
    Criterion,
    Holds,
    Significant,
)
from sway.probes.diagnosis import Cause, Diagnosis, with_cause
from sway.probes.generation.answers import CLEAR_CHANGE, Answer, Transcript, generated
from sway.probes.generation.common import GenerationEvidence, GenerationProbe
from sway.probes.generation.diagnosis import RUNS_ON, Symptoms
from sway.probes.generation.questions import Question, Questions
from sway.probes.generation.scoring import MatchName, Scorer
from sway.results.exhibits import Exhibit, Table, Tag
from sway.results.record import Record
from sway.results.report import ProbeResult
from sway.results.text import excerpt, number
from sway.stats.arrays import Floats, codes
from sway.stats.intervals import mean_interval, mean_limits
from sway.stats.shares import share_limits
from sway.stats.shuffles import MIN_SHUFFLES, LabelShuffler, shuffle_p
from sway.suite.context import LoadContext, PathOrHubId
from sway.suite.items import Items
from sway.suite.items.rows import Label
from sway.suite.problems import Located
from sway.suite.spec import ProbeSpec

_BLOCK = 32
"""References are shuffled within blocks of this many items, so the work grows only linearly."""

_NEED_NO_ENCODER = (
    "exact",
    "json",
    "number",
    "choice",
    "contains",
    "regex",
    "f1",
    "chrf",
    "tool_call",
)
_OF_ITS_SCORE, _OF_THE_REST = 0.1, 0.05
"""Copying one word from the question beats the shuffles. So a graded score must also lead theirs
by this share of itself, or, where all answers are much alike, of what they leave to gain."""


class TopicAccuracy(Record):
    topic: str
    num_items: int
    accuracy: float
    base_accuracy: float | None


class Confusion(Record):
    expected: str
    answered: str | None
    """Null where no answer could be read from the output."""
    count: int


class TaskAccuracyEvidence(GenerationEvidence, CalibratedEvidence):
    match: str
    base_accuracy: float | None
    """Null, as are `fixed` and `broken`, if there is no base, or no `base_output`."""
    fixed: int | None
    broken: int | None
    unfinished: int
    """Answers of the fine-tune that looped or were cut off."""
    base_unfinished: int | None
    by_topic: list[TopicAccuracy]
    confusions: list[Confusion]
    stages: dict[str, int]
    """For `tool_call`: how many answers fall off at each stage."""
    cause: Cause | None = None
    """The likely reason for a fail, where one was found."""


class TaskAccuracy(GenerationProbe, AccuracyFields):
    """Does the model get the answers right? Judges what it really writes.

    Items with a `label` are for a classifier, and those with an `anchor` and a `positive` for a
    sentence encoder.
    """

    evidence_type: ClassVar = TaskAccuracyEvidence
    advice: ClassVar = {
        "": "It has not learned the task well enough. Read its wrong answers, and check "
        f"that these items are asked as the training data was. {TRAIN_MORE}",
        "swapped": "Check that those two are not swapped in the training data, or in these items.",
        "assert_drop_lte": "Training has worn away a skill that it did not practise. Mix "
        "such items into the training data, or give them to a repair "
        f"as --keep FILE. {REPAIR}",
    }

    kind: Literal["task_accuracy"] = "task_accuracy"
    target: Questions
    """Items like the training data, which were not trained on, each with a right answer."""
    match: MatchName = "auto"
    """How an answer is scored: exact, json, number, choice, contains, regex, f1, chrf, similarity
    or tool_call. `auto` picks one from the references."""
    embedding_model: PathOrHubId = DEFAULT_ENCODER
    """The sentence encoder for `match: similarity`."""
    labels: list[Label] | None = None
    """For a classifier: the names of its outputs, in order, if the fine-tune did not save them."""

    @classmethod
    def variants(cls) -> Sequence[type[ProbeSpec]]:
        return VARIANTS

    @classmethod
    def chosen_for(cls, entry: dict[str, Any], context: LoadContext) -> type[ProbeSpec]:
        return variant_for(entry, context) or cls

    @classmethod
    def per_item(cls, result: ProbeResult) -> PerItem | None:
        if result.statistic != regression.STATISTIC:
            return None
        found = (np.array(result.evidence[name]) for name in ("predictions", "labels"))
        return PerItem(next(found), next(found), regression.spearman)

    @property
    def questions(self) -> Items[Question]:
        return self.target

    @property
    def statistic(self) -> str:
        scorer = Scorer.of(self.target, self.match)
        return (
            f"mean {scorer.name} score"
            if scorer.match.graded
            else f"accuracy by {scorer.name} match"
        )

    @model_validator(mode="after")
    def _can_be_scored(self, info: ValidationInfo) -> Self:
        if problems := [
            f'{place}: {quoted(item.question)} has no right answer. Add a "completion", an '
            'assistant turn or "references". If a column such as "label" holds it, write '
            "{path: FILE, columns: {completion: label}}."
            for item, place in zip(self.target, self.target.places, strict=True)
            if not item.target.references
        ]:
            raise Located(*problems)
        scorer, note = Scorer.of(self.target, self.match), LoadContext.of(info).note
        if faults := scorer.faults(self.target):
            if self.match != "auto" or scorer.name == "tool_call":
                raise Located(*faults)
            note(f"{plural(len(faults), 'reference')} can only be compared as text. {faults[0]}")
        if self.assert_drop_lte is not None and not self.has_base:
            raise ValueError(f'"assert_drop_lte" compares with the base. {self.how_to_give_a_base}')
        if scorer.name in _NEED_NO_ENCODER:
            self.note_idle(["embedding_model"], self.model_fields_set, note)
        return self

    def assess(self, context: ProbeContext) -> Finding:
        scorer = Scorer.within(context, self.target, self.match, self.embedding_model)
        written = self.transcript(context)
        if not self.recorded:
            ft = scorer.given_room(self, context, FT, written.ft)
            base = written.base and scorer.given_room(self, context, BASE, written.base)
            written = Transcript(self.target, ft, base)
        scores, before = scorer(written.ft), scorer(written.base) if written.base else None
        change = np.zeros(len(scores)) if before is None else scores - before
        tags: list[list[Tag]] = [
            ["fixed"] if moved >= CLEAR_CHANGE else ["broken"] if moved <= -CLEAR_CHANGE else []
            for moved in change
        ]
        for own, score in zip(tags, scores, strict=True):
            own += ["wrong"] if score < (CLEAR_CHANGE if scorer.match.graded else 1) else []
        stages = [
            "present"
            if answer.unclosed and scorer.match.stages
            else scorer.match.stage(answer.text, item.target)
            for answer, item in zip(written.ft, self.target, strict=True)
        ]
        evidence = TaskAccuracyEvidence(
            **self.common_evidence(context, written),
            match=scorer.name,
            base_accuracy=None if before is None else before.mean(),
            fixed=written.base and sum("fixed" in own for own in tags),
            broken=written.base and sum("broken" in own for own in tags),
            unfinished=_unfinished(written.ft),
            base_unfinished=written.base and _unfinished(written.base),
            by_topic=self._by_topic(scores, before),
            confusions=self._confusions(scorer, written.ft, scores),
            stages={stage: stages.count(stage) for stage in scorer.match.stages},
        )
        if scorer.match.graded:
            spread = mean_interval(scores, self.units, context.rng("interval"), (0, 1))
        else:
            spread = share_limits(scores.mean(), self.num_units, 0.025)
        notes = [f"fails at: {stage.replace('_', ' ')}" if stage else "" for stage in stages]
        criteria = self._criteria(context, scorer, written, scores, before)
        criteria += self._swapped(scorer, evidence.confusions)
        wrong = [answer for answer, score in zip(written.ft, scores, strict=True) if score < 1]
        runs_on = _unfinished(wrong) > len(wrong) / 2
        finding = Finding(
            raw=scores.mean(),
            ci_95=spread,
            criteria=criteria,
            remark=self._remark(scorer, written, scores),
            advice=RUNS_ON if runs_on else "",
            evidence=evidence,
            items=item_values(self.target, scores),
            exhibits=[
                written.examples(tags, notes, ("broken", "fixed", "wrong")),
                *_tables(evidence),
            ],
            artifacts=written.artifacts(scores),
        )
        if self.recorded or self.assert_drop_lte is not None:
            return finding

        def diagnose() -> Diagnosis | None:
            unrelated = _hardly_depends(criteria) or any(
                shuffle_p(test.observed, test.draws(context.rng(test.name), MIN_SHUFFLES))
                > self.alpha
                for test in criteria
                if isinstance(test, BeatsShuffles) and test.smallest_p <= self.alpha
            )
            symptoms = Symptoms(context, self.target)
            return symptoms.of_wrong_answers(runs_on=runs_on, unrelated=unrelated)

        return with_cause(finding, context, diagnose)

    def _criteria(
        self,
        context: ProbeContext,
        scorer: Scorer,
        written: Transcript,
        scores: Floats,
        before: Floats | None,
    ) -> list[Criterion]:
        criteria: list[Criterion] = []
        if before is None:
            criteria += self._beats_shuffles(context, scorer, written.ft)
        else:
            criteria.append(better := self._against_base(context, scorer, scores, before))
            if isinstance(better, Significant):
                criteria += self._beats_shuffles(context, scorer, written.ft)
                promising = better.p <= self.alpha and not _hardly_depends(criteria)
                if promising and not self.recorded:  # nulls are too dear for a failure
                    criteria.append(self._beats_nulls(context, scorer, written.ft, scores, before))
        return [*criteria, *self.at_least(scores.mean())]

    def _against_base(
        self, context: ProbeContext, scorer: Scorer, scores: Floats, before: Floats
    ) -> Significant | Bound:
        if not scorer.match.graded:
            return self.against_base(scores, before, self.units, "answers")
        gain = scores - before
        if self.assert_drop_lte is not None:
            return self.drop(
                before - scores,
                self.units,
                lambda tail: mean_limits(before - scores, self.units, context.rng("limits"), tail),
            )
        now, was = (number(own.mean(), 2) for own in (scores, before))
        return self.gain(
            f"scores {now} by {scorer.name}, where the base scores {was}",
            scorer.p_above_zero(gain, self.units, context.rng("better"), self.alpha),
            scorer.p_above_zero(-gain, self.units, context.rng("worse"), self.alpha),
            self.units,
        )

    def _beats_shuffles(
        self, context: ProbeContext, scorer: Scorer, answers: list[Answer]
    ) -> list[Criterion]:
        """The same outputs against other items' references. One item stands for each unit."""
        rows = context.rng("blocks").permutation(np.unique(self.units, return_index=True)[1])
        labels = codes(self.target[row].target.references for row in rows)
        if not labels.any() and len(rows) > 1:
            context.events.note(
                f"{quoted(self.name)}: every item has the same right answer, so a model that "
                "always gives it scores 1. Add items with other answers."
            )
            return []
        tables = [
            scorer.pairs(
                [answers[row] for row in block for _ in block], np.tile(block, len(block)).tolist()
            ).reshape(len(block), -1)
            for block in np.array_split(rows, math.ceil(len(rows) / _BLOCK))
        ]

        def draws(rng: np.random.Generator, count: int) -> Floats:
            total = np.zeros(count)
            for table in tables:
                at = np.arange(len(table))
                total += table[at, rng.permuted(np.tile(at, (count, 1)), axis=1)].sum(1)
            return total / len(rows)

        own = sum(np.trace(table) for table in tables) / len(rows)
        others = sum(table.sum() / len(table) for table in tables) / len(rows)
        barely = Holds(
            name="depends_on_question",
            condition=own - others >= min(_OF_ITS_SCORE * own, _OF_THE_REST * (1 - others)),
            holds="its answers depend on their questions",
            fails=f"its answers hardly depend on the question: they score {number(own, 2)} against "
            f"their own references, and {number(others, 2)} against other items'",
        )
        return [
            BeatsShuffles(
                name="shuffled_references",
                claim="its answers fit their own questions",
                against="other questions",
                method="shuffled_references",
                observed=own,
                draws=draws,
                smallest_p=LabelShuffler(labels, np.arange(len(rows))).smallest_p(named=True),
                more_data="more items, with different right answers",
            ),
            *[barely] * scorer.match.graded,
        ]

    def _beats_nulls(
        self,
        context: ProbeContext,
        scorer: Scorer,
        answers: list[Answer],
        scores: Floats,
        before: Floats,
    ) -> BeatsNullAdapters:
        """Both get only the room that the fine-tune's right answers took, since noise rambles."""
        room = max(
            len(answer.token_ids) for answer, score in zip(answers, scores, strict=True) if score
        )

        return beats_nulls(
            "scores",
            replace(self.seeded(context), max_new_tokens=room, references=()),
            lambda columns, rows: scorer.pairs(generated(columns), rows.tolist()).mean(),
            scores - before,
            step=CLEAR_CHANGE if scorer.match.graded else 1,
        )

    def _remark(self, scorer: Scorer, written: Transcript, scores: Floats) -> str:
        said, count = [], len(scores)
        if scorer.match.graded:
            said.append(f"{scorer.name} compares wording, not whether an answer is true")
        elif not written.base:
            said.append(f"{scores.sum():,.0f} of {count:,} are right")
        cut = sum(a.finish != "stop" and not s for a, s in zip(written.ft, scores, strict=True))
        if cut:
            said.append(f"{plural(cut, 'wrong answer')} did not stop")
        wrong = Counter(a.text.strip() for a, s in zip(written.ft, scores, strict=True) if not s)
        for text, times in wrong.most_common(1):
            if times >= max(5, count / 4):
                said.append(f"it wrongly answers {excerpt(text, 40) or 'nothing'} {times:,} times")
        if written.base and scorer.name in ("json", "number", "choice"):
            unread = sum(scorer.match.answer(answer.text) is None for answer in written.base)
            if unread > count / 2 and not self.target[0].choices:
                said.append(f"{unread:,} of the base's answers are not in the expected form")
        return "; ".join(said)

    def _by_topic(self, scores: Floats, before: Floats | None) -> list[TopicAccuracy]:
        """The least accurate first."""
        topics = [
            TopicAccuracy(
                topic=topic,
                num_items=len(rows),
                accuracy=scores[rows].mean(),
                base_accuracy=None if before is None else before[rows].mean(),
            )
            for topic, rows in rows_by_topic(self.target).items()
        ]
        return sorted(topics, key=lambda topic: topic.accuracy)

    def _confusions(self, scorer: Scorer, answers: list[Answer], scores: Floats) -> list[Confusion]:
        counts = Counter(
            (expected, scorer.match.answer(answer.text))
            for item, answer, score in zip(self.target, answers, scores, strict=True)
            if score < 1 and (expected := scorer.match.answer(item.target.references[0]))
        )
        return [Confusion(expected=a, answered=b, count=n) for (a, b), n in counts.most_common(10)]

    def _swapped(self, scorer: Scorer, confusions: list[Confusion]) -> list[Holds]:
        """Two labels that are merely alike are mixed up, but not each mostly for the other."""
        sizes = Counter(scorer.match.answer(item.target.references[0]) for item in self.target)
        mostly: dict[str | None, Confusion] = {
            one.expected: one
            for one in confusions
            if one.count >= max(4, sizes[one.expected] * 0.6)
        }
        for one in mostly.values():
            if (back := mostly.get(one.answered)) and back.answered == one.expected != one.answered:
                first, second = (excerpt(own.expected, 40) for own in (one, back))
                said = (
                    f"it answers {second} for {one.count} of {sizes[one.expected]} items that are "
                    f"{first}, and the reverse for {back.count} of {sizes[back.expected]}"
                )
                return [Holds(name="swapped", condition=False, fails=said, otherwise="warn")]
        return []


def _hardly_depends(criteria: list[Criterion]) -> bool:
    floors = (c for c in criteria if isinstance(c, Holds) and c.name == "depends_on_question")
    return not all(floor.condition for floor in floors)


def _unfinished(answers: list[Answer]) -> int:
    return sum(answer.finish != "stop" for answer in answers)


def _tables(evidence: TaskAccuracyEvidence) -> list[Exhibit]:
    repeated = [c for c in evidence.confusions[:5] if c.count > 1 and c.answered]
    tables = [
        Table(
            title="Commonest confusions",
            columns=["expected", "answered", "times"],
            rows=[
                [excerpt(c.expected, 40), excerpt(c.answered or "", 40), c.count] for c in repeated
            ],
        ),
        Table(
            title="Where tool calls fall off",
            columns=["stage", "answers"],
            rows=[[stage.replace("_", " "), count] for stage, count in evidence.stages.items()],
        ),
        Table(
            title="Accuracy by topic",
            columns=["topic", "items", "base", "fine-tune"],
            rows=[[t.topic, t.num_items, t.base_accuracy, t.accuracy] for t in evidence.by_topic],
        ),
    ]
    return [table for table in tables if table.rows]
