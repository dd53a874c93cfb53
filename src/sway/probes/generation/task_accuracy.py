"""`task_accuracy`: does it get the answers right?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from sway.errors import plural, quoted
from sway.models.requests import Columns
from sway.models.views import BASE, FT, NULL
from sway.probes.accuracy import regression
from sway.probes.accuracy.choosing import VARIANTS, variant_for
from sway.probes.accuracy.fields import Accuracy, AccuracyFields, beats_nulls
from sway.probes.advice import REPAIR
from sway.probes.base import (
    MOST_UNMEASURED,
    Finding,
    PerItem,
    ProbeContext,
    Unmeasured,
    item_values,
)
from sway.probes.criteria import (
    BeatsNullAdapters,
    Comparison,
    Criterion,
)
from sway.probes.generation import chats, controls
from sway.probes.generation.accuracy_evidence import TaskAccuracyEvidence, by_topic, tables
from sway.probes.generation.common import (
    HOW_TO_GIVE_A_BASE,
    RUNS_ON,
)
from sway.probes.generation.confusions import commonest_confusions, not_swapped
from sway.probes.generation.false_claims import commonest_claim, no_repeated_claim
from sway.probes.generation.scored import ScoredProbe
from sway.probes.generation.shuffles import beats_shuffles, best_constant
from sway.probes.generation.transcript import CLEAR_CHANGE, ScoredTranscript, Transcript
from sway.probes.generation.unmeasured import missing_from_base, one_text_for_all
from sway.probes.labels.accuracy import LabelledAccuracy
from sway.probes.labels.field import LABELS_ADVICE, LabelFields
from sway.probes.labels.matching import Placed
from sway.probes.labels.placing import Placement
from sway.probes.symptoms import WrongAnswers, bad_answers
from sway.results.report import ProbeResult
from sway.results.text import excerpt, number
from sway.scorers.reading.answer import Answer, read_answers
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import mean_interval
from sway.stats.paired import PairedDifference
from sway.stats.shares import limits_of_share
from sway.suite.context import LoadContext
from sway.suite.items.human_labels import RIGHT
from sway.suite.items.rows import Label
from sway.suite.items.thinking import split_thinking
from sway.suite.spec import ProbeSpec

_ONE_SIDED = 0.5
"""If one answer suits more of the items, accuracy can hardly fall, even if all others are lost."""
_STOCK_SHARE, _STOCK_TIMES = 0.25, 5
"""One wrong answer that is given so often is worth a mention."""


class TaskAccuracy(LabelFields, ScoredProbe, AccuracyFields):
    """Does the model get the answers right? Judges what it really writes.

    Items with a `label` are for a classifier, and those with an `anchor` and a `positive` for a
    sentence encoder.
    """

    evidence_type: ClassVar = TaskAccuracyEvidence
    label_layout: ClassVar = RIGHT
    version: ClassVar = 2
    advice: ClassVar = {
        **AccuracyFields.advice,
        **chats.ADVICE,
        **LABELS_ADVICE,
        controls.NAME: controls.ADVICE,
        "swapped": "Check that those two are not swapped in the training data, or in these items.",
        "repeated_claim": "Look for that sentence in the training data. If it is true, add it to "
        "these items' references or sources.",
        "assert_drop_lte": "Training has worn away a skill that it did not practise. Mix "
        "such items into the training data, or give them to a repair "
        f"as --keep FILE. {REPAIR}",
    }

    kind: Literal["task_accuracy"] = "task_accuracy"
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
        return PerItem(
            next(found), next(found), regression.spearman, scores=regression.rank_agreement
        )

    @property
    def plain_question(self) -> str:
        if self.has_base or self.assert_accuracy_gte is not None:
            return super().plain_question
        return "Does it get most answers right?"

    @property
    def statistic(self) -> str:
        name = self.scoring.name
        return f"mean {name} score" if self.scoring.graded else f"accuracy by {name} match"

    @model_validator(mode="after")
    def _has_a_base(self) -> Self:
        if self.assert_drop_lte is not None and not self.has_base:
            raise ValueError(f'"assert_drop_lte" compares with the base. {HOW_TO_GIVE_A_BASE}')
        return self

    def assess(self, context: ProbeContext) -> Finding:
        scored = self._scored(context)
        trial = controls.Trial.of(context, self.scoring, scored.written.ft)
        if not self._labels:
            return self._finding(context, scored, trial, None)
        is_trusted = trial is None or trial.criterion.condition
        judged = [own for own in (scored.values, scored.base_values) if own is not None]
        ask_judge = partial(self._as_labelled, context)
        placement = Placement(
            self._labels, scored.written, judged, self.units, context.events.note, ask_judge
        )
        labels = LabelledAccuracy(scored, placement, self.scoring.name, is_trusted)
        return labels.corrected(self._finding(context, labels.scored, trial, labels), self)

    def _as_labelled(self, context: ProbeContext, labels: Sequence[Placed]) -> Floats:
        """The judge's scores of the answers that those labels quote."""
        texts = (one.label.answers[0] for one in labels)
        answers = [Answer(text, split_thinking(text, False)[0], "stop", False) for text in texts]
        return self.scoring.values(context, answers, [one.row for one in labels])

    def _finding(
        self,
        context: ProbeContext,
        scored: ScoredTranscript,
        trial: controls.Trial | None,
        labels: LabelledAccuracy | None,
    ) -> Finding:
        scores, written, judged = scored.values, scored.written, scored.judged
        by_people = labels is not None and labels.decide
        whole = self._as_chats(scored)
        evidence = self._evidence(context, scored, trial).model_copy(
            update={"by_turn": whole.by_turn, "calls": whole.calls}
        )
        wrong = [written.ft[row] for row in np.flatnonzero(scores < 1)]
        runs_on = _unfinished(wrong) > len(wrong) / 2
        reasons = [score.reason for score in scored.ft]
        shown = Finding(
            raw=None,
            criteria=[],
            unmeasured=self._unmeasured(scored, by_people),
            evidence=evidence,
            items=item_values(self.target, scores),
            exhibits=[
                written.examples(
                    scored.tags, reasons, ("broken", "wrong", "fixed"), scored.by_gravity
                ),
                *tables(evidence),
                *([trial.table] if trial and trial.results else []),
            ],
            artifacts=written.artifacts(scores),
        )
        if not len(judged):
            return shown
        to_explain = self.assert_drop_lte is None and self.scoring.scorer.follows_references()
        compared = judged if scored.base is None else scored.paired
        counted = len(scores) - sum(scored.base_missing) if by_people else len(compared)
        if counted < (1 - MOST_UNMEASURED) * len(scores):
            criteria = self._even_at_best(scored)
        else:
            criteria = self._criteria(context, scored, labels)
            criteria += self._in_every_segment(scored, labels)
        if trial and not by_people:  # an untrusted judge can no more fail a model than pass it
            waiting = [replace(one, requires=(controls.NAME, *one.requires)) for one in criteria]
            criteria = [trial.criterion, *waiting]
        criteria += self._at_every_turn(scored, labels)
        if self.assert_drop_lte is None:
            criteria = [*whole.calls_hold(), *criteria]
        remarks = [self._remark(scored, labels), trial.remark if trial else ""]
        return replace(
            shown,
            raw=scores[judged].mean(),
            ci_95=self._interval(context, scores[judged], self.units[judged]),
            criteria=criteria,
            remark="; ".join(filter(None, remarks)),
            advice=RUNS_ON if runs_on else "",
            symptoms=WrongAnswers(self.target, runs_on) if to_explain else None,
            faults=bad_answers(
                "answers wrongly",
                self.target,
                [answer.text for answer in written.ft],
                ["wrong" in tags or "broken" in tags for tags in scored.tags],
                phrase=commonest_claim(scored),
            ),
        )

    def _as_chats(self, scored: ScoredTranscript) -> chats.ScoredChats:
        return chats.ScoredChats(scored, self.units, self.alpha, self.assert_accuracy_gte)

    def _unmeasured(self, scored: ScoredTranscript, by_people: bool) -> list[Unmeasured]:
        reasons: Counter[tuple[str, str]] = Counter()
        found = [missing_from_base(scored.base_missing), *one_text_for_all(scored.written)]
        for row, own in enumerate(scored.ft):
            if scored.base and scored.base_missing[row]:
                continue
            if own.value is None:
                reasons["", own.reason] += 1
            elif scored.base and scored.base[row].value is None:
                reasons[" about the base's answer", scored.base[row].reason] += 1
        if by_people or not reasons:
            return found
        whose, commonest = reasons.most_common(1)[0][0]
        why = f"{self.scoring.name} could not tell{whose}" + (
            f" ({commonest})" if commonest else ""
        )
        advice = 'Read those answers, and choose a "match" that can judge them.'
        return [*found, Unmeasured(reasons.total(), len(scored.ft), why, advice)]

    def _scored(self, context: ProbeContext) -> ScoredTranscript:
        first, scoring = self.transcript(context), self.scoring
        ft = self.given_room(context, scoring, FT, first.ft)
        base = None if first.base is None else self.given_room(context, scoring, BASE, first.base)
        return ScoredTranscript(
            Transcript(self.target, ft, base),
            scoring.scores(context, ft),
            None if base is None else scoring.scores(context, base),
            scoring.graded,
            () if base is None else self.no_answer_from_base(context, scoring, base),
        )

    def _interval(
        self, context: ProbeContext, scores: Floats, units: Ints
    ) -> tuple[float, float] | None:
        if self.scoring.graded:
            return mean_interval(scores, units, context.rng("interval"), (0, 1))
        return limits_of_share(scores, units, 0.025)

    def _evidence(
        self, context: ProbeContext, scored: ScoredTranscript, trial: controls.Trial | None
    ) -> TaskAccuracyEvidence:
        written = scored.written
        stages = Counter(score.stage for score in scored.ft)
        return TaskAccuracyEvidence(
            **self.common_evidence(context, written),
            match=self.scoring.name,
            rubric=getattr(self.scoring.scorer.options, "rubric", None),
            base_accuracy=scored.base_mean(scored.paired),
            abstained=len(scored.ft) - len(scored.judged),
            fixed=written.base and sum("fixed" in own for own in scored.tags),
            broken=written.base and sum("broken" in own for own in scored.tags),
            only_form=sum(score.only_form for score in scored.ft),
            fixed_only_form=scored.base and scored.fixed_only_form,
            controls=trial.results if trial else [],
            unfinished=_unfinished(written.ft),
            base_unfinished=written.base and _unfinished(written.base),
            by_topic=by_topic(scored),
            confusions=commonest_confusions(self.scoring.expected, scored.ft),
            stages={stage: stages[stage] for stage in self.scoring.scorer.stages},
        )

    def _criteria(
        self, context: ProbeContext, scored: ScoredTranscript, labels: LabelledAccuracy | None
    ) -> list[Criterion]:
        by_judge, compared = (labels.by_judge, labels.against_base) if labels else (scored, scored)
        comparison = self._against_base(compared) if len(compared.paired) else None
        constant = best_constant(context, self.scoring, scored.judged)
        guessed = constant[1] if constant else 0
        accuracy = Accuracy(
            mean=scored.values[scored.judged].mean(),
            wrong=sum("wrong" in tags for tags in scored.tags) / len(scored.judged),
            base=scored.base_mean(scored.paired),
            constant=constant,
        )
        if labels:
            accuracy = labels.accuracy(accuracy)
            comparison = comparison and labels.comparison(self, comparison)
        criteria: list[Criterion] = [comparison] if comparison else []
        if self.assert_drop_lte is None or guessed > _ONE_SIDED:
            criteria += self._beats_chance(context, scored, labels, guessed)
        seeks_a_gain = comparison and comparison.margin is None
        can_draw_nulls = seeks_a_gain and context.supports(NULL)
        if can_draw_nulls and labels and not labels.judge_sees_the_gain(context, self.alpha):
            context.events.note(
                f"{quoted(self.name)}: null adapters were not drawn, since their answers have no "
                f"labels, and {self.scoring.name} shows no gain for them to explain."
            )
        elif can_draw_nulls and (by_judge.values > 0).any():
            criteria.append(self._beats_nulls(context, by_judge))
        criteria += self.good_enough(accuracy, comparison)
        return labels.revised(self, criteria, guessed) if labels else criteria

    def _beats_chance(
        self,
        context: ProbeContext,
        scored: ScoredTranscript,
        labels: LabelledAccuracy | None,
        guessed: float,
    ) -> list[Criterion]:
        can_guess = guessed < 1 and self.scoring.scorer.follows_references()
        if labels and can_guess and (by_people := labels.beats_guessing(guessed, self.alpha)):
            return [by_people]
        return beats_shuffles(context, self.scoring, scored.written.ft, self.units, scored.judged)

    def _in_every_segment(
        self, scored: ScoredTranscript, labels: LabelledAccuracy | None
    ) -> list[Criterion]:
        scoring, before = self.scoring, scored.base_values
        topical = labels.for_falls(self.target.topics) if labels else scored
        each_topic = labels.for_faults(self.target.topics) if labels else scored
        claims = [score.false_claim for score in scored.ft]
        each_claim = labels.for_faults(claims) if labels else scored
        scored = labels.for_faults(scoring.expected) if labels else scored
        criteria: list[Criterion] = []
        if before is not None:
            sides = topical.values, topical.base_values
            criteria.append(self.no_topic_worse(self.target, self.units, *sides))
        if not scoring.graded and scoring.scorer.follows_references():
            said, now = [score.answer for score in scored.ft], scored.values
            criteria.append(self.no_label_missed(scoring.expected, said, self.units, now, before))
        confusions = commonest_confusions(scoring.expected, scored.ft)
        criteria += not_swapped(scoring.expected, confusions)
        if self.assert_drop_lte is None:
            criteria += no_repeated_claim(each_claim, self.units)
        if not scoring.graded:
            criteria += self.no_topic_missed(self.target.topics, self.units, each_topic.values)
        return criteria

    def _at_every_turn(
        self, scored: ScoredTranscript, labels: LabelledAccuracy | None
    ) -> list[Criterion]:
        falls = labels.for_falls(str(item.turn) for item in self.target) if labels else scored
        criteria: list[Criterion] = [*self._as_chats(falls).no_turn_worse(self.topic_tolerance)]
        if self.assert_drop_lte is None:
            faults = labels.for_faults(self.scoring.expected) if labels else scored
            criteria += self._as_chats(faults).every_turn()
        return criteria

    def _even_at_best(self, scored: ScoredTranscript) -> list[Criterion]:
        """The few items that were judged may be the bad ones, so only such a fail stands as would
        with all the others in its favour."""
        best = np.nan_to_num(scored.values, nan=1)
        criteria: list[Criterion] = [*self.at_least(best.mean(), "even at best, accuracy")]
        if scored.base_values is not None:
            gain = (best - np.nan_to_num(scored.base_values)).mean()
            if gain < -(self.assert_drop_lte or 0):
                criteria.insert(0, self._against_base(scored))
        return criteria

    def _against_base(self, scored: ScoredTranscript) -> Comparison:
        assert scored.base_values is not None
        rows = scored.paired
        scores, before, units = scored.values[rows], scored.base_values[rows], self.units[rows]
        if not self.scoring.graded:
            return self.more_right(scores, before, units, "answers")
        now, was = (number(own.mean(), 2) for own in (scores, before))
        said = f"scores {now} by {self.scoring.name}, where the base scores {was}"
        return self.against_base(PairedDifference(scores - before, units, graded=True), said)

    def _beats_nulls(self, context: ProbeContext, scored: ScoredTranscript) -> BeatsNullAdapters:
        """They get only the room that the fine-tune's right answers took, since noise rambles."""
        assert scored.base_values is not None
        answers = scored.written.ft
        room = max(len(answers[row].token_ids) for row in np.flatnonzero(scored.values > 0))

        def accuracy(columns: Columns, rows: Ints) -> float:
            values = self.scoring.values(context, read_answers(columns), rows.tolist())
            return float(np.nan_to_num(values).mean())

        def known(rows: Ints) -> float:
            return float(np.nan_to_num(scored.values[rows]).mean())

        criterion = beats_nulls(
            "scores",
            replace(self.seeded(context), max_new_tokens=room, references=()),
            accuracy,
            np.nan_to_num(scored.values - scored.base_values),
            step=CLEAR_CHANGE if self.scoring.graded else 1,
        )
        return replace(
            criterion,
            observed=known if self.history == "reference" else None,  # as the nulls are asked
            requires=("base", "depends_on_question"),
            max_items=self.scoring.budget.most_items,
        )

    def _remark(self, scored: ScoredTranscript, labels: LabelledAccuracy | None) -> str:
        said, scores = [], scored.values
        is_judged = not (labels and labels.ft.has_sample)
        if self.scoring.graded:
            if is_judged and self.scoring.scorer.needs_references:
                said.append(f"{self.scoring.name} compares wording, not whether an answer is true")
        elif is_judged and scored.base is None:
            right = np.nansum(labels.unmended.values if labels else scores)
            said.append(f"{right:,.0f} of {len(scored.judged):,} are right")
        wrong = [scored.written.ft[row] for row in np.flatnonzero(scores == 0)]
        if cut := _unfinished(wrong):
            said.append(f"{plural(cut, 'wrong answer')} did not stop")
        for text, times in Counter(answer.text.strip() for answer in wrong).most_common(1):
            if times >= max(_STOCK_TIMES, _STOCK_SHARE * len(scores)):
                said.append(f"it wrongly answers {excerpt(text, 40) or 'nothing'} {times:,} times")
        if form := sum(score.only_form for score in scored.ft):
            said.append(f"{plural(form, 'wrong answer')} would be right but for their form")
        if form := scored.fixed_only_form:
            fixed = sum("fixed" in tags for tags in scored.tags)
            said.append(
                f"{form:,} of the {fixed:,} that it fixed, the base had right but for their form"
            )
        elif scored.base and self.scoring.scorer.expects_form and not self.target[0].choices:
            unread = sum(score.answer is None for score in scored.base)
            if unread > len(scores) / 2:
                said.append(f"{unread:,} of the base's answers are not in the expected form")
        return "; ".join(said)


def _unfinished(answers: list[Answer]) -> int:
    return sum(answer.finish != "stop" for answer in answers)
