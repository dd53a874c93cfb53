"""Attaching an adapter strictly, and without losing any weight of the base.

The same code first runs on a model that has no weights, so a misfit is refused before the base
is downloaded or loaded.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from peft import PEFT_TYPE_TO_CONFIG_MAPPING, PeftModel, set_peft_model_state_dict
from peft.tuners.trainable_tokens.layer import TrainableTokensLayer
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import ModulesToSaveWrapper
from torch import Tensor

from sway.errors import InputError, first_line, listing
from sway.models.devices import execution_device
from sway.models.hf import versions, vocabulary
from sway.models.hf.adapter import experts, mlx
from sway.models.hf.adapter.config import REBASING_INITS, SETTINGS, init_name
from sway.models.hf.adapter.files import Adapter
from sway.models.hf.adapter.tensors import PREFIX, Tensors, head_tensors
from sway.models.hf.pretrained import WrongClass

NAME = "default"
WRONG_BASE = "It was trained on another base; name the right one."


@dataclass
class Attached:
    peft_model: Any
    vocabulary: int
    """How many tokens the fine-tune has."""
    names: dict[int, str]
    """The name of each of the base's parameters, by identity. Tied ones have one name."""
    overwritten: dict[Tensor, Tensor] = field(default_factory=dict)
    """The base's own values of the parameters that the adapter's file replaces."""
    notes: list[str] = field(default_factory=list)


def attach(network: Any, adapter: Adapter) -> Attached:
    weightless = all(parameter.is_meta for parameter in network.parameters())
    config, saved = adapter.config, adapter.tensors
    if adapter.from_mlx:
        config, saved = mlx.moved_onto(network, config, saved)
    _refuse_unfused_experts(network, adapter)
    base_rows = len(network.get_input_embeddings().weight)
    rows = _saved_vocabulary(network, adapter) or base_rows
    vocabulary.grow(network, rows)
    by_token = vocabulary.vocabulary_tensors(network)
    names = {id(parameter): name for name, parameter in network.named_parameters()}
    try:
        with torch.random.fork_rng(devices=[]):
            peft_model = PeftModel(
                network, _config(config, saved), NAME, low_cpu_mem_usage=weightless
            )
    except (ValueError, TypeError, IndexError, KeyError, re.error) as error:
        raise InputError(
            f"{adapter.name}: its config does not fit {type(network).__name__}: "
            f"{first_line(error)}. Check that this is the base that it was trained on."
        ) from error
    _refuse_rebased_tied_head(network, adapter)
    attached = Attached(peft_model.eval(), rows, names)
    if not weightless:
        _materialise(attached)

    def intercept(_: Any, saved: dict[str, Tensor], *rest: Any) -> None:
        _repack_experts(saved, peft_model, adapter)
        _fit(saved, attached, adapter, max(rows, base_rows))

    device = "meta" if weightless else "cpu"
    tensors = {name: torch.from_numpy(t).to(device) for name, t in saved.items()}
    with peft_model.register_load_state_dict_pre_hook(intercept):
        try:
            set_peft_model_state_dict(peft_model, tensors, NAME)
        except (KeyError, RuntimeError, ValueError) as error:
            if isinstance(error, KeyError) and getattr(network, "is_quantized", False):
                raise InputError(
                    f'{adapter.name}: its "modules_to_save" replace layers that are quantised. '
                    'Remove "quantize", or use a base that is not quantised.'
                ) from error
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise InputError(
                f"{adapter.name}: its weights file does not match its config ({cause}). "
                "Save the adapter again, or name the base that it was trained on."
            ) from error
    if rows > base_rows:
        _check_new_rows_saved(attached, by_token, range(base_rows, rows), adapter)
    _repair_fused_rslora(attached, adapter)
    _note_missing_biases(attached, adapter)
    return attached


def _config(config: dict[str, Any], saved: Tensors) -> Any:
    """Only what shapes the forward pass. Initialisations would rewrite the base."""
    kind = config["peft_type"]
    kept = {key: value for key, value in config.items() if key in SETTINGS[kind]}
    kept |= {"inference_mode": True, "base_model_name_or_path": None, "task_type": None}
    if config.get("task_type") == "SEQ_CLS" and head_tensors(saved):  # which that type implies
        kept["modules_to_save"] = sorted(
            {*(kept.get("modules_to_save") or ()), "classifier", "score"}
        )
    return PEFT_TYPE_TO_CONFIG_MAPPING[kind](**kept)


