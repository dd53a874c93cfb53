"""Cross-validation: a grid over C, and predictions with C chosen inside each training fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sway.events import Events
from sway.probes.linear_head.fitting import Fitter
from sway.probes.linear_head.folds import inner_folds
from sway.stats.arrays import Floats, Ints
from sway.stats.classification import log_loss, macro_f1


@dataclass(frozen=True)
class Problem:
    features: Floats
    labels: Ints
    units: Ints
    folds: Ints
    num_classes: int

    @property
    def num_folds(self) -> int:
        return int(self.folds.max()) + 1


class Scores(NamedTuple):
    """Each is [C values, folds]."""

    accuracy: Floats
    macro_f1: Floats
    log_loss: Floats

    @classmethod
    def of(cls, by_fold: Sequence[Floats]) -> "Scores":
        return cls(*np.array(by_fold).T)

    def best(self) -> int:
        """The C with the highest mean macro F1. Among equals, the better probabilities win."""
        return int(np.lexsort((self.log_loss.mean(1), -self.macro_f1.mean(1).round(12)))[0])


@dataclass(frozen=True)
class CrossValidation:
    grid: Scores
    chosen_c: list[float]
    """For each fold, the C that its training rows alone chose."""
    probabilities: Floats
    """Out of fold, at `chosen_c`."""
    at_best_c: Floats
    """Out of fold, with every fold at the grid's best C."""


def cross_validate(
    problem: Problem, c_values: Sequence[float], fitter: Fitter, events: Events
) -> CrossValidation:
    features, labels, folds = problem.features, problem.labels, problem.folds
    chosen, grid = choose_c(problem, c_values, fitter, events), []
    probabilities = np.empty((len(labels), problem.num_classes))
    at_each_c = np.empty((len(c_values), *probabilities.shape))
    with events.task("fitting heads", problem.num_folds) as advance:
        for fold, c in enumerate(chosen):
            test = folds == fold
            heads = fitter.path(features[~test], labels[~test], c_values)
            by_c = [head.probabilities(features[test], problem.num_classes) for head in heads]
            probabilities[test], at_each_c[:, test] = by_c[c_values.index(c)], by_c
            grid.append(_score(labels[test], by_c))
            advance()
    scores = Scores.of(grid)
    return CrossValidation(scores, chosen, probabilities, at_each_c[scores.best()].copy())


def out_of_fold(problem: Problem, fold_c: Sequence[float], fitter: Fitter) -> Ints:
    """Each row's predicted class, from a head with its fold's C."""
    features, predicted = problem.features, np.empty_like(problem.labels)
    for fold, c in enumerate(fold_c):
        test = problem.folds == fold
        head = fitter.fit(features[~test], problem.labels[~test], c)
        predicted[test] = head.probabilities(features[test], problem.num_classes).argmax(1)
    return predicted


def choose_c(
    problem: Problem, c_values: Sequence[float], fitter: Fitter, events: Events
) -> list[float]:
    """For each fold, the C that its training rows alone choose."""
    features, labels, folds = problem.features, problem.labels, problem.folds
    scored: dict[tuple[bytes, bytes], Floats] = {}
    # Each training set is fitted once, and scored on every set of rows that is tested against it.
    tests: dict[bytes, list[Ints]] = {}
    inner: list[list[tuple[bytes, bytes]]] = []
    for fold in range(problem.num_folds):
        parts = inner_folds(folds, problem.units, fold)
        inner.append([])
        for part in range(parts.max() + 1 if parts.max() > 0 and len(c_values) > 1 else 0):
            key, test = ((parts >= 0) & (parts != part)).tobytes(), np.flatnonzero(parts == part)
            tests.setdefault(key, []).append(test)
            inner[fold].append((key, test.tobytes()))

    with events.task("choosing C", len(tests)) as advance:
        for key, test_sets in tests.items():
            train = np.frombuffer(key, dtype=bool)
            heads = list(fitter.path(features[train], labels[train], c_values))
            for test in test_sets:
                by_c = [head.probabilities(features[test], problem.num_classes) for head in heads]
                scored[key, test.tobytes()] = _score(labels[test], by_c)
            advance()
    return [
        c_values[Scores.of([scored[s] for s in splits]).best() if splits else len(c_values) // 2]
        for splits in inner
    ]


def _score(labels: Ints, by_c: Sequence[Floats]) -> Floats:
    """[C values, the fields of Scores]."""
    scores = [
        [np.mean(p.argmax(1) == labels), macro_f1(labels, p.argmax(1)), log_loss(labels, p)]
        for p in by_c
    ]
    return np.array(scores)
