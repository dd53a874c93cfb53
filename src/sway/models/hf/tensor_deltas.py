"""The pieces of a fine-tune's change, each able to scale itself and to scramble its signs.

Scrambling happens in the parameters that were trained. Flipping a dense ΔW that was derived from
them would give the null a structure that no adapter of that kind can have.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sway.models.views import View
from sway.stats.arrays import generator

Swap = tuple[Tensor, Tensor]
"""A live parameter, and the value that it is to hold."""


Draws = dict[object, NDArray[Any]]
"""A null's random numbers for one part, by what each array is for."""
Drawn = Mapping[object, Tensor]
"""The same, on that part's device. Empty for a view that is no null."""


def signs(view: View, key: str, shapes: Mapping[Any, tuple[int, ...]]) -> Draws:
    """A ±1 for each index of each axis. NumPy draws them, so they are the same on every device and
    rank. Tied tensors have one key, and so share a draw."""
    return {
        axis: generator(view.seed, key, axis).integers(2, size=shape, dtype=np.int8) * 2 - 1
        for axis, shape in shapes.items()
    }


def _along(tensor: Tensor, dim: int, values: Tensor) -> Tensor:
    return tensor * values.view([-1 if d == dim else 1 for d in range(tensor.ndim)])


class TensorDelta(ABC):
    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @abstractmethod
    def draw(self, view: View) -> Draws: ...

    @abstractmethod
    def swaps(self, view: View, drawn: Drawn) -> Iterator[Swap]:
        """The values of this part's parameters in a view. They hold the fine-tune's at rest."""

    @abstractmethod
    def is_zero(self) -> bool: ...


@dataclass(eq=False)
class DenseDelta(TensorDelta):
    """A tensor that moved away from `origin`: a bias, a saved module, or IA³'s l from 1."""

    live: Tensor
    origin: Tensor
    key: str

    @property
    def device(self) -> torch.device:
        return self.live.device

    def draw(self, view: View) -> Draws:
        if self.live.ndim < 2:
            return signs(view, self.key, {0: tuple(self.live.shape)})
        *stack, rows, columns = self.live.shape  # a stack of experts has signs for each
        return signs(view, self.key, {0: (*stack, rows, 1), 1: (*stack, 1, columns)})

    def swaps(self, view: View, drawn: Drawn) -> Iterator[Swap]:
        yield self.live, self.value(view, drawn)

    def value(self, view: View, drawn: Drawn) -> Tensor:
        if view.scale == 0:
            return self.origin.to(self.live)
        origin = self.origin.to(self.device)
        delta = self.live.to(torch.float32, copy=True).sub_(origin)
        for flips in drawn.values():
            delta *= flips
        if view.scale != 1:
            delta *= view.scale
        return delta.add_(origin).to(self.live.dtype)

    def is_zero(self) -> bool:
        return torch.equal(self.live, self.origin.to(self.live))


@dataclass(eq=False, kw_only=True)
class LoraDelta(TensorDelta):
    """ΔW = scaling · B·A, with A of shape (r, in, ...) and B of shape (out, r, ...)."""

    a: Tensor
    b: Tensor
    scaling: float
    key: str
    transposed: bool = False
    """Whether the base weight is stored (in, out), as in an embedding or GPT-2's Conv1D."""
    experts: int = 1
    """For fused experts, A is (experts·r, in), expert slowest; B is (out, r·experts), fastest."""
    bias: Tensor | None = None
    ratio_without: Mapping[str, float] = field(default_factory=dict)
    """For each of `SCALING_SETTINGS`: what ignoring it would multiply `scaling` by."""

    @property
    def device(self) -> torch.device:
        return self.a.device

    def draw(self, view: View) -> Draws:
        found = {} if self.bias is None else signs(view, self.key, {"bias": (len(self.bias),)})
        if view.gaussian is not None:
            rng = generator(view.seed, self.key)
            for name, factor in (("a", self.a), ("b", self.b)):
                found[name] = rng.normal(0, view.gaussian, factor.shape).astype(np.float32)
            return found
        out_axis, in_axis = self._axes
        shapes = {in_axis: (self.experts, self.a.shape[1]), out_axis: (self.experts, len(self.b))}
        return found | signs(view, self.key, shapes)

    def swaps(self, view: View, drawn: Drawn) -> Iterator[Swap]:
        a, b = self._factors(view, drawn)
        scale = view.scale * math.prod(self.ratio_without[name] for name in view.without)
        yield self.a, a
        yield self.b, b if scale == 1 else b * scale
        if self.bias is not None:
            yield self.bias, (self.bias * drawn.get("bias", 1) * scale).to(self.bias.dtype)

    def is_zero(self) -> bool:
        return not (self.a.any() and self.b.any()) and (self.bias is None or not self.bias.any())

    @property
    def _axes(self) -> tuple[int, int]:
        """Of the base weight: its outputs', and its inputs'."""
        return (1, 0) if self.transposed else (0, 1)

    def _factors(self, view: View, drawn: Drawn) -> tuple[Tensor, Tensor]:
        a, b = self.a.data, self.b.data
        if not view.is_null:
            return a, b
        if view.gaussian is not None:
            return drawn["a"].to(a), drawn["b"].to(b)
        outs, ins = (drawn[axis] for axis in self._axes)
        if self.experts == 1:
            return _along(a, 1, ins), _along(b, 0, outs)
        rank = len(a) // self.experts
        return a * ins.repeat_interleave(rank, 0), b * outs.T.repeat(1, rank)


@dataclass(eq=False, kw_only=True)
class DoraDelta(LoraDelta):
    """W′ = m · (W + ΔW) / ‖W + ΔW‖, row by row."""

    magnitude: Tensor
    weight: Callable[[], Tensor]
    """The base weight as (out, in), in fp32."""

    def draw(self, view: View) -> Draws:
        return super().draw(view) | signs(view, self.key, {"m": (self.magnitude.numel(),)})

    def swaps(self, view: View, drawn: Drawn) -> Iterator[Swap]:
        a, b = self._factors(view, drawn)
        weight = self.weight()
        magnitude = self.magnitude.float().flatten()
        if view.is_null:
            norm = weight.norm(dim=1)
            magnitude = norm + (magnitude - norm) * drawn["m"]
        if view.scale != 1:
            # With g = m/‖W + ΔW‖, the view W + λ(W′ − W) is (1 − λ + λg)·W + λg·ΔW, which is
            # again a DoRA: one with gain 1 − λ + λg, and with B rescaled row by row.
            gain = magnitude / self._norm(weight, a, b)
            scale = view.scale or 1e-9  # at exactly 0, a zero row of W would give 0/0
            scaled = 1 - scale + scale * gain
            b = _along(b, 0, (scale * gain / scaled).to(b.dtype))
            magnitude = scaled * self._norm(weight, a, b)
        yield self.a, a
        yield self.b, b
        yield self.magnitude, magnitude.view_as(self.magnitude).to(self.magnitude.dtype)

    def is_zero(self) -> bool:
        norm = self.weight().norm(dim=1)
        return super().is_zero() and torch.allclose(self.magnitude.float().flatten(), norm)

    def _norm(self, weight: Tensor, a: Tensor, b: Tensor) -> Tensor:
        norm: Tensor = (weight + self.scaling * b.flatten(1).float() @ a.flatten(1).float()).norm(
            dim=1
        )
        return norm
