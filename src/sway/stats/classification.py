"""Scores of a classifier. Labels and predictions are class indices.

`macro_f1` and `log_loss` give scikit-learn's numbers 100 times faster, for grids and resampling.
"""

import math
from typing import NamedTuple

import numpy as np

from sway.stats.arrays import Floats, Ints, group_means
from sway.stats.intervals import mean_interval

CONFIDENCE_BINS = 10


def _f1_by_class(labels: Ints, predicted: Ints) -> tuple[Floats, Ints]:
    """And how often each class occurs, among the labels and the predictions together."""
    seen = np.bincount(np.concatenate([labels, predicted]))
    hits = np.bincount(labels[labels == predicted], minlength=len(seen))
    return 2 * hits / np.maximum(seen, 1), seen


def macro_f1(labels: Ints, predicted: Ints) -> float:
    """The mean F1 of the classes that occur among the labels or the predictions."""
    f1, seen = _f1_by_class(labels, predicted)
    return float(f1[seen > 0].mean())


def log_loss(labels: Ints, probabilities: Floats) -> float:
    """In nats. A probability of zero costs 36, the log of double precision."""
    given = probabilities[np.arange(len(labels)), labels]
    return float(-np.log(np.maximum(given, np.finfo(np.float64).eps)).mean())


class Reliability(NamedTuple):
    """The bins of top confidence that hold any row."""

    bins: Ints
    counts: Ints
    confidence: Floats
    accuracy: Floats

    @property
    def ece(self) -> float:
        return float(np.average(np.abs(self.accuracy - self.confidence), weights=self.counts))


def reliability(labels: Ints, probabilities: Floats) -> Reliability:
    """Ten equal bins, each closed on the right."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    edges = np.arange(1, CONFIDENCE_BINS) / CONFIDENCE_BINS
    placed = np.searchsorted(edges, confidence, side="left")
    bins, index, counts = np.unique(placed, return_inverse=True, return_counts=True)
    return Reliability(bins, counts, group_means(confidence, index), group_means(right, index))


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p. On the rows where two classifiers differ, it is McNemar's test."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def macro_f1_interval(
    labels: Ints, predicted: Ints, units: Ints, rng: np.random.Generator, *, out_of_fold: bool
) -> tuple[float, float] | None:
    """A 95% interval for macro F1; None where it could not be trusted.

    Each row's influence on macro F1 is bootstrapped by whole units. That sees no spread in a
    class that happens to be all right or all wrong, so the interval is at least as wide as
    Wilson's for a share of as many units, with rare classes counting as they do in macro F1.

    Out of fold, any two units train each other's classifier, so their errors are correlated.
    For a learner that mostly fits noise, that doubles the variance, which is allowed for.
    """
    from scipy.special import ndtri

    (f1, seen), value = _f1_by_class(labels, predicted), macro_f1(labels, predicted)
    weight = len(labels) / np.maximum(seen, 1) / np.count_nonzero(seen)
    right = labels == predicted
    influence = sum(weight[side] * (right - f1[side]) for side in (labels, predicted))
    inflation = 2 if out_of_fold else 1
    values = value + math.sqrt(inflation) * np.asarray(influence)
    bootstrap = mean_interval(values, units, rng, within=(0, 1))
    if bootstrap is None:
        return None
    count = min(balanced_units(labels, units), len(np.unique(units)))
    pull = inflation * float(ndtri(0.975)) ** 2 / count
    centre = (value + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(bootstrap[0], centre - reach)), min(1.0, max(bootstrap[1], centre + reach))


def balanced_units(labels: Ints, units: Ints) -> float:
    """What the units are worth to a mean over classes, which weighs the rare ones up."""
    per_class = np.unique(np.unique(np.c_[labels, units], axis=0)[:, 0], return_counts=True)[1]
    return len(per_class) ** 2 / float((1 / per_class).sum())
