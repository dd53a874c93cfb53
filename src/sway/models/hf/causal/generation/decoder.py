"""sway's own decoder: rows come and go, while every tensor of a step stays where it is."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sway.models.hf.causal.forward import Forward
from sway.models.hf.causal.generation import attention
from sway.models.hf.causal.generation.graphs import Pace, Step
from sway.models.hf.causal.generation.pages import PagePool, PageTable, Shape
from sway.models.hf.causal.generation.sampling import Sampler
from sway.stats.arrays import shared_start

_REFILL_SHARE = 0.25
"""Reading prompts takes a pass of its own, so they wait until they would add so many rows."""
_PADDED_PASSES = 4
"""Padded and with the prefix before each, prompts that attend together hold so many passes."""


@dataclass(frozen=True)
class Room:
    rows: int
    """That are written at once."""
    tokens: int
    """Whose keys and values are held at once. One row is written even if it needs more."""
    prompt_tokens: int
    """That are read in one pass."""


class Decoder:
    """Writes one batch in one view. Its graphs end with it, so none can meet other weights."""

    def __init__(self, forward: Forward, sampler: Sampler, pace: Pace, room: Room) -> None:
        self._forward, self._sampler, self._pace, self._room = forward, sampler, pace, room
        self._drafts = drafts = sampler.drafts.rows
        starts = [draft.prompt[:-1] for draft in drafts]
        shared = shared_start(min(starts), max(starts)) if len(drafts) > 1 else 0
        self._shared = starts[0][:shared]
        self._prefix: attention.Prefix = {}
        self._own = [len(draft.prompt) - len(self._shared) for draft in drafts]
        self._waiting = deque(sorted(range(len(drafts)), key=lambda row: -self._own[row]))
        self._most_pages = [
            -(-(own + draft.budget) // pace.page_tokens)
            for own, draft in zip(self._own, drafts, strict=True)
        ]
        wanted = sorted(self._most_pages)[-room.rows :]
        capacity = max(wanted[-1], min(sum(wanted), room.tokens // pace.page_tokens))
        self._pool = PagePool(capacity, pace.page_tokens)
        self._shape: Shape | None = None
        self._table = torch.empty(0)
        self._replay: Step | None = None

    def run(self) -> None:
        if self._shared:
            positions, attend = range(len(self._shared)), attention.for_prefix(self._prefix)
            self._read(attend, self._shared, positions, [0])
        while self._waiting or self._pool.held:
            if rows := self._admit():
                self._read_prompts(rows)
                self._collect(rows, 1)
            else:
                self._take_steps()

    def _admit(self) -> list[int]:
        """The waiting drafts that start now. Each is sure of the pages for its whole budget."""
        live, rows = self._pool.held, list[int]()
        free = self._pool.capacity - sum(self._most_pages[row] for row in live)
        for row in self._waiting:
            free -= self._most_pages[row]
            if free < 0 or len(live) + len(rows) == self._room.rows:
                break
            rows.append(row)
        if len(rows) < min(len(self._waiting), _REFILL_SHARE * len(live)):
            return []
        for row in rows:
            self._pool.grow(self._waiting.popleft(), self._own[row])
        return rows

    def _read_prompts(self, rows: Sequence[int]) -> None:
        passes, size = [list[int]()], 0
        for row in rows:
            if size and size + self._own[row] > self._room.prompt_tokens:
                passes.append([])
                size = 0
            passes[-1].append(row)
            size += self._own[row]
        shared, padded = len(self._shared), _PADDED_PASSES * self._room.prompt_tokens
        for together in passes:
            sizes = [self._own[row] for row in together]
            cells = [self._pool.cells(row, self._own[row]) for row in together]
            logits = self._read(
                attention.for_prompts(self._pool, self._prefix, cells, shared, padded),
                [token for row in together for token in self._drafts[row].prompt[shared:]],
                np.concatenate([shared + np.arange(size) for size in sizes]),
                np.cumsum(sizes) - 1,
            )
            self._sampler.advance(self._tensor(together), logits)

    def _read(self, attend: attention.Attend, ids: Any, positions: Any, wanted: Any) -> Tensor:
        """The logits at the wanted places of one row of tokens."""
        ids, positions, wanted = map(self._tensor, (ids, positions, wanted))
        with attention.attending_by(attend, self._forward.network):
            return self._forward.logits_at(
                wanted, input_ids=ids[None], position_ids=positions[None], use_cache=False
            )

    def _take_steps(self) -> None:
        rows, pool = list(self._pool.held), self._pool
        left = max(self._drafts[row].budget - len(self._drafts[row].new) for row in rows)
        steps = min(self._pace.steps, left)
        for row in rows:
            draft = self._drafts[row]
            pool.grow(row, self._own[row] + min(len(draft.new) + steps - 1, draft.budget))
        shape = self._pace.shape(Shape(len(rows), pool.used), self._shape, pool.capacity)
        table = self._tensor(pool.table(shape, idle=self._sampler.spare))
        if shape == self._shape:
            self._table.copy_(table)
        else:
            self._shape, self._table, self._replay = shape, table, None
        for _ in range(steps):
            if self._replay:
                self._replay()
            elif self._pace.capture:
                self._replay = self._pace.capture(self._step)
            else:
                self._step()
        self._collect(rows, steps)

    def _step(self) -> None:
        """One more token for every row. It reads no number from the device, and sends it none."""
        assert self._shape is not None
        sampler, table = self._sampler, PageTable.within(self._table, self._shape)
        last = sampler.lengths[table.drafts] - 1
        idle, own = table.drafts == sampler.spare, last - len(self._shared)
        attend = attention.for_step(self._pool, self._prefix, table, own, idle)
        ids, network = sampler.tokens[table.drafts, last], self._forward.network
        with attention.attending_by(attend, network):
            found = network(input_ids=ids[:, None], position_ids=last[:, None], use_cache=False)
        sampler.advance(table.drafts, found.logits.flatten(0, 1))

    def _collect(self, rows: Sequence[int], steps: int) -> None:
        self._sampler.collect(rows, steps)
        for row in rows:
            if self._drafts[row].finish:
                self._pool.release(row)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=self._forward.device)
