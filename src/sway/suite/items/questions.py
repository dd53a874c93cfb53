"""An item that a model is to answer: its prompt, its right answers, and what was recorded."""

import json
import os.path
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from sway.suite.context import LoadContext
from sway.suite.items import Item, Items, answer_keys, logs, multiple_choice, programs
from sway.suite.items.end_tokens import without_end_tokens
from sway.suite.items.finish_reasons import is_natural_end
from sway.suite.items.rows import FromJson, Message, Text, unpack
from sway.suite.items.thinking import split_thinking
from sway.suite.items.turns import names_a_role
from sway.suite.problems import located

RECORDED = ("output", "base_output", "stopped", "base_stopped", "score")
_ANSWERS = ("completion", "answer", "response", "target")
_FINISH_REASONS = {
    **dict.fromkeys(("finish_reason", "done_reason", "stop_reason"), "stopped"),
    **dict.fromkeys(("finishreason", "stopreason"), "stopped"),  # Gemini's and Bedrock's
    "base_finish_reason": "base_stopped",
}
"""The first that a row has counts: beside `finish_reason`, vLLM's `stop_reason` is a stop text."""


def _passages(given: Any) -> Any:
    """Retrieved passages come as a list, and a table or a record as data."""
    if isinstance(given, list) and all(isinstance(one, str) for one in given):
        return "\n\n".join(given)
    return json.dumps(given, ensure_ascii=False) if isinstance(given, dict | list) else given


@dataclass(frozen=True)
class Target:
    """What one item counts as right."""

    references: tuple[str, ...]
    """The best score counts."""
    tools: tuple[dict[str, Any], ...] = ()
    """The item's tool definitions, in OpenAI's wrapper or bare."""
    calls: bool = False
    """Each reference is the JSON text of a list of {"name": ..., "arguments": {...}}."""
    choices: tuple[str, ...] = ()
    """The item's own options, if it lists them."""
    choice_labels: tuple[str, ...] = ()
    """What its file calls them, if not by their letters."""


