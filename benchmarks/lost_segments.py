"""How often the tests of topics and labels stop a sound model, and how often they find a lost one.

DATA holds clinc150/data_full.json, and banking77/train.csv and test.csv. Each intent is a topic.

The models are linear classifiers on TF-IDF. Sound ones differ in their seed, which picks nine
tenths of the training rows and their order. A damaged one also never sees one intent, picked by its
seed. Each model is set against every other sound one, at the defaults of `task_accuracy`: on the
whole test set, and on seeded samples of 10 items for each intent. The trials share their models,
so they are not independent.
"""

import argparse
import csv
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier

from sway.probes.base import USUAL_TOLERANCE
from sway.probes.criteria import NoLabelMissed, NoTopicWorse
from sway.runner.segments import missed_labels, worse_topics
from sway.stats.segments import rows_by_name

SOUND, DAMAGED, SAMPLES, FEW, ALPHA = 5, 4, 5, 10, 0.01
Rows = list[list[str]]


def data_sets(folder: Path) -> Iterator[tuple[str, Rows, Rows]]:
    def banking(split: str) -> Rows:
        with (folder / "banking77" / f"{split}.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))[1:]

    clinc = json.loads((folder / "clinc150" / "data_full.json").read_bytes())
    yield "CLINC150", clinc["train"], clinc["test"]
    yield "BANKING77", banking("train"), banking("test")


def models(train: Rows, test: Rows) -> Iterator[tuple[str | None, list[str]]]:
    """The intent that each never saw, if any, and its answers."""
    texts, labels = np.transpose(train)
    words = TfidfVectorizer().fit(texts)
    seen, unseen = words.transform(texts), words.transform([text for text, _ in test])
    for seed in range(SOUND + DAMAGED):
        rng = np.random.default_rng(seed)
        lost = str(rng.choice(np.unique(labels))) if seed >= SOUND else None
        rows = (rng.random(len(labels)) < 0.9) & (labels != lost)
        model = SGDClassifier(max_iter=5, tol=None, random_state=seed).fit(seen[rows], labels[rows])
        yield lost, model.predict(unseen).tolist()


def measure(name: str, train: Rows, test: Rows) -> None:
    labels, fitted = np.array([label for _, label in test]), list(models(train, test))
    right = [(labels == answers) * 1.0 for _, answers in fitted]
    rng, intents = np.random.default_rng(0), rows_by_name(labels.tolist()).values()
    few = [
        np.concatenate([rng.choice(own, FEW, replace=False) for own in intents])
        for _ in range(SAMPLES)
    ]
    print(f"{name}: sound models get {np.mean(right[:SOUND]):.1%} right")
    for size, samples in (("all items", [np.arange(len(test))]), (f"{FEW} an intent", few)):
        hits, trials = Counter[str](), Counter[str]()
        for rows in samples:
            names, units = labels[rows].tolist(), np.arange(len(rows))
            for index, (lost, answers) in enumerate(fitted):
                outcome, after = (
                    "finds the lost one" if lost else "stops a sound model",
                    right[index][rows],
                )
                said = [answers[row] for row in rows]
                alone = NoLabelMissed(labels=names, answers=said, right=after, units=units)
                found = [("labels", missed_labels(alone, ALPHA))]
                for base in set(range(SOUND)) - {index}:
                    paired = NoTopicWorse(
                        topics=names,
                        units=units,
                        before=right[base][rows],
                        after=after,
                        margin=USUAL_TOLERANCE,
                    )
                    found.append(("topics", [one.message for one in worse_topics(paired, ALPHA)]))
                for check, messages in found:
                    trials[f"{check} {outcome}"] += 1
                    hits[f"{check} {outcome}"] += any(
                        not lost or f'"{lost}"' in m for m in messages
                    )
        for key in sorted(trials):
            print(f"  {size}: {key} in {hits[key]} of {trials[key]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    for data_set in data_sets(parser.parse_args().data):
        measure(*data_set)
