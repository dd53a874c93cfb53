"""Items into batches. The plan depends only on the items and the layout, never on a view."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sway.backends.lm.tokens import Encoded
from sway.stats.arrays import Floats, Ints

Mode = Literal["packed", "padded", "solo"]

ROW_TOKENS = 128
"""Attention costs the square of a row's length, so many short rows beat one long row."""

MIN_PREFIX = 16
MIN_PREFIX_SAVING = 256
"""Tokens that sharing a prefix must save, to pay for its own forward pass."""


@dataclass(frozen=True)
class Layout:
    mode: Mode
    batch_tokens: int
    batch_positions: int
    """The most wanted positions in a batch, each of which costs a vocabulary of logits."""
    row_tokens: int = ROW_TOKENS
    share_up_to: int = 0
    """The longest item whose prefix may be shared with others."""
    rope_switch: int | None = None
    """LongRoPE changes frequencies for a whole batch once any item is longer than this."""


@dataclass(frozen=True)
class Piece:
    """An item's place in a row: its tokens from `start` to `stop`."""

    index: int
    item: Encoded
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Grid:
    """A batch as rectangular arrays. Padding is on the right, in segment -1."""

    ids: NDArray[np.int64]
    positions: NDArray[np.int64]
    segments: NDArray[np.int64]
    wanted: NDArray[np.bool_]


@dataclass(frozen=True)
class Batch:
    rows: Sequence[Sequence[Piece]]

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for row in self.rows for piece in row]

    @property
    def indices(self) -> list[int]:
        """The measurement's items in this batch, in the order in which their outputs come."""
        return [piece.index for piece in self.pieces]

    @property
    def prefix(self) -> NDArray[np.int32]:
        """Tokens that every item starts with, which the rows leave out."""
        return self.pieces[0].item.ids[: self.pieces[0].start]

    @cached_property
    def counts(self) -> Ints:
        """How many wanted positions each item has."""
        return np.array([len(piece.item.positions) for piece in self.pieces])

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    def sum_by_item(self, values: NDArray[Any]) -> Floats:
        """From a value for each wanted position to one for each item."""
        sums: Floats = np.add.reduceat(values.astype(np.float64), self.starts)
        return sums

    def mean_by_item(self, values: NDArray[Any]) -> Floats:
        means: Floats = (self.sum_by_item(values).T / self.counts).T
        return means

    def grid(self) -> Grid:
        shape = len(self.rows), max(sum(piece.length for piece in row) for row in self.rows)
        grid = Grid(
            np.full(shape, self.pieces[0].item.ids[0], dtype=np.int64),
            np.zeros(shape, dtype=np.int64),
            np.full(shape, -1, dtype=np.int64),
            np.zeros(shape, dtype=bool),
        )
        for number, row in enumerate(self.rows):
            at = 0
            for segment, piece in enumerate(row):
                cells = number, slice(at, at + piece.length)
                grid.ids[cells] = piece.item.ids[piece.start : piece.stop]
                grid.positions[cells] = np.arange(piece.start, piece.stop)
                grid.segments[cells] = segment
                grid.wanted[number, at + piece.item.positions - piece.start] = True
                at += piece.length
        return grid


def plan_batches(items: Sequence[Encoded], layout: Layout) -> list[Batch]:
    switch = layout.rope_switch or np.inf
    pieces = [
        # Tokens after the last wanted position cannot affect it, unless they switch LongRoPE.
        Piece(i, item, 0, len(item.ids) if len(item.ids) > switch else int(item.positions[-1]) + 1)
        for i, item in enumerate(items)
    ]
    groups = _by_prefix([piece for piece in pieces if piece.stop <= switch], layout)
    groups.append([piece for piece in pieces if piece.stop > switch])
    return [batch for group in groups for batch in _fill(group, layout)]


def _by_prefix(pieces: list[Piece], layout: Layout) -> list[list[Piece]]:
    """Groups that start alike, with their shared start cut off, and then the rest."""
    rest: list[Piece] = []
    candidates: list[Piece] = []
    for piece in pieces:
        fits = piece.item.positions[0] >= MIN_PREFIX and piece.stop <= layout.share_up_to
        (candidates if fits else rest).append(piece)
    alike: dict[bytes, list[Piece]] = {}
    for piece in candidates:
        alike.setdefault(piece.item.ids[:MIN_PREFIX].tobytes(), []).append(piece)
    groups = []
    for group in alike.values():
        length = min(int(piece.item.positions[0]) for piece in group)
        for piece in group:
            differ = np.flatnonzero(piece.item.ids[:length] != group[0].item.ids[:length])
            length = int(differ[0]) if len(differ) else length
        if length * (len(group) - 1) >= MIN_PREFIX_SAVING:
            groups.append([Piece(p.index, p.item, length, p.stop) for p in group])
        else:
            rest += group
    return [*groups, rest]


def _fill(pieces: list[Piece], layout: Layout) -> Iterator[Batch]:
    """Best-fit decreasing: each gap in a row takes the longest item that fits it."""
    pool = sorted(pieces, key=lambda piece: (piece.length, -piece.index))
    lengths = [piece.length for piece in pool]
    row_tokens = min(layout.row_tokens, layout.batch_tokens)
    while pool:
        packed = layout.mode == "packed" and lengths[-1] <= row_tokens
        width = row_tokens if packed else lengths[-1]
        most_rows = 1 if layout.mode == "solo" else max(1, layout.batch_tokens // width)
        rows: list[list[Piece]] = []
        wanted, full = 0, False
        while pool and len(rows) < most_rows and not full:
            if rows and width > row_tokens and lengths[-1] < 0.75 * width:
                break  # a narrower batch wastes less on padding
            row: list[Piece] = []
            room = width
            while (at := bisect_right(lengths, room) - 1) >= 0 and (packed or not row):
                wanted += len(pool[at].item.positions)
                if full := bool(rows or row) and wanted > layout.batch_positions:
                    break
                room -= lengths.pop(at)
                row.append(pool.pop(at))
            if full and rows and room > width / 4:  # too empty to be worth its padding
                for piece in reversed(row):
                    at = bisect_right(lengths, piece.length)
                    lengths.insert(at, piece.length)
                    pool.insert(at, piece)
            elif row:
                rows.append(row)
        yield Batch(rows)
