"""Which way of generating gives, on this model, what a plain forward pass gives."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from sway.models.hf.base import UNSUPPORTED, LoadedBase, prediction_error
from sway.models.hf.causal.forward import Forward
from sway.models.hf.causal.generation.padded import generate_padded
from sway.models.hf.causal.generation.sequences import Draft, Drafts
from sway.models.hf.causal.generation.unpadded import generate_unpadded

Way = Literal["unpadded", "padded", "solo"]
_PROMPTS, _SHARED, _STEPS = (2, 9, 5), 3, 3


class _Dictated(Drafts):
    """Writes the given tokens whatever the model says, and keeps what it said."""

    def __init__(self, sample: list[int]) -> None:
        rng = np.random.default_rng(0)
        self.rows = [Draft(sample[:_SHARED] + sample[-n:], _STEPS, rng) for n in _PROMPTS]
        self.stop_tokens, self._tokens = (), sample[_SHARED:]
        self.scores: dict[Draft, list[Tensor]] = {row: [] for row in self.rows}

    def extend(self, rows: Sequence[Draft], scores: Tensor) -> list[int]:
        for row, found in zip(rows, scores, strict=True):
            self.scores[row].append(found.float().cpu())
            row.new.append(self._tokens[len(row.new)])
            row.finish = "length" if len(row.new) == _STEPS else None
        return [row.new[-1] for row in rows]


@torch.no_grad()
def fastest_way(base: LoadedBase, forward: Forward) -> Way:
    config, sample = type(base.network.generation_config)(), base.sample.tolist()

    def error_of(generate: Any) -> float:
        try:
            generate(drafts := _Dictated(sample))
            found = torch.stack([s for row in drafts.rows for s in drafts.scores[row]])
        except UNSUPPORTED:
            return np.inf
        return prediction_error(found, expected)

    written = [row.prompt + sample[_SHARED:][: _STEPS - 1] for row in _Dictated(sample).rows]
    expected = torch.cat([base.plain(ids)[-_STEPS:] for ids in written])
    # In half precision, forgetting the past could hide within the tolerance.
    forgetful = torch.cat([base.plain(ids[-_STEPS:]) for ids in written])
    limit = min(base.tolerance, prediction_error(forgetful, expected) / 4)
    if error_of(lambda drafts: generate_unpadded(forward, drafts, config, 12)) <= limit:
        return "unpadded"
    padded = error_of(lambda drafts: generate_padded(base.network, drafts, config, base.device))
    return "padded" if padded <= limit else "solo"
