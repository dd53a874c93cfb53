"""A value within a nested column, named as in `response.choices[0].message.content`."""

import re
from collections.abc import Iterable
from typing import Any

from sway.suite.items.readers.base import column_name
from sway.suite.items.values import unpack

_STEP = re.compile(r"[.\[]")
_INDEX = re.compile(r"_?\d+")
"""Tidying a column's name turns the minus of `[-1]` into an underscore."""
_ABSENT = object()


def outer_column(path: str) -> str:
    return _STEP.split(path, 1)[0]


def nested_cells(record: dict[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    """What the record holds at each of the tidied `paths` that is no column of its own."""
    found = {path: _at(record, path) for path in paths if path not in record}
    return {path: value for path, value in found.items() if value is not _ABSENT}


def _at(value: Any, path: str) -> Any:
    """A key may itself hold a dot, so the longest that fits is tried first."""
    value = unpack(value, "[{")
    if isinstance(value, list):
        step, *rest = _STEP.split(path, 1)
        index = step.removesuffix("]")
        if not _INDEX.fullmatch(index) or not -len(value) <= _number(index) < len(value):
            return _ABSENT
        return _at(value[_number(index)], rest[0]) if rest else value[_number(index)]
    if not isinstance(value, dict):
        return _ABSENT
    named = {column_name(key): inner for key, inner in value.items()}
    if path in named:
        return named[path]
    ends = [step.start() for step in _STEP.finditer(path) if path[: step.start()] in named]
    return _at(named[path[: ends[-1]]], path[ends[-1] + 1 :]) if ends else _ABSENT


def _number(index: str) -> int:
    return int(index.replace("_", "-"))
