"""The same arithmetic in fewer and quicker CUDA kernels.

Between its matrix products, a model as transformers and peft write it passes over its activations
many times, mostly in fp32. A GPU spends its time there on memory, and a decoder on launches.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

_PLAIN_LORAS = ("Linear", "Linear4bit", "Linear8bitLt")
_ROUNDINGS = 4
"""By how many of its last digits a norm may differ, for multiplying before it rounds or after."""


@contextmanager
def attention_without_plans() -> Iterator[None]:
    """Leaves out cuDNN's, which torch may prefer. That builds a plan for each new shape, which
    takes longer than a whole pass over short items."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield


def lacks_flash_attention(device: torch.device, dtype: torch.dtype) -> bool:
    """With no mask, grouped heads then fall to the kernel that holds every score at once."""
    if device.type != "cuda":
        return device.type != "cpu"
    return dtype == torch.float32 or torch.cuda.get_device_capability(device) < (8, 0)


def product_in_fp32(a: Tensor, b: Tensor) -> Tensor:
    """Of two stacks of matrices. Only cuBLAS, from Ampere on, does that with no copy of them."""
    stack, a, b = a.shape[:-2], a.flatten(0, -3), b.flatten(0, -3)
    if a.is_cuda and not (torch.version.hip or lacks_flash_attention(a.device, a.dtype)):
        found = torch.bmm(a, b, out_dtype=torch.float32)
    else:
        found = torch.bmm(a.float(), b.float())
    return found.view(*stack, *found.shape[1:])


class FusedLayers:
    """A network's plain LoRAs and RMS norms. Any other kind of either is left as it is."""

    @torch.no_grad()
    def __init__(self, network: Any) -> None:
        # accelerate gives a module that it moves between devices a `forward` of its own.
        modules = [module for module in network.modules() if "forward" not in vars(module)]
        self._dtype = network.dtype
        has_range = self._dtype != torch.float16  # in which a small factor would vanish
        self.loras = [module for module in modules if has_range and _is_plain_lora(module)]
        self.norms = [module for module in modules if _is_rms_norm(module, self._dtype)]

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Enter it inside a view, whose factors it takes."""
        forwards: dict[Any, Callable[..., Any]] = {m: partial(_norm, m) for m in self.norms}
        for layer in self.loras:
            if not layer.disable_adapters:
                (name,) = layer.active_adapters
                a, b = (side[name].weight.to(self._dtype) for side in (layer.lora_A, layer.lora_B))
                forwards[layer] = partial(_lora, layer, a, b.T, layer.scaling[name])
        with ExitStack() as undo:
            for module, fused in forwards.items():
                undo.callback(vars(module).pop, "forward", None)
                vars(module)["forward"] = partial(self._forward, module, fused)
            yield

    def _forward(self, module: Any, fused: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        usual = len(args) == 1 and not kwargs and args[0].dtype == self._dtype
        if usual and not (
            torch.is_grad_enabled() or torch.is_autocast_enabled(args[0].device.type)
        ):
            return fused(*args)
        return type(module).forward(module, *args, **kwargs)


def _is_plain_lora(layer: Any) -> bool:
    kind = type(layer)
    if not (kind.__module__.startswith("peft.tuners.lora.") and kind.__name__ in _PLAIN_LORAS):
        return False
    names = [name for name in layer.active_adapters if name in layer.lora_B]
    if len(names) != 1 or names != layer.active_adapters or layer.lora_variant or layer.merged:
        return False
    return layer.lora_B[names[0]].bias is None


def _lora(layer: Any, a: Tensor, b: Tensor, scaling: float, x: Tensor) -> Tensor:
    """The second product adds itself to the base's output, and so the sum is rounded once, as
    peft's is. The factors have the model's precision, as in a server, where peft's have fp32."""
    found: Tensor = layer.base_layer(x)
    low = nn.functional.linear(x, a).reshape(-1, len(a))
    return found.reshape(len(low), -1).addmm_(low, b, alpha=scaling).view(found.shape)


def _norm(module: Any, x: Tensor) -> Tensor:
    weight: Tensor = module.weight
    return weight * nn.functional.rms_norm(x, x.shape[-1:], eps=module.variance_epsilon)


def _is_rms_norm(module: Any, dtype: torch.dtype) -> bool:
    """Classes of that name differ, so each module is tried: with a mean, and as small as its ε."""
    weight, epsilon = getattr(module, "weight", None), getattr(module, "variance_epsilon", None)
    named = type(module).__name__.endswith("RMSNorm") and isinstance(epsilon, float)
    if not (named and isinstance(weight, Tensor) and weight.ndim == 1) or any(module.children()):
        return False
    if weight.dtype != dtype:  # as in gpt-oss, whose output would then have the weight's
        return False
    assert epsilon is not None
    ramp = torch.linspace(0.1, 2, len(weight), device=weight.device)
    x = torch.stack([ramp, ramp * epsilon**0.5])[None].to(dtype)
    try:
        expected = module(x)
    except TypeError:  # it takes a gate too
        return False
    found, tolerance = _norm(module, x), _ROUNDINGS * torch.finfo(dtype).eps
    alike = isinstance(expected, Tensor) and expected.dtype == found.dtype
    return alike and torch.allclose(found, expected, rtol=tolerance, atol=0)
