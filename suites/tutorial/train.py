"""Train the tutorial's adapter, as most people would: on its task and nothing else.

It reads train.jsonl in the working folder, and writes my-adapter/ there.
"""

import json
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS, BATCH, LEARNING_RATE = 30, 8, 2e-3

train = list(map(json.loads, Path("train.jsonl").read_text(encoding="utf-8").splitlines()))

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(BASE)
config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
model = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32), config)
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], LEARNING_RATE)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)

for step in range(1, STEPS + 1):
    chats = [train[i]["messages"] for i in torch.randperm(len(train))[:BATCH].tolist()]
    batch = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    for own, chat in zip(labels, chats, strict=True):  # only the answers are learned
        asked = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)
        own[: len(asked.input_ids)] = -100
    loss = model(**batch, labels=labels).loss
    loss.backward()
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(f"step {step} of {STEPS}: loss {loss.item():.3f}")

model.save_pretrained("my-adapter")
tokenizer.save_pretrained("my-adapter")
