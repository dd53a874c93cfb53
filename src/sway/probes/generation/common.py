"""What the generation probes share: their fields, and getting the answers."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sway.errors import plural, quoted
from sway.models.loops import is_loop
from sway.models.requests import DEFAULT_NEW_TOKENS, DecoderName, Generate, Request
from sway.models.views import BASE, FT, View
from sway.probes.base import Evidence, ModelProbe, ProbeContext, Unmeasured
from sway.probes.criteria import Bound, Criterion, Holds
from sway.probes.generation import own_history
from sway.probes.generation.transcript import Transcript
from sway.probes.generation.unmeasured import blank, not_written, one_text_for_all
from sway.results.record import Record
from sway.scorers.reading.answer import Answer, read_answers
from sway.scorers.scoring import Scoring
from sway.stats.arrays import Floats, Ints, effective_units
from sway.stats.shares import limits_of_share
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items
from sway.suite.items.conversations import Chats, HasAnswer, turn_by_turn
from sway.suite.items.questions import Question, is_recorded
from sway.suite.items.recording import Recording
from sway.suite.problems import located

DECODING = ("max_new_tokens", "stop", "temperature", "top_p")
_LONGEST = 8
"""References that are tokenised to find the longest."""
THINKING_TOKENS = 2048
_TRIED_FIRST = 12
_NEGLIGIBLE = 0.02
"""A share of cut-off answers that is too small to be worth writing on."""
HOW_TO_GIVE_A_BASE = 'Name one under "models", or give each item a "base_output".'
RUNS_ON = (
    "Most wrong answers did not stop, so the fault may lie there rather than in what it knows. "
    'A termination probe names the cause; if they are merely long, raise "max_new_tokens".'
)


class Decoding(Record):
    max_new_tokens: int
    stop_tokens: list[str]
    """The tokens on which the fine-tune's generation stops. An engine lists none."""
    stop_token_ids: list[int]
    stop: list[str]
    temperature: float
    top_p: float
    decoder: DecoderName | None = None
    """How a model in this process wrote: `graph`, `paged`, `padded` or `solo`, from the fastest to
    the slowest. If its answers were written in several ways, the slowest."""
    decoder_reason: str | None = None
    """Why it was not the fastest that the device has."""


class GenerationEvidence(Evidence):
    num_items: int
    generation: Decoding | None
    """Null for recorded outputs."""
    unclosed_thinking: int
    """Answers of the fine-tune that end inside a thinking block, and so count as empty."""


