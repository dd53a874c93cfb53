"""Numbers and users' text, as every renderer prints them."""

import csv
import io
import math
import re
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

_NULLS = {
    "matched_adapters": "noise of the same size",
    "gaussian_adapters": "Gaussian noise",
    "label_shuffle": "shuffled labels",
    "label_shuffle_refit": "refits on shuffled labels",
    "rotated_dictionary": "rotated dictionaries",
}

_CONTROL = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub Actions obeys a line that starts with "::". It, Azure Pipelines and TeamCity also obey a
# mark with a bracket anywhere in a line.
_CI_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##(?:vso|teamcity)?\[", re.MULTILINE | re.IGNORECASE)
BACKSLASH, JSON_ESCAPE, XML_ESCAPE = "\\{character}", "\\u{code:04x}", "&#{code};"


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot act on a terminal or break a file."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def no_ci_commands(text: str, escape: str = BACKSLASH) -> str:
    """Whole lines, made safe for a CI log. A format's own escape keeps their meaning."""

    def escaped(match: re.Match[str]) -> str:
        return match[0][:-1] + escape.format(character=match[0][-1], code=ord(match[0][-1]))

    return _CI_COMMAND.sub(escaped, text)


def number(value: float, digits: int = 3, rounding: str = ROUND_HALF_EVEN) -> str:
    """`value` to a few significant digits, without an exponent unless it is tiny."""
    rounded = Context(prec=digits, rounding=rounding).create_decimal(Decimal(repr(float(value))))
    if not rounded:
        return "0"
    return format(rounded.normalize(), "e" if abs(rounded) < Decimal("1e-4") else "f")


def lower_bound(value: float, digits: int = 3) -> str:
    return number(value, digits, ROUND_FLOOR)


def upper_bound(value: float, digits: int = 3) -> str:
    return number(value, digits, ROUND_CEILING)


def rounded_up(value: float) -> float:
    """An upper bound, such as a p-value, as a table's cell may hold it: `cell` leaves it so."""
    return float(upper_bound(value))


def interval(bounds: tuple[float, float], digits: int = 3) -> str:
    """A range rounded outward, so that what is printed contains what was measured."""
    return f"{lower_bound(bounds[0], digits)} to {upper_bound(bounds[1], digits)}"


def percent_range(bounds: tuple[float, float]) -> str:
    """0.858 to 0.932 as "85–94%". Small shares keep two digits."""
    low, high = (100 * Decimal(repr(float(bound))) for bound in bounds)
    if 0 < max(map(abs, bounds)) < 0.1:
        ends = dict.fromkeys([lower_bound(float(low), 2), upper_bound(float(high), 2)])
        return (" to " if low < 0 else "–").join(ends) + "%"
    return f"{count_range((math.floor(low), math.ceil(high)))}%"


def count_range(bounds: tuple[int, int]) -> str:
    return str(bounds[0]) if bounds[0] == bounds[1] else f"{bounds[0]}–{bounds[1]}"


def cell(value: str | int | float | None) -> str:
    if isinstance(value, float):
        return number(value)
    return "-" if value is None else re.sub(r"\r?\n", " ↵ ", str(value))


def excerpt(text: str, width: int = 80) -> str:
    """Enough of a long text to recognise it by."""
    return text if len(text) <= width else text[: width - 3] + "..."


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return buffer.getvalue()


def _inert(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def null_name(method: str) -> str:
    return _NULLS.get(method, method.replace("_", " "))
