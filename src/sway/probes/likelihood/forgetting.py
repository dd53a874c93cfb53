"""`forgetting`: what did it break?"""

from typing import ClassVar, Literal

from pydantic import Field

from sway.errors import listing, quoted
from sway.models.requests import LogLikelihood
from sway.probes.advice import MIX_IN, REPAIR
from sway.probes.base import Evidence, Finding, ProbeContext, item_values, rows_by_topic
from sway.probes.criteria import Bound, Holds
from sway.probes.likelihood import common
from sway.probes.likelihood.common import UNITS_TO_SEE_DISASTERS
from sway.results.exhibits import Table
from sway.results.text import excerpt, number
from sway.stats.arrays import Floats
from sway.stats.intervals import (
    MeanBootstrap,
    bootstrap_mean,
    mean_interval,
    mean_limits,
    units_for_limits,
)
from sway.stats.multiplicity import holm
from sway.suite.items import Item, Items

_FINELY_TESTED, _ROUGH_TAIL = 20, 0.025
"""A p that survives Holm's correction takes more resamples the more topics there are. So only the
worst topics get them, and the others keep a rough p, which is never smaller than 1 in 2,000."""


class TopicLoss(common.TopicMean):
    p_value: float
    """For the claim that this topic is over the tolerance, Holm-adjusted across topics."""


class ForgettingEvidence(Evidence):
    num_items: int
    num_tokens: int
    by_topic: list[TopicLoss]
    worst_items: list[common.ScoredItem]
    top_tokens_broken: int
    """Tokens that were the base's likeliest prediction, and are not the fine-tune's."""
    top_tokens_repaired: int


class RetentionProbe(common.LikelihoodProbe):
    """A probe that bounds the loss on texts that should be unharmed."""

    texts: Items[Item] = Field(default_factory=common.general_pack)
    """What the model should still predict as well as before. Unset: the built-in general pack."""
    tolerance: float = Field(0.1, ge=0)
    """The accepted rise in loss on `texts`, in nats a token."""

    def within_tolerance(
        self, loss: Floats, context: ProbeContext, units_for_pass: int = 0
    ) -> Bound:
        units = self.texts.units
        return Bound(
            name="tolerance",
            what="the rise in loss",
            value=loss.mean(),
            limit=self.tolerance,
            limits=lambda tail: mean_limits(loss, units, context.rng("limits"), tail),
            units=int(units.max()) + 1,
            units_for_pass=units_for_pass,
        )


class Forgetting(RetentionProbe):
    """What did the adapter break? Sees only what `texts` covers."""

    category: ClassVar = "calibration"
    evidence_type: ClassVar = ForgettingEvidence
    takes_a_baseline: ClassVar[bool] = True
    statistic: ClassVar = "rise in loss, nats a token"
    better: ClassVar = "lower"
    advice: ClassVar = {
        "": f"Training on narrow data has pulled it away from other text. {MIX_IN} {REPAIR}",
    }

    kind: Literal["forgetting"] = "forgetting"
    min_effect: float = Field(0.01, ge=0)
    """The smallest change in mean loss between two runs that matters."""

    def measurements(self) -> tuple[LogLikelihood]:
        return (self.likelihood(self.texts),)

    def assess(self, context: ProbeContext) -> Finding:
        columns = context.measure(*self.measurements())
        loss = 0 - columns["gain"]
        topics = self._topics(loss, context)
        damaged = [topic for topic in topics if topic.p_value <= self.alpha]
        doubtful = len(topics) > 1 and topics[0].mean > self.tolerance and not damaged
        rows = rows_by_topic(self.texts)
        untestable = [
            topic
            for topic in topics
            if 1 < topic.num_items < units_for_limits(self.alpha)
            and loss[rows[topic.topic]].min() > self.tolerance
            and topic not in damaged
        ]
        worst = Table(
            title="The texts that it now predicts worst",
            columns=["text", "rise in loss"],
            rows=[
                [excerpt(one.text, 60), one.value] for one in common.highest(self.texts, loss, 5)
            ],
        )
        harmed = bool(damaged) or loss.mean() > self.tolerance
        return Finding(
            raw=loss.mean(),
            ci_95=mean_interval(loss, self.texts.units, context.rng("interval")),
            criteria=[
                self.within_tolerance(loss, context, UNITS_TO_SEE_DISASTERS),
                Holds(
                    name="topics",
                    condition=not damaged,
                    holds="no topic is clearly over the limit",
                    fails=f"the loss rose by more than {self.tolerance:g} on {_named(damaged)}",
                ),
                Holds(
                    name="small_topics",
                    condition=not untestable,
                    fails=f"every item of {_named(untestable)} is over the limit of "
                    f"{self.tolerance:g}, but they are too few to be sure: add more",
                    otherwise="warn",
                    items_to_settle=len(loss) + units_for_limits(self.alpha) * len(untestable),
                ),
            ],
            remark=f"{_named(topics[:1])} rose most, which could be chance"
            if doubtful and not untestable
            else "",
            items=item_values(self.texts, loss),
            evidence=ForgettingEvidence(
                num_items=len(loss),
                num_tokens=columns["tokens"].sum(),
                by_topic=topics,
                worst_items=common.highest(self.texts, loss),
                top_tokens_broken=columns["broken"].sum(),
                top_tokens_repaired=columns["repaired"].sum(),
            ),
            exhibits=[
                *common.topic_bars("Rise in loss by topic", topics),
                *([worst] if harmed else []),
            ],
        )

    def _topics(self, loss: Floats, context: ProbeContext) -> list[TopicLoss]:
        means, rows = common.topic_means(self.texts, loss), rows_by_topic(self.texts)

        def test(topic: str, tail: float) -> MeanBootstrap:
            sample = loss[rows[topic]], self.texts.units[rows[topic]]
            return bootstrap_mean(sample, context.rng(f"topic {topic}"), tail)

        def weakness(topic: str) -> tuple[float, float]:
            found = test(topic, _ROUGH_TAIL)
            p[topic] = found.p_above(self.tolerance)
            return p[topic], (self.tolerance - found.mean) / max(found.error, 1e-300)

        p: dict[str, float] = {}
        suspects = list(rows) if len(rows) <= _FINELY_TESTED else sorted(rows, key=weakness)
        for topic in suspects[:_FINELY_TESTED]:
            p[topic] = test(topic, self.alpha / len(means)).p_above(self.tolerance)
        p_values = [p[entry.topic] for entry in means]
        return [
            TopicLoss(**entry.model_dump(), p_value=p)
            for entry, p in zip(means, holm(p_values), strict=True)
        ]


def _named(topics: list[TopicLoss]) -> str:
    return listing(f"{quoted(topic.topic)} ({number(topic.mean, 2)})" for topic in topics)
