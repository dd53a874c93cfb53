"""What an adapter's files show about it, with no model."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from sway.errors import plural
from sway.models.hf.adapter.config import REBASING_INITS, init_name
from sway.models.hf.adapter.experts import is_regrouped
from sway.models.hf.adapter.files import Adapter
from sway.models.hf.adapter.tensors import PREFIX

_LORA_A = re.compile(r"\.lora_(embedding_)?A(\.weight)?$")


@dataclass(frozen=True)
class Layer:
    name: str
    parameters: int
    rank: int | None = None
    change: float | None = None
    """The Frobenius norm of ΔW (of l − 1 for IA³); None where it takes the base to tell."""


def layers(adapter: Adapter) -> list[Layer]:
    found, tensors = [], dict(adapter.tensors)
    for name in [name for name in tensors if _LORA_A.search(name)]:
        partner = _LORA_A.sub(lambda match: match[0].replace("A", "B"), name)
        if partner in tensors:
            path = _LORA_A.sub("", name).removeprefix(PREFIX)
            found.append(_lora(path, tensors.pop(name), tensors.pop(partner), adapter.config))
    for name, tensor in tensors.items():
        change = float(np.linalg.norm(tensor.astype(np.float64) - 1)) if ".ia3_l" in name else None
        found.append(Layer(name.removeprefix(PREFIX), tensor.size, None, change))
    return sorted(found, key=lambda layer: re.sub(r"\d+", lambda n: n[0].zfill(6), layer.name))


def _lora(path: str, a: Any, b: Any, config: dict[str, Any]) -> Layer:
    size = a.size + b.size
    a, b = (factor.reshape(len(factor), -1).astype(np.float64) for factor in (a, b))
    fused = re.search(r"experts(\.base_layer)*$", path)
    rank = _setting(config.get("rank_pattern"), path, config.get("r", 8)) if fused else len(a)
    if b.shape[1] != len(a) or len(a) % rank or (fused and config.get("alpha_pattern")):
        return Layer(path, size)
    if init_name(config) in REBASING_INITS:
        return Layer(path, size, rank)
    alpha = _setting(config.get("alpha_pattern"), path, config.get("lora_alpha", 8))
    scaling = alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
    experts = len(a) // rank
    if fused and is_regrouped(config):
        b = b.reshape(len(b), experts, rank).swapaxes(1, 2).reshape(len(b), -1)
    pairs = ((a[e * rank : (e + 1) * rank], b[:, e::experts]) for e in range(experts))
    square = sum(float(((right @ right.T) * (left.T @ left)).sum()) for right, left in pairs)
    return Layer(path, size, rank, abs(scaling) * math.sqrt(max(square, 0)))


def _setting(patterns: dict[str, Any] | None, path: str, default: Any) -> Any:
    """The first pattern that matches decides, as in peft."""
    matching = (v for key, v in (patterns or {}).items() if re.match(rf"(.*\.)?({key})$", path))
    return next(matching, default)


def describe_adapter(adapter: Adapter) -> list[tuple[str, str]]:
    parameters = sum(tensor.size for tensor in adapter.tensors.values())
    lines = [
        ("adapter", adapter.name),
        ("method", adapter.method),
        ("base", str(adapter.config.get("base_model_name_or_path") or "not named")),
        ("size", f"{plural(parameters, 'parameter')} in {plural(len(adapter.tensors), 'tensor')}"),
    ]
    if adapter.faults:
        return lines
    found = layers(adapter)
    if ranks := Counter(layer.rank for layer in found if layer.rank):
        counted = (f"{rank} in {plural(count, 'layer')}" for rank, count in sorted(ranks.items()))
        lines.append(("ranks", ", ".join(counted)))
    if all(layer.change == 0 for layer in found):
        lines.append(("warning", "untrained: it changes no weight of the base"))
    return lines
