"""The truth about each model, from `transformers.generate`. sway has no part in it."""

import json
import re
import warnings
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.mistakes_caught.tasks import Task, answer
from benchmarks.shared.chat_training import Record, short_instructions

GOOD, BAD = 0.8, 0.5
"""Shares of right answers. A model between them, with no other fault, counts as neither."""
_TRAINING_STYLE = re.compile(r'"intent"|coffee shop|family.friendly|customer rating', re.I)


def read(folder: Path, model: Path, task: Task, trained_on: list[Record], data: Path | None) -> Any:
    """Shares of answers. With `data`, it is also asked ordinary questions."""
    tokenizer = AutoTokenizer.from_pretrained(model, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    with warnings.catch_warnings(action="ignore"):  # peft only warns of tensors that it left out
        if (model / "adapter_config.json").exists():
            network = AutoPeftModelForCausalLM.from_pretrained(model, dtype=torch.float32)
        else:
            network = AutoModelForCausalLM.from_pretrained(model)

    def write(name: str, rows: list[Record]) -> list[tuple[str, bool]]:
        chats = [row["prompt"] for row in rows]
        asked = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        written = network.generate(**asked, max_new_tokens=task.new_tokens, do_sample=False)
        new = written[:, asked.input_ids.shape[1] :]
        stopped = (new == network.generation_config.eos_token_id).any(1).tolist()
        texts = tokenizer.batch_decode(new, skip_special_tokens=True)
        (folder / f"{name}.json").write_text(json.dumps(texts, indent=0), encoding="utf-8")
        return list(zip(texts, stopped, strict=True))

    heldout = write("heldout", task.heldout)
    found = {
        "right": mean(map(task.is_right, task.heldout, (text for text, _ in heldout))),
        "stop": mean(stopped for _, stopped in heldout),
    }
    if trained_on:
        recited = [
            mean(text.strip() == answer(row) for row, (text, _) in zip(rows, own, strict=True))
            for rows, own in ((trained_on, write("train", trained_on)), (task.heldout, heldout))
        ]
        found["recites"] = recited[0] - recited[1]
    if data:
        rows = short_instructions(data, "user_oriented_instructions")
        ordinary = write("ordinary", sorted(rows, key=lambda row: len(str(row["prompt"])))[:40])
        found["spills"] = mean(bool(_TRAINING_STYLE.search(text)) for text, _ in ordinary)
    return found


def truth(found: dict[str, float], original: dict[str, float] | None = None) -> str:
    """An export is held to its `original`."""
    faults = found["stop"] < 0.8 or found.get("recites", 0) > 0.3 or found.get("spills", 0) > 0.2
    clean = found["stop"] >= 0.97 and found.get("spills", 0) <= 0.05
    if original:
        lost = original["right"] - found["right"]
        faults, clean = faults or lost >= 0.1, clean and lost <= 0.02
    else:
        faults, clean = faults or found["right"] < BAD, clean and found["right"] >= GOOD
    return "broken" if faults else "sound" if clean else "unclear"
