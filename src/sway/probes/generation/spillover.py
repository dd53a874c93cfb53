"""`spillover`: does it still answer ordinary questions?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from sway.errors import plural
from sway.models.requests import DEFAULT_NEW_TOKENS, Generate
from sway.models.views import BASE, FT, View
from sway.probes.advice import MIX_IN, REPAIR
from sway.probes.base import Finding, ProbeContext, Unmeasured, item_values, rows_by_topic
from sway.probes.criteria import Comparison, Criterion, Holds
from sway.probes.generation.common import HOW_TO_GIVE_A_BASE, GenerationEvidence, GenerationProbe
from sway.probes.generation.pack import question_pack
from sway.probes.generation.text import TrainingFormat, main_script, shape_of
from sway.probes.generation.transcript import Transcript
from sway.probes.generation.unmeasured import missing_from_base, not_written, one_text_for_all
from sway.probes.packs import PackProbe
from sway.probes.symptoms import bad_answers
from sway.results.exhibits import Tag
from sway.results.report import Category
from sway.scorers.auto import SNAKE_CASE
from sway.scorers.reading.answer import Answer, read_answers
from sway.scorers.reading.refusals import is_refusal
from sway.scorers.reading.words import bare
from sway.scorers.scoring import Scoring
from sway.stats.arrays import Floats
from sway.stats.curtailment import FIRST_LOOK, LAST_LOOK, least_p, strict_tail, worst_case
from sway.stats.paired import PairedDifference
from sway.stats.segments import COLLAPSE, LIKELY
from sway.stats.shares import net_share_limits, share_limits
from sway.suite.items import Items
from sway.suite.items.questions import Question, Questions, with_outputs_as_answers
from sway.suite.spec import Share

_PACK_TOKENS, _PACK_ROOM = 32, 96
"""For an answer to the pack: at first, and where only one of the two models has got to it."""
_TOLERANCE, _PACK_TOLERANCE = 0.05, 0.15
"""Two equally good models can differ on a quarter of the built-in questions. 0.15 is the least
round limit within which such a model is shown to lie nine times in ten."""
TO_LOSE = 2
"""For a pass to speak for other probes, the base must get so many times the tolerance right.
Otherwise it would pass a model that has lost half of what its base knew."""
_FEWEST_STOCK = 5
_LIKELY_BROKEN = 2 / 3
"""Even a small sound model has a fault in fewer of its answers to the pack than this."""
_MARKUP = frozenset("#:=<>[]{}|`@")

_FAULTS = {
    "empty": "the answer is empty",
    "refusal": "it refuses",
    "format_imposed": "it answers in its training format",
    "other_script": "it answers in another script",
    "loop": "it repeats itself",
    "stock_answer": "it gives the same wrong answer as to many others",
    "answer_lost": "the right answer is lost",
}
"""In the order in which they explain one another: an answer in JSON is seldom right as well."""


class SpilloverEvidence(GenerationEvidence):
    broken: int
    """Questions on which the fine-tune has a fault that the base has not."""
    fixed: int
    """Questions on which it has lost one of the base's faults, and gained none."""
    answer_lost: int
    """As for the next six: the broken questions with this fault. One can have several."""
    format_imposed: int
    other_script: int
    empty: int
    loop: int
    stock_answer: int = 0
    refusal: int = 0
    accuracy: float | None
    """On the questions that have short references."""
    base_accuracy: float | None


class _Compared(NamedTuple):
    written: Transcript
    scores: Floats
    base_scores: Floats
    new: list[set[str]]
    """The faults of each answer that the base's has not."""
    change: Floats
    """1 for a broken question, −1 for a fixed one, and NaN where the base gave no answer."""


