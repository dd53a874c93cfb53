"""An earlier run's verdict must not pass for this one's, however this one ends."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer

from sway.files import is_stream
from sway.results.text import printable

# How sway's own files start. No other file is moved, since it may be an input named by mistake.
PAGE = re.compile(r"<!doctype html>(?s:.*) · sway</title>")
REPORT = re.compile(
    r'\{\s*"schema_version": ?\d+,\s*"sway_version"'
    r"|## \S+ sway: "
    r'|<\?xml.*\s*<testsuites name="sway"'
    r"|name,kind,verdict,"
    r"|% Written by sway\."
    rf"|{PAGE.pattern}"
)
COMPARISON = re.compile(r'\{\s*"schema_version": ?\d+,\s*"baseline"')
SWEEP_TABLE = re.compile(r"adapter,verdict,")
WINNER = re.compile(r"((/|\w:\\|hf://).*|[\w.-]+/[\w.-]+)\n\Z")

_HEAD_BYTES = 4096


@contextmanager
def superseding(paths: Iterable[Path | None], start: re.Pattern[str]) -> Iterator[None]:
    """Each earlier file waits as NAME.earlier, and is deleted once a new one has its place.

    It is moved before the work, so that a process that is killed leaves no old verdict either.
    """
    places = {
        path.resolve(): Path(f"{path.resolve()}.earlier")
        for path in paths
        if path and not is_stream(path)
    }
    moved = []
    for path, earlier in places.items():
        with suppress(OSError):  # there is none, or writing there will be refused
            if start.match(_head(path)):
                path.replace(earlier)
                moved.append(path)
    try:
        yield
    finally:
        for path, earlier in places.items():
            with suppress(OSError):
                if path.exists() and start.match(_head(earlier)):
                    earlier.unlink()
        if waiting := [places[path].name for path in moved if not path.exists()]:
            said = f"What an earlier run wrote is now named {', '.join(waiting)}."
            typer.echo(printable(said), err=True)


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).decode(errors="replace")