class Question(Item):
    """An item to answer. Its prompt is all that comes before its last answer."""

    aliases: ClassVar[dict[str, str]] = {
        **{alias: name for alias, name in Item.aliases.items() if alias != "output"},
        **dict.fromkeys(("reference", "answers", "expected"), "references"),
        "options": "choices",
        **dict.fromkeys(("contexts", "retrieved_contexts", "retrieval_context"), "context"),
        **{name: name for name in _FINISH_REASONS},
    }
    other_columns: ClassVar[str | None] = "metadata"
    blank_is_a_value: ClassVar[frozenset[str]] = frozenset({"output", "base_output"})

    references: Annotated[list[Text], FromJson] | None = None
    """Right answers, besides the item's own last answer. The best match counts."""
    choices: Annotated[list[Text], FromJson] | None = None
    """The options of a multiple-choice question, in the order of their letters."""
    choice_labels: Annotated[list[Text], FromJson] | None = None
    """Other names for the options, such as 1 to 4, by which an answer may also give one."""
    context: Annotated[Text, BeforeValidator(_passages)] | None = None
    """For `match: grounded`: what an answer may rest on. It is not added to the prompt."""
    database: Text | list[Any] | dict[str, Any] | None = None
    """For `match: sql`: a SQLite file or script, beside the items' file or the suite."""
    tests: Text | list[Any] | dict[str, Any] | None = None
    """For `match: code`: a Python script, or a list of statements, that a right answer passes."""
    metadata: dict[str, Any] | None = None
    """Anything else that a scorer should see. A file's other columns are put here."""
    output: Text | None = None
    """What the fine-tune answered. It is judged if the suite names no fine-tune."""
    base_output: Text | None = None
    """What the base answered."""
    stopped: bool | None = None
    """Whether `output` ended by itself, and not at a limit on its length. Unset: it did."""
    base_stopped: bool | None = None
    """The same for `base_output`."""
    score: float | None = None
    """What sway gave `output` when it saved it. It is worked out afresh."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        if logs.unwrap(record, note):
            note("some requests failed, and have their error as their answer")
        answer_keys.to_references(record)
        for name in filter(record.__contains__, _ANSWERS):
            if _are_texts(record[name]):
                record["references"] = record.pop(name)
            elif _is_data(record[name]):
                record[name] = json.dumps(record[name], ensure_ascii=False)
        for column, field in _FINISH_REASONS.items():
            if column in record:
                record.setdefault(field, is_natural_end(record.pop(column)))
        record = super().adapt(record, mapped, note)
        programs.tests(record)
        if "references" in record:
            given = record["references"]
            listed = unpack(given) if _are_texts(unpack(given)) else given
            record["references"] = list(
                map(_text, listed if isinstance(listed, list) else [listed])
            )
        return record | {name: _written(record[name]) for name in RECORDED[:2] if name in record}

    def content(self) -> str:
        """Without what was recorded, so that two models' answers to it can be paired."""
        labels = {"id", "topic", "group", "metadata", "context", "database", "tests"}
        return self.model_dump_json(exclude={*labels, *RECORDED}, exclude_none=True)

    @cached_property
    def _parts(self) -> tuple[str | list[Message], Message | None]:
        """The prompt, and the last answer. A chat that ends with the user's turn has none."""
        given = self.messages or self.prompt or self.text or ""
        if not (self.messages or isinstance(self.completion, list)):
            said = self.completion
            return given, Message(role="assistant", content=said) if said else None
        turns, scored = self.as_chat()
        if turns[-1].role == "user" or not scored or not scored[-1]:
            return turns, None
        return turns[: scored[-1]], turns[scored[-1]]

    def changed(self, **fields: Any) -> Self:
        """A copy that, unlike `model_copy`'s, has forgotten what it had worked out."""
        own = {name: getattr(self, name) for name in type(self).model_fields}
        return cast(Self, self.model_construct(**own | fields))

    @property
    def ends_a_chat(self) -> bool:
        """Whether its right answer is a turn among messages, and no text beside a prompt."""
        return self._parts[1] is not None and not isinstance(self.completion, str)

    @property
    def turn(self) -> int:
        """Which of the assistant's turns it asks for, counted from 1."""
        return 1 + sum(turn.role == "assistant" for turn in self.conversation)

    @property
    def asked(self) -> Item:
        """What the model is given."""
        return self._as_item(prompt=self._parts[0])

    def answered(self, otherwise: str) -> Item:
        """The item with its first right answer, for scoring."""
        if self._parts[1]:
            return self._as_item(
                prompt=self.prompt, completion=self.completion, messages=self.messages
            )
        return self._as_item(prompt=self._parts[0], completion=(self.references or [otherwise])[0])

    def _as_item(self, **content: Any) -> Item:
        kept = ("id", "topic", "group", "tools", "chat_template_kwargs")
        return Item.model_construct(**{name: getattr(self, name) for name in kept}, **content)

    @property
    def conversation(self) -> list[Message]:
        """What the model is given, as turns."""
        prompt = self._parts[0]
        return [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt

    @property
    def columns(self) -> dict[str, Any]:
        """Its fields that are set, and its file's other columns, without any model's answers."""
        own = {name: value for name, value in self if value is not None and name not in RECORDED}
        return {**own.pop("metadata", {}), **own}

    @property
    def question(self) -> str:
        """The last thing that the model was told, for display."""
        prompt = self._parts[0]
        return prompt if isinstance(prompt, str) else prompt[-1].plain

    @property
    def written_answers(self) -> list[str]:
        """The right answers as the model would write them, thinking included."""
        last = self._parts[1]
        own = [] if last is None else [last.reasoning + last.content + _calls(last)]
        return own + (self.references or [])

    @cached_property
    def target(self) -> Target:
        last = self._parts[1]
        calls = _calls(last) if last else ""
        texts = ([calls or last.content] if last else []) + (self.references or [])
        return Target(
            references=tuple(map(as_reference, texts)),
            tools=tuple(self.tools or ()),
            calls=bool(calls),
            choices=tuple(self.choices or ()),
            choice_labels=tuple(self.choice_labels or ()),
        )


Asked = TypeVar("Asked", bound=Question)


def as_reference(text: str) -> str:
    return without_end_tokens(split_thinking(text, False)[0]).strip()


def _calls(turn: Message) -> str:
    return json.dumps(turn.calls, ensure_ascii=False) if turn.calls else ""


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(one, str) for one in value)