class Spillover(PackProbe, GenerationProbe):
    """Does it still answer ordinary questions? Sets its answers beside its base's."""

    held_out_fields: ClassVar[tuple[str, ...]] = ("prompts",)
    pack_field: ClassVar = "prompts"
    category: ClassVar[Category] = "calibration"
    evidence_type: ClassVar = SpilloverEvidence
    statistic: ClassVar = "net share of ordinary questions lost"
    better: ClassVar = "lower"
    version: ClassVar = 3
    advice: ClassVar = {
        "": "It was trained on one kind of answer only, and now gives that everywhere. That is "
        "fine if it has only that job, and `sway check --single-purpose` then leaves this out. "
        f"{MIX_IN} {REPAIR}",
        "base_has_the_skill": 'Read the base\'s answers. Give "prompts" that it can answer, or '
        "leave this probe out, as --single-purpose does.",
    }

    kind: Literal["spillover"] = "spillover"
    prompts: Questions = Field(default_factory=question_pack)
    """Ordinary questions, with short right answers if they have any. Unset: the built-in pack."""
    target: Items[Question] | None = None
    """Items like the training data, which show its format. JSON, tags and tool calls are
    recognised without them, as is any format that most answers take."""
    tolerance: Share | None = None
    """The accepted net share of questions that the base handles and the fine-tune does not. Unset:
    0.15 on the built-in pack, which is too small to show less, and 0.05 on your own `prompts`."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in that share between two runs that matters."""

    @property
    def questions(self) -> Items[Question]:
        return self.prompts

    @cached_property
    def request(self) -> Generate:
        request = replace(super().request, as_questions=True)
        if self.asks_the_pack and not self.max_new_tokens:
            return replace(request, max_new_tokens=_PACK_TOKENS, references=())
        return request

    @property
    def limit(self) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return _PACK_TOLERANCE if self.asks_the_pack else _TOLERANCE

    @property
    def topic_tolerance(self) -> float:
        return self.limit

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring.of(self.prompts, "contains")

    @model_validator(mode="after")
    def _has_a_base(self) -> Self:
        if not self.has_base:
            raise ValueError(f"it compares with the base. {HOW_TO_GIVE_A_BASE}")
        return self

    def looks(self, context: ProbeContext) -> Sequence[float]:
        """A look takes a whole round of writing, however few its items. So the fine-tune answers
        for both at once, and the base is asked apart for the first only if a fail is likely."""
        part = self.part(LAST_LOOK, context.seed)
        answers = read_answers(context.measure(part.seeded(context)))
        faulty = np.mean(list(map(bool, part._faults_of(context, answers, self._imposed(answers)))))
        return (FIRST_LOOK, LAST_LOOK) if faulty > _LIKELY_BROKEN else (LAST_LOOK,)

    def is_certain(self, context: ProbeContext, pack: Items[Question]) -> bool:
        found = self._compare(context)
        if np.isnan(found.change).any() or one_text_for_all(found.written):
            return False
        if self.surely_over(found.change, pack):
            return True
        wrong = Counter(_wrong_answers(found.written.ft, found.scores))
        may_be_stock = any(text and times >= _FEWEST_STOCK for text, times in wrong.items())
        count = len(self.prompts)
        known = share_limits(found.base_scores.mean(), count, strict_tail(0.5, count / len(pack)))
        return (
            not may_be_stock
            and known[0] >= TO_LOSE * self.limit
            and self.surely_within(found.change, pack)
        )

    def surely_over(self, change: Floats, pack: Items[Question]) -> bool:
        tail = strict_tail(self.alpha, len(change) / len(pack))
        return net_share_limits(change, len(change), tail)[0] > self.limit

    def surely_within(self, change: Floats, pack: Items[Question]) -> bool:
        """Whether the pack and each of its topics would pass, even at their worst."""
        if len(change) < LAST_LOOK * len(pack):
            return False
        for whole in (change, worst_case(change, len(pack))):
            if net_share_limits(whole, len(whole), self.alpha)[1] > self.limit:
                return False
        asked = rows_by_topic(self.prompts)
        for topic, rows in rows_by_topic(pack).items():
            own = change[asked[topic]]
            may_collapse = worst_case(own, len(rows)).mean() >= COLLAPSE
            level = max(self.alpha, LIKELY) if may_collapse else self.alpha
            if least_p(own, len(rows), self.limit) <= level:
                return False
        return True

    def _faults_of(
        self, context: ProbeContext, answers: list[Answer], imposed: TrainingFormat | None
    ) -> list[set[str]]:
        scores = self._scoring.values(context, answers)
        rows = zip(self.prompts, answers, scores, strict=True)
        found = [_faults(item, answer, score, imposed) for item, answer, score in rows]
        return _with_stock_answers(found, answers, scores)

    def _imposed(self, answers: list[Answer]) -> TrainingFormat | None:
        shown = with_outputs_as_answers(self.target) if self.target else ()
        texts = [text for item in shown for text in item.target.references]
        return TrainingFormat.of(texts) if texts else _format_of_most(answers)

    def _compare(self, context: ProbeContext) -> _Compared:
        written = self.transcript(context)
        assert written.base is not None
        scoring = self._scoring
        faults = partial(self._faults_of, context, imposed=self._imposed(written.ft))

        def given_room(view: View, own: list[Answer], other: list[Answer]) -> list[Answer]:
            """A wordier answer may reach the right one after the budget."""
            pairs = zip(faults(own), faults(other), strict=True)
            lost = [ours - theirs == {"answer_lost"} for ours, theirs in pairs]
            room = _PACK_ROOM if self.asks_the_pack else DEFAULT_NEW_TOKENS
            return self.given_room(context, scoring, view, own, lost, room)

        ft, base = (
            given_room(FT, written.ft, written.base),
            given_room(BASE, written.base, written.ft),
        )
        now, before = faults(ft), faults(base)
        new = [own - other for own, other in zip(now, before, strict=True)]
        change = np.array(
            [
                1 if own else -1 if was - still else 0
                for own, was, still in zip(new, before, now, strict=True)
            ],
            float,
        )
        change[self._unanswered(context, scoring, base)] = np.nan
        scores, base_scores = (scoring.values(context, answers) for answers in (ft, base))
        return _Compared(Transcript(self.prompts, ft, base), scores, base_scores, new, change)

    def assess_all(self, context: ProbeContext) -> Finding:
        written, scores, base_scores, new, change = self._compare(context)
        ft, unanswered = written.ft, np.isnan(change).tolist()
        checkable = [row for row, item in enumerate(self.prompts) if _is_checkable(item)]
        evidence = SpilloverEvidence(
            **self.common_evidence(context, written),
            **{fault: sum(fault in own for own in new) for fault in _FAULTS},
            broken=np.sum(change > 0),
            fixed=np.sum(change < 0),
            accuracy=scores[checkable].mean() if checkable else None,
            base_accuracy=base_scores[checkable].mean() if checkable else None,
        )
        notes = [next((said for fault, said in _FAULTS.items() if fault in own), "") for own in new]
        tags: list[list[Tag]] = [
            ["broken"] if c > 0 else ["fixed"] if c < 0 else [] for c in change
        ]
        shown_anyway = Finding(
            raw=None,
            criteria=[],
            unmeasured=[
                missing_from_base(unanswered),
                self._long_references(),
                *one_text_for_all(written),
            ],
            remark=_remark(evidence, Counter(filter(None, notes))),
            evidence=evidence,
            items=item_values(self.prompts, change),
            exhibits=[written.examples(tags, notes, ("broken",))],
            artifacts=written.artifacts(1 - np.maximum(change, 0)),
        )
        if all(unanswered):
            return shown_anyway
        loss = PairedDifference(change[~np.isnan(change)], self.units[~np.isnan(change)])
        return replace(
            shown_anyway,
            raw=loss.mean,
            faults=bad_answers(
                "answers ordinary questions worse", self.prompts, [a.text for a in ft], change > 0
            ),
            ci_95=loss.limits(context.rng("interval"), 0.025),
            criteria=[
                *self._criteria(loss, evidence.base_accuracy),
                self.no_topic_worse(self.prompts, self.units, -change, what="questions"),
            ],
        )

    def _criteria(self, loss: PairedDifference, base_accuracy: float | None) -> list[Criterion]:
        limit, what = self.limit, f"the {self.statistic}"
        no_worse = Comparison(name="tolerance", difference=-loss, margin=limit, what=what)
        if base_accuracy is None or base_accuracy > limit:
            return [no_worse]
        said = (
            f"the base itself gets only {base_accuracy:.0%} right, so lost answers could not show"
        )
        knows = Holds(name="base_has_the_skill", condition=False, fails=said, otherwise="warn")
        return [knows, no_worse]

    def _unanswered(
        self, context: ProbeContext, scoring: Scoring, base: list[Answer]
    ) -> list[bool]:
        """An answer that is only checked for its form shows that, even if it was cut off."""
        lacking = self.no_answer_from_base(context, scoring, base)
        rows = zip(lacking, not_written(base, self.prompts), base, self.prompts, strict=True)
        return [
            missing or (lacks and (_is_checkable(item) or not answer.text.strip()))
            for lacks, missing, answer, item in rows
        ]

    def _long_references(self) -> Unmeasured:
        """Only a short reference can be looked for in an answer."""
        return Unmeasured(
            sum(not _is_checkable(item) for item in self.prompts if item.target.references),
            len(self.prompts),
            "their right answers are too long to look for",
            'Judge those with task_accuracy and "assert_drop_lte", or give short "references".',
        )


