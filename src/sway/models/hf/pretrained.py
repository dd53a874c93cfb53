"""Thin, strict wrappers around transformers' loaders."""

from typing import Any

import torch
import transformers
from transformers.utils import find_adapter_config_file

from sway.errors import InputError, first_line, listing
from sway.models.hf.files import Checkpoint, ModelFiles
from sway.models.hf.quantization import steady_on_cpu
from sway.models.hf.versions import config_for
from sway.models.hub import hub_errors
from sway.suite.models import LoadOptions

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class WrongClass(InputError):
    """Another of transformers' classes for the same base may fit."""


def _where(checkpoint: Checkpoint, options: LoadOptions) -> dict[str, Any]:
    return {"revision": checkpoint.commit, "trust_remote_code": options.trust_remote_code}


def read_config(checkpoint: Checkpoint, options: LoadOptions) -> Any:
    name = checkpoint.name
    with hub_errors(name, "model"):
        if find_adapter_config_file(name, revision=checkpoint.commit):
            raise InputError(
                f"{name}: this holds an adapter, which transformers would attach, so it is no "
                'base. Give it as "adapter", and name the model that it was trained on.'
            )
        return transformers.AutoConfig.from_pretrained(name, **_where(checkpoint, options))


def weightless(auto: Any, config: Any, name: str, options: LoadOptions) -> Any:
    """The architecture alone, which takes no memory and no download."""
    try:
        with torch.device("meta"):
            copy = config_for(auto, type(config).from_dict(config.to_dict()))
            copy.name_or_path = config.name_or_path
            return auto.from_config(copy, trust_remote_code=options.trust_remote_code)
    except ValueError as error:
        raise WrongClass(
            f"{name}: a {config.model_type} model cannot be loaded with {auto.__name__} "
            f"({first_line(error)[:80]}). Check its config.json."
        ) from error


def fine_tunes_generation_config(files: ModelFiles, options: LoadOptions) -> Any:
    """None for an adapter. peft and vLLM take the base's, whatever lies in its folder."""
    if files.tuned is None:
        return None
    try:
        return transformers.GenerationConfig.from_pretrained(
            files.tuned.name, revision=files.tuned.commit
        )
    except OSError:  # as transformers does
        return transformers.GenerationConfig.from_model_config(read_config(files.tuned, options))


def dtype_name(dtype: torch.dtype) -> str:
    return next(name for name, value in DTYPES.items() if value == dtype)


def choose_dtype(options: LoadOptions, config: Any, device: str) -> torch.dtype:
    if options.dtype in DTYPES:
        return DTYPES[options.dtype]
    saved = config.dtype or config.get_text_config().dtype
    if (device, options.dtype) == ("cpu", "auto") or saved not in DTYPES.values():
        return torch.float32
    on_cuda = device.startswith("cuda")
    if (
        saved == torch.bfloat16
        and on_cuda
        and not torch.cuda.is_bf16_supported(including_emulation=False)
    ):
        return torch.float32
    chosen: torch.dtype = saved
    return chosen


def saved_precision(config: Any) -> str | None:
    if quantized := getattr(config, "quantization_config", None):
        return str(dict(quantized).get("quant_method") or "quantised")
    saved = config.dtype or config.get_text_config().dtype
    return dtype_name(saved) if saved in DTYPES.values() else None


def load_weights(auto: Any, checkpoint: Checkpoint, options: LoadOptions, **how: Any) -> Any:
    """Refuses a checkpoint with missing tensors, which transformers would fill at random."""
    network, missing = load_with_gaps(auto, checkpoint, options, **how)
    if missing:
        raise InputError(
            f"{checkpoint.name}: it has no weights for {listing(missing)}, which would be random. "
            "It was saved in part, from a wrapper or from another model class; save it again."
        )
    return network


def load_with_gaps(
    auto: Any, checkpoint: Checkpoint, options: LoadOptions, **how: Any
) -> tuple[Any, list[str]]:
    """The network, and the names of its tensors that are random."""
    with hub_errors(checkpoint.name, "model"):
        network, info = auto.from_pretrained(
            checkpoint.name, output_loading_info=True, **_where(checkpoint, options), **how
        )
    gaps = {*info["missing_keys"], *(name for name, *_ in info["mismatched_keys"])}
    return settled(network, checkpoint), sorted(gaps)


def settled(network: Any, checkpoint: Checkpoint) -> Any:
    """A network that was just loaded, made ready to be measured."""
    if checkpoint.commit is None:
        _unmap(network)
    steady_on_cpu(network)
    return network.eval().requires_grad_(False)


def _unmap(network: Any) -> None:
    """Weights may still be mapped from their file. If `cp` then empties it, reading them kills the
    process with a bus error."""
    for tensor in (*network.parameters(), *network.buffers()):
        if tensor.is_cpu and type(tensor) in (torch.nn.Parameter, torch.Tensor):
            tensor.data = tensor.data.clone()
