"""Rows of cells as records: what delimited text and spreadsheets share."""

import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sway.errors import InputError, listing, plural, quoted
from sway.suite.items.readers.base import Note, Record, Wanted, column_name

HEADER_WITHIN = 50
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")

Cells = tuple[int, list[str]]
"""A row's line, and its cells."""


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    delimiter: str | None
    """None in a spreadsheet."""
    hits: int
    """How many of its cells name a column that the probe knows."""
    spans_the_rows: bool
    regular: bool
    """Whether every row under it has as many cells."""


def possible_headers(
    first_rows: Iterable[Cells], wanted: Wanted, delimiter: str | None = None
) -> Iterator[Header]:
    rows = [(line, cells) for line, cells in first_rows if _width(cells)]
    for index, (line, cells) in enumerate(rows[:HEADER_WITHIN]):
        if hits := sum(name in wanted.known for name in column_names(cells)):
            below = [other for _, other in rows[index + 1 :]]
            spans = not below or _width(cells) >= statistics.median_low(map(_width, below))
            regular = bool(below) and all(len(other) == len(cells) for other in below)
            yield Header(line, cells, delimiter, hits, spans, regular)


def no_header(source: object, first_row: str, wanted: Wanted) -> InputError:
    return InputError(
        f"{source}: found no header row; the file starts {quoted(first_row, 80)}. Name the columns "
        f"({listing(sorted(wanted.known), 20)}), or in a suite map yours with "
        "{path: FILE, columns: {FIELD: COLUMN}}."
    )


def note_titles(titles: list[str], source: object, note: Note) -> None:
    if titles:
        count = plural(len(titles), "line")
        note(f"{source}: passed over {count} above the header: {quoted(titles[0])}.")


def records_under(
    header: Header, rows: Iterable[Cells], wanted: Wanted, source: object, note: Note
) -> Iterator[Record]:
    names = column_names(header.cells)
    if name := next((n for n in names if n in wanted.known and names.count(n) > 1), None):
        raise InputError(f'{source}:{header.line}: two columns are named "{name}". Rename one.')
    records = _records(header, names, rows, wanted, source, note)
    for name in sorted(wanted.numeric & set(names)):
        records = _with_decimal_points(records, name)
    return records


def column_names(cells: list[str]) -> list[str]:
    return [column_name(cell.strip().strip('"')) for cell in cells]


def _width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _records(
    header: Header,
    names: list[str],
    rows: Iterable[Cells],
    wanted: Wanted,
    source: object,
    note: Note,
) -> Iterator[Record]:
    named = _width(names)
    short = []
    for line, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        if len(cells) == len(names) > 1 and all(
            column_name(cell) == name for cell, name in zip(cells, names, strict=True)
        ):
            note(f"{source}:{line}: passed over a repeat of the header.")
            continue
        if any(map(str.strip, cells[len(names) :])):
            problem = (
                f"{len(cells)} cells under a header of {len(names)}. Put double quotes around "
                f"text that holds {header.delimiter!r}."
            )
            if not wanted.on_bad_row:
                raise InputError(f"{source}:{line}: {problem}")
            wanted.on_bad_row(line, problem)
            continue
        if len(cells) < named:
            short.append(line)
        yield (
            f"{source}:{line}",
            {name: cell for name, cell in zip(names, cells, strict=False) if name},
        )
    if short:
        note(
            f"{source}: {plural(len(short), 'row')} with fewer cells than the header (line "
            f"{listing(short)}); the missing cells were read as empty."
        )


def _with_decimal_points(records: Iterator[Record], name: str) -> Iterator[Record]:
    """Read 0,5 as 0.5. Whether 1,234 is near one or a thousand, the other cells must show."""
    first, settled = None, False
    for place, record in records:
        if _DECIMAL_COMMA.fullmatch(cell := record.get(name, "").strip()):
            first = first or (place, cell)
            settled |= not _MAYBE_THOUSANDS.fullmatch(cell)
            record[name] = cell.replace(",", ".")
        yield place, record
    if first and not settled:
        place, cell = first
        raise InputError(
            f'{place}: "{name}" is {quoted(cell)}, where the comma could mark decimals or '
            f"thousands. Write {cell.replace(',', '.')} or {cell.replace(',', '')}."
        )
