"""Several tests judged together, so that the chance of any false finding stays within alpha."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sway.probes.criteria import Comparison, Differs, Significant
from sway.runner.checks import Rng
from sway.stats.multiplicity import holm
from sway.stats.paired import paired_permutation_p

Member = Comparison | Differs | Significant
"""A `Comparison` is tested for being better, whatever its margin."""


class Significance(NamedTuple):
    p: float
    adjusted: float
    """By Holm's method."""
    significant: bool


def judge_family(family: Sequence[tuple[Member, float]], rng: Rng) -> list[Significance]:
    """Each test comes with its alpha, and draws from the generator of its name."""
    p_values = [_p_value(test, alpha / len(family), rng(test.name)) for test, alpha in family]
    return [
        Significance(p, adjusted, adjusted <= alpha)
        for (_, alpha), p, adjusted in zip(family, p_values, holm(p_values), strict=True)
    ]


def _p_value(test: Member, smallest: float, rng: np.random.Generator) -> float:
    match test:
        case Comparison():
            return test.difference.p_above_zero(rng, smallest)
        case Differs():
            return paired_permutation_p(
                test.before, test.after, test.units, rng, smallest, test.statistic, test.inflation
            )
        case Significant():
            return test.p
