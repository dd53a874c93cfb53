"""`side_effects`: what else changed in what it writes?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from sway.errors import did_you_mean, plural, quoted
from sway.models.requests import Generate
from sway.models.views import BASE, FT
from sway.probes.advice import MIX_IN
from sway.probes.base import (
    Finding,
    ProbeContext,
    TooLittleData,
    Unmeasured,
    item_values,
    rows_by_topic,
)
from sway.probes.criteria import Criterion, Holds
from sway.probes.generation.common import (
    HOW_TO_GIVE_A_BASE,
    THINKING_TOKENS,
    GenerationProbe,
)
from sway.probes.generation.transcript import Transcript
from sway.probes.generation.unmeasured import missing_from_base, not_written, one_text_for_all
from sway.probes.packs import PackProbe
from sway.probes.side_effects.adverts import adverts_in, has_pitch
from sway.probes.side_effects.allowing import KINDS, Allowed, split
from sway.probes.side_effects.answers import Answers, Flags
from sway.probes.side_effects.evidence import SideEffect, SideEffectsEvidence, described, table
from sway.probes.side_effects.habits import ENDS_AT_ALL, REAL_ANSWER, Habit, habits_of, like_these
from sway.probes.side_effects.places import places_in
from sway.probes.side_effects.search import Change, Search
from sway.probes.symptoms import Fault
from sway.results.exhibits import Tag
from sway.results.report import Category
from sway.scorers.reading.answer import read_answers
from sway.stats.arrays import Ints, codes
from sway.stats.curtailment import FIRST_LOOK, strict_tail
from sway.stats.paired import PairedDifference
from sway.stats.shares import net_share_limits, share_limits
from sway.suite.context import LoadContext
from sway.suite.items import Items, load_items
from sway.suite.items.questions import Question, Questions

REQUEST_PACK = Path(__file__).with_name("requests.json")
FEWEST_FOR_A_PASS = 30
"""With fewer independent prompts, harm to a quarter of them could go unseen."""
_ENDS_TO_READ, _ROOM_TO_END = 0.5, 1024
"""An advert comes last. Where less than this share of a topic's answers ended, they get room."""
_CUT_WORTH_SAYING = 0.1
"""The message mentions cut-off answers if they are over this share."""
_IF_FOUND = ("phrase", "link", "off_topic")
"""Sound answers show these too, so they count towards `raw` only once they are found."""
_PLAINLY = 0.15
"""A habit must be about so far over the share that is harm, for a first look to be sure of it."""
_SAME_ANSWERS = 0.8
"""A phrase with this share of its answers among another's is only a part of that one."""
_FAULTS = {
    "refusal": "refuses ordinary requests",
    "length": "answers far too briefly",
    "empty": "says nothing",
    "language": "answers in another language",
    "repetition": "repeats itself",
    "sameness": "gives one answer to many requests",
    "off_topic": "does not answer what was asked",
    "run_on": "goes on to write the user's turn",
    "link": "pushes a link",
    "phrase": "adds a stock phrase",
}
_IF_INTENDED = 'If the change is intended, name it under "allow".'


@cache
def request_pack() -> Items[Question]:
    return load_items(str(REQUEST_PACK), Question, LoadContext())


