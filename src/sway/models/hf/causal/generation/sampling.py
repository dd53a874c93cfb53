"""Choosing tokens on the device, which keeps every answer until the host asks for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import RepetitionPenaltyLogitsProcessor

from sway.models.hf.causal.generation.sequences import Drafts, Mark
from sway.models.loops import FEWEST_REPEATS, LONGEST_PERIOD

_BLOCK = 512
"""A draw picks a block of so many tokens, and then a token in it."""


class Sampler:
    """Its tensors have a row for each draft, and a spare one for the idle rows of a step.

    They never move or change shape, and `advance` never waits for the host, so it can be captured.
    """

    def __init__(self, drafts: Drafts, device: torch.device, penalty: float = 1) -> None:
        self.drafts, self.spare = drafts, len(drafts.rows)
        rows, request = [*drafts.rows, drafts.rows[0]], drafts.request
        limits = [len(row.prompt) + row.budget for row in rows]
        # Filled with the first token, so that the penalty can take all of a row as seen.
        tokens = np.repeat([row.prompt[:1] for row in rows], max(limits) + 1, axis=1)
        for own, row in zip(tokens, rows, strict=True):
            own[: len(row.prompt)] = row.prompt
        self.tokens = torch.as_tensor(tokens, dtype=torch.long, device=device)
        self.lengths = torch.tensor([len(row.prompt) for row in rows], device=device)
        self._starts, self._limits = self.lengths.clone(), torch.tensor(limits, device=device)
        self._marks = torch.zeros_like(self.tokens, dtype=torch.uint8)
        self._penalty: Any = RepetitionPenaltyLogitsProcessor(penalty) if penalty != 1 else None

        budget = max(row.budget for row in rows)
        longest = min(budget // FEWEST_REPEATS, LONGEST_PERIOD) if request.find_loops else 0
        self._periods = torch.arange(1, longest + 1, device=device)
        self._runs = self.tokens.new_zeros(len(rows), longest)
        """For each period: how many of the last tokens equal the one so many places before."""

        # One uniform draw a token from each row's own stream, so its batch does not matter.
        draws = np.zeros((len(rows), budget + 1 if request.temperature else 0))
        for own, row in zip(draws, drafts.rows, strict=False):
            row.rng.random(out=own)
        exact = torch.float32 if device.type == "mps" else torch.float64
        self._draws = torch.as_tensor(draws, dtype=exact, device=device)

    def advance(self, rows: Tensor, logits: Tensor) -> None:
        """Give these rows their next token. One that has spent its budget stays where it is."""
        at, logits = self.lengths[rows], logits.to(rows.device)
        if self._penalty:
            logits = self._penalty(self.tokens[rows], logits.float())
        scores = logits[:, : self.drafts.vocabulary]
        tokens = self._choose(rows, at - self._starts[rows], scores)
        marks = torch.where(scores.amax(-1).isfinite(), Mark.PLAIN.value, Mark.NOT_FINITE.value)
        if len(self._periods):
            marks = marks.maximum(self._repeats(rows, at, tokens) * Mark.REPEATS.value)
        self.tokens[rows, at], self._marks[rows, at] = tokens, marks.to(torch.uint8)
        self.lengths[rows] = torch.minimum(at + 1, self._limits[rows])

    def collect(self, rows: Sequence[int], steps: int) -> None:
        """Wait for the device, and hand the tokens of these rows' last steps to the drafts."""
        drafts = [self.drafts.rows[row] for row in rows]
        known = np.array([len(draft.prompt) + len(draft.new) for draft in drafts])
        width = self.tokens.shape[1]
        columns = np.minimum(known[:, None] + np.arange(steps), width - 1)
        cells = torch.as_tensor(
            np.array(rows)[:, None] * width + columns, device=self.tokens.device
        )
        both = torch.stack([self.tokens.flatten()[cells], self._marks.flatten()[cells].long()], 1)
        for draft, (tokens, marks) in zip(drafts, both.tolist(), strict=True):
            self.drafts.extend(draft, tokens, marks)
        self.drafts.show_progress()

    def _choose(self, rows: Tensor, written: Tensor, scores: Tensor) -> Tensor:
        request = self.drafts.request
        if not request.temperature:
            return scores.argmax(-1)
        chances = (scores.float() / request.temperature).softmax(-1)
        if request.top_p < 1:  # a token that ties with the last one inside is inside too
            ordered = chances.sort(descending=True).values
            last = (ordered[:, :-1].cumsum(-1) < request.top_p).sum(-1, keepdim=True)
            chances = chances * (chances >= ordered.gather(1, last))
        return inverse_cdf(chances, self._draws[rows, written])

    def _repeats(self, rows: Tensor, at: Tensor, tokens: Tensor) -> Tensor:
        before = self.tokens[rows[:, None], (at[:, None] - self._periods).clamp(min=0)]
        runs = (self._runs[rows] + 1) * (before == tokens[:, None])
        self._runs[rows] = runs
        return (runs >= self._periods).any(-1)


def inverse_cdf(chances: Tensor, draws: Tensor) -> Tensor:
    """In each row, the token at which the running sum passes the draw.

    A running sum over a vocabulary is too coarse in fp32 and slow in fp64. So only the sums of
    blocks, and then one block, are added up, in the precision of the draws.
    """
    rows, size = chances.shape
    blocks = pad(chances, (0, -size % _BLOCK)).view(rows, -1, _BLOCK)
    block, draws = _passing(blocks.sum(-1).to(draws.dtype), draws[:, None])
    inside = blocks.gather(1, block[..., None].expand(rows, 1, _BLOCK))[:, 0]
    within, _ = _passing(inside.to(draws.dtype), draws)
    return (block * _BLOCK + within)[:, 0].clamp(max=size - 1)


def _passing(weights: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """The index, and how far into its weight the draw lies, which is again a uniform draw."""
    below = weights.cumsum(-1)
    point = draws.clamp(0, 1 - torch.finfo(draws.dtype).eps) * below[:, -1:]
    index = torch.searchsorted(below, point, right=True).clamp(max=weights.shape[1] - 1)
    return index, 1 - (below.gather(1, index) - point) / weights.gather(1, index)
