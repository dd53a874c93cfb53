"""What every OpenAI-compatible server can do, and what some can do besides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from sway.models.engines.client import Client
from sway.models.requests import Generate
from sway.suite.items.chat import as_function_tools
from sway.suite.items.finish_reasons import is_at_a_limit, is_natural_end
from sway.suite.items.rows import Message

_SPECIAL_TOKENS = 4
"""At most so many of an answer's tokens, such as its end, are expected to leave no text."""

Scored = tuple[float, bool]
"""A token's log-probability, and whether it was the likeliest."""


@dataclass(frozen=True)
class Chat:
    turns: Sequence[Message]
    tools: Any
    variables: dict[str, Any]

    @property
    def body(self) -> dict[str, Any]:
        return {
            "messages": _wire_format(self.turns),
            **({"tools": as_function_tools(self.tools)} if self.tools else {}),
            **({"chat_template_kwargs": self.variables} if self.variables else {}),
        }


Prompt = Chat | str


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


@dataclass(frozen=True)
class Reply:
    text: str
    stopped: bool
    prompt_tokens: int | None
    new_tokens: int | None
    pieces: list[tuple[str, float]]
    """If they were asked for: each token's text and log-probability."""
    ids: list[int | None]
    """Those tokens' ids, if the server gives them."""


class Server:
    samplers: ClassVar[dict[str, Any]] = {}
    """The server's own sampling fields, at the values that turn them off."""
    context: int | None = None
    precision: str | None = None
    has_chat_template = True

    def __init__(self, client: Client, model: str, listed: dict[str, Any], slots: int) -> None:
        """`listed` is the model's entry in /v1/models."""
        self.client, self.model, self.slots = client, model, slots

    def sampling(self, temperature: float = 0.0, top_p: float = 1.0) -> dict[str, Any]:
        """Every field, since servers have defaults of their own."""
        plain = {"frequency_penalty": 0, "presence_penalty": 0, **self.samplers}
        return {"model": self.model, "temperature": temperature, "top_p": top_p, **plain}

    def count_tokens(self, text: str) -> int:
        """Errs on the high side."""
        return -(-len(text.encode()) // 2)

    def write(
        self, prompt: Prompt, request: Generate, budget: int, seed: int, *, log_probs: bool
    ) -> Reply:
        body = self.sampling(request.temperature, request.top_p)
        body |= {"max_tokens": budget, "seed": seed, "stream": False}
        body |= {"stop": list(request.stop)} if request.stop else {}
        if isinstance(prompt, Chat):
            route = "chat/completions"
            body |= prompt.body | ({"logprobs": True, "top_logprobs": 1} if log_probs else {})
        else:
            route = "completions"
            body |= {"prompt": prompt} | ({"logprobs": 1} if log_probs else {})
        reply = self.client.call(route, body)
        (choice,), usage = reply["choices"], reply.get("usage") or {}
        finish = "length" if is_at_a_limit(choice["finish_reason"]) else choice["finish_reason"]
        if finish != "length" and not is_natural_end(finish):
            raise ConnectionError(
                f'{self.client.name} broke off an answer, with the reason "{finish}". Run again'
            )
        text = choice["text"] if isinstance(prompt, str) else as_written(choice["message"], finish)
        found = choice.get("logprobs") or {}
        pieces = [(one["token"], one["logprob"]) for one in found.get("content") or ()]
        pieces += zip(found.get("tokens") or (), found.get("token_logprobs") or (), strict=True)
        ids = [one.get("id") for one in found.get("content") or ()]
        hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
        unseen = hidden + max(map(len, request.stop), default=0) + _SPECIAL_TOKENS
        if text and len(text.encode()) + unseen < (counts[1] or 0) and finish != "length":
            raise ConnectionError(
                f"{self.client.name} sent {len(text)} characters for {counts[1]} tokens, so a part "
                "of the answer is missing. Check the server's log, and run again"
            )
        return Reply(text or "", finish != "length", *counts, pieces, ids)


def as_written(message: dict[str, Any], finish: str) -> str:
    """Servers take thinking and tool calls out of the text. This puts them back."""
    text: str = message.get("content") or ""
    if calls := [call["function"] for call in message.get("tool_calls") or ()]:
        text += "".join(
            f'<tool_call>{{"name": {json.dumps(c["name"])}, "arguments": {c["arguments"] or {}}}}'
            "</tool_call>"
            for c in calls
        )
    if thinking := message.get("reasoning_content") or message.get("reasoning"):
        cut_off = finish == "length" and not text
        return f"<think>{thinking}" if cut_off else f"<think>{thinking}</think>{text}"
    return text


class ScoringServer(Server, ABC):
    """One that shows its token ids, and can score given ones."""

    def __init__(self, client: Client, model: str, listed: dict[str, Any], slots: int) -> None:
        super().__init__(client, model, listed, slots)
        self.piece = cache(lambda token: self.decode([token]))

    @abstractmethod
    def tokenize(self, prompt: Prompt, *, reply: bool = True) -> list[int]:
        """As the model reads it. `reply` ends a chat with the opening of the assistant's turn."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def score(self, ids: list[int], start: int) -> list[Scored]:
        """Each token from `start` on."""

    def remember(self, prompt: list[int], reply: Reply) -> None:
        """A greedy answer's log-probabilities, which may save scoring the same tokens."""

    def count_tokens(self, text: str) -> int:
        return len(self.tokenize(text))

    def stops_on(self, token: int, prompt: list[int]) -> bool:
        """No server lists its stop tokens, so it is made to write this one."""
        forced = {"prompt": prompt, "max_tokens": 2, "logit_bias": {str(token): 100}}
        reply = self.client.call("completions", self.sampling() | forced)
        return bool(reply["choices"][0]["finish_reason"] == "stop")
