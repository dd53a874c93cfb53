"""Recognising an SAE's files, and what their configuration says."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from sway.errors import InputError, first_line, listing
from sway.models.sae import pickles, state_dicts
from sway.models.sae.arrays import SUFFIXES, ArrayFile
from sway.models.sae.files import Layout, SaeFiles

FILES: dict[str, tuple[Layout, str]] = {
    "sae_weights.safetensors": ("saelens", "cfg.json"),
    "sae.safetensors": ("sparsify", "cfg.json"),
    "ae.pt": ("dictionary_learning", "config.json"),
    "params.npz": ("gemma_scope", "config.json"),
    "params.safetensors": ("gemma_scope", "config.json"),
}
_SCOPE_SITES = {
    "resid_post": ("", "hook_resid_post"),
    "mlp_out": (".post_feedforward_layernorm", "hook_mlp_out"),
    "attn_out": (".self_attn.o_proj", "attn.hook_z"),
}
"""Gemma Scope 2's folders, each with the submodule that its config names, and the hook."""


def locate(path: str | Path) -> SaeFiles:
    """From an SAE's folder, or one of its files."""
    weights = _find(Path(path))
    like = {".npz": "params.npz", ".safetensors": "sae_weights.safetensors"}.get(weights.suffix)
    layout, config_name = FILES.get(weights.name) or FILES[like or "ae.pt"]
    config_path = weights.with_name(config_name)
    if not config_path.exists() and weights.parent.name == "checkpoints":
        config_path = weights.parent.with_name(config_name)
    is_required = weights.name in FILES and layout in ("saelens", "sparsify")
    config = _read_json(config_path) if is_required or config_path.exists() else {}
    describe: Callable[[Path, dict[str, Any]], SaeFiles] = state_dicts.describe
    if layout == "gemma_scope":
        describe = _gemma_scope
    elif layout == "dictionary_learning" and "trainer" in config:
        describe = _dictionary_learning
    elif is_required and str(config.get("architecture")).lower() != "matryoshkasae":
        describe = _saelens if layout == "saelens" else _sparsify
    try:
        return describe(weights, config)
    except KeyError as error:
        raise InputError(
            f'{config_path}: "{error.args[0]}" is missing. Use the file that {layout} wrote.'
        ) from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{config_path}: a setting has the wrong type ({first_line(error)}). "
            f"Use the file that {layout} wrote."
        ) from None


def _find(path: Path) -> Path:
    if path.is_file() and path.suffix in SUFFIXES:
        return path
    folder = path.parent if path.name in ("cfg.json", "config.json") else path
    for name in FILES:
        if (folder / name).is_file():
            return folder / name
    if len(saved := [file for file in folder.glob("*") if file.suffix in pickles.SUFFIXES]) == 1:
        return saved[0]
    below = sorted(
        str(file.parent.relative_to(folder))
        for depth in range(1, 4)
        for name in FILES
        for file in folder.glob("*/" * depth + name)
    )
    if below:
        raise InputError(f"{path}: the SAEs are in its subfolders. Name one: {listing(below, 5)}.")
    raise InputError(
        f"{path}: this is no SAE. Name its weights file, or a folder that holds "
        + " or ".join(FILES)
        + "."
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else first_line(error)
        raise InputError(
            f"{path}: cannot read the SAE's settings: {cause}. Restore it beside the weights."
        ) from None
    if not isinstance(config, dict):
        raise InputError(f"{path}: this must hold a mapping. Restore the file that was saved.")
    return config


def _saelens(weights: Path, config: dict[str, Any]) -> SaeFiles:
    about = config | (config.get("metadata") or {})
    widths = config.get("matryoshka_widths") or config.get("matryoshka_steps")
    if not widths and (runner := weights.with_name("runner_cfg.json")).exists():
        widths = (_read_json(runner).get("sae") or {}).get("matryoshka_widths")
    size = int(config["d_sae"])
    loading = about.get("model_from_pretrained_kwargs") or {}
    return SaeFiles(
        layout="saelens",
        weights=weights,
        config=config,
        size=size,
        hook=str(about.get("hook_name") or about.get("hook_point") or "") or None,
        blocks=sorted({*map(int, widths), size}) if widths else None,
        centred=bool(loading.get("center_writing_weights")),
        prepend_bos=about.get("prepend_bos") is not False,
        needs_scale=config.get("normalize_activations") in (True, "expected_average_only_in"),
    )


def _sparsify(weights: Path, config: dict[str, Any]) -> SaeFiles:
    folder = weights.absolute().parent.name
    return SaeFiles(
        layout="sparsify",
        weights=weights,
        config=config,
        size=int(config.get("num_latents") or int(config["d_in"]) * config["expansion_factor"]),
        hook=folder if re.fullmatch(r"[\w.]+\.\d+(\.[\w.]+)?|embed_\w+", folder) else None,
        transcoder=bool(config.get("transcode") or config.get("skip_connection")),
    )


def _dictionary_learning(weights: Path, config: dict[str, Any]) -> SaeFiles:
    trainer = config["trainer"]
    residual = re.match(r"resid_(pre|post)", str(trainer.get("submodule_name")))
    layer, sizes = trainer.get("layer"), trainer.get("group_sizes")
    saved = SaeFiles(
        layout="dictionary_learning",
        weights=weights,
        config=trainer,
        size=int(trainer["dict_size"]),
        hook=f"blocks.{layer}.hook_{residual[0]}" if residual and layer is not None else None,
    )
    if not sizes and str(trainer.get("dict_class")).startswith("Matryoshka"):
        from sway.models.sae.weights import group_sizes

        sizes = group_sizes(saved)
    return replace(saved, blocks=list(accumulate(map(int, sizes))) if sizes else None)


def _gemma_scope(weights: Path, config: dict[str, Any]) -> SaeFiles:
    file, path = ArrayFile(weights), weights.absolute().as_posix()
    if not (shape := file.shapes.get("w_dec")):
        raise InputError(
            f'{weights}: there is no "W_dec", so this is no Gemma Scope SAE. '
            f"It holds {listing(file.shapes, 8)}."
        )
    if "w_enc" not in file.shapes:
        return state_dicts.describe(weights, config)
    reads = str(config.get("hf_hook_point_in"))
    hook = None
    # In the first release, only its name tells a residual SAE from an MLP or attention one.
    if found := re.search(r"-res\b.*/layer_(\d+)/width_", path):
        hook = f"blocks.{found[1]}.hook_resid_post"
    for folder, (module, name) in _SCOPE_SITES.items():
        found = re.search(rf"layers\.(\d+){re.escape(module)}\.(in|out)put$", reads)
        if found := found or re.search(rf"/{folder}(?:_all)?/layer_(\d+)_[^/]*/[^/]*$", path):
            hook = f"blocks.{found[1]}.{name}"
    return SaeFiles(
        layout="gemma_scope",
        weights=weights,
        size=shape[0],
        hook=hook,
        prepend_bos=True,
        transcoder="affine_skip_connection" in file.shapes
        or (config.get("hf_hook_point_out") or reads) != reads
        or bool(re.search(r"/(transcoder|clt|crosscoder)(_all)?/[^/]*/[^/]*$", path)),
    )
