"""A model of any kind, named in one word: a folder, a Hub id, a GGUF file or an address."""

import os.path
from pathlib import Path
from typing import Any

from sway.errors import InputError, listing
from sway.suite import yaml_tree
from sway.suite.context import LoadContext
from sway.suite.hub_path import is_hub_path


def spelled_out(given: Any, context: LoadContext) -> Any:
    """An address or a GGUF file may stand alone, and a flag gives a mapping as text."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            given = yaml_tree.parse(given, "it")
        except InputError:
            raise ValueError(
                "write it as in {url: http://localhost:8000/v1, model: NAME}."
            ) from None
    if not isinstance(given, str):
        return given
    if "://" in given or given.startswith(("localhost:", "127.0.0.1:")):
        return {"url": given if "://" in given else f"http://{given}"}
    found = context.find(given) if given else None
    if given.lower().endswith(".gguf") or (found and found.is_file()):
        if found and found.suffix in (".safetensors", ".bin", ".json"):
            raise ValueError(f"{given} is one file of a model. Name its folder.")
        return {"path": given}
    if found and not any(found.glob("*config.json")) and (files := sorted(found.glob("*.gguf"))):
        raise ValueError(
            f"name one of the files in {given}: {listing(Path(f).name for f in files)}."
        )
    return given


def as_model(given: Any, context: LoadContext) -> Any:
    """As an entry of `models`. A folder is a whole model, unless it holds an adapter."""
    if isinstance(given, yaml_tree.Bare) and given.is_null:
        return None
    if isinstance(given, str) and is_hub_path(given):
        return {"adapter": given}
    named = spelled_out(given, context)
    if isinstance(named, str):
        folder = context.find(named) if named else None
        is_adapter = folder and os.path.exists(folder / "adapter_config.json")  # noqa: PTH110
        return {"adapter" if is_adapter else "base": named}
    if isinstance(given, str) and isinstance(named, dict) and named.keys() & {"url", "path"}:
        return {"kind": "openai" if "url" in named else "gguf", **named}
    return named
