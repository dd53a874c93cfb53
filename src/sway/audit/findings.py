"""What an audit finds: rows with one fault, and what is to become of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sway.audit.rows import TrainingRows
from sway.results.record import Record
from sway.results.text import excerpt, number
from sway.stats.arrays import Ints

Kind = Literal[
    "leak",
    "conflict",
    "duplicate",
    "label_noise",
    "coverage",
    "shortcut",
    "unsupported",
    "stock_text",
    "cut",
    "malformed",
]

HARMFUL_SHARE = 0.05
"""A model tends to repeat a fault about as often as it was shown it, and one bad answer in twenty
is noticed. Public data sets that train well have a few in a hundred at most."""
FEWEST_HARMFUL = 3
"""One or two rows are slips, however small the file."""
EXAMPLES = 10
_EXAMPLE_WIDTH = 200


class NotChecked(Exception):
    """A check does not apply to this data. The message reads on from "since"."""


class FlaggedRow(Record):
    line: int
    prompt: str = ""
    answer: str = ""
    note: str = ""
    """What is wrong with this row, where that differs from row to row."""


@dataclass(frozen=True, kw_only=True)
class Flag:
    kind: Kind
    message: str
    next_step: str
    file: TrainingRows
    lines: Ints
    """In `file`. The worst come first, if they are ranked."""
    examples: Sequence[FlaggedRow]
    stops_gate: bool = False
    to_drop: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    """The training file's lines that a clean copy leaves out. A hint has none."""
    phrase: str | None = None


def flag(
    kind: Kind,
    rows: TrainingRows,
    indices: Ints | Sequence[int],
    message: str,
    next_step: str,
    *,
    stops_gate: bool = False,
    drop: bool = False,
    note: Callable[[int], str] = lambda index: "",
    phrase: str | None = None,
) -> Flag:
    """For rows by their indices. `note` is asked only about the few that are shown."""
    chosen = np.asarray(indices, np.intp)
    lines = lines_of(rows, chosen)
    return Flag(
        kind=kind,
        message=message,
        next_step=next_step,
        file=rows,
        lines=lines,
        examples=[
            FlaggedRow(
                line=rows.lines[index],
                prompt=both_ends(rows.prompts[index], _EXAMPLE_WIDTH),
                answer=both_ends(rows.answers[index], _EXAMPLE_WIDTH),
                note=excerpt(note(index), _EXAMPLE_WIDTH),
            )
            for index in chosen[:EXAMPLES].tolist()
        ],
        stops_gate=stops_gate,
        to_drop=lines if drop else lines[:0],
        phrase=phrase,
    )


def lines_of(rows: TrainingRows, indices: Ints) -> Ints:
    return np.asarray(rows.lines, np.intp)[indices]


def is_harmful(count: int, of: int, share: float = HARMFUL_SHARE) -> bool:
    return count >= max(FEWEST_HARMFUL, share * of)


def counted(count: int, of: int, noun: str = "rows") -> str:
    """As in "412 of 2,000 rows (21%)"."""
    return f"{count:,} of {of:,} {noun} ({number(100 * count / of, 2)}%)"


def both_ends(text: str, width: int) -> str:
    """Footers, adverts and cuts are at the end, which an excerpt would hide."""
    if len(text) <= width:
        return text
    half = (width - 5) // 2
    start, end = text[:half], text[-half:]
    return f"{start.rpartition(' ')[0] or start} ... {end.partition(' ')[2] or end}"
