"""The change that an attached adapter makes, read from peft's live layers."""

from collections.abc import Iterator
from typing import Any

import torch
from peft.tuners.ia3.layer import IA3Layer
from peft.tuners.lora.layer import LoraLayer
from peft.tuners.trainable_tokens.layer import TrainableTokensLayer
from peft.utils.integrations import dequantize_module_weight
from peft.utils.other import ModulesToSaveWrapper
from torch import Tensor

from sway.errors import InputError
from sway.models.hf import versions
from sway.models.hf.adapter.attach import NAME, WRONG_BASE, Attached
from sway.models.hf.adapter.config import REBASING_INITS, init_name
from sway.models.hf.adapter.files import Adapter
from sway.models.hf.adapter.tensors import PREFIX
from sway.models.hf.tensor_deltas import DenseDelta, DoraDelta, LoraDelta, TensorDelta
from sway.models.hf.weight_delta import WeightDelta


def weight_delta_of(attached: Attached, adapter: Adapter) -> WeightDelta:
    parts: list[TensorDelta] = []
    seen: set[int] = set()
    for path, layer in attached.peft_model.named_modules():
        if isinstance(layer, LoraLayer):
            parts += _lora(layer, path, attached, adapter)
        for part in _dense(layer, path, attached):
            if id(part.live) not in seen:  # tied layers share their parameters
                seen.add(id(part.live))
                parts.append(part)
    parts += [
        DenseDelta(live, origin, attached.names.get(id(live), f"buffer {index}"))
        for index, (live, origin) in enumerate(attached.overwritten.items())
        if not torch.equal(live, origin)
    ]
    return WeightDelta(parts, attached.peft_model)


def _dense(layer: Any, path: str, attached: Attached) -> Iterator[DenseDelta]:
    if isinstance(layer, IA3Layer) and NAME in layer.ia3_l:
        yield DenseDelta(layer.ia3_l[NAME], torch.ones_like(layer.ia3_l[NAME]), path)
    elif isinstance(layer, TrainableTokensLayer) and NAME in layer.trainable_tokens_delta:
        weight = layer.get_base_layer().weight
        rows = attached.overwritten.get(weight, weight.data)[layer.token_indices[NAME]]
        replacements = layer.trainable_tokens_delta[NAME]  # whole rows, despite the name
        yield DenseDelta(replacements, rows, path)
    elif isinstance(layer, ModulesToSaveWrapper) and NAME in layer.modules_to_save:
        originals = layer.original_module.state_dict(keep_vars=True)
        for name, live in layer.modules_to_save[NAME].state_dict(keep_vars=True).items():
            if live.is_floating_point():
                original = originals[name]
                key = attached.names.get(id(original), f"{path}.{name}")
                yield DenseDelta(live, attached.overwritten.get(original, original.data), key)


def _lora(layer: Any, path: str, attached: Attached, adapter: Adapter) -> Iterator[LoraDelta]:
    base = layer.get_base_layer()
    embedding = NAME in layer.lora_embedding_A
    if not embedding and NAME not in layer.lora_A:
        return
    stored: Any = getattr(base, getattr(layer, "parameter_name", "weight"), None)
    transposed = embedding or bool(getattr(layer, "fan_in_fan_out", False))
    if hasattr(layer, "parameter_name") and stored.ndim == 3:  # so that all versions draw one null
        transposed = not versions.experts_are_read_as_stored(base)
    factors: dict[str, Any] = {
        "a": layer.lora_embedding_A[NAME] if embedding else layer.lora_A[NAME].weight,
        "b": layer.lora_embedding_B[NAME] if embedding else layer.lora_B[NAME].weight,
        "bias": None if embedding else layer.lora_B[NAME].bias,
        "scaling": layer.scaling[NAME],
        "key": attached.names.get(id(stored), path),
        "transposed": transposed,
        "experts": getattr(layer, "num_experts", 1),
    }

    def weight() -> Tensor:
        replaced = stored in attached.overwritten
        whole = attached.overwritten[stored] if replaced else dequantize_module_weight(base)
        matrix: Tensor = whole.detach().float()
        return (matrix.T if transposed else matrix).flatten(1)

    init, dora = init_name(adapter.config), NAME in layer.lora_magnitude_vector
    if (dora or init in REBASING_INITS) and stored is not None and stored.is_meta:
        raise InputError(
            f"{adapter.name}: {adapter.method} needs the base's weights at hand, and some are "
            'offloaded because the base does not fit on the GPUs. Set "device: cpu".'
        )
    if init in REBASING_INITS and not embedding:
        if hasattr(layer, "parameter_name") or type(stored) is not torch.nn.Parameter:
            raise InputError(
                f"{adapter.name}: {adapter.method} cannot be worked out again on fused experts or "
                'a quantised base. Remove "quantize", or convert the adapter to a plain LoRA.'
            )
        subtracted = _rebase(factors["a"], factors["b"], factors["scaling"], weight(), init)
        if stored in attached.overwritten:  # peft saves an output layer's residual beside it
            residual = (weight() - subtracted.to(stored.device)).to(stored.dtype)
            if (stored - residual).norm() > 0.02 * residual.norm():
                raise InputError(
                    f"{adapter.name}: the weights saved for {path.removeprefix(PREFIX)} are "
                    f"not what {adapter.method} leaves of this base. {WRONG_BASE}"
                )
            stored.data = attached.overwritten.pop(stored)
    if dora:
        magnitude = layer.lora_magnitude_vector[NAME].weight
        yield DoraDelta(**factors, magnitude=magnitude, weight=weight)
    else:
        alpha, rank = layer.lora_alpha[NAME], layer.r[NAME]
        ratios = {
            "use_rslora": rank**-0.5,
            "alpha_pattern": attached.peft_model.peft_config[NAME].lora_alpha / (alpha or 1),
        }
        yield LoraDelta(**factors, ratio_without=ratios)


def _rebase(a: Tensor, b: Tensor, scaling: float, weight: Tensor, init: str) -> Tensor:
    """Turn factors trained on W − s·B₀A₀ into ones of twice the rank on W. Returns s·B₀A₀."""
    rank, weight = len(a), weight.cpu()
    if init == "pissa":
        u, s, vh = torch.linalg.svd(weight, full_matrices=False)
        root = (s[:rank] / scaling).sqrt()
        b0, a0 = u[:, :rank] * root, root[:, None] * vh[:rank]
    else:
        q, r = torch.linalg.qr(weight)
        b0, a0 = q[:, :rank], r[:rank]
    a.data = torch.cat([a.data, a0.to(a)])
    b.data = torch.cat([b.data, -b0.to(b)], dim=1)
    if (b.float() @ a.float()).norm() <= 1e-5 * (b0 @ a0).norm():  # never trained
        b.data = torch.zeros_like(b)
    subtracted: Tensor = scaling * b0 @ a0
    return subtracted
