"""The keys and values of the rows being written, in pages of one size from one pool.

A row takes a page when it needs one, and gives all of them back when it ends. So a step reads
hardly more than the rows really hold, however their lengths differ. The pages in use lie at the
front of the pool, and the pool never moves.
"""

import heapq
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sway.stats.arrays import Ints

KeysAndValues = tuple[Tensor, Tensor]
_NOWHERE = 2**30
"""The position of a page that no row has: past every token, so that none attends to it."""


class Shape(NamedTuple):
    rows: int
    pages: int


class PageTable(NamedTuple):
    """Who has which page, in tensors of a step's shape."""

    drafts: Tensor
    """[rows]: the draft that each row writes."""
    offsets: Tensor
    """[rows]: where its pages start in `order`."""
    order: Tensor
    """[pages]: the first row's pages in their order, then the second's, and so on."""
    owners: Tensor
    """[pages]: each page's row."""
    positions: Tensor
    """[pages]: how many tokens that row has on earlier pages."""

    @classmethod
    def within(cls, flat: Tensor, shape: Shape) -> "PageTable":
        return cls(*flat.split([shape.rows] * 2 + [shape.pages] * 3))


class PagePool:
    def __init__(self, capacity: int, page_tokens: int) -> None:
        self.capacity, self.page_tokens = capacity, page_tokens
        self.held: dict[int, list[int]] = {}
        """The pages of each draft that is being written."""
        self._free = list(range(capacity))
        self._layers: dict[int, KeysAndValues] = {}
        self._cleared = 0

    @property
    def used(self) -> int:
        return self.capacity - len(self._free)

    def pages_for(self, tokens: int) -> int:
        return -(-tokens // self.page_tokens)

    def grow(self, draft: int, tokens: int) -> None:
        """See that the draft has room for so many tokens."""
        own = self.held.setdefault(draft, [])
        while len(own) < self.pages_for(tokens):
            own.append(heapq.heappop(self._free))
            self._clear_up_to(own[-1] + 1)

    def release(self, draft: int) -> None:
        for page in self.held.pop(draft):
            heapq.heappush(self._free, page)

    def cells(self, draft: int, tokens: int) -> Ints:
        """Where its first tokens belong, each as page × tokens a page + place on the page."""
        page, place = np.divmod(np.arange(tokens), self.page_tokens)
        found: Ints = np.array(self.held[draft])[page] * self.page_tokens + place
        return found

    def write(self, layer: int, pages: Tensor, places: Tensor, new: KeysAndValues) -> KeysAndValues:
        """`new` is [tokens, heads, width]. Returns the layer's [pages, heads, places, width].

        Page `capacity` is never read. Idle rows write to it.
        """
        if layer not in self._layers:
            keys, values = (
                x.new_empty(self.capacity + 1, x.shape[1], self.page_tokens, x.shape[2])
                for x in new
            )
            keys[: self._cleared], values[: self._cleared] = 0, 0
            self._layers[layer] = keys, values
        for stored, x in zip(self._layers[layer], new, strict=True):
            stored[pages, :, places] = x
        return self._layers[layer]

    def table(self, shape: Shape, idle: int) -> Ints:
        """A `PageTable`, end to end. Rows that no draft needs write the draft `idle`."""
        self._move_below(shape.pages)
        held = list(self.held.values())
        # Every page must be in some row's sum, and one long list would be slow to add up.
        unused = sorted(page for page in self._free if page < shape.pages)
        lists = [own + unused[row :: len(held)] for row, own in enumerate(held)]
        order, counts = np.fromiter(chain(*lists), int), [len(own) for own in lists]
        offsets, rows = np.cumsum([0, *counts]), np.repeat(np.arange(len(held)), counts)
        owners, positions = np.empty((2, shape.pages), int)
        owners[order] = rows
        positions[order] = (np.arange(shape.pages) - offsets[rows]) * self.page_tokens
        positions[unused] = _NOWHERE
        spare = shape.rows - len(held)
        drafts, starts = [*self.held, *[idle] * spare], [*offsets[:-1], *[shape.pages] * spare]
        return np.concatenate([drafts, starts, order, owners, positions])

    def _move_below(self, limit: int) -> None:
        """Pages beyond it move into the gaps, so only they are copied."""
        self._clear_up_to(limit)
        sources, gaps = [], []
        for own in self.held.values():
            for rank, page in enumerate(own):
                if page >= limit:
                    own[rank] = heapq.heapreplace(self._free, page)
                    sources.append(page)
                    gaps.append(own[rank])
        if not sources:
            return
        moves = torch.tensor([sources, gaps])
        for stored in chain(*self._layers.values()):
            moves = moves.to(stored.device)
            stored[moves[1]] = stored[moves[0]]

    def _clear_up_to(self, page: int) -> None:
        """A weight of zero does not cancel a NaN. Memory that is never touched costs a CPU none."""
        if page > self._cleared:
            page = min(self.capacity, max(page, self._cleared + self._cleared // 8))
            for stored in chain(*self._layers.values()):
                stored[self._cleared : page].zero_()
            self._cleared = page
