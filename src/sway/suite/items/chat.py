"""The normal form of a chat: messages, tools, and the template's variables."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from sway.errors import quoted
from sway.suite.items.turns import (
    LOSS_KEYS,
    Turn,
    is_chat,
    loss_of,
    names_a_role,
    normal_turn,
    normal_turns,
)
from sway.suite.items.values import Text, as_number, as_text, typed, unpack
from sway.suite.yaml_tree import Bare

Span = tuple[int, int]
"""Characters from a start up to an end, as in a slice."""

_DETAIL_KEYS = ("train_detail", "training_detail")
_ANY_ROLE_KEYS = ("loss_weight", "train", "training")
"""OpenAI and ms-swift train on no one but the assistant, whatever a turn says."""
_YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_NO_VARIABLES = frozenset({
    "add_generation_prompt", "chat_template", "continue_final_message", "conversation",
    "conversations", "max_length", "messages", "padding", "return_assistant_tokens_mask",
    "return_dict", "return_tensors", "sanitize_control_tokens", "self", "strftime_now", "tokenize",
    "tokenizer_kwargs", "tools", "truncation",
})  # fmt: skip


class Message(BaseModel):
    """One turn of a chat. Other keys, such as `tool_calls`, reach the chat template."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    role: str
    content: Text = ""

    @model_validator(mode="before")
    @classmethod
    def _normal_form(cls, turn: Any) -> Any:
        return normal_turn(turn) if isinstance(turn, dict) else turn

    @model_validator(mode="after")
    def _detail_is_readable(self) -> Self:
        self.trained_parts  # noqa: B018 - raises if it is not
        return self

    @property
    def calls(self) -> list[dict[str, Any]]:
        """The `name` and `arguments` of each tool call."""
        return [call["function"] for call in self._extra.get("tool_calls", [])]

    @property
    def plain(self) -> str:
        """Its words and its calls, for display and for telling items apart."""
        calls = (f"{call['name']}({call['arguments']})" for call in self.calls)
        return " ".join(filter(None, [self.content, *calls]))

    @property
    def reasoning(self) -> str:
        """Under any of the names that transformers knows."""
        found = (self._extra.get(key) for key in ("reasoning_content", "thinking", "reasoning"))
        return next((words for words in found if isinstance(words, str)), "")

    @property
    def trained(self) -> bool:
        """Whether the turn had a part in the loss. The others are only context."""
        mine = self.role == "assistant"
        if (said := loss_of(self._extra, LOSS_KEYS if mine else _ANY_ROLE_KEYS)) is False:
            return False
        parts = self.trained_parts
        return bool(said or mine) if parts is None else bool(parts or (said and self.calls))

    @property
    def trained_parts(self) -> list[Span] | None:
        """Where in `content` the loss was, if the turn says."""
        detail = next(filter(None, map(self._extra.get, _DETAIL_KEYS)), None)
        return None if detail is None else trained_spans(detail, len(self.content))

    def for_template(self) -> Turn:
        """Without what is meant for the trainer, or an empty list that would look like a call."""
        turn = {"role": self.role, "content": self.content, **self._extra}
        hidden = (*LOSS_KEYS, *_DETAIL_KEYS, *(() if self.calls else ("tool_calls",)))
        return {key: value for key, value in turn.items() if key not in hidden}

    @property
    def _extra(self) -> Turn:
        return self.model_extra or {}


def trained_spans(detail: Any, length: int) -> list[Span]:
    """Axolotl's `train_detail`, whose end offsets are inclusive."""
    spans = []
    for part in detail if is_chat(detail) else [{}]:
        begin, end = (as_number(part.get(key)) for key in ("begin_offset", "end_offset"))
        if begin is None or end is None or not 0 <= begin <= min(end, length):
            raise ValueError(
                '"train_detail" must list a "begin_offset", an "end_offset" and "train" for '
                "parts of the text. Correct it."
            )
        if loss_of(part) is not False:
            spans.append((int(begin), int(min(end + 1, length))))
    return spans


def as_turns(value: Any) -> Any:
    """A chat or a lone message as a list of turns in normal form. Text stays as it is."""
    unpacked = unpack(value)
    turns = [unpacked] if names_a_role(unpacked) else unpacked
    if is_chat(turns) and (not isinstance(value, str) or all(map(names_a_role, turns))):
        # Text may well be JSON, such as [{"role": "admin"}] or [{"from": 1, "value": 2}].
        if isinstance(value, str) and not all(map(_is_message, turns)):
            return value
        return normal_turns(turns)
    return value


def _is_message(turn: Turn) -> bool:
    try:
        return bool(normal_turn(turn))
    except ValueError:
        return "role" in turn and "content" in turn


def _text_or_messages(value: Any) -> Any:
    """Choose the branch here, so that an error speaks of one branch only."""
    if isinstance(value, list) and value and all(isinstance(turn, Message) for turn in value):
        return value
    if is_chat(turns := as_turns(value)):
        return [Message.model_validate(turn) for turn in turns]
    if isinstance(value, list | dict):
        raise ValueError("it must be text, or a list of messages with a role and content.")
    return as_text(value)


def _tool_list(value: Any) -> Any:
    tools = unpack(typed(value), "[{")
    tools = [tools] if isinstance(tools, dict) else tools
    return [unpack(tool, "{") for tool in tools] if isinstance(tools, list) else tools


def as_function_tools(value: Any) -> Any:
    """Bare function schemas, wrapped as transformers documents them."""
    if not is_chat(tools := _tool_list(value)):
        return tools
    return [
        tool if "function" in tool or "type" in tool else {"type": "function", "function": tool}
        for tool in tools
    ]


def _template_variables(value: Any) -> Any:
    if not isinstance(variables := unpack(value, "{"), dict):
        return variables
    if refused := variables.keys() & _NO_VARIABLES:
        raise ValueError(f"{quoted(min(refused))} is no variable of a template. Remove it.")
    return {
        name: _YAML_BOOLEANS.get(v.lower(), typed(v)) if isinstance(v, Bare) else typed(v)
        for name, v in variables.items()
    }


Messages = Annotated[list[Message], Field(min_length=1), BeforeValidator(normal_turns)]
TextOrMessages = Annotated[str | list[Message], BeforeValidator(_text_or_messages)]
Tools = Annotated[list[dict[str, Any]], BeforeValidator(_tool_list)]
TemplateVariables = Annotated[dict[str, Any], BeforeValidator(_template_variables)]
