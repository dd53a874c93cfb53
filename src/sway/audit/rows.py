"""A training file as columns of text. It may be huge, and a bad row is counted, not refused."""

import hashlib
import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import GetCoreSchemaHandler, ValidationError, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from sway.errors import InputError, did_you_mean, first_line, listing, plural
from sway.suite.context import LoadContext
from sway.suite.items import Item, Row, labels, layouts, multiple_choice, preferences, readers
from sway.suite.items.chat import Message, as_turns
from sway.suite.items.labels import LABEL_COLUMNS
from sway.suite.items.load import outer_columns, with_nested
from sway.suite.items.paths import outer_column
from sway.suite.items.questions import Question
from sway.suite.items.readers.base import Record, Wanted, column_name, is_blank
from sway.suite.items.readers.hf_datasets import read_hub
from sway.suite.items.selection import records_where
from sway.suite.items.source import ItemSource
from sway.suite.items.turns import ROLES, is_chat
from sway.suite.items.values import as_text, unpack
from sway.suite.problems import located

_FIELDS = dict.fromkeys([*Question.model_fields, "label", "chosen", "rejected", "positive"])
_KNOWN = frozenset({*_FIELDS, *Question.aliases, *preferences.ALIASES, *LABEL_COLUMNS, "anchor"})
_LINE, _LONGEST_LINE = re.compile(r":\d+$"), 12


class Texts(NamedTuple):
    """What one row says, whatever its layout."""

    prompt: str
    """Every turn of the user's or a tool's, a line apart. Plain text is all prompt."""
    answer: str = ""
    """Every reply that was trained on, a line apart; or the label, or the chosen answer."""
    context: str = ""
    """The system prompt and the tools."""
    earlier: tuple[tuple[int, int], ...] = ()
    """In a longer chat: how long `prompt` and `answer` are after each reply but the last."""
    has_an_empty_turn: bool = False


class BadRow(NamedTuple):
    line: int
    problem: str


@dataclass(eq=False, repr=False)
class TrainingRows:
    """Columns with one entry for each row that could be read. `Texts` says what they hold."""

    source: str
    unit: str = "line"
    """What `lines` count: "line", or "row" where a file has no lines, as Parquet has none."""
    prompts: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    contexts: list[str] = field(default_factory=list)
    topics: list[str | None] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    """Where each row starts, counted from 1."""
    earlier: dict[int, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    """By index, for the chats with several replies."""
    bad: list[BadRow] = field(default_factory=list)
    left_out: list[int] = field(default_factory=list)
    """The lines of sound rows that were no target, such as those that KTO trained against."""
    beside: dict[int, str] = field(default_factory=dict)
    """By index: a `context` or a `database`, on which the answer rests, if no turn holds it."""
    rejected: dict[int, int] = field(default_factory=dict)
    """By index: a hash of a preference pair's rejected answer."""
    with_empty_turns: list[int] = field(default_factory=list)
    plain_texts: "array[int]" = field(default_factory=lambda: array("q"))
    """The indices of the rows that are a `text` or a pair of them, and so hold no reply."""
    path: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    other_columns: list[str] = field(default_factory=list)
    """Those that the first row has beside what was read of it."""
    read: Callable[[], Iterable[Record]] = tuple
    """Reads the source's records again, as they were written."""

    def __len__(self) -> int:
        return len(self.prompts)

    def __getitem__(self, index: int) -> Texts:
        own = self.prompts[index], self.answers[index], self.contexts[index]
        return Texts(*own, self.earlier.get(index, ()))

    def replies_of(self, index: int) -> list[str]:
        answer, earlier = self.answers[index], self.earlier.get(index)
        if not earlier:
            return [answer]
        ends = [-1, *(end for _, end in earlier), len(answer)]
        return [answer[start + 1 : end] for start, end in pairwise(ends)]

    def place(self, line: int) -> str:
        return f"{self.source}:{line}" if self.unit == "line" else f"{self.source}, row {line}"

    def reread(self) -> Iterator[tuple[int, Any]]:
        """Every record that can be parsed, after its line."""
        return ((_line(place), record) for place, record in self.read())

    def records(self) -> Iterator[Any]:
        """The record of each row, in order."""
        others = {*(bad.line for bad in self.bad), *self.left_out}
        return (record for line, record in self.reread() if line not in others)

    def item_of(self, record: Any) -> Item:
        """With all its turns, as a trainer has it. Raises ValueError if it is no sound item."""
        named = _named(record, self.columns)
        named.pop("label", None)
        fields = _adapted(named, self.columns)
        return Item.model_validate({k: v for k, v in fields.items() if k in Item.model_fields})

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        """As a probe's field, it is written as `Items` are."""

        def validate(value: Any, info: ValidationInfo) -> TrainingRows:
            with located():
                is_read = isinstance(value, TrainingRows)
                return value if is_read else read_training_rows(value, LoadContext.of(info))

        inline = core_schema.list_schema(min_length=1)
        forms: list[Any] = [core_schema.str_schema(), inline, handler.generate_schema(ItemSource)]
        return core_schema.with_info_plain_validator_function(
            validate,
            json_schema_input_schema=core_schema.union_schema(forms),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda r: r.digest),
        )

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.lines.tobytes())
        for column in (self.prompts, self.answers, self.contexts, self.topics):
            for text in column:
                digest.update(f"{text}\0".encode())
        digest.update(repr((self.earlier, self.bad)).encode())
        return digest.hexdigest()


