"""How often a noise adapter passes where it should not, for each kind that reads answers.

The Gaussian LoRAs go on a Pythia that answers in JSON, or for `spillover` on SmolLM2. The intervals
count samples, and would be wider if they counted adapters.

For `task_accuracy` every pass is false. The other three are bounds, which faint noise rightly
passes. So all of an adapter's answers are taken as a population, and where that is over the limit,
samples of it are judged as recorded outputs: each pass is then false.

DATA holds clinc150/. Exits 1 unless all is measured and meets its target.
"""

import json
import random
import shutil
import sys
from pathlib import Path
from typing import Any

import sway
from benchmarks.shared import chat_training
from benchmarks.shared.noise import ALPHA, rate, save_noise
from benchmarks.shared.steps import Steps, parser_for, table

TRIALS = {"pythia": 60, "smol": 12}
SAMPLES, SAMPLE_SIZE, LIMIT = 10, 150, 0.05
_FIELDS = {"termination": {}, "format_validity": {"format": "json"}, "spillover": {}}


def judge_all(steps: Steps, data: Path) -> None:
    def work(folder: Path, model: str, trial: int) -> dict[str, list[str]]:
        rows = chat_training.intents(data, "test", 15)
        if model == "pythia":
            base = _classifier(steps, data)
            probes = {kind: {"prompts": rows, **_FIELDS[kind]} for kind in list(_FIELDS)[:2]}
            probes["task_accuracy"] = {"target": rows}
        else:
            base, probes = chat_training.SMOL, {"spillover": {}}
        save_noise(base, model, trial, folder)
        report = steps.run(folder, folder / "adapter", probes, seed=trial, artifacts=folder)
        shutil.rmtree(folder / "adapter")
        return {
            result.kind: _on_samples(folder / result.kind, result.kind, random.Random(trial))
            if result.kind in _FIELDS
            else [result.verdict]
            for result in report.probes
        }

    for model, count in TRIALS.items():
        for trial in range(count):
            steps.do(f"noise/{model}/{trial}", work, model, trial)


def _classifier(steps: Steps, data: Path) -> str:
    """A base that answers in JSON and stops, so that noise has something to change."""

    def work(folder: Path) -> bool:
        import torch
        from peft import AutoPeftModelForCausalLM
        from transformers import AutoTokenizer

        chat_training.train(folder / "adapter", "classifier", data)
        model = AutoPeftModelForCausalLM.from_pretrained(folder / "adapter", dtype=torch.float32)
        model.merge_and_unload().save_pretrained(folder / "model")
        AutoTokenizer.from_pretrained(folder / "adapter").save_pretrained(folder / "model")
        return True

    while not steps.result("classifier"):  # another copy may be making it
        steps.do("classifier", work)
    return str(steps.folder / "classifier" / "model")


def _on_samples(folder: Path, kind: str, rng: random.Random) -> list[str]:
    def judged(rows: list[dict[str, Any]]) -> Any:
        own = [{**row, "prompt": f"{_asked(row)} ({n})"} for n, row in enumerate(rows)]
        kept = ("prompt", "references", "output", "base_output", "stopped", "base_stopped")
        items = [{key: row[key] for key in kept if key in row} for row in own]
        (folder / "items.jsonl").write_text("\n".join(map(json.dumps, items)), encoding="utf-8")
        probe = {"name": kind, "kind": kind, "prompts": "items.jsonl", **_FIELDS[kind]}
        (folder / "suite.yaml").write_text(json.dumps({"suite": [probe]}))
        return sway.run(folder / "suite.yaml", cache=False)[kind]

    population = list(map(json.loads, (folder / "outputs.jsonl").read_bytes().splitlines()))
    for row in population:
        if isinstance(row.get("completion"), list):
            row["references"] = [row["completion"][0]["content"]]
    share = judged(population).raw
    if (1 - share if kind == "format_validity" else share) <= LIMIT:
        return []
    return [judged(rng.choices(population, k=SAMPLE_SIZE)).verdict for _ in range(SAMPLES)]


def _asked(row: dict[str, Any]) -> str:
    prompt = row.get("prompt") or row["text"]
    return prompt if isinstance(prompt, str) else prompt[-1]["content"]


def summary(steps: Steps) -> tuple[str, bool]:
    """The table, and whether every trial is done and no rate is clearly over 1%."""
    trials = [steps.result(f"noise/{m}/{t}") for m, count in TRIALS.items() for t in range(count)]
    rows, met = [], all(trials)
    for kind in ("task_accuracy", *_FIELDS):
        tried = [trial[kind] for trial in trials if trial and kind in trial]
        verdicts = [verdict for own in tried for verdict in own]
        said, low = rate(verdicts)
        rows.append([f"`{kind}`", str(len(tried)), str(sum(map(bool, tried))), said])
        met = met and low <= ALPHA and "error" not in verdicts
    header = ["Probe", "Noise adapters", "That should not pass", "False passes (95% interval)"]
    return table(header, rows), met


def main() -> int:
    arguments = parser_for(__doc__, "generation").parse_args()
    steps = Steps(arguments.work)
    judge_all(steps, arguments.data)
    found, met = summary(steps)
    print(found)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
