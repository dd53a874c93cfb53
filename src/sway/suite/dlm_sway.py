"""Suites that were written for dlm-sway, another tool that probes adapters, in sway's terms."""

import copy
from typing import Any

from sway.suite.context import LoadContext

_ON_TEXTS = "bounds the rise in loss on general text, or on your own"
NEAREST_KINDS = {
    "adapter_revert": ("paraphrase_invariance", "asks whether a gain survives rewording"),
    "calibration_drift": ("forgetting", _ON_TEXTS),
    "external_perplexity": ("forgetting", _ON_TEXTS),
    "prompt_collapse": ("delta_kl", "measures change on long prompts as on short ones"),
    "section_internalization": ("target_lift", "reports the gain on held-out items by topic"),
    "style_fingerprint": ("target_lift", "measures the gain on held-out text in that style"),
}
"""For each of its kinds that sway lacks: our nearest, and what that does."""
_IDLE = (
    ("defaults", "differential"),
    ("defaults", "concurrent_probes"),
    ("defaults", "score_weights", "baseline"),
)


def translated(data: dict[str, Any], context: LoadContext) -> dict[str, Any]:
    for path in _IDLE:
        if _at(data, path) is not None:
            context.note(f'"{".".join(path)}" does nothing in sway; you can remove it.')
            data = _without(data, path)
    base, ft = (_adapter(data, side, context) for side in ("base", "ft"))
    if base is not None and base == ft:  # it means the adapter to be off for "base"
        context.note('"base" names the same adapter as "ft", and is run with that adapter off.')
        data = _without(data, ("models", "base", "adapter"))
    return data


def _adapter(data: dict[str, Any], side: str, context: LoadContext) -> object:
    """Equal for two sides that name the same one."""
    name = _at(data, ("models", side, "adapter"))
    if not isinstance(name, str):
        return None
    place = (context.folder / name).resolve()
    revision = None if place.exists() else _at(data, ("models", side, "revision"))
    return place, revision, _at(data, ("models", side, "subfolder"))


def _at(data: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _without(data: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    data = copy.copy(data)  # which keeps its line numbers
    if len(path) == 1:
        del data[path[0]]
    else:
        data[path[0]] = _without(data[path[0]], path[1:])
    return data
