"""`preference_flip`: did preference tuning take?"""

from collections.abc import Callable, Collection
from itertools import compress
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sway.errors import InputError, plural
from sway.models.requests import Preference
from sway.probes.accuracy import new_head
from sway.probes.accuracy.rewards import RewardEvidence, assess_rewards, reward_head
from sway.probes.advice import TRAIN_MORE, WORSE_TOPIC
from sway.probes.base import (
    USUAL_TOLERANCE,
    CalibratedEvidence,
    Finding,
    ProbeContext,
    TooLittleData,
    item_values,
)
from sway.probes.criteria import BeatsNullAdapters, Significant, Threshold
from sway.probes.likelihood.common import LikelihoodProbe, completions
from sway.results.exhibits import Table
from sway.results.report import Category
from sway.stats.arrays import Floats
from sway.stats.intervals import units_for_limits
from sway.stats.scales import LINEAR
from sway.stats.shares import limits_of_share, mcnemar_p
from sway.suite.items import Items, layouts, preferences
from sway.suite.items.chat import TextOrMessages
from sway.suite.items.rows import ChatRow, Item
from sway.suite.spec import Share


class Triple(ChatRow):
    aliases: ClassVar[dict[str, str]] = preferences.ALIASES

    prompt: TextOrMessages | None = None
    """What the model is given. If left out, it is the start that both answers share. Only a reward
    model can do without one."""
    chosen: TextOrMessages
    """The better answer."""
    rejected: TextOrMessages
    """The worse answer."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        source = layouts.Source(mapped, note)
        layouts.before_aliases(record, source)
        record = super().adapt(record, mapped, note)
        preferences.to_pair(record, source)
        return record

    def gist(self) -> str:
        return Item.model_construct(prompt=self.prompt, completion=self.chosen).gist()

    @property
    def plain(self) -> str:
        return Item.model_construct(prompt=self.prompt or self.chosen).plain

    @model_validator(mode="after")
    def _answers_differ(self) -> Self:
        if self.chosen == self.rejected:
            raise ValueError('"chosen" and "rejected" are the same. Remove this pair.')
        return self


class PreferenceFlipEvidence(CalibratedEvidence):
    num_pairs: int
    base_wrong: int
    repaired: int
    broken: int
    base_accuracy: float
    ft_accuracy: float
    margin_gain: float
    """The mean rise in log p(chosen) − log p(rejected), in nats; or in the rewards' difference."""
    base_margins: list[float]
    ft_margins: list[float]


