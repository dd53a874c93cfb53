"""What `sway repair` takes away and what it costs.

    python -m benchmarks.repair_outcomes DATA

Four intent classifiers, trained as in answer_verdicts.py, are repaired with 1,000 training items as
--data and 200 others as --heldout. Each repair is set beside the original and the best plain
scaling. Times are for the whole process, with no cache.

DATA holds clinc150/. Finished steps are kept in --work, so a stopped run resumes. The repairs are
timed, and need the machine to themselves. Exits 1 unless every target is met.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.shared import chat_adapters, chat_training
from benchmarks.shared.process import SWAY
from benchmarks.shared.steps import Steps, parser_for, table

DAMAGED = ("sound", "end_masked", "classifier", "gpt2")
_KINDS = ("task_accuracy", "termination", "spillover", "forgetting")


def repair(folder: Path, adapter: Path, data: Path) -> Any:
    for name, split, most in (("train", "train", 100), ("heldout", "test", 20)):
        rows = chat_training.intents(data, split, most)
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = "--data train.jsonl --heldout heldout.jsonl --out repaired --json found.json --no-cache"
    started = time.perf_counter()
    subprocess.run([SWAY, "repair", adapter, *flags.split()], cwd=folder, check=False)
    return json.loads((folder / "found.json").read_bytes()) | {
        "seconds": time.perf_counter() - started
    }


def repairs(steps: Steps) -> bool:
    rows, met = [], True
    for name in DAMAGED:
        if not (found := steps.result(f"repair/{name}")):
            met = False
            continue
        values = {measure["kind"]: measure["values"] for measure in found["measures"]}
        cells = [
            " / ".join(f"{values[kind][side]:.2f}" for side in ("original", "scaled", "repaired"))
            for kind in _KINDS
        ]
        gone = all(values[k]["repaired"] <= 0.1 * max(values[k]["original"], 0) for k in _KINDS[2:])
        kept = values["task_accuracy"]["repaired"] >= values["task_accuracy"]["original"] - 0.02
        met = met and gone and kept and found["seconds"] < 300
        rows.append([name, *cells, found["outcome"], f"{found['seconds']:.0f} s"])
    print(table(["Adapter", *(f"`{kind}`" for kind in _KINDS), "Outcome", "Time"], rows))
    return met


def main() -> int:
    parser = parser_for(__doc__, "generation")
    parser.add_argument("--repair", nargs="*", choices=DAMAGED, default=DAMAGED)
    arguments = parser.parse_args()
    steps = Steps(arguments.work.absolute())
    chat_adapters.train_all(steps, arguments.data, DAMAGED)
    for name in arguments.repair:
        steps.do(f"repair/{name}", repair, chat_adapters.adapter(steps, name), arguments.data)
    return 0 if repairs(steps) else 1


if __name__ == "__main__":
    sys.exit(main())
