"""mlx-lm's adapters as peft's. They differ in names, and in which way each factor is stored."""

import re
from typing import Any

import numpy as np

from sway.errors import InputError, listing
from sway.models.hf.adapter.tensors import PREFIX, Tensors

WEIGHTS = "adapters.safetensors"
_PARTS = {"lora_a": "lora_A.weight", "lora_b": "lora_B.weight", "m": "lora_magnitude_vector"}
_FUSE = "Fuse it with `mlx_lm.fuse --dequantize`, and score the result as a full fine-tune."


def converted(config: dict[str, Any], saved: Tensors, name: str) -> tuple[dict[str, Any], Tensors]:
    """A config and tensors for peft. Raises InputError for what peft cannot express."""
    paths = [key.removesuffix(".lora_a") for key in saved if key.endswith(".lora_a")]
    foreign = [key for key in saved if key.rpartition(".")[2] not in _PARTS]
    unusual = [p for p in paths if saved[f"{p}.lora_a"].ndim != 2 or re.search("embed|wte", p)]
    if foreign or unusual or not paths:
        raise InputError(
            f"{name}: sway reads MLX's LoRA and DoRA on linear layers, and this holds "
            f"{listing(foreign or unusual, 1) or 'no such layer'}. {_FUSE}"
        )
    settings = config.get("lora_parameters")
    scale = settings.get("scale") if isinstance(settings, dict) else None
    own = config.get("unsloth_mlx_lora_module_scales")
    scales = {path: own.get(path, scale) if isinstance(own, dict) else scale for path in paths}
    if not all(isinstance(value, int | float) for value in scales.values()):
        raise InputError(
            f'{name}: its MLX config has no number as "scale" under "lora_parameters". Copy '
            "adapter_config.json from the training run."
        )
    ranks = {path: saved[f"{path}.lora_a"].shape[1] for path in paths}
    alphas = {path: scales[path] * ranks[path] for path in paths}
    rank, alpha = ranks[paths[0]], alphas[paths[0]]
    as_peft = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": config.get("model") or config.get("base_model_name_or_path"),
        "target_modules": paths,
        "r": rank,
        "lora_alpha": alpha,
        "rank_pattern": {path: value for path, value in ranks.items() if value != rank},
        "alpha_pattern": {path: value for path, value in alphas.items() if value != alpha},
        "use_dora": any(key.endswith(".m") for key in saved),
    }
    tensors = {}
    for key, tensor in saved.items():
        path, _, part = key.rpartition(".")
        tensors[f"{PREFIX}{path}.{_PARTS[part]}"] = np.ascontiguousarray(tensor.T)
    return as_peft, tensors


def moved_onto(
    network: Any, config: dict[str, Any], tensors: Tensors
) -> tuple[dict[str, Any], Tensors]:
    """MLX reaches some models' layers by another path. From the layer's number on, they agree."""
    decoder = set(network.get_decoder().modules())
    ends = {_end(path): path for path, module in network.named_modules() if module in decoder}

    def moved(path: str) -> str:
        return str(ends.get(_end(path), path))

    patterns = {
        name: {moved(path): value for path, value in config[name].items()}
        for name in ("rank_pattern", "alpha_pattern")
    }
    renamed = {}
    for key, tensor in tensors.items():
        path, _, part = key.removeprefix(PREFIX).partition(".lora_")
        renamed[f"{PREFIX}{moved(path)}.lora_{part}"] = tensor
    return config | patterns | {"target_modules": [*map(moved, config["target_modules"])]}, renamed


def _end(path: str) -> str:
    return re.sub(r"^\D*?\.(?=\d+\.)", "", path)
