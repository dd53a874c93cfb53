"""A copy of a training file without some of its rows, in the same layout and format."""

import gzip
import io
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from itertools import compress
from pathlib import Path
from typing import IO, Any

import yaml

from sway.audit.rows import TrainingRows
from sway.errors import InputError
from sway.files import check_writable, creating, is_input
from sway.suite.items.readers.base import format_suffix, open_bytes
from sway.suite.items.readers.decoding import read_text

Writer = Callable[[TrainingRows, Collection[int], IO[bytes]], None]
"""Takes the lines to leave out."""


def check_destination(train: TrainingRows, out: Path, inputs: Collection[Path]) -> None:
    """Refuses now what `write_without` would refuse after the audit."""
    check_new(out, inputs)
    _writer(train, out)


def check_new(path: Path, inputs: Collection[Path]) -> None:
    if is_input(path, inputs):
        raise InputError(
            f"{path}: this is one of the inputs, which are never changed. Choose another."
        )
    if os.path.lexists(path):
        raise InputError(f"{path}: this already exists. Move it, or choose another name.")
    if any(path.resolve().is_relative_to(known.resolve()) for known in inputs if known.is_dir()):
        raise InputError(f"{path}: this is inside one of the inputs. Choose another folder.")
    check_writable(path)


def write_without(train: TrainingRows, lines: Collection[int], out: Path) -> None:
    write = _writer(train, out)
    is_packed = out.name.lower().endswith(".gz")
    with (
        creating(out) as raw,
        gzip.GzipFile("", "wb", fileobj=raw) if is_packed else nullcontext(raw) as file,
    ):
        write(train, lines, file)  # type: ignore[arg-type]


def _writer(train: TrainingRows, out: Path) -> Writer:
    own = format_suffix(train.path) if train.path and train.path.is_file() else None
    own = None if own == ".xlsm" else own  # a copy would lose its macros
    wanted = format_suffix(out)
    if train.unit == "line" and len(set(train.lines)) < len(train) and own not in (".yaml", ".yml"):
        raise InputError(
            f"{train.source}: several rows share a line, so they cannot be told apart by it. Save "
            "it with one row on each line."
        )
    if own == wanted:
        return _WRITERS.get(wanted, _text if train.unit == "line" else _json_document)
    if wanted == ".jsonl":
        return _json_lines
    ends = f"{own} as the input does, or in .jsonl" if own and own != ".jsonl" else ".jsonl"
    raise InputError(f"{out}: the name of the clean copy must end in {ends}. Change it.")


def _starts(train: TrainingRows) -> list[int]:
    """Where each record is, in the file's order, whether or not it is a row to train on."""
    return sorted([*train.lines, *(bad.line for bad in train.bad), *train.left_out])


def _kept(train: TrainingRows, dropped: Collection[int]) -> list[bool]:
    return [line not in dropped for line in _starts(train)]


def _text(train: TrainingRows, dropped: Collection[int], out: IO[bytes]) -> None:
    """Every byte of the other rows stays as it is, whatever the encoding and the line endings."""
    assert train.path
    starts, keep, number, last = set(_starts(train)), True, 0, ""
    with open_bytes(train.path) as file:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        with _as_text(file, encoding) as source, _as_text(out, encoding) as copy:
            for line in source:
                number += not (last.endswith("\r") and line == "\r\n")  # Windows doubles a \r
                keep, last = number not in dropped if number in starts else keep, line
                if keep:
                    copy.write(line)


@contextmanager
def _as_text(file: Any, encoding: str) -> Iterator[io.TextIOWrapper]:
    """It leaves the file open."""
    text = io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
    try:
        yield text
    finally:
        text.detach()


def _json_lines(train: TrainingRows, dropped: Collection[int], out: IO[bytes]) -> None:
    for line, record in train.reread():
        if line not in dropped:
            text = json.dumps(record, ensure_ascii=False, default=str)
            out.write(text.encode(errors="backslashreplace") + b"\n")


def _json_document(train: TrainingRows, dropped: Collection[int], out: IO[bytes]) -> None:
    """A list, a mapping round one, or a mapping of columns."""
    assert train.path
    if not dropped:  # which is so of a file of one row, too
        _text(train, dropped, out)
        return
    kept, text = _kept(train, dropped), read_text(train.path, lambda note: None)

    def thinned(value: Any) -> Any:
        if isinstance(value, list) and len(value) == len(kept):
            return [*compress(value, kept)]
        if isinstance(value, dict) and len(value) == len(kept) and all(map(str.isdigit, value)):
            return dict(compress(value.items(), kept))
        return value

    whole = json.loads(text, strict=False)
    rest = (
        {key: thinned(value) for key, value in whole.items()}
        if isinstance(whole, dict)
        else thinned(whole)
    )
    if rest == whole:
        raise _no_list(train)
    written = json.dumps(rest, ensure_ascii=False, indent=2 if "\n" in text.strip() else None)
    out.write(written.encode(errors="backslashreplace") + b"\n")


def _yaml(train: TrainingRows, dropped: Collection[int], out: IO[bytes]) -> None:
    """As nodes, so that no value changes its type."""
    assert train.path
    kept, root = _kept(train, dropped), yaml.compose(read_text(train.path, lambda note: None))
    nodes = [value for _, value in root.value] if isinstance(root, yaml.MappingNode) else [root]
    lists = [n for n in nodes if isinstance(n, yaml.SequenceNode) and len(n.value) == len(kept)]
    if root is None or not lists:
        raise _no_list(train)
    for node in lists:
        node.value = [*compress(node.value, kept)]
    yaml.serialize(root, out, encoding="utf-8", allow_unicode=True)


def _no_list(train: TrainingRows) -> InputError:
    return InputError(
        f"{train.source}: its rows are not in one list, so no copy can be written in its layout. "
        "Give the copy a name that ends in .jsonl."
    )


def _arrow(train: TrainingRows, dropped: Collection[int], out: IO[bytes]) -> None:
    import pyarrow
    from pyarrow import ipc, parquet

    assert train.path
    with open_bytes(train.path) as file:
        start = file.read(6)
        file.seek(0)
        if start.startswith(b"PAR1"):
            table, write = parquet.read_table(file), parquet.ParquetWriter
        elif start == b"ARROW1":
            table, write = ipc.open_file(file).read_all(), ipc.new_file
        else:
            table, write = ipc.open_stream(file).read_all(), ipc.new_stream
    with write(out, table.schema) as writer:
        writer.write_table(table.filter(pyarrow.array(_kept(train, dropped))))


def _workbook(train: TrainingRows, dropped: Collection[int], out: IO[bytes]) -> None:
    """With the results of formulas, whose references would point to other rows."""
    import openpyxl

    assert train.path
    with open_bytes(train.path) as file:
        book = openpyxl.load_workbook(file, data_only=True)
    place = next(iter(train.read()))[0].rpartition(":")[0]  # which names one of several sheets
    sheet = book[place.rpartition(":")[2]] if len(book.worksheets) > 1 else book.worksheets[0]
    for line in sorted(dropped, reverse=True):
        sheet.delete_rows(line)
    book.save(out)


_WRITERS: dict[str, Writer] = {
    **dict.fromkeys((".parquet", ".arrow", ".feather"), _arrow),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    ".xlsx": _workbook,
}
