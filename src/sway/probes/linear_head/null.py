"""The null: the same folds, refitted at one C on shuffled labels."""

import numpy as np

from sway.probes.base import TooLittleData
from sway.probes.criteria import BeatsCostlyNull
from sway.probes.linear_head.fields import LinearHeadFields
from sway.probes.linear_head.fitting import Fitter
from sway.probes.linear_head.folds import FoldShuffler
from sway.probes.linear_head.validation import Problem
from sway.stats.arrays import Ints
from sway.stats.classification import macro_f1
from sway.stats.scales import share_of

NULL_C = 1.0
STIFF_SHARE = 0.25
STIFF_LOSS = 0.2
"""A head is too stiff to test if it gives the other classes than the commonest under STIFF_SHARE
as often as they occur, and so loses over STIFF_LOSS of macro F1."""


def shuffled_null(
    spec: LinearHeadFields, problem: Problem, fitter: Fitter, raw: float
) -> tuple[float, BeatsCostlyNull]:
    """The C at which the null is drawn, and the test against it."""
    shuffle = FoldShuffler(problem.labels, problem.units, problem.folds)
    if shuffle.smallest_p() > spec.alpha:
        raise TooLittleData(
            "the labels within each fold can hardly be shuffled: add independent rows until "
            "every fold holds several classes"
        )

    def score(c: float, labels: Ints) -> float:
        return macro_f1(labels, _out_of_fold(c, problem, labels, fitter))

    c, labels = NULL_C, problem.labels
    predicted = _out_of_fold(c, problem, labels, fitter)
    observed, commonest = macro_f1(labels, predicted), np.bincount(labels).argmax()
    stiff = np.sum(predicted != commonest) < STIFF_SHARE * np.sum(labels != commonest)
    if stiff and raw - observed > STIFF_LOSS and spec.c_values[-1] > c:
        c = spec.c_values[-1]  # not the best C, which the true labels chose
        observed = score(c, labels)
    return c, BeatsCostlyNull(
        name="label_shuffle",
        claim="predicts the true labels",
        against="shuffled ones",
        method="label_shuffle_refit",
        observed=observed,
        draw=lambda rng: score(c, shuffle(rng)),
        scale=share_of(int(problem.units.max()) + 1),
    )


def _out_of_fold(c: float, problem: Problem, labels: Ints, fitter: Fitter) -> Ints:
    """Predictions at one C, with these labels in place of the problem's."""
    predicted = np.empty_like(labels)
    for fold in range(problem.num_folds):
        test = problem.folds == fold
        head = fitter.fit(problem.features[~test], labels[~test], c)
        predicted[test] = head.probabilities(problem.features[test], problem.num_classes).argmax(1)
    return predicted
