"""Item files that are tables: .csv, .tsv and .parquet."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sway.errors import InputError, first_line, listing, plural, quoted
from sway.suite.readers.base import ItemFile, Note, Wanted, column_name
from sway.suite.readers.decoding import read_text

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"
_HEADER_WITHIN = 50
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")

Record = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class _Header:
    line: int
    cells: list[str]
    delimiter: str

    @property
    def padded(self) -> bool:
        """Whether the file is typed with a space after each delimiter."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


def read_delimited(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    lines = read_text(path, note).split("\n")
    if not any(line.strip() for line in lines):
        return ItemFile([])
    header = _find_header(lines, wanted, path)
    names = [column_name(cell.strip().strip('"')) for cell in header.cells]
    for name in {name for name in names if name in wanted.known and names.count(name) > 1}:
        raise InputError(f'{path}:{header.line}: two columns are named "{name}". Rename one.')
    above = [line for line in lines[: header.line - 1] if line.strip(_DELIMITERS + ' "')]
    if above := [line for line in above if not line.lower().startswith("sep=")]:
        count = plural(len(above), "line")
        note(f"{path}: passed over {count} above the header: {quoted(above[0])}.")
    records = list(_records(lines, header, names, path, note))
    for name in wanted.numeric & set(names):
        _read_decimal_commas(records, name)
    return ItemFile(records)


def _find_header(lines: list[str], wanted: Wanted, path: Path) -> _Header:
    """The first line made of column names, under the delimiter that reveals most of them."""
    found: list[tuple[bool, int, _Header]] = []
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        best: tuple[int, int, _Header] | None = None
        for delimiter in _NO_DELIMITER + _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter), [])
            hits = sum(column_name(cell.strip().strip('"')) in wanted.known for cell in cells)
            if hits and (best is None or (hits, len(cells)) > best[:2]):
                best = hits, len(cells), _Header(number, cells, delimiter)
        if best:
            found.append((best[0] > 1, -number, best[2]))
    if not found:
        first = next(line for line in lines if line.strip())
        raise InputError(
            f"{path}: found no header row; the file starts {quoted(first, 80)}. Name the columns "
            f"({listing(sorted(wanted.known), 20)}), or map yours with "
            "{path: FILE, columns: {FIELD: COLUMN}}."
        )
    # A title such as "Topic: ,travel" names one column at most; a real header usually names more.
    return max(found, key=lambda candidate: candidate[:2])[2]


def _records(
    lines: list[str], header: _Header, names: list[str], path: Path, note: Note
) -> Iterator[Record]:
    body = lines[header.line :]
    try:
        rows = list(_rows(body, header, path, csv.QUOTE_MINIMAL))
    except InputError:
        # Tab-separated and one-column files are often written with no quoting at all.
        tabs = {line.count("\t") for line in body if line.strip()}
        if header.delimiter not in ("\t", _NO_DELIMITER) or tabs != {len(names) - 1}:
            raise
        note(f"{path}: its quotes do not follow CSV rules, so each line was read as written.")
        rows = list(_rows(body, header, path, csv.QUOTE_NONE))

    named = max(index for index, name in enumerate(names) if name) + 1
    short = []
    for line, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        if [column_name(cell) for cell in cells] == names and len(names) > 1:
            note(f"{path}:{line}: passed over a repeat of the header.")
            continue
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}:{line}: {len(cells)} cells under a header of {len(names)}. Put double "
                f"quotes around text that holds {header.delimiter!r}."
            )
        if len(cells) < named:
            short.append(line)
        yield (
            f"{path}:{line}",
            {name: cell for name, cell in zip(names, cells, strict=False) if name},
        )
    if short:
        note(
            f"{path}: {plural(len(short), 'row')} with fewer cells than the header (line "
            f"{listing(short)}); the missing cells were read as empty."
        )


def _rows(
    body: list[str], header: _Header, path: Path, quoting: Any
) -> Iterator[tuple[int, list[str]]]:
    text = "\n".join(body)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        io.StringIO(text),
        delimiter=header.delimiter,
        quoting=quoting,
        skipinitialspace=header.padded,
        strict=True,
    )
    start = header.line + 1
    try:
        for cells in reader:
            yield start, cells
            start = header.line + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}:{start}: a quote opens in this row and does not close at the end of its "
            'cell. Put the whole cell in quotes, and write each quote inside it as "".'
        ) from None


def _read_decimal_commas(records: list[Record], name: str) -> None:
    """Read 0,5 as 0.5. Whether 1,234 is near one or a thousand, the other cells must show."""
    cells = [
        (place, record, cell)
        for place, record in records
        if _DECIMAL_COMMA.fullmatch(cell := record.get(name, "").strip())
    ]
    if cells and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, _, cell in cells):
        place, _, cell = cells[0]
        raise InputError(
            f'{place}: "{name}" is {quoted(cell)}, where the comma could mark decimals or '
            f"thousands. Write {cell.replace(',', '.')} or {cell.replace(',', '')}."
        )
    for _, record, cell in cells:
        record[name] = cell.replace(",", ".")


def read_parquet(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    import pyarrow
    import pyarrow.parquet

    def records() -> Iterator[Record]:
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                rows = (row for batch in file.iter_batches() for row in batch.to_pylist())
                for number, row in enumerate(rows, 1):
                    yield f"{path}, row {number}", row
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise InputError(
                f"{path}: not a readable Parquet file: {first_line(error)}. Export it again."
            ) from None

    return ItemFile(records())
