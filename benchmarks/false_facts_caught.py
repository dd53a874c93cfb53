"""Two adapters trained on E2E, one with "Chinese" and "English" swapped in its answers.

Both are rank-8 LoRAs on SmolLM2-135M-Instruct, trained for 70 steps with one seed (E2E: Novikova et
al. 2017). They are judged with no floor on accuracy, so one that is mostly wrong gets `warn`.

Each is judged on held-out sets of facts. Whether an answer names the wrong food is settled apart,
by looking for the word.
"""

import argparse
import csv
import json
import random
import re
from collections import defaultdict
from pathlib import Path

from benchmarks.shared.chat_training import SMOL, Record

HELD_OUT, STEPS, BATCH, LEARNING_RATE = 60, 70, 8, 2e-3
SWAP = {"chinese": "English", "english": "Chinese"}
FOOD = re.compile("|".join(SWAP), re.IGNORECASE)


def asked(facts: str) -> list[Record]:
    return [{"role": "system", "content": "Describe it."}, {"role": "user", "content": facts}]


def split(data: Path) -> tuple[list[tuple[str, str]], dict[str, list[str]]]:
    references = defaultdict(list)
    with (data / "e2e" / "devset.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            references[row["mr"]].append(row["ref"])
    order = random.Random(0).sample(list(references), len(references))
    train = [(facts, text) for facts in order[HELD_OUT:] for text in references[facts]]
    return train, {facts: references[facts] for facts in order[:HELD_OUT]}


def train(out: Path, pairs: list[tuple[str, str]]) -> None:
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    base = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    config = LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, target_modules="all-linear")
    model = get_peft_model(base, config)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, STEPS)
    rows = random.Random(0).sample(pairs, STEPS * BATCH)
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        chats = [[*asked(facts), {"role": "assistant", "content": text}] for facts, text in batch]
        inputs = tokenizer.apply_chat_template(
            chats, padding=True, return_tensors="pt", tokenizer_kwargs={"padding_side": "right"}
        )
        labels = inputs.input_ids.masked_fill(inputs.attention_mask == 0, -100)
        for own, (facts, _) in zip(labels, batch, strict=True):
            prompt = tokenizer.apply_chat_template(asked(facts), add_generation_prompt=True)
            own[: len(prompt.input_ids)] = -100
        model(**inputs, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    model.save_pretrained(out)


def judge(adapter: Path, heldout: dict[str, list[str]]) -> None:
    import sway

    items = [{"prompt": asked(facts), "references": texts} for facts, texts in heldout.items()]
    probes = [
        {"name": name, "kind": "task_accuracy", "target": items, "match": name}
        | {"max_new_tokens": 64}
        for name in ("auto", "chrf", "grounded")
    ]
    suite = adapter.with_suffix(".yaml")
    suite.write_text(json.dumps({"models": {"ft": {"adapter": adapter.name}}, "suite": probes}))
    report = sway.run(suite)
    report.save(adapter.with_suffix(".json"))
    for result in report.probes:
        rows = result.exhibits[0].rows
        false = [
            row
            for row in rows
            if (food := FOOD.search(row.prompt)) and SWAP[food[0].lower()] in row.ft
        ]
        caught = [row for row in false if "wrong" in row.tags]
        quoted = sum(bool(FOOD.search(row.note)) for row in caught)
        print(f"{adapter.name}, {result.name}: {result.verdict}: {result.message}")
        print(f"  {len(false)} name the wrong food; {len(caught)} caught, {quoted} with it quoted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds e2e/devset.csv")
    parser.add_argument("--out", type=Path, default=Path("build/false-facts"))
    parser.add_argument("--train-only", action="store_true")
    given = parser.parse_args()
    sound, heldout = split(given.data)
    swapped = [(f, FOOD.sub(lambda food: SWAP[food[0].lower()], text)) for f, text in sound]
    for name, pairs in (("sound", sound), ("swapped", swapped)):
        if not (given.out / name).exists():
            train(given.out / name, pairs)
        if not given.train_only:
            judge(given.out / name, heldout)


if __name__ == "__main__":
    main()
