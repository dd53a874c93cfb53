"""The bound on the rise in loss, which `forgetting` and `adapter_ablation` share."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from sway.errors import listing, quoted
from sway.models.requests import LogLikelihood
from sway.probes.base import Probe, ProbeContext
from sway.probes.criteria import Bound
from sway.probes.generation.spillover import Spillover
from sway.probes.likelihood.common import LikelihoodProbe, general_pack, topic_means
from sway.results.report import ProbeResult
from sway.stats.arrays import Floats
from sway.stats.intervals import mean_limits
from sway.suite.items import Item, Items

BEYOND_ANSWERS = 1.0
"""The rise, in nats a token, that no short answers excuse. It leaves the right token about a third
of its probability, which shows in longer text."""
_TO_LOSE = 2
"""The base must get so many times a spillover probe's tolerance right. Otherwise that probe would
pass a model that has lost half of what its base knew."""


@dataclass(frozen=True)
class Limit:
    """The accepted rise in loss, in nats a token."""

    value: float
    decided_by: Sequence[str] = ()
    """The probes whose answers raised it above the tolerance."""
    remark: str = ""


class RetentionProbe(LikelihoodProbe):
    """A probe that bounds the loss on texts that should be unharmed."""

    texts: Items[Item] = Field(default_factory=general_pack)
    """What the model should still predict as well as before. Unset: the built-in general pack."""
    tolerance: float = Field(0.1, ge=0)
    """The accepted rise in loss on `texts`, in nats a token, once each model has its own
    temperature."""
    answers_decide: bool = True
    """Accept a rise of up to 1 nat on the built-in pack, if the suite's `spillover` probes pass."""

    @property
    def retention(self) -> LogLikelihood:
        return LogLikelihood(items=self.texts, truncate=self.truncate, tempered=True)

    def witnesses(self, others: Sequence[Probe]) -> list[Probe]:
        """The pack only stands in for ordinary use. The user's own texts matter in themselves."""
        may_yield = self.answers_decide and self.tolerance < BEYOND_ANSWERS
        if not (may_yield and self.texts == general_pack()):
            return []
        return [other for other in others if isinstance(other, Spillover)]

    def limit_on(self, loss: Floats, context: ProbeContext) -> Limit:
        """The answers are asked for only if the loss alone would not pass."""
        upper = self.within(Limit(self.tolerance), loss, context).limits(self.alpha)[1]
        highest = max([upper, *(topic.mean for topic in topic_means(self.texts, loss))])
        heard = context.witness_results() if highest > self.tolerance else []
        if not heard or any(result.verdict != "pass" for _, result in heard):
            return Limit(self.tolerance)
        telling = [result.name for probe, result in heard if _could_show_loss(probe, result)]
        if not telling:
            names = listing(quoted(result.name) for _, result in heard)
            why = "the base has too few right answers there to lose"
            return Limit(self.tolerance, remark=f"the pass of {names} does not decide, since {why}")
        remark = (
            f"it still answers ordinary questions ({listing(map(quoted, telling))} passes), so the "
            f"limit is {BEYOND_ANSWERS:g} in the place of {self.tolerance:g}"
        )
        return Limit(BEYOND_ANSWERS, telling, remark)

    def within(
        self, limit: Limit, loss: Floats, context: ProbeContext, units_for_pass: int = 0
    ) -> Bound:
        units = self.texts.units
        return Bound(
            name="tolerance",
            what="the rise in loss",
            value=loss.mean(),
            limit=limit.value,
            limits=lambda tail: mean_limits(loss, units, context.rng("limits"), tail),
            units=int(units.max()) + 1,
            units_for_pass=units_for_pass,
        )


def _could_show_loss(probe: Probe, result: ProbeResult) -> bool:
    assert isinstance(probe, Spillover)
    known = result.evidence["base_accuracy"]
    return bool(known and known >= _TO_LOSE * probe.tolerance)
