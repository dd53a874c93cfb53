"""How much of a fine-tune's effect on log-probabilities an export still has."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sway.probes.criteria import Bias, Near
from sway.results.text import number
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import mean_limits

NO_EFFECT = 1e-3
"""Nats a token, as a root mean square. A smaller effect is lost in any model's arithmetic."""
_BIAS_PER_RESIDUAL = 0.5
_LARGEST_RESIDUAL = 1.0
"""The rule for an export with no exported base. docs/benchmarks.md has the measurements."""


@dataclass(frozen=True)
class LogProbs:
    """Of the same tokens, item by item."""

    base: Sequence[Floats]
    ft: Sequence[Floats]
    export: Sequence[Floats]
    exported_base: Sequence[Floats] | None


@dataclass(frozen=True)
class Survival:
    """With d = fine-tune − base and e = export − base, the share is ⟨e, d⟩ / ⟨d, d⟩."""

    log_probs: LogProbs
    units: Ints

    @cached_property
    def d(self) -> Floats:
        return _flat(self.log_probs.ft) - _flat(self.log_probs.base)

    @cached_property
    def e(self) -> Floats:
        return _flat(self.log_probs.export) - _flat(
            self.log_probs.exported_base or self.log_probs.base
        )

    @property
    def effect(self) -> float:
        return _size(self.d)

    @property
    def error(self) -> float:
        return _size(self.e - self.d)

    @property
    def base_noise(self) -> float | None:
        """What exporting alone does to the base."""
        under = self.log_probs.exported_base
        return _size(_flat(under) - _flat(self.log_probs.base)) if under else None

    @property
    def exported_base_is_tuned(self) -> bool:
        under, noise = self.log_probs.exported_base, self.base_noise or 0
        return bool(under and _size(_flat(under) - _flat(self.log_probs.ft)) < noise / 2)

    @property
    def share(self) -> float:
        return float(self.e @ self.d / (self.d @ self.d))

    @property
    def residual(self) -> float:
        """What the export changes besides that share of d, as a multiple of d."""
        return _size(self.e - self.share * self.d) / self.effect

    @cached_property
    def by_item(self) -> Floats:
        """The ratio, linearised: their mean is the share, and their spread gives its interval."""
        counts = [len(own) for own in self.log_probs.ft]
        rows = np.repeat(np.arange(len(counts)), counts)
        excess = np.bincount(rows, (self.e - self.share * self.d) * self.d, len(counts))
        return self.share + excess * len(counts) / float(self.d @ self.d)

    def bias(self, direction: Literal[-1, 1]) -> Bias:
        """Noise makes the tokens that a model chose less likely under any other, and d is large
        there. So it lowers the share on the fine-tune's tokens, and raises it on the export's."""
        return Bias(
            name="exported_base",
            push=direction * _BIAS_PER_RESIDUAL * self.residual,
            trusted=self.residual <= _LARGEST_RESIDUAL,
            said=f"the share of the fine-tune that survived seems to be {self.share:z.2f}, but the "
            f"export's own noise is {number(self.residual, 2)}× the fine-tune's effect, which "
            'biases that. Export the base in the same way, and give it as "exported_base" '
            "(--exported-base)",
        )

    def within(self, tolerance: float, rng: Callable[[str], np.random.Generator]) -> Near:
        return Near(
            name="tolerance",
            what="the share of the fine-tune that survived",
            value=self.share,
            target=1,
            margin=tolerance,
            limits=lambda tail: mean_limits(self.by_item, self.units, rng("limits"), tail),
            units=len(np.unique(self.units)),
        )


def _flat(parts: Sequence[Floats]) -> Floats:
    return np.concatenate(parts).astype(float)


def _size(values: Floats) -> float:
    return math.sqrt(float(np.mean(values**2)))
