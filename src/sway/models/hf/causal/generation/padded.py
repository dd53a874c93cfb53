"""Generation by transformers' own `generate`, which serves every architecture."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sway.models.hf.causal.generation.sequences import Draft, Drafts

_GREEDY = {
    "do_sample": False, "num_beams": 1, "num_return_sequences": 1, "penalty_alpha": None,
    "stop_strings": None, "max_time": None, "use_cache": True, "return_dict_in_generate": False,
}  # fmt: skip
"""`Drafts` does the choosing and the stopping. The model's other settings still apply."""


def generate_padded(network: Any, drafts: Drafts, config: Any, device: torch.device) -> None:
    """`generate` carries finished rows along, so it is started afresh once half have finished."""
    while rows := drafts.unfinished:
        width = max(len(row.tokens) for row in rows)
        pads = [width - len(row.tokens) for row in rows]
        ids = [row.tokens[:1] * pad + row.tokens for row, pad in zip(rows, pads, strict=True)]
        inputs = {
            "input_ids": torch.tensor(ids, device=device),
            "attention_mask": torch.tensor(
                [[0] * p + [1] * (width - p) for p in pads], device=device
            ),
            "pad_token_id": ids[0][0],
        }
        generate_until(0.5, network, drafts, rows, config, inputs)


def generate_until(
    share: float,
    network: Any,
    drafts: Drafts,
    rows: Sequence[Draft],
    config: Any,
    inputs: dict[str, Any],
) -> None:
    """One call of `generate`, which ends once this share of the rows has finished."""

    def choose(input_ids: Tensor, scores: Tensor) -> Tensor:
        chosen = torch.tensor(drafts.extend(rows, scores), device=scores.device)
        return torch.full_like(scores, -torch.inf).scatter(1, chosen[:, None], 0)

    def enough(input_ids: Tensor, scores: Any, **_: Any) -> Tensor:
        done = [row.finish is not None for row in rows]
        return torch.tensor(done, device=input_ids.device) | (sum(done) >= share * len(rows))

    own, network.generation_config = network.generation_config, config
    try:
        network.generate(
            max_new_tokens=min(row.budget - len(row.new) for row in rows),
            eos_token_id=list(drafts.stop_tokens) or None,
            logits_processor=[choose],
            stopping_criteria=[enough],
            **_GREEDY,
            **inputs,
        )
    finally:
        network.generation_config = own
