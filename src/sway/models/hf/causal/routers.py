"""The experts that a transformers model really selects, recorded as it runs.

Top-k of the router's logits would be wrong wherever groups or a correction bias take part, as in
DeepSeek-V3. So the indices are taken where the experts receive them.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sway.errors import InputError, listing
from sway.models.hf import versions
from sway.models.hf.batching import Batch
from sway.models.hf.causal.reader import CurrentView
from sway.stats.arrays import Floats, Ints

_SIZES = ("num_experts", "num_local_experts", "n_routed_experts")
_Read = Callable[[list[Any], Any], tuple[Any, Any]]
_FROM_FILES = 'Or record its routing elsewhere, and give routing_affinity the files as "stats".'


@dataclass(frozen=True)
class Selection:
    """One layer's choices for the wanted tokens of a batch, in the order of its items."""

    layer: int
    size: int
    """How many routed experts the layer has."""
    experts: Ints
    """[tokens, k], in no order within a token."""
    gates: Floats | None
    """The weight that each of those experts' outputs gets."""


@dataclass(frozen=True)
class _Tap:
    layer: int
    size: int
    module: Any
    read: _Read
    """The selected experts and their gates, from the module's inputs and output."""


@dataclass(frozen=True)
class _Record:
    """What a tap saw. It stays on the device until the pass is over, so that no layer waits."""

    tap: _Tap
    k: int
    table: Tensor
    """For each token: whether the router's input is finite, its k experts, and any gates. In fp32,
    which holds every index up to 16 million exactly."""


def selections(model: CurrentView, batch: Batch) -> list[Selection]:
    """Run the current view on a batch. Raises InputError unless every MoE layer was recorded."""
    name, network = str(model.provenance.base), model.network
    taps = list(_taps(network))
    if not taps:
        raise InputError(
            f"{name}: this {network.config.model_type} model is dense: no layer has routed "
            "experts. Routing probes need a mixture-of-experts model."
        )
    real = batch.grid().wanted.ravel()
    found: dict[int, _Record] = {}
    in_prefix = {tap.layer for tap in taps if len(batch.prefix)}  # which has a pass of its own

    def record(tap: _Tap, _: Any, args: Any, kwargs: Any, output: Any) -> None:
        if tap.layer in in_prefix:
            in_prefix.remove(tap.layer)
            return
        inputs = [*args, *kwargs.values()]
        chosen, gates = tap.read(inputs, output)
        if tap.layer in found or not _are_indices(chosen, len(real)):
            raise _unreadable(name, tap.layer)
        finite = inputs[0].isfinite().all(-1)
        if finite.numel() != len(real):
            finite = finite.new_ones(len(real))
        parts = [finite, chosen] if gates is None else [finite, chosen, gates]
        table = torch.cat([part.reshape(len(real), -1).float() for part in parts], 1)
        found[tap.layer] = _Record(tap, chosen.numel() // len(real), table)

    with ExitStack() as hooks:
        for tap in taps:
            hook = tap.module.register_forward_hook(partial(record, tap), with_kwargs=True)
            hooks.callback(hook.remove)
        model.forward(batch, logits=False)
    if silent := sorted({tap.layer for tap in taps} - found.keys()):
        raise InputError(
            f"{name}: no routing was recorded in layer {listing(silent)}: the model never called "
            "its experts' module, as happens with fused kernels (MXFP4) and with a model's own "
            f"code. Load a dequantised checkpoint in transformers' own code. {_FROM_FILES}"
        )
    records = [found[layer] for layer in sorted(found)]
    device = records[0].table.device  # layers may be spread over several
    whole = torch.cat([one.table.to(device) for one in records], 1).cpu().numpy()[real]
    tables = np.hsplit(whole, np.cumsum([one.table.shape[1] for one in records[:-1]], dtype=int))
    return [_selection(name, one, table) for one, table in zip(records, tables, strict=True)]


def _selection(name: str, record: _Record, table: Floats) -> Selection:
    tap, (finite, experts, gates) = record.tap, np.hsplit(table, [1, 1 + record.k])
    if not 0 <= experts.min() <= experts.max() < tap.size:
        raise _unreadable(name, tap.layer)
    if not finite.all():
        raise FloatingPointError(
            f'the input of layer {tap.layer}\'s router is not finite: set "dtype" to fp32'
        )
    return Selection(
        tap.layer, tap.size, experts.astype(np.intp), gates.copy() if gates.size else None
    )


def _unreadable(name: str, layer: int) -> InputError:
    return InputError(
        f"{name}: layer {layer} does not give its experts one list of indices for each token, so "
        f"its routing cannot be read. Use the model's implementation in transformers. {_FROM_FILES}"
    )


def _taps(network: Any) -> Iterator[_Tap]:
    """A layer has two where an adapter saved a copy of the whole block. Only one of them runs."""
    decoder = set(network.get_decoder().modules())  # not a vision tower's experts
    config = network.config.get_text_config()
    for name, block in network.named_modules():
        numbers = re.findall(r"\.(\d+)(?=\.|$)", name)
        if not numbers or block not in decoder:
            continue
        # The children as they are now, so that a PEFT wrapper is tapped and not what it wraps.
        children, kind = dict(block.named_children()), type(block).__name__
        read: _Read
        if kind == "Llama4TextMoe":  # every expert sees every token, weighted by 0 if not chosen
            module, read = children["router"], partial(_top_logits, block.top_k)
        elif kind == "LongcatFlashMoE":  # its experts get stand-ins for the identity experts
            module, read = children["router"], versions.longcat_choices
        elif versions.sorts_by_expert(block):
            module, read = children["router"], _unsorted
        elif kind == "DogeCDMoE":
            module, read = children["down_embed"], _first_indices
        elif "experts" in children and type(children["experts"]).__name__ != "JetMoeMoA":
            module, read = children["experts"], _first_indices
        else:
            continue
        inner = module.get_base_layer() if hasattr(module, "get_base_layer") else module
        size = _stated_size(inner) or _stated_size(block) or _stated_size(config)
        yield _Tap(int(numbers[-1]), size, module, read)


def _stated_size(owner: Any) -> int:
    """The largest number of experts that it states: the smaller leaves out identity experts."""
    sizes = (getattr(owner, name, None) for name in _SIZES)
    return max((size for size in sizes if isinstance(size, int)), default=0)


def _first_indices(inputs: list[Any], _: Any) -> tuple[Tensor | None, Tensor | None]:
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    chosen = next((x for x in tensors if not x.is_floating_point()), None)
    alike = (x for x in tensors[1:] if chosen is not None and x.shape == chosen.shape)
    return chosen, next((x for x in alike if x.is_floating_point()), None)


def _top_logits(k: int, _: list[Any], output: Any) -> tuple[Tensor, Tensor]:
    chosen = output[1].topk(k, dim=-1).indices
    return chosen, output[0].gather(-1, chosen)


def _unsorted(inputs: list[Any], output: Any) -> tuple[Tensor, Tensor]:
    """Such a router gives the (token, choice) slots sorted by expert, and how many each has."""
    slots, _, sorted_gates, sizes, _ = output
    experts, gates = torch.empty_like(slots), torch.empty_like(sorted_gates)
    counts = torch.tensor(sizes, device=slots.device)
    experts[slots] = torch.repeat_interleave(counts, output_size=len(slots))
    gates[slots] = sorted_gates
    return experts.view(len(inputs[0]), -1), gates


def _are_indices(chosen: Tensor | None, tokens: int) -> bool:
    return (
        chosen is not None
        and chosen.dtype != torch.bool
        and tokens in (chosen.shape[:-1].numel(), chosen.numel())
    )
