"""A probe's items: an inline list, a file or a data set, or a sample of one."""

import difflib
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, get_args, overload

from pydantic import GetCoreSchemaHandler, ValidationError, ValidationInfo
from pydantic_core import CoreSchema, core_schema, to_jsonable_python

from sway.errors import (
    MAX_LISTED,
    InputError,
    did_you_mean,
    listing,
    once_each,
    quoted,
    without_numbers,
)
from sway.stats.arrays import Ints, linked_codes
from sway.suite.context import LoadContext
from sway.suite.items import labels, logs, readers
from sway.suite.items.copies import without_spacing
from sway.suite.items.layouts import LeftOut
from sway.suite.items.paths import nested_cells, outer_column
from sway.suite.items.readers.base import ItemFile, Record, Wanted, column_name, is_blank
from sway.suite.items.readers.hf_datasets import read_hub
from sway.suite.items.rows import Item, Row, unpack
from sway.suite.items.sample import draw_sample, group_reader
from sway.suite.items.selection import records_where
from sway.suite.items.source import ItemSource
from sway.suite.problems import explain, located
from sway.suite.yaml_tree import Map

MAX_ITEMS = 1_000_000
_VALUE = re.compile(r'(?<=not )".*"|(?<=the id )".*"|".*?"(?= is no )|(?<=\.)\d+(?=[."])')

_NOT_THE_ITEM = {"id", "topic", "group", "base_output", "base_stopped", "score"}

R = TypeVar("R", bound=Row)


class Items(Sequence[R], Generic[R]):
    """Validated rows, and where each came from. As a field: `prompts: Items[Item]`."""

    def __init__(
        self, rows: Sequence[R], places: Sequence[str], meta: dict[str, Any] | None = None
    ) -> None:
        self._rows = tuple(rows)
        self.places = tuple(places)
        self.meta = meta or {}
        """What a JSON or YAML file holds beside its list of items."""

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[R]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[R]: ...
    def __getitem__(self, index: int | slice) -> R | Sequence[R]:
        return self._rows[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Items) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Items({self.digest})"

    def take(self, indices: Iterable[int]) -> Self:
        chosen = list(indices)
        return type(self)([self[i] for i in chosen], [self.places[i] for i in chosen], self.meta)

    def without_copies(self, *, by_other_columns: bool = False) -> Self:
        """The first of the rows that differ only in their spacing, or in how they are labelled."""
        ignored = _NOT_THE_ITEM if by_other_columns else {*_NOT_THE_ITEM, "metadata"}
        first: dict[str, int] = {}
        for index, row in enumerate(self):
            said = row.model_dump_json(exclude=ignored, exclude_none=True)
            first.setdefault(without_spacing(said), index)
        return self if len(first) == len(self) else self.take(first.values())

    @cached_property
    def digest(self) -> str:
        """A hash of everything in the rows, and of nothing else."""
        digest = hashlib.sha256()
        for row in self:
            digest.update(row.model_dump_json(exclude_none=True).encode() + b"\n")
        return digest.hexdigest()

    @cached_property
    def content_hashes(self) -> list[str]:
        return [hashlib.sha256(row.content().encode()).hexdigest()[:16] for row in self]

    @cached_property
    def ids(self) -> list[str]:
        """Each row's `id`, or else its content's hash, numbered if it repeats."""
        seen: Counter[str] = Counter()
        ids = []
        for row, content in zip(self, self.content_hashes, strict=True):
            name = row.id or content
            seen[name] += 1
            ids.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        return ids

    @cached_property
    def topics(self) -> list[str | None]:
        return [row.topic for row in self]

    @cached_property
    def units(self) -> Ints:
        """Each row's sampling unit. Rows that share a group or their content are one unit."""
        contents = [without_spacing(row.content()) for row in self]
        rows = zip(self, contents, strict=True)
        links = [(content, ("group", row.group)) for row, content in rows if row.group is not None]
        return linked_codes(contents, links)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        (row_type,) = get_args(source) or (Item,)

        def validate(value: Any, info: ValidationInfo) -> Items[Any]:
            with located():
                return load_items(value, row_type, LoadContext.of(info))

        text = core_schema.str_schema()
        rows = [handler.generate_schema(row_type), *([text] if row_type.from_string else [])]
        file = handler.generate_schema(ItemSource)
        inline = core_schema.list_schema(core_schema.union_schema(list(rows)), min_length=1)
        forms: list[Any] = [text, inline, file]
        if row_type.from_string == "text":
            forms.append(core_schema.dict_schema(text, inline, min_length=2))
        return core_schema.with_info_plain_validator_function(
            validate,
            json_schema_input_schema=core_schema.union_schema(forms),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda i: i.digest),
        )