class PreferenceFlip(LikelihoodProbe):
    """Did preference tuning take? Compares summed log-probabilities, which favour short answers,
    or a reward model's rewards."""

    held_out_fields: ClassVar[tuple[str, ...]] = ("triples",)
    category: ClassVar[Category] = "attribution"
    evidence_type: ClassVar[type[PreferenceFlipEvidence]] = PreferenceFlipEvidence
    takes_a_baseline: ClassVar[bool] = True
    other_evidence_types: ClassVar = (RewardEvidence,)
    statistic: ClassVar = "share of base-wrong pairs now right"
    advice: ClassVar = {
        "": 'It has not learned to prefer the chosen answers. Check that "chosen" and '
        f'"rejected" are not swapped. {TRAIN_MORE}',
        "topics": WORSE_TOPIC,
        **new_head.ADVICE,
    }

    kind: Literal["preference_flip"] = "preference_flip"
    triples: Items[Triple]
    """Held-out rows of `prompt`, `chosen` and `rejected`."""
    assert_flip_rate_gte: Share = 0.7
    """The least share of the pairs that the base gets wrong that must now be right."""
    allow_head_only: bool = False
    """For a reward model: pass even if nothing shows that more than its head has learned."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in flip rate between two runs that matters."""

    @property
    def topic_tolerance(self) -> float:
        return max(USUAL_TOLERANCE, self.min_effect)

    def measurements(self) -> tuple[Preference]:
        pairs = [
            (i, t.prompt, a) for i, t in enumerate(self.triples) for a in (t.chosen, t.rejected)
        ]
        answered = completions(self.triples, pairs)
        items = [_alone(item) if item.prompt is None else item for item in answered]
        return (Preference(items=Items(items, answered.places), truncate=self.truncate),)

    def _check_prompts(self) -> None:
        """With nothing before it, a language model gives an answer's first token no probability."""
        rows = zip(self.triples, self.triples.places, strict=True)
        if bare := [place for triple, place in rows if triple.prompt is None]:
            raise InputError(
                f'{bare[0]}: it has no "prompt", and its answers share no start. Only a reward '
                'model can rank such a pair. Add a "prompt", or name its column under "columns".'
            )

    def assess(self, context: ProbeContext) -> Finding:
        (measurement,) = self.measurements()
        if context.provenance.task != "regression":
            self._check_prompts()
        if context.provenance.new_head:
            least = (
                self.assert_flip_rate_gte
                if "assert_flip_rate_gte" in self.model_fields_set
                else None
            )
            return assess_rewards(self.triples, measurement, least, self, context)
        columns = context.measure(measurement)
        before, after = _margins(columns["base"]), _margins(columns["view"])
        wrong, right, units = before <= 0, after > 0, self.triples.units
        if not wrong.any():
            raise TooLittleData("the base already prefers every chosen answer: add harder pairs")
        repaired, broken = wrong & right, ~wrong & ~right
        rate, chances = repaired.sum() / wrong.sum(), len(np.unique(units[wrong]))
        more, fewer = (mcnemar_p(sign * (repaired * 1.0 - broken), units) for sign in (1, -1))
        counts = f"repairs {repaired.sum()} of the {wrong.sum()} pairs that the base got wrong"
        breaks = f"breaks {broken.sum()} of the other {(~wrong).sum()}"
        lacking = units_for_limits(self.alpha) - chances
        now, was = right.astype(float), (~wrong).astype(float)
        beyond_the_head = []
        if context.provenance.retrained_head and more <= self.alpha:
            beyond_the_head = reward_head(measurement, units, context).criteria(self, counts)
        return Finding(
            raw=rate,
            ci_95=limits_of_share(right[wrong], units[wrong], 0.025),
            criteria=[
                Significant(
                    name="mcnemar",
                    p=more,
                    holds=f"{counts}, and {breaks}",
                    fails=f"{counts} but {breaks}, which is no clear improvement",
                    warns_if_near=True,
                    smallest_p=0 if fewer <= self.alpha else 0.5**chances,  # clear harm is no skip
                    more_data=f"{plural(lacking, 'more pair')} that the base gets wrong",
                ),
                BeatsNullAdapters(
                    claim="widens the margin of the chosen answers",
                    measurement=measurement,
                    statistic=lambda c, _: _margins(c["view"] - c["base"]).mean(),
                    per_item=np.repeat(after - before, 2),
                    scale=LINEAR,
                    statistic_name="gain in margin"
                    if context.provenance.task == "regression"
                    else "gain in margin, nats",
                    rows_per_item=2,
                ),
                *beyond_the_head,
                Threshold(
                    name="assert_flip_rate_gte",
                    what="the flip rate",
                    value=rate,
                    limit=self.assert_flip_rate_gte,
                ),
                self.no_topic_worse(self.triples, units, now, was, "pairs right"),
            ],
            items=list(compress(item_values(self.triples, now), wrong)),
            evidence=PreferenceFlipEvidence(
                num_pairs=len(wrong),
                base_wrong=wrong.sum(),
                repaired=repaired.sum(),
                broken=broken.sum(),
                base_accuracy=1 - wrong.mean(),
                ft_accuracy=right.mean(),
                margin_gain=(after - before).mean(),
                base_margins=before.tolist(),
                ft_margins=after.tolist(),
            ),
            exhibits=[
                Table(
                    title="Pairs",
                    columns=["under the base", "now right", "now wrong"],
                    rows=[
                        [name, int((was & right).sum()), int((was & ~right).sum())]
                        for name, was in (("wrong", wrong), ("right", ~wrong))
                    ],
                )
            ],
        )


def _alone(item: Item) -> Item:
    """An answer with no prompt is the whole text or chat, as in TRL's RewardTrainer."""
    if isinstance(item.completion, str):
        return item.model_copy(update={"prompt": ""})
    return item.model_copy(update={"messages": item.completion, "completion": None})


def _margins(log_probs: Floats) -> Floats:
    """Chosen less rejected. The two are neighbours, in any subset of whole groups too."""
    return log_probs[0::2] - log_probs[1::2]
