"""Whether two queries' results are the same."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from typing import Any, NamedTuple

from sqlglot import TokenType, tokenize

Rows = list[tuple[Any, ...]]

_DIGITS = 10
"""A sum that is taken in another order differs in its last digits."""
_MOST_ARRANGEMENTS = 720
"""All those of six columns."""


class Ordering(NamedTuple):
    """The clauses of a query, outside all brackets, that choose and order its rows."""

    unlimited: str
    """The query without its LIMIT."""
    is_ordered: bool
    is_limited: bool
    offset: int

    @classmethod
    def of(cls, query: str) -> "Ordering":
        depth, outer = 0, []
        for token in tokenize(query, read="sqlite"):
            depth += token.token_type == TokenType.L_PAREN
            if not depth:
                outer.append(token)
            depth -= token.token_type == TokenType.R_PAREN
        kinds = [token.token_type for token in outer]
        if TokenType.LIMIT not in kinds:
            return cls(query, TokenType.ORDER_BY in kinds, False, 0)
        limit, *rest = outer[kinds.index(TokenType.LIMIT) :]
        match [token.text.upper() for token in rest]:
            case [_, "OFFSET", skipped] | [skipped, ",", _] if skipped.isdigit():
                offset = int(skipped)
            case _:
                offset = 0
        return cls(query[: limit.start], TokenType.ORDER_BY in kinds, True, offset)

    def with_ties_broken(self, width: int, direction: str) -> str:
        keys = ", ".join(f"{column + 1} {direction}" for column in range(width))
        return f"{self.unlimited}\n{',' if self.is_ordered else 'ORDER BY'} {keys}"


def rounded(rows: Rows) -> Rows:
    def near(value: Any) -> Any:
        is_inexact = isinstance(value, float) and not value.is_integer()
        return float(f"{value:.{_DIGITS}g}") if is_inexact else value

    return [tuple(map(near, row)) for row in rows]


def arrangements(rows: Rows) -> Iterator[Rows]:
    """With the columns in each order, since a question seldom says which comes first."""
    columns = list(zip(*rows, strict=True))
    for order in islice(permutations(columns), _MOST_ARRANGEMENTS):
        yield list(zip(*order, strict=True))


def aligned(rows: Rows, wanted: Rows) -> Iterator[Rows]:
    """The arrangements in which each column holds the values of the one in `wanted`."""
    own, theirs = ([*zip(*table, strict=True)] for table in (rows, wanted))
    counts = list(map(Counter, own))
    fits = [[n for n, c in enumerate(counts) if c == values] for values in map(Counter, theirs)]

    def orders(chosen: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        if len(chosen) == len(fits):
            yield chosen
            return
        for index in fits[len(chosen)]:
            if index not in chosen:
                yield from orders((*chosen, index))

    if all(fits.count(fit) == len(fit) for fit in fits):
        for order in islice(orders(()), _MOST_ARRANGEMENTS):
            yield list(zip(*(own[index] for index in order), strict=True))


def ties(rising: Rows, falling: Rows) -> list[Rows]:
    """The runs of rows that may come in any order, from a result with ties broken both ways.

    A run ends where both have given the same rows so far.
    """
    runs, start = [], 0
    owed: Counter[tuple[Any, ...]] = Counter()
    for end, pair in enumerate(zip(rising, falling, strict=False), 1):
        for row, step in zip(pair, (1, -1), strict=True):
            owed[row] += step
            if not owed[row]:
                del owed[row]
        if not owed:
            runs.append(rising[start:end])
            start = end
    return runs


def fits_ties(rows: Rows, runs: Sequence[Rows], offset: int) -> bool:
    """Whether each row comes from the run that holds its place."""
    start = -offset
    for run in runs:
        if start >= len(rows):
            break
        if not Counter(rows[max(start, 0) : max(start + len(run), 0)]) <= Counter(run):
            return False
        start += len(run)
    return start >= len(rows)