def read_training_rows(value: Any, context: LoadContext | None = None) -> TrainingRows:
    """All the rows of a source as a suite names it. No sample is drawn, and it is read once.

    Raises InputError if no row can be read, and ValueError if `value` names nothing.
    """
    context = context or LoadContext()
    if isinstance(value, list | tuple):
        lines = getattr(value, "lines", None)
        places = [f":{lines[index]}" if lines else "" for index in range(len(value))]
        inline = [*_numbered(zip(places, value, strict=True))]
        return _collect(TrainingRows(context.source, read=lambda: inline), inline, {})
    source = ItemSource.parse(value)
    columns, (where, part) = source.column_of(_FIELDS), source.locate(context)
    key = (where, part, TrainingRows, source.model_dump_json(exclude={"path", "sample"}))
    if key not in context.loaded:
        name = f"{where}:{part}" if part else str(where)
        known = _KNOWN | outer_columns([*columns.values(), *(source.where or ())])

        def read(on_bad_row: Callable[[int, str], None] = lambda *_: None) -> Iterable[Record]:
            wanted = Wanted(known, frozenset(), part, Item.from_mapping, on_bad_row)
            if isinstance(where, Path):
                file = readers.read(where, wanted, context.note)
            else:
                file = read_hub(where, source.config, source.revision, wanted, context.note)
            if source.where is None:
                return _numbered(file.records)
            return records_where(_numbered(file.records), source.where, columns, name, context.note)

        path = where if isinstance(where, Path) else None
        rows = TrainingRows(name, path=path, columns=columns, read=read)
        meaning = source.label_is or partial(_meaning_of_labels, read, columns)
        records = read(lambda line, problem: rows.bad.append(BadRow(line, problem)))
        context.loaded[key] = _collect(rows, records, columns, meaning)
    loaded: TrainingRows = context.loaded[key]
    return loaded


def texts_of(item: Row) -> Texts:
    """A held-out item, read as a training row is."""
    fields = item.model_dump(exclude_none=True)
    fields.pop("score", None)
    if "anchor" in fields:
        return Texts(fields["anchor"], fields["positive"])
    if "chosen" in fields:
        fields["completion"] = fields["chosen"]
    return _texts(fields)


def _meaning_of_labels(
    read: Callable[[], Iterable[Record]], columns: Mapping[str, str]
) -> labels.Meaning:
    """Where it cannot be told, every row is kept."""

    def to_item(record: dict[str, Any]) -> Item | None:
        with suppress(ValueError, layouts.LeftOut):
            texts = _texts(_adapted(_named(record, columns), columns))
            return Item(prompt=texts.prompt, completion=texts.answer or None)
        return None

    with suppress(InputError):
        return labels.meaning_of(read(), to_item, "") or "class"
    return "class"


