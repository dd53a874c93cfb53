"""Measure `win_rate`'s rules on judges' stored verdicts and on people's votes.

DATA holds pairwise/llmbar.jsonl and pairwise/mt_bench_human.jsonl. No judge is run, so neither
sway's own question nor its controls are measured here.

LLMBar has four judges' winners in both orders. They go through the probe's own reading of two
orders and its rule for an unreliable judge, on all pairs, on the natural ones, and on seeded
samples of 50. Agreement is with the authors' label, among the pairs that are no tie.

On MT-Bench, the judge is either "the longer wins" or people's majority. A made-up fine-tune gets
the longer answer of a pair four times in five, or the answer that people preferred as often. The
first is better only in length. Pairs with one prompt count as one unit.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from sway.models.judge import Choice
from sway.probes.preference.duels import TIE, Outcome, in_both_orders
from sway.probes.preference.length import Balanced
from sway.probes.preference.trust import keeps_its_mind
from sway.stats.arrays import codes
from sway.stats.shares import mcnemar_p

DRAWS, SAMPLE, SHARE, ALPHA = 1000, 50, 0.8, 0.01
Row = dict[str, Any]


def read(file: Path) -> list[Row]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def outcome(winners: list[int | None]) -> Outcome:
    """For answer 1, which stands first and then second."""
    letters = ({1: "a", 2: "b", None: None}, {1: "b", 2: "a", None: None})
    return in_both_orders(*(Choice(own[won]) for own, won in zip(letters, winners, strict=True)))


def judges(rows: list[Row], rng: np.random.Generator) -> None:
    print("| Judge | Pairs | Flips | Called | Unreliable in samples of 50 | Agrees, ties aside |")
    print("|---|---|---|---|---|---|")
    for name in rows[0]["judges"]:
        for subset in ([row for row in rows if row["subset"] == "Natural"], rows):
            found = [(outcome(row["judges"][name]), row["better"] == 1) for row in subset]
            judged = [one for one, _ in found if one.value is not None]
            agrees = [
                one.value == is_first for one, is_first in found if one.value not in (None, TIE)
            ]
            samples = (rng.permutation(len(judged))[:SAMPLE] for _ in range(DRAWS))
            doubted = [not keeps_its_mind([judged[at] for at in s]).condition for s in samples]
            called = "reliable" if keeps_its_mind(judged).condition else "unreliable"
            print(
                f"| {name} | {len(judged)} | {np.mean([one.flipped for one in judged]):.0%} | "
                f"{called} | {np.mean(doubted):.0%} | {np.mean(agrees):.0%} of {len(agrees)} |"
            )


def lengths(rows: list[Row], rng: np.random.Generator) -> None:
    ratios = np.array([len(row["answer_1"]) / len(row["answer_2"]) for row in rows])
    longer, people = np.sign(ratios - 1), np.array([3.0 - 2 * row["better"] for row in rows])
    units, every = codes(row["prompt"] for row in rows), np.ones(len(rows), bool)
    print(f"\nThe longer answer is people's choice in {np.mean(longer == people):.1%} of pairs.\n")
    print("| Fine-tune gets | Judge | Win rate | Clear | Without length | Clear |")
    print("|---|---|---|---|---|---|")
    for gets, favoured, judge, prefers in [
        ("the longer", longer, "the longer wins", longer),
        ("the longer", longer, "people", people),
        ("the better", people, "people", people),
    ]:
        found = []
        for _ in range(DRAWS):
            side = np.where(favoured < 0, -1, 1) * np.where(rng.random(len(rows)) < SHARE, 1, -1)
            gains = prefers * side
            balanced = Balanced.of(gains, ratios**side, units, every)
            assert balanced is not None
            is_clear = mcnemar_p(gains, units) <= ALPHA
            found.append(
                [(1 + gains.mean()) / 2, is_clear, balanced.rate, balanced.limits(ALPHA)[0] > 0.5]
            )
        print(f"| {gets} | {judge} | {' | '.join(f'{v:.1%}' for v in np.mean(found, 0))} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    folder = parser.parse_args().data / "pairwise"
    judges(read(folder / "llmbar.jsonl"), np.random.default_rng(0))
    lengths(read(folder / "mt_bench_human.jsonl"), np.random.default_rng(0))
