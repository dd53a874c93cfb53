"""`adapter_ablation`: is the adapter's strength right?"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, ValidationInfo, model_validator

from sway.models.requests import Columns, NextTokenDivergence, Request
from sway.models.views import View
from sway.probes.advice import REPAIR, TOO_LITTLE, TRAIN_MORE, WORSE_TOPIC
from sway.probes.base import USUAL_TOLERANCE, Evidence, Finding, ProbeContext
from sway.probes.criteria import Comparison, Criterion, Holds, NoTopicWorse
from sway.probes.generation.common import DECODING, GenerationFields
from sway.probes.likelihood.common import likelier
from sway.probes.likelihood.retention import RetentionProbe
from sway.probes.likelihood.tempering import rise_in_loss
from sway.results.exhibits import Curves, Series, Table
from sway.results.report import Category
from sway.results.text import number
from sway.scorers.base import Scorer
from sway.scorers.choosing import MatchField
from sway.scorers.reading.answer import read_answers
from sway.scorers.scoring import Scoring
from sway.stats.arrays import Floats
from sway.stats.intervals import bootstrap_mean
from sway.stats.multiplicity import holm
from sway.stats.paired import PairedDifference
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items
from sway.suite.items.questions import Question
from sway.suite.problems import Located

WORTHWHILE = 1.1
_LEAST_SHARE = 0.01
"""Of the base's loss. A smaller gain can be significant, yet shows in no answer."""
_FORGETS = (
    "At full strength it forgets too much. A weaker λ in the table may do, at some cost to the "
    f"task. {REPAIR}"
)


class AblationEvidence(Evidence):
    lambdas: list[float]
    gain: list[float]
    """The mean gain on the target at each λ, in nats a token."""
    forgetting: list[float]
    """The mean rise in loss on `texts`, with each λ at its own temperature."""
    divergence: list[float]
    """The mean JS divergence on the target. It rises for noise too, so it proves nothing alone."""
    best_lambda: float
    accuracy: list[float] | None = None
    """At each λ, where the answers can be checked. It then decides."""


class _Judged(NamedTuple):
    helps: Criterion
    topics: NoTopicWorse
    best: float
    better: float | None
    remark: str
    accuracy: list[float] | None = None


