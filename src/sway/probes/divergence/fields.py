"""The fields that probes of next-token divergence share."""

from typing import ClassVar, Literal

from pydantic import Field

from sway.errors import quoted
from sway.models.requests import NextTokenDivergence
from sway.probes.base import ModelProbe, ProbeContext
from sway.probes.criteria import BeatsNullAdapters
from sway.stats.scales import LOG
from sway.suite.items import Item, Items

MOST_MOVED = 5


class DivergenceProbe(ModelProbe):
    category: ClassVar = "adherence"
    inherits: ClassVar[tuple[str, ...]] = (*ModelProbe.inherits, "top_k")

    prompts: Items[Item]
    """The items to compare predictions on: a list or a file."""
    divergence: Literal["js", "kl"] = "js"
    """Jensen-Shannon or KL(base‖ft), in nats. JS is at most ln 2; KL lets one prompt dominate."""
    positions: Literal["last", "all"] | None = None
    """Where to compare. Unset: an item's completion or assistant tokens, or else its last."""
    top_k: int | None = Field(None, ge=1)
    """Compare only the base's top k tokens, plus one bucket for the rest. Unset is exact."""

    def measurements(self) -> tuple[NextTokenDivergence]:
        request = NextTokenDivergence(
            items=self.prompts, truncate=self.truncate, positions=self.positions, top_k=self.top_k
        )
        return (request,)

    def under_a_new_head(self, context: ProbeContext) -> list[BeatsNullAdapters]:
        """A trained head magnifies the change that it was trained on, even if that is noise. So
        what the head reads must have moved more than noise would move it, too."""
        if is_new := context.provenance.new_head:
            context.events.note(
                f"{quoted(self.name)}: the base has no such head as the fine-tune's, so "
                "predictions are compared with those of that trained head on the untouched base."
            )
        elif not context.provenance.retrained_head:
            return []
        (request,) = self.measurements()
        moved = BeatsNullAdapters(
            name="feature_shift",
            claim=("" if is_new else "its head was retrained, and it ")
            + "moves what its head reads",
            otherwise="fail" if is_new else "warn",
            measurement=request,
            statistic=lambda columns, _: columns["feature_shift"].mean(),
            per_item=context.measure(request)["feature_shift"],
            scale=LOG,
            min_ratio=2,
            statistic_name="mean squared shift of the head's input",
        )
        return [moved]
