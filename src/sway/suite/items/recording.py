"""What one model answered, from a file of its own or from a column beside the items."""

import json
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from pydantic import model_validator

from sway.errors import InputError, quoted
from sway.suite.context import LoadContext
from sway.suite.items.conversations import after_the_prompt, trace_of, turn_by_turn
from sway.suite.items.load import Items, first_columns, load_items
from sway.suite.items.questions import Question, with_options_lettered
from sway.suite.items.rows import Item
from sway.suite.items.source import ItemSource

_LIKE_AN_ANSWER = re.compile(
    r"(?:^|_)(?:answer|completion|response|reply|target|pred|prediction|predicted|output"
    r"|generation|generated|hypothesis)s?(?:_text|_label)?$"
)


class RecordedAnswer(NamedTuple):
    id: str | None
    prompt: str | None
    """Its `prompt_key`. None in a file that names its items by their ids alone."""
    output: str | None
    stopped: bool | None


def prompt_key(asked: Item) -> str:
    """The same for a plain prompt as for a chat of that one turn, whatever their spacing
    and however their accents are encoded."""
    turns = [(turn.role, turn.plain.split()) for turn in asked.as_chat()[0]]
    return unicodedata.normalize("NFC", json.dumps(turns, ensure_ascii=False))


class _RecordedRow(Question):
    from_string = None
    can_be_sampled = False
    other_columns = None

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if not (self.id or self.text or self.prompt or self.messages):
            raise ValueError('it does not say what was asked. Add its "prompt" or its "id".')
        return self


@dataclass(frozen=True)
class Recording:
    name: str
    answers: tuple[RecordedAnswer, ...]

    @cached_property
    def _keys(self) -> set[tuple[str | None, str | None]]:
        return {(None, one.prompt) if one.prompt else (one.id, None) for one in self.answers}

    def holds(self, asked: Item) -> bool:
        """Whether it has an answer to this prompt, be that a blank one."""
        return (asked.id, None) in self._keys or (None, prompt_key(asked)) in self._keys

    @classmethod
    def in_columns(cls, items: Items[Question], output: str, stopped: str) -> Self:
        answers = (
            RecordedAnswer(
                item.id, prompt_key(item.asked), getattr(item, output), getattr(item, stopped)
            )
            for item in items
        )
        return cls(f'the "{output}" column', tuple(answers))

    @classmethod
    def read(cls, source: ItemSource, context: LoadContext) -> Self:
        """The answers are in `output`. A log that has none holds them as a training file would."""
        rows = load_items(source.model_dump(exclude_none=True), _RecordedRow, context)
        if any(row.output for row in rows):  # so that its prompts are those of the file as items
            _refuse_lone_traces(rows)
            rows = with_options_lettered(rows, LoadContext())
            rows = turn_by_turn(rows, {"output": None}, lambda text: None)
        outputs = [row.output for row in rows]
        if all(output is None for output in outputs):
            _refuse_rival_columns(source, context, rows[0])
            outputs = list(map(_own_answer, rows))
        if not any(outputs):
            raise InputError(
                f'{source.path}: there are no answers in it. Put them in a column "output", or '
                'name theirs with "columns: {output: COLUMN}".'
            )
        answers = (
            RecordedAnswer(
                row.id, prompt_key(row.asked) if row.question else None, output, row.stopped
            )
            for row, output in zip(rows, outputs, strict=True)
        )
        return cls(source.path, tuple(answers))


def _own_answer(row: Question) -> str | None:
    """Its completion or last turn. Its `references` are never what a model wrote."""
    written = row.written_answers
    return written[0] if len(written) > len(row.references or ()) else None


def _refuse_lone_traces(rows: Items[_RecordedRow]) -> None:
    for row, place in zip(rows, rows.places, strict=True):
        trace = None if row.target.references else trace_of(row, "output", place)
        if trace and any(turn.calls for turn in after_the_prompt(row, trace)[:-1]):
            raise InputError(
                f'{place}: "output" is a trace with tool calls, and the row has nothing to set '
                'them against. Add the right chat as "messages", or give only the last answer.'
            )


def _refuse_rival_columns(source: ItemSource, context: LoadContext, first: Question) -> None:
    """An evaluation's dump has the right answer beside the model's, under all sorts of names."""
    known = {*_RecordedRow.model_fields, *_RecordedRow.aliases}
    columns = first_columns(source.model_dump(exclude_none=True), known, context)
    rivals = sorted(name for name in columns - {"base_output"} if _LIKE_AN_ANSWER.search(name))
    if first.messages and _own_answer(first):
        rivals.append("messages")
    if len(rivals) > 1:
        raise InputError(
            f"{source.path}: the model's answers could be in {' or '.join(map(quoted, rivals))}. "
            'Call their column "output", or name it with "columns: {output: COLUMN}".'
        )
