"""`target_lift`: did it learn what it was trained on?"""

import math
from functools import reduce
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from sway.models.requests import Columns, LogLikelihood, joined
from sway.probes.advice import REPAIR, TOO_LITTLE, WORSE_TOPIC
from sway.probes.base import CalibratedEvidence, Finding, ProbeContext, item_values
from sway.probes.criteria import BeatsNullAdapters, Criterion, Holds, Threshold
from sway.probes.likelihood.common import (
    USUAL_RISE,
    LikelihoodProbe,
    TopicMean,
    likelier,
    topic_bars,
    topic_means,
)
from sway.probes.likelihood.scrambling import scrambled_sample
from sway.probes.symptoms import LittleGain
from sway.results.causes import Cause
from sway.results.report import Category
from sway.results.text import number
from sway.stats.arrays import Floats, Ints
from sway.stats.curtailment import strict_tail
from sway.stats.intervals import bootstrap_mean, mean_interval, mean_limits, units_for_limits
from sway.stats.scales import LINEAR
from sway.suite.items import Item, Items

_CLEARLY_LESS = math.log(4)
"""An answer still ends when its end token loses a little. Masking that token costs many nats."""
_ORDER_LOST = 0.25
"""The share of the base's liking for words in their order that a fine-tune may lose."""
_IN_ORDER = "does not gain far more on the target's words shuffled"
_TRIED_FIRST = 16
"""Shuffled items. They come in the order of their hashes, and so are a random part."""
_WORSE = (
    "More training is unlikely to help. Either these items are unlike its training data, or it has "
    "memorised a small training set, which a leakage probe would show."
)


class TargetLiftEvidence(CalibratedEvidence):
    num_items: int
    num_tokens: int
    base_loss: float
    """The mean over items of the loss per scored token, in nats."""
    ft_loss: float
    share_improved: float
    by_topic: list[TopicMean]
    control_gain: float | None
    control_by_topic: list[TopicMean]
    shared_gain: float | None = None
    """The part of `raw` gained on tokens that every item's answer holds, such as its format."""
    differing_gain: float | None = None
    """The rest, gained on the tokens that tell the answers apart."""
    end_token_gain: float | None = None
    """The mean gain on the token that ends the turn, where the items are chats."""
    scrambled_gain: float | None = None
    """The mean gain on some of the target with its words shuffled, unless its answers are short."""
    cause: Cause | None = None
    """For a fail: `untrained` or `diverged`, if either explains it."""


