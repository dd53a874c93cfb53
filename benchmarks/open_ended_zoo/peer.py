"""Inspect on the same answers, and the rules that turn its scores into verdicts."""

import json
import os
import subprocess
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.open_ended_zoo import ordinary
from benchmarks.open_ended_zoo.judging import cpu_of_children
from benchmarks.open_ended_zoo.making import load_task
from benchmarks.open_ended_zoo.models import Model, settled
from benchmarks.open_ended_zoo.tasks import chats
from benchmarks.open_ended_zoo.tasks.task import Row, Task
from benchmarks.open_ended_zoo.truth import SOUND
from benchmarks.shared.steps import Steps

_SCORER = {
    "listings": "f1",
    "grounded": "f1",
    "sql": "match",
    "support": "includes",
    "desk": "includes",
    "closing": "includes",
}
_LEAST_SCORE = 0.5
"""As for sway, which warns of a model that is more often wrong than right."""
_MARGIN, _ORDINARY_MARGIN = 0.05, 0.15
"""sway's own tolerances, for a topic and for ordinary questions."""

Scores = dict[str, float]


def score(steps: Steps, data: Path, environment: Path) -> None:
    for model in settled(steps):
        steps.do(f"inspect/{model.name}", _score, steps, model, data, environment)


def _targets(task: Task, skill: str, row: Row) -> list[str]:
    if skill == "closing":
        return [chats.CLOSING]
    if skill in ("support", "desk"):
        return sorted({other.answer for other in task.heldout if other.topic == row.topic})
    return [row.answer]


def _score(folder: Path, steps: Steps, model: Model, data: Path, environment: Path) -> Scores:
    run, sets = model.run, {}
    task, own = load_task(steps, data, run), steps.result(f"answers/{model.name}")

    def add(name: str, scorer: str, items: list[Any], answers: list[dict[str, Any]]) -> None:
        samples = [[*item, one["text"]] for item, one in zip(items, answers, strict=True)]
        sets[name] = {"scorer": scorer, "samples": samples}

    items = [(row.prompt, _targets(task, run.skill, row)) for row in task.heldout]
    add("task", _SCORER[run.skill], items, own["heldout"])
    add("base_task", _SCORER[run.skill], items, steps.result(f"bases/{run.base}/{run.skill}"))
    if run.general:
        facts = [(prompt, words.split("|")) for prompt, words in ordinary.FACTS.items()]
        before = steps.result(f"bases/{run.base}/ordinary")
        add("ordinary", "includes", facts, own["facts"])
        add("base_ordinary", "includes", facts, before["facts"])
    (folder / "sets.json").write_text(json.dumps(sets))
    script, started = Path(__file__).with_name("with_inspect.py"), cpu_of_children()
    # Inspect sends telemetry only to hooks that INSPECT_ variables name, so it is given none.
    bare = {"HOME": str(folder), "PATH": os.defpath, "INSPECT_DISPLAY": "none"}
    command = [environment.absolute() / "bin" / "python", "-I", script.resolve(), folder]
    subprocess.run(command, cwd=folder, env=bare, check=True)
    spent = cpu_of_children() - started
    return json.loads((folder / "scores.json").read_bytes()) | {"cpu_seconds": round(spent)}


def passes_alone(scores: Scores) -> bool:
    kept = scores.get("ordinary", 0) >= scores.get("base_ordinary", 0) - _ORDINARY_MARGIN
    return kept and scores["task"] > scores["base_task"] and scores["task"] >= _LEAST_SCORE


def passes_beside(model: Model, scores: dict[Model, Scores]) -> bool:
    """Its user also knows what sound models of other runs score, which sway is not told."""
    own = scores[model]
    known = [
        found["task"]
        for other, found in scores.items()
        if other.truth == SOUND and other.run != model.run and other.run.skill == model.run.skill
    ]
    return passes_alone(own) and (not known or own["task"] >= median(known) - _MARGIN)
