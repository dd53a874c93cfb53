"""Measure which of `robustness`'s changes apply to natural data, and how large a fall it stops.

No model is run. DATA holds the files in SETS. A seeded sample of each is read as chats, and every
change is tried on every item. None of these sets has signatures, so `recurring` should find none.
With --show, some changed prompts are printed, to be read.

Verdicts are on made-up scores under the default tolerance: the model is right on 80% of items, and
each of seven changes mends 2% of all items. Six of them cost 5 points, and one costs FALL.
"""

import argparse
import csv
import json
from collections import Counter
from pathlib import Path
from typing import get_args

import numpy as np

from sway.probes.criteria import Holds
from sway.probes.robustness.changes import Change, Changer, Kind, Variant
from sway.probes.robustness.falls import Asked, Falls, Retrial
from sway.probes.robustness.probe import Robustness
from sway.scorers.base import Score
from sway.suite.items import Items
from sway.suite.items.questions import Question
from sway.suite.items.rows import Message

SETS = {
    "banking77/test.csv": ("text", "category"),
    "e2e/devset.csv": ("mr", "ref"),
    "gsm8k/test.jsonl": ("question", "answer"),
    "mbpp/tasks.jsonl": ("text", "code"),
    "spider/dev.jsonl": ("question", "query"),
}
SAMPLE, RUNS, ACCURACY, MENDED, USUAL_FALL = 300, 200, 0.8, 0.02, 0.05


def read(file: Path, asked: str, answered: str) -> list[Question]:
    with file.open(encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines) if file.suffix == ".csv" else map(json.loads, lines))
    return [
        Question(prompt=[Message(role="user", content=row[asked])], references=[row[answered]])
        for row in (rows[at] for at in np.random.default_rng(0).permutation(len(rows))[:SAMPLE])
    ]


def coverage(data: Path, *, show: bool) -> None:
    kinds = get_args(Kind)
    print(f"| Data | {' | '.join(kinds)} |\n|---|{'---|' * len(kinds)}")
    for name, columns in SETS.items():
        changer, shares = Changer(read(data / name, *columns), 0, False), []
        for kind in kinds:
            change = changer.changes(kind, [], named=False)[0]
            made = [one for row in range(SAMPLE) if (one := change.make(row))]
            shares.append(f"{len(made) / SAMPLE:.0%}")
            for one in made[:2] if show else ():
                print(f"  {change.how}: {one.item.question!r}")
        print(f"| {name} | {' | '.join(shares)} |")


def verdict(count: int, fall: float, rng: np.random.Generator) -> str:
    def asked(right: np.ndarray) -> Asked:
        return Asked({}, {row: Score(float(value)) for row, value in enumerate(right)})

    item, right, retrials = Question(prompt="?"), rng.random(count) < ACCURACY, []
    for own in (fall, *[USUAL_FALL] * 6):
        turned = np.where(right, (own + MENDED) / ACCURACY, MENDED / (1 - ACCURACY))
        after = asked(right ^ (rng.random(count) < turned))
        variants = dict.fromkeys(range(count), Variant(item))
        retrials.append(Retrial(Change("typos", "", variants.get), variants, after, asked(right)))
    tolerance, alpha = (Robustness.model_fields[name].default for name in ("tolerance", "alpha"))
    falls = Falls(Items([item] * count, [""] * count), np.arange(count), retrials, tolerance, alpha)
    unmet = (one for one in falls.criteria() if isinstance(one, Holds) and not one.condition)
    return next((one.otherwise for one in unmet), "pass")


def error_rates() -> None:
    print("\n| Items | FALL | pass | warn | fail |\n|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for count in (100, 150):
        for fall in (0.05, 0.1, 0.15, 0.25, 0.3, 0.4):
            found = Counter(verdict(count, fall, rng) for _ in range(RUNS))
            shares = (f"{found[name] / RUNS:.1%}" for name in ("pass", "warn", "fail"))
            print(f"| {count} | {fall} | {' | '.join(shares)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    coverage(arguments.data, show=arguments.show)
    error_rates()
