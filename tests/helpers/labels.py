"""Recorded answers whose truth is known, which `match: contains` misjudges, and labels on them."""

import json
from pathlib import Path

import numpy as np

from sway.stats.label_sample import labelling_order

from helpers import harness

STYLES = {  # by what people and the judge say
    (True, True): "It is gold{n}x, {who} thinks.",
    (True, False): "It is the golden one of {n}, {who} thinks.",
    (False, True): "It is gold{n}x and tin, {who} thinks.",
    (False, False): "It is tin{n}, {who} thinks.",
}


def answers(count, accuracy, harsh=0.0, kind=0.0, who="Ann", seed=0):
    """The judge rejects the share `harsh` of the right answers, and accepts `kind` of the wrong."""
    rng = np.random.default_rng([seed, *who.encode()])
    right = rng.permutation(count) < accuracy * count
    judged = right ^ (rng.random(count) < np.where(right, harsh, kind))
    return [STYLES[right[n], judged[n]].format(n=n, who=who) for n in range(count)]


def is_right(answer):
    return " tin" not in answer


def accuracy(texts):
    return np.mean([is_right(text) for text in texts])


def items(ours, theirs=None, **columns):
    return [
        {"id": f"q{n}", "prompt": f"What is {n}?", "references": [f"gold{n}x"], "output": ours[n]}
        | ({"base_output": theirs[n]} if theirs else {})
        | {name: values[n] for name, values in columns.items()}
        for n in range(len(ours))
    ]


def on(rows, *sides, **more):
    """Labels on each side's answers to those items."""
    return [
        {"id": f"q{n}", "output": side[n], "right": is_right(side[n]), **more}
        for n in rows
        for side in sides
    ]


def drawn(count, of, seed=0):
    return np.random.default_rng(seed).permutation(of)[:count].tolist()


def paged(count, of):
    """The items that the page asks about first."""
    return labelling_order([f"q{n}" for n in range(of)])[:count].tolist()


def save(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run(folder, target, *files, **fields):
    """The report of one `task_accuracy`. A file is a path, or its rows."""
    paths = [
        save(Path(folder, f"labels{n}.jsonl"), own) if isinstance(own, list) else own
        for n, own in enumerate(files)
    ]
    target = save(Path(folder, "items.jsonl"), target)
    probe = {"kind": "task_accuracy", "target": target, "match": "contains", **fields}
    return harness.run(folder, probe | ({"human_labels": paths} if paths else {}))
