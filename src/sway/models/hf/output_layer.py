"""The logits of a long item, a slice of positions at a time.

All at once they would take tokens × vocabulary in memory. So the pass is stopped at the output
layer, and that layer's input is kept. A slice of it then takes the place of the input in a pass on
one token, so that whatever the model does to its logits afterwards, such as capping, is still done.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor


class _Reached(Exception):
    pass


def input_of_output_layer(network: Any, run: Callable[[], object]) -> Tensor:
    found: list[Tensor] = []

    def keep(_: Any, inputs: tuple[Tensor, ...]) -> None:
        found.append(inputs[0])
        raise _Reached

    with network.get_output_embeddings().register_forward_pre_hook(keep), suppress(_Reached):
        run()
    return found[0]


def output_layer_only_at(cells: Tensor, network: Any) -> AbstractContextManager[Any]:
    """The logits are then [1, cells, vocabulary]. `cells` index the flattened rows: a mask, as
    `logits_to_keep` takes, would make the host wait for the device to count it."""

    def select(_: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
        (states,) = inputs
        return (states.flatten(0, 1).index_select(0, cells.to(states.device))[None],)

    layer: torch.nn.Module = network.get_output_embeddings()
    return layer.register_forward_pre_hook(select, prepend=True)


@torch.no_grad()
def logits_of(states: Tensor, network: Any, run: Callable[[], Tensor]) -> Tensor:
    """From [positions, width] to [positions, vocabulary]. `run` gives the logits of any pass."""
    with network.get_output_embeddings().register_forward_pre_hook(lambda *_: (states[None],)):
        return run().flatten(0, -2)


class SlicedLogits:
    """Indexed by rows as a tensor is, and quickest if they are read in order."""

    nbytes = 2**62
    """It needs its own model, so it must never be held for another."""

    def __init__(
        self, states: Tensor, compute: Callable[[Tensor], Tensor], vocabulary: int, step: int
    ) -> None:
        self._states, self._compute, self._step = states, compute, step
        self.shape, self.device = (len(states), vocabulary), states.device
        self._held, self._logits = range(0), states[:0]

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        if isinstance(rows, Tensor):
            return self._compute(self._states[rows])
        start, stop, _ = rows.indices(len(self))
        if start < self._held.start or stop > self._held.stop:
            self._logits = self._states[:0]  # freed before the next is made
            self._held = range(start, max(stop, start + self._step))
            self._logits = self._compute(self._states[start : self._held.stop])
        return self._logits[start - self._held.start : stop - self._held.start]


Logits = Tensor | SlicedLogits
