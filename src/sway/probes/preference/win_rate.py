"""`win_rate`: whose answers does a judge prefer, the fine-tune's or the base's?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from sway.errors import InputError, plural, quoted
from sway.models.views import BASE, FT, View
from sway.probes.base import (
    MOST_UNMEASURED,
    USUAL_TOLERANCE,
    Finding,
    ProbeContext,
    Unmeasured,
    item_values,
)
from sway.probes.criteria import Comparison, Criterion, Holds
from sway.probes.generation import controls
from sway.probes.generation.common import HOW_TO_GIVE_A_BASE, GenerationEvidence, GenerationProbe
from sway.probes.generation.transcript import Transcript
from sway.probes.generation.unmeasured import not_written, one_text_for_all, says_nothing
from sway.probes.labels.field import LABELS_ADVICE, LabelFields
from sway.probes.labels.matching import Placed
from sway.probes.labels.pairs import LabelledPairs
from sway.probes.labels.placing import Placement
from sway.probes.preference import trust
from sway.probes.preference.duels import LOSS, TIE, WIN, Duel, Outcome, outcomes
from sway.probes.preference.length import Balanced
from sway.results.exhibits import Table, Tag
from sway.results.labels import LabelsEvidence
from sway.results.report import Category
from sway.results.text import percent_range
from sway.scorers.controls import ITEMS
from sway.scorers.reading.answer import Answer
from sway.stats.arrays import Floats, Ints, effective_units
from sway.stats.paired import PairedDifference
from sway.stats.shares import net_share_limits
from sway.suite.context import LoadContext
from sway.suite.items import Items
from sway.suite.items.human_labels import BETTER
from sway.suite.items.questions import Question, Questions
from sway.suite.mapping import Name
from sway.suite.spec import Share

_ROOM, _ROOM_TO_THINK = 1024, 3072
"""Tokens for an answer that sway's own budget cut off."""
_SAME = Outcome(TIE, "the two answers are the same")
_CUT_OFF = Outcome(None, "an answer was cut off")
_NO_BASE = Outcome(None, "the base's answer is blank, or an error")
_TAGS: dict[float | None, Tag] = {WIN: "fixed", LOSS: "broken"}


class WinRateEvidence(GenerationEvidence):
    judge: str | None
    wins: int
    ties: int
    losses: int
    identical: int
    """Ties between answers that are the same, about which the judge was not asked."""
    flipped: int
    """Ties in which the judge preferred one position, whichever answer stood there."""
    length_controlled: float | None
    """The win rate with length taken out. Null if the lengths overlap too little to tell."""
    length_controlled_ci_95: tuple[float, float] | None
    controls: list[controls.ControlResult]
    """How the judge did on pairs whose better answer is known."""
    rubric: str | None = None
    human_labels: LabelsEvidence | None = None


@dataclass(frozen=True)
class Tally:
    """The pairs that have an outcome."""

    values: Floats
    """1 for a win, 0.5 for a tie and 0 for a loss."""
    units: Ints
    ratios: Floats
    """The length of the fine-tune's answer over that of the base's, in characters."""
    balanced: Balanced | None

    @classmethod
    def of(cls, written: Transcript, found: Sequence[Outcome], units: Ints) -> Self:
        assert written.base is not None
        rows = [row for row, one in enumerate(found) if one.value is not None]
        values = np.array([found[row].value for row in rows], float)
        ours, theirs = (
            np.array([max(len(answers[row].text.strip()), 1) for row in rows])
            for answers in (written.ft, written.base)
        )
        differ, ratios = np.array([found[row] is not _SAME for row in rows], bool), ours / theirs
        balanced = Balanced.of(2 * values - 1, ratios, units[rows], differ)
        return cls(values, units[rows], ratios, balanced)

    def count(self, value: float) -> int:
        return int(np.sum(self.values == value))

    def limits(self, tail: float, values: Floats | None = None) -> tuple[float, float]:
        gains = 2 * (self.values if values is None else values) - 1
        low, high = net_share_limits(gains, effective_units(self.units), tail)
        return (1 + low) / 2, (1 + high) / 2

    @property
    def said(self) -> str:
        wins, ties, losses = map(self.count, (WIN, TIE, LOSS))
        return f"wins {wins:,}, ties {ties:,} and loses {losses:,} against the base"

    @property
    def without_length(self) -> str:
        if self.balanced:
            spread = percent_range(self.balanced.limits(0.025))
            return f"with length taken out, its win rate is {self.balanced.rate:.0%} ({spread})"
        longer, shorter = np.sum(self.ratios > 1), np.sum(self.ratios < 1)
        return (
            f"its answer is the longer in {longer:,} and the shorter in {shorter:,}, so the "
            "lengths overlap too little to take length out"
        )


