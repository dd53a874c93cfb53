"""What a result's evidence also holds where the suite names its training data."""

from sway.results.record import Record


class LeakedItem(Record):
    place: str
    """The held-out item's file and line."""
    copies: str
    """The training row's."""
    how: str


class Leaks(Record):
    """As `evidence.leaks`: the held-out items that no figure counts."""

    count: int
    of: int
    items: list[LeakedItem]


class BlamedRow(Record):
    line: int
    """In the training file. Where that has no lines, the row's number."""
    reason: str
    prompt: str
    answer: str
    items: list[str]
    """The ids of the failing items that are most like it, among those that it explains."""


class BlamedGroup(Record):
    """All the rows that do one bad thing."""

    summary: str
    lines: list[int]
    """The likeliest first."""
    num_items: int
    """How many failing items they explain."""


class Blame(Record):
    training_file: str
    training_summary: str
    training_rows: list[BlamedRow]
    """The likeliest few of each group. Empty if none stands out."""
    training_groups: list[BlamedGroup]
