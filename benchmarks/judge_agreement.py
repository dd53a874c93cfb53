"""Measure how often a judge agrees with people, beside `meaning` on the same answers.

    python -m benchmarks.judge_agreement DATA OUT meaning judge=MODEL --size 40

The figures in the docs are for HuggingFaceTB/SmolLM2-1.7B-Instruct. The judge's prompt and its
threshold of one half were fixed before any run. An abstention counts as a disagreement. For a GGUF
judge, give "judge={path: FILE, concurrency: 1}"; `to_gguf` in tests/helpers/exports.py writes one
for that model with `precision="Q8_0", end=2, bos=False, pre="smollm"`.

DATA holds evouna/nq.jsonl and nq301/answers.jsonl. The sample is seeded, has one answer to each
question, and lies in the half "report" of agreement_with_people.py. Each SCORER is a match, such as
meaning, or judge=MODEL. Its scores are kept in OUT, and the table shows all that have
scored the whole sample.
"""

import argparse
import hashlib
import json
import os
import random
import re
from contextlib import nullcontext
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from sway.cache import Cache
from sway.events import Events
from sway.models.protocol import Resident
from sway.runner.context import RunContext
from sway.scorers.base import Sample
from sway.scorers.registry import scorer_class
from sway.suite.items.chat import Message
from sway.suite.items.questions import Target
from sway.suite.models import ModelsSpec

FILES = {"EVOUNA": "evouna/nq.jsonl", "NQ301": "nq301/answers.jsonl"}
Row = dict[str, Any]


def is_reported(question: str) -> bool:
    return bool(hashlib.sha256(question.encode()).digest()[0] % 2)


def draw(file: Path, size: int) -> list[Row]:
    """A larger sample begins with a smaller one."""
    rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if is_reported(row["question"])]
    random.Random(0).shuffle(rows)
    first: dict[str, Row] = {}
    for row in rows:
        first.setdefault(row["question"], row)
    return list(first.values())[:size]


def measure(name: str, rows: list[Row]) -> Row:
    """With no cache, and with loading included in the time."""
    match, _, judge = name.partition("=")
    models, events = ModelsSpec.model_validate({"judge": judge or None}).resolve(), Events()
    context = RunContext(0, models, Cache(None, events), events, Resident())
    samples = [
        Sample(
            (Message(role="user", content=row["question"]),),
            Target(tuple(row["references"])),
            {},
            row["answer"],
        )
        for row in rows
    ]
    started = sum(os.times()[:4])
    with context.with_judge(models.judge) if models.judge else nullcontext():
        scores = context.score(scorer_class(match)(samples), samples)
    return {
        "scorer": name,
        "cpu_seconds": (sum(os.times()[:4]) - started) / len(rows),
        "scores": {row["key"]: astuple(score) for row, score in zip(rows, scores, strict=True)},
    }


def show(rows: list[Row], results: list[Row]) -> None:
    """An abstention counts as a disagreement."""
    people, sets = np.array([row["correct"] for row in rows]), np.array([r["set"] for r in rows])
    results = [one for one in results if all(row["key"] in one["scores"] for row in rows)]
    values = {
        one["scorer"]: np.array([one["scores"][row["key"]][0] for row in rows], float)
        for one in results
    }
    for name in (*FILES, "both"):
        own = (sets == name) | (name == "both")
        print(f"{name}: {own.sum()} answers, {people[own].mean():.0%} right by people")
        for scorer, found in values.items():
            agrees = (found == people)[own]
            low, high = binomtest(int(agrees.sum()), len(agrees)).proportion_ci(method="wilson")
            line = (
                f"  {scorer}: agrees on {agrees.mean():.0%} ({low:.0%} to {high:.0%}); accepts "
                f"{(found == 1)[own & people].sum()} of {(own & people).sum()} right and "
                f"{(found == 1)[own & ~people].sum()} of {(own & ~people).sum()} wrong answers; "
                f"abstains on {np.isnan(found[own]).sum()}"
            )
            if scorer != "meaning" and "meaning" in values:
                other = (values["meaning"] == people)[own]
                won, lost = int((agrees & ~other).sum()), int((~agrees & other).sum())
                p = binomtest(won, won + lost).pvalue if won + lost else 1
                line += f"; against meaning, wins {won} and loses {lost} (p = {p:.2g})"
            print(line)
    for result in results:
        print(f"{result['scorer']}: {result['cpu_seconds']:.2f} s of CPU an answer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("scorers", nargs="*", metavar="SCORER")
    parser.add_argument("--size", type=int, default=50, help="answers from each data set")
    arguments = parser.parse_args()
    rows = [
        row | {"set": name, "key": f"{name}: {row['question']}"}
        for name, file in FILES.items()
        for row in draw(arguments.data / file, arguments.size)
    ]
    folder = arguments.out
    folder.mkdir(parents=True, exist_ok=True)
    for scorer in arguments.scorers:
        file = folder / (re.sub(r"\W+", "-", scorer) + ".json")
        file.write_text(json.dumps(measure(scorer, rows)))
    show(rows, [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))])


if __name__ == "__main__":
    main()