def load_items(value: Any, row_type: type[R], context: LoadContext) -> Items[R]:
    if isinstance(value, Items):
        return value
    size = context.sample if row_type.can_be_sampled else None
    context.sample_applies |= row_type.can_be_sampled
    is_mapping = isinstance(value, dict) and "path" not in value
    keyed = row_type.from_mapping(value, context.source) if is_mapping else None
    if keyed or isinstance(value, list | tuple):
        lines = getattr(value, "lines", None)
        records: Iterable[Record] = (
            (f"{context.source}:{lines[index]}" if lines else f"item {index + 1}", record)
            for index, record in enumerate(value)
        )
        rows, places = _validate(
            keyed or records, row_type, context, context.source, {}, strict=True
        )
        if not rows:
            raise ValueError("the list is empty. Give at least one item.")
        if size is None:
            return Items(rows, places)
        subject = f"{places[0]}, a list"
        drawn = _sampled(zip(places, rows, strict=True), size, row_type, context, subject, {})
        return Items([row for _, row in drawn], [place for place, _ in drawn])

    source = ItemSource.parse(value)
    if source.sample is not None and not row_type.can_be_sampled:
        raise ValueError('these rows make one table, and all are needed. Remove "sample".')
    columns, size = source.column_of(row_type.model_fields), size or source.sample
    where, part = source.locate(context)
    key = (where, part, row_type, size, source.model_dump_json(exclude={"path", "sample"}))
    if key not in context.loaded:
        read = partial(_read, where, source, _wanted(row_type, columns, part), context)
        name, file = f"{where}:{part}" if part else str(where), read()
        records = _selected(file, source, name, context)
        if _label_may_be_ktos(row_type, columns):
            to_item = partial(_item_or_none, columns=columns)
            meaning = cache(
                lambda: source.label_is or labels.meaning_of(read().records, to_item, name)
            )
            records = labels.settle(records, meaning, lambda text: context.note(f"{name}: {text}."))
        elif source.label_is:
            raise ValueError('"label_is" means nothing for these items. Remove it.')
        if size is not None and size <= MAX_ITEMS:
            records = _sampled(records, size, row_type, context, name, columns)
        elif not source.where and any(count > MAX_ITEMS for count in accumulate(file.counts)):
            raise _too_many(name)
        rows, places = _validate(
            records, row_type, context, name, columns, strict=False, used=source.where or ()
        )
        if not rows:
            about = f"{name}: rows "
            left_out = [
                text for text in context.notes if text.startswith(about) and "left out" in text
            ]
            if left_out:
                raise InputError(f"{left_out[0]} No other row is left. Add some.")
            raise InputError(f"{name}: there are no items in this file. Add some.")
        context.loaded[key] = Items(rows, places, file.meta)
    items: Items[R] = context.loaded[key]
    return items


def first_columns(value: Any, known: Iterable[str], context: LoadContext) -> set[str]:
    """The columns of the first record, and the fields that `columns` maps. Empty if the source
    cannot be read, which reading it whole will then explain."""
    aside, mapped = LoadContext(context.source, context.folder), dict[str, str]()
    with suppress(InputError, ValueError):
        if isinstance(value, list | tuple | Items):
            first = next(iter(value), None)
        else:
            source = ItemSource.parse(value)
            (where, part), mapped = source.locate(aside), source.columns or {}
            wanted = Wanted(frozenset({*known, *outer_columns(mapped.values())}), frozenset(), part)
            records = _selected(_read(where, source, wanted, aside), source, "", aside)
            first = next(iter(records), ("", None))[1]
        names = first.model_fields_set if isinstance(first, Row) else first
        if isinstance(names, dict | set):
            return {*map(column_name, names)} - outer_columns(mapped.values()) | {*mapped}
    return set()


