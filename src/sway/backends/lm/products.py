"""Faster matrix products on a CPU, with no change to the model or to any tensor's shape."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_ONEDNN_WEIGHT = 2**15
"""Elements. For less, such as a LoRA factor, setting up the call costs more than it saves."""


@contextmanager
def faster_products(network: Any, wanted: Tensor | None) -> Iterator[None]:
    """With `wanted`, [rows, width], the last MLP multiplies only there: nothing reads the rest."""
    mode = _Products()
    with ExitStack() as stack:
        if wanted is not None and wanted.float().mean() < 0.75 and (mlp := _last_mlp(network)):
            stack.enter_context(mlp.register_forward_pre_hook(lambda *_: mode.only_at(wanted)))
            stack.enter_context(mlp.register_forward_hook(lambda *_: mode.only_at(None)))
        with mode:
            yield


class _Products(TorchFunctionMode):
    _wanted: Tensor | None = None

    def only_at(self, wanted: Tensor | None) -> None:
        self._wanted = wanted

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is not functional.linear or kwargs:
            return func(*args, **kwargs or {})
        x, wanted = args[0], self._wanted
        if wanted is None or x.shape[:-1] != wanted.shape:
            return linear(*args)
        found = linear(x[wanted], *args[1:])
        return found.new_zeros(*wanted.shape, found.shape[-1]).index_put_((wanted,), found)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch's `linear`, through oneDNN where that is faster."""
    plain = type(weight) in (Tensor, torch.nn.Parameter) and weight.ndim == 2 and x.ndim >= 2
    if (
        plain
        and weight.numel() >= _MIN_ONEDNN_WEIGHT
        and x.numel()
        and x.dtype == weight.dtype == torch.float32
        and x.is_cpu
        and _onednn_is_faster()
    ):
        bias = None if bias is None else bias.contiguous()  # its stride would be ignored
        found: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return found
    return functional.linear(x, weight, bias)


@cache
def _onednn_is_faster() -> bool:
    """torch's default, MKL, holds back on AMD. Timing the two would make runs differ."""
    if torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        with suppress(OSError), Path("/proc/cpuinfo").open() as processors:
            return "AuthenticAMD" in processors.read(1024)
    return False


def _last_mlp(network: Any) -> Any:
    """None if the layout is unfamiliar. A load-time check shows whether it is really the last."""
    layers = getattr(network.get_decoder(), "layers", None)
    depth = getattr(network.config.get_text_config(), "num_hidden_layers", None)
    if not isinstance(layers, torch.nn.ModuleList) or len(layers) != depth:
        return None
    return getattr(layers[-1], "mlp", None)