class GenerationFields(ModelProbe):
    """How answers are written. Probes that agree on these and on the items share the work."""

    max_new_tokens: int | None = Field(None, ge=1, le=2**17)
    """The longest answer. Unset: about twice the longest reference, or 256 if there is none."""
    stop: Annotated[
        list[Annotated[str, StringConstraints(min_length=1)]],
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    ] = Field(default_factory=list)
    """Texts or special tokens that end an answer, besides the model's own stop tokens."""
    temperature: float = Field(0.0, ge=0)
    """0 always takes the likeliest token. Above that, each item is sampled with its own seed."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Sample only among the likeliest tokens, which together have this probability."""

    @property
    @abstractmethod
    def questions(self) -> Items[Question]: ...

    @model_validator(mode="after")
    def _top_p_is_used(self) -> Self:
        if self.top_p < 1 and not self.temperature:
            raise ValueError('"top_p" does nothing at "temperature" 0. Set that, or remove it.')
        return self

    @cached_property
    def asked(self) -> Items[Item]:
        return Items([item.asked for item in self.questions], self.questions.places)

    @property
    def units(self) -> Ints:
        """Items with the same prompt get the same answer, so they count as one."""
        return self.asked.units

    @property
    def num_units(self) -> int:
        return int(self.units.max()) + 1

    @cached_property
    def request(self) -> Generate:
        texts = {text for item in self.questions for text in item.written_answers}
        longest = sorted(texts, key=lambda text: (-len(text.encode()), text))[:_LONGEST]
        return Generate(
            items=self.asked,
            truncate=self.truncate,
            max_new_tokens=self.max_new_tokens,
            references=() if self.max_new_tokens else tuple(longest),
            stop=tuple(self.stop),
            temperature=self.temperature,
            top_p=self.top_p,
            find_loops=not any(map(is_loop, texts)),
        )

    def seeded(self, context: ProbeContext) -> Generate:
        return replace(self.request, seed=context.seed if self.temperature else 0)

    def can_write_on(self, context: ProbeContext, view: View) -> bool:
        return context.supports(self.request.with_room(DEFAULT_NEW_TOKENS), view)

    def longer(
        self, context: ProbeContext, view: View, rows: Sequence[int], tokens: int
    ) -> list[Answer]:
        """Some of the answers again, with room for so many tokens."""
        request = self.seeded(context).with_room(tokens).on(np.array(rows))
        return read_answers(context.measure(request, view))

    def given_room(
        self,
        context: ProbeContext,
        scoring: Scoring,
        view: View,
        answers: Sequence[Answer],
        matters: Sequence[bool] | None = None,
        room: int = DEFAULT_NEW_TOKENS,
    ) -> list[Answer]:
        """The answers, with those that sway's own budget cut off written to their end.

        A model may think or explain before a short answer. A few are tried first, and the rest
        only if that helps, since a model that is merely wordy would take long for nothing.
        The base gets this room even under the user's limit, so that its being cut off is no gain.
        """
        answers = list(answers)
        if (self.max_new_tokens and view != BASE) or not self.can_write_on(context, view):
            return answers
        undecided = self.undecided(context, scoring, answers)
        cut = [row for row, own in enumerate(undecided) if own and (not matters or matters[row])]
        if not cut or len(cut) < _NEGLIGIBLE * len(answers):
            return answers
        tokens = THINKING_TOKENS if any(answers[row].unclosed for row in cut) else room
        if tokens <= max(len(answers[row].token_ids) for row in cut):
            return answers
        first = cut[:: math.ceil(len(cut) / _TRIED_FIRST)]
        for rows in filter(None, (first, sorted(set(cut) - set(first)))):
            longer = self.longer(context, view, rows, tokens)
            for row, answer in zip(rows, longer, strict=True):
                answers[row] = answer
            if not (scoring.values(context, longer, rows) > 0).any():
                break
        return answers

    def undecided(
        self, context: ProbeContext, scoring: Scoring, answers: Sequence[Answer]
    ) -> list[bool]:
        """Answers that were cut off while more text could still have made them right."""

        def could_go_right(answer: Answer, item: Question, score: float) -> bool:
            if scoring.scorer.reads_all:
                return score < 1 and len(answer.text) < max(
                    map(len, item.written_answers), default=0
                )
            return not score > 0

        rows = zip(answers, self.questions, scoring.values(context, answers), strict=True)
        return [
            a.finish == "length" and (a.unclosed or could_go_right(a, i, s)) for a, i, s in rows
        ]

    def no_answer_from_base(
        self, context: ProbeContext, scoring: Scoring, answers: Sequence[Answer]
    ) -> list[bool]:
        """Of a base that `given_room` has let go on, only unfinished thinking is still open."""
        had_room = self.can_write_on(context, BASE)
        rows = zip(
            answers,
            not_written(answers, self.questions),
            self.undecided(context, scoring, answers),
            strict=True,
        )
        return [missing or (answer.unclosed if had_room else cut) for answer, missing, cut in rows]


def _has_unseen_context(item: Question) -> bool:
    start = (item.context or "").strip().partition("\n")[0]
    return not any(start in turn.plain for turn in item.conversation)


def _recorded(items: Items[Question], context: LoadContext) -> dict[str, HasAnswer | None]:
    """The models that cannot be asked, as `turn_by_turn` takes them."""
    found: dict[str, HasAnswer | None] = {}
    models = context.models
    if is_recorded(items) and not context.has_fine_tune:
        found["output"] = None
    elif models and models.recording:
        found["output"] = models.recording.holds
    if any(item.base_output for item in items):
        found["base_output"] = None
    elif models and models.baseline and models.baseline.recording:
        found["base_output"] = models.baseline.recording.holds
    return found


def _is_the_recording(items: Items[Question], recording: Recording | None) -> bool:
    """One file may hold both the items and the answers that the suite names."""
    place = Path(items.places[0]).resolve()
    return recording is not None and str(place).startswith(str(Path(recording.name).resolve()))


