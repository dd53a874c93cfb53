"""`task_accuracy`: does it get the answers right?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from sway.errors import plural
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
from sway.probes.generation.scored import ScoredProbe
from sway.probes.generation.shuffles import beats_shuffles, best_constant
from sway.probes.generation.transcript import CLEAR_CHANGE, ScoredTranscript, Transcript
from sway.probes.generation.unmeasured import missing_from_base, one_text_for_all
from sway.probes.symptoms import WrongAnswers
from sway.results.report import ProbeResult
from sway.results.text import excerpt, number
from sway.scorers.reading.answer import Answer, read_answers
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import mean_interval
from sway.stats.paired import PairedDifference
from sway.stats.shares import limits_of_share
from sway.suite.context import LoadContext
from sway.suite.items.rows import Label
from sway.suite.spec import ProbeSpec

_ONE_SIDED = 0.5
"""If one answer suits more of the items, accuracy can hardly fall, even if all others are lost."""
_STOCK_SHARE, _STOCK_TIMES = 0.25, 5
"""One wrong answer that is given so often is worth a mention."""


class TaskAccuracy(ScoredProbe, AccuracyFields):
    """Does the model get the answers right? Judges what it really writes.

    Items with a `label` are for a classifier, and those with an `anchor` and a `positive` for a
    sentence encoder.
    """

    evidence_type: ClassVar = TaskAccuracyEvidence
    version: ClassVar = 2
    advice: ClassVar = {
        **AccuracyFields.advice,
        **chats.ADVICE,
        controls.NAME: controls.ADVICE,
        "swapped": "Check that those two are not swapped in the training data, or in these items.",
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
        scores, written, judged = scored.values, scored.written, scored.judged
        trial = controls.Trial.of(context, self.scoring, written.ft)
        whole = chats.ScoredChats(scored, self.units, self.alpha, self.assert_accuracy_gte)
        evidence = self._evidence(context, scored, trial).model_copy(
            update={"by_turn": whole.by_turn, "calls": whole.calls}
        )
        wrong = [written.ft[row] for row in np.flatnonzero(scores < 1)]
        runs_on = _unfinished(wrong) > len(wrong) / 2
        reasons = [score.reason for score in scored.ft]
        shown = Finding(
            raw=None,
            criteria=[],
            unmeasured=self._unmeasured(scored),
            evidence=evidence,
            items=item_values(self.target, scores),
            exhibits=[
                written.examples(scored.tags, reasons, ("broken", "fixed", "wrong")),
                *tables(evidence),
                *([trial.table] if trial and trial.results else []),
            ],
            artifacts=written.artifacts(scores),
        )
        if not len(judged):
            return shown
        to_explain = self.assert_drop_lte is None and self.scoring.scorer.follows_references()
        swapped = not_swapped(self.scoring.expected, evidence.confusions)
        compared = judged if scored.base is None else scored.paired
        if len(compared) < (1 - MOST_UNMEASURED) * len(scores):
            criteria = self._even_at_best(scored)
        else:
            criteria = [*self._criteria(context, scored), *self._in_every_segment(scored), *swapped]
        if trial:  # a judge that cannot be trusted can no more fail a model than pass it
            waiting = [replace(one, requires=(controls.NAME, *one.requires)) for one in criteria]
            criteria = [trial.criterion, *waiting]
        criteria += whole.no_turn_worse(self.topic_tolerance)
        if self.assert_drop_lte is None:
            criteria = [*whole.calls_hold(), *criteria, *whole.every_turn()]
        return replace(
            shown,
            raw=scores[judged].mean(),
            ci_95=self._interval(context, scores[judged], self.units[judged]),
            criteria=criteria,
            remark="; ".join(filter(None, [self._remark(scored), trial.remark if trial else ""])),
            advice=RUNS_ON if runs_on else "",
            symptoms=WrongAnswers(self.target, runs_on) if to_explain else None,
        )

    def _unmeasured(self, scored: ScoredTranscript) -> list[Unmeasured]:
        reasons: Counter[tuple[str, str]] = Counter()
        found = [missing_from_base(scored.base_missing), *one_text_for_all(scored.written)]
        for row, own in enumerate(scored.ft):
            if scored.base and scored.base_missing[row]:
                continue
            if own.value is None:
                reasons["", own.reason] += 1
            elif scored.base and scored.base[row].value is None:
                reasons[" about the base's answer", scored.base[row].reason] += 1
        if not reasons:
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

    def _criteria(self, context: ProbeContext, scored: ScoredTranscript) -> list[Criterion]:
        comparison = self._against_base(scored) if len(scored.paired) else None
        criteria: list[Criterion] = [comparison] if comparison else []
        constant = best_constant(context, self.scoring, scored.judged)
        is_one_sided = constant is not None and constant[1] > _ONE_SIDED
        if self.assert_drop_lte is None or is_one_sided:
            criteria += beats_shuffles(
                context, self.scoring, scored.written.ft, self.units, scored.judged
            )
        seeks_a_gain = comparison and comparison.margin is None
        if seeks_a_gain and (scored.values > 0).any() and context.supports(NULL):
            criteria.append(self._beats_nulls(context, scored))
        accuracy = Accuracy(
            mean=scored.values[scored.judged].mean(),
            wrong=sum("wrong" in tags for tags in scored.tags) / len(scored.judged),
            base=scored.base_mean(scored.paired),
            constant=constant,
        )
        return [*criteria, *self.good_enough(accuracy, comparison)]

    def _in_every_segment(self, scored: ScoredTranscript) -> list[Criterion]:
        scoring, now, before = self.scoring, scored.values, scored.base_values
        criteria: list[Criterion] = []
        if before is not None:
            criteria.append(self.no_topic_worse(self.target, self.units, now, before))
        if not scoring.graded and scoring.scorer.follows_references():
            said = [score.answer for score in scored.ft]
            criteria.append(self.no_label_missed(scoring.expected, said, self.units, now, before))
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
        """Both get only the room that the fine-tune's right answers took, since noise rambles."""
        assert scored.base_values is not None
        answers = scored.written.ft
        room = max(len(answers[row].token_ids) for row in np.flatnonzero(scored.values > 0))

        def accuracy(columns: Columns, rows: Ints) -> float:
            values = self.scoring.values(context, read_answers(columns), rows.tolist())
            return float(np.nan_to_num(values).mean())

        criterion = beats_nulls(
            "scores",
            replace(self.seeded(context), max_new_tokens=room, references=()),
            accuracy,
            np.nan_to_num(scored.values - scored.base_values),
            step=CLEAR_CHANGE if self.scoring.graded else 1,
        )
        return replace(
            criterion,
            requires=("base", "depends_on_question"),
            max_items=self.scoring.budget.most_items,
        )

    def _remark(self, scored: ScoredTranscript) -> str:
        said, scores = [], scored.values
        if self.scoring.graded:
            if self.scoring.scorer.needs_references:
                said.append(f"{self.scoring.name} compares wording, not whether an answer is true")
        elif scored.base is None:
            said.append(f"{np.nansum(scores):,.0f} of {len(scored.judged):,} are right")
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
