"""Item files that Arrow reads: .parquet and .arrow."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from sway.errors import InputError, first_line
from sway.suite.items.readers.base import ItemFile, Note, Record, Wanted, open_bytes
from sway.suite.items.readers.nested import restore, turns_from_columns

BATCH_ROWS = 1000


def read_parquet(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    from pyarrow.parquet import ParquetFile

    def batches() -> Iterator[Any]:
        with open_bytes(path) as file, _unreadable(path, "Parquet"):
            parquet = ParquetFile(
                file, buffer_size=2**20, pre_buffer=False, arrow_extensions_enabled=True
            )
            yield from parquet.iter_batches(BATCH_ROWS)

    def counts() -> Iterator[int]:
        with open_bytes(path) as file, _unreadable(path, "Parquet"):
            yield ParquetFile(file).metadata.num_rows

    return ItemFile(records_of(batches(), str(path), note), counts=counts())


def read_arrow(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    return read_shards([path], str(path), note)


def read_shards(paths: list[Path], source: str, note: Note) -> ItemFile:
    """Arrow files that make one table."""
    return ItemFile(
        records_of(chain.from_iterable(map(_batches, paths)), source, note),
        counts=(batch.num_rows for path in paths for batch in _batches(path)),
    )


def _batches(path: Path) -> Iterator[Any]:
    """`datasets` writes Arrow's stream format, and pandas its file format."""
    from pyarrow import ipc

    with open_bytes(path) as file, _unreadable(path, "Arrow"):
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        if is_stream:
            yield from ipc.open_stream(file)
        else:
            reader = ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))


def records_of(batches: Iterable[Any], source: str, note: Note) -> Iterator[Record]:
    """The rows of Arrow batches, as the records that were stored in them."""
    decoders: dict[str, Callable[[Any], Any] | None] = {}

    def rows() -> Iterator[Any]:
        for batch in batches:
            decoders.update({field.name: _decoder(field.type) for field in batch.schema})
            for start in range(0, batch.num_rows, BATCH_ROWS):
                with _unreadable(source, "Arrow or Parquet"):
                    yield from batch.slice(start, BATCH_ROWS).to_pylist()

    numbered = ((f"{source}, row {number}", row) for number, row in enumerate(rows(), 1))
    # JSON is parsed last, since its nulls and floats are as they were written.
    for place, row in restore(numbered, source, note):
        for name, decode in decoders.items():
            try:
                if decode and row.get(name) is not None:
                    row[name] = decode(row[name])
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f'{place}: "{name}" is marked as JSON, and is not: {first_line(error)}. '
                    "Export it again."
                ) from None
        yield place, {name: turns_from_columns(value) for name, value in row.items()}


def _decoder(kind: Any) -> Callable[[Any], Any] | None:
    """What turns this type's maps into mappings and parses its JSON; None if it has neither."""
    import pyarrow

    def apply(decode: Callable[[Any], Any] | None, value: Any) -> Any:
        return value if decode is None or value is None else decode(value)

    if isinstance(kind, pyarrow.JsonType):
        return json.loads
    if isinstance(kind, pyarrow.MapType):
        item = _decoder(kind.item_type)
        return lambda pairs: {str(key): apply(item, value) for key, value in pairs}
    if isinstance(kind, pyarrow.StructType):
        fields = {field.name: _decoder(field.type) for field in kind}
        if any(fields.values()):
            return lambda record: {key: apply(fields[key], v) for key, v in record.items()}
    elif kind.num_fields == 1 and (element := _decoder(kind.field(0).type)):
        return lambda values: [apply(element, value) for value in values]
    return None


@contextmanager
def _unreadable(source: object, what: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{source}: not a readable {what} file: {first_line(error)}. Export it again, or "
            "run `git lfs pull` if it was cloned."
        ) from None
