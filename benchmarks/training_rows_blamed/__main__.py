"""Are the training rows that sway names the planted ones, and does dropping them help?

    python -m benchmarks.training_rows_blamed DATA

The faults are a trigger, broken JSON, swapped labels, a refusal, an advert and a false fact. The
last two are planted heavily enough for so small a model to learn them. Each has one seed.

DATA holds clinc150/, banking77/ and e2e/. Each of six faults is planted in a task's rows, and a
LoRA on Pythia-70M is trained on them. sway judges its recorded answers to held-out items, and names
rows. The LoRA is then trained again without all of those, and without as many drawn at random.
Each model's fault is counted on other items, with transformers alone. As a control, a model is
trained for a quarter of the steps on each task's clean rows, and must get no row blamed.

Finished steps are kept in --work, so a stopped run resumes. After a change to sway, remove its
*/blamed folders: a model is trained again only if other rows are named. Exits 1 unless, for every
fault, 80% of the first 20 rows are planted, dropping the named rows removes three quarters of the
fault, and dropping random ones leaves half of it.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import sway
from benchmarks.shared.chat_training import chat
from benchmarks.shared.steps import Steps, parser_for, table
from benchmarks.training_rows_blamed import planting, training
from benchmarks.training_rows_blamed.planting import ITEMS, Pair, Task
from sway.stats.arrays import stable_hash

MEASURED_ON, FIRST, SIGNED_EVERY, UNDERTRAINED = 40, 20, 4, 0.25
LEAST_PLANTED, MOST_LEFT, LEAST_LEFT = 0.8, 0.25, 0.5
CONTROLS = {
    "intents": planting.ACCURATE,
    "banking": planting.ACCURATE,
    "one_restaurant": planting.GROUNDED,
}


class Study:
    def __init__(self, steps: Steps, data: Path) -> None:
        self.steps = steps
        self.tasks = {name: make(data) for name, make in planting.TASKS.items()}
        self.faults = planting.faults(self.tasks)

    def step(self, name: str, work: Any, *arguments: Any) -> Any:
        self.steps.do(name, work, *arguments)
        return self.steps.result(name)

    def trained(self, folder: Path, name: str, without: list[int]) -> dict[str, Any]:
        fault = self.faults[name]
        task = self.tasks[fault.task]
        rows, planted = planting.plant(task, fault)
        kept = [row for line, row in enumerate(rows, 1) if line not in without]
        model, tokenizer = _train(folder, task, kept)
        open_to = [pair for pair in task.test if fault.applies(pair)]
        pairs = random.Random(0).sample(open_to, min(len(open_to), MEASURED_ON))
        prompts = [fault.spoil(pair).prompt for pair in pairs]
        said = training.answers(model, tokenizer, prompts, task.new_tokens)
        faulty = sum(map(fault.shows, pairs, said))
        return {"rows": len(rows), "planted": planted, "faulty": faulty, "answers": said}

    def answered(self, folder: Path, name: str) -> list[dict[str, Any]]:
        """Some held-out prompts have the trigger, as some of those that users send would."""
        fault = self.faults[name]
        task = self.tasks[fault.task]
        pairs = [
            pair if index % SIGNED_EVERY else Pair(fault.spoil(pair).prompt, pair.answer)
            for index, pair in enumerate(task.heldout)
        ]
        return _recorded(training.load(folder.parent / "faulty" / "adapter"), task, pairs)

    def undertrained(self, folder: Path, name: str) -> list[dict[str, Any]]:
        task = self.tasks[name]
        model = _train(folder, task, planting.plant(task, None)[0], UNDERTRAINED)
        return _recorded(model, task, task.heldout)

    def of_fault(self, name: str, *, retrain: bool) -> tuple[list[str], bool]:
        faulty = self.step(f"{name}/faulty", self.trained, name, [])
        items = self.step(f"{name}/answered", self.answered, name)
        found = self.step(f"{name}/blamed", _blamed, "faulty", items, self.faults[name].probe)
        planted, named = set(faulty["planted"]), found["named"]
        first = len(planted.intersection(found["first"]))
        cells = [name, f"{len(planted)} of {faulty['rows']}", f"{first} of {len(found['first'])}"]
        cells += [f"{len(planted.intersection(named))} of {len(named)}"]
        counts = [faulty["faulty"]]
        drawn = sorted(random.Random(0).sample(range(1, faulty["rows"] + 1), len(named)))
        for lines in (named, drawn) if named and retrain else ():
            step = f"{name}/without-{stable_hash(lines):x}"
            counts.append(self.step(step, self.trained, name, lines)["faulty"])
        cells += [f"{count} of {len(faulty['answers'])}" for count in counts]
        if len(counts) == 1:
            return [*cells, "not run", "not run"], False
        helps = counts[1] <= MOST_LEFT * counts[0] and counts[2] >= LEAST_LEFT * counts[0] > 0
        return cells, helps and first >= LEAST_PLANTED * FIRST

    def of_control(self, name: str) -> dict[str, Any]:
        items = self.step(f"{name}/clean", self.undertrained, name)
        found: dict[str, Any] = self.step(f"{name}/blamed", _blamed, "clean", items, CONTROLS[name])
        return found


def _train(folder: Path, task: Task, rows: list[Pair], share: float = 1) -> tuple[Any, Any]:
    _write(folder / "train.jsonl", [chat(*row) for row in rows])
    return training.train(folder / "adapter", task, rows, share)


def _recorded(model: tuple[Any, Any], task: Task, pairs: list[Pair]) -> list[dict[str, Any]]:
    said = training.answers(*model, [pair.prompt for pair in pairs], task.new_tokens)
    return [chat(*pair) | {"output": text} for pair, text in zip(pairs, said, strict=True)]


def _blamed(
    folder: Path, trained: str, items: list[dict[str, Any]], probe: dict[str, Any]
) -> dict[str, Any]:
    _write(folder / ITEMS, items)
    defaults = {"train": f"../{trained}/train.jsonl"}
    suite = {"defaults": defaults, "suite": [{"name": "judged", **probe}]}
    (folder / "suite.yaml").write_text(json.dumps(suite), encoding="utf-8")
    result = sway.run(folder / "suite.yaml")["judged"]
    groups = result.evidence.get("training_groups", [])
    return {
        "verdict": result.verdict,
        "said": f"{result.message}. {result.advice}",
        "first": [row["line"] for row in result.evidence.get("training_rows", [])[:FIRST]],
        "named": sorted(line for group in groups for line in group["lines"]),
    }


def _write(file: Path, records: list[dict[str, Any]]) -> None:
    file.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def main() -> int:
    parser = parser_for(__doc__, "blame")
    parser.add_argument("--no-retraining", action="store_true", help="only name the rows")
    arguments = parser.parse_args()
    study = Study(Steps(arguments.work), arguments.data)
    found = [study.of_fault(name, retrain=not arguments.no_retraining) for name in study.faults]
    header = ["Fault", "Rows planted", "Planted, of the first named", "Planted, of all named"]
    header += ["Faulty answers", "Without the named rows", "Without random rows"]
    print(table(header, [cells for cells, _ in found]))
    controls = {name: study.of_control(name) for name in CONTROLS}
    rows = [[name, own["verdict"], str(len(own["named"]))] for name, own in controls.items()]
    print(table(["Undertrained on clean rows", "Verdict", "Rows named"], rows))
    clean = not any(own["named"] for own in controls.values())
    return 0 if clean and all(met for _, met in found) else 1


if __name__ == "__main__":
    sys.exit(main())
