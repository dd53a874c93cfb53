"""Files that lie beside an adapter's weights, and that peft does not load."""

import json
from pathlib import Path
from typing import Any

from sway.errors import listing
from sway.models.stamps import files_in

VALUE_HEADS = ("value_head.safetensors", "value_head.bin")
"""A reward model's head, as LLaMA-Factory saves it. sway reads this one."""
_SUFFIXES = ("safetensors", "bin", "pt", "pth")
MODEL_PARTS = tuple(
    f"*{word}*.{suffix}"
    for word in ("head", "score", "classifier", "embed", "projector", "trainable")
    for suffix in _SUFFIXES
)
"""Such as LLaVA's non_lora_trainables.bin, or vLLM's new_embeddings.safetensors."""
_ACCOUNTED_FOR = (
    "*adapter*", "optimizer*", "scheduler*", "scaler*", "sampler*", "rng_state*", "random_states*",
    "training_args*", "*_fsdp*",
)  # fmt: skip
"""The adapter in another form, and what a trainer needs in order to resume."""
_NO_SETTINGS = ("transformers_version", "_from_model_config", "pad_token_id", "bos_token_id")
"""Keys of a generation config that change no answer."""


def unread_settings(folder: Path, base: Any) -> list[str]:
    """Remarks, where the adapter's generation config differs from `base`, which is the base's."""
    try:
        saved = dict(json.loads((folder / "generation_config.json").read_bytes()))
    except (OSError, ValueError, TypeError):  # nothing that deploys it reads the file either
        return []
    names = [
        name
        for name, value in saved.items()
        if name not in _NO_SETTINGS and value != getattr(base, name, None)
    ]
    if not names:
        return []
    return [
        f"The adapter's generation_config.json sets {listing(names)} otherwise than the base's. "
        "Neither peft nor vLLM reads that file, so it is judged with the base's settings."
    ]


def unread_parts(folder: Path) -> list[str]:
    """Faults: without a trained part, any verdict would be of another model."""
    names = [file.name for file in files_in(folder, MODEL_PARTS) if file.name not in VALUE_HEADS]
    if not names:
        return []
    return [
        f"{listing(names)} beside it seems to be a trained part of the model, which neither peft "
        'nor sway loads. Save such layers in the adapter, with "modules_to_save", or score the '
        "merged model. If it is no part of the model, move it out of the folder."
    ]


def unread_others(folder: Path) -> list[str]:
    """Remarks, on weights whose names do not say what they are."""
    known = files_in(folder, (*MODEL_PARTS, *_ACCOUNTED_FOR))
    weights = files_in(folder, [f"*.{suffix}" for suffix in _SUFFIXES])
    names = [file.name for file in weights if file not in known]
    return [f"it is scored without {listing(names)}, as peft would load it."] if names else []
