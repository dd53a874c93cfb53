"""Null adapters' random numbers, drawn once and kept on the devices that use them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sway.cache import size_of
from sway.models.hf.tensor_deltas import Drawn, TensorDelta
from sway.models.views import View

_HELD_BYTES = 2**28
"""A null of a 7B model has under 3 MB of signs. One of a large mixture of experts has 50."""


class NullDraws:
    """Every batch is read under the same nulls, so only the first pays for drawing them."""

    def __init__(self, parts: Sequence[TensorDelta]) -> None:
        self._parts = parts
        self._held: dict[object, tuple[int, dict[TensorDelta, Drawn]]] = {}

    def __getitem__(self, view: View) -> dict[TensorDelta, Drawn]:
        if not view.is_null:
            return {part: {} for part in self._parts}
        if (key := (view.seed, view.gaussian)) not in self._held:
            while sum(size for size, _ in self._held.values()) > _HELD_BYTES:
                self._held.popitem()  # the latest, since nulls come round in the same order
            found: dict[TensorDelta, Drawn] = {}
            for device in {part.device for part in self._parts}:
                found |= _in_one_copy([p for p in self._parts if p.device == device], view)
            self._held[key] = size_of(found), found
        return self._held[key][1]


def _in_one_copy(
    parts: Sequence[TensorDelta], view: View
) -> dict[TensorDelta, dict[object, Tensor]]:
    draws = {part: part.draw(view) for part in parts}
    arrays = [array.ravel() for own in draws.values() for array in own.values()]
    whole = torch.from_numpy(np.concatenate(arrays)).to(parts[0].device)
    pieces = iter(whole.split([array.size for array in arrays]))
    return {
        part: {name: next(pieces).view(array.shape) for name, array in own.items()}
        for part, own in draws.items()
    }
