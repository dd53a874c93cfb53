"""What half precision does to a loaded model, and whether there is room to do without it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from sway.models.hf.tensor_deltas import DenseDelta
from sway.models.hf.weight_delta import WeightDelta
from sway.models.memory import free_bytes
from sway.models.views import View

_NUDGED_EVERY = 16
_HEADROOM = 1.2
"""For activations."""


@contextmanager
def nudged(network: Any) -> Iterator[None]:
    """Moves one in so many of each embedding's numbers by its last digit. That is about as much
    as rounding them once, and so the model stays the same but for how it rounds."""

    def nudge(_: Any, __: Any, found: Tensor) -> Tensor:
        moved = found.clone()
        moved[..., ::_NUDGED_EVERY] *= 1 + torch.finfo(found.dtype).eps
        return moved

    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, torch.nn.Embedding):
                hooks.enter_context(module.register_forward_hook(nudge))
        yield


@torch.no_grad()
def lost_to_rounding(delta: WeightDelta, view: View) -> float:
    """The error of a scaled view's whole tensors, as a share of their change. A LoRA's factors are
    kept apart from the base's weights, and lose nothing."""
    error = change = 0.0
    for part in delta.parts:
        if isinstance(part, DenseDelta):
            origin = part.origin.to(part.live.device, torch.float32)
            exact = view.scale * (part.live.float() - origin)
            held = part.value(View(view.scale), {})
            error += float((held.float() - origin - exact).square().sum())
            change += float(exact.square().sum())
    return (error / change) ** 0.5 if change else 0.0


def fits_in_fp32(network: Any, *, whole_model: bool) -> bool:
    """Once this copy is freed. A whole fine-tune is held beside its base."""
    import psutil

    held: Counter[torch.device] = Counter()
    needed = 0
    for tensor in network.parameters():
        held[tensor.device] += tensor.nbytes
        needed += 4 * tensor.numel() if tensor.is_floating_point() else tensor.nbytes
    gpus = [device for device in held if device.type == "cuda"]
    if any(device.type == "meta" for device in held):  # offloaded already
        return False
    free = sum(free_bytes(gpu) or 0 for gpu in gpus) if gpus else psutil.virtual_memory().available
    copies = 2 if whole_model else 1
    return bool(_HEADROOM * copies * needed <= free + copies * held.total())
