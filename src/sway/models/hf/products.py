"""Matrix products through oneDNN, which torch ships but does not use for fp32 layers.

Its default, MKL, has half to two thirds of its speed on AMD processors, and is slow on few rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_LEAST_WEIGHTS = 2**16
"""A smaller product, such as an adapter's, gains nothing."""


def is_linear(function: object) -> bool:
    """Either way of applying a layer. Both take its input first."""
    return function is nn.functional.linear or str(function) == "mkldnn._linear_pointwise"


@contextmanager
def through_onednn(network: nn.Module) -> Iterator[None]:
    """For fp32 layers on an x86 CPU."""
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    usable = x86 and torch.backends.mkldnn.is_available()
    layers = [
        m for m in network.modules() if usable and type(m) in (nn.Linear, Conv1D) and _gains(m)
    ]
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(_product, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _gains(layer: Any) -> bool:
    """accelerate gives a layer that it moves between devices a `forward` of its own."""
    if "forward" in vars(layer):
        return False
    weight = layer.weight
    plain = type(weight) is nn.Parameter and weight.is_cpu and weight.dtype == torch.float32
    return plain and weight.numel() >= _LEAST_WEIGHTS


def _product(layer: Any, x: Tensor) -> Tensor:
    weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
    if x.dtype != torch.float32 or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return nn.functional.linear(x, weight, layer.bias)
    found: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, layer.bias, "none", [], "")
    return found
