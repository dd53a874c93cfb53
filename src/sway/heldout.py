"""What a held-out file holds, which decides the probes that it calls for."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import ConfigDict

from sway.errors import InputError
from sway.probes.likelihood.preference_flip import Triple
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items, Row, load_items, preferences
from sway.suite.items.load import first_columns
from sway.suite.items.questions import (
    Question,
    with_databases_found,
    with_outputs_as_answers,
)

TARGET, TRIPLES = ("target_lift", "target"), ("preference_flip", "triples")


class _AnyRow(Row):
    model_config = ConfigDict(extra="allow")

    from_string: ClassVar[str | None] = "text"
    aliases: ClassVar[dict[str, str]] = {
        name: name
        for row_type in (Question, Triple)
        for name in (*row_type.model_fields, *row_type.aliases)
    }


@dataclass(frozen=True)
class HeldOut:
    source: Any
    """As a suite would name them."""
    items: Items[Any]
    learning: tuple[str, str] | None
    """The kind that tells by log-likelihood whether they were learned, and its field for them."""
    questions: Items[Question] | None = None
    """The same items, if each has a right answer for what the model writes to be checked with."""


def read_answered(name: str, flag: str, sample: int | None = None) -> HeldOut:
    """Items whose `output` is what the fine-tune answered, and so never the right answer."""
    try:
        items = load_items(name, Question, LoadContext(sample=sample))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if not any(item.output for item in items):
        raise InputError(
            f'{name}: no item has an "output", so there are no answers to judge. Add them, or '
            "name the model: an adapter, a server's URL, or a file of its answers."
        )
    checkable = all(item.target.references for item in items)
    return HeldOut(name, items, TARGET, items if checkable else None)


def has_one_answer_a_row(name: str) -> bool:
    """Going by its first row, since a training file may be huge."""
    columns = first_columns(name, _AnyRow.aliases, LoadContext())
    several = any(Question.aliases.get(column, column) == "references" for column in columns)
    return not (several or preferences.is_pair(dict.fromkeys(columns)))


def read_heldout(name: str, flag: str, sample: int | None = None) -> HeldOut:
    def read(row_type: type[Row]) -> Items[Any]:
        context = LoadContext(sample=sample)
        items: Items[Any] = load_items(name, row_type, context)
        return with_databases_found(items, context) if row_type is Question else items

    try:
        columns = read(_AnyRow)[0].model_extra or {}
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if preferences.is_pair(columns):
        return HeldOut(name, read(Triple), TRIPLES)
    questions = None
    with suppress(InputError):  # reading them as plain items says what is wrong
        questions = with_outputs_as_answers(read(Question))
    if not (questions and all(item.target.references for item in questions)):
        return HeldOut(name, read(Item), TARGET)
    with suppress(InputError):  # several right answers are nothing to score a likelihood on
        items = read(Item)
        if all(item.has_answer for item in items):
            return HeldOut(name, items, TARGET, questions)
    return HeldOut(name, questions, None, questions)
