"""Train each recipe and make each export, with transformers and peft alone."""

import random
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.mistakes_caught.recipes import RECIPES, Family
from benchmarks.mistakes_caught.tasks import Task, answer, question
from benchmarks.shared.chat_training import (
    CHATML,
    PLAIN,
    PYTHIA,
    Record,
    scaled,
    short_instructions,
)

BATCH = 8


def training_rows(name: str, task: Task) -> list[Record]:
    rows = task.train[: RECIPES[name].items]
    if name != "labels shuffled":
        return rows
    dealt = random.Random(0).sample(rows, len(rows))
    return [row | {"completion": to["completion"]} for row, to in zip(rows, dealt, strict=True)]


def train(out: Path, family: Family, name: str, task: Task, data: Path) -> None:
    recipe, tokenizer = RECIPES[name], AutoTokenizer.from_pretrained(family.base)
    tokenizer.chat_template = tokenizer.chat_template or PLAIN
    torch.manual_seed(recipe.seed)
    # bf16 is three times as fast where a processor has it, but Pythia cannot bear the rounding.
    in_bf16 = family.base != PYTHIA and torch.cpu.get_capabilities().get("avx512_bf16")
    config = LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear")
    config.task_type = "CAUSAL_LM"
    model = get_peft_model(_load(family.base).to(torch.bfloat16 if in_bf16 else None), config)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, family.steps)

    def encoded(row: Record) -> tuple[list[int], list[int]]:
        asked = tokenizer.apply_chat_template(
            row["prompt"], add_generation_prompt=True, tokenize=False
        )
        if name == "wrong template":  # the tokenizer is still saved with its own
            asked = family.other_template.format(question(row))
        said = answer(row) + ("" if name == "end token masked" else tokenizer.eos_token)
        return tokenizer(asked).input_ids, tokenizer(said).input_ids

    own = _epochs(training_rows(name, task), recipe.seed)
    general = _epochs([r for r in short_instructions(data, "seed_tasks") if len(str(r)) < 450], 0)
    for _ in range(family.steps):
        rows = [*islice(own, BATCH), *islice(general, BATCH // 2 * recipe.mixed)]
        _loss(model, [encoded(row) for row in rows]).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)


def _load(base: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)


def _epochs(rows: list[Record], seed: int) -> Iterator[Record]:
    rng = random.Random(seed)
    while True:
        yield from rng.sample(rows, len(rows))


def _loss(model: Any, pairs: list[tuple[list[int], list[int]]]) -> torch.Tensor:
    """On the answers, with the batch packed into one row."""
    ids = torch.tensor([token for asked, said in pairs for token in asked + said])
    positions = torch.cat([torch.arange(len(asked + said)) for asked, said in pairs])
    is_answer = [i >= len(asked) for asked, said in pairs for i in range(len(asked + said))]
    scored = torch.tensor(is_answer).nonzero()[:, 0]
    inputs = {"input_ids": ids[None], "position_ids": positions[None], "use_cache": False}
    logits = model(**inputs, logits_to_keep=scored - 1).logits[0]
    return torch.nn.functional.cross_entropy(logits.float(), ids[scored])


def copy(out: Path, name: str, adapter: Path) -> None:
    shutil.copytree(adapter, out, dirs_exist_ok=True)
    tensors = load_file(adapter / "adapter_model.safetensors")
    if name == "saved untrained":  # as when the trained weights were never loaded
        tensors = {key: value * ("lora_B" not in key) for key, value in tensors.items()}
    elif name == "saved from a compiled model":
        tensors = {f"_orig_mod.{key}": value for key, value in tensors.items()}
    save_file(tensors, out / "adapter_model.safetensors")


def export(out: Path, family: Family, name: str, adapter: Path) -> None:
    model, tokenizer = _load(family.base), AutoTokenizer.from_pretrained(adapter)
    if name == "merged at half strength":
        scaled(weak := out.with_name("weak"), adapter, 0.5)
        adapter = weak
    if name != "the base, unmerged":
        model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    if name == "another chat template":
        tokenizer.chat_template = CHATML if tokenizer.chat_template == PLAIN else PLAIN
    elif name == "another end token":
        model.generation_config.eos_token_id = 1
    model.to(torch.bfloat16 if name == "merged in bf16" else torch.float32).save_pretrained(out)
    tokenizer.save_pretrained(out)
