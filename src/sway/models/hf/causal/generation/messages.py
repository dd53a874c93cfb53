"""Which special tokens belong to an answer, and the model's own parsing of one."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sway.models.hf import versions

_MARKER = re.compile(
    r"think|thought|tool|function|channel|python_tag|action|call|(?<![a-z])args?(?![a-z])|escape"
    r"|invoke|param|dsml|\|(message|constrain|start|\")\|",
    re.IGNORECASE,
)
"""Special tokens that stay in the text, since they frame its thinking or its tool calls."""
_THINKING_KEYS = ("reasoning_content", "thinking", "reasoning")


def is_marker(token: str) -> bool:
    return _MARKER.search(token) is not None


def hidden_tokens(special: Mapping[str, int]) -> dict[str, int]:
    """Those that are left out of the text."""
    shown = set(filter(is_marker, special))
    if "<|channel|>" in special:  # there it ends one message of several, and elsewhere the turn
        shown.add("<|end|>")
    return {text: token for text, token in special.items() if text not in shown}


def parsed_message(
    tokenizer: Any,
    prompt: Sequence[int],
    written: Sequence[int],
    tools: list[dict[str, Any]] | None,
    hidden: Sequence[str],
) -> str:
    """The JSON of its `thinking`, `content` and `calls`. Empty if the parser cannot read it."""
    try:
        message = versions.parse_response(tokenizer, list(written), list(prompt), tools)
        calls = [call.get("function", call) for call in message.get("tool_calls") or ()]
        calls = [{"name": call["name"], "arguments": call.get("arguments", {})} for call in calls]
        thinking = next(filter(None, map(message.get, _THINKING_KEYS)), "")
        content = message.get("content") or ""
        for token in hidden:
            thinking, content = thinking.replace(token, ""), content.replace(token, "")
        return json.dumps({"thinking": thinking.strip(), "content": content, "calls": calls})
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, ImportError):
        return ""  # a malformed answer, which is then judged as it was written