class WinRate(LabelFields, GenerationProbe):
    """Does the judge prefer its answers to its base's? It needs no right answers. The suite's
    judge is a language model, asked in both orders, or a reward model."""

    category: ClassVar[Category] = "attribution"
    evidence_type: ClassVar = WinRateEvidence
    label_layout: ClassVar = BETTER
    statistic: ClassVar = "win rate against the base"
    advice: ClassVar = {
        **LABELS_ADVICE,
        "": "Read the pairs that it lost. If it only has to keep up with the base, set "
        '"assert_drop_lte".',
        "assert_drop_lte": "Training has made its answers worse. Read the pairs that it lost.",
        controls.NAME: "Its preferences cannot be trusted on these items. Read the controls that "
        "it got wrong, and name a larger judge or a reward model.",
        "swaps": "Name a larger judge or a reward model. If the two models' answers are much "
        'alike, say in a "rubric" what is to decide.',
        "length": "Read some pairs. If the change in length is what you trained for, set "
        '"length_may_decide: true". If not, ask for a length in the prompts, or add more of them.',
    }

    kind: Literal["win_rate"] = "win_rate"
    prompts: Questions
    """Items to answer. They need no right answers, though a language model is shown any."""
    rubric: Name | None = None
    """What makes one answer better than another. Unset: it is more correct and more helpful."""
    assert_drop_lte: Share | None = None
    """Turns the question round: the share of prompts that it loses, less the share that it wins,
    must be no more than this. 0.1 asks for a win rate of 45%."""
    length_may_decide: bool = False
    """Let the verdict stand even if it may be due to the answers' length alone."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in the win rate between two runs that matters."""

    @property
    def questions(self) -> Items[Question]:
        return self.prompts

    @property
    def topic_tolerance(self) -> float:
        """In the win rate, which moves half as far as losses less wins."""
        if self.assert_drop_lte is not None:
            return self.assert_drop_lte / 2
        return max(USUAL_TOLERANCE, self.min_effect)

    @property
    def asks_the_judge(self) -> bool:
        return True

    @model_validator(mode="after")
    def _can_be_compared(self, info: ValidationInfo) -> Self:
        context = LoadContext.of(info)
        if not self.has_base and (context.has_fine_tune or self.recordings()):
            raise ValueError(f"it compares answers with the base's. {HOW_TO_GIVE_A_BASE}")
        if self.history == "own":
            raise ValueError('the judge compares two answers to one chat. Remove "history".')
        if self.enabled and context.models and context.models.judge:
            context.note(
                f"probe {quoted(self.name)} is judged by {context.models.judge.name}: up to "
                f"{plural(2 * len(self.prompts), 'call')} for its answers, and "
                f"{2 * len(trust.KINDS) * ITEMS} for its controls."
            )
        return self

    @property
    def plain_question(self) -> str:
        if self.assert_drop_lte is None:
            return super().plain_question
        return "Does the judge find its answers about as good as its base's, or better?"

    def assess(self, context: ProbeContext) -> Finding:
        if self.rubric and context.judge.gives_rewards:
            raise InputError('a reward model reads no "rubric". Remove it, or name a chat model.')
        written = self._whole_answers(context)
        found, trial, judged = self._compared(context, written)
        tests = [trust.keeps_its_mind(judged), trial.criterion] if trial else []
        if not self._labels:
            return self._finding(context, written, found, trial, tests, None)
        scores = np.array([one.value for one in found], float)
        ask_judge = partial(self._as_labelled, context)
        labels = LabelledPairs(
            found,
            Placement(self._labels, written, [scores], self.units, context.events.note, ask_judge),
            whole=np.array([one not in (_CUT_OFF, _NO_BASE) for one in found]),
            is_trusted=all(test.condition for test in tests),
        )
        finding = self._finding(context, written, labels.outcomes, trial, tests, labels)
        return labels.corrected(finding, self)

    def _as_labelled(self, context: ProbeContext, labels: Sequence[Placed]) -> Floats:
        """The judge's scores of the pairs that those labels quote."""
        duels = [Duel(self.prompts[one.row], one.label.place, *one.label.answers) for one in labels]
        ruled = outcomes(context.judge, duels, self.rubric, truncate=self.truncate)
        return np.array([one.value for one in ruled], float)

    def _finding(
        self,
        context: ProbeContext,
        written: Transcript,
        found: Sequence[Outcome],
        trial: controls.Trial | None,
        tests: Sequence[Holds],
        labels: LabelledPairs | None,
    ) -> Finding:
        tally, values = Tally.of(written, found, self.units), [one.value for one in found]
        tags = [[_TAGS[value]] if value in _TAGS else [] for value in values]
        scores = np.array(values, float)
        shown = Finding(
            raw=None,
            criteria=[],
            unmeasured=[*_unmeasured(found, len(found)), *one_text_for_all(written)],
            evidence=self._evidence(context, written, found, tally, trial),
            items=item_values(self.prompts, scores),
            exhibits=[
                written.examples(tags, [one.reason for one in found], ("broken", "fixed")),
                *([_by_length(tally)] if len(tally.values) else []),
                *([trial.table] if trial and trial.results else []),
            ],
            artifacts=written.artifacts(scores),
        )
        if not len(tally.values):
            return shown
        if labels and labels.decide:
            return self._by_people(shown, tally, labels)
        criteria = self._criteria(tally, len(found))
        if len(tally.values) >= (1 - MOST_UNMEASURED) * len(found):
            criteria.append(self._no_topic_lost(scores))
            criteria = [labels.revised(one, self._bar) if labels else one for one in criteria]
        names = tuple(test.name for test in tests)  # an untrusted judge cannot fail a model either
        remarks = [trial.remark if trial else ""]
        is_said = any(isinstance(one, Holds) and not one.condition for one in criteria)
        if trial and all(test.condition for test in tests) and not is_said:
            remarks.insert(0, tally.without_length)
        has_no_gain = tally.values.mean() <= 1 / 2  # the check then gives only the difference
        if self.assert_drop_lte and has_no_gain and not is_said:
            remarks.insert(0, f"it {tally.said}")
        return replace(
            shown,
            raw=tally.values.mean(),
            ci_95=tally.limits(0.025),
            criteria=[*tests, *(replace(c, requires=(*names, *c.requires)) for c in criteria)],
            remark="; ".join(filter(None, remarks)),
        )

    def _by_people(self, shown: Finding, tally: Tally, labels: LabelledPairs) -> Finding:
        """The tests of the judge and of length guard against errors that the labels correct."""
        missing = [
            one for one, whole in zip(labels.outcomes, labels.whole, strict=True) if not whole
        ]
        criteria: list[Criterion] = [labels.revised(self._comparison(tally), self._bar)]
        if len(missing) <= MOST_UNMEASURED * len(labels.whole):
            criteria.append(self._no_topic_lost(labels.by_topic))
        elif not labels.loses_even_at_best(self._bar):
            criteria = []
        return replace(
            shown,
            ci_95=tally.limits(0.025),
            criteria=criteria,
            unmeasured=[
                *_unmeasured(missing, len(labels.whole)),
                *one_text_for_all(labels.placement.written),
            ],
        )

    def _no_topic_lost(self, scores: Floats) -> Criterion:
        topics = self.no_topic_worse(self.prompts, self.units, 2 * scores - 1, what="prompts")
        return replace(topics, margin=2 * topics.margin, requires=("length",))

    def _whole_answers(self, context: ProbeContext) -> Transcript:
        """The usual request comes first, since other probes share it."""
        first = self.transcript(context)
        assert first.base is not None
        ft, base = (
            self._written_on(context, FT, first.ft),
            self._written_on(context, BASE, first.base),
        )
        return Transcript(self.prompts, ft, base)

    def _written_on(self, context: ProbeContext, view: View, answers: list[Answer]) -> list[Answer]:
        cut = [row for row, answer in enumerate(answers) if answer.finish == "length"]
        if self.max_new_tokens or not cut or not self.can_write_on(context, view):
            return answers
        room = _ROOM_TO_THINK if any(answers[row].unclosed for row in cut) else _ROOM
        if room <= max(len(answers[row].token_ids) for row in cut):
            return answers
        longer = dict(zip(cut, self.longer(context, view, cut, room), strict=True))
        return [longer.get(row, answer) for row, answer in enumerate(answers)]

    def _compared(
        self, context: ProbeContext, written: Transcript
    ) -> tuple[list[Outcome], controls.Trial | None, list[Outcome]]:
        """Each pair's outcome; and the judge's trial and own outcomes, if it gave any."""
        assert written.base is not None
        missing = not_written(written.base, self.prompts)
        plain = list(
            map(_without_a_judge, written.ft, written.base, says_nothing(written), missing)
        )
        duels = [
            Duel(item, place, ours.text.strip(), theirs.text.strip())
            for item, place, ours, theirs, known in zip(
                self.prompts, self.prompts.places, written.ft, written.base, plain, strict=True
            )
            if known is None
        ]
        ruled = outcomes(context.judge, duels, self.rubric, truncate=self.truncate)
        in_turn = iter(ruled)
        found = [known or next(in_turn) for known in plain]
        if not (judged := [one for one in ruled if one.value is not None]):
            return found, None, []
        rng = context.rng(controls.NAME)
        return found, trust.trial(context.judge, duels, ruled, rng, truncate=self.truncate), judged

    @cached_property
    def _bar(self) -> float:
        """The win rate that it must clear."""
        return (1 - (self.assert_drop_lte or 0)) / 2

    def _comparison(self, tally: Tally) -> Comparison:
        return Comparison(
            name="base" if self.assert_drop_lte is None else "assert_drop_lte",
            difference=PairedDifference(2 * tally.values - 1, tally.units),
            said=tally.said,
            margin=self.assert_drop_lte,
            what="the share of prompts that it loses, less the share that it wins,",
        )

    def _criteria(self, tally: Tally, items: int) -> list[Criterion]:
        comparison = self._comparison(tally)
        if (unjudged := items - len(tally.values)) > MOST_UNMEASURED * items:
            # The few that were judged may be the bad ones, so a fail must stand even at best.
            at_best = (tally.values.sum() + unjudged) / items
            return [comparison] if at_best < self._bar else []
        if self.length_may_decide:
            return [comparison]
        unsure = f"{tally.said}, but that may be only length: {tally.without_length}"
        length = Holds(name="length", condition=False, fails=unsure, otherwise="warn")
        if tally.values.mean() <= self._bar and self._clears_without_length(tally):
            return [length]
        if self._is_more_than_length(tally):
            return [comparison]
        return [comparison, replace(length, requires=(comparison.name,))]

    def _clears_without_length(self, tally: Tally) -> bool:
        return tally.balanced is not None and tally.balanced.limits(self.alpha)[0] > self._bar

    def _is_more_than_length(self, tally: Tally) -> bool:
        """Judges are known to favour length. So it also does to pass with every win by a longer
        answer taken for a loss, unless this judge is seen to favour the short ones."""
        if self._clears_without_length(tally):
            return True
        if tally.balanced and tally.balanced.limits(0.025)[1] < tally.values.mean():
            return False
        by_length = (tally.values == WIN) & (tally.ratios > 1)
        at_worst = np.where(by_length, LOSS, tally.values)
        if self.assert_drop_lte == 0:  # which means no fall on these items
            return bool(at_worst.mean() >= self._bar)
        return not by_length.any() or tally.limits(self.alpha, at_worst)[0] > self._bar

    def _evidence(
        self,
        context: ProbeContext,
        written: Transcript,
        found: Sequence[Outcome],
        tally: Tally,
        trial: controls.Trial | None,
    ) -> WinRateEvidence:
        return WinRateEvidence(
            **self.common_evidence(context, written),
            judge=context.judge.name,
            rubric=self.rubric,
            wins=tally.count(WIN),
            ties=tally.count(TIE),
            losses=tally.count(LOSS),
            identical=sum(one is _SAME for one in found),
            flipped=sum(one.flipped for one in found),
            length_controlled=tally.balanced.rate if tally.balanced else None,
            length_controlled_ci_95=tally.balanced.limits(0.025) if tally.balanced else None,
            controls=trial.results if trial else [],
        )