def _numbered(records: Iterable[Record]) -> Iterator[Record]:
    """Each place ends in ":" and its line, or if it has none, is "#" and its number."""
    for number, (place, record) in enumerate(records, 1):
        yield place if _LINE.search(place[-_LONGEST_LINE:]) else f"#{number}", record


def _line(place: str) -> int:
    return int(place.rpartition(":")[2].removeprefix("#"))


def _collect(
    rows: TrainingRows,
    records: Iterable[Record],
    columns: Mapping[str, str],
    meaning: labels.Meaning | Callable[[], labels.Meaning] = "class",
) -> TrainingRows:
    shared: dict[str, str] = {}  # one copy of each label, topic and system prompt
    seen: dict[str, None] = {}
    for place, record in records:
        line, rows.unit = _line(place), "line" if ":" in place else "row"
        if isinstance(record, dict):
            seen |= dict.fromkeys(record)
        try:
            named = _named(record, columns)
            label = named.pop("label", None)
            fields = _adapted(named, columns)
            texts = _texts(fields if label is None else fields | {"label": label})
            if label is not None and fields.keys() & {"completion", "messages"}:
                meaning = meaning() if callable(meaning) else meaning
                if meaning == "kto" and labels.truth(str(label).strip().lower()) is False:
                    raise layouts.LeftOut
            topic = _text(fields["topic"]).strip() if "topic" in fields else ""
            beside = fields.get("context") or fields.get("database")
            beside = _text(beside) if beside else ""
        except layouts.LeftOut:
            rows.left_out.append(line)
        except ValidationError as error:
            rows.bad.append(BadRow(line, error.errors()[0]["msg"].removeprefix("Value error, ")))
        except ValueError as error:
            rows.bad.append(BadRow(line, first_line(error) + "."))
        else:
            if not rows.prompts:
                rows.other_columns = [name for name in fields if name not in _FIELDS]
            if texts.earlier:
                rows.earlier[len(rows)] = texts.earlier
            if texts.has_an_empty_turn:
                rows.with_empty_turns.append(len(rows))
            if beside:
                rows.beside[len(rows)] = shared.setdefault(beside, beside)
            if "rejected" in fields:
                rows.rejected[len(rows)] = hash(str(fields["rejected"]))
            if "text" in fields or "text_pair" in fields:
                rows.plain_texts.append(len(rows))
            rows.prompts.append(texts.prompt)
            rows.answers.append(shared.setdefault(texts.answer, texts.answer))
            rows.contexts.append(shared.setdefault(texts.context, texts.context))
            rows.topics.append(shared.setdefault(topic, topic) or None)
            rows.lines.append(line)
    rows.bad.sort()
    _refuse_if_unread(rows, [*map(column_name, seen)], columns)
    return rows


def _refuse_if_unread(rows: TrainingRows, seen: Sequence[str], columns: Mapping[str, str]) -> None:
    for name, column in columns.items():
        if seen and column not in seen and outer_column(column) not in seen:
            hint = did_you_mean(column, seen, "Its columns")
            raise InputError(f'{rows.source}: there is no column "{column}" for "{name}". {hint}')
    if len(rows):
        return
    if not rows.bad:
        raise InputError(f"{rows.source}: there is no row that a model was trained on. Add some.")
    problem = f"{rows.place(rows.bad[0].line)}: {rows.bad[0].problem}"
    unread = f"{rows.source}: none of its {plural(len(rows.bad), 'row')} could be read."
    if seen:
        unread += (
            f" Its columns are {listing(seen, 12)}. Rename them, or in a suite say which is which "
            "with {path: FILE, columns: {FIELD: COLUMN}}; `sway audit` takes --column FIELD=COLUMN."
        )
    raise InputError(problem, unread)


def _named(record: Any, columns: Mapping[str, str]) -> dict[str, Any]:
    if isinstance(record, str | int | float):
        return {"text": record}
    if not isinstance(record, dict):
        raise ValueError("a row must be text, or a mapping of fields")
    named = {column_name(key): value for key, value in record.items() if not is_blank(value)}
    if not columns:
        return named
    named = with_nested(named, Question, dict(columns))
    rest = {k: v for k, v in named.items() if k not in columns and k not in columns.values()}
    return rest | {name: named[column] for name, column in columns.items() if column in named}