def _is_data(value: Any) -> bool:
    """A JSON answer written as it is, and not as text or as a chat's turns."""
    parts = value if isinstance(value, list) else [value]
    turns = any(isinstance(one, dict) and one.keys() & {"role", "from"} for one in parts)
    return isinstance(value, dict | list) and not turns


def _text(value: Any) -> Any:
    """An API's message stands for its calls or its words."""
    if isinstance(value, dict) and value.get("role") == "assistant":
        turn = Message.model_validate(value)
        return _calls(turn) or turn.content
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def _written(value: Any) -> Any:
    """What a model wrote. A trace stays a list of messages, as JSON."""
    return _text(logs.with_bad_calls_as_text(value) if names_a_role(value) else value)


def is_recorded(items: Items[Question]) -> bool:
    return any(getattr(item, name) is not None for item in items for name in RECORDED[:4])


def with_outputs_as_answers(items: Items[Question]) -> Items[Question]:
    """Training files such as Alpaca's call the right answer `output`. So it is taken as that
    where there is no other, and nothing else was recorded."""
    others = (
        item.target.references or item.base_output or item.stopped is not None for item in items
    )
    if not is_recorded(items) or any(others):
        return items
    rows = [
        Question.model_construct(
            **{**dict(item.asked), "completion": item.output},
            choices=item.choices,
            choice_labels=item.choice_labels,
            database=item.database,
            tests=item.tests,
            context=item.context,
            metadata=item.metadata,
        )
        for item in items
    ]
    return Items(rows, items.places, items.meta)


def with_databases_found(items: Items[Question], context: LoadContext) -> Items[Question]:
    """Each by its whole path. One that is no file is left for the scorer that needs it."""
    files = [key[0] for key, loaded in context.loaded.items() if loaded is items]
    folders = [*(Path(file).parent for file in files), context.folder]
    found = {}
    for name in {item.database for item in items if isinstance(item.database, str)}:
        places = (folder / os.path.expanduser(name) for folder in folders)  # noqa: PTH111
        if path := next(filter(os.path.isfile, places), None):
            found[name] = {"database": str(path.absolute())}
    if not found:
        return items
    rows = [item.model_copy(update=found.get(str(item.database))) for item in items]
    return Items(rows, items.places, items.meta)


def _key(item: Question) -> str:
    """Its right answer, if it has just one, which is no turn of a chat."""
    given = [one for one in (item.completion, *(item.references or ())) if one is not None]
    return as_reference(given[0]) if len(given) == 1 and isinstance(given[0], str) else ""


def with_options_lettered(items: Items[Asked], context: LoadContext) -> Items[Asked]:
    """Indexes become letters, and prompts that lack their options get them."""
    listed = {
        row: multiple_choice.Choices(
            place,
            item.prompt if isinstance(item.prompt, str) else None,
            item.choices,
            _key(item),
            item.completion is None,
        )
        for row, (item, place) in enumerate(zip(items, items.places, strict=True))
        if item.choices
    }
    if not listed:
        return items
    source, rows = re.sub(r":\d+$", "", items.places[0]), list(items)
    updates = multiple_choice.settle(
        list(listed.values()), lambda text: context.note(f"{source}: {text}.")
    )
    for row, update in zip(listed, updates, strict=True):
        rows[row] = rows[row].changed(**update)
    return Items(rows, items.places, items.meta)


def _settled(items: Items[Question], info: ValidationInfo) -> Items[Question]:
    context = LoadContext.of(info)
    items = with_databases_found(items, context)
    if context.has_fine_tune:
        items = with_outputs_as_answers(items)
    with located():
        return with_options_lettered(items, context)


Questions = Annotated[Items[Question], AfterValidator(_settled)]
