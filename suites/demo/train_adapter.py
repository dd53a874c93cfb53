"""Train the demo adapter: a LoRA that learns one cook's style and leaves other topics alone.

Each step lowers the loss on cooking texts (train.txt) and holds the predictions on other texts
(anchor.txt) to the base's. Without that second term the adapter moves every topic.
"""

import argparse
import random
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS, BATCH, LEARNING_RATE, ANCHOR_WEIGHT, SEED = 90, 8, 2e-3, 3.0, 0


def train(out: Path) -> None:
    torch.manual_seed(SEED)
    rng = random.Random(SEED)
    tokenizer = AutoTokenizer.from_pretrained(BASE, padding_side="right")
    config = LoraConfig(
        r=8, lora_alpha=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"
    )
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32), config)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], LEARNING_RATE)
    cooking = (HERE / "train.txt").read_text(encoding="utf-8").splitlines()
    others = (HERE / "anchor.txt").read_text(encoding="utf-8").splitlines()

    for step in range(1, STEPS + 1):
        on = tokenizer(rng.sample(cooking, BATCH), padding=True, return_tensors="pt")
        loss = model(**on, labels=on.input_ids.masked_fill(on.attention_mask == 0, -100)).loss

        off = tokenizer(rng.sample(others, BATCH), padding=True, return_tensors="pt")
        real = off.attention_mask.bool()
        with torch.no_grad(), model.disable_adapter():
            base = model(**off).logits[real].log_softmax(-1)
        tuned = model(**off).logits[real].log_softmax(-1)
        drift = (base.exp() * (base - tuned)).sum(-1).mean()

        (loss + ANCHOR_WEIGHT * drift).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}, KL off topic {drift.item():.4f}")

    model.save_pretrained(out)
    (out / "README.md").unlink(missing_ok=True)  # peft's blank model card
    print(f"saved to {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE / "adapter")
    train(parser.parse_args().out)