def _without_a_judge(
    ours: Answer, theirs: Answer, is_blank: bool, base_is_missing: bool
) -> Outcome | None:
    """None if the judge must be asked. A loop is a model's own doing, and a cut is not."""
    if "length" in (ours.finish, theirs.finish):
        return _CUT_OFF
    if base_is_missing or not theirs.text.strip():
        return _NO_BASE
    if is_blank or not ours.text.strip():
        return Outcome(LOSS, "its answer is blank, or an error")
    if ours.finish == "loop" != theirs.finish:
        return Outcome(LOSS, "it loops, and the base does not")
    return _SAME if ours.text.strip() == theirs.text.strip() else None


def _unmeasured(found: Sequence[Outcome], items: int) -> list[Unmeasured]:
    advice = {
        _CUT_OFF.reason: 'Raise "max_new_tokens", or record whole answers. If a model never '
        "stops, a termination probe names the cause.",
        _NO_BASE.reason: 'Get whole answers from the base, or fill in "base_output".',
    }
    otherwise = "Name a judge with a longer context, which replies as it is told to."
    reasons = Counter(one.reason for one in found if one.value is None)
    return [
        Unmeasured(count, items, reason, advice.get(reason, otherwise))
        for reason, count in reasons.items()
    ]


def _by_length(tally: Tally) -> Table:
    sides = {"longer": tally.ratios > 1, "as long": tally.ratios == 1, "shorter": tally.ratios < 1}
    return Table(
        title="Win rate by length",
        columns=["its answer is", "prompts", "win rate"],
        rows=[
            [name, int(rows.sum()), float(tally.values[rows].mean())]
            for name, rows in sides.items()
            if rows.any()
        ],
    )
