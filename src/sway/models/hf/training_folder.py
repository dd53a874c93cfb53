"""What a trainer leaves: its checkpoint-N folders, each an adapter or a whole model."""

import json
import re
from pathlib import Path

from sway.errors import listing

CONFIG = "adapter_config.json"


def checkpoints(folder: Path) -> list[Path]:
    """A training folder's checkpoint-N, in step order."""
    return sorted((p for p in folder.glob("checkpoint-*") if step_of(p) >= 0), key=step_of)


def step_of(path: Path) -> int:
    """The N of checkpoint-N, or -1."""
    named = re.fullmatch(r"checkpoint-(\d+)", path.name)
    return int(named[1]) if named else -1


def checkpoints_hint(folder: Path) -> str | None:
    names = [path.name for path in checkpoints(folder)]
    if not names:
        return None
    return (
        f"It holds {listing(names, 20)}. Name one. `sway run` and `sway gate` also take --latest."
    )


def is_whole_model(folder: Path) -> bool:
    return (folder / "config.json").exists() and not (folder / CONFIG).exists()


def is_finished_model(folder: Path) -> bool:
    """Whether it holds a model's config and all of its weights, written to their end."""
    from safetensors import SafetensorError, safe_open

    if not is_whole_model(folder):
        return False
    try:
        names = {"model.safetensors"}
        if (index := folder / "model.safetensors.index.json").exists():
            names = set(json.loads(index.read_bytes())["weight_map"].values())
        return all(safe_open(folder / name, "numpy") for name in names)
    except (OSError, ValueError, KeyError, SafetensorError):
        return False
