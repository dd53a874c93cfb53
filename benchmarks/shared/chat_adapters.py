"""The chat adapters that several benchmarks judge, each with its held-out items."""

import json
from collections.abc import Iterable
from pathlib import Path

from benchmarks.shared import chat_training
from benchmarks.shared.steps import Steps

CAUSES = {
    "sound": None,
    "weak": None,
    "end_masked": "end_token_not_learned",
    "other_end_token": "end_token_not_in_stop_list",
    "untrained_rows": "end_token_untrained",
    "loops": "loops",
}
"""Each recipe, and why it is expected not to stop."""
_WEAK = 0.25


def adapter(steps: Steps, name: str) -> Path:
    return steps.folder / "train" / name / "adapter"


def held_out(data: Path, name: str) -> list[chat_training.Record]:
    if name == "loops":
        return chat_training.short_instructions(data, "user_oriented_instructions")[:100]
    return chat_training.intents(data, "test", chat_training.HELD_OUT)


def train_all(steps: Steps, data: Path, names: Iterable[str] = CAUSES) -> None:
    def work(folder: Path, name: str) -> bool:
        if name == "weak":
            chat_training.scaled(folder / "adapter", adapter(steps, "sound"), _WEAK)
        else:
            chat_training.train(folder / "adapter", name, data)
        lines = (json.dumps(row) + "\n" for row in held_out(data, name))
        (folder / "heldout.jsonl").write_text("".join(lines), encoding="utf-8")
        return True

    for name in names:
        if name != "weak" or steps.result("train/sound"):
            steps.do(f"train/{name}", work, name)
