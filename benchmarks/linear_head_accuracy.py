"""`linear_head` on CLINC150 and BANKING77, beside published figures, and the effect of grouping.

The probe runs with MiniLM on the training split, and its saved head is scored on the test split.
CLINC150 has out-of-scope as a class, and its accuracy is over the in-scope texts; its figure in the
docs is from `--only clinc150 --c 10`. The published figures are those papers', whose frozen
encoders have an MLP head. For grouping, the label is the domain and the group the intent, so that
the head is scored on kinds of request that it has never seen.

FOLDER holds clinc150/{data_full,domains}.json from github.com/clinc/oos-eval (Larson et al. 2019,
CC BY 3.0), and banking77/{train,test}.csv from github.com/PolyAI-LDN/task-specific-datasets
(Casanueva et al. 2020, CC BY 4.0).
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import sway

PUBLISHED = {
    "banking77": "USE+ConveRT + MLP 93.36; frozen BERT + MLP 87.19; fine-tuned BERT 93.66",
    "clinc150": "USE + MLP 93.5 (out-of-scope recall 47.4); fine-tuned BERT 96.9",
}


def banking77(folder: Path) -> list[dict]:
    rows = []
    for split in ("train", "test"):
        with (folder / "banking77" / f"{split}.csv").open(newline="", encoding="utf-8") as file:
            rows += [
                {"text": row["text"], "label": row["category"], "holdout": split == "test"}
                for row in csv.DictReader(file)
            ]
    return rows


def clinc150(folder: Path) -> list[dict]:
    """The 150 intents, with out-of-scope as one more class."""
    splits = json.loads((folder / "clinc150" / "data_full.json").read_bytes())
    return [
        {"text": text, "label": intent, "holdout": split.endswith("test")}
        for split in ("train", "oos_train", "test", "oos_test")
        for text, intent in splits[split]
    ]


def domains_grouped(folder: Path) -> list[dict]:
    """Predict the domain of an intent that was never trained on."""
    domains = json.loads((folder / "clinc150" / "domains.json").read_bytes())
    domain_of = {intent: domain for domain, intents in domains.items() for intent in intents}
    return [
        {"text": row["text"], "label": domain_of[row["label"]], "group": row["label"]}
        for row in clinc150(folder)
        if not row["holdout"] and row["label"] in domain_of
    ]


def domains_ungrouped(folder: Path) -> list[dict]:
    return [{**row, "group": None} for row in domains_grouped(folder)]


CASES = {case.__name__: case for case in (banking77, clinc150, domains_ungrouped, domains_grouped)}


@contextmanager
def suite_of(rows: list[dict], seed: int = 0, **fields: object) -> Iterator[Path]:
    """A suite file whose one probe, "head", reads these rows."""
    probe = {"name": "head", "kind": "linear_head", "data": "rows.json", **fields}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "rows.json").write_text(json.dumps(rows))
        suite = Path(scratch, "suite.yaml")
        suite.write_text(json.dumps({"defaults": {"seed": seed}, "suite": [probe]}))
        yield suite


def report(name: str, rows: list[dict], **fields: object) -> None:
    with suite_of(rows, evaluate_holdout=name in PUBLISHED, **fields) as suite:
        result = sway.run(suite)["head"]
    if result.raw is None:
        raise SystemExit(result.message)
    found, (low, high) = result.evidence, result.ci_95
    print(
        f"{name}: {result.verdict}; {found['num_examples']:,} rows, "
        f"{found['num_groups']:,} groups; "
        f"out-of-fold accuracy {found['accuracy']:.3f}, macro F1 {result.raw:.3f} "
        f"({low:.4f} to {high:.4f}), ECE {found['ece']:.3f}; best C {found['best_c']:g}; "
        f"{found['unconverged_fits']} of {found['fits']} fits unconverged"
    )
    if test := found["holdout"]:
        matrix, in_scope = np.array(test["confusion_matrix"]), np.array(test["classes"]) != "oos"
        accuracy = matrix.diagonal()[in_scope].sum() / matrix[in_scope].sum()
        line = f"  test accuracy {100 * accuracy:.1f}"
        if "oos" in test["per_class"]:
            line += f" (out-of-scope recall {100 * test['per_class']['oos']['recall']:.1f})"
        print(f"{line}; {found['holdout_overlap']} test texts also occur in training")
        print(f"  published: {PUBLISHED[name]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=CASES, action="append", help="Run only this case.")
    parser.add_argument("--c", type=float, help="Fit this C alone, which is much faster.")
    options = parser.parse_args()
    fields = {"c_values": [options.c]} if options.c else {}
    for name in options.only or CASES:
        report(name, CASES[name](options.folder), **fields)
