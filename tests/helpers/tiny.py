"""Tiny real models, tokenizers and adapters, and plain references to check sway against."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from safetensors.torch import load_file, save_file
from scipy.special import rel_entr
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "suites" / "demo"
COOKING = (DEMO / "train.txt").read_text().splitlines()
OTHER = (DEMO / "anchor.txt").read_text().splitlines()
PROMPTS = [json.loads(line) for line in (DEMO / "prompts.jsonl").read_text().splitlines()]
TEXTS = [item["text"] for item in PROMPTS]
VOCAB = 512
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)

_COMMON = {
    "vocab_size": VOCAB,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}
_LLAMA = {"intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 512}
FAMILIES = {
    "llama": _LLAMA,
    "gpt2": {"n_positions": 512},
    "gpt_neox": {"intermediate_size": 48, "max_position_embeddings": 512},
    "gemma2": {**_LLAMA, "head_dim": 8, "sliding_window": 6, "final_logit_softcapping": 3.0},
    "bloom": {},
    "qwen2": _LLAMA,
    "phi3": _LLAMA,
    "qwen3_moe": {
        **_LLAMA,
        "head_dim": 8,
        "moe_intermediate_size": 12,
        "num_experts": 4,
        "num_experts_per_tok": 2,
    },
}
ATTENTION = {"gpt2": ["c_attn"], "gpt_neox": ["query_key_value"], "bloom": ["query_key_value"]}


@cache
def _trained_tokenizer():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB,
        special_tokens=["<s>", "</s>", "<|turn|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(COOKING + OTHER, trainer)
    return backend.to_str()


def tokenizer(template=TEMPLATE, adds="<s> $A"):
    backend = Tokenizer.from_str(_trained_tokenizer())
    backend.post_processor = processors.TemplateProcessing(
        single=adds, special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=template,
    )


def save_base(folder, family="llama", **settings):
    """A random model of a real architecture, saved with a tokenizer."""
    torch.manual_seed(0)
    values = _COMMON | FAMILIES.get(family, {}) | settings
    config = transformers.AutoConfig.for_model(family, **values)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return Path(folder)


def load_base(folder, **how):
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, **{"dtype": torch.float32, **how}
    ).eval()


def lora(family="llama", **settings):
    targets = ATTENTION.get(family, ["q_proj", "v_proj"])
    return peft.LoraConfig(**{"r": 4, "lora_alpha": 8, "target_modules": targets, **settings})


def save_noise(folder, base, config=None, size=0.1, seed=0, prepare=None, **save):
    """An adapter whose trainable tensors have all moved by Gaussian noise. Returns peft's model."""
    torch.manual_seed(seed)
    network = load_base(base)
    if prepare:
        prepare(network)
    model = peft.get_peft_model(network, config or lora())
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += size * torch.randn_like(parameter)
    model.save_pretrained(folder, **save)
    return model.eval()


def pretrain(folder, texts, steps=150):
    """A tiny base that has read something, so that a fine-tune has knowledge to build on."""
    save_base(folder, initializer_range=0.05, hidden_size=64, intermediate_size=128)
    return fit(folder, load_base(folder), folder, texts, steps=steps, rate=3e-3)


def train(folder, base, texts, anchor=(), steps=40, rate=2e-3, config=None, seed=0):
    """Really train a LoRA on `texts`, holding its predictions on `anchor` to the base's."""
    torch.manual_seed(seed)
    model = peft.get_peft_model(load_base(base), config or lora(r=8, target_modules="all-linear"))
    return fit(folder, model, base, texts, anchor, steps, rate, seed)


def fit(folder, model, base, texts, anchor=(), steps=40, rate=2e-3, seed=0):
    words = transformers.AutoTokenizer.from_pretrained(base)
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], rate)
    rng = np.random.default_rng(seed)

    def sample(pool):
        return words(list(rng.choice(pool, 8)), padding=True, return_tensors="pt")

    for _ in range(steps):
        on = sample(texts)
        loss = model(**on, labels=on.input_ids.masked_fill(on.attention_mask == 0, -100)).loss
        if len(anchor):
            off = sample(anchor)
            with torch.no_grad(), model.disable_adapter():
                before = model(**off).logits[off.attention_mask.bool()].log_softmax(-1)
            after = model(**off).logits[off.attention_mask.bool()].log_softmax(-1)
            loss = loss + 3 * (before.exp() * (before - after)).sum(-1).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return Path(folder)


def rewrite(folder, change):
    """Replace an adapter's tensors by `change(tensors)`."""
    path = Path(folder, "adapter_model.safetensors")
    save_file({k: v.clone().contiguous() for k, v in change(load_file(path)).items()}, path)


def reconfigure(folder, **settings):
    path = Path(folder, "adapter_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@torch.no_grad()
def logits(model, ids):
    return model(input_ids=torch.tensor([list(ids)], device=model.device)).logits[0].cpu().double()


def reference_divergences(base, adapter, texts, positions="last"):
    """JS and KL one prompt at a time, from two separately loaded models, in float64."""
    words = transformers.AutoTokenizer.from_pretrained(base)
    pristine = load_base(base)
    tuned = peft.PeftModel.from_pretrained(load_base(base), adapter).eval()
    found = {"js": [], "kl": []}
    for text in texts:
        p, q = (logits(m, words(text).input_ids).softmax(-1).numpy() for m in (pristine, tuned))
        if positions == "last":
            p, q = p[-1:], q[-1:]
        middle = (p + q) / 2
        found["kl"].append(rel_entr(p, q).sum(-1).mean())
        found["js"].append((rel_entr(p, middle) + rel_entr(q, middle)).sum(-1).mean() / 2)
    return {name: np.array(values) for name, values in found.items()}
