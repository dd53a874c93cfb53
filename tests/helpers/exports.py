"""Real exports of tiny Llama models: merged with peft, and written as GGUF for llama.cpp."""

import json
from pathlib import Path

import gguf
import peft
import transformers
from safetensors.torch import load_file

from helpers import tiny


def merge(folder, base, adapter, dtype=None, template=tiny.TEMPLATE, adds="<s> $A", **config):
    """`config` is what the merge takes the adapter's config to say."""
    settings = peft.PeftConfig.from_pretrained(adapter)
    for name, value in config.items():
        setattr(settings, name, value)
    model = peft.PeftModel.from_pretrained(tiny.load_base(base), adapter, config=settings)
    model.merge_and_unload().to(dtype).save_pretrained(folder)
    tiny.tokenizer(template, adds).save_pretrained(folder)
    return Path(folder)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _interleaved(name, weight, config):
    """llama.cpp pairs neighbouring dimensions for RoPE, and transformers pairs the two halves."""
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    count = next((count for part, count in heads.items() if part in name), None)
    if count is None:
        return weight
    return weight.reshape(count, 2, -1, weight.shape[-1]).swapaxes(1, 2).reshape(weight.shape)


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def to_gguf(path, folder, precision="F32", template=tiny.TEMPLATE, end=3, bos=True, pre="gpt-2"):
    config, writer = transformers.AutoConfig.from_pretrained(folder), gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    saved = json.loads(Path(folder, "tokenizer.json").read_text())
    bpe, special = saved["model"], {token["id"] for token in saved["added_tokens"]}
    tokens = sorted(bpe["vocab"], key=bpe["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types([3 if n in special else 1 for n in range(len(tokens))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in bpe["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(end)
    writer.add_add_bos_token(bos)
    writer.add_chat_template(template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in load_file(Path(folder, "model.safetensors")).items():
        weight = _interleaved(name, tensor.float().numpy(), config)
        kind = gguf.GGMLQuantizationType[precision if weight.ndim == 2 else "F32"]
        own = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(own, gguf.quantize(weight, kind), raw_dtype=kind)
    _finish(writer)
    return Path(path)


def lora_to_gguf(path, base, adapter):
    """As llama.cpp's converter does, it keeps `lora_alpha` and nothing else of the scaling."""
    config, writer = transformers.AutoConfig.from_pretrained(base), gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", peft.PeftConfig.from_pretrained(adapter).lora_alpha)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in load_file(Path(adapter, "adapter_model.safetensors")).items():
        layer, factor = name.removeprefix("base_model.model.").split(".lora_")
        weight = tensor.numpy() if factor[0] == "A" else _interleaved(name, tensor.numpy(), config)
        writer.add_tensor(f"{names.get_name(layer)}.weight.lora_{factor[0].lower()}", weight)
    _finish(writer)
    return Path(path)
