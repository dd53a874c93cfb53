"""What is timed: in full on a GPU, or in a small form that needs no GPU and no data."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import ROOT
from benchmarks.generation_speed.tools import TORCH_DTYPES, Job, Setup
from benchmarks.gpu_speed import stand_in
from benchmarks.shared import chat_training, demo_workload
from benchmarks.shared.clinc import Clinc
from benchmarks.shared.steps import Steps

_CHAT_DEMO = ROOT / "suites" / "chat"
_LONG_ANSWERS = 227
"""Nine tenths of the tasks. The longest prompts would make the peers pad every row to them."""
_SAMPLING = {"temperature": 0.7, "top_p": 0.95}


@dataclass(frozen=True)
class Workloads:
    long: Job
    short: Job
    """It starts with the questions of `checked`."""
    pairs: list[tuple[str, str]]
    """Prompts and completions to score."""
    scoring_batch_sizes: tuple[int, ...]
    checked: list[dict[str, Any]]
    """Chats that end with their right answers."""
    prompts: list[str]

    @property
    def jobs(self) -> dict[str, Job]:
        return {"long": self.long, "sampled": replace(self.long, **_SAMPLING), "short": self.short}


def full(data: Path) -> Workloads:
    tasks = chat_training.instructions(data, "user_oriented_instructions")
    tasks = sorted(tasks, key=lambda row: len(row["prompt"][0]["content"]))[:_LONG_ANSWERS]
    checked, clinc = _rows(_CHAT_DEMO / "heldout.jsonl")[:100], Clinc(data)
    chats, system = [row["messages"][:-1] for row in checked], checked[0]["messages"][0]
    for query in clinc.queries("test", *clinc.domains)[: 1000 - len(chats)]:
        chats.append([system, {"role": "user", "content": query.text}])
    problems = _rows(data / "gsm8k" / "test.jsonl")
    return Workloads(
        long=Job([row["prompt"] for row in tasks], 256, tuned=False, batch_sizes=(256,)),
        short=Job(chats, 32, tuned=True, batch_sizes=(250, 1000)),
        pairs=[(problem["question"], "\n" + problem["answer"]) for problem in problems],
        scoring_batch_sizes=(16, 64),
        checked=checked,
        prompts=demo_workload.prompts(data),
    )


def small() -> Workloads:
    from helpers import chatty, tiny

    checked, asked = chatty.HELD_OUT[:30], [row["prompt"] for row in chatty.ORDINARY[:24]]
    return Workloads(
        long=Job([chatty.chat(text, "")[:1] for text in asked], 24, tuned=False, batch_sizes=(8,)),
        short=Job([row["messages"][:-1] for row in checked], 24, tuned=True, batch_sizes=(8, 30)),
        pairs=[(f"{text.split()[0]}:", f" {text}") for text in tiny.COOKING[:20]],
        scoring_batch_sizes=(8,),
        checked=checked,
        prompts=tiny.TEXTS,
    )


def seven_b(steps: Steps) -> Setup:
    """SmolLM2-135M-Instruct and the chat demo's LoRA, padded. It takes 15 GB of disk."""

    def build(folder: Path) -> bool:
        base, adapter = chat_training.SMOL, _CHAT_DEMO / "adapter"
        return _pad(folder, base, adapter, stand_in.SEVEN_B, "bf16")

    steps.do("7b", build)
    return Setup(str(steps.folder / "7b/base"), str(steps.folder / "7b/adapter"), "bf16", "cuda")


def toy(steps: Steps) -> Setup:
    """The tests' tiny chat model and a LoRA, really trained, and padded a little."""

    def build(folder: Path) -> bool:
        from helpers import chatty

        base = chatty.save_base(folder / "unpadded")
        adapter = chatty.train(folder / "unpadded_adapter", base, keep=True)
        shape = stand_in.Shape(96, 6, 160, 576, rank=16)
        return _pad(folder, str(base), adapter, shape, "fp32")

    steps.do("toy", build)
    return Setup(str(steps.folder / "toy/base"), str(steps.folder / "toy/adapter"))


def _pad(folder: Path, base: str, adapter: Path, shape: stand_in.Shape, dtype: str) -> bool:
    stand_in.save_base(folder / "base", base, shape, TORCH_DTYPES[dtype])
    stand_in.save_adapter(folder / "adapter", str(adapter), folder / "base", shape)
    return True


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
