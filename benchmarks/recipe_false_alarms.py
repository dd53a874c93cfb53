"""How often `sway compare` calls a recipe different from itself, trained with other seeds.

The recipe is trained on Pythia with eight seeds, for ten steps each, and the seeds are divided in
every possible way. Any difference in `task_accuracy` or `target_lift` is then luck. The comparisons
share their seeds, so they are not independent.

DATA holds clinc150/. Exits 1 if over 5% of the comparisons with four seeds a side are alarms.
"""

import sys
from itertools import combinations
from pathlib import Path

from benchmarks.shared import chat_training
from benchmarks.shared.steps import Steps, parser_for, table
from sway import Report
from sway.compare.recipes import compare_recipes
from sway.compare.reports import compare

SEEDS, SEED_STEPS = 8, 10


def train(steps: Steps, data: Path) -> None:
    def seed(folder: Path, number: int) -> bool:
        chat_training.train(folder / "adapter", "classifier", data, number, SEED_STEPS)
        rows = chat_training.intents(data, "test", 10)
        probes = {"task_accuracy": {"target": rows}, "target_lift": {"target": rows}}
        steps.run(folder, folder / "adapter", {"null_adapter": {"enabled": False}, **probes}).save(
            folder / "report.json"
        )
        return True

    for number in range(SEEDS):
        steps.do(f"seeds/{number}", seed, number)


def recipes(steps: Steps) -> bool:
    """One recipe against itself, in every way that its seeds can be divided."""
    seeds = [Report.load(steps.folder / f"seeds/{n}/report.json") for n in range(SEEDS)]
    rows = []
    for size in (1, 3, 4):
        alarms = []
        for one in combinations(range(SEEDS), size):
            rest = [n for n in range(one[0] + 1, SEEDS) if n not in one]
            for other in combinations(rest, size):
                sides = [seeds[n] for n in one], [seeds[n] for n in other]
                found = (
                    compare_recipes(*sides, ("", ""))
                    if size > 1
                    else compare(sides[0][0], sides[1][0])
                )
                alarms.append(any(p.status in ("regression", "improvement") for p in found.probes))
        rows.append([str(size), f"{sum(alarms)} of {len(alarms)}"])
    print(table(["Seeds a side", "Called different"], rows))
    return sum(alarms) <= 0.05 * len(alarms)


def main() -> int:
    arguments = parser_for(__doc__, "generation").parse_args()
    steps = Steps(arguments.work)
    train(steps, arguments.data)
    return 0 if recipes(steps) else 1


if __name__ == "__main__":
    sys.exit(main())
