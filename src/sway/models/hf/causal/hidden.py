"""One vector for each item, pooled from the hidden states at a layer."""

from typing import Any

import numpy as np
import torch

from sway.errors import InputError
from sway.models.hf.batching import Batch
from sway.models.hf.causal.reader import CurrentView, Reader
from sway.models.hf.tokens import Tokens
from sway.models.requests import Columns, PooledStates
from sway.stats.arrays import Ints


class StatesReader(Reader[PooledStates]):
    needs_base = reads_logits = False

    def positions_in(self, tokens: Tokens) -> Ints:
        positions = np.arange(len(tokens.ids))
        return positions[-1:] if self.request.pooling == "last" else positions

    def observe(self, model: CurrentView, batch: Batch) -> Any:
        passes: list[Any] = []
        network, layer = model.network, self.request.layer
        with (
            network.register_forward_pre_hook(_ask_for_states, with_kwargs=True),
            network.register_forward_hook(lambda _, __, out: passes.append(out.hidden_states)),
        ):
            model.forward(batch, logits=False)
        layers = passes[-1]  # a shared prefix has a pass of its own, before this one
        if not -len(layers) <= layer < len(layers):
            raise InputError(
                f'"layer" is {layer}, but the model has {len(layers) - 1} layers. Use 0 (the '
                f"embeddings) to {len(layers) - 1}, or -1 for the last."
            )
        wanted = torch.from_numpy(batch.grid().wanted).to(layers[layer].device)
        by_item = layers[layer][wanted].float().split(batch.counts.tolist())
        return torch.stack([states.mean(0) for states in by_item]).cpu().numpy()

    def reduce(self, base: Any, view: Any, batch: Batch) -> Columns:
        return {"states": view}


def _ask_for_states(_: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return args, {**kwargs, "output_hidden_states": True}
