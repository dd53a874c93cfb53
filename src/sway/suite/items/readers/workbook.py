"""Item files that are Excel workbooks: .xlsx."""

import datetime
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from sway.errors import InputError, first_line, quoted
from sway.suite.items.readers import tables
from sway.suite.items.readers.base import ItemFile, Note, Record, Wanted, choose_part, open_bytes
from sway.suite.items.readers.tables import Cells, Header

_FILLED_ROW = re.compile(rb"[^>]</(?:v|t></is)></c></row>")


def read_workbook(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    return ItemFile(_records(path, wanted, note), counts=_count_rows(path, wanted))


def _choose_sheet(book: Any, path: Path, wanted: Wanted) -> tuple[Any, Header | None]:
    """The chosen sheet, or else the one visible sheet that has a header. None if all are hidden."""
    sheets = {
        sheet.title: sheet
        for sheet in book.worksheets
        if wanted.part is not None or sheet.sheet_state == "visible"
    }
    headers = {name: _find_header(sheet, wanted) for name, sheet in sheets.items()}
    with_items = [name for name, header in headers.items() if header]
    names = with_items if with_items and wanted.part is None else list(sheets)
    if not names:
        return None, None
    name = choose_part(path, "sheet", names, wanted.part)
    return sheets[name], headers[name]


def _count_rows(path: Path, wanted: Wanted) -> Iterator[int]:
    """From the sheet's XML, since openpyxl takes a minute to make the cells of a full sheet."""
    with _opened(path, read_only=True) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # which some programs write wrongly
        sheet, header = _choose_sheet(book, path, wanted)
        if header is None:
            return
        count, rest = 0, b""
        with sheet._get_source() as xml:
            while block := xml.read(2**20):
                rows, _, rest = (rest + block).rpartition(b"<row")
                count += len(_FILLED_ROW.findall(rows))
    yield count + len(_FILLED_ROW.findall(rest)) - header.line


def _records(path: Path, wanted: Wanted, note: Note) -> Iterator[Record]:
    book = _load(path, data_only=False)
    results = cache(lambda: _load(path, data_only=True))
    sheet, header = _choose_sheet(book, path, wanted)
    if sheet is None:
        return
    name = sheet.title
    if wanted.part is None and len(book.worksheets) > 1 and header:
        note(f"{path}: read the sheet {quoted(name)}, and not the others.")
    source = f"{path}:{name}" if len(book.worksheets) > 1 else str(path)
    top = _first_rows(sheet)
    written = [(line, " ".join(cells).strip()) for line, cells in top if "".join(cells).strip()]
    if not written:
        return
    if header is None:
        raise tables.no_header(source, written[0][1], wanted)
    tables.note_titles([text for line, text in written if line < header.line], source, note)
    rows = _rows(sheet, header, wanted, lambda: results()[name], source, note)
    yield from tables.records_under(header, rows, wanted, source, note)


def _load(path: Path, *, data_only: bool) -> Any:
    with _opened(path, data_only=data_only) as book:
        return book


@contextmanager
def _opened(path: Path, **how: bool) -> Iterator[Any]:
    import openpyxl

    with open_bytes(path) as file, warnings.catch_warnings(action="ignore"):
        try:
            yield openpyxl.load_workbook(file, keep_links=False, **how)
        except InputError:
            raise
        except Exception as error:  # zipfile's, the XML parser's and its own
            raise InputError(
                f"{path}: not a readable Excel workbook: {first_line(error)}. Save it again as "
                ".xlsx, with no password."
            ) from None


def _first_rows(sheet: Any) -> list[Cells]:
    rows = islice(sheet.iter_rows(values_only=True), 2 * tables.HEADER_WITHIN)
    return [(line, [_text(value) for value in row]) for line, row in enumerate(rows, 1)]


def _find_header(sheet: Any, wanted: Wanted) -> Header | None:
    candidates = list(tables.possible_headers(_first_rows(sheet), wanted))
    return next((c for c in candidates if c.spans_the_rows), candidates[0] if candidates else None)


def _rows(
    sheet: Any, header: Header, wanted: Wanted, results: Callable[[], Any], source: str, note: Note
) -> Iterator[Cells]:
    """A formula gives its saved result. Cells merged down a column each give the merged value."""
    used = [name in wanted.known for name in tables.column_names(header.cells)]
    merged = {
        (row, area.min_col): area.start_cell
        for area in sheet.merged_cells.ranges
        for row in range(area.min_row, area.max_row + 1)
        if area.min_row > header.line
    }
    for line, row in enumerate(sheet.iter_rows(min_row=header.line + 1), header.line + 1):
        cells = []
        for column, (own, is_used) in enumerate(zip(row, used, strict=True), 1):
            cell = merged.get((line, column), own)
            problem = None
            if cell.data_type == "f":
                cell = results()[cell.coordinate]
                if cell.value is None and cell.data_type == "n":
                    problem = "a formula with no saved result"
            if cell.data_type == "e":
                problem = f"the error {cell.value}"
            if problem and is_used:
                raise InputError(
                    f"{source}:{line}: cell {cell.coordinate} holds {problem}. Correct it, or "
                    "store it as text, and save the workbook from a spreadsheet program."
                )
            cells.append(_text(cell.value))
        if line in sheet.row_dimensions and sheet.row_dimensions[line].hidden:
            note(f"{source}: rows that are hidden or filtered out were read too.")
        yield line, cells


def _text(value: Any) -> str:
    """A value as a text file would hold it."""
    from openpyxl.utils.escape import unescape

    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else repr(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n")