def _read(where: Path | str, source: ItemSource, wanted: Wanted, context: LoadContext) -> ItemFile:
    wanted = replace(wanted, known=wanted.known | outer_columns(source.where or ()))
    if isinstance(where, Path):
        return readers.read(where, wanted, context.note)
    return read_hub(where, source.config, source.revision, wanted, context.note)


def _selected(
    file: ItemFile, source: ItemSource, name: str, context: LoadContext
) -> Iterable[Record]:
    if source.where is None:
        return file.records
    columns = {field: column_name(column) for field, column in (source.columns or {}).items()}
    return records_where(file.records, source.where, columns, name, context.note)


def _label_may_be_ktos(row_type: type[Row], columns: dict[str, str]) -> bool:
    used = {*row_type.model_fields, *row_type.aliases, *columns.values()}
    keeps_all = row_type.model_config.get("extra") == "allow"
    return issubclass(row_type, Item) and not keeps_all and "label" not in used


def _item_or_none(record: dict[str, Any], columns: dict[str, str]) -> Item | None:
    with suppress(InputError):
        rows, _ = _validate([("", record)], Item, LoadContext(), "", columns, strict=False)
        return rows[0] if rows else None
    return None


def _too_many(source: str) -> InputError:
    return InputError(
        f"{source}: over the limit of {MAX_ITEMS:,} items. Draw fewer at random with "
        "--sample 2000, or in a suite with {path: FILE, sample: 2000}."
    )


def _sampled(
    records: Iterable[Record],
    size: int,
    row_type: type[Row],
    context: LoadContext,
    source: str,
    columns: dict[str, str],
) -> list[Record]:
    def is_item(record: Record) -> bool:
        """False for a row that its layout leaves out. A bad row is reported if it is drawn."""
        quiet = LoadContext()
        with suppress(InputError):
            if not _validate([record], row_type, quiet, source, columns, strict=True)[0]:
                for text in quiet.notes:
                    context.note(text)
                return False
        return True

    sample = draw_sample(records, size, context.seed, group_reader(row_type, columns), is_item)
    context.note(f"{source}: {sample.describe()}")
    return sample.records


def _wanted(row_type: type[Row], columns: dict[str, str], part: str | None) -> Wanted:
    fields = row_type.model_fields
    numeric = {
        name
        for name, info in fields.items()
        if {info.annotation, *get_args(info.annotation)} & {int, float}
    }
    return Wanted(
        known=frozenset({*fields, *row_type.aliases, *outer_columns(columns.values())}),
        numeric=frozenset(columns.get(name, name) for name in numeric),
        part=part,
        from_mapping=row_type.from_mapping,
    )


def _validate(
    records: Iterable[tuple[str, Any]],
    row_type: type[R],
    context: LoadContext,
    source: str,
    columns: dict[str, str],
    *,
    strict: bool,
    used: Iterable[str] = (),
) -> tuple[list[R], list[str]]:
    """Rows and their places. A file may have columns that no field uses; a `strict` list not."""
    fields = row_type.model_fields
    keep_all = strict or row_type.model_config.get("extra") == "allow"
    rows: list[R] = []
    places: list[str] = []
    problems: list[str] = []
    seen_columns: dict[str, None] = {}
    unused: dict[str, None] = {}
    first_use: dict[str, str] = {}

    def note(text: str) -> None:
        context.note(f"{source}: {text}.")

    for count, (place, record) in enumerate(records, 1):
        if count > MAX_ITEMS:
            raise _too_many(source)
        if len(problems) > 4 * MAX_LISTED:
            problems.append(f"{place}: sway stopped checking here. Correct the rows above first.")
            break
        try:
            whole = _named(record, row_type)
            named = with_nested(whole, row_type, columns) if columns else whole
            seen_columns |= dict.fromkeys([*whole, *named])
            data = dict.fromkeys(named.keys() & row_type.blank_is_a_value, "")
            data |= {key: value for key, value in named.items() if not is_blank(value)}
            data = row_type.adapt(_apply(columns, data), columns, note)
            unused |= dict.fromkeys(data.keys() - fields)
            data = data if keep_all else _only_fields(data, row_type)
            row = row_type.model_validate(data)
        except LeftOut as reason:
            note(str(reason))
        except ValidationError as error:
            problems += explain(error, row_type, data, place)
        except ValueError as error:
            problems.append(f"{place}: {error}")
        else:
            if row.id is not None and first_use.setdefault(row.id, place) is not place:
                problems.append(
                    f"{place}: the id {quoted(row.id)} is already used at {first_use[row.id]}. "
                    "Give each item its own."
                )
            rows.append(row)
            places.append(place)

    for field, column in columns.items():
        if seen_columns and column not in seen_columns:
            hint = did_you_mean(column, seen_columns, "Its columns")
            raise InputError(f'{source}: there is no column "{column}" for "{field}". {hint}')
    if problems and not rows and not strict and unused:
        problems[1:] = [
            f"{source}: no row could be read. Its columns are {listing(seen_columns, 12)}. "
            "Rename them, or in a suite say which is which with "
            "{path: FILE, columns: {FIELD: COLUMN}}."
        ]
    if problems:
        raise InputError(*once_each(problems, _without_values))
    if not keep_all:
        idle = unused.keys() - {outer_column(column_name(name)) for name in used}
        _note_unused(idle, fields.keys() - seen_columns, source, context)
    return rows, places


