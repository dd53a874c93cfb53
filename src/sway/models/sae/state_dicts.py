"""An SAE that no library saved: a module's `state_dict`, perhaps with its config, or a decoder."""

import re
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from sway.errors import InputError, listing
from sway.models.sae.files import SaeFiles

_NAMES = {
    "W_enc": ("w_enc", "encoder.weight", "enc.weight", "w_enc.weight", "encoder"),
    "b_enc": ("b_enc", "encoder.bias", "enc.bias", "w_enc.bias", "latent_bias"),
    "W_dec": ("w_dec", "decoder.weight", "dec.weight", "w_dec.weight", "decoder", ""),
    "b_dec": ("b_dec", "pre_bias", "b_pre", "bias"),
    "b_out": ("decoder.bias", "dec.bias", "w_dec.bias"),
    "threshold": ("threshold",),
    "log_threshold": ("log_threshold",),
    "norm": ("normalizer.running_avg",),
}
"""`b_dec` is taken from the input and added to the output. `b_out` is only added."""
_WRAPPER = re.compile(r"^((module|_orig_mod|sae|model)\.)+")
_SECTION = re.compile(r"sae|activation|dictionary|^model$", re.IGNORECASE)
_SIZES = ("d_sae", "dict_size", "num_latents", "n_latents", "n_features", "d_hidden")
_WIDTHS = ("d_in", "d_model", "activation_dim", "input_dim", "act_size")
_CUMULATIVE = ("latent_sizes", "matryoshka_widths", "matryoshka_steps")


def setting(config: Mapping[str, Any], *names: str) -> Any:
    return next((config[name] for name in names if config.get(name) is not None), None)


def _flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    """With the settings of a section on the SAE or its activation brought to the top."""
    inner: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, Mapping) and _SECTION.search(str(name)):
            inner |= _flattened(value)
    return inner | {name: value for name, value in config.items() if value is not None}


def in_common_form(tensors: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """Under SAELens's names, with a latent in each row of `W_dec` and each column of `W_enc`."""
    plain = {_WRAPPER.sub("", name).lower(): tensor for name, tensor in tensors.items()}
    named = {
        common: name for common, names in _NAMES.items() for name in names[::-1] if name in plain
    }
    found = {common: plain[name] for common, name in named.items()}
    for name in {"W_enc", "W_dec"} & found.keys():
        if found[name].ndim != 2:
            del found[name]
            continue
        if named[name].endswith(".weight"):  # a Linear holds [outputs, inputs]
            found[name] = found[name].T
        elif (axis := _latent_axis(found[name].shape, found, config)) is not None:
            found[name] = found[name] if axis == (name == "W_enc") else found[name].T
    return found


def _latent_axis(
    shape: tuple[int, int], found: Mapping[str, Any], config: Mapping[str, Any]
) -> int | None:
    """By the biases or the config; failing those, a dictionary is larger than its input."""
    size = found["b_enc"].numel() if "b_enc" in found else setting(config, *_SIZES)
    width = found["b_dec"].numel() if "b_dec" in found else setting(config, *_WIDTHS)
    if shape[0] == shape[1]:
        return None
    if size in shape:
        return shape.index(size)
    return 1 - shape.index(width) if width in shape else shape.index(max(shape))


def describe(weights: Path, config: dict[str, Any]) -> SaeFiles:
    from sway.models.sae.tensors import read_tensors

    tensors, inside = read_tensors(weights)
    config = _flattened(config | inside)
    common = in_common_form(tensors, config)
    if "W_dec" not in common:
        raise InputError(
            f"{weights}: no decoder is among its tensors ({listing(tensors, 8)}). Save that matrix "
            'as "W_dec" or "decoder.weight".'
        )
    size, blocks = len(common["W_dec"]), setting(config, *_CUMULATIVE)
    if sizes := config.get("group_sizes"):
        blocks = accumulate(sizes)
    hook = setting(config, "hook_name", "hook_point", "hook")
    if not hook and (site := re.search(r"(hook_\w+)_L(\d+)$", weights.absolute().parent.name)):
        hook = f"blocks.{site[2]}.{site[1]}"
    return SaeFiles(
        layout="state_dict",
        weights=weights,
        config=config,
        size=size,
        hook=str(hook) if hook else None,
        blocks=sorted({*map(int, blocks), size}) if blocks else None,
        prepend_bos=bool(config.get("prepend_bos")),
        needs_scale="norm" not in common
        and config.get("normalize_activations") in (True, "expected_average_only_in"),
        only_decoder="W_enc" not in common,
    )
