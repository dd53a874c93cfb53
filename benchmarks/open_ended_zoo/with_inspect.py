"""Scores recorded answers with Inspect. It runs in Inspect's own environment.

Usage: python with_inspect.py FOLDER. It reads FOLDER/sets.json, and writes FOLDER/scores.json.
"""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import f1, includes, match
from inspect_ai.solver import solver

_SCORERS = {"f1": f1, "includes": includes, "match": lambda: match(location="exact")}


@solver
def recorded():
    async def solve(state, generate):
        state.output = ModelOutput.from_content("recorded", state.metadata["answer"])
        return state

    return solve


def main(folder: Path) -> None:
    scores = {}
    for name, own in json.loads((folder / "sets.json").read_bytes()).items():
        samples = [
            Sample(input=prompt, target=targets, metadata={"answer": answer})
            for prompt, targets, answer in own["samples"]
        ]
        task = inspect_ai.Task(samples, solver=recorded(), scorer=_SCORERS[own["scorer"]]())
        (log,) = inspect_ai.eval(task, model="none", log_dir=str(folder / "logs"), display="none")
        if log.status != "success":
            sys.exit(f"Inspect could not score {name}: {log.error}")
        metrics = log.results.scores[0].metrics
        scores[name] = metrics["mean" if own["scorer"] == "f1" else "accuracy"].value
    (folder / "scores.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
