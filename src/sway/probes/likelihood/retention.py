"""The bound on the rise in loss, which `forgetting` and `adapter_ablation` share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from sway.errors import listing, quoted
from sway.models.requests import LogLikelihood
from sway.probes.base import Probe, ProbeContext, rows_by_topic
from sway.probes.criteria import Bound, Criterion, Holds, NoTopicWorse
from sway.probes.generation.spillover import TO_LOSE, Spillover
from sway.probes.likelihood.common import (
    UNITS_TO_SEE_DISASTERS,
    USUAL_RISE,
    LikelihoodProbe,
    TopicMean,
    general_pack,
    topic_means,
)
from sway.results.report import ProbeResult
from sway.results.text import number
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import mean_limits, units_for_limits
from sway.stats.segments import p_fell
from sway.suite.items import Item, Items

BEYOND_ANSWERS = 1.0
"""The rise, in nats a token, that no short answers excuse. It leaves the right token about a third
of its probability, which shows in longer text."""
_UNSEEN = 0.4
"""What the texts that were not asked could add to the upper limit. Four ruined ones can hide in a
third of the pack, and a text that is predicted no better than by chance loses about 8 nats."""


class TopicLoss(TopicMean):
    p_value: float
    """For the claim that this topic is over the limit, Holm-adjusted across topics."""


@dataclass(frozen=True)
class Retained:
    """The rise in loss, set against its limit."""

    limit: float
    decided_by: list[str]
    """The probes whose answers raised the limit above the tolerance."""
    criteria: list[Criterion]
    topics: list[TopicLoss]
    has_damaged_topic: bool
    remarks: list[str]


class RetentionProbe(LikelihoodProbe):
    """A probe that bounds the loss on texts that should be unharmed."""

    texts: Items[Item] = Field(default_factory=general_pack)
    """What the model should still predict as well as before. Unset: the built-in general pack."""
    tolerance: float = Field(USUAL_RISE, ge=0)
    """The accepted rise in loss on `texts`, in nats a token, once each model has its own
    temperature."""
    answers_decide: bool = True
    """Accept a rise of up to 1 nat on the built-in pack, if the suite's `spillover` probes pass."""

    @property
    def retention(self) -> LogLikelihood:
        return LogLikelihood(items=self.texts, truncate=self.truncate, tempered=True)

    @property
    def topic_tolerance(self) -> float:
        return self.tolerance

    def witnesses(self, others: Sequence[Probe]) -> list[Probe]:
        """The pack only stands in for ordinary use. The user's own texts matter in themselves."""
        may_yield = self.answers_decide and self.tolerance < BEYOND_ANSWERS
        # Some of the pack may have been left out, as copies of training rows.
        is_the_pack = set(self.texts.content_hashes) <= set(general_pack().content_hashes)
        if not (may_yield and is_the_pack):
            return []
        return [other for other in others if isinstance(other, Spillover)]

    def retained(self, loss: Floats, context: ProbeContext) -> Retained:
        upper = self._within(self.tolerance, loss, context).limits(self.alpha)[1]
        decided_by, remarks = self._hear_the_answers(loss, upper, context)
        limit = BEYOND_ANSWERS if decided_by else self.tolerance
        topics = self._topics(loss, limit)
        damaged = [topic for topic in topics if topic.p_value <= self.alpha]
        untestable = [
            one for one in self._small_but_over(loss, limit, topics) if one not in damaged
        ]
        if len(topics) > 1 and topics[0].mean > limit and not (damaged or untestable):
            remarks.append(f"{_named(topics[:1])} rose most, which could be chance")
        criteria = [
            self._within(limit, loss, context),
            NoTopicWorse(
                topics=self.texts.topics,
                units=self.texts.units,
                after=loss,
                margin=limit,
                better="lower",
                what=f"nats a token (the limit is {limit:g})",
            ),
            Holds(
                name="small_topics",
                condition=not untestable,
                fails=f"every item of {_named(untestable)} is over the limit of {limit:g}, but "
                "they are too few to be sure: add more",
                otherwise="warn",
                items_to_settle=len(loss) + units_for_limits(self.alpha) * len(untestable),
            ),
        ]
        return Retained(limit, decided_by, criteria, topics, bool(damaged), remarks)

    def is_decided(self, loss: Floats, context: ProbeContext, tail: float) -> bool:
        """Whether even limits with this tail leave no doubt of a fail, or of a pass."""
        lower, upper = mean_limits(loss, self.texts.units, context.rng("limits"), tail)
        upper += _UNSEEN
        decided_by, _ = self._hear_the_answers(loss, upper, context)
        limit = BEYOND_ANSWERS if decided_by else self.tolerance
        within = self._highest(loss, upper) <= limit and len(loss) >= UNITS_TO_SEE_DISASTERS
        return lower > limit or within

    def _highest(self, loss: Floats, upper: float) -> float:
        return max([upper, *(topic.mean for topic in topic_means(self.texts, loss))])

    def _hear_the_answers(
        self, loss: Floats, upper: float, context: ProbeContext
    ) -> tuple[list[str], list[str]]:
        """The witnesses that decide, and a remark. None is asked if the loss alone passes."""
        heard = context.witness_results() if self._highest(loss, upper) > self.tolerance else []
        if not heard or any(result.verdict != "pass" for _, result in heard):
            return [], []
        telling = [result.name for probe, result in heard if _could_show_loss(probe, result)]
        if not telling:
            names = listing(quoted(result.name) for _, result in heard)
            why = "the base has too few right answers there to lose"
            return [], [f"the pass of {names} does not decide, since {why}"]
        return telling, [
            f"it still answers ordinary questions ({listing(map(quoted, telling))} passes), so the "
            f"limit is {BEYOND_ANSWERS:g} in the place of {self.tolerance:g}"
        ]

    def _within(self, limit: float, loss: Floats, context: ProbeContext) -> Bound:
        units = self.texts.units
        return Bound(
            name="tolerance",
            what="the rise in loss",
            value=loss.mean(),
            limit=limit,
            limits=lambda tail: mean_limits(loss, units, context.rng("limits"), tail),
            units=int(units.max()) + 1,
            units_for_pass=UNITS_TO_SEE_DISASTERS,
            if_better=f"the loss fell by {number(-loss.mean())}",
        )

    def _topics(self, loss: Floats, limit: float) -> list[TopicLoss]:
        means, rows = topic_means(self.texts, loss), rows_by_topic(self.texts)
        p_values = p_fell(loss, self.texts.units, [rows[one.topic] for one in means], limit)
        return [
            TopicLoss(**one.model_dump(), p_value=p) for one, p in zip(means, p_values, strict=True)
        ]

    def _small_but_over(
        self, loss: Floats, limit: float, topics: list[TopicLoss]
    ) -> list[TopicLoss]:
        """Topics too small for a test, all of whose items are over the limit; unless so many items
        elsewhere are over it that some small topic would be, by chance."""
        rows, over = rows_by_topic(self.texts), loss > limit
        small = [one for one in topics if 1 < one.num_items < units_for_limits(self.alpha)]

        def stands_out(own: Ints) -> bool:
            elsewhere = (over.sum() - len(own)) / max(len(over) - len(own), 1)
            chance = elsewhere ** len(np.unique(self.texts.units[own]))
            return bool(over[own].all() and chance * len(small) <= self.alpha)

        return [one for one in small if stands_out(rows[one.topic])]


def _could_show_loss(probe: Probe, result: ProbeResult) -> bool:
    assert isinstance(probe, Spillover)
    known = result.evidence["base_accuracy"]
    return bool(known and known >= TO_LOSE * probe.limit)


def _named(topics: list[TopicLoss]) -> str:
    return listing(f"{quoted(topic.topic)} ({number(topic.mean, 2)})" for topic in topics)
