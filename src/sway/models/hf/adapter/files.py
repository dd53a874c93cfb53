"""An adapter's folder, opened without loading a model."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from sway.errors import InputError, first_line, listing, quoted
from sway.models.hf.adapter import beside, mlx
from sway.models.hf.adapter.config import config_faults, labels, method_name
from sway.models.hf.adapter.tensors import Tensors, read_tensors, tensor_faults
from sway.models.hf.training_folder import (
    CONFIG,
    checkpoints_hint,
)
from sway.models.hub import hub_errors
from sway.models.stamps import Stamp, files_in
from sway.suite.hub_path import HubPath

WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_FILES = (
    "adapter*", "config.json", "tokenizer*", "chat_template*", "*tokens*.json", "vocab.*",
    "merges.txt", "tekken.json", "spiece.model", "additional_chat_templates/*",
    "generation_config.json", "modules.json", "*sentence*.json", "[0-9]_*/*", *beside.MODEL_PARTS,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Adapter:
    name: str
    folder: Path
    config: dict[str, Any]
    weights_file: Path
    weights: bytes = field(repr=False)
    digest: str
    """A hash of the bytes of its config, its weights and any value head."""
    from_mlx: Tensors | None = field(default=None, repr=False)
    """An MLX adapter's tensors, converted as its `config` is."""
    stamp: Stamp | None = field(default=None, repr=False)

    @property
    def method(self) -> str:
        return method_name(self.config)

    @property
    def on_experts(self) -> bool:
        fused = self.config.get("target_parameters")
        return bool(fused) or any(".experts." in name for name in self.tensors)

    @cached_property
    def tensors(self) -> Tensors:
        """Raises InputError if the file cannot be read. A pickle takes torch to read."""
        return self.from_mlx or read_tensors(self.weights, self.weights_file)

    @cached_property
    def faults(self) -> list[str]:
        found = config_faults(self.config) or tensor_faults(self.config, self.tensors)
        return [f"{self.name}: {fault}" for fault in (*found, *beside.unread_parts(self.folder))]

    @property
    def warnings(self) -> list[str]:
        loftq = f"{self.name}: it was initialised by LoftQ, so its base must be the LoftQ backbone."
        found = [loftq] if self.config.get("loftq_config") else []
        if named := labels(self.config):
            found.append(
                f"{self.name}: {listing(map(quoted, named))} in its config is taken for a label, "
                "and is ignored as peft ignores it."
            )
        return found + [f"{self.name}: {said}" for said in beside.unread_others(self.folder)]

    def sound(self, *, without_torch: bool = False) -> "Adapter":
        """Raises InputError on any fault. `without_torch`, a pickle's tensors go unchecked."""
        if without_torch and self.weights_file.suffix == ".bin" and not config_faults(self.config):
            return self
        if self.faults:
            raise InputError(*self.faults)
        return self


def open_adapter(name: str) -> Adapter:
    """Read a folder or a Hub adapter. Raises InputError if it cannot even be read."""
    folder = adapter_folder(name)
    stamp = Stamp.of(folder, ADAPTER_FILES, read_once=True) if Path(name).exists() else None
    weights = _weights_file(folder, name)
    try:
        raw, data = (folder / CONFIG).read_bytes(), weights.read_bytes()
        heads = [(folder / file).read_bytes() for file in files_in(folder, beside.VALUE_HEADS)]
        config = json.loads(raw)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot read it: {error.strerror}. Fix that.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{folder / CONFIG}: not valid JSON: {first_line(error)}. Save or copy it again."
        ) from None
    if not isinstance(config, dict):
        raise InputError(f"{folder / CONFIG}: this is not a PEFT config. Save the adapter again.")
    digest = hashlib.sha256(raw)
    digest.update(data)
    for head in heads:
        digest.update(head)
    tensors = None
    if weights.name == mlx.WEIGHTS:
        config, tensors = mlx.converted(config, read_tensors(data, weights), name)
    return Adapter(name, folder, config, weights, data, digest.hexdigest(), tensors, stamp)


def adapter_folder(name: str) -> Path:
    if Path(name).exists():
        return Path(name)
    from huggingface_hub import snapshot_download

    repo, revision, subfolder = HubPath.parse(name)
    patterns = [str(PurePosixPath(subfolder, pattern)) for pattern in ADAPTER_FILES]
    with hub_errors(name, "adapter"):
        folder = Path(
            snapshot_download(repo, revision=revision, allow_patterns=patterns), subfolder
        )
    if not folder.is_dir():
        raise InputError(
            f"{name}: there is no adapter there. If it lies in a folder of {repo}, name that as "
            f'"subfolder", or as in hf://{repo}/FOLDER.'
        )
    return folder


def _weights_file(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        which = f": {folder.parent}" if folder.with_name(CONFIG).exists() else "."
        raise InputError(f"{name}: this is a file. Name the adapter's folder{which}")
    present = {entry.name for entry in folder.iterdir()}
    weights = next((folder / file for file in (*WEIGHTS, mlx.WEIGHTS) if file in present), None)
    if weights and CONFIG in present:
        return weights
    if "adapters.npz" in present:
        cause = "this is an early MLX adapter, which does not say its scale. Train it with mlx-lm."
    elif weights:
        cause = f"{CONFIG} is missing. Copy it from the training run, beside {weights.name}."
    elif hint := checkpoints_hint(folder):
        cause = f"there is no adapter at the top of this folder. {hint}"
    elif CONFIG in present:
        cause = f"{WEIGHTS[0]} is missing. Copy it here, or save the adapter again."
    elif "config.json" in present:
        cause = (
            "this is a whole model, not an adapter. Name the model that it started from with "
            '--base, or write "models: {base: {base: ORIGINAL}, ft: {base: TUNED}}".'
        )
    elif inside := sorted(path.parent.name for path in folder.glob(f"*/{CONFIG}")):
        cause = f"there is no adapter at the top of this folder. Name one of {listing(inside, 10)}."
    else:
        cause = f"there is no {CONFIG} here. Name the folder that save_pretrained wrote."
    raise InputError(f"{name}: {cause}")
