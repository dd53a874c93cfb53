"""One forward pass over a batch, giving the model's own logits at the wanted positions."""

import inspect
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sway.models.devices import execution_device
from sway.models.hf.batching import Batch
from sway.models.hf.causal.last_layer import last_mlp_only_at
from sway.models.hf.kernels import attention_without_plans
from sway.models.hf.output_layer import input_of_output_layer, output_layer_only_at


class _Placed(NamedTuple):
    """A batch on the device."""

    batch: Batch
    ids: Tensor
    positions: Tensor
    real: Tensor
    wanted: Tensor
    cells: Tensor
    """The wanted positions, in the flattened rows."""
    prefix: Tensor
    reach: Tensor


class Forward:
    def __init__(self, network: Any) -> None:
        self.network = network
        self.device = execution_device(network.get_input_embeddings())
        self.selects = "logits_to_keep" in inspect.signature(network.forward).parameters
        """Whether the model can skip its output layer at unwanted positions."""
        self.shortcuts = self.device.type == "cpu"
        """Whether to use `last_mlp_only_at`."""
        self.masks_padding = True
        """Padding is on the right, where causal attention never looks. A mask for it only rules
        out the flash kernel, but some architectures need one."""
        self._latest: _Placed | None = None

    @torch.no_grad()
    def __call__(self, batch: Batch, *, logits: bool = True) -> Tensor:
        """[wanted positions, vocabulary]. Without `logits`, only the first position's."""
        return self.differentiable(batch, logits=logits)

    @attention_without_plans()
    def differentiable(self, batch: Batch, *, logits: bool = True) -> Tensor:
        placed = self._placed(batch)
        return self._run(placed, self._inputs(placed), logits=logits)

    @torch.no_grad()
    def states(self, batch: Batch) -> Tensor:
        """[wanted positions, width]: what the output layer would be given."""
        placed = self._placed(batch)
        inputs = self._inputs(placed)  # a prefix's pass reaches that layer too
        found = input_of_output_layer(self.network, lambda: self._run(placed, inputs, logits=True))
        return self._at(placed.cells, found)

    def logits_at(self, cells: Tensor, **inputs: Any) -> Tensor:
        """[cells, vocabulary], from one pass. `cells` index the flattened rows."""
        with output_layer_only_at(cells, self.network) if self.selects else nullcontext():
            return self._at(cells, self.network(**inputs).logits)

    def _run(self, placed: _Placed, inputs: dict[str, Any], *, logits: bool) -> Tensor:
        skips = logits and self.shortcuts
        with last_mlp_only_at(placed.wanted, self.network) if skips else nullcontext():
            return self.logits_at(placed.cells if logits else placed.cells[:1], **inputs)

    def _at(self, cells: Tensor, found: Tensor) -> Tensor:
        flat = found.flatten(0, 1)
        return flat if self.selects else flat.index_select(0, cells.to(flat.device))

    def _placed(self, batch: Batch) -> _Placed:
        """Copied once for all of its views."""
        if self._latest is None or self._latest.batch is not batch:
            grid = batch.grid()
            arrays = (
                grid.ids,
                grid.positions,
                (grid.segments >= 0).astype(np.int64),
                grid.wanted,
                np.flatnonzero(grid.wanted),
                batch.prefix.astype(np.int64),
                batch.reach() if batch.shares else np.arange(0),
            )
            self._latest = _Placed(batch, *(torch.from_numpy(x).to(self.device) for x in arrays))
        return self._latest

    def _inputs(self, placed: _Placed) -> dict[str, Any]:
        inputs: dict[str, Any] = {"input_ids": placed.ids, "use_cache": False}
        if placed.batch.shares:
            inputs |= self._sharing(placed)
        elif any(len(row) > 1 for row in placed.batch.rows):
            # Restarting positions isolate the items, but only with no mask and no cache.
            inputs["position_ids"] = placed.positions
        elif self.masks_padding:
            inputs["attention_mask"] = placed.real
        return inputs

    def _sharing(self, placed: _Placed) -> dict[str, Any]:
        """A mask by which each item attends to the tokens that it shares, and to its own."""
        seen, dtype = visible(placed.reach, len(placed.prefix)), self.network.dtype
        mask = torch.zeros_like(seen, dtype=dtype).masked_fill_(~seen, torch.finfo(dtype).min)
        inputs = {"attention_mask": mask[:, None], "position_ids": placed.positions}
        if not len(placed.prefix):
            return inputs
        last_only = {"logits_to_keep": 1} if self.selects else {}
        prefix = placed.prefix[None]
        cache = self.network(input_ids=prefix, use_cache=True, **last_only).past_key_values
        cache.batch_repeat_interleave(len(placed.ids))
        return {**inputs, "past_key_values": cache, "use_cache": True}


def visible(reach: Tensor, prefix: int) -> Tensor:
    """[rows, width, prefix + width]: what each token attends to, from `Batch.reach`."""
    places = torch.arange(reach.shape[1], device=reach.device)
    in_row = (places[:, None] >= places) & (places[:, None] < reach[:, None])
    return torch.nn.functional.pad(in_row, (prefix, 0), value=True)
