"""Item files that are lines or trees: .txt, .jsonl, .json and .yaml."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sway.errors import InputError, listing
from sway.suite import yaml_tree
from sway.suite.items.readers import json_values
from sway.suite.items.readers.base import ItemFile, Note, Record, Wanted, column_name, format_suffix
from sway.suite.items.readers.decoding import DAMAGED, is_damaged, read_lines, read_text
from sway.suite.items.readers.nested import restore_if_exported

STREAM_LISTS_OVER = 2**20

_YAML_LINE = re.compile(r"^( *)(?:(-)(?=\s)|[^\s#])", re.MULTILINE)


def read_txt(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    """One item a line, exactly as written. A blank line is no item."""

    def records() -> Iterator[Record]:
        lines = read_lines(path, note, mark_damage=bool(wanted.on_bad_row))
        for number, line in enumerate(lines, 1):
            if wanted.on_bad_row and is_damaged(line):
                wanted.on_bad_row(number, DAMAGED)
            elif line.strip():
                yield f"{path}:{number}", line

    return ItemFile(records(), counts=(1 for line in read_lines(path, note) if line.strip()))


def read_json(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    """One document or a run of them: people save either under .json and .jsonl alike."""
    file = _json_file(path, wanted, note)
    return replace(file, records=restore_if_exported(file.records, str(path), note))


def _json_file(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    if json_values.starts_with_list_over(STREAM_LISTS_OVER, path, note):
        items = enumerate(json_values.read_elements(path, note), 1)
        records = ((f"{path}, item {number}", item) for number, item in items)
        return ItemFile(records, counts=(1 for _ in json_values.read_elements(path, note)))
    values = json_values.read_values(path, note, wanted.on_bad_row)
    head = list(islice(values, 2))
    if (
        len(head) == 1
        and isinstance(head[0][1], list | dict)
        and not _has_bad_rows(path, wanted, note)
    ):
        return _from_document(head[0][1], path, wanted)
    return ItemFile(
        ((f"{path}:{line}", value) for line, value in chain(head, values)),
        counts=(1 for _ in json_values.read_values(path, note)),
    )


def _has_bad_rows(path: Path, wanted: Wanted, note: Note) -> bool:
    """Then its one sound value is a row too, and no document."""
    bad: list[int] = []
    if wanted.on_bad_row:
        list(json_values.read_values(path, note, lambda line, problem: bad.append(line)))
    return bool(bad)


def read_yaml(path: Path, wanted: Wanted, note: Note) -> ItemFile:
    """The lists are counted before the text is parsed, which for a long file takes a minute."""
    text = read_text(path, note)
    meta: dict[str, Any] = {}

    @cache
    def parsed() -> ItemFile:
        document = yaml_tree.parse(text, str(path))
        if isinstance(document, str):
            raise InputError(f'{path}: this holds no list. Start each item with "- ".')
        return _from_document(document or [], path, wanted)

    def records() -> Iterator[Record]:
        meta.update(parsed().meta)
        yield from parsed().records

    def counts() -> Iterator[int]:
        yield (longest := _longest_list(text))
        yield sum(parsed().counts) - longest

    return ItemFile(records(), meta, counts())


def _longest_list(text: str) -> int:
    """The length of the longest outermost list that is written with dashes."""
    indent, length, longest = None, 0, 0
    for line in _YAML_LINE.finditer(text):
        depth, is_entry = len(line[1]), bool(line[2])
        if indent is not None and depth > indent:
            continue
        if not is_entry:
            indent, length = None, 0
            continue
        length = length + 1 if depth == indent else 1
        indent, longest = depth, max(longest, length)
    return longest


def _from_document(document: Any, path: Path, wanted: Wanted) -> ItemFile:
    """A list of items; a mapping around one such list; a list for each topic; columns of equal
    length; or one item."""
    meta: dict[str, Any] = {}
    if isinstance(document, dict):
        if keyed := wanted.from_mapping(document, str(path)):
            records = list(keyed)
            return ItemFile(records, counts=[len(records)])
        known = {key: document[key] for key in document if column_name(key) in wanted.known}
        lists = [key for key, value in document.items() if isinstance(value, list)]
        if known and all(_is_column(value) for value in known.values()):
            document = _from_columns(document, path)
        elif (content := sorted(known.keys() - {"id", "topic", "group"})) or not lists:
            others = [key for key in lists if key not in known and document[key]]
            if others and format_suffix(path) not in (".jsonl", ".ndjson"):
                raise InputError(
                    f'{path}: this could be one item, since it has "{content[0]}", or the items '
                    f'under "{others[0]}". Save the items as a plain list.'
                )
            document = [document]
        elif len(lists) > 1:
            raise InputError(
                f"{path}: this holds several lists ({listing(lists, 8)}). Save the one with the "
                "items as a file of its own."
            )
        else:
            meta = {key: value for key, value in document.items() if key != lists[0]}
            document = document[lists[0]]
    lines = getattr(document, "lines", None)
    places = (
        f"{path}:{lines[i]}" if lines else f"{path}, item {i + 1}" for i in range(len(document))
    )
    return ItemFile(zip(places, document, strict=True), meta, [len(document)])


def _is_column(value: Any) -> bool:
    """A list of cells, or pandas' mapping from row numbers to cells. A chat is neither."""
    if isinstance(value, dict):
        return bool(value) and all(key.isdigit() for key in value)
    return isinstance(value, list) and not any(isinstance(cell, dict) for cell in value)


def _from_columns(document: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    columns = {
        key: list(value.values()) if isinstance(value, dict) else value
        for key, value in document.items()
        if _is_column(value)
    }
    if len({len(cells) for cells in columns.values()}) > 1:
        sizes = listing((f"{key}: {len(cells)}" for key, cells in columns.items()), 8)
        raise InputError(f"{path}: its columns differ in length ({sizes}). Save a list of items.")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
