"""`forgetting`: what did it break?"""

from typing import ClassVar, Literal

from pydantic import Field

from sway.errors import listing, quoted
from sway.models.requests import LogLikelihood
from sway.probes.advice import MIX_IN, REPAIR
from sway.probes.base import Evidence, Finding, ProbeContext, item_values, rows_by_topic
from sway.probes.criteria import Holds
from sway.probes.likelihood import common
from sway.probes.likelihood.common import UNITS_TO_SEE_DISASTERS
from sway.probes.likelihood.retention import RetentionProbe
from sway.probes.likelihood.tempering import Rise, rise_in_loss
from sway.results.exhibits import Table
from sway.results.text import excerpt, number
from sway.stats.arrays import Floats
from sway.stats.intervals import (
    MeanBootstrap,
    bootstrap_mean,
    mean_interval,
    units_for_limits,
)
from sway.stats.multiplicity import holm

_FINELY_TESTED, _ROUGH_TAIL = 20, 0.025
"""A p that survives Holm's correction takes more resamples the more topics there are. So only the
worst topics get them, and the others keep a rough p, which is never smaller than 1 in 2,000."""


class TopicLoss(common.TopicMean):
    p_value: float
    """For the claim that this topic is over the limit, Holm-adjusted across topics."""


class ForgettingEvidence(Evidence):
    num_items: int
    num_tokens: int
    by_topic: list[TopicLoss]
    worst_items: list[common.ScoredItem]
    top_tokens_broken: int
    """Tokens that were the base's likeliest prediction, and are not the fine-tune's."""
    top_tokens_repaired: int
    plain_rise: float | None = None
    """The mean rise in loss with both models as they are, at temperature 1."""
    base_temperature: float | None = None
    """The one at which the base predicts `texts` best. Null on engines, which give no logits."""
    temperature: float | None = None
    """The same for the fine-tune. Above the base's, its predictions have become sharper."""
    decided_by: list[str] = []
    """The `spillover` probes whose pass raised the limit above `tolerance`, if any did."""


class Forgetting(RetentionProbe):
    """What did the adapter break? Sees only what `texts` covers."""

    category: ClassVar = "calibration"
    evidence_type: ClassVar = ForgettingEvidence
    version: ClassVar = 2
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
        return (self.retention,)

    def assess(self, context: ProbeContext) -> Finding:
        columns = context.measure(*self.measurements())
        rise = rise_in_loss(columns, self.texts.units)
        loss = rise.judged
        limit = self.limit_on(loss, context)
        topics = self._topics(loss, limit.value, context)
        damaged = [topic for topic in topics if topic.p_value <= self.alpha]
        doubtful = len(topics) > 1 and topics[0].mean > limit.value and not damaged
        rows = rows_by_topic(self.texts)
        untestable = [
            topic
            for topic in topics
            if 1 < topic.num_items < units_for_limits(self.alpha)
            and loss[rows[topic.topic]].min() > limit.value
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
        remarks = [self._sharpening(rise), limit.remark]
        if doubtful and not untestable:
            remarks.append(f"{_named(topics[:1])} rose most, which could be chance")
        return Finding(
            raw=loss.mean(),
            ci_95=mean_interval(loss, self.texts.units, context.rng("interval")),
            criteria=[
                self.within(limit, loss, context, UNITS_TO_SEE_DISASTERS),
                Holds(
                    name="topics",
                    condition=not damaged,
                    holds="no topic is clearly over the limit",
                    fails=f"the loss rose by more than {limit.value:g} on {_named(damaged)}",
                ),
                Holds(
                    name="small_topics",
                    condition=not untestable,
                    fails=f"every item of {_named(untestable)} is over the limit of "
                    f"{limit.value:g}, but they are too few to be sure: add more",
                    otherwise="warn",
                    items_to_settle=len(loss) + units_for_limits(self.alpha) * len(untestable),
                ),
            ],
            remark="; ".join(filter(None, remarks)),
            items=item_values(self.texts, loss),
            evidence=ForgettingEvidence(
                num_items=len(loss),
                num_tokens=columns["tokens"].sum(),
                by_topic=topics,
                worst_items=common.highest(self.texts, loss),
                top_tokens_broken=columns["broken"].sum(),
                top_tokens_repaired=columns["repaired"].sum(),
                plain_rise=rise.plain.mean(),
                base_temperature=rise.base_temperature,
                temperature=rise.temperature,
                decided_by=list(limit.decided_by),
            ),
            exhibits=[
                *common.topic_bars("Rise in loss by topic", topics),
                *([worst] if harmed else []),
            ],
        )

    def _sharpening(self, rise: Rise) -> str:
        """Said only where it could matter to the verdict."""
        plain = rise.plain.mean()
        if plain <= self.tolerance:
            return ""
        if rise.temperature is None:
            return "with no logits to set a temperature by, sharper predictions count as loss"
        if plain - rise.judged.mean() <= self.min_effect:
            return ""
        return f"it is {number(plain, 2)} before sharper predictions are allowed for"

    def _topics(self, loss: Floats, limit: float, context: ProbeContext) -> list[TopicLoss]:
        means, rows = common.topic_means(self.texts, loss), rows_by_topic(self.texts)

        def test(topic: str, tail: float) -> MeanBootstrap:
            sample = loss[rows[topic]], self.texts.units[rows[topic]]
            return bootstrap_mean(sample, context.rng(f"topic {topic}"), tail)

        def weakness(topic: str) -> tuple[float, float]:
            found = test(topic, _ROUGH_TAIL)
            p[topic] = found.p_above(limit)
            return p[topic], (limit - found.mean) / max(found.error, 1e-300)

        p: dict[str, float] = {}
        suspects = list(rows) if len(rows) <= _FINELY_TESTED else sorted(rows, key=weakness)
        for topic in suspects[:_FINELY_TESTED]:
            p[topic] = test(topic, self.alpha / len(means)).p_above(limit)
        p_values = [p[entry.topic] for entry in means]
        return [
            TopicLoss(**entry.model_dump(), p_value=p)
            for entry, p in zip(means, holm(p_values), strict=True)
        ]


def _named(topics: list[TopicLoss]) -> str:
    return listing(f"{quoted(topic.topic)} ({number(topic.mean, 2)})" for topic in topics)
