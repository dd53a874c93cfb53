"""The null of `linear_head`: the reported procedure, run again on shuffled labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sway.events import Events
from sway.probes.base import TooLittleData
from sway.probes.criteria import BeatsCostlyNull
from sway.probes.linear_head.evidence import Evaluation
from sway.probes.linear_head.fitting import Fitter
from sway.probes.linear_head.folds import FoldShuffler
from sway.probes.linear_head.validation import Problem, choose_c, out_of_fold
from sway.stats.classification import balanced_units, macro_f1
from sway.stats.scales import share_of

CLEAR = 10
"""Whatever C is, a head that knows nothing expects a macro F1 of at most 1/classes. Choosing C
cannot carry it this many standard errors above that, so there the choice, which is nine tenths of
a draw's work, is not made again."""


class ShuffleNull:
    def __init__(
        self, problem: Problem, found: Evaluation, c_values: Sequence[float], fitter: Fitter
    ) -> None:
        self._problem, self._found = problem, found
        self._c_values, self._fitter = c_values, fitter
        self._shuffle = FoldShuffler(problem.labels, problem.units, problem.folds)
        self._scale = share_of(int(problem.units.max()) + 1)
        self._used: Counter[float] = Counter()
        units, classes = balanced_units(problem.labels, problem.units), np.unique(problem.labels)
        real, chance = self._scale.transform(np.array([found.macro_f1, 1 / len(classes)]))
        error = max(self._scale.sd_floor, share_of(max(round(units), 1)).sd_floor)
        self.chooses_c = bool(real - chance < CLEAR * error)

    @property
    def commonest_c(self) -> float:
        return self._used.most_common(1)[0][0]

    def criterion(self, alpha: float) -> BeatsCostlyNull:
        if self._shuffle.smallest_p() > alpha:
            raise TooLittleData(
                "the labels within each fold can hardly be shuffled: add independent rows until "
                "every fold holds several classes"
            )
        return BeatsCostlyNull(
            name="label_shuffle",
            claim="predicts the true labels",
            against="shuffled ones",
            method="label_shuffle_refit",
            observed=self._found.macro_f1,
            draw=self._draw,
            scale=self._scale,
        )

    def _draw(self, rng: np.random.Generator) -> float:
        shuffled, fold_c = replace(self._problem, labels=self._shuffle(rng)), self._found.fold_c
        if self.chooses_c:
            fold_c = choose_c(shuffled, self._c_values, self._fitter, Events())
        self._used.update(fold_c)
        return macro_f1(shuffled.labels, out_of_fold(shuffled, fold_c, self._fitter))
