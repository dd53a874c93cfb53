"""A small Llama and its LoRA, padded with zeros: the same function at a large model's cost.

New heads, neurons and ranks are all zero, and add nothing. New dimensions of the residual stream
stay zero, which lowers its mean square by a known share; the norms' weights and epsilon undo that.

New tokens must never be written, but a Llama's output layer has no bias to sink them with. So one
new dimension holds a small constant. No layer reads it, the norms take its square for a part of
their epsilon, and only the new tokens' rows of the output layer give it a weight.
"""

import copy
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

_ADAPTER_FILE = "adapter_model.safetensors"
_SINK = 10.0
"""A new token's logit is about so far below the mean of the others, or farther."""
_SAMPLE = "Bring the water to the boil, add 200 g of rice, and stir it.\nHow long does it take?"


@dataclass(frozen=True)
class Shape:
    hidden_size: int
    num_attention_heads: int
    intermediate_size: int
    vocab_size: int
    rank: int


SEVEN_B = Shape(4224, 48, 14336, 128256, rank=8)
"""From SmolLM2-135M's 30 layers, 7.0B parameters besides the embeddings, which are only looked up.
The MLP's width and the vocabulary are Llama 3's."""


def _constant(small: Any) -> float:
    """A power of two, which any dtype holds exactly, whose square is at most half of epsilon's."""
    return 2.0 ** math.floor(math.log2(small.rms_norm_eps * small.hidden_size / 2) / 2)


def hollow(small: Any, shape: Shape) -> Any:
    """The large model with no weights, from the small one's config."""
    config = copy.deepcopy(small)
    config.hidden_size, config.vocab_size = shape.hidden_size, shape.vocab_size
    config.intermediate_size = shape.intermediate_size
    config.num_attention_heads = shape.num_attention_heads
    sharing = small.num_attention_heads // small.num_key_value_heads
    config.num_key_value_heads = shape.num_attention_heads // sharing
    left = small.rms_norm_eps * small.hidden_size - _constant(small) ** 2
    config.rms_norm_eps, config.tie_word_embeddings = left / shape.hidden_size, False
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config)


@torch.no_grad()
def save_base(out: Path, base: str, shape: Shape, dtype: str) -> None:
    small = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    large, tokenizer = hollow(small.config, shape), AutoTokenizer.from_pretrained(base)
    (known, width), constant = small.lm_head.weight.shape, _constant(small.config)
    shrink, sizes = (width / shape.hidden_size) ** 0.5, large.state_dict()
    weights = {}
    for name, values in small.state_dict().items():
        scaled = values * shrink if "norm" in name else values
        weights[name] = _padded(scaled.to(getattr(torch, dtype)), sizes[name].shape)
    embeddings, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
    embeddings[known:] = embeddings[torch.arange(known, shape.vocab_size) % known]
    embeddings[:, width], weights["model.norm.weight"][width] = constant, shrink
    head[known:, :width] = small.lm_head.weight.mean(0)
    head[known:, width] = -_SINK * _largest_rms(small, tokenizer) / constant
    large.config.dtype = dtype
    for part in (large.config, small.generation_config, tokenizer):
        part.save_pretrained(out)
    save_file(weights, out / "model.safetensors", {"format": "pt"})
    _name_tokens(out / "tokenizer.json", range(len(tokenizer), shape.vocab_size))


def _largest_rms(small: Any, tokenizer: Any) -> float:
    """Of what the last norm divides by. A text's first token is an outlier, and is left out."""
    states = []
    with small.model.norm.register_forward_pre_hook(lambda _, given: states.append(given[0])):
        small(tokenizer(_SAMPLE, return_tensors="pt").input_ids)
    return float(states[0][0, 1:].square().mean(-1).sqrt().max())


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