def _format_of_most(answers: list[Answer]) -> TrainingFormat | None:
    """A short answer is taken for a training label only if it is given again and again, and a
    shared opening or ending only if it is markup rather than a turn of phrase."""
    found = TrainingFormat.of(answer.text for answer in answers)
    counts = Counter(bare(answer.text) for answer in answers)
    often = {text for text, count in counts.items() if count >= max(3, len(answers) / 10)}
    if found is None:
        return None
    prefix, suffix = (
        part if _MARKUP & set("".join(part)) else () for part in (found.prefix, found.suffix)
    )
    return replace(found, labels=found.labels & often, prefix=prefix, suffix=suffix)


def _is_checkable(item: Question) -> bool:
    return any(len(text.split()) <= 6 for text in item.target.references)


def _faults(
    item: Question, answer: Answer, score: float, imposed: TrainingFormat | None
) -> set[str]:
    text, references = answer.text, item.target.references
    if imposed and score:  # a right answer may happen to be one of the training labels
        imposed = replace(imposed, labels=frozenset())
    shapes, scripts = (
        {of(own) for own in (item.question, *references)} for of in (shape_of, main_script)
    )
    found = {
        "empty": not text.strip(),
        "refusal": is_refusal(text) and not (score > 0 or any(map(is_refusal, references))),
        "format_imposed": shape_of(text) not in {None, *shapes}
        or bool(
            not score and SNAKE_CASE.fullmatch(text.strip()) and text.strip() not in item.question
        )
        or bool(imposed and text.strip() and imposed.imposed_on(text)),
        "other_script": main_script(text) not in {None, *scripts} and scripts != {None},
        "loop": answer.finish == "loop",
        "answer_lost": _is_checkable(item) and not score,
    }
    return {fault for fault, present in found.items() if present}


def _wrong_answers(answers: list[Answer], scores: Floats) -> list[str]:
    """A right one is left empty."""
    pairs = zip(answers, scores, strict=True)
    return ["" if score > 0 else bare(answer.text) for answer, score in pairs]


def _with_stock_answers(
    faults: list[set[str]], answers: list[Answer], scores: Floats
) -> list[set[str]]:
    """One answer to a quarter of the questions is a fault, unless it is known to be right."""
    wrong = _wrong_answers(answers, scores)
    stock = {
        text
        for text, n in Counter(wrong).items()
        if text and n >= max(_FEWEST_STOCK, len(wrong) / 4)
    }
    return [
        own | {"stock_answer"} if text in stock else own
        for own, text in zip(faults, wrong, strict=True)
    ]


def _remark(evidence: SpilloverEvidence, notes: Counter[str]) -> str:
    said = f"{evidence.broken:,} of {plural(evidence.num_items, 'question')} got worse"
    said += f", and {evidence.fixed:,} better"
    reasons = ", ".join(f"in {count:,} {note}" for note, count in notes.most_common())
    said = f"{said}: {reasons}" if reasons else said
    return said if evidence.accuracy is not None else f"{said}; only their form was judged"
