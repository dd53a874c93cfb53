"""Train the chat adapter that the GPU benchmark times, and write its held-out items.

Under one system prompt, the LoRA learns to sort the requests of ../router/examples.csv into six
intents, as JSON. Without that prompt it is held to the base's own answers, or it would answer
every question in JSON.
"""

import argparse
import csv
import json
import random
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "Name the intent as JSON."
STEPS, BATCH, ANCHORS, LEARNING_RATE, SEED = 90, 12, 2, 3e-3, 0

Record = dict[str, Any]


def chat(row: Record) -> Record:
    turns = {
        "system": SYSTEM,
        "user": row["text"],
        "assistant": json.dumps({"intent": row["label"]}),
    }
    messages = [{"role": role, "content": content} for role, content in turns.items()]
    return {"topic": row["label"], "group": row["group"], "messages": messages}


def train(out: Path) -> None:
    with (HERE.parent / "router" / "examples.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    held = [row for row in rows if int(row["group"][1:]) % 3 == 0]
    rows = [row for row in rows if row not in held]
    lines = (json.dumps(chat(row)) + "\n" for row in held)
    (HERE / "heldout.jsonl").write_text("".join(lines), encoding="utf-8")

    torch.manual_seed(SEED)
    rng, tokenizer = random.Random(SEED), AutoTokenizer.from_pretrained(BASE, padding_side="left")
    config = LoraConfig(r=2, lora_alpha=8, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32), config)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, STEPS)

    def encode(chats: list[Any], **how: Any) -> Any:
        return tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt", **how)

    questions = rng.sample([row["text"] for row in rows if row["label"] == "knowledge"], 24)
    asked = encode(
        [[{"role": "user", "content": q}] for q in questions], add_generation_prompt=True
    )
    answered = model.generate(**asked, max_new_tokens=12, do_sample=False)  # still the base
    seen = torch.cat([asked.attention_mask, torch.ones_like(answered[:, -12:])], dim=1)

    for step in range(1, STEPS + 1):
        batch = encode([chat(row)["messages"] for row in rng.sample(rows, BATCH)])
        logits = model(**batch, logits_to_keep=10).logits[:, :-2]  # the answer and its end of turn
        loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), batch.input_ids[:, -9:-1])

        chosen = rng.sample(range(len(answered)), ANCHORS)
        anchor = {
            "input_ids": answered[chosen],
            "attention_mask": seen[chosen],
            "logits_to_keep": 13,
        }
        with torch.no_grad(), model.disable_adapter():
            base = model(**anchor).logits.log_softmax(-1)
        drift = (base.exp() * (base - model(**anchor).logits.log_softmax(-1))).sum(-1).mean()

        (loss + drift).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 10 == 0:
            print(
                f"step {step}: loss {loss.item():.3f}, KL on ordinary questions {drift.item():.4f}"
            )

    model.half().save_pretrained(out)
    (out / "README.md").unlink(missing_ok=True)  # peft's blank model card
    print(f"saved to {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE / "adapter")
    train(parser.parse_args().out)
