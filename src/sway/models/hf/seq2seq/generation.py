"""Answering `Generate` with an encoder-decoder, through transformers' own `generate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sway.models.hf.batching import Batch, Piece
from sway.models.hf.causal.generation.checks import Way
from sway.models.hf.causal.generation.padded import generate_until
from sway.models.hf.causal.generation.planning import rows_of_batches
from sway.models.hf.causal.generation.reader import GenerationReader
from sway.models.hf.causal.generation.sampling import Sampler
from sway.models.hf.causal.generation.sequences import Draft, Drafts
from sway.models.hf.causal.reader import CurrentView
from sway.models.hf.padding import right_padded
from sway.models.hf.seq2seq.tokens import parts_of
from sway.models.hf.tokens import Encoded

_SHARE_OF_ROWS = 4
"""Batches are so many times smaller than a causal model's, since all prompts are read at once."""


class Seq2SeqGenerationReader(GenerationReader):
    def plan(
        self, model: CurrentView, encoded: Sequence[Encoded], batch_tokens: int, fewest: int
    ) -> list[Batch]:
        budget = self._budget(model.item_tokenizer.tokenizer)
        fewest = len(encoded) if model.base.mode == "solo" else fewest
        tokens = max(1, batch_tokens // _SHARE_OF_ROWS)
        planned = rows_of_batches(encoded, budget, model.network, tokens, fewest=fewest)
        return self._batches(encoded, planned, tokens)

    def _draft(
        self, model: CurrentView, piece: Piece, budget: int, rng: np.random.Generator
    ) -> Draft:
        context = model.item_tokenizer.limits.context or np.inf
        return Draft(parts_of(piece.item)[0].tolist(), int(min(budget, context - 1)), rng)

    def _write(self, model: CurrentView, drafts: Drafts, config: Any, batch_tokens: int) -> Way:
        base = model.base
        ids, mask = right_padded([row.prompt for row in drafts.rows], base.pad, base.device)
        inputs = {
            "input_ids": ids,
            "attention_mask": mask,
            "pad_token_id": base.pad,
            "decoder_start_token_id": base.start,
            "forced_eos_token_id": None,  # which would hide that an answer ran on
        }
        sampler, rows = Sampler(drafts, base.device), range(len(drafts.rows))
        generate_until(1, model.network, sampler, rows, config, inputs)
        if base.mode == "solo":
            return Way("solo", "its logits in a padded batch differ from a plain pass's")
        return Way("padded")