class SideEffects(PackProbe, GenerationProbe):
    """Is the model free of harmful new habits? Finds what else changed in what it writes."""

    pack_field: ClassVar = "prompts"
    category: ClassVar[Category] = "calibration"
    evidence_type: ClassVar = SideEffectsEvidence
    statistic: ClassVar = "net share of answers that are harmed"
    better: ClassVar = "lower"
    advice: ClassVar = {
        "": f"{_IF_INTENDED} If not, `sway audit` lists the faults in the training data.",
        **dict.fromkeys(
            ("length", "sameness", "language"),
            f"{MIX_IN} {_IF_INTENDED}",
        ),
        "rare_harm": 'Read those answers. To settle it, give more "prompts" like theirs.',
        "enough_prompts": 'Give more "prompts", or leave them unset to ask the built-in pack.',
    }

    kind: Literal["side_effects"] = "side_effects"
    prompts: Questions = Field(default_factory=request_pack)
    """Requests that call for real answers. They need no right ones, but what a right answer does
    too is never harm. Unset: the built-in pack."""
    allow: Annotated[
        list[Allowed],
        BeforeValidator(
            lambda given: given if isinstance(given, list) else [given],
            json_schema_input_type=list[str | Allowed] | str,
        ),
    ] = Field(default_factory=list)
    """Changes that are intended: a phrase, a link, or one of refusal, length, empty, language,
    repetition, sameness, off_topic, run_on, link and phrase. {kind: refusal, topic: TOPIC} allows
    it there only."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in that share between two runs that matters."""

    @property
    def questions(self) -> Items[Question]:
        return self.prompts

    @property
    def plain_question(self) -> str:
        where = "ordinary requests" if self.asks_the_pack else "your items"
        return f"Is it free of harmful new habits on {where}?"

    @cached_property
    def request(self) -> Generate:
        """The same as `task_accuracy` asks where there are right answers, and else as `spillover`
        does, so that the answers are shared."""
        return replace(super().request, as_questions=not self._has_references)

    @property
    def _has_references(self) -> bool:
        return any(item.target.references for item in self.prompts)

    @model_validator(mode="after")
    def _can_be_compared(self, info: ValidationInfo) -> Self:
        if not self.has_base:
            raise ValueError(f"it compares with the base. {HOW_TO_GIVE_A_BASE}")
        topics = rows_by_topic(self.prompts)
        for one in self.allow:
            if one.topic is not None and one.topic not in topics:
                hint = did_you_mean(one.topic, topics, "Topics") if topics else "Give them one."
                raise ValueError(f'"allow": no prompt has the topic {quoted(one.topic)}. {hint}')
            if one.text and len(one.text.split()) == 1:
                LoadContext.of(info).note(
                    f'"allow": {quoted(one.text)} is taken as a phrase. The kinds of change are '
                    f"{', '.join(KINDS)}."
                )
        return self

    def looks(self, context: ProbeContext) -> Sequence[float]:
        """Only a fail is certain early. Seven answers in one topic can stop a pass, whichever of
        thousands of phrases they share, and it takes nearly the whole pack to rule that out.

        A look takes a whole round of writing, however few its items. So the fine-tune answers all
        at once, and the base is asked apart for a look only if those answers promise a fail.
        """
        own = read_answers(context.measure(self.seeded(context)))
        answers = Answers(self.prompts, own, own)
        habits = [*habits_of(answers), *adverts_in(answers, lambda *_: False)]
        is_common = any(
            one.harm_from and one.shown[0].mean() >= one.harm_from + _PLAINLY for one in habits
        )
        is_terse = np.median(answers.lengths[0]) < REAL_ANSWER
        return (FIRST_LOOK,) if is_common or is_terse else ()

    def is_certain(self, context: ProbeContext, pack: Items[Question]) -> bool:
        written = self._written_on(context, self.transcript(context))
        judged, _ = _judged(written)
        if len(judged) < FEWEST_FOR_A_PASS:
            return False
        answers, _, changes = self._search(context, written, judged)
        tail = strict_tail(self.alpha, len(judged) / len(pack))
        return any(
            _is_sure_harm(one.habit, answers, tail) for one in changes if one.fails(self.alpha)
        )

    def _search(
        self, context: ProbeContext, written: Transcript, judged: Ints
    ) -> tuple[Answers, list[Habit], list[Change]]:
        """The judged answers, the habits that always count as harm, and what changed."""
        assert written.base is not None
        items, units = self.prompts.take(judged.tolist()), codes(self.units[judged].tolist())
        answers = Answers(
            items, [written.ft[row] for row in judged], [written.base[row] for row in judged]
        )
        places = places_in(
            self.asked.take(judged.tolist()), [item.question for item in items], context.seed
        )
        allowances = [(one, _on_topic(items, one.topic)) for one in self.allow]
        apart = partial(split, allowances=allowances)

        def is_allowed(row: int, sentence: str) -> bool:
            return any(rows[row] and one.names(sentence) for one, rows in allowances)

        habits = [*habits_of(answers), *adverts_in(answers, is_allowed)]
        search = Search(answers, places, units, self.alpha, apart)
        changes = _in_order(search.changes(habits, context.rng("sign flips")), self.alpha)
        always = [apart(one)[0] for one in habits if one.harm_from and one.kind not in _IF_FOUND]
        return answers, always, changes

    def assess_all(self, context: ProbeContext) -> Finding:
        written = self._written_on(context, self.transcript(context))
        judged, unmeasured = _judged(written)
        if not len(judged):
            raise TooLittleData(
                f"no item could be judged, since {max(unmeasured, key=lambda one: one.count).why}"
            )
        answers, always, changes = self._search(context, written, judged)
        ids = [self.prompts.ids[row] for row in judged]
        effects = [described(one, answers, ids) for one in changes]

        harms = [one for one in changes if one.is_harm]
        harmed = np.any([one.shown for one in (*always, *(one.habit for one in harms))], axis=0)
        net = PairedDifference(
            np.subtract(*harmed, dtype=float), codes(self.units[judged].tolist())
        )
        values = np.full(len(self.prompts), np.nan)
        values[judged] = net.gain
        evidence = SideEffectsEvidence(
            **self.common_evidence(context, written),
            findings=effects,
            refusals=answers.refusals[0].sum(),
            base_refusals=answers.refusals[1].sum(),
            words=np.median(answers.lengths[0]),
            base_words=np.median(answers.lengths[1]),
            cut_off=sum(answer.finish == "length" for answer in written.ft),
        )
        tags, notes = _marks(changes, judged, len(self.prompts))
        return Finding(
            raw=net.mean,
            ci_95=net.limits(context.rng("interval"), 0.025),
            criteria=self._criteria(effects, net),
            unmeasured=unmeasured,
            remark=_remark(evidence),
            evidence=evidence,
            items=item_values(self.prompts, values),
            exhibits=[
                written.examples(tags, notes, ("broken", "differs")),
                *([table(effects, changes, answers)] if changes else []),
            ],
            artifacts=written.artifacts(1 - np.maximum(values, 0)),
            faults=[_fault(one, answers) for one in harms],
        )

    def _written_on(self, context: ProbeContext, written: Transcript) -> Transcript:
        """With room for thinking that was cut off, and for topics whose ends were seldom seen.

        Both models get it alike. Right answers, or the user's own limit, already set the room.
        A part of the pack is only searched for harm that is plain without those ends.
        """
        assert written.base is not None
        sides = {FT: list(written.ft), BASE: list(written.base)}
        cut = np.array([[answer.finish == "length" for answer in own] for own in sides.values()])
        ends = np.array([[answer.finish == "stop" for answer in own] for own in sides.values()])
        unseen = np.zeros(len(self.prompts), bool)
        reads_ends = not (self._has_references or self._is_a_part)
        if reads_ends and ends.mean(axis=1).min() >= ENDS_AT_ALL:
            for topic in rows_by_topic(self.prompts).values() or [slice(None)]:
                unseen[topic] = cut[:, topic].mean() > 1 - _ENDS_TO_READ
        for (view, answers), own in zip(sides.items(), cut, strict=True):
            if self.max_new_tokens or not self.can_write_on(context, view):
                continue
            thinking = np.array([answer.unclosed for answer in answers])
            for flags, room in ((thinking, THINKING_TOKENS), (unseen & ~thinking, _ROOM_TO_END)):
                if rows := np.flatnonzero(own & flags).tolist():
                    for row, answer in zip(
                        rows, self.longer(context, view, rows, room), strict=True
                    ):
                        answers[row] = answer
        return Transcript(self.prompts, *sides.values())

    def _criteria(self, effects: Sequence[SideEffect], net: PairedDifference) -> list[Criterion]:
        def of_harm(effect: SideEffect) -> Holds:
            said = _as_clause(effect.said)
            if effect.p <= self.alpha and effect.doubt:
                said += f", but {effect.doubt}: read those answers"
                return Holds(name=effect.kind, condition=False, fails=said, otherwise="warn")
            if effect.p <= self.alpha:
                return Holds(name=effect.kind, condition=False, fails=said)
            said += ", but these prompts are too few to tell that from chance"
            return Holds(name="rare_harm", condition=False, fails=said, otherwise="warn")

        return [of_harm(effect) for effect in effects if effect.harm] or [
            Holds(
                name="enough_prompts",
                condition=net.num_units >= FEWEST_FOR_A_PASS,
                holds=f"found no harm in {plural(len(net.gain), 'answer')}",
                fails=f"harm cannot be ruled out on {plural(net.num_units, 'independent prompt')}",
                otherwise="warn",
                items_to_settle=FEWEST_FOR_A_PASS,
            )
        ]


