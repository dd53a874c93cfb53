"""A merged or full fine-tune, held as dense overlays on its base."""

from typing import Any

import torch

from sway.errors import InputError, listing
from sway.models.hf import vocabulary
from sway.models.hf.tensor_deltas import DenseDelta
from sway.models.hf.weight_delta import WeightDelta

_POSITION_SETTINGS = ("rope_parameters", "sliding_window", "attention_chunk_size", "layer_types")


def check_same_architecture(base: Any, tuned: Any, name: str) -> None:
    """Compare two models that need no weights. Differences in weights alone can be scored."""
    fix = "A fine-tune is compared with the checkpoint that it started from: name that as the base."
    if type(base) is not type(tuned):
        raise InputError(
            f"{name}: this is a {type(tuned).__name__}, and the base a {type(base).__name__}. {fix}"
        )
    shapes = [_shapes(base), _shapes(tuned)]
    if odd := sorted(k for k in shapes[0] | shapes[1] if shapes[0].get(k) != shapes[1].get(k)):
        raise InputError(f"{name}: its layers differ from the base's ({listing(odd, 2)}). {fix}")
    ours, theirs = base.config.get_text_config(), tuned.config.get_text_config()
    for setting in _POSITION_SETTINGS:
        if (one := getattr(ours, setting, None)) != (other := getattr(theirs, setting, None)):
            raise InputError(
                f'{name}: "{setting}" is {other}, and the base\'s is {one}. One loaded model '
                "serves both, so give a copy of the base the same setting."
            )


def _shapes(network: Any) -> dict[str, tuple[int, ...]]:
    by_token = {id(tensor) for tensor in vocabulary.vocabulary_tensors(network)}
    return {
        name: tuple(tensor.shape[id(tensor) in by_token :])
        for name, tensor in network.state_dict(keep_vars=True).items()
    }


def overlay(network: Any, tuned: Any) -> WeightDelta:
    """Make `network` the fine-tune, keeping every tensor of the base that this replaces."""
    vocabulary.grow(network, len(tuned.get_input_embeddings().weight))
    if _is_tied(network) and not _is_tied(tuned):
        head = network.get_output_embeddings()
        head.weight = torch.nn.Parameter(head.weight.detach().clone(), requires_grad=False)
    saved = tuned.state_dict()
    parts: dict[int, DenseDelta] = {}
    for name, live in network.state_dict(keep_vars=True).items():
        if live.is_meta:
            raise InputError(
                "the base does not fit on the GPUs, and offloaded weights cannot be swapped for "
                'a full fine-tune\'s. Set "device: cpu", or use more GPU memory.'
            )
        value = vocabulary.padded_like(saved[name], live).to(live.device, live.dtype)
        if id(live) not in parts and live.is_floating_point() and not torch.equal(live, value):
            if not value.isfinite().all():
                raise InputError(
                    f"{tuned.name_or_path}: {name} holds NaN or infinity, so training diverged "
                    "or overflowed. Use an earlier checkpoint."
                )
            parts[id(live)] = DenseDelta(live, live.data, name)
            live.data = value
    return WeightDelta(list(parts.values()), network=network)


def _is_tied(network: Any) -> bool:
    head = network.get_output_embeddings()
    return head is not None and network.get_input_embeddings().weight is head.weight
