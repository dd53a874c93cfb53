"""The answers of one batch, as the host knows them: their text, and when each ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from sway.models.loops import is_loop
from sway.models.requests import Finish, Generate

_LOOK_EVERY, _LOOKS_TO_PROVE = 16, 3
"""A loop is proven once the text has ended in one at so many looks, so many tokens apart."""
_BYTES_IN_A_CHARACTER = 4


class Mark(IntEnum):
    """What the device noticed as it chose a token."""

    PLAIN = 0
    REPEATS = 1
    """The tokens end in the same stretch twice. Only then is the text searched for a loop."""
    NOT_FINITE = 2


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
    _may_end_a_stop: dict[int, bool] = field(default_factory=dict)

    def extend(self, row: Draft, tokens: Sequence[int], marks: Sequence[int]) -> None:
        """Tokens past the answer's end are dropped, so it does not matter how many come at once."""
        for token, mark in zip(tokens, marks, strict=True):
            if row.finish:
                return
            if mark == Mark.NOT_FINITE:
                raise FloatingPointError('the logits are not finite: set "dtype" to fp32 or bf16')
            row.new.append(token)
            row.finish = self._finish(row, repeats=mark == Mark.REPEATS)

    def show_progress(self) -> None:
        done = sum(1 if row.finish else len(row.new) / row.budget for row in self.rows)
        self.progress(done / len(self.rows))

    def text(self, row: Draft) -> str:
        """Up to the stop token or the first stop string."""
        text = self.decode([token for token in row.new if token not in self.stop_tokens])
        return text[: min((text.find(s) for s in self.stop_strings if s in text), default=None)]

    def met_a_stop_string(self, row: Draft) -> bool:
        """Then its tokens go beyond its text."""
        return row.finish == "stop" and row.new[-1] not in self.stop_tokens

    def _finish(self, row: Draft, *, repeats: bool) -> Finish | None:
        if row.new[-1] in self.stop_tokens or self._ends_a_stop_string(row):
            return "stop"
        if len(row.new) >= row.budget:
            return "loop" if self.request.find_loops and is_loop(self.decode(row.new)) else "length"
        if len(row.new) % _LOOK_EVERY == 0:
            row.looping = row.looping + 1 if repeats and is_loop(self.decode(row.new)) else 0
        return "loop" if row.looping >= _LOOKS_TO_PROVE else None

    def _ends_a_stop_string(self, row: Draft) -> bool:
        """Decoding every row at every step would take longer than a GPU's step."""
        if not self.stop_strings:
            return False
        if (token := row.new[-1]) not in self._may_end_a_stop:
            # Alone, a token can lose its leading space, or be a part of a character.
            text = f" {self.decode([token])}"
            ends = any(stop[-1] in text for stop in self.stop_strings)
            self._may_end_a_stop[token] = ends or "\ufffd" in text
        if not self._may_end_a_stop[token]:
            return False
        tokens = 2 + max(len(stop.encode()) for stop in self.stop_strings)
        # Cut inside a character, a whole run of byte tokens is lost, and Llama 2's "\n" is one.
        for more in range(_BYTES_IN_A_CHARACTER):
            tail = self.decode(row.new[-tokens - more :])
            if not tail.startswith("\ufffd"):
                break
        return any(stop in tail for stop in self.stop_strings)
