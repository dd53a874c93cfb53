"""What `torch.save` wrote, read without running any of its code."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sway.errors import InputError, first_line

SUFFIXES = (".pt", ".pth", ".ckpt")
_STATES = ("state_dict", "model_state_dict", "sae_state_dict", "ae", "sae", "model")
_CONFIGS = ("config", "cfg", "hyper_parameters")


def read_pickle(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its tensors by name, and the settings saved with them. A bare tensor is named ""."""
    import torch

    try:
        saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except MemoryError:
        raise
    except Exception as error:
        holds_objects = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        cause = "it holds Python objects" if holds_objects else first_line(error).split(". ")[0]
        raise InputError(
            f"{path}: cannot read it: {cause}. Check that it is complete, and holds only tensors "
            "and plain dicts."
        ) from error
    if isinstance(saved, torch.Tensor):
        return {"": saved}, {}
    if not isinstance(saved, Mapping):
        raise InputError(f"{path}: it holds a {type(saved).__name__}. Save a dict of tensors.")
    state, config = (
        next((saved[name] for name in names if isinstance(saved.get(name), Mapping)), other)
        for names, other in ((_STATES, saved), (_CONFIGS, {}))
    )
    beside = {n: v for n, v in saved.items() if isinstance(v, str | int | float | list | tuple)}
    tensors = {str(name): t for name, t in state.items() if isinstance(t, torch.Tensor)}
    return tensors, beside | dict(config)
