"""Generation by transformers' own `generate`, which serves every architecture."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sway.models.hf.causal.generation.sampling import Sampler

_GREEDY = {
    "do_sample": False, "num_beams": 1, "num_return_sequences": 1, "penalty_alpha": None,
    "stop_strings": None, "max_time": None, "use_cache": True, "return_dict_in_generate": False,
}  # fmt: skip
"""The sampler chooses, and the drafts say when to stop. The model's other settings still apply."""


def generate_padded(network: Any, sampler: Sampler, rows: Sequence[int], config: Any) -> None:
    """`generate` carries finished rows along, so it is started afresh once half have finished."""
    drafts, device = sampler.drafts.rows, sampler.tokens.device
    while rows := [row for row in rows if not drafts[row].finish]:
        texts = [drafts[row].tokens for row in rows]
        width = max(map(len, texts))
        ids = [own[:1] * (width - len(own)) + own for own in texts]
        mask = [[0] * (width - len(own)) + [1] * len(own) for own in texts]
        inputs = {
            "input_ids": torch.tensor(ids, device=device),
            "attention_mask": torch.tensor(mask, device=device),
            "pad_token_id": ids[0][0],
        }
        generate_until(0.5, network, sampler, rows, config, inputs)


def generate_until(
    share: float,
    network: Any,
    sampler: Sampler,
    rows: Sequence[int],
    config: Any,
    inputs: dict[str, Any],
) -> None:
    """One call of `generate`, which ends once this share of the rows has finished."""
    drafts = [sampler.drafts.rows[row] for row in rows]
    indices = torch.tensor(rows, device=sampler.tokens.device)

    def choose(input_ids: Tensor, scores: Tensor) -> Tensor:
        at = sampler.lengths[indices]
        sampler.advance(indices, scores)
        sampler.collect(rows, 1)
        chosen = sampler.tokens[indices, at].to(scores.device)
        return torch.full_like(scores, -torch.inf).scatter(1, chosen[:, None], 0)

    def enough(input_ids: Tensor, scores: Any, **_: Any) -> Tensor:
        done = [draft.finish is not None for draft in drafts]
        return torch.tensor(done, device=input_ids.device) | (sum(done) >= share * len(rows))

    own, network.generation_config = network.generation_config, config
    try:
        network.generate(
            max_new_tokens=min(draft.budget - len(draft.new) for draft in drafts),
            eos_token_id=list(sampler.drafts.stop_tokens) or None,
            logits_processor=[choose],
            stopping_criteria=[enough],
            **_GREEDY,
            **inputs,
        )
    finally:
        network.generation_config = own
