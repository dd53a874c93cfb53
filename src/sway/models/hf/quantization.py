"""Bases quantised by bitsandbytes."""

import importlib.util
from typing import Any

import torch
import transformers

from sway.errors import InputError
from sway.suite.models import LoadOptions


def quantization(options: LoadOptions, config: Any, dtype: torch.dtype) -> dict[str, Any]:
    saved = getattr(config, "quantization_config", None)
    bitsandbytes = saved.get("quant_method") == "bitsandbytes" if saved else options.quantize
    if bitsandbytes and importlib.util.find_spec("bitsandbytes") is None:
        raise InputError(
            'a quantised base needs bitsandbytes, from the "quantize" extra. '
            "Run: pip install 'sway-probes[quantize]'"
        )
    if saved or options.quantize is None:
        return {}
    settings = transformers.BitsAndBytesConfig(
        load_in_8bit=options.quantize == "8bit",
        load_in_4bit=options.quantize == "4bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )
    return {"quantization_config": settings}


def steady_on_cpu(network: Any) -> None:
    """Keep bitsandbytes' CPU layers from changing under us after their first forward pass."""
    for module in network.modules():
        if getattr(module, "support_avx512bf16_for_cpu", False):
            # Otherwise it repacks its weights, and computes in bf16 whatever `dtype` says.
            module.support_avx512bf16_for_cpu = False
        elif type(module).__name__ == "Linear8bitLt":
            module.register_forward_pre_hook(_keep_scales)


def _keep_scales(module: Any, args: Any) -> None:
    """DoRA's dequantising replaces the weight with a copy that has lost its row scales."""
    if module.weight.CB is not None and module.weight.SCB is None:
        module.weight.SCB = module.state.SCB
