"""LoRA on fused experts, whose factors each writer packs in its own way."""

import re
from typing import TYPE_CHECKING, Any

from sway.errors import quoted
from sway.models.hf import versions

if TYPE_CHECKING:
    from torch import Tensor

LAYOUT, DETAIL = "lora_B_layout", "unsloth_fused_expert_lora"
_PEFTS, _GROUPED = "rank_major", "grouped_by_expert"
_OWN_FORWARD = ("gate_up_proj", "down_proj")
"""The parameters that Unsloth runs itself, and so may pack in its own way."""


def is_per_expert(names: Any) -> bool:
    return any(re.search(r"experts\.\d+\.", name) for name in names)


def layouts(config: dict[str, Any]) -> dict[str, Any]:
    """How Unsloth says that it packed B, by the parameter's name. Empty if it does not say."""
    for holder in (config, _mapping(config.get("auto_mapping"))):
        detail = _mapping(holder.get(DETAIL))
        if each := _mapping(detail.get("parameters")):
            return {name: _mapping(said).get(LAYOUT) for name, said in each.items()}
        if said := holder.get(LAYOUT) or detail.get(LAYOUT):
            return dict.fromkeys(_OWN_FORWARD, said)
    return {}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def is_regrouped(config: dict[str, Any]) -> bool:
    return _GROUPED in layouts(config).values()


def layout_faults(config: dict[str, Any]) -> list[str]:
    said = layouts(config)
    if odd := [layout for layout in said.values() if layout not in (_PEFTS, _GROUPED)]:
        return [
            f'its experts\' "{LAYOUT}" is {quoted(odd[0])}, and sway reads only {_PEFTS} and '
            f"{_GROUPED}. Keep that key, and score the model that Unsloth merges from it."
        ]
    fused = any(str(name).endswith(_OWN_FORWARD) for name in config.get("target_parameters") or ())
    if fused and not said and _mapping(config.get("auto_mapping")).get("unsloth_fixed"):
        return [
            "Unsloth saved this LoRA on fused experts without saying how it packed them, and the "
            f'wrong guess would scramble the experts. Add "{LAYOUT}": "{_GROUPED}" to its config '
            f"if Unsloth's own MoE kernels trained it, or \"{_PEFTS}\" if peft's did. Or score "
            "the model that Unsloth merges from it."
        ]
    return []


def repacked(
    a: "Tensor", b: "Tensor", layer: Any, config: dict[str, Any]
) -> tuple["Tensor", "Tensor"]:
    """Saved factors as the installed peft's `layer` reads them.

    A's rows run expert by expert. B's columns run rank by rank, unless Unsloth grouped them.
    """
    experts, count = layer.get_base_layer(), layer.num_experts
    if a.ndim != 2 or b.ndim != 2 or len(a) != b.shape[1] or len(a) % count:
        return a, b  # which the check of shapes refuses
    if layouts(config).get(layer.parameter_name) == _GROUPED:
        b = b.unflatten(1, (count, -1)).transpose(1, 2).flatten(1)
    if release := versions.peft_release(config.get("peft_version")):
        turned = versions.experts_are_out_by_in(experts, release) != (
            versions.experts_are_out_by_in(experts)
        )
    elif layer.in_features == layer.out_features:  # peft has named its version since 0.18
        turned = versions.experts_are_out_by_in(experts)
    else:
        turned = a.shape[1] != layer.in_features
    if not turned:
        return a, b
    return (
        b.unflatten(1, (-1, count)).permute(2, 1, 0).flatten(0, 1),
        a.unflatten(0, (count, -1)).permute(2, 1, 0).flatten(1),
    )
