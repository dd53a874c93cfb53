"""What adapter_config.json may say. A setting that sway does not understand is refused."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from sway.errors import listing, quoted
from sway.models.hf.adapter import experts

_COMMON = {
    "task_type", "peft_type", "auto_mapping", "peft_version", "base_model_name_or_path",
    "revision", "inference_mode", "target_modules",
}  # fmt: skip
_LAYERWISE = {"exclude_modules", "fan_in_fan_out", "modules_to_save"}

UNSUPPORTED = {
    "layer_replication": "replicated layers",
    "alora_invocation_tokens": "activated LoRA",
    "use_qalora": "QA-LoRA",
    "megatron_config": "Megatron layers",
    "arrow_config": "Arrow routing",
    "kasa_config": "KaSA",
    "use_bdlora": "block-diagonal LoRA",
    "velora_config": "VeLoRA",
    "monteclora_config": "MonteCLoRA",
}
TRAINING_ONLY = {
    "lora_dropout", "loftq_config", "eva_config", "corda_config", "astra_config",
    "lora_ga_config", "runtime_config", "megatron_core", "qalora_group_size", "bias",
    "init_lora_weights", "init_ia3_weights", "init_weights",
}  # fmt: skip
"""Settings that cannot change what a loaded adapter computes, once its tensors are in place."""

SETTINGS = {
    "LORA": _COMMON | _LAYERWISE | {
        "r", "lora_alpha", "use_rslora", "layers_to_transform", "layers_pattern", "rank_pattern",
        "alpha_pattern", "trainable_token_indices", "use_dora", "lora_bias", "target_parameters",
        "ensure_weight_tying",
    },
    "IA3": _COMMON | _LAYERWISE | {"feedforward_modules"},
    "TRAINABLE_TOKENS": _COMMON | {"token_indices"},
}  # fmt: skip


class _Types(BaseModel):
    """The settings that sway or peft would otherwise trip over. The defaults mean nothing."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)

    r: PositiveInt = 1
    lora_alpha: float = 1
    rank_pattern: dict[str, PositiveInt] | None = None
    alpha_pattern: dict[str, float] | None = None
    use_dora: bool | None = None
    use_rslora: bool | None = None
    base_model_name_or_path: str | None = None
    revision: str | None = None
    target_modules: str | list[str] | None = None
    exclude_modules: str | list[str] | None = None
    target_parameters: list[str] | None = None
    modules_to_save: list[str] | None = None
    token_indices: list[int] | None = None
    trainable_token_indices: list[int] | dict[str, list[int]] | None = None


REBASING_INITS = {"pissa": "PiSSA", "olora": "OLoRA"}
"""Initialisations that subtract from the base, in a way that can be worked out again exactly."""
_HARMLESS_INITS = {"true", "false", "gaussian", "eva", "orthogonal", "mica", "nora"}
_CONVERT = (
    "Convert it to a plain LoRA with save_pretrained(path_initial_model_for_weight_conversion=...)"
    ", or merge it and score the merged model."
)
_MERGE = "If it can be merged, merge it and score the result as a full fine-tune."


_LABEL = re.compile(
    r"_.*|(.*_)?(training_method|name|version|description|comment|notes?|author|license|date)"
)


def labels(config: dict[str, Any]) -> list[str]:
    """The keys that peft ignores, and that only describe the adapter in words."""
    return [
        key for key in _unknown(config) if isinstance(config[key], str) and _LABEL.fullmatch(key)
    ]


def _unknown(config: dict[str, Any]) -> list[str]:
    known = SETTINGS[config["peft_type"]] | TRAINING_ONLY | UNSUPPORTED.keys()
    known |= {experts.LAYOUT, experts.DETAIL}
    return [key for key, value in config.items() if value and key not in known]


def init_name(config: dict[str, Any]) -> str:
    return str(config.get("init_lora_weights", True)).lower()


def method_name(config: dict[str, Any]) -> str:
    kind = str(config.get("peft_type"))
    if kind != "LORA":
        return {"IA3": "IA3", "TRAINABLE_TOKENS": "trainable tokens"}.get(kind, kind)
    variants = [
        REBASING_INITS.get(init_name(config)),
        "DoRA" if config.get("use_dora") else None,
        "rsLoRA" if config.get("use_rslora") else None,
    ]
    return " + ".join(filter(None, variants)) or "LoRA"


def config_faults(config: dict[str, Any]) -> list[str]:
    kind = config.get("peft_type")
    if kind is None:
        if "lora_parameters" in config or "fine_tune_type" in config:
            return ["this is an MLX adapter's config. Copy its adapters.safetensors beside it."]
        return ['its config has no "peft_type". Save the adapter again with peft.']
    if not isinstance(kind, str) or kind not in SETTINGS:
        return [f"sway cannot score {kind} adapters, only LoRA, IA3 and trainable tokens. {_MERGE}"]

    faults = [
        f'sway cannot score {what} ("{key}" is set). {_MERGE}'
        for key, what in UNSUPPORTED.items()
        if config.get(key)
    ]
    if unknown := [key for key in _unknown(config) if key not in labels(config)]:
        faults.append(
            f"its config sets {listing(map(quoted, unknown))}, which sway does not know and which "
            "may change what the adapter computes. Upgrade sway, or merge it with the tool that "
            "trained it and score the merged model."
        )
    try:
        _Types.model_validate(config)
    except ValidationError as error:
        for key in dict.fromkeys(str(problem["loc"][0]) for problem in error.errors()):
            faults.append(f'"{key}" cannot be {quoted(config[key])}. Restore its own config.')
    else:
        faults += experts.layout_faults(config)
    init = init_name(config)
    if init.startswith("pissa_niter"):
        faults.append(
            f"{init} starts from a randomised SVD, which does not reload exactly. {_CONVERT}"
        )
    elif init not in _HARMLESS_INITS and init not in REBASING_INITS:
        faults.append(
            f"the {quoted(init)} initialisation rewrites the base in a way that cannot be "
            f"repeated. {_CONVERT}"
        )
    return faults
