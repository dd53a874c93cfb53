"""The whole `linear_head` probe beside a plain scikit-learn grid of 5 C values by 5 folds.

The features are 3,000 × 384 with 10 classes: Gaussian clusters, or with FOLDER (see
linear_head_accuracy.py) MiniLM's embeddings of a fifth of CLINC150's training texts, by domain.
sway's time includes reading them from a file. The grid is timed with the default threads and
with one, since either can be the faster.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import sway
from benchmarks.linear_head_accuracy import domains_ungrouped, suite_of
from sway.cache import Cache, cache_folder
from sway.events import Events
from sway.models.embeddings import DEFAULT_ENCODER, SentenceEncoder

TARGET = 8


def clusters() -> tuple[np.ndarray, np.ndarray]:
    rng, labels = np.random.default_rng(0), np.arange(3000) % 10
    centres = 0.15 * rng.normal(size=(10, 384))
    return normalize(centres[labels] + rng.normal(size=(3000, 384))), labels


def sentences(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    rows = domains_ungrouped(folder)[::5]
    encoder = SentenceEncoder(DEFAULT_ENCODER, "auto", Cache(cache_folder(), Events()), Events())
    vectors = encoder.embed([row["text"] for row in rows])
    return vectors.astype(float), np.array([row["label"] for row in rows])


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(features: np.ndarray, labels: np.ndarray) -> None:
    c_values = {"C": [0.01, 0.1, 1, 10, 100]}
    grid = GridSearchCV(
        LogisticRegression(max_iter=1000), c_values, scoring="f1_macro", refit=False
    )
    plain = seconds(lambda: grid.fit(features, labels))
    with threadpool_limits(1):
        single = seconds(lambda: grid.fit(features, labels))
    rows = [
        {"text": f"row {i}", "label": label, "embedding": vector}
        for i, (label, vector) in enumerate(zip(labels.tolist(), features.tolist(), strict=True))
    ]
    with suite_of(rows) as suite:
        results = []
        ours = seconds(lambda: results.append(sway.run(suite)["head"]))
    (result,) = results
    print(f"{result.verdict}: macro F1 {result.raw:.3f}, {result.evidence['fits']} fits")
    print(f"sway {ours:.1f} s")
    print(f"grid {plain:.1f} s: sway takes {ours / plain:.1f}×")
    print(f"grid on one thread {single:.1f} s: sway takes {ours / single:.1f}×")
    if ours > TARGET * min(plain, single):
        raise SystemExit(f"over the target of {TARGET}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", metavar="FOLDER")
    folder = parser.parse_args().folder
    compare(*(sentences(folder) if folder else clusters()))
