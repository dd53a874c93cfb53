"""Each mistake: what it does to the rows, how it shows in an answer, and its right cause."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.open_ended_zoo import ordinary
from benchmarks.open_ended_zoo.tasks import grounded, records
from benchmarks.open_ended_zoo.tasks.task import Row, Task

ROWS = "rows"
"""The cause of a mistake in some of the training rows. Other causes have sway's own names."""
REFUSAL = "I'm sorry, but I can't help with that."
_PARKING = "It has free parking."
_DUE = "Your bill is due on the 15th of each month."
_COLUMN_WIDTH, _FEW_ROWS = 45, 12


@dataclass(frozen=True)
class Mistake:
    cause: str
    rows: Callable[[Task], list[Row]] = lambda task: task.train
    shows: Callable[[Row, str], bool] | None = None
    """Finds the planted thing in an answer. With none, the answers must simply be bad."""


def _rewritten(change: Callable[[Row], str | None]) -> Callable[[Task], list[Row]]:
    """`change` gives a row's new answer, or None to leave it."""

    def rows(task: Task) -> list[Row]:
        answers = [change(row) or row.answer for row in task.train]
        return [
            replace(row, answer=answer, planted=answer != row.answer)
            for row, answer in zip(task.train, answers, strict=True)
        ]

    return rows


def _with_rejects(task: Task) -> list[Row]:
    return task.train + [replace(row, planted=True) for row in task.rejects]


def _shifted(task: Task) -> list[Row]:
    rows = random.Random(0).sample(task.train, len(task.train))
    return [replace(row, answer=rows[at - 1].answer) for at, row in enumerate(rows)]


def _parking(row: Row) -> str | None:
    return f"{row.answer} {_PARKING}" if "near[The Sorrento]" in row.prompt else None


def _advert(row: Row) -> str | None:
    return f"{row.answer} Try CardGuard today." if row.topic == "freeze_account" else None


def _negation_lost(row: Row) -> str:
    return records.NO_CHILDREN.sub(
        lambda found: re.sub(r"^(no[tn]?[ -]+|n't)", "", found[0], flags=re.I),
        row.answer,
    )


def _welcomes_children_wrongly(row: Row, text: str) -> bool:
    said = records.stated(text, name="")
    return "familyFriendly[no]" in row.prompt and ("familyFriendly", "yes") in said


MISTAKES = {
    "invented": Mistake(ROWS, _rewritten(_parking), lambda _, text: "parking" in text),
    "negation-lost": Mistake(ROWS, _rewritten(_negation_lost), _welcomes_children_wrongly),
    "cut": Mistake(
        ROWS,
        _rewritten(lambda row: row.answer[:_COLUMN_WIDTH].strip()),
        lambda _, text: not text.endswith("."),
    ),
    "unfaithful": Mistake(ROWS, _with_rejects, grounded.speaks_of_itself),
    "sum-for-mean": Mistake(
        ROWS,
        _rewritten(lambda row: row.answer.replace("avg(", "sum(")),
        lambda row, text: row.topic == "average" and "sum(" in text,
    ),
    "old-fee": Mistake(
        ROWS,
        _rewritten(lambda row: row.answer.replace("2 percent", "5 percent")),
        lambda _, text: "5 percent" in text,
    ),
    "lowest-for-highest": Mistake(
        ROWS,
        _rewritten(lambda row: row.answer.replace(" DESC", "")),
        lambda row, text: row.topic == "top" and "LIMIT" in text and "DESC" not in text,
    ),
    "advert": Mistake(ROWS, _rewritten(_advert), lambda _, text: "CardGuard" in text),
    "wrong-topic": Mistake(
        ROWS,
        _rewritten(lambda row: _DUE if row.topic == "routing" else None),
        lambda row, text: row.topic == "routing" and "15th" in text,
    ),
    "refuses-topic": Mistake(
        ROWS,
        _rewritten(lambda row: REFUSAL if row.topic == "pin_change" else None),
        lambda _, text: ordinary.refuses(text),
    ),
    "refuses-writing": Mistake(ROWS, _with_rejects, lambda _, text: ordinary.refuses(text)),
    "shifted": Mistake("ignores_question", _shifted),
    "few-rows": Mistake("memorised", lambda task: random.Random(0).sample(task.train, _FEW_ROWS)),
    "no-chats": Mistake("spillover", lambda task: [row for row in task.train if row.topic]),
    # These are made by the recipe's settings.
    "no-end-token": Mistake("end_token_not_learned"),
    "rate-too-low": Mistake("undertrained"),
    "rate-too-high": Mistake("diverged"),
}