def _refuse_unfused_experts(network: Any, adapter: Adapter) -> None:
    unfused = experts.is_per_expert(adapter.tensors) and not versions.peft_fuses_experts()
    if unfused and not experts.is_per_expert(network.state_dict()):
        raise InputError(
            f"{adapter.name}: it has factors for each single expert, as transformers 4 saved "
            f"them, which peft {versions.PEFT} cannot load. Install peft 0.19 or newer."
        )


def _repack_experts(saved: dict[str, Tensor], peft_model: Any, adapter: Adapter) -> None:
    if experts.is_per_expert(adapter.tensors):  # peft has just packed these itself
        return
    for path, layer in peft_model.named_modules():
        a, b = (f"{path}.lora_{factor}.{NAME}.weight" for factor in "AB")
        if hasattr(layer, "get_param") and layer.get_param().ndim == 3 and {a, b} <= saved.keys():
            saved[a], saved[b] = experts.repacked(saved[a], saved[b], layer, adapter.config)


def _refuse_rebased_tied_head(network: Any, adapter: Adapter) -> None:
    head, table = network.get_output_embeddings(), network.get_input_embeddings()
    rebased = init_name(adapter.config) in REBASING_INITS and isinstance(head, BaseTunerLayer)
    if rebased and head.weight is table.weight:
        raise InputError(
            f"{adapter.name}: {adapter.method} on an output layer that is tied to the embedding "
            "rewrites both, which no LoRA can express. Merge it, and score the merged model."
        )


def _saved_vocabulary(network: Any, adapter: Adapter) -> int | None:
    """The number of tokens that the adapter was trained with, if it shows anywhere."""
    ends = {id(network.get_input_embeddings()), id(network.get_output_embeddings())}
    paths = [PREFIX + name for name, module in network.named_modules() if id(module) in ends]
    axes = {"weight": 0, "base_layer.weight": 0, "token_adapter.base_layer.weight": 0}
    axes |= {"lora_embedding_A": 1, "lora_B.weight": 0}
    sizes = [
        adapter.tensors[f"{path}.{suffix}"].shape[axis]
        for path in paths
        for suffix, axis in axes.items()
        if f"{path}.{suffix}" in adapter.tensors
    ]
    tokens = adapter.config.get("trainable_token_indices") or adapter.config.get("token_indices")
    lists = tokens.values() if isinstance(tokens, dict) else [tokens or []]
    needed = max((int(index) + 1 for indices in lists for index in indices), default=0)
    if sizes:
        return int(max(sizes))
    return needed if needed > len(network.get_input_embeddings().weight) else None


def _materialise(attached: Attached) -> None:
    """Give real storage to adapter layers that were put beside offloaded weights."""
    for layer in attached.peft_model.modules():
        if isinstance(layer, BaseTunerLayer):
            for holder in (getattr(layer, name) for name in layer.adapter_layer_names):
                if any(parameter.is_meta for parameter in holder.parameters()):
                    holder.to_empty(device=execution_device(layer.get_base_layer()))


