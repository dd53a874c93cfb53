"""Choosing a torch device, and keeping libraries' chatter out of sway's own output."""

import logging
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sway.cache import Cache, key_of
from sway.errors import InputError
from sway.models.environment import library_versions

_GPU_FILES = ("nvidia[0-9]*", "kfd", "dxg")


def choose_device(wanted: str) -> str:
    import torch

    gpus, mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    if wanted == "auto":
        return "cuda" if gpus else "mps" if mps else "cpu"
    available = ["cpu"]
    if mps:
        available.append("mps")
    if gpus:
        available += ["cuda", *(f"cuda:{i}" for i in range(gpus))]
    if wanted not in available:
        raise InputError(
            f'"device" is {wanted}, but torch sees only {", ".join(available)}. Use one.'
        )
    return wanted


def execution_device(module: Any) -> Any:
    """Where a module computes, even if its weights are offloaded."""
    import torch

    hooked = getattr(getattr(module, "_hf_hook", None), "execution_device", None)
    return torch.device(hooked if hooked is not None else next(module.parameters()).device)


def device_type(wanted: str, cache: Cache) -> str:
    """`cpu`, `cuda` or `mps`, for cache keys: without importing torch, where that can be done."""
    if wanted != "auto":
        return wanted.partition(":")[0]
    gpus = sorted(str(path) for pattern in _GPU_FILES for path in Path("/dev").glob(pattern))
    visible = {
        name: value for name, value in os.environ.items() if name.endswith("VISIBLE_DEVICES")
    }
    key = key_of("device", platform.node(), library_versions()["torch"], gpus, visible)
    if known := cache.get("hashes", key):
        return known.decode()
    if library_versions()["torch"].endswith("+cpu"):
        return "cpu"
    chosen = choose_device(wanted)
    cache.put("hashes", key, chosen.encode())
    return chosen


@contextmanager
def quiet() -> Iterator[None]:
    """Silence warnings and loading bars. sway makes its own checks of what they warn about."""
    from transformers.utils import logging as transformers_logging

    loggers = [logging.getLogger(name) for name in ("transformers", "bitsandbytes", "accelerate")]
    levels = [logger.level for logger in loggers]
    hook = transformers_logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **{**options, "disable": True})
    )
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        transformers_logging.set_tqdm_hook(hook)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
