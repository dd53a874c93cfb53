"""A seeded sample of whole groups, drawn in one pass that holds little more than the sample."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sway.errors import plural
from sway.stats.arrays import stable_hash
from sway.suite.items.paths import nested_cells
from sway.suite.items.readers.base import Record, column_name, is_blank
from sway.suite.items.rows import Row


@dataclass(frozen=True)
class Sample:
    records: list[Record]
    """In the order of the source."""
    total: int
    """How many records the source has."""
    size: int
    """How many were asked for."""
    seed: int

    def describe(self) -> str:
        drawn, total = len(self.records), plural(self.total, "row")
        if drawn == self.total or drawn < self.size:
            return f"a sample of {self.size:,} takes every item of its {total}."
        whole = f" ({self.size:,} were asked for, and groups are kept whole)"
        return (
            f"using a sample of {drawn:,} of its {total}{whole if drawn > self.size else ''}, "
            f"drawn with seed {self.seed}."
        )


def draw_sample(
    records: Iterable[Record],
    size: int,
    seed: int,
    group_of: Callable[[Record], str | None],
    is_item: Callable[[Record], bool],
) -> Sample:
    """The first groups, in an order that the seed fixes, that together have `size` items.

    A group's rank is a hash of its name, so its members need not be adjacent, and a larger sample
    contains a smaller one. A record with no group is ranked by its position. `is_item` is asked
    only about records that would be kept.
    """
    groups: dict[int, list[tuple[int, Record]]] = {}
    last_first: list[int] = []  # a heap of negated ranks
    held = total = 0
    for total, record in enumerate(records, 1):
        rank = stable_hash(seed, "sample", group_of(record) or total)
        if (held >= size and rank > -last_first[0]) or not is_item(record):
            continue
        if rank not in groups:
            heapq.heappush(last_first, -rank)
        groups.setdefault(rank, []).append((total, record))
        held += 1
        while held - len(groups[-last_first[0]]) >= size:
            held -= len(groups.pop(-heapq.heappop(last_first)))
    kept = sorted(member for group in groups.values() for member in group)
    return Sample([record for _, record in kept], total, size, seed)


def group_reader(row_type: type[Row], columns: dict[str, str]) -> Callable[[Record], str | None]:
    """Finds an unchecked record's group, else its id, so that a sample outlasts edits to a file."""
    aliases = [(alias, field) for alias, field in row_type.aliases.items() if field not in columns]
    names = [
        (field, name)
        for field in ("group", "id")
        for name in [columns.get(field, field), *(alias for alias, to in aliases if to == field)]
    ]

    def group_of(record: Record) -> str | None:
        given = vars(record[1]) if isinstance(record[1], Row) else record[1]
        if isinstance(given, dict):
            named = dict(zip(map(column_name, given), given.values(), strict=True))
            named |= nested_cells(named, columns.values())
            for field, name in names:
                if not is_blank(named.get(name)):
                    return f"{field} {str(named[name]).strip()}"
        return None

    return group_of
