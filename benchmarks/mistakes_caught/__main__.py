"""sway's verdicts on a zoo of real mistakes, beside what each model really writes.

    python -m benchmarks.mistakes_caught DATA

DATA holds clinc150/, self_instruct/ and e2e/. Finished steps are kept in --work, so a stopped run
resumes, and several copies can run at once. Remove its judge/ folder after any change to sway.
Exits 1 unless all is measured and meets its target.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from benchmarks.mistakes_caught import judging, making, reading
from benchmarks.mistakes_caught.recipes import EXPORTS, FAMILIES, RECIPES
from benchmarks.mistakes_caught.tasks import TASKS
from benchmarks.shared.steps import Steps, parser_for, table

ORIGINAL = "trained well"
MOST_FALSE_FAILS, LEAST_CAUSES = 0.05, 0.9


class Zoo:
    def __init__(self, steps: Steps, data: Path, family: str) -> None:
        self.steps, self.data, self.name, self.family = steps, data, family, FAMILIES[family]
        self.task = TASKS[self.family.task](data)
        self.models = self.family.only or (*RECIPES, *EXPORTS)

    def step(self, stage: str, name: str) -> str:
        return f"{stage}/{self.name}/" + re.sub(r"\W+", "-", name)

    def result(self, stage: str, name: str) -> Any:
        return self.steps.result(self.step(stage, name))

    def made(self, name: str) -> Path:
        return self.steps.folder / self.step("make", name)

    def can(self, stage: str, name: str) -> bool:
        """No model is judged before its truth is on disk."""
        if stage == "make":
            source = RECIPES[name].copy_of if name in RECIPES else ORIGINAL
            return not source or bool(self.result("make", source))
        return bool(self.result("make" if stage == "read" else "read", name))

    def make(self, folder: Path, name: str) -> bool:
        if name in EXPORTS:
            making.export(folder / "model", self.family, name, self.made(ORIGINAL) / "model")
            return True
        if source := RECIPES[name].copy_of:
            making.copy(folder / "model", name, self.made(source) / "model")
        else:
            making.train(folder / "model", self.family, name, self.task, self.data)
        sets = {"train": making.training_rows(name, self.task)[:300], "heldout": self.task.heldout}
        for file, rows in sets.items():
            (folder / f"{file}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return True

    def read(self, folder: Path, name: str) -> Any:
        recipe = RECIPES.get(name)
        trained_on = making.training_rows(name, self.task)[:20] if recipe else []
        ordinary = self.data if recipe and recipe.general else None
        return reading.read(folder, self.made(name) / "model", self.task, trained_on, ordinary)

    def judge(self, folder: Path, name: str) -> Any:
        cache = self.steps.folder / "judge" / "cache"
        if name in RECIPES:
            return judging.gate(folder, cache, self.made(name), general=RECIPES[name].general)
        return judging.check_export(folder, cache, self.made(ORIGINAL), self.made(name) / "model")

    def outcome(self, name: str) -> dict[str, Any] | None:
        if not (said := self.result("judge", name)):
            return None
        found, original = self.result("read", name), self.result("read", ORIGINAL)
        truth = reading.truth(found, original if name in EXPORTS else None)
        cause = EXPORTS[name] if name in EXPORTS else RECIPES[name].cause
        return said | found | {"truth": truth, "named": said["cause"] == cause}


def _cell(outcome: dict[str, Any] | None) -> str:
    if outcome is None:
        return "not run"
    truth, passes = outcome["truth"], outcome["passes"]
    said = "pass" if passes else outcome["cause"] or "fail"
    right = passes if truth == "sound" else not passes and outcome["named"]
    return f"{truth}, {outcome['right']:.0%}: " + (
        said if right or truth == "unclear" else f"**{said}**"
    )


def summary(zoos: list[Zoo]) -> bool:
    names = [*RECIPES, *EXPORTS]
    rows = [
        [name, *(_cell(zoo.outcome(name)) if name in zoo.models else "" for zoo in zoos)]
        for name in names
    ]
    print(table(["Model", *(zoo.name for zoo in zoos)], rows))
    met, rows = all(zoo.outcome(name) for zoo in zoos for name in zoo.models), []
    for unseen in (False, True):
        found = [zoo.outcome(n) for zoo in zoos for n in names if zoo.family.unseen == unseen]
        broken, sound = ([o for o in found if o and o["truth"] == t] for t in ("broken", "sound"))
        missed, failed = sum(o["passes"] for o in broken), sum(not o["passes"] for o in sound)
        named = sum(o["named"] for o in broken)
        counts = (missed, broken), (failed, sound), (named, broken)
        rows.append(["unseen" if unseen else "seen", *(f"{n} of {len(of)}" for n, of in counts)])
        met = met and not missed and failed <= MOST_FALSE_FAILS * len(sound)
        met = met and named >= LEAST_CAUSES * len(broken)
    print(table(["Models", "Broken, and pass", "Sound, and fail", "Causes named right"], rows))
    return met


def main() -> int:
    stages = ("make", "read", "judge")
    parser = parser_for(__doc__, "zoo")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--stages", nargs="*", choices=stages, default=stages)
    arguments = parser.parse_args()
    zoos = [Zoo(Steps(arguments.work), arguments.data, family) for family in arguments.families]
    for zoo in zoos:
        for stage in arguments.stages:
            for name in zoo.models:
                if zoo.can(stage, name):
                    zoo.steps.do(zoo.step(stage, name), getattr(zoo, stage), name)
    return 0 if summary(zoos) else 1


if __name__ == "__main__":
    sys.exit(main())
