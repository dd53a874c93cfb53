"""Choosing rows by the values of their columns."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sway.errors import InputError, did_you_mean, listing, plural, quoted
from sway.suite.items.paths import nested_cells
from sway.suite.items.readers.base import Note, Record, column_name, is_blank
from sway.suite.items.rows import Label, Row
from sway.suite.items.values import as_number, unpack

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MOST_LISTED = 12


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


Values = Annotated[
    list[Label],
    Field(min_length=1),
    BeforeValidator(_listed, json_schema_input_type=str | float | bool | list[str | float | bool]),
]
Selection = Annotated[dict[str, Values], Field(min_length=1)]
"""Every column must have one of its values."""


def selects(selection: Selection, row: Row) -> bool:
    return all(
        any(_same(cell, value) for cell in cells(row, column) for value in values)
        for column, values in selection.items()
    )


def check_selection(subject: str, selection: Selection, rows: Sequence[Row]) -> None:
    for column in selection:
        if not any(cells(row, column) for row in rows):
            columns = {key for row in rows for key, value in row if value not in (None, [])}
            hint = did_you_mean(column, columns, "Columns")
            raise ValueError(f"{subject} selects by {quoted(column)}, which no row has. {hint}")
    if not any(selects(selection, row) for row in rows):
        seen = "; ".join(
            f"{quoted(column)} has "
            + listing(sorted({quoted(cell) for row in rows for cell in cells(row, column)}), 8)
            for column in selection
        )
        raise ValueError(f"{subject} matches no row ({seen}). Correct its values.")


def unmatched(selection: Selection, rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Each column and value that no row has."""
    pairs = ((column, value) for column, values in selection.items() for value in values)
    return [(c, value) for c, value in pairs if not any(selects({c: [value]}, row) for row in rows)]


def cells(row: Row, column: str) -> list[str]:
    name, extra = column_name(column), row.model_extra or {}
    field = row.aliases.get(name, name)
    own = getattr(row, field) if field in type(row).model_fields else None
    return [str(cell).strip() for cell in _listed(extra.get(name, own)) if cell is not None]


def records_where(
    records: Iterable[Record], where: Selection, columns: dict[str, str], source: str, note: Note
) -> Iterator[Record]:
    """A file's records, as they are read. A field that `columns` maps stands for its column."""
    names = {key: columns.get(column_name(key), column_name(key)) for key in where}
    unmet = {(key, value): None for key, values in where.items() for value in values}
    has_columns: dict[str, None] = {}
    has_values: dict[str, dict[str, None]] = {key: {} for key in where}
    kept = total = 0
    for place, record in records:
        named = {column_name(k): v for k, v in record.items()} if isinstance(record, dict) else {}
        has_columns |= dict.fromkeys(named)
        met = set()
        for key, values in where.items():
            for cell in _values_at(named, names[key]):
                if len(has_values[key]) <= _MOST_LISTED:
                    has_values[key][quoted(cell)] = None
                for value in values:
                    if _same_as_typed(cell, value):
                        met.add(key)
                        unmet.pop((key, value), None)
        total += 1
        if len(met) == len(where):
            kept += 1
            yield place, record
    if total and not kept:
        raise InputError(f'{source}: "where" {_why_none_is_kept(names, has_columns, has_values)}')
    note(f'{source}: "where" keeps {kept:,} of its {plural(total, "row")}.')
    for key, value in unmet:
        note(f'{source}: "where" names {quoted(value)}, which no row has as its {quoted(key)}.')


def _values_at(named: dict[str, Any], name: str) -> list[Any]:
    """Those of a list count singly."""
    value = named[name] if name in named else nested_cells(named, [name]).get(name)
    return [cell for cell in _listed(unpack(value)) if not is_blank(cell)]


def _why_none_is_kept(
    names: dict[str, str], has_columns: dict[str, None], has_values: dict[str, dict[str, None]]
) -> str:
    if not has_columns:
        return "selects by columns, and this file has none. Remove it."
    seen = []
    for key, values in has_values.items():
        if not values and names[key] not in has_columns:
            hint = did_you_mean(names[key], has_columns, "Its columns")
            return f"selects by {quoted(names[key])}, which is no column. {hint}"
        shown = ", ".join(sorted(values)[:_MOST_LISTED]) or "no value"
        others = " and others" if len(values) > _MOST_LISTED else ""
        seen.append(f"{quoted(key)} has {shown}{others}")
    return f"keeps no row ({'; '.join(seen)}). Correct its values."


def _same_as_typed(cell: Any, value: str) -> bool:
    """In any letter case or width. Only a cell that is stored as a number is compared as one, since
    the texts `1.1` and `1.10` may be two versions."""
    if isinstance(cell, float) and cell == as_number(value):
        return True
    one, other = (unicodedata.normalize("NFKC", str(v)).strip().casefold() for v in (cell, value))
    return _same(one, other)


def _same(cell: str, value: str) -> bool:
    """Formats spell one value differently: `false` is `FALSE` or `0`, and `2` is `2.0`."""
    words = cell.lower(), value.lower()
    if "true" in words or "false" in words:
        return TRUTH.get(words[0]) == TRUTH.get(words[1])
    return cell == value or f"{cell}.0" == value or cell == f"{value}.0"
