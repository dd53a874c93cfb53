"""Measure how often intervals from 100 labels hold people's figure on EVOUNA, and their widths.

DATA holds evouna/nq.jsonl: 350 questions, answered by five systems and labelled by people. The
judge is `match: contains`. Each draw labels 100 random questions, for both systems of a pair.

"These items" gives the probe's own code those labels as a plain file's rows, so it must also tell
that they are a sample. People's figure is that on all 350. Since an interval is for questions like
these, and not for these alone, it should hold that figure more often than 95% of the time.
"New items" is the stricter test: each draw first takes 350 questions with replacement.

If ppi-python is installed (it is no dependency of sway's), its intervals are measured too.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from sway.probes.generation.transcript import ScoredTranscript, Transcript
from sway.probes.labels.accuracy import LabelledAccuracy
from sway.probes.labels.placing import Placement
from sway.scorers.base import Score
from sway.scorers.reading.answer import Answer
from sway.scorers.scoring import Scoring, values_of
from sway.stats.arrays import Bools, Floats
from sway.stats.ppi import corrected_mean
from sway.stats.shares import net_share_limits, share_limits
from sway.suite.context import LoadContext
from sway.suite.items import Items, load_items
from sway.suite.items.human_labels import HumanLabel
from sway.suite.items.questions import Question

TAIL = 0.025
Interval = tuple[float, float]


class System:
    def __init__(self, rows: list[dict[str, Any]], items: Items[Question]) -> None:
        scorer = Scoring.of(items, "contains").scorer
        self.answers = [Answer(row["answer"], row["answer"], "stop", False) for row in rows]
        samples = [i.answered(a.text) for i, a in zip(scorer.items, self.answers, strict=True)]
        self.scores: list[Score] = list(scorer.score_batch(samples))
        self.judged = values_of(self.scores)
        self.people = np.array([row["correct"] for row in rows], float)
        self.labels = [
            HumanLabel("labels", "", name, None, None, (answer.text,), right, None, False)
            for name, answer, right in zip(items.ids, self.answers, self.people, strict=True)
        ]


def load(data: Path) -> tuple[Items[Question], list[System]]:
    by_system = defaultdict(list)
    for line in (data / "evouna/nq.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        by_system[row["system"]].append(row)
    asked = [
        {"id": row["id"], "prompt": row["question"], "references": row["references"]}
        for row in next(iter(by_system.values()))
    ]
    assert all([row["id"] for row in own] == [q["id"] for q in asked] for own in by_system.values())
    items = load_items(asked, Question, LoadContext())
    return items, [System(rows, items) for rows in by_system.values()]


def by_the_probe(
    items: Items[Question], ours: System, theirs: System, sampled: Bools
) -> tuple[Interval, Interval, bool]:
    """For the first system and for the difference, and whether the labels counted as a sample."""
    written = Transcript(items, ours.answers, theirs.answers)
    scored = ScoredTranscript(written, ours.scores, theirs.scores, False, [False] * len(items))
    labels = [own.labels[row] for own in (ours, theirs) for row in np.flatnonzero(sampled)]
    judged, units = [ours.judged, theirs.judged], np.arange(len(items))
    placement = Placement(
        labels, written, judged, units, str, lambda old: np.full(len(old), np.nan)
    )
    found = LabelledAccuracy(scored, placement, "judge", True)
    assert found.ft.estimate
    assert found.gain_estimate
    return found.ft.estimate.limits(TAIL), found.gain_estimate.limits(TAIL), found.decide


def rivals(
    people: Floats, judged: Floats, sampled: Bools, is_difference: bool
) -> Iterator[tuple[str, Interval]]:
    """With no labels or no judge, these are the limits that sway gives any share."""

    def usual(values: Floats) -> Interval:
        if is_difference:
            return net_share_limits(values, len(values), TAIL)
        return share_limits(values.mean(), len(values), TAIL)

    yield "the judge alone", usual(np.nan_to_num(judged))
    yield "the labels alone", usual(people[sampled])
    if find_spec("ppi_py"):
        from ppi_py import ppi_mean_ci

        guess = np.nan_to_num(judged, nan=0.5)
        low, high = ppi_mean_ci(people[sampled], guess[sampled], guess[~sampled], alpha=2 * TAIL)
        yield "ppi-python", (low[0], high[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--draws", type=int, default=200, help="For each of the ten pairs.")
    arguments = parser.parse_args()
    items, systems = load(arguments.data)
    rng, count, taken = np.random.default_rng(0), len(items), []
    found: dict[tuple[str, str, str], list[tuple[int, float, float, float]]] = defaultdict(list)
    for number, pair in enumerate(combinations(systems, 2)):
        for draw in range(arguments.draws):
            ours, theirs = pair if draw % 2 else pair[::-1]
            sampled, fresh = (
                rng.permutation(count) < arguments.labels,
                rng.integers(count, size=count),
            )
            one, difference, is_sample = by_the_probe(items, ours, theirs, sampled)
            taken.append(is_sample)
            for what, case, own, people, judged in (
                ("one model", systems.index(ours), one, ours.people, ours.judged),
                (
                    "difference",
                    number,
                    difference,
                    ours.people - theirs.people,
                    ours.judged - theirs.judged,
                ),
            ):
                is_difference = what == "difference"
                again = corrected_mean(
                    np.nan_to_num(judged[fresh]),
                    people[fresh],
                    sampled,
                    np.zeros(count, bool),
                    np.arange(count),
                    (-1 if is_difference else 0, 1),
                )
                for mode, rows, both in (
                    ("these items", np.arange(count), own),
                    ("new items", fresh, again.limits(TAIL)),
                ):
                    others = rivals(people[rows], judged[rows], sampled, is_difference)
                    for method, limits in (("sway", both), *others):
                        found[mode, what, method].append((case, *limits, people.mean()))
    print(
        "| Drawn from | For | By | Holds people's figure | At worst | Mean width |\n"
        + "|---" * 6
        + "|"
    )
    for key in sorted(found):
        cases, low, high, truth = np.transpose(found[key])
        held = (low <= truth) & (truth <= high)
        worst = min(held[cases == case].mean() for case in set(cases))
        print(
            f"| {' | '.join(key)} | {held.mean():.1%} | {worst:.1%} | {np.mean(high - low):.3f} |"
        )
    print(f"{np.mean(taken):.1%} of {len(taken):,} draws were taken for a random sample.")


if __name__ == "__main__":
    main()
