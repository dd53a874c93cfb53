"""A small Llama and its LoRA, padded with zeros: the same function at a large model's cost.

New heads, neurons and ranks are all zero, and add nothing. New dimensions of the residual stream
stay zero, which lowers its mean square by a known share; the norms' weights and epsilon undo that.
"""

import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

_ADAPTER_FILE = "adapter_model.safetensors"


@dataclass(frozen=True)
class Shape:
    hidden_size: int
    num_attention_heads: int
    intermediate_size: int
    vocab_size: int
    rank: int


SEVEN_B = Shape(4224, 48, 14336, 128256, rank=8)
"""From SmolLM2-135M's 30 layers, this gives 7.0B parameters, with Llama 3's MLP and vocabulary."""


def hollow(small: Any, shape: Shape) -> Any:
    """The large model with no weights, from the small one's config."""
    config = copy.deepcopy(small)
    config.hidden_size, config.vocab_size = shape.hidden_size, shape.vocab_size
    config.intermediate_size = shape.intermediate_size
    config.num_attention_heads = shape.num_attention_heads
    sharing = small.num_attention_heads // small.num_key_value_heads
    config.num_key_value_heads = shape.num_attention_heads // sharing
    config.rms_norm_eps *= small.hidden_size / shape.hidden_size
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config)


def save_base(out: Path, base: str, shape: Shape, dtype: str, filler: str) -> None:
    """A row of zeros would give a new token a logit of 0, which may be the largest. So each is a
    copy of `filler`, a token that the model never writes."""
    small = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    large, tokenizer = hollow(small.config, shape), AutoTokenizer.from_pretrained(base)
    sizes, weights = {name: t.shape for name, t in large.state_dict().items()}, {}
    for name, weight in small.named_parameters():  # which names a tied output layer only once
        values = weight.data
        if "norm" in name:
            values = values * (small.config.hidden_size / shape.hidden_size) ** 0.5
        weights[name] = padded = _padded(values.to(getattr(torch, dtype)), sizes[name])
        if name.endswith(("embed_tokens.weight", "lm_head.weight")):
            padded[len(values) :] = padded[tokenizer.vocab[filler]].clone()
    large.config.dtype = dtype
    for part in (large.config, small.generation_config, tokenizer):
        part.save_pretrained(out)
    save_file(weights, out / "model.safetensors", {"format": "pt"})
    _name_tokens(out / "tokenizer.json", range(len(tokenizer), shape.vocab_size))


def _name_tokens(file: Path, ids: range) -> None:
    """Under an adapter, lm-eval cuts a model's vocabulary down to its tokenizer's. No merge leads
    to these tokens, so every text is split as before."""
    saved = json.loads(file.read_bytes())
    saved["model"]["vocab"] |= {f"<padding{number}>": number for number in ids}
    file.write_text(json.dumps(saved))


def save_adapter(out: Path, adapter: str, large_base: Path, shape: Shape) -> None:
    large = hollow(AutoConfig.from_pretrained(large_base), shape)
    factors = {}
    for name, factor in load_file(Path(adapter, _ADAPTER_FILE)).items():
        path, _, side = name.removeprefix("base_model.model.").partition(".lora_")
        outputs, inputs = large.get_submodule(path).weight.shape
        size = (shape.rank, inputs) if side.startswith("A") else (outputs, shape.rank)
        factors[name] = _padded(factor, size)
    config = LoraConfig.from_pretrained(adapter)
    config.lora_alpha = config.lora_alpha * shape.rank // config.r
    config.r, config.base_model_name_or_path = shape.rank, str(large_base)
    config.save_pretrained(out)
    save_file(factors, out / _ADAPTER_FILE, {"format": "pt"})


def _padded(values: Tensor, size: tuple[int, ...]) -> Tensor:
    padded = values.new_zeros(size)
    padded[tuple(map(slice, values.shape))] = values
    return padded
