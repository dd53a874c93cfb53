"""Fields that a hosted API refuses, and how a request does without them."""

import re
from typing import Any

from sway.models.engines.client import Rejected

_UNSUPPORTED = re.compile(
    r"unsupported|(not|n't) support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed)"
    r"|cannot both|deprecated|too long",
    re.IGNORECASE,
)
_DISPENSABLE = (
    "seed", "frequency_penalty", "presence_penalty", "top_p", "temperature", "stop", "max_tokens",
    "reasoning_effort", "chat_template_kwargs",
)  # fmt: skip
"""The least needed first, since a server may name two of which it takes either."""
_OTHER_NAMES = {"max_tokens": "max_completion_tokens"}


def refused_field(error: Rejected, sent: dict[str, Any]) -> str | None:
    """A field that the server says it does not take, if the request means the same without it."""
    if error.too_long or not _UNSUPPORTED.search(error.said):
        return None
    for name in _DISPENSABLE:
        named = re.search(rf"\b{name.replace('_', '_?')}\b", error.said, re.IGNORECASE)
        if named and name in sent and _can_go(name, sent):
            return name
    return None


def without(refused: set[str], body: dict[str, Any]) -> dict[str, Any]:
    """Those that this body cannot spare stay in it, and so are refused in the server's words."""
    body = dict(body)
    for name in _DISPENSABLE:
        if name in refused and name in body and _can_go(name, body):
            value = body.pop(name)
            if name in _OTHER_NAMES:
                body[_OTHER_NAMES[name]] = value
    return body


def _can_go(name: str, body: dict[str, Any]) -> bool:
    """A setting of the user's cannot. Stop texts can, since sway also cuts answers at them."""
    if name == "temperature":
        return body[name] in (0, 1)
    if name == "top_p":
        return bool(body[name] == 1)
    if name == "reasoning_effort":
        return "chat_template_kwargs" in body
    if name == "chat_template_kwargs":
        return set(body[name]) == {"reasoning_effort"} and "reasoning_effort" in body
    return True