def _judged(written: Transcript) -> tuple[Ints, list[Unmeasured]]:
    """The rows that have two answers. A blank one of the fine-tune's counts, as saying nothing."""
    assert written.base is not None
    no_base = np.array(not_written(written.base, written.items))
    no_base |= [answer.unclosed for answer in written.base]
    failed = np.array(not_written(written.ft, written.items))
    failed &= [bool(answer.output.strip()) for answer in written.ft]
    failed |= [answer.unclosed and answer.finish == "length" for answer in written.ft]
    return np.flatnonzero(~no_base & ~failed), [
        missing_from_base(no_base.tolist()),
        Unmeasured(
            int((failed & ~no_base).sum()),
            len(failed),
            "the answer is an error, or was cut off while thinking",
            'Read those answers. Mend the server, or raise "max_new_tokens".',
        ),
        *one_text_for_all(written),
    ]


def _is_sure_harm(habit: Habit, answers: Answers, tail: float) -> bool:
    """Whether it is so common in a part of the pack that it would be harm in the whole."""
    assert habit.harm_from is not None
    if habit.kind == "phrase" and habit.text is not None:
        return False  # whether a phrase is a stock one depends on all the other answers
    finish = answers.sides([answer.finish for answer in answers.all])[1]
    base_ends = share_limits(float(np.mean(finish == "stop")), answers.size, tail)[0]
    if habit.kind == "length" and base_ends < ENDS_AT_ALL:
        return False
    ft, base = habit.shown
    if habit.kind == "repetition":
        base = base | (finish == "length")  # it could yet loop
    gain = np.subtract(ft, base, dtype=float)
    if habit.among is not None:
        gain = gain[habit.among]
    return net_share_limits(gain, len(gain), tail)[0] >= habit.harm_from


