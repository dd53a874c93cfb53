"""What one item is: a row of a probe's data."""

from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, model_validator

from sway.suite.items import layouts
from sway.suite.items.chat import (
    Message,
    Messages,
    Span,
    TemplateVariables,
    TextOrMessages,
    Tools,
    trained_spans,
)
from sway.suite.items.readers.base import Record
from sway.suite.items.readers.topics import is_by_topic, records_by_topic
from sway.suite.items.values import FromJson, Label, Text, unpack

__all__ = ["FromJson", "Item", "Label", "Message", "Row", "Text", "TextOrMessages", "unpack"]


class Row(BaseModel):
    """The fields that any item may have. A probe with its own kind of item subclasses this."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    from_string: ClassVar[str | None] = None
    """The field that an item written as a bare string fills, if it may be written so."""
    aliases: ClassVar[dict[str, str]] = {}
    """Other names for columns, in well-known layouts, and the field that each means."""
    other_columns: ClassVar[str | None] = None
    """The field that keeps a file's other columns, if they are kept."""
    blank_is_a_value: ClassVar[frozenset[str]] = frozenset()
    """Columns in which an empty cell is an empty text. In others, it is as if there were none."""
    can_be_sampled: ClassVar[bool] = True
    """False where the rows make one table, and none can be spared."""

    id: Label | None = None
    """Names the item in reports, and pairs it between runs. Unique."""
    topic: Label | None = None
    """What the item is about."""
    group: Label | None = None
    """Items that are not independent, such as paraphrases, share a group and count as one."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        """Bring a record into this row's layout. `mapped` are the fields set by `columns`.

        Raises `LeftOut` for a record that is sound but is not to be scored.
        """
        for alias, name in cls.aliases.items():
            if alias in record and name not in record:
                record[name] = record.pop(alias)
        return record

    @classmethod
    def from_mapping(cls, document: dict[str, Any], source: str) -> Iterable[Record] | None:
        """The records of a mapping whose keys are data, such as topics; None if they are not."""
        columns = {*cls.model_fields, *cls.aliases}
        by_topic = cls.from_string == "text" and is_by_topic(document, columns)
        return records_by_topic(document, source) if by_topic else None

    def content(self) -> str:
        """What the item says, apart from how it is labelled."""
        empty = () if getattr(self, "chat_template_kwargs", None) else ("chat_template_kwargs",)
        return self.model_dump_json(exclude={"id", "topic", "group", *empty}, exclude_none=True)

    @property
    def plain(self) -> str:
        """The row's words, for display."""
        return str(getattr(self, "text", None) or getattr(self, "prompt", None) or "")

    def gist(self) -> str:
        """Equal for rows that say the same."""
        return self.content()


class ChatRow(Row):
    """A row from which a probe makes several items, which share these fields."""

    tools: Tools | None = None
    """Tool definitions for the chat template."""
    chat_template_kwargs: TemplateVariables | None = None
    """Variables for the chat template, such as `enable_thinking`. They override the model's."""


class Item(Row):
    """Something for a language model to read: `text`, `prompt` and `completion`, or `messages`."""

    from_string: ClassVar[str | None] = "text"
    aliases: ClassVar[dict[str, str]] = {
        "conversations": "messages",
        "conversation": "messages",
        "instruction": "prompt",
        "question": "prompt",
        "input": "prompt",
        "output": "completion",
        "answer": "completion",
        "response": "completion",
        "target": "completion",
        "system_prompt": "system",
        **{name: name for name in layouts.COLUMNS},
    }

    text: Text | None = None
    """Plain text."""
    text_pair: Text | None = None
    """A second text, for a classifier or a sentence encoder that reads pairs."""
    prompt: TextOrMessages | None = None
    """What the model is given: text or messages."""
    completion: TextOrMessages | None = None
    """What follows the prompt. Text is joined to it exactly as written."""
    messages: Messages | None = None
    """A chat, sent through the chat template."""
    tools: Tools | None = None
    """Tool definitions for the chat template."""
    chat_template_kwargs: TemplateVariables | None = None
    """Variables for the chat template, such as `enable_thinking`. They override the model's."""
    train_detail: Annotated[list[dict[str, Any]], FromJson] | None = None
    """Which characters of `text` were trained on: `begin_offset`, `end_offset` and `train`."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        source = layouts.Source(mapped, note)
        layouts.before_aliases(record, source)
        record = super().adapt(record, mapped, note)
        layouts.to_item(record, source)
        if isinstance(text := record.get("text"), str) and (text[-1:] == " " or "\xa0" in text):
            note("some texts end in a space or hold a no-break space; they are scored as written")
        return record

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.completion is not None and self.prompt is None:
            raise ValueError('it has a "completion" but no "prompt". Add one, or use "text".')
        if self.text is None and self.prompt is None and self.messages is None:
            raise ValueError('it has no "text", "prompt" or "messages". Fill it in or remove it.')
        if self.train_detail is not None and not (self.text and self.trained_parts):
            raise ValueError('"train_detail" marks no part of a "text" as trained. Correct it.')
        return self

    @property
    def trained_parts(self) -> list[Span]:
        """Where the loss was in the plain text, if not in all of it."""
        if self.train_detail:
            return trained_spans(self.train_detail, len(self.text or ""))
        if isinstance(self.prompt, str) and isinstance(self.completion, str) and self.completion:
            return [(len(self.prompt), len(self.prompt + self.completion))]
        return []

    @property
    def is_chat(self) -> bool:
        """Whether it holds anything that only a chat template can render."""
        parts = (self.prompt, self.completion, self.messages)
        extras = bool(self.tools) or self.chat_template_kwargs is not None
        return extras or any(isinstance(part, list) for part in parts)

    def as_chat(self) -> tuple[list[Message], list[int]]:
        """Its turns, and the indices of those that are scored."""
        given = _messages(self.messages or self.prompt or self.text or "", "user")
        turns = given + _messages(self.completion or [], "assistant")
        first = 0 if self.messages else len(given)
        return turns, [index for index in range(first, len(turns)) if turns[index].trained]

    @property
    def has_answer(self) -> bool:
        """Whether it has anything whose likelihood could be scored, beyond a prompt."""
        turns = self.messages or (self.completion if isinstance(self.completion, list) else [])
        said = self.text or isinstance(self.completion, str)
        return bool(said or any(turn.trained for turn in turns))

    def gist(self) -> str:
        return "".join(self.plain.casefold().split())

    @property
    def plain(self) -> str:
        """The item's words, without roles or system prompts: for embedding and for display."""
        parts = [self.text, self.prompt, self.text_pair, self.completion, self.messages]
        turns = [
            turn for part in parts for turn in ([part] if isinstance(part, str) else part or [])
        ]
        return "\n".join(
            turn if isinstance(turn, str) else turn.plain
            for turn in turns
            if isinstance(turn, str) or turn.role not in ("system", "developer")
        )


def _messages(content: str | list[Message], role: str) -> list[Message]:
    return [Message(role=role, content=content)] if isinstance(content, str) else list(content)
