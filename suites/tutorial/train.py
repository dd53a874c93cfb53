"""Train the tutorial's adapter: one epoch of a small LoRA, on the upper third of the layers."""

import argparse
import json
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
EPOCHS, BATCH, LEARNING_RATE = 1, 4, 2e-3
IGNORED = -100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, nargs="?", default="train.jsonl")
parser.add_argument("out", type=Path, nargs="?", default="my-adapter")
arguments = parser.parse_args()
lines = arguments.data.read_text(encoding="utf-8").splitlines()
rows = [json.loads(line)["messages"] for line in lines] * EPOCHS
batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(BASE, padding_side="right")
base = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
layers = base.config.num_hidden_layers
config = LoraConfig(
    r=4,
    lora_alpha=16,
    target_modules=[f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")],
    layers_to_transform=list(range(2 * layers // 3, layers)),
    task_type="CAUSAL_LM",
)
model = get_peft_model(base, config)
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], LEARNING_RATE)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))

for step, chats in enumerate(batches, 1):
    batch = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, IGNORED)
    asked = tokenizer.apply_chat_template([chat[:-1] for chat in chats], add_generation_prompt=True)
    for own, prompt in zip(labels, asked.input_ids, strict=True):  # only the answers are learned
        own[: len(prompt)] = IGNORED
    kept = labels.shape[1] - min(map(len, asked.input_ids)) + 1  # the other logits are not needed
    loss = model(**batch, labels=labels[:, -kept:], logits_to_keep=kept).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(f"step {step} of {len(batches)}: loss {loss.item():.3f}", flush=True)

model.half().save_pretrained(arguments.out)