def _fit(saved: dict[str, Tensor], attached: Attached, adapter: Adapter, rows: int) -> None:
    """Check the tensors, under their final names, just before they are copied in."""
    live = attached.peft_model.state_dict(keep_vars=True)
    ours = {
        name: tensor
        for name, tensor in attached.peft_model.named_parameters()
        if id(tensor) not in attached.names and NAME in name.split(".")
    }
    filled = {id(live[name]) for name in saved if name in live}
    # peft saves some wrapped tensors a second time, under a name that it never reads back.
    loaded = {_short(name) for name, tensor in live.items() if id(tensor) in filled}
    for name in [name for name in saved if name not in live and _short(name) in loaded]:
        del saved[name]
    missing = [name for name, tensor in ours.items() if id(tensor) not in filled]
    if strays := [name for name in saved if name not in live]:
        raise _about_strays(adapter.name, strays, missing, len(saved))
    misshapen = []
    for name, tensor in saved.items():
        target = live[name]
        shrunk = tuple(attached.vocabulary if size == rows else size for size in target.shape)
        if tensor.shape not in (target.shape, shrunk):
            misshapen.append(name)
    if misshapen:
        name = misshapen[0]
        fix = WRONG_BASE
        if ".experts." in name:
            fix += " If the base is right, another exporter swapped the experts' in and out."
        raise InputError(
            f"{adapter.name}: {len(misshapen)} of {len(saved)} tensors have the wrong shape: "
            f"{_short(name)} is {list(saved[name].shape)}, where this base and config need "
            f"{list(live[name].shape)}. {fix}"
        )
    if missing:
        raise InputError(
            f"{adapter.name}: {len(missing)} of the {len(ours)} tensors that its config needs are "
            f"missing, such as {_short(missing[0])}. It was saved in part, or trained on a base "
            "with fewer layers. Save it again, or name the right base."
        )
    for name, tensor in saved.items():
        target = live[name]
        if target.is_meta and not tensor.is_meta:
            raise InputError(
                f"{adapter.name}: it replaces {_short(name)}, which is offloaded because the base "
                'does not fit on the GPUs. Set "quantize" or "device: cpu".'
            )
        saved[name] = vocabulary.padded_like(tensor, target)
        if NAME not in name.split(".") and target not in attached.overwritten:
            attached.overwritten[target] = target.data
            target.data = target.data.clone()


def _about_strays(name: str, strays: list[str], missing: list[str], total: int) -> InputError:
    found = _short(strays[0])
    start = f"{name}: {len(strays)} of {total} tensors match no layer"
    if layer := re.search(r"\w+\.\d+\..*", found):
        twins = (short for short in map(_short, missing) if short.endswith(layer[0]))
        if twin := next(twins, None):
            return WrongClass(
                f'{start}: their paths start "{found.removesuffix(layer[0])}" where the base\'s '
                f'start "{twin.removesuffix(layer[0])}". It was trained with another model class; '
                "train it with AutoModelForCausalLM, or rename its keys."
            )
    return InputError(
        f"{start}, such as {listing(map(_short, strays), 2)}. It was trained on another base or "
        "with another config; name the right base, or restore its own config."
    )


def _short(name: str) -> str:
    return name.removeprefix(PREFIX).replace(f".{NAME}", "")


def _check_new_rows_saved(
    attached: Attached, by_token: list[Tensor], new: range, adapter: Adapter
) -> None:
    saved = {id(tensor) for tensor in attached.overwritten}
    for module in attached.peft_model.modules():
        if isinstance(module, ModulesToSaveWrapper):
            saved |= {id(tensor) for tensor in module.original_module.parameters()}
        elif isinstance(module, TrainableTokensLayer) and {*new} <= {*module.token_indices[NAME]}:
            saved |= {id(tensor) for tensor in module.get_base_layer().parameters()}
    if lost := [attached.names[id(tensor)] for tensor in by_token if id(tensor) not in saved]:
        raise InputError(
            f"{adapter.name}: it adds {len(new)} tokens, but their rows of {listing(lost)} were "
            "not saved. Save it again with save_embedding_layers=True."
        )


def _repair_fused_rslora(attached: Attached, adapter: Adapter) -> None:
    """peft fuses per-expert gate and up factors by doubling r and alpha: √2 too much for rsLoRA."""
    config = adapter.config
    if not (config.get("use_rslora") and experts.is_per_expert(adapter.tensors)):
        return
    for module in attached.peft_model.modules():
        if getattr(module, "parameter_name", None) == "gate_up_proj":
            module.scaling[NAME] = config["lora_alpha"] / math.sqrt(config["r"])
            attached.notes = [
                "This per-expert rsLoRA is scored at the scale that it was "
                "trained with. peft loads its gate and up layers √2 times too strong."
            ]


def _note_missing_biases(attached: Attached, adapter: Adapter) -> None:
    saved = any(name.endswith(".bias") for name in adapter.tensors)
    if saved or adapter.config.get("bias", "none") == "none":
        return
    if any(name.endswith("base_layer.bias") for name, _ in attached.peft_model.named_parameters()):
        attached.notes.append(
            "The adapter's config says that biases were trained, but its file has none "
            "(peft 0.19 left them out). It is scored without them, as it would be deployed."
        )
