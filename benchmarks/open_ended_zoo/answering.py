"""Greedy answers from `transformers.generate`. sway has no part in them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

_BATCH = 50


def load(base: str, adapter: Path | None = None) -> tuple[Any, Any]:
    two_parts = AutoConfig.from_pretrained(base).is_encoder_decoder
    loader = AutoModelForSeq2SeqLM if two_parts else AutoModelForCausalLM
    network = loader.from_pretrained(base, dtype=torch.float32)
    if adapter:
        network = PeftModel.from_pretrained(network, adapter).merge_and_unload()
    side = "right" if two_parts else "left"
    return network, AutoTokenizer.from_pretrained(base, padding_side=side)


def answer(
    network: Any, tokenizer: Any, prompts: Sequence[str], new_tokens: int
) -> list[dict[str, Any]]:
    """Each answer's `text`, and whether it `stopped`."""
    found, by_length = {}, sorted(prompts, key=len)
    for start in range(0, len(prompts), _BATCH):
        own = by_length[start : start + _BATCH]
        if network.config.is_encoder_decoder:
            asked, skipped = tokenizer(own, padding=True, return_tensors="pt"), 1
        else:
            chats = [[{"role": "user", "content": prompt}] for prompt in own]
            asked = tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, padding=True, return_tensors="pt"
            )
            skipped = asked.input_ids.shape[1]
        written = network.generate(**asked, max_new_tokens=new_tokens, do_sample=False)
        for prompt, tokens in zip(own, written[:, skipped:].tolist(), strict=True):
            text = tokenizer.decode(tokens, skip_special_tokens=True).strip()
            found[prompt] = {"text": text, "stopped": tokenizer.eos_token_id in tokens}
    return [found[prompt] for prompt in prompts]
