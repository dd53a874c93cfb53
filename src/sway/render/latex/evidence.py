"""Every figure in a probe's evidence, under its path. A key's name says whether it is a bound."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import Any

from sway.render.latex.text import Fields, escape, key, math, outward
from sway.results.text import number

MAX_FIGURES = 10_000
"""In one table. TeX runs out of memory at about half a million macros."""
MAX_PLAIN_LIST = 256
"""Longer lists of bare numbers have one for each item."""

_LOWER = re.compile(r"(^|_)(low|lower|smallest)(_|$)|^fidelity\.loss_recovered")
_UPPER = re.compile(r"(^|_)(high|upper|p|q)(_|$)|^max$|^fidelity\.(nmse|dead_share)$")
_RANGE = re.compile(r"(^|_)(ci|range|interval|band)(_|$)")
_SHARE = re.compile(r"(^|_)(share|rate|accuracy|coverage|recovered|recall|precision)(_|$)")
_NAMING = (
    "layer",
    "step",
    "expert",
    "latent",
    "parent",
    "child",
    "topic",
    "name",
    "threshold",
    "c",
)
_LONGEST_TEXT = 80


class Figures:
    def __init__(self, left_out: Callable[[str], None]) -> None:
        self._left_out = left_out

    def of(self, path: str, value: object, name: str = "", owner: str = "") -> Fields:
        match value:
            case bool():
                yield path, "yes" if value else "no"
            case int():
                yield path, math(str(value))
            case float():
                rounding = _rounding(name, owner)
                yield path, math(number(value, 3, rounding))
                if _SHARE.search(name):
                    percent = float(100 * Decimal(repr(value)))
                    yield f"{path}.percent", math(number(percent, 3, rounding)) + r"\%"
            case str() if len(value) <= _LONGEST_TEXT:
                yield path, escape(value)
            case None if _RANGE.search(name):
                yield from outward(path, None)
            case None:
                yield path, None
            case [int() | float() as low, int() | float() as high] if _RANGE.search(name):
                yield from outward(path, (low, high))
            case [dict(), *_] if isinstance(value, list):
                yield from self._table(path, value)
            case list():
                yield from self._list(path, value, name)
            case dict():
                for field, part in value.items():
                    yield from self.of(f"{path}.{key(field)}", part, field, name)

    def _list(self, path: str, values: Sequence[object], name: str) -> Fields:
        yield f"{path}.count", str(len(values))
        written = 0
        for index, part in enumerate(values):
            if index >= MAX_PLAIN_LIST or written > MAX_FIGURES:
                self._left_out(
                    f"{path} has {len(values):,} entries, and the first {index:,} are here"
                )
                return
            found = list(self.of(f"{path}.{index}", part, name))
            written += len(found)
            yield from found

    def _table(self, path: str, rows: Sequence[Mapping[str, Any]]) -> Fields:
        """Each row by its place, and by its name if it has one."""
        yield f"{path}.count", str(len(rows))
        written = 0
        for index, (row, name) in enumerate(zip(rows, _names(rows), strict=True)):
            if written > MAX_FIGURES:
                self._left_out(f"{path} has {len(rows):,} rows, and the first {index:,} are here")
                return
            found = list(self.of("", row))
            written += len(found)
            yield f"{path}.{index}", escape(name or str(index))
            for place in filter(None, (str(index), name)):
                yield from ((f"{path}.{place}{field}", text) for field, text in found)


def _names(rows: Sequence[Mapping[str, Any]]) -> Sequence[str | None]:
    """Such as `layer-6.step-3`, if those keys tell the rows apart."""
    keys = [k for k in _NAMING if all(isinstance(row.get(k), str | int | float) for row in rows)]
    names = [".".join(f"{k}-{_plain(row[k])}" for k in keys) for row in rows]
    return names if keys and len(set(names)) == len(rows) else [None] * len(rows)


def _plain(value: str | float) -> str:
    return key(number(value, 12) if isinstance(value, float) else str(value))


def _rounding(name: str, owner: str) -> str:
    for pattern, rounding in ((_LOWER, ROUND_FLOOR), (_UPPER, ROUND_CEILING)):
        if pattern.search(name) or (owner == "fidelity" and pattern.search(f"{owner}.{name}")):
            return rounding
    return ROUND_HALF_EVEN
