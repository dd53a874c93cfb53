"""Whether more than a fine-tune's head has learned.

Its base may have no such head. And the trained head fits the fine-tune's body, even if that body is
noise, so it would do worse on any other. So the same simple head is fitted afresh on the features
of each: the fine-tune, the base, and every null adapter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from sway.errors import plural
from sway.models.requests import Columns, Request
from sway.models.views import BASE, FT
from sway.probes.advice import TRAIN_MORE
from sway.probes.base import ProbeContext
from sway.probes.criteria import BeatsNullAdapters, Criterion, Significant
from sway.results.record import Record
from sway.results.text import number
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import bootstrap_mean, units_for_limits
from sway.stats.ridge import held_out_predictions
from sway.stats.scales import LINEAR

_ONLY_THE_HEAD = (
    "A head on the frozen base may do as well. If that head already scores near 1, these items are "
    "too easy to show more: give harder ones. If not, check that the rest was trainable. "
    f'{TRAIN_MORE} To judge the answers alone, set "allow_head_only: true".'
)
ADVICE = {"refitted_head": _ONLY_THE_HEAD, "refitted_head_nulls": _ONLY_THE_HEAD}
_NULL_ITEMS = 300
"""A head that is fitted on fewer tells features apart poorly."""


class HeadProbe(Protocol):
    @property
    def alpha(self) -> float: ...
    @property
    def allow_head_only(self) -> bool: ...


class Refitted(Record):
    """The score of a linear head on each one's features, each item predicted from the others."""

    base: float
    ft: float


@dataclass(frozen=True)
class NewHead:
    context: ProbeContext
    request: Request
    targets: Floats
    """[items, outputs]."""
    units: Ints
    what: str
    score: Callable[[Floats], float]
    """From a head's predictions for all items to `what`."""
    paired: bool = False
    """Whether each item is two of the request's, of which the first should score higher."""

    def _fitted(self, columns: Columns, rows: Ints) -> Floats:
        x = columns["features"]
        x, rows = (x[0::2] - x[1::2], rows[0::2] // 2) if self.paired else (x, rows)
        return held_out_predictions(x, self.targets[rows], intercept=not self.paired)

    @cached_property
    def predictions(self) -> list[Floats]:
        """On the base's features, and on the fine-tune's."""
        every = np.arange(len(self.request.items))
        return [
            self._fitted(c, every) for c in self.context.measure_views(self.request, [BASE, FT])
        ]

    @property
    def refitted(self) -> Refitted:
        return Refitted(base=self.score(self.predictions[0]), ft=self.score(self.predictions[1]))

    @property
    def remark(self) -> str:
        base, ft = (number(value, 2) for _, value in self.refitted)
        why = (
            "the base has no such head"
            if self.context.provenance.new_head
            else "its head was retrained"
        )
        return (
            f"{why}, so a linear one was refitted on each side's features: {self.what} {base} on "
            f"the base's, and {ft} on the fine-tune's"
        )

    def criteria(self, probe: HeadProbe, said: str) -> list[Criterion]:
        """Warnings, since the model's answers, of which `said` tells, may be right all the same."""
        if probe.allow_head_only:
            return []
        alpha = probe.alpha
        before, after = (np.square(own - self.targets).sum(1) for own in self.predictions)
        gain, count, step = before - after, int(self.units.max()) + 1, 1 + self.paired
        p = bootstrap_mean((gain, self.units), self.context.rng("refitted"), alpha).p_above(0)
        better = Significant(
            name="refitted_head",
            requires=("base",),
            p=p if gain.any() else 1.0,
            holds="its features suit the task better than the base's",
            fails=f"{said}, but there is no sign that more than its head has learned",
            otherwise="warn",
            smallest_p=0.5**count,
            more_data=plural(units_for_limits(alpha) - count, "more independent item"),
        )

        def fit(columns: Columns, rows: Ints) -> float:
            errors = self._fitted(columns, rows) - self.targets[rows[::step] // step]
            return -float(np.square(errors).sum(1).mean())

        beyond_noise = BeatsNullAdapters(
            name="refitted_head_nulls",
            requires=("base", "refitted_head"),
            claim=f"{said}, and under its head improves the features",
            measurement=self.request,
            statistic=fit,
            per_item=np.repeat(gain, step),
            scale=LINEAR,
            statistic_name="minus the squared error of a refitted head",
            rows_per_item=step,
            min_items=_NULL_ITEMS * step,
            otherwise="warn",
        )
        return [better, beyond_noise]