class TargetLift(LikelihoodProbe):
    """Did it learn what it was trained on? Needs held-out items of that kind."""

    held_out_fields: ClassVar[tuple[str, ...]] = ("target", "control")
    category: ClassVar[Category] = "attribution"
    evidence_type: ClassVar[type[TargetLiftEvidence]] = TargetLiftEvidence
    statistic: ClassVar = "gain on the target, nats a token"

    version: ClassVar = 3
    takes_a_baseline: ClassVar[bool] = True
    advice: ClassVar = {
        "": TOO_LITTLE,
        "topics": WORSE_TOPIC,
        "word_order": "It has learned which words occur, but not how they follow one another. "
        "Read a sample of the training data: its words, lines or columns may be out of order.",
        "end_token": "The end token was probably left out of the loss, as happens when it "
        "is also the pad token. Train again with a separate pad token. "
        f"{REPAIR}",
    }

    kind: Literal["target_lift"] = "target_lift"
    target: Items[Item]
    """Items like the training data, which were not trained on."""
    control: Items[Item] | None = None
    """Items of the same style on something else. Without them, learning only the style passes."""
    assert_gain_gte: float | None = None
    """The least mean gain, in nats a token."""
    min_effect: float = Field(0.01, ge=0)
    """The smallest change in mean gain between two runs that matters."""

    @property
    def topic_tolerance(self) -> float:
        return max(USUAL_RISE, self.min_effect)

    def measurements(self) -> list[LogLikelihood]:
        return [self.likelihood(items) for items in (self.target, self.control) if items]

    def assess(self, context: ProbeContext) -> Finding:
        columns = context.measure(self.likelihood(self.target))
        gain = columns["gain"]
        sample, said = (gain, self.target.units), f"a typical token is {likelier(gain.mean())}"
        spread = mean_interval(*sample, context.rng("interval"))
        how = "worse" if spread and spread[1] < 0 else "no better than chance can explain"
        criteria: list[Criterion] = [
            self.above_zero(
                "gain",
                sample,
                context,
                holds=f"predicts the target better: {said}",
                fails=f"predicts the target {how} ({said})",
                unsure=f"it predicts the target better (on these, {said})",
            ),
            BeatsNullAdapters(
                claim="gains",
                measurement=self.likelihood(self.target),
                statistic=lambda columns, _: columns["gain"].mean(),
                per_item=gain,
                scale=LINEAR,
            ),
        ]
        control_gain, control_by_topic, remark = None, [], ""
        if self.control:
            control = context.measure(self.likelihood(self.control))["gain"]
            control_gain, control_by_topic = control.mean(), topic_means(self.control, control)
            remark = f"a typical token of the control is {likelier(control_gain)}"
            criteria.append(
                self.above_zero(
                    "control",
                    sample,
                    context,
                    holds="gains more on the target than on the control",
                    fails="gains no more on the target than on the control",
                    unsure="it gains more on the target than on the control",
                    minus=(control, self.control.units),
                )
            )
        if (least := self.assert_gain_gte) is not None:
            criteria.append(
                Threshold(name="assert_gain_gte", what="the gain", value=gain.mean(), limit=least)
            )
        ends, shared = _end_token_gains(columns), _shared_gain(columns)
        if len(ends):
            criteria.insert(1, self._still_ends(ends, self.target.units[columns["ends"]], context))
        scrambled_gain, in_order = self._word_order(context, columns)
        criteria += in_order
        criteria.append(
            self.no_topic_worse(self.target, self.target.units, gain, what="nats a token")
        )
        if len(gain) > 1 and gain.mean() > 0 and 0.5 < (part := shared / gain.mean()) <= 1:
            format_only = f"{part:.0%} of the gain is on tokens that every answer shares"
            remark = "; ".join(filter(None, [remark, format_only]))
        by_topic = topic_means(self.target, gain)
        explained = any(isinstance(one, Holds) and not one.condition for one in criteria)
        return Finding(
            raw=gain.mean(),
            advice=_WORSE if spread and spread[1] < 0 and not explained else "",
            symptoms=LittleGain(gain.mean()),
            ci_95=spread,
            criteria=criteria,
            remark=remark,
            items=item_values(self.target, gain),
            evidence=TargetLiftEvidence(
                num_items=len(gain),
                num_tokens=columns["tokens"].sum(),
                base_loss=-(columns["base"] / columns["tokens"]).mean(),
                ft_loss=-(columns["view"] / columns["tokens"]).mean(),
                share_improved=(gain > 0).mean(),
                by_topic=by_topic,
                control_gain=control_gain,
                control_by_topic=control_by_topic,
                shared_gain=shared,
                differing_gain=gain.mean() - shared,
                end_token_gain=ends.mean() if len(ends) else None,
                scrambled_gain=scrambled_gain,
            ),
            exhibits=topic_bars("Gain by topic", by_topic),
        )

    def _word_order(self, context: ProbeContext, real: Columns) -> tuple[float | None, list[Holds]]:
        """Sound training teaches a topic's words too, and so gains about as much on shuffled text.
        Only training on disorder gains far more there, and loses the base's liking for order."""
        sample = scrambled_sample(self.target)
        rows = np.array(list(sample), int)
        units = self.target.units[rows]
        if len(np.unique(units)) < units_for_limits(self.alpha):
            return None, []
        items = Items(list(sample.values()), [self.target.places[row] for row in sample])
        own = real["gain"][rows]
        bar = 2 * np.abs(own.mean())
        shuffled = _scored_until_clear(items, units, bar, context)
        gain = shuffled["gain"]
        if len(gain) < len(rows):
            return gain.mean(), [
                Holds(name="word_order", condition=True, holds=_IN_ORDER, fails="")
            ]
        liking = (real["base"] / real["tokens"])[rows] - shuffled["base"] / shuffled["tokens"]
        excess = bootstrap_mean((gain - bar, units), context.rng("order"), self.alpha)
        lost = (gain - own).mean() > _ORDER_LOST * abs(liking.mean())
        return gain.mean(), [
            Holds(
                name="word_order",
                condition=not (lost and excess.p_above(0) <= self.alpha),
                holds=_IN_ORDER,
                fails=f"a typical token is {likelier(gain.mean())} with the target's words "
                f"shuffled, but {likelier(own.mean())} in the target itself",
            )
        ]

    def _still_ends(self, gains: Floats, units: Ints, context: ProbeContext) -> Holds:
        fall = bootstrap_mean((-gains, units), context.rng("end token"), self.alpha)
        return Holds(
            name="end_token",
            condition=fall.p_above(_CLEARLY_LESS) > self.alpha,
            holds="the token that ends the turn did not become clearly less likely",
            fails=f"the token that ends the turn became {number(math.exp(min(fall.mean, 30)), 2)} "
            "times less likely, so the model may never stop: check that it was in the loss",
        )


def _scored_until_clear(
    items: Items[Item], units: Ints, bar: float, context: ProbeContext
) -> Columns:
    """Only the first few, if those show that the mean gain on all would be under `bar`."""
    request, rows = LogLikelihood(items=items, truncate=True), np.arange(len(items))
    if len(items) < 2 * _TRIED_FIRST:
        return context.measure(request)
    first = context.measure(request.on(rows[:_TRIED_FIRST]))
    tail = strict_tail(0.5, _TRIED_FIRST / len(items))
    if mean_limits(first["gain"], units[:_TRIED_FIRST], context.rng("order"), tail)[1] < bar:
        return first
    return joined([first, context.measure(request.on(rows[_TRIED_FIRST:]))])


def _end_token_gains(columns: Columns) -> Floats:
    views = (columns[f"{view}_tokens"][columns["ends"]] for view in ("view", "base"))
    return np.array([ft[-1] - base[-1] for ft, base in zip(*views, strict=True)], float)


def _shared_gain(columns: Columns) -> float:
    shared = reduce(np.intersect1d, columns["token_ids"])
    tokens = zip(columns["token_ids"], columns["view_tokens"], columns["base_tokens"], strict=True)
    return float(
        np.mean([(ft - base)[np.isin(ids, shared)].sum() / len(ids) for ids, ft, base in tokens])
    )
