"""An adapter's tensors as NumPy arrays, and the faults that show in them alone."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sway.errors import InputError, first_line, listing
from sway.models.bf16 import enable_bf16, without_bf16

Tensors = dict[str, NDArray[Any]]
T = TypeVar("T")

PREFIX = "base_model.model."
HEADS = ("pre_classifier", "classifier", "score", "classification_head")
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "bfloat16"}
_WRAPPERS = {
    "_orig_mod": "a compiled model",
    "_fsdp_wrapped_module": "an FSDP wrapper",
    "_checkpoint_wrapped_module": "an activation-checkpointing wrapper",
    "module": "a DistributedDataParallel or DeepSpeed wrapper",
}
_ADAPTER_NAME = re.compile(r"(\.lora_(?:embedding_)?[AB])\.default\b")
"""Left in a factor's name by those who save the state dict themselves."""
_UNGATHERED = (
    "It was saved from ZeRO-3 or FSDP without gathering the shards; gather them and save again."
)


def read_tensors(data: bytes, path: Path) -> Tensors:
    if not data:
        raise InputError(f"{path}: the file is empty. Save or copy the adapter again.")
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    saved = _read_pickle(data, path) if path.suffix == ".bin" else _read_safetensors(data, path)
    return {_ADAPTER_NAME.sub(r"\1", name): tensor for name, tensor in saved.items()}


def _read_safetensors(data: bytes, path: Path) -> Tensors:
    from safetensors import SafetensorError, deserialize

    try:
        entries = deserialize(data)
    except SafetensorError as error:
        raise InputError(
            f"{path}: the file is truncated or damaged ({first_line(error)}). "
            "Save or copy the adapter again."
        ) from None
    tensors = {}
    for name, entry in sorted(entries, key=lambda pair: pair[0]):
        if entry["dtype"] not in _DTYPES:
            raise InputError(
                f"{path}: {name} is stored as {entry['dtype']}. Save it in fp32, bf16 or fp16."
            )
        enable_bf16(entry["dtype"])
        values = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
        tensors[name] = without_bf16(values)
    return tensors


def _read_pickle(data: bytes, path: Path) -> Tensors:
    import torch

    try:
        saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        return {str(name): tensor.detach().float().numpy() for name, tensor in saved.items()}
    except Exception as error:
        raise InputError(
            f"{path}: the file is truncated, or holds more than named tensors, and sway runs no "
            "pickled code. Save the adapter again, as safetensors."
        ) from error


def tensor_faults(config: dict[str, Any], tensors: Tensors) -> list[str]:
    if not tensors:
        return [f"its weights file holds no tensors. {_UNGATHERED}"]

    def some(names: list[str]) -> str:
        return f"{len(names)} of {len(tensors)} tensors"

    faults = []
    factor = re.compile(r"\.lora_(embedding_)?[AB](\.weight)?$")
    flat = [n for n, t in tensors.items() if not t.size or (factor.search(n) and t.ndim < 2)]
    if flat:
        shape = list(tensors[flat[0]].shape)
        faults.append(f"{some(flat)} are empty or flat ({flat[0]} is {shape}). {_UNGATHERED}")
    if broken := [name for name, tensor in tensors.items() if not np.isfinite(tensor).all()]:
        faults.append(
            f"{some(broken)} hold NaN or infinity, such as {broken[0]}. Training diverged; use an "
            "earlier checkpoint, or train again with a lower learning rate or in bf16."
        )
    for cause, names in _misnamed(tensors).items():
        faults.append(f"{some(names)} match no layer: {cause}")
    adapted = {factor.split(name)[0] for name in tensors if factor.search(name)}
    with_magnitude = {n.split(".lora_magnitude")[0] for n in tensors if ".lora_magnitude" in n}
    if config.get("use_dora") and (bare := sorted(adapted - with_magnitude)):
        faults.append(
            f"it is a DoRA, but {len(bare)} layers have no magnitude vector ({listing(bare, 1)}). "
            "The export dropped them; save it again with peft."
        )
    if with_magnitude and not config.get("use_dora"):
        faults.append('it has DoRA magnitudes, but "use_dora" is off. Restore its own config.')
    return faults


def _misnamed(tensors: Tensors) -> dict[str, list[str]]:
    """The names that cannot belong to any model, by cause."""
    causes: dict[str, list[str]] = {}
    for name in tensors:
        words = name.split(".")
        if wrapper := next((word for word in words if word in _WRAPPERS), None):
            verb = "start with" if words[0] == wrapper else "contain"
            cause = (
                f'their names {verb} "{wrapper}.". It was saved from {_WRAPPERS[wrapper]}; '
                "save the unwrapped model instead."
            )
        elif name.startswith(PREFIX * 2):
            cause = (
                f'their names start with "{PREFIX}" twice. The model was wrapped in a PeftModel '
                "twice; call get_peft_model once, and save again."
            )
        elif words[-1] in ("lora_a", "lora_b"):
            cause = "they are named as in MLX. Restore its adapters.safetensors and its config."
        elif not name.startswith(PREFIX):
            cause = (
                f'their names do not start with "{PREFIX}". Save the adapter with '
                "PeftModel.save_pretrained."
            )
        else:
            continue
        causes.setdefault(cause, []).append(name)
    return causes


def head_tensors(tensors: Mapping[str, T]) -> dict[str, T]:
    """The whole weights of a classifier's head, by their names in the model."""
    plain = {name.removeprefix(PREFIX).replace(".base_layer", ""): t for name, t in tensors.items()}
    return {n: t for n, t in plain.items() if n.partition(".")[0] in HEADS and "lora_" not in n}
