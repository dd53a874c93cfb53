"""Choosing rows by the values of their columns."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sway.errors import did_you_mean, listing, quoted
from sway.suite.items.readers.base import column_name
from sway.suite.items.rows import Label, Row

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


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


def _same(cell: str, value: str) -> bool:
    """Formats spell one value differently: `false` is `FALSE` or `0`, and `2` is `2.0`."""
    words = cell.lower(), value.lower()
    if "true" in words or "false" in words:
        return TRUTH.get(words[0]) == TRUTH.get(words[1])
    return cell == value or f"{cell}.0" == value or cell == f"{value}.0"