def _only_fields(data: dict[str, Any], row_type: type[Row]) -> dict[str, Any]:
    fields, kept_in = row_type.model_fields, row_type.other_columns
    own = {key: value for key, value in data.items() if key in fields}
    if kept_in is None:
        return own
    others = {key: value for key, value in data.items() if key not in fields}
    if (given := unpack(own.pop(kept_in, None), "{")) is not None:
        others |= given if isinstance(given, dict) else {kept_in: given}
    if others:
        own[kept_in] = to_jsonable_python(others, bytes_mode="base64", fallback=str)
    return own


def _without_values(message: str) -> str:
    """What is wrong with a row and in which field, whatever value it holds there."""
    return without_numbers(_VALUE.sub("", message))


def _note_unused(unused: set[str], absent: set[str], source: str, context: LoadContext) -> None:
    """Of the columns that no probe so far has used, such as a label that only one of them reads."""
    start = f"{source}: columns not used: "
    context.notes[:] = [text for text in context.notes if not text.startswith(start)]
    context.unused[source] = unused = unused & context.unused.get(source, unused)
    if unused:
        near = [
            n for name in sorted(unused) for n in difflib.get_close_matches(name, absent, 1, 0.75)
        ]
        hint = f'. Rename one to "{near[0]}" if that is meant' if near else ""
        context.note(f"{start}{listing(map(quoted, sorted(unused)), 8)}{hint}.")


def _named(record: Any, row_type: type[Row]) -> dict[str, Any]:
    """The record as a mapping from tidied column names."""
    if isinstance(record, Row):
        return record.model_dump(exclude_none=True)
    if isinstance(record, str | int | float) and row_type.from_string:
        return {row_type.from_string: record}
    if not isinstance(record, dict):
        needed = [name for name, info in row_type.model_fields.items() if info.is_required()]
        raise ValueError(
            f"an item must be a mapping with {listing(needed, 9)}."
            if needed
            else "an item must be text, or a mapping of fields."
        )
    if (
        isinstance(record, Map)
        and len(record) == 1
        and re.search(r"\w \w", key := next(iter(record)))
    ):
        raise ValueError(f'{quoted(key)} is read as a field because ": " follows. Quote the text.')
    named = {column_name(key): value for key, value in record.items()}
    if len(named) < len(record):
        raise ValueError("two keys differ only in case or spaces. Keep one.")
    return named


def outer_columns(mapped: Iterable[str]) -> set[str]:
    return {name for path in map(column_name, mapped) for name in (path, outer_column(path))}


def with_nested(
    named: dict[str, Any], row_type: type[Row], columns: dict[str, str]
) -> dict[str, Any]:
    """Each path in `columns` as a column. The one that it lies in is used up, or a `response`
    would be taken for the right answer; but a field, or a part of a log, has more to give."""
    cells = nested_cells(named, columns.values())
    used = {outer_column(path) for path in columns.values() if path not in named}
    used -= {*row_type.model_fields, *columns.values()}
    return cells | {
        name: value
        for name, value in named.items()
        if name not in used or logs.is_request(value) or logs.is_response(value)
    }


def _apply(columns: dict[str, str], data: dict[str, Any]) -> dict[str, Any]:
    if not columns:
        return data
    rest = {k: v for k, v in data.items() if k not in columns and k not in columns.values()}
    return rest | {field: data[column] for field, column in columns.items() if column in data}
