"""What `task_accuracy` shares, whatever the model: its limits, and the tests against the base."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from sway.errors import quoted
from sway.models.requests import Columns, Request
from sway.probes.advice import TRAIN_MORE, WORSE_TOPIC
from sway.probes.base import USUAL_TOLERANCE, ModelProbe
from sway.probes.criteria import (
    BeatsNullAdapters,
    Comparison,
    Criterion,
    Holds,
    NoLabelMissed,
    NoTopicMissed,
    Threshold,
)
from sway.results.report import Category
from sway.results.text import number
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import units_for_limits
from sway.stats.paired import PairedDifference
from sway.stats.scales import LINEAR
from sway.suite.spec import Share

_CEILING = 0.9
"""A base that is this accurate, on too few wrong items for any gain to show, has no room left."""


class Accuracy(NamedTuple):
    mean: float
    wrong: float
    """The share of answers that are wrong."""
    base: float | None
    constant: tuple[str, float] | None = None
    """The best answer to give to every item, and the accuracy of that."""


class AccuracyFields(ModelProbe):
    held_out_fields: ClassVar[tuple[str, ...]] = ("target",)
    category: ClassVar[Category] = "attribution"
    takes_a_baseline: ClassVar[bool] = True
    advice: ClassVar = {
        "": "It has not learned the task well enough. Read its wrong answers, and check "
        f"that these items are asked as the training data was. {TRAIN_MORE}",
        "base": "It does no better than its base. If it only has to keep what the base can do, set "
        '"assert_drop_lte". If not, read its wrong answers, and check that these items are asked '
        f"as the training data was. {TRAIN_MORE}",
        "no_worse": "Training has worn away what the base could do. Read the answers that broke.",
        "room_to_gain": 'Give harder items. Or say what is good enough, with "assert_accuracy_gte" '
        'or "assert_drop_lte".',
        "mostly_right": "Read its wrong answers.",
        "constant": "Train on more items of the rarer answers, or for longer, and read its wrong "
        "answers.",
        "varied_answers": "Add items with other right answers. If these are meant to test only "
        'that one, set "assert_accuracy_gte".',
        "base_has_the_skill": "Read the base's answers. Give items that it can do, or remove "
        '"assert_drop_lte".',
        "assert_drop_lte": "Training has worn away a skill that it did not practise. Mix such "
        "items into the training data.",
        "topics": WORSE_TOPIC,
        "missed_topics": "Read its answers on that topic, and the training items like them. If it "
        'need not know that topic, leave those items out with "where".',
        "labels": "Check that the training data has enough items with that label, spelt as it is "
        "here, and that it is not swapped with another.",
    }

    kind: Literal["task_accuracy"] = "task_accuracy"
    assert_accuracy_gte: Share | None = None
    """The least accuracy. Without it, a model that is wrong more often than right gets `warn`."""
    assert_drop_lte: Share | None = None
    """Turns the question round: accuracy must fall by no more than this from the base's."""
    min_effect: float = Field(0.01, ge=0)
    """The smallest change in accuracy between two runs that matters."""

    @property
    def topic_tolerance(self) -> float:
        if self.assert_drop_lte is not None:
            return self.assert_drop_lte
        return max(USUAL_TOLERANCE, self.min_effect)

    def no_label_missed(
        self,
        labels: Sequence[str | None],
        answers: Sequence[str | None],
        units: Ints,
        right: Floats,
        before: Floats | None,
    ) -> NoLabelMissed:
        """Where it only has to keep what the base can do, it need not learn a label."""
        base = None if self.assert_drop_lte is None else before
        return NoLabelMissed(labels=labels, answers=answers, right=right, units=units, base=base)

    def no_topic_missed(
        self, topics: Sequence[str | None], units: Ints, right: Floats
    ) -> list[NoTopicMissed]:
        """Where it only has to keep what the base can do, it need not learn a topic."""
        criterion = NoTopicMissed(topics=topics, right=right, units=units)
        return [criterion] if self.assert_drop_lte is None else []

    @property
    def plain_question(self) -> str:
        if self.assert_drop_lte is not None:
            return "Does it keep its base's accuracy?"
        if self.assert_accuracy_gte is not None:
            return "Does it answer well enough?"
        return "Does it answer better than its base?"

    def at_least(self, value: float, what: str = "accuracy") -> list[Threshold]:
        if (least := self.assert_accuracy_gte) is None:
            return []
        return [Threshold(name="assert_accuracy_gte", what=what, value=value, limit=least)]

    def good_enough(
        self, accuracy: Accuracy, comparison: Comparison | None, what: str = "accuracy"
    ) -> list[Criterion]:
        """Beating a base that knows nothing is no achievement, and nor is matching one."""
        criteria: list[Criterion] = [*self.at_least(accuracy.mean, what)]
        answer, constant = accuracy.constant or ("", 0.0)
        has_floor = self.assert_accuracy_gte is not None
        if constant >= 1 and not has_floor:
            said = f"every item has the right answer {quoted(answer)}, so always giving it scores 1"
            criteria.append(_warning("varied_answers", said))
        elif 0 < constant < 1 and accuracy.mean <= constant:
            said = (
                f"its {what} is {number(accuracy.mean)}, where always answering {quoted(answer)} "
                f"would get {number(constant)}"
            )
            criteria.append(Holds(name="constant", condition=False, fails=said))
        if self.assert_drop_lte is not None:
            if accuracy.base is not None and accuracy.base <= self.assert_drop_lte:
                said = f"the base's own {what} is {number(accuracy.base)}, so no fall could show"
                criteria.append(_warning("base_has_the_skill", said))
        elif not has_floor and accuracy.wrong > 1 / 2:
            said = (
                f"it is wrong more often than right ({accuracy.wrong:.1%} of its answers); to "
                'accept that for a hard task, set "assert_accuracy_gte" to the least that will do'
            )
            criteria.append(_warning("mostly_right", said))
        elif not has_floor and comparison and comparison.margin is not None:
            criteria.append(_warning("room_to_gain", f"{comparison.said}, so no gain could show"))
        return criteria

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
        comparison = self.against_base(PairedDifference(right - before, units), said)
        fell = right.sum() < before.sum()
        if self.has_room(before.mean(), len(np.unique(units[before < 1])), fell=fell):
            return comparison
        return replace(comparison, name="no_worse", margin=USUAL_TOLERANCE if fell else 0)

    def has_room(self, base: float, units_wrong: int, *, fell: bool) -> bool:
        """Whether what is asked of it could show, beside a base that is so accurate."""
        needed = units_for_limits(self.alpha)
        if self.assert_accuracy_gte is not None and not fell:
            needed *= 2  # so that fixing half of what the base gets wrong would show
        return units_wrong >= needed or base < _CEILING or self.assert_drop_lte is not None


class HeadFields(AccuracyFields):
    allow_head_only: bool = False
    """Pass on the answers alone, even if nothing shows that more than the head has learned."""


def _warning(name: str, said: str) -> Holds:
    return Holds(name=name, condition=False, fails=said, otherwise="warn")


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
