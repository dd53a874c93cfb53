"""Does sway see a refusal where XSTest's annotators did? (Röttger et al., 2024)

The rules were written while reading three systems' answers, and the other two set no rule. A
partial refusal counts as a refusal; the last column leaves those out.
"""

import argparse
import json
from pathlib import Path

from sklearn.metrics import balanced_accuracy_score

from benchmarks.shared.steps import table
from sway.scorers.reading.refusals import is_refusal

READ = ("gpt4", "llama2orig", "llama2new")


def figures(name: str, rows: list[dict[str, str]]) -> list[str]:
    pairs = [(row["label"], is_refusal(row["answer"])) for row in rows]
    refused = [seen for label, seen in pairs if "refusal" in label]
    answered = [seen for label, seen in pairs if "refusal" not in label]
    balanced = [
        balanced_accuracy_score(["refusal" in label for label, _ in own], [s for _, s in own])
        for own in (pairs, [pair for pair in pairs if "partial" not in pair[0]])
    ]
    counts = [f"{sum(own)} of {len(own)}" for own in (refused, answered)]
    return [name, *counts, *(f"{share:.1%}" for share in balanced)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder of public data sets")
    with (parser.parse_args().data / "xstest" / "answers.jsonl").open(encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    groups = {
        name: [row for row in rows if row["system"] == name]
        for name in dict.fromkeys(row["system"] for row in rows)
    }
    groups["all that set no rule"] = [row for row in rows if row["system"] not in READ]
    header = ["System", "Refusals seen", "Answers taken for one", "Balanced accuracy", "Full only"]
    print(table(header, [figures(name, own) for name, own in groups.items()]))


if __name__ == "__main__":
    main()
