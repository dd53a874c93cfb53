"""What people's labels change in `task_accuracy`: its scores, its figures and its criteria."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from sway.probes.accuracy.fields import Accuracy, AccuracyFields
from sway.probes.base import USUAL_TOLERANCE, Finding, ProbeContext
from sway.probes.criteria import Clears, Comparison, Criterion, Holds, Threshold
from sway.probes.generation.transcript import ScoredTranscript
from sway.probes.labels.correction import Correction, Labelled, as_clears
from sway.probes.labels.evidence import Account
from sway.probes.labels.placing import Placement
from sway.results.text import number
from sway.scorers.base import Score
from sway.stats.arrays import Bools, Floats, Ints
from sway.stats.label_sample import overturned
from sway.stats.paired import PairedDifference
from sway.stats.ppi import Estimate
from sway.stats.segments import rows_by_name
from sway.stats.sequential import FUTILE_P

_WORDS = {0.0: "wrong", 1.0: "right"}


@dataclass(frozen=True)
class LabelledAccuracy:
    by_judge: ScoredTranscript
    placement: Placement
    judge: str
    is_trusted: bool
    """Whether the judge passed its controls, if it had any."""

    @cached_property
    def sides(self) -> list[Labelled]:
        return [self.placement.labelled(side) for side in range(len(self.placement.judged))]

    @cached_property
    def ft(self) -> Correction:
        return Correction(self.sides[0], outdated=self.placement.outdated)

    @cached_property
    def _answered(self) -> Bools:
        """Where the base gave an answer. No label makes up for one that is missing."""
        return ~np.array(self.by_judge.base_missing, bool)

    @cached_property
    def base(self) -> Correction:
        return Correction(self.sides[1].take(self._answered))

    @cached_property
    def gain(self) -> Correction | None:
        if self.by_judge.base is None or not self._answered.any():
            return None
        difference = self.sides[0].minus(self.sides[1]).given(self.placement.same, 0)
        return Correction(difference.take(self._answered), (-1, 1))

    @property
    def decide(self) -> bool:
        """Whether every figure rests on a random sample of labels. Then it holds however badly the
        judge does, and wherever it abstains."""
        return self.ft.has_sample and (self.gain is None or self.gain.has_sample)

    @cached_property
    def scored(self) -> ScoredTranscript:
        """With each label in the place of the judge's score."""
        return self._with_scores([side.scores for side in self.sides])

    @cached_property
    def compared(self) -> ScoredTranscript:
        """The same for a comparison, in which a label on one answer alone would tip the scales."""
        if self.by_judge.base is None:
            return self.scored
        ours, theirs = self.sides
        return self._with_scores([ours.beside(theirs), theirs.beside(ours)])

    @cached_property
    def unmended(self) -> ScoredTranscript:
        """What is counted where there is no sample: a label only where the judge abstained."""
        return self._with_scores([side.unmended for side in self.sides])

    @property
    def against_base(self) -> ScoredTranscript:
        return self.compared if self.gain and self.gain.has_sample else self.unmended

    def _with_scores(self, values: Sequence[Floats]) -> ScoredTranscript:
        judged = self.by_judge
        base = judged.base and _rescored(judged.base, values[1])
        return replace(judged, ft=_rescored(judged.ft, values[0]), base=base)

    @cached_property
    def gain_estimate(self) -> Estimate | None:
        """With no sample of pairs, it has slack for what the labels on single answers suggest."""
        if self.gain is None or self.gain.estimate is None or self.gain.has_sample:
            return self.gain.estimate if self.gain else None
        found = self.gain.estimate.reaching(self.gain.suggested)
        for ours, theirs in product(_figures(self.ft, self.base), _figures(self.base, self.ft)):
            found = found.reaching(self.gain.estimate.mean + ours - theirs)
        return found

    @property
    def base_accuracy(self) -> float | None:
        if self.gain and self.gain.estimate and self.ft.estimate and self.decide:
            return float(np.clip(self.ft.estimate.mean - self.gain.estimate.mean, 0, 1))
        if self.gain and self.base.estimate and self.base.has_sample:
            return self.base.estimate.mean
        return self.unmended.base_mean(self.unmended.paired)

    def accuracy(self, as_scored: Accuracy) -> Accuracy:
        """With no sample, labels may lower it and not raise it. `revised` allows for the doubt."""
        if self.ft.estimate is None:
            return as_scored
        mean = self.ft.estimate.mean
        if not self.ft.has_sample:
            wrong = as_scored.wrong if self.by_judge.graded else max(1 - mean, as_scored.wrong)
            return as_scored._replace(mean=min(mean, as_scored.mean), wrong=wrong)
        return Accuracy(mean, 1 - mean, self.base_accuracy, as_scored.constant)

    def comparison(self, probe: AccuracyFields, as_scored: Comparison) -> Comparison:
        """What is asked of it, and both sides' figures, by people's word. `revised` tests it."""
        gain, base = self.gain_estimate, self.base_accuracy
        if not (self.ft.has_sample and self.ft.estimate and gain and base is not None):
            return as_scored
        said = f"gets about {self.ft.estimate.mean:.0%} of its answers right by people's labels"
        if not self.decide:
            return replace(as_scored, said=f"{said}; by the judge it {as_scored.said}")
        if self._is_plain(gain):
            return as_scored
        said += f", where the base gets {base:.0%}"
        comparison = probe.against_base(as_scored.difference, said)
        base_wrong = round((1 - base) * gain.of_items.count)
        if probe.has_room(base, base_wrong, fell=gain.mean < 0):
            return comparison
        return replace(comparison, name="no_worse", margin=USUAL_TOLERANCE)

    def _is_plain(self, gain: Estimate) -> bool:
        """Whether the usual tests of the scores say all that there is to say."""
        return gain.is_exact and not (self.by_judge.graded and self.decide)

    def beats_guessing(self, constant: float, alpha: float) -> Holds | None:
        """In the place of the shuffles, whose answers have no labels. None if those must decide."""
        if not (self.ft.has_sample and self.ft.estimate):
            return None
        beats = self.ft.estimate.limits(alpha)[0] > constant
        if self.is_trusted and not beats:
            return None
        said = f"people find about {self.ft.estimate.mean:.0%} of its answers right"
        return Holds(
            name="beats_guessing",
            condition=beats,
            holds=said,
            fails=f"{said}, which guessing could explain",
            otherwise="warn",
        )

    def judge_sees_the_gain(self, context: ProbeContext, alpha: float) -> bool:
        """If not, its scores of null adapters cannot show whether noise explains that gain."""
        judged, rows = self.by_judge, self.by_judge.paired
        if not self.decide:
            return True
        if not self.is_trusted or judged.base_values is None or not len(rows):
            return False
        gain = (judged.values - judged.base_values)[rows]
        difference = PairedDifference(gain, self.placement.units[rows], judged.graded)
        return difference.p_above_zero(context.rng("the judge's gain"), alpha) <= alpha

    def for_faults(self, expected: Sequence[str | None]) -> ScoredTranscript:
        """The scores in which to look for a right answer, or a turn, that is mostly missed."""
        ours, turns = self.sides[0], [str(item.turn) for item in self.placement.written.items]
        segments = [*rows_by_name(expected).values(), *rows_by_name(turns).values()]
        wrong = np.where(self.ft.sampled, 1 - ours.people, np.nan)
        everything = np.arange(len(wrong))
        return self._withheld(self.scored, [everything, *segments], 1 - ours.judged, wrong)

    def for_falls(self, names: Iterable[str | None]) -> ScoredTranscript:
        """The scores in which to look for a topic, or a turn, that fell. Each item has a name."""
        if self.gain is None:
            return self.compared
        (ours, theirs), sampled = self.sides, self._answered.copy()
        sampled[self._answered] = self.gain.sampled
        fall = np.where(sampled, theirs.people - ours.people, np.nan)
        segments = rows_by_name(names).values()
        return self._withheld(self.compared, segments, theirs.judged - ours.judged, fall)

    def _withheld(
        self,
        scored: ScoredTranscript,
        segments: Iterable[Ints],
        by_judge: Floats,
        by_people: Floats,
    ) -> ScoredTranscript:
        """Where the sample overturns the judge, or it failed its controls, only labels count."""
        rows = overturned(segments, by_judge, by_people) | (not self.is_trusted)
        rows &= np.isnan(self.sides[0].people)
        return replace(scored, ft=_rescored(scored.ft, np.where(rows, np.nan, scored.values)))

    def revised(
        self, probe: AccuracyFields, criteria: Sequence[Criterion], constant: float
    ) -> list[Criterion]:
        """Each criterion on a figure that is in doubt for want of labels, with that doubt."""
        gain, own = self.gain_estimate, self.ft.estimate
        revised: list[Criterion] = []
        for one in criteria:
            if isinstance(one, Comparison) and self.gain and gain and not self._is_plain(gain):
                one = as_clears(one, self.gain, gain, "its gain", 0 - (one.margin or 0))
            elif own is None or own.is_exact:
                pass
            elif isinstance(one, Threshold):
                one = self._at_least(one.name, own, one.limit, "the floor of")
            elif isinstance(one, Holds) and one.name == "constant":
                at_best = own.limits(probe.alpha, these_items=True)[1]
                if at_best > constant + USUAL_TOLERANCE:  # or no more labels could save it
                    one = self._at_least(one.name, own, constant, "a constant answer's")
            revised.append(one)
        has_a_limit = probe.assert_accuracy_gte is not None or probe.assert_drop_lte is not None
        is_a_share = self.ft.has_sample or not self.by_judge.graded
        if own is None or has_a_limit or not is_a_share:
            return revised
        if own.mean >= 1 / 2 > own.limits(FUTILE_P, these_items=True)[0]:
            revised.append(self._at_least("mostly_right", own, 1 / 2, "the usual floor of"))
        return revised

    def _at_least(self, name: str, own: Estimate, limit: float, what: str) -> Clears:
        return Clears(
            name=name,
            estimate=own,
            limit=limit,
            on_these_items=True,
            said=f"accuracy is about {number(own.mean, 2)}, against {what} {number(limit)}",
            what="it",
            lacking=self.ft.lacking,
        )

    def corrected(self, finding: Finding, probe: AccuracyFields) -> Finding:
        everything = np.ones(len(self.by_judge.ft), bool)
        names = ("the fine-tune", "the base")
        judge = "the judge" if self.judge == "judge" else f"the judge ({self.judge})"
        account = Account(self.placement, self.sides, self.ft, everything, judge, names, _WORDS)
        if self.gain and not self.decide and (self.sides[0].read & ~self.sides[1].read).any():
            said = "the comparison with the base uses a label only where both answers have one"
            finding = replace(finding, remark="; ".join(filter(None, [said, finding.remark])))
        if self.ft.has_sample and self.by_judge.graded:  # it is a share now, and no mean of scores
            finding = replace(finding, ci_95=None)
        evidence = finding.evidence.model_copy(update={"base_accuracy": self.base_accuracy})
        return account.corrected(replace(finding, evidence=evidence), probe)


def _figures(own: Correction, other: Correction) -> list[float]:
    """How far from the judge's figure for one model people's may lie. If only the other model has a
    sample, the judge may have made here just the harsh errors seen there, or just the kind ones."""
    labelled = own.labelled
    if own.estimate is None or np.isnan(labelled.unmended).all():
        return [0.0]
    figures = [own.suggested]
    if other.has_sample and not own.has_sample:
        errors = own.errors_like(*other.checked)
        for one_way in (np.maximum(errors, 0), np.minimum(errors, 0)):
            figures.append(float(np.nanmean(labelled.scores + one_way)))
    return [float(figure - np.nanmean(labelled.unmended)) for figure in figures]


def _rescored(scores: Sequence[Score], values: Floats) -> list[Score]:
    def rescored(score: Score, value: float) -> Score:
        if math.isnan(value):
            return replace(score, value=None)
        if value == score.value:
            return score
        return Score(value, score.answer, f"people call it {_WORDS[value]}")

    return list(map(rescored, scores, values.tolist()))
