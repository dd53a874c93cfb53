"""LoRAs of pure noise, and how often they pass."""

import random
from functools import cache
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

ALPHA = 0.01
SIZES = (0.001, 0.01, 0.03, 0.1, 0.3)
"""‖ΔW‖ / ‖W‖ in every adapted matrix."""
RANKS = (1, 4, 8, 32)
TARGETS = {
    "pythia": (["query_key_value"], ["dense_h_to_4h", "dense_4h_to_h"], "all-linear"),
    "smol": (["q_proj", "v_proj"], ["up_proj", "down_proj"], "all-linear"),
    "moe": (["q_proj", "v_proj"], ["o_proj"], ["q_proj", "k_proj", "v_proj", "o_proj"]),
}


@cache
def _loaded(base: str) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)


def save_noise(base: str, name: str, seed: int, folder: Path) -> dict[str, Any]:
    import torch
    from peft import LoraConfig, get_peft_model

    rng = random.Random(f"{name} {seed}")
    made = {
        "size": rng.choice(SIZES),
        "r": rng.choice(RANKS),
        "target_modules": rng.choice(TARGETS[name]),
    }
    network = _loaded(base)
    if made["target_modules"] != "all-linear" and rng.random() < 0.3:
        last = network.config.num_hidden_layers - 1  # whose change no MoE router may see
        made["layers_to_transform"] = [rng.randrange(last)]
    settings = {name: value for name, value in made.items() if name != "size"}
    model = get_peft_model(network, LoraConfig(lora_alpha=made["r"], **settings))
    torch.manual_seed(rng.getrandbits(32))
    for layer in model.modules():
        if hasattr(layer, "lora_A"):
            a, b = (side["default"].weight.data.normal_() for side in (layer.lora_A, layer.lora_B))
            b *= made["size"] * layer.weight.norm() / (b @ a).norm()
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    model.unload()
    return made


def rate(verdicts: list[str]) -> tuple[str, float]:
    """The share of passes in words, and the bottom of its exact binomial interval."""
    if not verdicts:
        return "none judged", 1.0
    passes = verdicts.count("pass")
    low, high = binomtest(passes, len(verdicts)).proportion_ci()
    return f"{passes} of {len(verdicts)} ({low:.2%} to {high:.1%})", low
