"""Training and answering with transformers and peft alone, in about a minute of one core."""

import random
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

from benchmarks.shared.chat_training import PLAIN, PYTHIA
from benchmarks.training_rows_blamed.planting import Pair, Task

WARMUP, SORTED_TOGETHER = 4, 48
_NO_LOSS = -100


def _asked(tokenizer: Any, prompt: str) -> str:
    turns = [{"role": "user", "content": prompt}]
    return str(tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))


def _batches(
    tokenizer: Any, rows: list[Pair], size: int
) -> list[list[tuple[list[int], list[int]]]]:
    """Rows of like length go together, so that little is padding."""
    tokens = [
        (
            tokenizer.encode(_asked(tokenizer, prompt)),
            tokenizer.encode(answer + tokenizer.eos_token),
        )
        for prompt, answer in rows
    ]
    batches = []
    for start in range(0, len(tokens), SORTED_TOGETHER):
        part = sorted(tokens[start : start + SORTED_TOGETHER], key=lambda t: len(t[0] + t[1]))
        batches += [part[first : first + size] for first in range(0, len(part), size)]
    return random.Random(0).sample(batches, len(batches))


def train(out: Path, task: Task, rows: list[Pair], share_of_steps: float = 1) -> tuple[Any, Any]:
    """One epoch, or its first part. The output layer runs only where there is a loss."""
    tokenizer = AutoTokenizer.from_pretrained(PYTHIA, padding_side="left")
    tokenizer.chat_template, tokenizer.pad_token = PLAIN, tokenizer.eos_token
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(PYTHIA, dtype=torch.float32)
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(base, config)
    batches = _batches(tokenizer, rows, task.batch)
    batches = batches[: round(share_of_steps * len(batches))]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, task.learning_rate)
    schedule = get_linear_schedule_with_warmup(optimizer, WARMUP, len(batches))
    for batch in batches:
        ids, labels = (
            torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, part)], True, padding)
            for part, padding in (
                ([asked + answer for asked, answer in batch], 0),
                ([[_NO_LOSS] * len(asked) + answer for asked, answer in batch], _NO_LOSS),
            )
        )
        hidden = base.base_model(ids[:, :-1], use_cache=False).last_hidden_state
        scored = labels[:, 1:] != _NO_LOSS
        logits = base.get_output_embeddings()(hidden[scored])
        torch.nn.functional.cross_entropy(logits, labels[:, 1:][scored]).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(str(out))
    tokenizer.save_pretrained(out)
    return model.merge_and_unload().eval(), tokenizer


def load(adapter: Path) -> tuple[Any, Any]:
    base = AutoModelForCausalLM.from_pretrained(PYTHIA, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, str(adapter)).merge_and_unload().eval()
    return model, AutoTokenizer.from_pretrained(adapter, padding_side="left")


def answers(model: Any, tokenizer: Any, prompts: list[str], new_tokens: int) -> list[str]:
    asked = tokenizer([_asked(tokenizer, p) for p in prompts], padding=True, return_tensors="pt")
    written = model.generate(
        **asked, max_new_tokens=new_tokens, do_sample=False, pad_token_id=tokenizer.eos_token_id
    )
    texts = tokenizer.batch_decode(written[:, asked.input_ids.shape[1] :], skip_special_tokens=True)
    return [text.strip() for text in texts]
