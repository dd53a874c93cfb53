"""Everything that a fine-tune changed, and the views that can be made of it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor

from sway.models.hf.null_draws import NullDraws
from sway.models.hf.tensor_deltas import DenseDelta, TensorDelta
from sway.models.memory import free_bytes
from sway.models.views import BASE, FT, View

_MATRICES_HELD = 4
"""A loop over fused experts reads the same few stacks again for each expert."""
_HEADROOM = 1.5
"""For keys and values, beside a copy of the weights."""


@dataclass
class WeightDelta:
    """At rest the model is the fine-tune. A view swaps tensors in, and never writes to one."""

    parts: Sequence[TensorDelta] = ()
    peft_model: Any = None
    network: Any = None
    """Given for a full fine-tune, whose change is as large as the model."""

    def __post_init__(self) -> None:
        self._draws = NullDraws(self.parts)
        self.is_on_demand = False
        """Whether the current view's matrices are made and freed as a pass reads them."""

    @cached_property
    def is_zero(self) -> bool:
        return all(part.is_zero() for part in self.parts)

    def has_room_for_a_copy(self) -> bool:
        import psutil

        sizes: Counter[torch.device] = Counter()
        for part in self.parts:
            if isinstance(part, DenseDelta):
                sizes[part.device] += part.live.nbytes
        for device, size in sizes.items():
            free = free_bytes(device)
            if _HEADROOM * size > (psutil.virtual_memory().available if free is None else free):
                return False
        return True

    @contextmanager
    def view(self, view: View, *, on_demand: bool = False) -> Iterator[None]:
        """Undone on any exception.

        With `on_demand`, a full fine-tune's matrices are worked out as each pass reads them. That
        takes no third copy of the model, and is no slower for a single pass.
        """
        if view == FT:
            yield
        elif view == BASE:
            with (
                self._layers_off(),
                self.swapped(view, [p for p in self.parts if isinstance(p, DenseDelta)]),
            ):
                yield
        elif on_demand and self.network is not None:
            with self._on_demand(view):
                yield
        else:
            with self.swapped(view, self.parts):
                yield

    @contextmanager
    def swapped(self, view: View, parts: Sequence[TensorDelta]) -> Iterator[None]:
        drawn = self._draws[view]
        with torch.no_grad():
            swaps = [
                (live, live.data, value)
                for part in parts
                for live, value in part.swaps(view, drawn[part])
            ]
        try:
            for live, _, value in swaps:
                live.data = value
            yield
        finally:
            for live, resting, _ in swaps:
                live.data = resting

    @contextmanager
    def _on_demand(self, view: View) -> Iterator[None]:
        drawn = self._draws[view]
        parameters = set(map(id, self.network.parameters()))
        matrices = {
            id(part.live): part
            for part in self.parts
            if isinstance(part, DenseDelta) and part.live.ndim > 1 and id(part.live) in parameters
        }

        @lru_cache(_MATRICES_HELD)
        def value(part: DenseDelta) -> Tensor:
            return part.value(view, drawn[part])

        def read(resting: Any) -> Any:
            return value(matrices[id(resting)]) if id(resting) in matrices else resting

        rest = list(set(self.parts) - set(matrices.values()))
        with self.swapped(view, rest), ExitStack() as undo:
            undo.callback(setattr, self, "is_on_demand", False)
            self.is_on_demand = True
            for module in self.network.modules():
                if own := module._parameters:
                    undo.callback(vars(module).update, _parameters=own)
                    vars(module)["_parameters"] = _ReadThrough(own, read)
            yield

    @contextmanager
    def _layers_off(self) -> Iterator[None]:
        with ExitStack() as undo:
            if self.peft_model is not None:
                # peft makes the adapter trainable when it switches it back on.
                for parameter in self.peft_model.parameters():
                    undo.callback(parameter.requires_grad_, parameter.requires_grad)
                undo.enter_context(self.peft_model.disable_adapter())
            yield


class _ReadThrough(dict[str, Any]):
    """A module's parameters. `module.weight` looks here, whichever module's code asks for it."""

    def __init__(self, parameters: dict[str, Any], read: Callable[[Any], Any]) -> None:
        super().__init__(parameters)
        self._read = read

    def __getitem__(self, name: str) -> Any:
        return self._read(super().__getitem__(name))