def _adapted(record: dict[str, Any], mapped: Mapping[str, str]) -> dict[str, Any]:
    """Under the names of a `Question`'s fields. Validating it as one would take far longer."""
    if _is_in_normal_form(record):
        return record
    if preferences.is_pair(record):
        source = layouts.Source(mapped, _ignore)
        layouts.before_aliases(record, source)
        for alias, name in preferences.ALIASES.items():
            if alias in record and name not in record:
                record[name] = record.pop(alias)
        preferences.to_pair(record, source)
        return record | {"completion": record.get("chosen")}
    if "output" in record and "completion" not in record:
        record["completion"] = record.pop("output")
    return Question.adapt(record, mapped, _ignore)


def _is_in_normal_form(record: dict[str, Any]) -> bool:
    """Most rows are, and trying every layout on each would take three times as long."""
    names = record.keys() - {"id", "topic", "group"}
    if names == {"messages"} and isinstance(chat := record["messages"], list):
        return len(chat) > 1 and all(map(_is_plain_turn, chat))
    if names in ({"text"}, {"prompt", "completion"}):
        return all(isinstance(record[name], str) and "role" not in record[name] for name in names)
    return False


def _is_plain_turn(turn: Any) -> bool:
    plain = isinstance(turn, dict) and len(turn) == 2 and isinstance(turn.get("content"), str)
    return plain and turn.get("role") in ROLES


def _ignore(note: str) -> None:
    """The layouts' notes are about scoring."""


def _texts(fields: dict[str, Any]) -> Texts:
    prompt = answer = ""
    context = [json.dumps(fields["tools"], default=str)] if fields.get("tools") else []
    ends: list[tuple[int, int]] = []
    has_an_empty_turn = False
    for role, said, trained in _turns(fields):
        has_an_empty_turn |= role in ("user", "assistant") and not said.strip()
        if trained:
            answer = f"{answer}\n{said}" if ends else said
            ends.append((len(prompt), len(answer)))
        elif role in ("system", "developer"):
            context.append(said)
        elif role != "assistant":
            prompt = f"{prompt}\n{said}" if prompt else said
    options = unpack(fields.get("choices"))
    if isinstance(options, list) and not all(str(option) in prompt for option in options):
        prompt = multiple_choice.with_options(prompt, [*map(_text, options)])
    label = next((fields[name] for name in LABEL_COLUMNS if name in fields), None)
    if (second := fields.get("text_pair")) is not None and label is None:
        answer = _text(second)
    elif second is not None:
        prompt = f"{prompt}\n{_text(second)}"
    if not answer and (given := fields.get("references") or ([] if label is None else [label])):
        answer = _text(given[0])
    if not prompt.strip():
        if not answer.strip():
            raise ValueError('it has no "text", "prompt" or "messages"')
        if "chosen" not in fields:
            raise ValueError("it has an answer, but no prompt")
        return Texts(answer)
    return Texts(prompt, answer, "\n".join(context), tuple(ends[:-1]), has_an_empty_turn)


def _turns(fields: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Each one's role and words, and whether it is a reply that was trained on."""
    for name in ("messages", "text", "prompt", "completion"):
        if (given := fields.get(name)) is None:
            continue
        turns = given if name in ("messages", "text") else as_turns(given)
        if not is_chat(turns):
            if name == "messages" or isinstance(turns, list | dict):
                raise ValueError(f'"{name}" is neither text nor a list of messages')
            yield "user", _text(turns), name == "completion"
            continue
        for turn in turns:
            if _is_plain_turn(turn):
                role, said, trained = turn["role"], _text(turn["content"]), True
            else:
                message = Message.model_validate(turn)
                role, said, trained = message.role, _text(message.plain), message.trained
            yield role, said, trained and role == "assistant" and name != "prompt"


def _text(value: Any) -> str:
    text = as_text(value)
    return text if isinstance(text, str) else json.dumps(text, ensure_ascii=False, default=str)