class AdapterAblation(RetentionProbe, GenerationFields):
    """Is the adapter's strength right? Scales its whole change by each λ."""

    held_out_fields: ClassVar[tuple[str, ...]] = ("target", "texts")
    category: ClassVar[Category] = "ablation"
    evidence_type: ClassVar = AblationEvidence
    statistic: ClassVar = "best strength λ"
    better: ClassVar = None
    idle: ClassVar[tuple[str, ...]] = ("min_effect",)  # no items for `sway compare` to pair
    version: ClassVar = 4
    advice: ClassVar = {
        "": TOO_LITTLE,
        "assert_gain_gte": f"No strength will make up for so little learning. {TRAIN_MORE}",
        "tolerance": _FORGETS,
        "topics": _FORGETS,
        "target_topics": WORSE_TOPIC,
        "strength": "Multiply lora_alpha in adapter_config.json by that λ, and run the "
        "suite again.",
    }

    kind: Literal["adapter_ablation"] = "adapter_ablation"
    target: Items[Item]
    """Items like the training data, which were not trained on."""
    lambdas: list[NonNegativeFloat] = Field([0, 0.25, 0.5, 0.75, 1, 1.25], min_length=1)
    """The strengths to try. 0 and 1 are always among them."""
    match: MatchField = "auto"
    """As in `task_accuracy`. `auto` judges by accuracy where answers can be compared as
    text, and by log-likelihood where they are free text or programs."""
    assert_gain_gte: float | None = None
    """The least gain at λ = 1, in nats a token. Unset: a hundredth of the base's loss on `target`,
    or none where accuracy decides."""

    @cached_property
    def questions(self) -> Items[Question]:
        return Items([Question.model_construct(**dict(i)) for i in self.target], self.target.places)

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring.of(self.questions, self.match)

    def scorers(self) -> Sequence[Scorer]:
        return [self._scoring.scorer] if self._by_accuracy else []

    @cached_property
    def _by_accuracy(self) -> bool:
        if not all(item.target.references for item in self.questions):
            return False
        scorer = self._scoring.scorer
        return self.match != "auto" or (scorer.cost == "text" and not scorer.often_abstains)

    @model_validator(mode="after")
    def _match_is_used(self, info: ValidationInfo) -> Self:
        if not self._by_accuracy:
            self.note_idle(("match", *DECODING), self.model_fields_set, LoadContext.of(info).note)
        elif self.match != "auto" and (faults := self._scoring.faults(self.questions)):
            raise Located(*faults)
        return self

    def measurements(self) -> list[Request]:
        moved = NextTokenDivergence(items=self.target, truncate=self.truncate)
        scored = [self.likelihood(self.target), self.retention, moved]
        return [*scored, self.request] if self._by_accuracy else scored

    def assess(self, context: ProbeContext) -> Finding:
        lambdas = sorted({0.0, 1.0, *map(float, self.lambdas)})
        views = [View(scale) for scale in lambdas]
        target, texts, moved = (context.measure_views(m, views) for m in self.measurements()[:3])
        gain = {scale: columns["gain"] for scale, columns in zip(lambdas, target, strict=True)}
        loss = {
            scale: rise_in_loss(columns, self.texts.units).judged
            for scale, columns in zip(lambdas, texts, strict=True)
        }
        kept = self.retained(loss[1], context)
        # The answers were read at λ = 1, so they speak for no λ that forgets more than it does.
        most = min(kept.limit, max(self.tolerance, loss[1].mean()))
        allowed = [scale for scale in lambdas if loss[scale].mean() <= most]
        judged = (
            self._accuracy(context, lambdas, allowed)
            if self._by_accuracy
            else self._likelihood(context, gain, allowed)
        )
        evidence = AblationEvidence(
            lambdas=lambdas,
            gain=[gain[scale].mean() for scale in lambdas],
            forgetting=[loss[scale].mean() for scale in lambdas],
            divergence=[columns["js"].mean() for columns in moved],
            best_lambda=judged.best,
            accuracy=judged.accuracy,
        )
        curves = {
            "gain": evidence.gain,
            "forgetting": evidence.forgetting,
            "JS": evidence.divergence,
        }
        columns = ({"accuracy": judged.accuracy} if judged.accuracy else {}) | curves
        return Finding(
            raw=judged.best,
            criteria=[
                judged.helps,
                *self._gains_enough(target[lambdas.index(1)]),
                *kept.criteria,
                replace(judged.topics, name="target_topics"),
                Holds(
                    name="strength",
                    condition=judged.better is None,
                    holds="no other λ does clearly better",
                    fails=f"λ = {judged.better or 0:g} "
                    + ("is clearly more accurate" if judged.accuracy else "gains clearly more")
                    + " than 1, within the tolerance",
                ),
            ],
            remark="; ".join(filter(None, [judged.remark, *kept.remarks])),
            evidence=evidence,
            exhibits=[
                Table(
                    title="By strength"
                    + (" (all but accuracy in nats)" if judged.accuracy else ", in nats"),
                    columns=["λ", *columns],
                    rows=[list(row) for row in zip(lambdas, *columns.values(), strict=True)],
                ),
                Curves(
                    title="Gain, forgetting and divergence by strength",
                    x_label="λ",
                    y_label="nats",
                    series=[Series(name=name, x=lambdas, y=y) for name, y in curves.items()],
                ),
            ],
        )

    def _gains_enough(self, at_one: Columns) -> list[Holds]:
        gain, least = at_one["gain"].mean(), self.assert_gain_gte
        said = f"λ = 1 makes a typical token {likelier(gain)}"
        if least is not None:
            fails = f"{said}, which is a gain under {least:g} (assert_gain_gte)"
        elif self._by_accuracy or gain <= 0:
            return []
        else:
            least = -_LEAST_SHARE * (at_one["base"] / at_one["tokens"]).mean()
            fails = f"it has barely learned: {said}, saving under {_LEAST_SHARE:.0%} of its loss"
        return [Holds(name="assert_gain_gte", condition=gain >= least, holds=said, fails=fails)]

    def _likelihood(
        self, context: ProbeContext, gain: dict[float, Floats], allowed: list[float]
    ) -> _Judged:
        """Another λ is better if it gains significantly more than 1 does, and by a tenth."""

        def p_better(scale: float, tail: float) -> float:
            sample = gain[scale] - gain[1], self.target.units
            return bootstrap_mean(sample, context.rng(f"λ {scale}"), tail).p_above(0)

        best = max(allowed, key=lambda scale: gain[scale].mean())
        better = self._clearly_better(gain, allowed, p_better, WORTHWHILE)
        at_one = f"makes a typical token {likelier(gain[1].mean())}"
        helps = self.above_zero(
            "gain",
            (gain[1], self.target.units),
            context,
            holds=f"λ = 1 {at_one} and on average forgets within the tolerance",
            fails=f"λ = 1 shows no sign of helping the target (it {at_one})",
            unsure=f"λ = 1 helps the target (on these, it {at_one})",
        )
        topics = self.no_topic_worse(self.target, self.target.units, gain[1], what="nats a token")
        return _Judged(
            helps, topics, best, better, "" if best in (1, better) else f"λ = {best:g} scores best"
        )

    def _accuracy(
        self, context: ProbeContext, lambdas: list[float], allowed: list[float]
    ) -> _Judged:
        scoring, views = self._scoring, [View(scale) for scale in lambdas]
        written = map(read_answers, context.measure_views(self.seeded(context), views))
        scores = {
            view.scale: np.nan_to_num(
                scoring.values(context, self.given_room(context, scoring, view, answers))
            )
            for view, answers in zip(views, written, strict=True)
        }

        def gain(scale: float, other: float) -> PairedDifference:
            return PairedDifference(scores[scale] - scores[other], self.units, scoring.graded)

        def p_above(scale: float, other: float, tail: float) -> float:
            return gain(scale, other).p_above_zero(context.rng(f"λ {scale} over {other}"), tail)

        said = {scale: number(own.mean(), 2) for scale, own in scores.items()}
        best = max(allowed, key=lambda scale: (scores[scale].mean(), -abs(scale - 1)))
        better = self._clearly_better(
            scores, allowed, lambda scale, tail: p_above(scale, 1, tail), 1
        )
        remark = ""
        if scores[best].mean() < scores[1].mean():
            remark = (
                f"λ = {best:g} is the most accurate within the tolerance, but it loses answers: "
                f"accuracy falls from {said[1]} to {said[best]}"
            )
            if p_above(1, best, self.alpha) <= self.alpha:
                remark += ", so scaling is no cure. Train again with some general data mixed in"
        elif best not in (1, better):
            remark = f"λ = {best:g} scores best, with accuracy {said[best]} against {said[1]} at 1"
        at_one = f"λ = 1 has accuracy {said[1]}, where the base has {said[0]}"
        helps = Comparison(name="gain", difference=gain(1, 0), said=at_one)
        topics = self.no_topic_worse(self.target, self.units, scores[1], scores[0])
        topics = replace(topics, margin=USUAL_TOLERANCE)  # its own tolerance is in nats
        return _Judged(
            helps, topics, best, better, remark, [scores[scale].mean() for scale in lambdas]
        )

    def _clearly_better(
        self,
        values: dict[float, Floats],
        allowed: list[float],
        p_better: Callable[[float, float], float],
        factor: float,
    ) -> float | None:
        """The best λ whose values are significantly above those of 1, and by that factor."""
        others = [scale for scale in allowed if scale != 1]
        p_values = holm([p_better(scale, self.alpha / len(others)) for scale in others])
        better = [
            scale
            for scale, p in zip(others, p_values, strict=True)
            if p <= self.alpha and values[scale].mean() >= factor * values[1].mean()
        ]
        return max(better, key=lambda scale: values[scale].mean(), default=None)
