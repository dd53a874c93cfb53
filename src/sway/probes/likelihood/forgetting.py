"""`forgetting`: what did it break?"""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from sway.models.requests import LogLikelihood
from sway.probes.advice import MIX_IN, REPAIR
from sway.probes.base import Evidence, Finding, ProbeContext, item_values
from sway.probes.likelihood import common
from sway.probes.likelihood.retention import RetentionProbe, TopicLoss
from sway.probes.likelihood.tempering import Rise, rise_in_loss
from sway.probes.packs import PackProbe
from sway.results.exhibits import Table
from sway.results.text import excerpt, number
from sway.stats.curtailment import strict_tail
from sway.stats.intervals import mean_interval
from sway.suite.items import Item, Items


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


class Forgetting(PackProbe, RetentionProbe):
    """Is general text unharmed? Sees only what `texts` covers."""

    held_out_fields: ClassVar[tuple[str, ...]] = ("texts",)
    pack_field: ClassVar = "texts"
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

    def looks(self, context: ProbeContext) -> Sequence[float]:
        """None in half precision, whose rounding is measured on the whole pack."""
        return super().looks(context) if context.provenance.dtype in (None, "fp32") else ()

    def is_certain(self, context: ProbeContext, pack: Items[Item]) -> bool:
        loss = rise_in_loss(context.measure(self.retention), self.texts.units).judged
        return self.is_decided(loss, context, strict_tail(self.alpha, len(loss) / len(pack)))

    def assess_all(self, context: ProbeContext) -> Finding:
        columns = context.measure(*self.measurements())
        rise = rise_in_loss(columns, self.texts.units)
        loss = rise.judged
        kept = self.retained(loss, context)
        worst = Table(
            title="The texts that it now predicts worst",
            columns=["text", "rise in loss"],
            rows=[
                [excerpt(one.text, 60), one.value] for one in common.highest(self.texts, loss, 5)
            ],
        )
        harmed = kept.has_damaged_topic or loss.mean() > self.tolerance
        return Finding(
            raw=loss.mean(),
            ci_95=mean_interval(loss, self.texts.units, context.rng("interval")),
            criteria=kept.criteria,
            remark="; ".join(filter(None, [self._sharpening(rise), *kept.remarks])),
            items=item_values(self.texts, loss),
            evidence=ForgettingEvidence(
                num_items=len(loss),
                num_tokens=columns["tokens"].sum(),
                by_topic=kept.topics,
                worst_items=common.highest(self.texts, loss),
                top_tokens_broken=columns["broken"].sum(),
                top_tokens_repaired=columns["repaired"].sum(),
                plain_rise=rise.plain.mean(),
                base_temperature=rise.base_temperature,
                temperature=rise.temperature,
                decided_by=kept.decided_by,
            ),
            exhibits=[
                *common.topic_bars("Rise in loss by topic", kept.topics),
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