class GenerationProbe(GenerationFields):
    """A probe of the answers of the fine-tune and of its base, whatever kind of model each is."""

    held_out_fields: ClassVar[tuple[str, ...]] = ("prompts", "target")
    takes_a_baseline: ClassVar[bool] = True

    turns: Literal["all", "last"] = "all"
    """The assistant's turns to judge in a chat: all that were trained on, or only the last."""
    history: Literal["reference", "own"] = "reference"
    """What a model reads as its earlier answers in a chat: those in the file, or its own. Tool
    calls and their results are always the file's."""

    _recordings: dict[View, Recording] = PrivateAttr(default_factory=dict)
    _runs_the_base: bool = PrivateAttr(True)

    @field_validator("*")
    @classmethod
    def _ask_each_turn(cls, value: Any, info: ValidationInfo) -> Any:
        asked = "prompts" if "prompts" in cls.model_fields else "target"
        if info.field_name != asked or not isinstance(value, Items):
            return value
        context, earlier = LoadContext.of(info), info.data.get("turns") == "all"
        with located():
            return turn_by_turn(value, _recorded(value, context), context.note, earlier=earlier)

    @cached_property
    def chats(self) -> Chats:
        return Chats.of(self.questions)

    @model_validator(mode="after")
    def _has_a_history(self, info: ValidationInfo) -> Self:
        if self.history == "own" and self.turns == "last":
            raise ValueError('"history: own" has the model write every turn. Remove "turns".')
        if self.history == "own" and not self.chats.has_several_turns:
            self.note_idle(["history"], self.model_fields_set, LoadContext.of(info).note)
        return self

    @model_validator(mode="after")
    def _find_who_answers(self, info: ValidationInfo) -> Self:
        """A fine-tune that the suite names is always asked. A column may stand in for the rest."""
        context, name, items = LoadContext.of(info), f"probe {quoted(self.name)}", self.questions
        if is_recorded(items) and not context.has_fine_tune:
            self._recordings[FT] = Recording.in_columns(items, "output", "stopped")
        elif any(item.output for item in items) and not _is_the_recording(
            items, context.models.recording
        ):
            context.note(f'{name} asks {context.models.ft}, and ignores the "output" in its items.')
        has_one = context.has_model if FT in self._recordings else context.has_base
        left_blank = not has_one and any(item.base_output is not None for item in items)
        if left_blank or any(item.base_output or item.base_stopped is not None for item in items):
            self._recordings[BASE] = Recording.in_columns(items, "base_output", "base_stopped")
            if context.has_model:
                context.note(
                    f'{name} takes the "base_output" in its items for the base\'s answers.'
                )
        self._runs_the_base = has_one and BASE not in self._recordings
        if FT not in self._recordings and any(map(_has_unseen_context, items)):
            context.note(
                f'{name}: the model is not given "context". Put it in the prompt, if it should be.'
            )
        if self.needs == "nothing":
            self.note_idle(DECODING, self.model_fields_set, context.note)
        return self

    def recordings(self) -> dict[View, Recording]:
        return self._recordings

    @property
    def needs(self) -> Literal["nothing", "model", "fine_tune"]:
        if FT not in self._recordings:
            return "fine_tune"
        return "model" if self._runs_the_base else "nothing"

    @property
    def has_base(self) -> bool:
        return self._runs_the_base or BASE in self._recordings

    def measurements(self) -> list[Request]:
        return [self.request]

    def transcript(self, context: ProbeContext) -> Transcript:
        views = [FT, BASE] if self.has_base else [FT]
        if self.history == "own":
            ft, *base = (self._in_turn(context, view) for view in views)
        else:
            ft, *base = map(read_answers, context.measure_views(self.seeded(context), views))
        self.decoding(context)  # while the fine-tune is loaded: a judge may take its place
        return Transcript(self.questions, ft, base[0] if base else None)

    def _has_own_history(self, context: ProbeContext, view: View) -> bool:
        return self.history == "own" and self.can_write_on(context, view)

    def _in_turn(self, context: ProbeContext, view: View) -> list[Answer]:
        def write(request: Generate) -> list[Answer]:
            return read_answers(context.measure(request, view))

        def write_on(request: Generate, cut: Sequence[Answer]) -> list[Answer]:
            tokens = THINKING_TOKENS if any(one.unclosed for one in cut) else DEFAULT_NEW_TOKENS
            has_more_room = tokens > max(len(one.token_ids) for one in cut)
            return write(request.with_room(tokens)) if has_more_room else list(cut)

        if not self._has_own_history(context, view):
            whose = "base" if view == BASE else "fine-tune"
            context.events.note(
                f'{quoted(self.name)}: "history: own" does nothing for the {whose}, whose answers '
                "are recorded."
            )
            return write(self.seeded(context))
        finish = None if self.max_new_tokens else write_on
        return own_history.answers_in_turn(
            self.seeded(context), self.questions, self.chats, write, finish
        )

    def longer(
        self, context: ProbeContext, view: View, rows: Sequence[int], tokens: int
    ) -> list[Answer]:
        if not self._has_own_history(context, view):
            return super().longer(context, view, rows, tokens)
        before = self._in_turn(context, view)
        histories = [before[row].history for row in rows]
        request = own_history.asking(self.seeded(context).with_room(tokens), rows, histories)
        answers = zip(read_answers(context.measure(request, view)), histories, strict=True)
        return [replace(answer, history=history) for answer, history in answers]

    def unmeasured(self, context: ProbeContext) -> Sequence[Unmeasured]:
        written = self.transcript(context)
        cut = sum(
            answer.finish == "length" and bool(answer.output.strip()) for answer in written.ft
        )
        advice = 'Read those answers, and raise "max_new_tokens" or record whole ones.'
        cut_off = Unmeasured(cut, len(written.ft), "the answer was cut off", advice)
        return [blank(written), cut_off, *one_text_for_all(written)]

    def decoding(self, context: ProbeContext) -> Decoding | None:
        """None if the model does not say how it wrote."""
        request = self.seeded(context)
        if self._has_own_history(context, FT):
            request = request.on(np.array(own_history.rounds(self.chats)[0]))
        columns = context.measure(request)
        if "max_new_tokens" not in columns:
            return None
        ids = columns["stop_tokens"][0].tolist()
        ways = zip(columns.get("decoder", ()), columns.get("decoder_reason", ()), strict=True)
        speeds = get_args(DecoderName)
        decoder, reason = max(ways, key=lambda way: speeds.index(way[0]), default=(None, None))
        return Decoding(
            max_new_tokens=columns["max_new_tokens"][0],
            stop_tokens=[context.decode([token]) for token in ids],
            stop_token_ids=ids,
            stop=self.stop,
            temperature=self.temperature,
            top_p=self.top_p,
            decoder=decoder,
            decoder_reason=reason or None,
        )

    def common_evidence(self, context: ProbeContext, written: Transcript) -> dict[str, Any]:
        """The fields of `GenerationEvidence`. It also notes what every reader should know."""
        decoding, unclosed = self.decoding(context), sum(answer.unclosed for answer in written.ft)
        if decoding and decoding.stop_tokens:
            stops = [*decoding.stop_tokens, *decoding.stop]
            context.events.note(f"Answers stop on {', '.join(map(repr, stops))}.")
        if decoding and decoding.decoder_reason:
            context.events.note(
                f'Answers were written by the slower "{decoding.decoder}" decoder: '
                f"{decoding.decoder_reason}."
            )
        if self.num_units < len(written.ft):
            context.events.note(
                f"{len(written.ft):,} items are as sure as {effective_units(self.units):,.0f} "
                "independent ones, since those with the same chat, group or prompt may go together."
            )
        if unclosed:
            fix = ' Raise "max_new_tokens".' if decoding else ""
            context.events.note(
                f"{quoted(self.name)}: {unclosed:,} of {plural(len(written.ft), 'answer')} end "
                f"inside a thinking block, and count as empty.{fix}"
            )
        return {"num_items": len(written.ft), "generation": decoding, "unclosed_thinking": unclosed}

    def share_within(self, name: str, what: str, flags: Floats, limit: float) -> Criterion:
        """A bound on the share of those flags that are not NaN. No sample can show a share of 0, so
        that limit means none here."""
        flags, units = flags[~np.isnan(flags)], self.units[~np.isnan(flags)]
        if not limit:
            fails = f"{what} is {flags.mean():.3g}, where none is allowed"
            return Holds(name=name, condition=not flags.any(), holds=f"{what} is 0", fails=fails)
        return Bound(
            name=name,
            what=what,
            value=flags.mean(),
            limit=limit,
            limits=lambda tail: limits_of_share(flags, units, tail),
            units=len(np.unique(units)),
        )
