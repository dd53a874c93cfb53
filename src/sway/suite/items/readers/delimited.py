"""Item files that are delimited text: .csv and .tsv.

`csv` splits the rows. The delimiter is the one under which the header names a probe's columns:
`csv.Sniffer` goes by how often characters occur, which prose misleads.
"""

import csv
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any

from sway.errors import InputError, listing
from sway.suite.items.readers import tables
from sway.suite.items.readers.base import ItemFile, Note, Wanted
from sway.suite.items.readers.decoding import DAMAGED, is_damaged, read_lines
from sway.suite.items.readers.tables import Cells, Header

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"
_OPEN_QUOTE = (
    "a quote opens in this row and does not close at the end of its cell. Put the whole cell in "
    'quotes, and write each quote inside it as "".'
)
_ROWS_SWALLOWED = 3
"""So many lines that each have the header's width are rows, and no text within one cell."""

Body = Callable[[], Iterator[str]]
"""Gives the lines under the header, from the start each time."""


def read_delimited(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    lines = partial(read_lines, path, note, mark_damage=bool(wanted.on_bad_row))
    first = next(filter(str.strip, lines()), None)
    if first is None:
        return ItemFile([])
    csv.field_size_limit(2**31 - 1)
    header = _find_header(lines(), wanted)
    for number, line in enumerate(islice(lines(), header.line) if header else [first], 1):
        if is_damaged(line):
            raise InputError(f"{path}:{number}: {DAMAGED}")
    if header is None:
        raise tables.no_header(path, first, wanted)
    titles = [
        line
        for line in islice(lines(), header.line - 1)
        if line.strip(_DELIMITERS + ' "') and not line.lower().startswith("sep=")
    ]
    tables.note_titles(titles, path, note)

    def body() -> Iterator[str]:
        return (f"{line}\n" for line in islice(lines(), header.line, None))

    rows = _quoted_or_not(body, header, wanted, path, note)
    counts = (1 for row in _reader(body, header) if "".join(row).strip() and row != header.cells)
    return ItemFile(tables.records_under(header, rows, wanted, path, note), counts=counts)


def _find_header(lines: Iterator[str], wanted: Wanted) -> Header | None:
    """The first row that names a column and is as wide as the rows under it, as a title is not."""
    marks = _DELIMITERS + _NO_DELIMITER
    candidates: list[Header] = []
    for mark, copy in zip(marks, tee(lines, len(marks)), strict=True):
        reader = csv.reader((f"{line}\n" for line in copy), delimiter=mark)
        rows = [(reader.line_num, cells) for cells in islice(reader, 2 * tables.HEADER_WITHIN)]
        candidates += tables.possible_headers(rows, wanted, mark)
    candidates.sort(key=lambda c: (c.line, -c.hits, -len(c.cells)))
    if not candidates:
        return None
    wide = [c for c in candidates if len(c.cells) > 1 and c.spans_the_rows]
    if len(candidates[0].cells) > 1:
        return wide[0] if wide else candidates[0]
    # One name alone is a one-column header, unless a regular table follows.
    return next((c for c in wide if c.regular), None) or next(
        c for c in candidates if c.delimiter == _NO_DELIMITER
    )


def _quoted_or_not(
    body: Body, header: Header, wanted: Wanted, path: Path, note: Note
) -> Iterator[Cells]:
    """Tab-separated and one-column files are often written with no quoting at all."""
    quoting: int = csv.QUOTE_MINIMAL
    if header.delimiter in ("\t", _NO_DELIMITER) and all(
        line.count("\t") == len(header.cells) - 1 for line in body() if line.strip()
    ):
        try:
            rows = _rows(body, header, path, quoting)
            joined = [line for line, cells in rows if any("\n" in cell for cell in cells)]
        except InputError:
            joined = None
        if joined and len(header.cells) == 1:
            note(f"{path}: quotes join several lines into one item, from line {listing(joined)}.")
        elif joined != []:
            note(f"{path}: its quotes do not follow CSV rules, so each line was read as written.")
            quoting = csv.QUOTE_NONE
    yield from _rows(body, header, path, quoting, wanted.on_bad_row)


def _rows(
    body: Body,
    header: Header,
    path: Path,
    quoting: int,
    on_bad_row: Callable[[int, str], None] | None = None,
) -> Iterator[Cells]:
    source, taken, again = body(), list[str](), deque[str]()

    def lines() -> Iterator[str]:
        while line := again.popleft() if again else next(source, ""):
            taken.append(line)
            yield line

    reader, start = _reader(lines, header, quoting=quoting, strict=True), header.line + 1
    while True:
        start += len(taken)
        taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if not on_bad_row:
                raise InputError(f"{path}:{start}: {_OPEN_QUOTE}") from None
            if _are_rows(taken[1:], header):  # a stray quote swallowed them
                again.extendleft(reversed(taken[1:]))
                del taken[1:]
                reader = _reader(lines, header, quoting=quoting, strict=True)
            for number, line in enumerate(taken, start):
                if line.strip():
                    on_bad_row(number, _OPEN_QUOTE)
            continue
        if on_bad_row and any(map(is_damaged, taken)):
            on_bad_row(start, DAMAGED)
        else:
            yield start, cells


def _are_rows(lines: list[str], header: Header) -> bool:
    mark = header.delimiter or ","
    widths = [len(next(csv.reader([line], delimiter=mark))) for line in lines if line.strip()]
    return widths.count(len(header.cells)) >= max(_ROWS_SWALLOWED, len(widths) / 2)


def _reader(body: Body, header: Header, **dialect: Any) -> Any:
    padded = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    return csv.reader(body(), delimiter=header.delimiter or ",", skipinitialspace=padded, **dialect)
