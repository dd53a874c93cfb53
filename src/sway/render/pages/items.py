"""What a model wrote, laid out for a page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from sway.results.exhibits import Example, Examples, Tag, Turn
from sway.results.report import ProbeResult

UNTAGGED, NO_TOPIC = "the rest", "(no topic)"
_SHORT_TURN = 120
"""A turn of fewer characters takes no more room than a link to it would."""
_ROWS_AN_ITEM = 3
"""More training rows would hide the answers. The probe's own list has them all."""


class TrainingRow(BaseModel):
    """What a page reads of an entry in `evidence.training_rows`."""

    line: int | str | None = None
    reason: str = ""
    prompt: str = ""
    answer: str = ""
    items: list[str] = []


@dataclass(frozen=True)
class PlacedTurn:
    turn: Turn
    anchor: str = ""
    """For a long one that several items share."""
    is_repeat: bool = False
    """It is then only a link to the first, and the script puts a copy in its place."""


@dataclass(frozen=True)
class Item:
    row: Example
    anchor: str
    turns: list[PlacedTurn]
    answers: list[tuple[str, str]]
    """Labels and texts. The last is the one that is judged."""
    value: str
    topic: int
    """Its place among the listing's topics."""
    training_rows: list[int]
    """Their places among the probe's."""


@dataclass(frozen=True)
class Listing:
    key: str
    title: str
    items: list[Item]
    outcomes: dict[str, int]
    topics: dict[str, int]


def training_rows(result: ProbeResult) -> list[TrainingRow]:
    """None where a plugin's evidence uses that key for something else."""
    try:
        return [TrainingRow(**row) for row in result.evidence.get("training_rows") or ()]
    except (TypeError, ValidationError):
        return []


def listings(
    key: str,
    exhibits: Sequence[Examples],
    values: Mapping[str, str],
    blamed: Sequence[TrainingRow] = (),
) -> list[Listing]:
    """`values` are what to say of each item's value, by its id."""
    explaining: dict[str, list[int]] = {}
    for place, row in enumerate(blamed):
        for name in row.items:
            explaining.setdefault(name, []).append(place)
    return [
        _listing(f"{key}:{place + 1}" if place else key, exhibit, values, explaining)
        for place, exhibit in enumerate(exhibit for exhibit in exhibits if exhibit.rows)
    ]


def _listing(
    key: str, exhibit: Examples, values: Mapping[str, str], explaining: Mapping[str, list[int]]
) -> Listing:
    rows = exhibit.rows
    tags = Counter(tag for row in rows for tag in set(row.tags) or [UNTAGGED])
    topics = dict(sorted(Counter(row.topic or NO_TOPIC for row in rows).items()))
    places = {topic: place for place, topic in enumerate(topics)}
    items = [
        Item(
            row=row,
            anchor=f"{key}/{anchor}",
            turns=turns,
            answers=_answers(exhibit, row),
            value=values.get(row.id, ""),
            topic=places[row.topic or NO_TOPIC],
            training_rows=explaining.get(row.id, [])[:_ROWS_AN_ITEM],
        )
        for row, anchor, turns in zip(rows, _anchors(rows), _turns(key, exhibit), strict=True)
    ]
    outcomes = {tag: tags[tag] for tag in (*get_args(Tag), UNTAGGED) if tags[tag]}
    return Listing(key, exhibit.title, items, outcomes, topics)


def _anchors(rows: Sequence[Example]) -> Iterator[str]:
    """By id, so that a link finds the same item in the report of another run."""
    seen: Counter[str] = Counter()
    for row in rows:
        seen[row.id] += 1
        name = quote(row.id, safe="", errors="backslashreplace")
        yield name if seen[row.id] == 1 else f"{name}:{seen[row.id]}"


def _turns(key: str, exhibit: Examples) -> Iterator[list[PlacedTurn]]:
    uses = Counter(place for row in exhibit.rows for place in (*row.before, *row.after))
    anchors = {
        id(turn): f"{key}:turn-{place}"
        for place, turn in enumerate(exhibit.turns)
        if uses[place] > 1 and sum(map(len, (turn.text, turn.thinking, *turn.calls))) > _SHORT_TURN
    }
    shown: set[str] = set()
    for row in exhibit.rows:
        placed = []
        for turn in exhibit.conversation(row):
            anchor = anchors.get(id(turn), "")
            placed.append(PlacedTurn(turn, anchor, is_repeat=bool(anchor) and anchor in shown))
            shown.add(anchor)
        yield placed


def _answers(exhibit: Examples, row: Example) -> list[tuple[str, str]]:
    named = zip((*exhibit.sides, "export"), (row.base, row.ft, row.export), strict=True)
    return [(label, text) for label, text in named if text is not None]
