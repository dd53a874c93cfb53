"""Nested records as they were written, before a columnar format gave them all one shape.

Arrow has one type for each nested field. So each tool gets every other tool's parameters as
nulls, 3 becomes 3.0 beside a 2.5, and "2025-01-31" becomes a time. A chat template would print
all of that.
"""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from sway.suite.items.readers.base import Note, Record
from sway.suite.items.values import is_missing

HEAD = 1000
"""How many records are looked at to learn what happened to them all."""

FieldPath = tuple[str, ...]


def restore(records: Iterable[Record], source: str, note: Note) -> Iterator[Record]:
    """For records that come straight from Arrow."""
    rest = iter(records)
    head = list(islice(rest, HEAD))
    restorer = _Restorer(_true_floats(head))
    for place, record in chain(head, rest):
        if isinstance(record, dict):
            record = {name: restorer.column(name, value) for name, value in record.items()}
        yield place, record
    for change in sorted(restorer.changes):
        note(f"{source}: in nested records, {change}.")


def restore_if_exported(records: Iterable[Record], source: str, note: Note) -> Iterator[Record]:
    """For JSON, in which a null was meant unless the file shows that Arrow put it there."""
    rest = iter(records)
    head = list(islice(rest, HEAD))
    records = chain(head, rest)
    yield from restore(records, source, note) if _is_exported(head) else records


def _is_exported(head: list[Record]) -> bool:
    """Whether each field always has the same keys, with a null that no person would write."""
    keys: dict[FieldPath, set[tuple[str, ...]]] = defaultdict(set)
    filled = False
    for path, mapping in _mappings([record for _, record in head], ()):
        keys[path].add(tuple(mapping))
        if len(keys[path]) > 1:
            return False
        named = path[-1:] in (("properties",), ("chat_template_kwargs",))
        null_parameter = named and None in mapping.values()
        users_call = mapping.get("role") == "user" and mapping.get("tool_calls", ...) is None
        filled |= null_parameter or users_call
    return filled


def _true_floats(head: list[Record]) -> set[FieldPath]:
    """The fields that hold only whole floats. No fraction or gap can have made those floats."""
    whole: dict[FieldPath, bool] = defaultdict(lambda: True)
    for path, mapping in _mappings([record for _, record in head], ()):
        for key, value in mapping.items() if path else ():
            cells = value if isinstance(value, list) else [value]
            whole[*path, key] &= all(isinstance(c, float) and c.is_integer() for c in cells)
    return {path for path, only_whole in whole.items() if only_whole}


def _mappings(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, dict[str, Any]]]:
    pending = [(path, value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            yield path, value
            pending += [((*path, key), inner) for key, inner in value.items()]
        elif isinstance(value, list):
            pending += [(path, inner) for inner in value if isinstance(inner, dict | list)]


class _Restorer:
    def __init__(self, true_floats: set[FieldPath]) -> None:
        self._true_floats = true_floats
        self.changes: set[str] = set()
        """Those that rest on a guess, for the user to hear of."""

    def column(self, name: str, value: Any) -> Any:
        nested = isinstance(value, dict) or (
            isinstance(value, list) and value and not isinstance(value[0], str | int | float)
        )
        return self._value(value, (name,)) if nested else value

    def _value(self, value: Any, path: FieldPath) -> Any:
        if isinstance(value, dict):
            kept = {key: inner for key, inner in value.items() if not is_missing(inner)}
            if len(kept) < len(value) and path[-1] == "arguments":
                self.changes.add("null arguments were read as not given")
            return {key: self._value(inner, (*path, key)) for key, inner in kept.items()}
        if isinstance(value, list | tuple):
            return [self._value(inner, path) for inner in value]
        if isinstance(value, Decimal):
            value = float(value)
        if isinstance(value, float) and value.is_integer() and path not in self._true_floats:
            self.changes.add("whole numbers such as 3.0 were read as 3")
            return int(value)
        if isinstance(value, datetime.date | datetime.time):
            self.changes.add("dates were read as text, such as 2025-01-31 or 2025-01-31T09:30:00")
            return value.isoformat().removesuffix("T00:00:00")
        return value


def turns_from_columns(value: Any) -> Any:
    """`datasets.Sequence` stores a list of turns as a list of roles and a list of contents."""
    if not isinstance(value, dict) or value.keys().isdisjoint({"role", "from"}):
        return value
    lists = value.values()
    if not all(isinstance(cells, list) for cells in lists) or len(set(map(len, lists))) > 1:
        return value
    return [dict(zip(value, cells, strict=True)) for cells in zip(*lists, strict=True)]
