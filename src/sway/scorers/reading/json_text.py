"""Strict JSON, and equality of its values."""

import json
import math
from collections.abc import Hashable
from typing import Any, NoReturn

MAX_DEPTH = 100
_SPACE = " \t\r\n"


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _finite(digits: str) -> float:
    if math.isinf(value := float(digits)):
        raise ValueError("a number is too large to read")
    return value


_DECODER = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite)


def parse_json(text: str) -> Any:
    """The value of a text that is JSON and nothing else, or ValueError. Nothing is mended."""
    value, end = read_json(text, len(text) - len(text.lstrip(_SPACE)))
    if text[end:].strip(_SPACE):
        raise json.JSONDecodeError("Text follows the value", text, end)
    return value


def read_json(text: str, start: int) -> tuple[Any, int]:
    """The value that starts there, and where it ends."""
    too_deep = f"it is nested more than {MAX_DEPTH} deep"
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError(too_deep) from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nodes = [node for node in level if isinstance(node, dict | list)]
        if not nodes:
            return value, end
        level = [one for node in nodes for one in (node.values() if type(node) is dict else node)]
    raise ValueError(too_deep)


def is_json_structure(text: str) -> bool:
    """Whether the text is one object or array."""
    try:
        return isinstance(parse_json(text), dict | list)
    except ValueError:
        return False


def canonical(value: Any) -> Hashable:
    """Equal for equal values: key order does not matter, 1 is 1.0, and true is not 1."""
    if isinstance(value, dict):
        return frozenset((key, canonical(one)) for key, one in value.items())
    if isinstance(value, list):
        return ("array", *map(canonical, value))
    return ("boolean", value) if isinstance(value, bool) else ("scalar", value)
