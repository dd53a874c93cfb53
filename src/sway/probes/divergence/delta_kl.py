"""`delta_kl`: did the adapter change the predictions?"""

import math
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from sway.models.requests import Columns
from sway.probes.advice import REPAIR, TRAIN_MORE
from sway.probes.base import CalibratedEvidence, Finding, ProbeContext, item_values
from sway.probes.criteria import BeatsNullAdapters, Bound, Criterion, Threshold
from sway.probes.divergence.fields import MOST_MOVED, DivergenceProbe
from sway.results.exhibits import Table
from sway.results.record import Record
from sway.results.text import excerpt
from sway.stats.arrays import Floats
from sway.stats.intervals import mean_interval, mean_limits
from sway.stats.scales import LOG

_LEAST_FOR_PARTS = 20
"""With fewer prompts, a fifth is too few to be a part rather than an outlier."""


class TokenShift(Record):
    token: str
    base: float
    """The token's probability under the base."""
    ft: float


class MovedPrompt(Record):
    id: str
    text: str
    value: float
    gained: list[TokenShift]
    """At the position that moved most."""
    lost: list[TokenShift]


class DeltaKLEvidence(CalibratedEvidence):
    divergence_kind: Literal["js", "kl"]
    num_prompts: int
    per_prompt: list[float]
    max: float
    percentiles: dict[str, float]
    top_token_changed: float
    """The share of prompts whose likeliest token changed, at any position compared."""
    new_token_mass: float
    """The mean probability on tokens that the base lacks, which the divergence leaves out."""
    most_moved: list[MovedPrompt]


class DeltaKL(DivergenceProbe):
    """Did the adapter change what the model predicts? Shows change, not improvement."""

    evidence_type: ClassVar = DeltaKLEvidence
    version: ClassVar = 2
    advice: ClassVar = {
        "": "It has hardly changed the model on these prompts. Try prompts like its "
        f"training data. {TRAIN_MORE}",
        "assert_mean_lte": "It changes more here than you allow. Give these prompts to a "
        f"repair as --keep FILE. {REPAIR}",
    }

    kind: Literal["delta_kl"] = "delta_kl"
    assert_mean_gte: float = Field(0.02, ge=0)
    """The least mean divergence. The default applies only when calibration is off."""
    assert_mean_lte: float | None = Field(None, ge=0)
    """Turns the question round: these prompts must stay put, moving no more than this."""
    min_effect: float = Field(0.001, ge=0)
    """The smallest change in mean divergence between two runs that matters."""

    @property
    def plain_question(self) -> str:
        if self.assert_mean_lte is None:
            return super().plain_question
        return "Did its predictions on these prompts stay put?"

    @property
    def statistic(self) -> str:
        return f"mean {self.divergence.upper()} divergence"

    @property
    def better(self) -> Literal["lower"] | None:
        return None if self.assert_mean_lte is None else "lower"

    def assess(self, context: ProbeContext) -> Finding:
        columns = context.measure(*self.measurements())
        values = columns[self.divergence]
        moved = self._most_moved(columns, context)
        largest = math.log(2) if self.divergence == "js" else math.inf
        noun = "class" if context.provenance.task == "classification" else "token"
        return Finding(
            raw=values.mean(),
            ci_95=mean_interval(values, self.prompts.units, context.rng("interval"), (0, largest)),
            criteria=self._criteria(values, context),
            advice=self._if_only_noise(values.mean(), context),
            items=item_values(self.prompts, values),
            evidence=DeltaKLEvidence(
                divergence_kind=self.divergence,
                num_prompts=len(values),
                per_prompt=values.tolist(),
                max=values.max(),
                percentiles={f"p{q}": np.percentile(values, q) for q in (10, 25, 50, 75, 90, 99)},
                top_token_changed=columns["top_token_changed"].mean(),
                new_token_mass=columns["new_token_mass"].mean(),
                most_moved=moved,
            ),
            exhibits=[self._table(moved[:3], noun)],
        )

    def _if_only_noise(self, mean: float, context: ProbeContext) -> str:
        """Where it has plainly changed the model, and so can fail only against noise."""
        asks_only_that = not {"assert_mean_gte", "assert_mean_lte"} & self.model_fields_set
        if not asks_only_that or mean < self.assert_mean_gte:
            return ""
        if context.provenance.new_head or context.provenance.retrained_head:
            return "The change may all be its head's. Judge its answers with task_accuracy."
        return (
            "It does change the model, but so does noise of its size, so this shows no learning. "
            "Judge it with task_accuracy or target_lift on items like its training data."
        )

    def _table(self, moved: list[MovedPrompt], noun: str) -> Table:
        return Table(
            title=f"Most-moved prompts, and the {noun} that gained and lost most",
            columns=["prompt", self.divergence.upper(), "gained", "lost"],
            rows=[[excerpt(m.text, 60), m.value, _first(m.gained), _first(m.lost)] for m in moved],
        )

    def _criteria(self, values: Floats, context: ProbeContext) -> list[Criterion]:
        written = "assert_mean_gte" in self.model_fields_set
        floor = Threshold(
            name="assert_mean_gte",
            what=self.statistic,
            value=values.mean(),
            limit=self.assert_mean_gte,
            fallback=not written,
        )
        if self.assert_mean_lte is None:
            noise = BeatsNullAdapters(
                claim="moves predictions",
                measurement=self.measurements()[0],
                statistic=lambda columns, _: columns[self.divergence].mean(),
                per_item=values,
                scale=LOG,
                min_ratio=2,
            )
            if len(values) >= _LEAST_FOR_PARTS:
                in_part = replace(
                    noise,
                    claim="moves a fifth of the prompts",
                    statistic=lambda columns, _: _top_fifth(columns[self.divergence]),
                    statistic_name=f"{self.statistic} of the most-moved fifth",
                )
                noise = replace(noise, or_else=in_part)
            return [noise, *self.under_a_new_head(context), floor]
        units = self.prompts.units
        bound = Bound(
            name="assert_mean_lte",
            what=self.statistic,
            value=values.mean(),
            limit=self.assert_mean_lte,
            limits=lambda tail: mean_limits(values, units, context.rng("limits"), tail),
            units=int(units.max()) + 1,
        )
        return [bound, floor] if written else [bound]

    def _most_moved(self, columns: Columns, context: ProbeContext) -> list[MovedPrompt]:
        def shifts(index: int, side: str) -> list[TokenShift]:
            tokens, before, after = (columns[f"{side}_{c}"][index] for c in ("id", "base", "ft"))
            return [
                TokenShift(token=context.decode([token]), base=base, ft=ft)
                for token, base, ft in zip(tokens.tolist(), before, after, strict=True)
                if (ft > base if side == "gained" else ft < base)
            ]

        values = columns[self.divergence]
        return [
            MovedPrompt(
                id=self.prompts.ids[index],
                text=excerpt(self.prompts[index].plain, 200),
                value=values[index],
                gained=shifts(index, "gained"),
                lost=shifts(index, "lost"),
            )
            for index in np.argsort(-values, kind="stable")[:MOST_MOVED].tolist()
            if values[index] > 0
        ]


def _top_fifth(values: Floats) -> float:
    return float(np.sort(values)[-math.ceil(len(values) / 5) :].mean())


def _first(shifts: list[TokenShift]) -> str | None:
    return f'"{shifts[0].token}"' if shifts else None
