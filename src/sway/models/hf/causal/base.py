"""Load-time checks: each shortcut must give what a plain forward pass gives, or it is not used."""

import sys
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from sway.errors import InputError
from sway.models.devices import quiet
from sway.models.hf.base import LoadedBase, Unsupported, prediction_error, trying
from sway.models.hf.batching import Batch, Mode, Piece
from sway.models.hf.causal.forward import Forward
from sway.models.hf.causal.generation.graphs import pace_for
from sway.models.hf.products import through_onednn
from sway.models.hf.tokens import Encoded, ItemTokenizer

_LENGTHS = (7, 1, 5, 9)
_PREFIX = 4


class CausalBase(LoadedBase):
    def __init__(
        self, network: Any, item_tokenizer: ItemTokenizer, name: str, *, keep: bool
    ) -> None:
        super().__init__(network, item_tokenizer, name, keep=keep)
        self.forward, self.pace = Forward(network), pace_for(network, self.device)
        self._items = np.split(self.sample, np.cumsum(_LENGTHS)[:-1])
        self.mode = self._batching_mode()
        config = network.config.get_text_config()
        # Llama 4 scales and chunks attention by a token's place in the row, not by its position.
        steps = (getattr(config, name, None) for name in ("floor_scale", "attention_chunk_size"))
        self.dense_up_to = _dense_up_to(config)
        """Beyond this, attention picks its keys, and breaks ties by their place in the row."""
        self.widest = max(1, min([self.dense_up_to, *(step - 1 for step in steps if step)]))
        windows = (getattr(config, name, None) for name in ("sliding_window", "window_size"))
        self.window = min([self.widest, *filter(None, windows)])
        """Up to this length, every token attends to all before it."""
        rope = getattr(config, "rope_parameters", None) or {}
        switch = rope.get("rope_type") == "longrope" and rope.get(
            "original_max_position_embeddings"
        )
        self.rope_switch: int = switch or sys.maxsize

    @staticmethod
    def model_classes(config: Any, name: str) -> list[Any]:
        causal, wrapper = (
            transformers.AutoModelForCausalLM,
            transformers.AutoModelForImageTextToText,
        )
        text_only = config.get_text_config() is config or type(config) not in wrapper._model_mapping
        known = type(config) in causal._model_mapping or hasattr(config, "auto_map")
        if text_only and not known:
            raise InputError(
                f"{name}: a {config.model_type} model cannot be loaded as a language model. For a "
                "classifier or a sentence encoder, restore the fine-tune's head or modules.json."
            )
        if text_only:
            return [causal]
        return [causal, wrapper] if known else [wrapper]

    @torch.no_grad()
    def plain(self, ids: Any, network: Any = None) -> Tensor:
        tokens = torch.tensor(ids, device=self.device if network is None else network.device)
        network = self.network if network is None else network
        with through_onednn(network):
            logits: Tensor = network(input_ids=tokens.long()[None], use_cache=False).logits[0]
        return logits.float().cpu()

    def states(self, batch: Batch) -> Tensor:
        return self.forward.states(batch)

    def any_logits(self) -> Tensor:
        ids = torch.tensor(self.sample[:1], device=self.device).long()[None]
        logits: Tensor = self.network(input_ids=ids, use_cache=False).logits
        return logits

    def _batching_mode(self) -> Mode:
        """The fastest mode that is right."""
        solo = torch.cat([self.plain(ids) for ids in self._items])
        pieces = [_piece(ids) for ids in self._items]
        self._keep_what_works(solo[: _LENGTHS[0]])
        # In half precision a leak between items can hide within the tolerance, so packing must
        # also come much closer than running the items together with no isolation at all.
        limit = min(self.tolerance, prediction_error(self.pristine, solo) / 4)
        if self._batch_error(Batch([pieces[:3], pieces[3:]]), solo) <= limit:
            return "packed"
        padded = Batch([[piece] for piece in pieces])
        return "padded" if self._batch_error(padded, solo) <= self.tolerance else "solo"

    def _keep_what_works(self, expected: Tensor) -> None:
        """Of the forward pass's two savings, on the first item with only some logits wanted."""
        forward, ids = self.forward, self._items[0]
        wanted = np.arange(0, len(ids), 3)
        batch = Batch([[Piece(0, Encoded(ids, wanted), 0, len(ids))]])
        choices = product({forward.selects, False}, {forward.shortcuts, False})
        for forward.selects, forward.shortcuts in sorted(choices, reverse=True):
            if self._batch_error(batch, expected[wanted.tolist()]) <= self.tolerance:
                return

    @cached_property
    @quiet()
    def sharing_works(self) -> bool:
        """Half of a common start comes as the batch's prefix, and half from a neighbour."""
        own = self._items[:3]
        items = [np.append(self.sample[-_PREFIX:], ids) for ids in own]
        solo = torch.cat([self.plain(ids)[_PREFIX:] for ids in items])
        starts = (_PREFIX // 2, _PREFIX, _PREFIX // 2)
        pieces = [
            Piece(0, Encoded(ids, np.arange(_PREFIX, len(ids))), start, len(ids))
            for ids, start in zip(items, starts, strict=True)
        ]
        limit = min(self.tolerance, prediction_error(self.plain(own[0]), solo[: _LENGTHS[0]]) / 4)
        return self._batch_error(Batch([pieces[:2], pieces[2:]]), solo) <= limit

    def _batch_error(self, batch: Batch, expected: Tensor) -> float:
        try:
            with trying(), through_onednn(self.network):
                found = self.forward(batch)
        except Unsupported:
            return np.inf
        return (
            prediction_error(found.float().cpu(), expected)
            if found.shape == expected.shape
            else np.inf
        )


def _dense_up_to(config: Any) -> int:
    blocks = getattr(config, "index_topk_blocks", None)
    limits = [getattr(config, name, None) for name in ("index_topk", "keep_window_size")]
    return min(filter(None, [*limits, blocks and blocks * config.index_block_size, sys.maxsize]))


def _piece(ids: Any) -> Piece:
    return Piece(0, Encoded(ids, np.arange(len(ids))), 0, len(ids))
