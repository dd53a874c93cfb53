"""What `task_accuracy` shares, whatever the model: its limits, and the tests against the base."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from sway.models.requests import Columns, Request
from sway.probes.advice import TRAIN_MORE
from sway.probes.base import ModelProbe
from sway.probes.criteria import BeatsNullAdapters, Comparison, Threshold
from sway.results.report import Category
from sway.stats.arrays import Floats, Ints
from sway.stats.paired import PairedDifference
from sway.stats.scales import LINEAR
from sway.suite.spec import Share


class AccuracyFields(ModelProbe):
    category: ClassVar[Category] = "attribution"
    takes_a_baseline: ClassVar[bool] = True
    advice: ClassVar = {
        "": "It has not learned the task well enough. Read its wrong answers, and check "
        f"that these items are written as the training data was. {TRAIN_MORE}",
        "assert_drop_lte": "Training has worn away a skill that it did not practise. Mix such "
        "items into the training data.",
    }

    kind: Literal["task_accuracy"] = "task_accuracy"
    assert_accuracy_gte: Share | None = None
    """The least accuracy. Without it, any clear gain over the base passes."""
    assert_drop_lte: Share | None = None
    """Turns the question round: accuracy must fall by no more than this from the base's."""
    min_effect: float = Field(0.01, ge=0)
    """The smallest change in accuracy between two runs that matters."""

    def at_least(self, value: float, what: str = "accuracy") -> list[Threshold]:
        if (least := self.assert_accuracy_gte) is None:
            return []
        return [Threshold(name="assert_accuracy_gte", what=what, value=value, limit=least)]

    def against_base(
        self, difference: PairedDifference, said: str, what: str = "accuracy"
    ) -> Comparison:
        return Comparison(
            name="base" if self.assert_drop_lte is None else "assert_drop_lte",
            difference=difference,
            said=said,
            margin=self.assert_drop_lte,
            what=f"the fall in {what} from the base's",
        )

    def more_right(self, right: Floats, before: Floats, units: Ints, noun: str) -> Comparison:
        """For items that are each right (1) or wrong (0)."""
        now, was = (f"{own.sum():,.0f}" for own in (right, before))
        said = f"gets {now} of {len(right):,} {noun} right, where the base gets {was}"
        return self.against_base(PairedDifference(right - before, units), said)


class HeadFields(AccuracyFields):
    allow_head_only: bool = False
    """Pass on the answers alone, even if nothing shows that more than the head has learned."""


def beats_nulls(
    claim: str,
    request: Request,
    statistic: Callable[[Columns, Ints], float],
    gain: Floats,
    *,
    step: float = 1,
    gained: int = 10,
    at_least: int = 0,
) -> BeatsNullAdapters:
    """The nulls run on enough items for the fine-tune to have `gained` so many right answers. One
    right answer is worth `step`, which is also the least spread that is believed of them."""
    return BeatsNullAdapters(
        claim=claim,
        requires=("base",),  # nulls are too dear for a failure
        measurement=request,
        statistic=statistic,
        per_item=gain,
        scale=lambda count: replace(LINEAR, sd_floor=step / count),
        min_items=max(at_least, math.ceil(gained * step / max(gain.mean(), 1e-6))),
    )
