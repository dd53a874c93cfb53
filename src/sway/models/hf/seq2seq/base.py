"""An encoder-decoder's forward pass, and the load-time check that padding does not change it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from sway.errors import InputError
from sway.models.hf.base import LoadedBase, relative_error
from sway.models.hf.causal.batching import Batch
from sway.models.hf.padding import right_padded
from sway.models.hf.seq2seq.tokens import parts_of
from sway.models.hf.tokens import ItemTokenizer

_ANSWER_TOKENS = 5


class Seq2SeqBase(LoadedBase):
    def __init__(
        self, network: Any, item_tokenizer: ItemTokenizer, name: str, *, keep: bool
    ) -> None:
        starts = (
            getattr(config, f"{token}_token_id", None)
            for token in ("decoder_start", "bos")
            for config in (network.config, network.generation_config)
        )
        if (start := next((token for token in starts if token is not None), None)) is None:
            raise InputError(f'{name}: its config.json has no "decoder_start_token_id". Add it.')
        self.start: int = start
        self.pad: int = getattr(network.config, "pad_token_id", None) or 0
        super().__init__(network, item_tokenizer, name, keep=keep)
        prompts = [self.sample, self.sample[:_ANSWER_TOKENS]]
        together = self._logits(network, prompts, [prompts[1]] * 2)[1].float().cpu()
        agrees = relative_error(together, self.plain(prompts[1])) <= self.tolerance
        self.mode = "padded" if agrees else "solo"

    @staticmethod
    def model_classes(config: Any, name: str) -> list[Any]:
        return [transformers.AutoModelForSeq2SeqLM]

    def plain(self, ids: Any, network: Any = None) -> Tensor:
        logits = self._logits(network or self.network, [ids], [ids[:_ANSWER_TOKENS]])
        return logits[0].float().cpu()

    def forward(self, batch: Batch) -> Tensor:
        """[wanted positions, vocabulary]."""
        prompts, answers = zip(*(parts_of(piece.item) for piece in batch.pieces), strict=True)
        logits = self._logits(self.network, prompts, answers)
        rows = zip(logits, batch.pieces, prompts, strict=True)
        return torch.cat([row[(p.item.positions - len(own)).tolist()] for row, p, own in rows])

    @torch.no_grad()
    def _logits(self, network: Any, prompts: Sequence[Any], answers: Sequence[Any]) -> Tensor:
        device = self.device if network is self.network else network.device
        ids, mask = right_padded(prompts, self.pad, device)
        decoded, _ = right_padded([np.append(self.start, a) for a in answers], self.pad, device)
        inputs = {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": decoded}
        logits: Tensor = network(**inputs, use_cache=False).logits
        return logits
