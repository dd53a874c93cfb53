"""Queries on a SQLite file or script, for a `Worker`, which keeps the time."""

import sqlite3
from functools import lru_cache
from pathlib import Path
from typing import Any

from sway.errors import InputError, first_line
from sway.scorers.running.worker import OverLimit
from sway.suite.items.readers.decoding import read_text

_HEADER = b"SQLite format 3\0"
_HEAP_BYTES = 2**30
"""For SQLite in all: the scripts that it holds, and one query's sorting."""
_RESULT_BYTES = 2**26
"""A result is copied to sway's own process."""
_KEPT_OPEN = 8
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")


def _authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    """ATTACH and VACUUM INTO both attach a file. A plain VACUUM attaches one with no name."""
    if action == sqlite3.SQLITE_ATTACH and first != "":
        return sqlite3.SQLITE_DENY
    if action == sqlite3.SQLITE_FUNCTION and second in _UNSAFE_FUNCTIONS:
        return sqlite3.SQLITE_DENY
    if action == sqlite3.SQLITE_PRAGMA and first != "data_version":  # which full-text search reads
        return sqlite3.SQLITE_IGNORE  # dumps set harmless ones; others would lift the limits
    return sqlite3.SQLITE_OK


def _connect(address: str) -> sqlite3.Connection:
    connection = sqlite3.connect(address, uri=True, isolation_level=None)
    connection.text_factory = lambda raw: raw.decode(errors="backslashreplace")
    connection.execute(f"PRAGMA hard_heap_limit = {_HEAP_BYTES}")
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _RESULT_BYTES)
    connection.execute("PRAGMA temp_store = MEMORY")
    connection.set_authorizer(_authorize)
    return connection


@lru_cache(maxsize=_KEPT_OPEN)
def _opened(path: Path, state: object) -> sqlite3.Connection:
    try:
        with path.open("rb") as file:
            is_script = file.read(len(_HEADER)) != _HEADER
        if is_script:
            connection = _connect(":memory:")
            connection.executescript(read_text(path, lambda note: None))
        else:  # even to read, SQLite may make files beside a database, unless that is immutable
            has_log = Path(f"{path}-wal").exists()
            connection = _connect(f"{path.as_uri()}?{'mode=ro' if has_log else 'immutable=1'}")
        (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except (OSError, ValueError, sqlite3.Error) as error:
        raise InputError(
            f"{path}: SQLite cannot open this database: {first_line(error)}. Give a SQLite file, "
            "or a script in SQLite's dialect that uses no other file."
        ) from None
    if not tables:
        raise InputError(f"{path}: this database has no tables. Give the one that the items query.")
    connection.set_authorizer(None)
    connection.execute("PRAGMA query_only = ON")
    connection.set_authorizer(_authorize)
    return connection


def load(path: Path) -> None:
    _opened(path, path.stat().st_ctime_ns)


def run(path: Path, query: str, most_rows: int) -> tuple[int, list[tuple[Any, ...]]]:
    """The number of columns, and the rows."""
    cursor = _opened(path, path.stat().st_ctime_ns).execute(query)
    rows, size = [], 0
    for row in cursor:
        rows.append(row)
        size += sum(len(value) for value in row if isinstance(value, str | bytes))
        if len(rows) > most_rows:
            raise OverLimit(f"returns more than {most_rows:,} rows")
        if size > _RESULT_BYTES:
            raise OverLimit("takes too much memory")
    return len(cursor.description or ()), rows
