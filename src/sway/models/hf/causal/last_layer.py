"""The last MLP multiplies only where a logit is wanted, with no change to any tensor's shape."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sway.models.hf.products import is_linear


@contextmanager
def last_mlp_only_at(wanted: Tensor, network: Any) -> Iterator[None]:
    """`wanted` is [rows, width]. Nothing reads that MLP's output anywhere else."""
    with ExitStack() as stack:
        if wanted.float().mean() < 0.75 and (mlp := _last_mlp(network)):
            inside = stack.enter_context(ExitStack())

            def enter(*_: Any) -> None:
                inside.enter_context(_OnlyAt(wanted))

            stack.enter_context(mlp.register_forward_pre_hook(enter))
            stack.enter_context(mlp.register_forward_hook(lambda *_: inside.close()))
        yield


class _OnlyAt(TorchFunctionMode):
    def __init__(self, wanted: Tensor) -> None:
        self._wanted = wanted

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        wanted = self._wanted
        if not is_linear(func) or kwargs or args[0].shape[:-1] != wanted.shape:
            return func(*args, **kwargs or {})
        found = func(args[0][wanted], *args[1:])
        return found.new_zeros(*wanted.shape, found.shape[-1]).index_put_((wanted,), found)


def _last_mlp(network: Any) -> Any:
    """None if the layout is unfamiliar. A load-time check shows whether it is really the last."""
    layers = getattr(network.get_decoder(), "layers", None)
    depth = getattr(network.config.get_text_config(), "num_hidden_layers", None)
    if not isinstance(layers, torch.nn.ModuleList) or len(layers) != depth:
        return None
    return getattr(layers[-1], "mlp", None)
