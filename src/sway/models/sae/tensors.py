"""The tensors in an SAE's weights file, whatever its format."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from sway.errors import InputError, first_line
from sway.models.sae import pickles
from sway.models.sae.arrays import ArrayFile


def read_tensors(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """And the settings that a pickle holds beside them."""
    if path.suffix in pickles.SUFFIXES:
        return pickles.read_pickle(path)
    if path.suffix == ".npz":
        file = ArrayFile(path)
        return {name: torch.tensor(file.read(name)) for name in file.shapes}, {}
    try:
        return load_file(path), {}
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{path}: cannot read it: {first_line(error)}. Check that it is complete."
        ) from error
