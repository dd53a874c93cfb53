"""The values in a JSON file. `json` reads lines and documents, and ijson streams a long list."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import ijson

from sway.errors import InputError, quoted
from sway.suite.items.readers.base import Note
from sway.suite.items.readers.decoding import DAMAGED, is_damaged, read_blocks, read_lines

_START_OF_VALUE = re.compile(r"[^ \t\n,]")
_HALF_A_PAIR = re.compile(r"\\ud[89ab]..([^\\]|\\[^u]|\\u[^d]|\\ud[^c-f])", re.IGNORECASE)


class _UniqueKeys(dict[str, Any]):
    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            raise ValueError(f"the key {quoted(key)} occurs twice in one object. Keep one.")
        super().__setitem__(key, value)


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        checked = _UniqueKeys()
        for key, value in pairs:
            checked[key] = value
    return record


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_as_object)


class _Unfinished(InputError):
    """The text ends inside a value."""


def read_values(
    path: Path, note: Note, on_bad_row: Callable[[int, str], None] | None = None
) -> Iterator[tuple[int, Any]]:
    """Each top-level value, after the line that it starts on.

    The file is read a line at a time, and whole from the first value that spans lines.
    """
    if on_bad_row and not _has_a_record_a_line(path, note):
        on_bad_row = None  # where one broken record ends, nothing can tell
    lines = read_lines(path, note, mark_damage=bool(on_bad_row))
    for number, line in enumerate(lines, 1):
        if on_bad_row and is_damaged(line):
            on_bad_row(number, DAMAGED)
            continue
        try:
            values = list(_values_in(line, number, path))
        except InputError as error:
            if on_bad_row:
                on_bad_row(number, str(error).removeprefix(f"{path}:{number}: "))
            elif isinstance(error, _Unfinished):
                yield from _values_in("\n".join([line, *lines]), number, path)
            else:
                raise
        else:
            yield from values


def _has_a_record_a_line(path: Path, note: Note) -> bool:
    lines = read_lines(path, note, mark_damage=True)
    head = [line.rstrip() for line in islice(filter(str.strip, lines), 100)]
    whole = sum(line.startswith("{") and line.endswith(("}", "},")) for line in head)
    return 2 * whole >= len(head) > 0 and not head[0].lstrip().startswith("[") and head[0] != "{"


def _values_in(text: str, line: int, path: Path) -> Iterator[tuple[int, Any]]:
    start = end = 0
    while found := _START_OF_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _invalid(error, path, line, line + text.count("\n", start, error.pos)) from None
        except RecursionError:
            raise InputError(f"{path}:{line}: the JSON is nested too deeply. Flatten it.") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        yield line, value


def _invalid(error: json.JSONDecodeError, path: Path, first: int, line: int) -> InputError:
    began = f" in the record from line {first}" if line != first else ""
    excerpt = quoted(error.doc[error.pos : error.pos + 30].split("\n")[0] or "the end")
    unfinished = error.pos == len(error.doc) or error.msg.startswith("Unterminated")
    return (_Unfinished if unfinished else InputError)(
        f"{path}:{line}: not valid JSON{began}: {error.msg.removesuffix(' at')} at {excerpt}. Use "
        "double quotes and no comments or trailing commas, and check that the file is complete."
    )


def starts_with_list_over(characters: int, path: Path, note: Note) -> bool:
    head = ""
    for block in read_blocks(path, note, mark_damage=True):  # its reader will judge that
        head = (head + block).lstrip()
        if not head.startswith("["):
            return False
        if len(head) > characters:
            with suppress(ValueError, RecursionError):
                _DECODER.raw_decode(head)
                return False
            return True
    return False


def read_elements(path: Path, note: Note) -> Iterator[Any]:
    """The elements of a file that is one list.

    ijson names no line, and refuses the NaN that Python writes. Where it stops, `json` reads the
    file whole, and either goes on or says what is wrong.
    """
    streamed = 0
    try:
        for element in _stream(path, note):
            yield element
            streamed += 1
    except (ijson.JSONError, ValueError):
        values = read_values(path, note)
        _, elements = next(values)
        if extra := next(values, None):
            raise InputError(
                f"{path}:{extra[0]}: not valid JSON: more follows the list. Save one list."
            ) from None
        yield from islice(elements, streamed, None)


def _stream(path: Path, note: Note) -> Iterator[Any]:
    found = ijson.sendable_list()
    parser = ijson.items_coro(found, "item", use_float=True, map_type=_UniqueKeys)
    recent = ""
    for block in read_blocks(path, note):
        recent = recent[-10:] + block
        if _HALF_A_PAIR.search(recent):
            raise ValueError('ijson would read half of a surrogate pair as "?"')
        if block:  # an empty one would end the input
            parser.send(block.encode())
        yield from found
        found.clear()
    parser.close()
    yield from found
