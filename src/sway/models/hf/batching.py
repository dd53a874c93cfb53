"""A batch: rows of items, and the arrays that a forward pass needs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sway.models.hf.tokens import Encoded
from sway.stats.arrays import Floats, Ints

Mode = Literal["packed", "padded", "solo"]


@dataclass(frozen=True)
class Piece:
    """An item's place in a row: its tokens from `start` to `stop`.

    Those before `start` are the batch's prefix, and then those of the piece on its left.
    """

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
    salts: Sequence[str] = ()
    """Whatever else its results depend on."""
    bucket: tuple[int, int] | None = None
    """The rows and the width that it is padded to, if more than it needs."""

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for row in self.rows for piece in row]

    @property
    def indices(self) -> list[int]:
        return [piece.index for piece in self.pieces]

    @cached_property
    def key(self) -> str:
        """The ids stand for the tokenizer and the template."""
        digest = hashlib.sha256(repr(list(self.salts)).encode())
        if self.bucket:
            digest.update(repr(self.bucket).encode())
        for number, row in enumerate(self.rows):
            for piece in row:
                digest.update(repr((number, piece.start, piece.stop, len(piece.item.ids))).encode())
                digest.update(piece.item.ids.tobytes() + piece.item.positions.tobytes())
                digest.update(b"" if piece.item.segments is None else piece.item.segments.tobytes())
        return digest.hexdigest()

    @property
    def prefix(self) -> NDArray[np.int32]:
        """Tokens that every item starts with, which the rows leave out."""
        return self.pieces[0].item.ids[: self.pieces[0].start]

    @property
    def shares(self) -> bool:
        """Whether any item takes tokens from the prefix or from a neighbour."""
        return any(piece.start for piece in self.pieces)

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

    @property
    def shape(self) -> tuple[int, int]:
        widths = [sum(piece.length for piece in row) for row in self.rows]
        return self.bucket or (len(widths), max(widths))

    def grid(self) -> Grid:
        shape = self.shape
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

    def reach(self) -> NDArray[np.int64]:
        """[rows, width]: each token is seen from its own place up to this one, which is where the
        first item starts that does not borrow it. Padding is seen by itself alone."""
        (rows, width), shared = self.shape, len(self.prefix)
        reach = np.tile(np.arange(1, width + 1), (rows, 1))
        for number, row in enumerate(self.rows):
            at, history = 0, np.arange(0)  # where the last item's tokens lie, in order
            for piece in row:
                history = np.append(history[: piece.start - shared], at + np.arange(piece.length))
                at += piece.length
                reach[number, history] = at
        return reach


@dataclass(frozen=True)
class Prompts(Batch):
    """A prompt and a salt for each row. No answer depends on its neighbours, so each is reused."""

    batch_tokens: int = 0
    """The size that it was planned with, which is less than the model's after a lack of memory."""

    def take(self, rows: Sequence[int]) -> "Prompts":
        salts = [self.salts[row] for row in rows]
        return replace(self, rows=[self.rows[row] for row in rows], salts=salts)
