"""A file of people's labels: whether an answer is right, or which of two is better."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from sway.errors import InputError, listing, quoted
from sway.stats.arrays import stable_hash
from sway.stats.label_sample import FEWEST_LABELS
from sway.suite.items import readers
from sway.suite.items.readers.base import Note, Wanted, column_name, format_suffix, is_blank
from sway.suite.items.values import as_text

Drawn = Literal["page", "random", "picked"]
_DRAWN: dict[str, Drawn] = {"page": "page", "random": "random", "picked": "picked"}
_UNSURE = dict.fromkeys(("unsure", "?"), None)
_SPREADSHEETS = (".csv", ".tsv", ".xlsx", ".xlsm")
_OF_THE_ITEM = ("id", "prompt", "prompt_hash", "drawn")

T = TypeVar("T")


@dataclass(frozen=True)
class Layout:
    answers: tuple[str, ...]
    """The columns that hold the answers."""
    verdict: str
    words: Mapping[str, float | None]
    """What that column may hold, and what the first answer then scores."""
    usual: str
    aliases: Mapping[str, str]


RIGHT = Layout(
    answers=("output",),
    verdict="right",
    words={
        **dict.fromkeys(("true", "yes", "y", "1", "1.0", "right", "correct"), 1.0),
        **dict.fromkeys(("false", "no", "n", "0", "0.0", "wrong", "incorrect"), 0.0),
        **_UNSURE,
    },
    usual="true, false or unsure",
    aliases={"correct": "right"},
)
BETTER = Layout(
    answers=("a", "b"),
    verdict="better",
    words={"a": 1.0, "output": 1.0, "b": 0.0, "base_output": 0.0, "tie": 0.5, **_UNSURE},
    usual="a, b, tie or unsure",
    aliases={"output": "a", "base_output": "b"},
)


@dataclass(frozen=True)
class HumanLabel:
    file: str
    place: str
    id: str | None
    prompt: str | None
    """Names the item where there is no `id`."""
    prompt_hash: str | None
    """From the page, so that an id that is given to another question takes no label with it."""
    answers: tuple[str, ...]
    value: float | None
    """None for unsure."""
    drawn: Drawn | None
    from_spreadsheet: bool


def prompt_hash(prompt: str) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"p{stable_hash(prompt.split()) % 16**8:08x}"


def read_labels(path: Path, layout: Layout, note: Note) -> list[HumanLabel]:
    """A row whose cell for the verdict is empty has not been labelled yet, and is passed over."""
    needed = (*layout.answers, layout.verdict)
    known = frozenset({*_OF_THE_ITEM, *needed, *layout.aliases})
    labels, problems, blank, columns = [], [], [], dict[str, None]()
    has_gaps = False
    for place, record in readers.read(path, Wanted(known, frozenset()), note).records:
        given = record if isinstance(record, dict) else {}
        row = {column_name(key): value for key, value in given.items()}
        for alias, name in layout.aliases.items():
            if alias in row and name not in row:
                row[name] = row.pop(alias)
        columns |= dict.fromkeys(row)
        if row and row.get(layout.verdict, "") is not None and is_blank(row.get(layout.verdict)):
            blank.append(place)
            continue
        has_gaps = bool(blank)
        try:
            labels.append(_label(row, layout, path, place))
        except ValueError as error:
            problems.append(f"{place}: {error}")
    if columns and (absent := [name for name in needed if name not in columns]):
        raise InputError(
            f"{path}: it has no column {quoted(absent[-1])}, only {listing(columns, 12)}. This "
            f"probe's labels have {listing(('id', *needed), 4)}."
        )
    if problems:
        raise InputError(*problems)
    if not labels:
        raise InputError(f'{path}: there are no labels in this file. Fill in "{layout.verdict}".')
    is_ticked = len(labels) >= FEWEST_LABELS and len({label.value for label in labels}) == 1
    if has_gaps and is_ticked:
        raise InputError(
            f'{blank[0]}: "{layout.verdict}" is empty, and says the same wherever it is filled in, '
            "so an empty cell may mean the opposite. Fill in every row that was read, and delete "
            "the others."
        )
    if blank:
        note(f'{path}: passed over rows with no "{layout.verdict}" ({len(blank):,} in all).')
    if unused := columns.keys() - known:
        note(f"{path}: columns not used: {listing(map(quoted, sorted(unused)), 8)}.")
    return labels


def _label(row: dict[str, Any], layout: Layout, path: Path, place: str) -> HumanLabel:
    name, prompt, hashed = (_text(row, key) or None for key in _OF_THE_ITEM[:3])
    if name is None and prompt is None:
        raise ValueError('a label needs its item\'s "id". Add that, or else its "prompt".')
    for column in layout.answers:
        if column not in row:
            raise ValueError(f'a label needs the very answer that was read. Add it as "{column}".')
        if isinstance(row[column], dict | list):
            raise ValueError(f'"{column}" must be the answer as text, as the report has it.')
    return HumanLabel(
        file=str(path),
        place=place,
        id=name,
        prompt=prompt,
        prompt_hash=hashed,
        answers=tuple(_text(row, column) for column in layout.answers),
        value=_one_of(row, layout.verdict, layout.words, layout.usual),
        drawn=_one_of(row, "drawn", _DRAWN, "random or picked"),
        from_spreadsheet=format_suffix(path) in _SPREADSHEETS,
    )


def _text(row: dict[str, Any], column: str) -> str:
    return "" if is_blank(row.get(column)) else str(as_text(row[column])).strip()


def _one_of(row: dict[str, Any], column: str, words: Mapping[str, T], usual: str) -> T | None:
    word = _text(row, column)
    if word and word.lower() not in words:
        raise ValueError(f'"{column}" is {quoted(word)}. Write {usual}.')
    return words.get(word.lower())
