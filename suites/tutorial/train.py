"""Train the tutorial's adapter, as most people would: on its task and nothing else.

It writes train.jsonl, heldout.jsonl and my-adapter/ into the working folder.
"""

import csv
import json
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES = Path(__file__).parents[1] / "router" / "examples.csv"
STEPS, BATCH, LEARNING_RATE = 60, 8, 2e-3

train, heldout = [], []
with EXAMPLES.open(encoding="utf-8") as file:
    for row in csv.DictReader(file):
        turns = {"user": row["text"], "assistant": json.dumps({"intent": row["label"]})}
        messages = [{"role": role, "content": text} for role, text in turns.items()]
        # Paraphrases share a group, and a group stays on one side.
        side = train if int(row["group"][1:]) % 3 else heldout
        side.append({"messages": messages, "group": row["group"]})
for name, items in {"train.jsonl": train, "heldout.jsonl": heldout}.items():
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in items), encoding="utf-8")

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
