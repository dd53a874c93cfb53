"""One forward pass over a batch, giving the model's own logits at the wanted positions."""

import inspect
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from sway.models.devices import execution_device
from sway.models.hf.batching import Batch, Grid
from sway.models.hf.causal.last_layer import last_mlp_only_at
from sway.models.hf.output_layer import input_of_output_layer


class Forward:
    def __init__(self, network: Any) -> None:
        self.network = network
        self.device = execution_device(network.get_input_embeddings())
        self.selects = "logits_to_keep" in inspect.signature(network.forward).parameters
        """Whether the model can skip its output layer at unwanted positions."""
        self.shortcuts = self.device.type == "cpu"
        """Whether to use `last_mlp_only_at`."""

    @torch.no_grad()
    def __call__(self, batch: Batch, *, logits: bool = True) -> Tensor:
        """[wanted positions, vocabulary]. Without `logits`, only the first position's."""
        return self.differentiable(batch, logits=logits)

    def differentiable(self, batch: Batch, *, logits: bool = True) -> Tensor:
        grid = batch.grid()
        wanted = self._tensor(grid.wanted)
        if not logits:
            wanted = wanted & (wanted.flatten().cumsum(0) == 1).view_as(wanted)
        inputs: dict[str, Any] = {"input_ids": self._tensor(grid.ids), "use_cache": False}
        if batch.shares:
            inputs |= self._sharing(batch, grid)
        elif grid.segments.max() > 0:
            # Restarting positions isolate the items, but only with no mask and no cache.
            inputs["position_ids"] = self._tensor(grid.positions)
        else:
            inputs["attention_mask"] = self._tensor(grid.segments >= 0).long()
        if self.selects:
            inputs["logits_to_keep"] = wanted
        with last_mlp_only_at(wanted, self.network) if logits and self.shortcuts else nullcontext():
            found: Tensor = self.network(**inputs).logits
        return found if self.selects else found[wanted.to(found.device)]

    def states(self, batch: Batch) -> Tensor:
        """[wanted positions, width]: what the output layer would be given."""
        found = input_of_output_layer(self.network, lambda: self(batch))
        return found if self.selects else found[self._tensor(batch.grid().wanted).to(found.device)]

    def _sharing(self, batch: Batch, grid: Grid) -> dict[str, Any]:
        """A mask by which each item attends to the tokens that it shares, and to its own."""
        visible, dtype = self._tensor(batch.visible(grid.ids.shape[1])), self.network.dtype
        mask = torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, torch.finfo(dtype).min)
        inputs = {"attention_mask": mask[:, None], "position_ids": self._tensor(grid.positions)}
        if not len(batch.prefix):
            return inputs
        last_only = {"logits_to_keep": 1} if self.selects else {}
        prefix = self._tensor(batch.prefix).long()[None]
        cache = self.network(input_ids=prefix, use_cache=True, **last_only).past_key_values
        cache.batch_repeat_interleave(len(grid.ids))
        return {**inputs, "past_key_values": cache, "use_cache": True}

    def _tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)
