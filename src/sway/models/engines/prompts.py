"""Items as an engine is given them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sway.suite.items import Item
from sway.suite.items.chat import as_function_tools
from sway.suite.items.rows import Message
from sway.suite.models import LoadOptions

_EFFORTS = ("low", "medium", "high")
"""Those that every server with a field for it accepts there."""


@dataclass(frozen=True)
class Chat:
    turns: Sequence[Message]
    tools: Any
    variables: dict[str, Any]

    @classmethod
    def asking(cls, question: str, variables: dict[str, Any]) -> "Chat":
        return cls([Message(role="user", content=question)], None, variables)

    @property
    def body(self) -> dict[str, Any]:
        """Hosted APIs, and vLLM for gpt-oss, read `reasoning_effort` only at the top level."""
        effort = self.variables.get("reasoning_effort")
        return {
            "messages": _wire_format(self.turns),
            **({"tools": as_function_tools(self.tools)} if self.tools else {}),
            **({"chat_template_kwargs": self.variables} if self.variables else {}),
            **({"reasoning_effort": effort} if effort in _EFFORTS else {}),
        }


Prompt = Chat | str


def body_of(prompt: Prompt | list[int]) -> dict[str, Any]:
    return prompt.body if isinstance(prompt, Chat) else {"prompt": prompt}


def prompt_of(item: Item, options: LoadOptions) -> Prompt:
    """The whole item, its answers included."""
    if item.is_chat or options.chat_template:
        variables = options.chat_template_kwargs | (item.chat_template_kwargs or {})
        return Chat(item.as_chat()[0], item.tools, variables)
    return "".join(p for p in (item.text, item.prompt, item.completion) if isinstance(p, str))


def _wire_format(turns: Sequence[Message]) -> list[dict[str, Any]]:
    """The API wants arguments as JSON text, and an id that ties each result to its call."""
    messages, open_calls = [], []
    for index, turn in enumerate(turns):
        message = turn.for_template()
        if turn.calls:
            message["tool_calls"] = [
                {
                    "id": call.get("id") or f"c{index:04}n{n:03}",  # Mistral's have 9 characters
                    "type": "function",
                    "function": {
                        "name": call["function"]["name"],
                        "arguments": json.dumps(call["function"]["arguments"], ensure_ascii=False),
                    },
                }
                for n, call in enumerate(message["tool_calls"])
            ]
            open_calls = [call["id"] for call in message["tool_calls"]]
        elif turn.role == "tool" and open_calls:
            message.setdefault("tool_call_id", open_calls.pop(0))
        messages.append(message)
    return messages
