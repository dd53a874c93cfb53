"""Reading a completion in OpenAI's format as the text that the model wrote."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sway.suite.items.finish_reasons import is_at_a_limit, is_natural_end

_THINKING_KEYS = ("reasoning_content", "reasoning")
_UNSEEN_TOKENS, _UNSEEN_WITH_A_PARSER = 6, 16
"""At most so many of an answer's tokens leave no text: its end and an empty thinking block; and
where a server parses thinking, also the headers of gpt-oss's channels."""
_MODELS_OWN_LIMIT = ("model_length", "model_context_window_exceeded")


@dataclass(frozen=True)
class Reply:
    text: str
    stopped: bool
    prompt_tokens: int | None = None
    new_tokens: int | None = None
    pieces: list[tuple[str, float]] = field(default_factory=list)
    """If they were asked for: each token's text and log-probability."""
    ids: list[int | None] = field(default_factory=list)
    """Those tokens' ids, if the server gives them."""
    prompt_end: str = ""
    """The prompt's last words, where the text is to be read as going on from them."""
    withheld: bool = False
    """By a content filter. It is then blank."""
    fills_the_model: bool = False
    """Whether the server says that the model's own context cut it off."""
    lacks_text: bool = False
    """Whether it counts more tokens than its text can account for."""


WITHHELD = Reply("", stopped=True, withheld=True)


def read_reply(reply: dict[str, Any], stops: Sequence[str], name: str) -> Reply:
    (choice,), usage = reply["choices"], reply.get("usage") or {}
    reason = choice["finish_reason"]
    if str(reason).startswith("content_filter"):  # Gemini adds which one
        return WITHHELD
    cut_off = is_at_a_limit(reason)
    if not cut_off and not is_natural_end(reason):
        raise ConnectionError(f'{name} broke off an answer, with the reason "{reason}". Run again')
    message = _flat(choice.get("message") or {"content": choice["text"]})
    asked, shown = usage.get("prompt_tokens"), usage.get("completion_tokens")
    # Some APIs count hidden thinking among the completion's tokens, and others only in the total.
    uncounted = max(0, (usage.get("total_tokens") or 0) - asked - shown) if asked and shown else 0
    hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    whole = as_written(message, cut_off=cut_off)
    unseen = _UNSEEN_WITH_A_PARSER if message.keys() & _THINKING_KEYS else _UNSEEN_TOKENS
    unseen += hidden + max(map(len, stops), default=0)
    lacks_text = not cut_off and len(whole.encode()) + unseen < (shown or 0)
    if (kept := _before_the_first(stops, message["content"])) != message["content"]:
        cut_off = False  # some servers leave the stop text in, and some take none
        whole = as_written(message | {"content": kept}, cut_off=False)
    elif cut_off and not whole and (hidden or uncounted):
        whole = "<think>"
    found = choice.get("logprobs") or {}
    pieces = [(one["token"], one["logprob"]) for one in found.get("content") or ()]
    pieces += zip(found.get("tokens") or (), found.get("token_logprobs") or (), strict=True)
    return Reply(
        whole,
        not cut_off,
        asked,
        shown and shown + uncounted,
        pieces,
        [one.get("id") for one in found.get("content") or ()],
        fills_the_model=reason in _MODELS_OWN_LIMIT,
        lacks_text=lacks_text,
    )


def as_written(message: dict[str, Any], *, cut_off: bool) -> str:
    """Servers take thinking, refusals and tool calls out of the text. This puts them back."""
    message = _flat(message)
    text: str = message["content"] or message.get("refusal") or ""
    for call in (call["function"] for call in message.get("tool_calls") or ()):
        name, arguments = json.dumps(call["name"]), call["arguments"] or {}
        text += f'<tool_call>{{"name": {name}, "arguments": {arguments}}}</tool_call>'
    if thinking := next(filter(None, map(message.get, _THINKING_KEYS)), None):
        return f"<think>{thinking}" if cut_off and not text else f"<think>{thinking}</think>{text}"
    return text


def _flat(message: dict[str, Any]) -> dict[str, Any]:
    """With its content as text. Mistral's reasoning models send parts, some of them thinking."""
    if isinstance(content := message.get("content") or "", str):
        return message | {"content": content}
    thoughts = [one["text"] for part in content for one in part.get("thinking", ())]
    text = "".join(part.get("text", "") for part in content)
    return message | {"content": text, "reasoning": "".join(thoughts)}


def _before_the_first(stops: Sequence[str], text: str) -> str:
    return text[: min((text.find(stop) for stop in stops if stop in text), default=None)]
