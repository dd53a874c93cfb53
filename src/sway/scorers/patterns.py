"""Regular expressions from a suite, which must not be able to hang a run."""

import math
import re
from functools import lru_cache
from typing import Any

from sway.errors import InputError, first_line, quoted

TIMEOUT = 2.0  # seconds, for one pattern on one text
MAX_LENGTH = 20_000
MAX_UNROLLED = 200_000

_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]\\])*\]|\{(\d+)(?:,\d*)?\}|.", re.DOTALL)
_HIDES_BRACKETS = re.compile(r"\(\?(?:#|[a-zA-Z01]*(?:x|V1))")


def _unrolled(pattern: str) -> int:
    """About how large the pattern compiles: each required repeat is a copy, with no timeout."""
    if _HIDES_BRACKETS.search(pattern):  # comments or nested sets: assume that all repeats nest
        counts = re.findall(r"\{(\d{1,12})", re.sub(r"(?<=[{\d])(?:\s|#[^\n]*\n)+", "", pattern))
        copies: int = math.prod(int(n) + 1 for n in counts) << len(re.findall(r"\)\s*\+", pattern))
        return copies + len(pattern)
    sizes, last = [0], 0
    for piece in _PIECE.finditer(pattern):
        if piece[0] == "(":
            sizes.append(0)
            last = 0
        elif piece[0] == "+" or piece[1]:
            added = last * int((piece[1] or "1").lstrip("0")[:12] or "0")
            sizes[-1] += added
            last += added
        else:
            last = sizes.pop() + 1 if piece[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
        if sizes[-1] > MAX_UNROLLED:
            break
    return sum(sizes)


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str) -> Any:
    """Raises ValueError, with the cause and the fix."""
    import regex

    if len(pattern) > MAX_LENGTH or _unrolled(pattern) > MAX_UNROLLED:
        raise ValueError(
            f"the regex {quoted(pattern)} is too large to compile. "
            "Shorten it, or use * in place of large counts such as {1000}."
        )
    try:
        return regex.compile(pattern)
    except Exception as error:  # not only regex.error: deep nesting, clashing flags
        raise ValueError(
            f"the regex {quoted(pattern)} is not valid: {first_line(error)}. "
            "Put a backslash before any of ()[]{}*+?. that is meant literally."
        ) from error


def matches(pattern: str, text: str, *, whole: bool = False) -> bool:
    """Whether the pattern is found in the text, or with `whole` matches all of it."""
    compiled = compile_pattern(pattern)
    try:
        return (compiled.fullmatch if whole else compiled.search)(text, timeout=TIMEOUT) is not None
    except (TimeoutError, MemoryError):
        raise InputError(
            f"the regex {quoted(pattern)} did not finish within {TIMEOUT:g} s on {quoted(text)}. "
            "Rewrite it without repeats that can match the same text in many ways, as (a|aa)+ does."
        ) from None
