"""The answers being written in one batch: how each picks its next token, and when it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import TemperatureLogitsWarper, TopPLogitsWarper

from sway.models.loops import is_loop
from sway.models.requests import Finish, Generate

_LOOK_EVERY, _LOOKS_TO_PROVE = 16, 3
"""A loop is proven once the text has ended in one at so many looks, so many tokens apart."""


@dataclass(eq=False)
class Draft:
    prompt: list[int]
    budget: int
    rng: np.random.Generator
    new: list[int] = field(default_factory=list)
    finish: Finish | None = None
    looping: int = 0

    @property
    def tokens(self) -> list[int]:
        return self.prompt + self.new


@dataclass
class Drafts:
    rows: Sequence[Draft]
    request: Generate
    stop_tokens: Sequence[int]
    stop_strings: Sequence[str]
    vocabulary: int
    """Logits beyond it belong to tokens that only another view has."""
    decode: Callable[[Sequence[int]], str]
    progress: Callable[[float], None]

    @property
    def unfinished(self) -> list[Draft]:
        return [row for row in self.rows if row.finish is None]

    def extend(self, rows: Sequence[Draft], scores: Tensor) -> list[int]:
        """Give each row its next token. One that has finished is left as it is."""
        tokens = self._choose(rows, scores[:, : self.vocabulary].float())
        for row, token in zip(rows, tokens, strict=True):
            if row.finish is None:
                row.new.append(token)
                row.finish = self._finish(row)
        self.progress(np.mean([1 if r.finish else len(r.new) / r.budget for r in self.rows]).item())
        return tokens

    def text(self, row: Draft) -> str:
        """Up to the stop token or the first stop string."""
        text = self.decode([token for token in row.new if token not in self.stop_tokens])
        return text[: min((text.find(s) for s in self.stop_strings if s in text), default=None)]

    def met_a_stop_string(self, row: Draft) -> bool:
        """Then its tokens go beyond its text."""
        return row.finish == "stop" and row.new[-1] not in self.stop_tokens

    def _choose(self, rows: Sequence[Draft], scores: Any) -> list[int]:
        if not scores.amax(-1).isfinite().all():
            raise FloatingPointError('the logits are not finite: set "dtype" to fp32 or bf16')
        if not self.request.temperature:
            return list(scores.argmax(-1).tolist())
        scores = TemperatureLogitsWarper(float(self.request.temperature))(None, scores)
        if self.request.top_p < 1:
            scores = TopPLogitsWarper(self.request.top_p)(None, scores)
        # One uniform draw a token from each row's own stream, so its batch does not matter.
        below = scores.cpu().double().softmax(-1).cumsum(-1)
        draws = torch.tensor([[row.rng.random()] for row in rows], dtype=below.dtype)
        return torch.searchsorted(below, draws * below[:, -1:], right=True).flatten().tolist()

    def _finish(self, row: Draft) -> Finish | None:
        if row.new[-1] in self.stop_tokens:
            return "stop"
        if self.stop_strings:
            tail = self.decode(row.new[-2 - max(len(s.encode()) for s in self.stop_strings) :])
            if any(stop in tail for stop in self.stop_strings):
                return "stop"
        spent = len(row.new) >= row.budget
        if self.request.find_loops and (spent or len(row.new) % _LOOK_EVERY == 0):
            row.looping = row.looping + 1 if is_loop(self.decode(row.new)) else 0
            if row.looping >= (1 if spent else _LOOKS_TO_PROVE):
                return "loop"
        return "length" if spent else None
