"""An encoder-decoder's forward pass, and the load-time check that padding does not change it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from sway.errors import InputError
from sway.models.hf.base import LoadedBase, prediction_error
from sway.models.hf.batching import Batch
from sway.models.hf.output_layer import input_of_output_layer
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
        agrees = prediction_error(together, self.plain(prompts[1])) <= self.tolerance
        self.mode = "padded" if agrees else "solo"

    @staticmethod
    def model_classes(config: Any, name: str) -> list[Any]:
        return [transformers.AutoModelForSeq2SeqLM]

    def plain(self, ids: Any, network: Any = None) -> Tensor:
        logits = self._logits(network or self.network, [ids], [ids[:_ANSWER_TOKENS]])
        return logits[0].float().cpu()

    def forward(self, batch: Batch) -> Tensor:
        """[wanted positions, vocabulary]."""
        return _wanted(self._every_logit(batch), batch)

    def states(self, batch: Batch) -> Tensor:
        return _wanted(input_of_output_layer(self.network, lambda: self._every_logit(batch)), batch)

    def any_logits(self) -> Tensor:
        return self._logits(self.network, [self.sample[:1]], [self.sample[:0]])

    def _every_logit(self, batch: Batch) -> Tensor:
        prompts, answers = zip(*(parts_of(piece.item) for piece in batch.pieces), strict=True)
        return self._logits(self.network, prompts, answers)

    @torch.no_grad()
    def _logits(self, network: Any, prompts: Sequence[Any], answers: Sequence[Any]) -> Tensor:
        device = self.device if network is self.network else network.device
        ids, mask = right_padded(prompts, self.pad, device)
        decoded, _ = right_padded([np.append(self.start, a) for a in answers], self.pad, device)
        inputs = {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": decoded}
        logits: Tensor = network(**inputs, use_cache=False).logits
        return logits


def _wanted(outputs: Tensor, batch: Batch) -> Tensor:
    rows = zip(outputs, (piece.item for piece in batch.pieces), strict=True)
    return torch.cat(
        [row[(item.positions - len(parts_of(item)[0])).tolist()] for row, item in rows]
    )