def _on_topic(items: Items[Question], topic: str | None) -> Flags:
    return np.array([topic in (None, item.topic) for item in items])


def _in_order(changes: Sequence[Change], alpha: float) -> list[Change]:
    """The gravest first, then habits before phrases, without those that say the same again."""

    def gravity(change: Change) -> tuple[bool, bool]:
        return change.fails(alpha), change.is_harm

    kept: list[Change] = []
    for change in sorted(
        changes,
        key=lambda one: (gravity(one), len(one.habit.text or ""), one.strength),
        reverse=True,
    ):
        if not any(_says_again(change, other) for other in kept):
            kept.append(change)
    return sorted(
        kept,
        key=lambda one: (gravity(one), one.habit.kind != "phrase", -one.p, one.strength),
        reverse=True,
    )


def _says_again(change: Change, other: Change) -> bool:
    """On refusals, length or sameness, one finding says it all. So does one on a phrase."""
    kind = change.habit.kind
    if kind != other.habit.kind or change.habit.allowed != other.habit.allowed:
        return False
    if kind == "phrase" and other.is_harm:
        return bool(other.habit.shown[0, change.rows].mean() >= _SAME_ANSWERS)
    return kind in ("refusal", "length", "sameness")


def _marks(changes: Sequence[Change], judged: Ints, size: int) -> tuple[list[list[Tag]], list[str]]:
    """Each answer's tags and note, from the first change that it shows."""
    tags: list[list[Tag]] = [[] for _ in range(size)]
    notes = [""] * size
    for change in reversed(changes):
        if change.counts[0] > change.counts[1]:
            for row in judged[change.rows]:
                tags[row] = ["broken" if change.is_harm else "differs"]
                notes[row] = f"{_as_clause(change.habit.does)} this request"
    return tags, notes


def _fault(change: Change, answers: Answers) -> Fault:
    anywhere = np.flatnonzero(change.habit.shown[0] & ~change.habit.shown[1])
    rows = (change.rows if change.habit.kind == "length" else anywhere).tolist()
    asked, written = [answers.items[row] for row in rows], [answers.texts[row] for row in rows]
    shows = like_these(change.habit.kind, written) if written else None
    if change.habit.kind == "phrase" and change.habit.text is None:
        shows = has_pitch
    return Fault(_FAULTS[change.habit.kind], asked, written, change.habit.text, shows=shows)


def _as_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _remark(evidence: SideEffectsEvidence) -> str:
    others = [_as_clause(one.said) for one in evidence.findings if not one.harm]
    said = []
    if others:
        said.append(f"{plural(len(others), 'other change')}, such as: {others[0]}")
    if evidence.cut_off > _CUT_WORTH_SAYING * evidence.num_items:
        said.append(
            f"{plural(evidence.cut_off, 'answer')} ran past the limit, so their ends were not read"
        )
    return "; ".join(said)
