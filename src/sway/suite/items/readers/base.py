"""What every reader of item files takes and gives."""

import gzip
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from sway.errors import InputError, did_you_mean, first_line, listing, quoted

Note = Callable[[str], None]
Record = tuple[str, Any]
"""A place in a file, and the string or mapping that stands there."""


@dataclass(frozen=True)
class Wanted:
    known: frozenset[str]
    """Column names that mean something to the probe. They identify a table's header."""
    numeric: frozenset[str]
    part: str | None = None
    """The split of a data set, or the sheet of a workbook."""
    from_mapping: Callable[[Any, str], Iterable[Record] | None] = lambda document, source: None
    """The records of a mapping whose keys are themselves data, or None if it is no such thing."""
    on_bad_row: Callable[[int, str], None] | None = None
    """Told the line and the fault of a row that cannot be parsed. Unset: the file is refused."""


@dataclass(frozen=True)
class ItemFile:
    records: Iterable[Record]
    """Read as they are asked for, wherever the format allows."""
    meta: dict[str, Any] = field(default_factory=dict)
    counts: Iterable[int] = ()
    """Numbers that are quick to get, and add up to no more than the number of records."""


@lru_cache(maxsize=1024)
def column_name(header: object) -> str:
    """` Dec Cos` and `dec_cos` are one column."""
    return re.sub(r"[\s-]+", "_", str(header).replace("\ufeff", "").strip().lower())


def is_blank(value: Any) -> bool:
    """Null, an empty cell, or the NaN that pandas writes for one."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def format_suffix(path: Path) -> str:
    """`.jsonl`, for `a.jsonl` and for `a.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """The file, decompressed if it is gzip. Downloads often gain or lose the `.gz`."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: its gzip data is damaged or cut short: {first_line(error)}. Copy it again."
        ) from None
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"{path}: cannot read it: {cause}. Name a readable file.") from None


def choose_part(source: object, noun: str, names: list[str], chosen: str | None) -> str:
    """A split or a sheet. One of several is never guessed: it might be the training data."""
    if chosen is None and len(names) > 1:
        raise InputError(
            f"{source}: this has several {noun}s ({listing(names, 8)}). Choose one with "
            f'"{noun}", or add it to the name, as in "{source}:{names[-1]}".'
        )
    if chosen is not None and chosen not in names:
        hint = did_you_mean(chosen, names, f"Its {noun}s")
        raise InputError(f"{source}: there is no {noun} {quoted(chosen)}. {hint}")
    return chosen or names[0]
