"""`paraphrase_invariance`: did it learn the fact, and not only its wording?"""

from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sway.models.requests import LogLikelihood
from sway.probes.advice import TRAIN_MORE
from sway.probes.base import CalibratedEvidence, Finding, PerItem, ProbeContext, item_values
from sway.probes.criteria import BeatsNullAdapters
from sway.probes.likelihood.common import LikelihoodProbe, completions
from sway.results.exhibits import Bars
from sway.results.report import Category, ProbeResult
from sway.results.text import number
from sway.stats.arrays import Floats, Ints
from sway.stats.foils import adjusted_net, net
from sway.stats.scales import LINEAR
from sway.suite.items import Items, layouts
from sway.suite.items.chat import TextOrMessages
from sway.suite.items.rows import ChatRow
from sway.suite.items.values import FromJson, unpack

OTHER_GOLDS = 3


class Case(ChatRow):
    aliases: ClassVar[dict[str, str]] = {
        "question": "prompt",
        "answer": "gold",
        "completion": "gold",
        "system_prompt": "system",
    }

    prompt: TextOrMessages
    """The wording that was trained on."""
    gold: TextOrMessages
    """The right answer. Text is joined to the prompt exactly as written."""
    paraphrases: Annotated[list[TextOrMessages], Field(min_length=1), FromJson]
    """Other wordings of the prompt, which were not trained on."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        record = super().adapt(record, mapped, note)
        if "system" in record and isinstance(others := unpack(record.get("paraphrases")), list):
            record["paraphrases"] = [layouts.with_system(record["system"], p) for p in others]
            layouts.system_prompt(record, "prompt", layouts.Source(mapped, note))
        return record

    @model_validator(mode="after")
    def _paraphrases_differ(self) -> Self:
        if self.prompt in self.paraphrases:
            raise ValueError("one of its paraphrases is the prompt itself. Reword or remove it.")
        return self


class ParaphraseEvidence(CalibratedEvidence):
    num_cases: int
    verbatim_gain: float
    """Net of the gain on other cases' golds, as are `paraphrase_gain` and the per-case lists."""
    paraphrase_gain: float
    style_gain: float
    """The gain on other cases' golds, after the trained wording."""
    per_case_verbatim: list[float]
    per_case_paraphrase: list[float]


class ParaphraseInvariance(LikelihoodProbe):
    """Did the adapter learn the fact, or only its wording?"""

    category: ClassVar[Category] = "attribution"
    evidence_type: ClassVar[type[ParaphraseEvidence]] = ParaphraseEvidence
    takes_a_baseline: ClassVar[bool] = True
    statistic: ClassVar = "paraphrase gain over verbatim gain"
    version: ClassVar = 2
    advice: ClassVar = {
        "": "Add cases: about 60 are usually enough to tell.",
        "verbatim": f"Check that these are the cases that it was trained on. {TRAIN_MORE}",
        "min_generalization_ratio": "It has learned the wording rather than the fact. Train on "
        "several wordings of each.",
        "null_adapters": "Noise of its size could do as much on so few cases. About 60 are usually "
        "enough to tell.",
    }

    kind: Literal["paraphrase_invariance"] = "paraphrase_invariance"
    cases: Items[Case]
    """Rows of `prompt`, `gold` and `paraphrases`."""
    min_generalization_ratio: float = Field(0.5, ge=0)
    """The share of the verbatim gain that paraphrases must clearly keep."""
    min_effect: float = Field(0.05, ge=0)
    """The smallest change in the ratio between two runs that matters."""

    @model_validator(mode="after")
    def _golds_differ(self) -> Self:
        if len(self.cases) > 1 and all(case.gold == self.cases[0].gold for case in self.cases):
            raise ValueError(
                'every case has the same "gold", so a fact cannot be told from a habit. '
                "Add cases with other answers."
            )
        return self

    def measurements(self) -> list[LogLikelihood]:
        """Each wording, followed by its own gold and then by other cases' golds.

        The others are a case's successors in one shuffled ring, so every gold is used equally
        often, and a liking for some golds whatever the prompt cancels exactly.
        """
        cases, ring = self.cases, self._ring
        golds = ring[(np.argsort(ring)[:, None] + np.arange(self._width)) % len(cases)].tolist()
        measurements = []
        for wordings in ([[case.prompt] for case in cases], [case.paraphrases for case in cases]):
            pairs = [
                (i, prompt, cases[j].gold)
                for i, prompts in enumerate(wordings)
                for prompt in prompts
                for j in golds[i]
            ]
            measurements.append(self.likelihood(completions(cases, pairs)))
        return measurements

    @classmethod
    def per_item(cls, result: ProbeResult) -> PerItem:
        gains = np.transpose([result.evidence[f"per_case_{s}"] for s in ("paraphrase", "verbatim")])
        return PerItem(gains, np.zeros(len(gains)), lambda g, _: g[:, 0].sum() / g[:, 1].sum())

    @property
    def _width(self) -> int:
        return 1 + max(1, min(OTHER_GOLDS, len(self.cases) - 1))

    @property
    def _ring(self) -> Ints:
        return np.argsort(self.cases.content_hashes, kind="stable")

    def _table(self, gain: Floats) -> Floats:
        return gain.reshape(-1, self._width)

    def _adjusted_net(self, table: Floats) -> Floats:
        ring = self._ring
        return adjusted_net(table[ring])[np.argsort(ring)]

    def assess(self, context: ProbeContext) -> Finding:
        trained, reworded = self.measurements()
        as_trained, units = self._table(context.measure(trained)["gain"]), self.cases.units
        counts = np.array([len(case.paraphrases) for case in self.cases])
        sums = np.add.reduceat(
            self._table(context.measure(reworded)["gain"]), counts.cumsum() - counts
        )
        as_reworded = sums / counts[:, None]
        verbatim, paraphrase, style = net(as_trained), net(as_reworded), as_trained[:, 1:].mean()
        ratio, floor = (
            paraphrase.mean() / (verbatim.mean() or np.inf),
            self.min_generalization_ratio,
        )
        learned = self.above_zero(
            "verbatim",
            (self._adjusted_net(as_trained), units),
            context,
            holds="",
            fails="shows no sign of favouring each prompt's own answer over other cases' answers, "
            "so it may have learned only their style",
            unsure="it favours each prompt's own answer over other cases' answers",
        )
        kept = f"paraphrases keep {number(100 * ratio, 2)}% of the gain"
        return Finding(
            raw=ratio if learned.p <= self.alpha else None,  # a ratio to noise means nothing
            criteria=[
                learned,
                self.above_zero(
                    "min_generalization_ratio",
                    (self._adjusted_net(as_reworded - floor * as_trained), units),
                    context,
                    holds=f"{kept}, clearly over {floor:.0%}",
                    fails=f"{kept}, clearly under {floor:.0%}"
                    if learned.p <= self.alpha
                    else f"paraphrases clearly keep under {floor:.0%} of the verbatim gain",
                    unsure=f"paraphrases keep over {floor:.0%} of the gain"
                    + f" (on these, {kept})" * (learned.p <= self.alpha),
                    must_be_refuted=True,
                ),
                BeatsNullAdapters(
                    claim="favours each prompt's own answer",
                    measurement=trained,
                    statistic=lambda columns, _: net(self._table(columns["gain"])).mean(),
                    per_item=np.repeat(verbatim, self._width),
                    scale=LINEAR,
                    statistic_name="verbatim gain, nats a token",
                    rows_per_item=self._width,
                    warns_if_near=True,
                ),
            ],
            items=item_values(self.cases, paraphrase),
            evidence=ParaphraseEvidence(
                num_cases=len(units),
                verbatim_gain=verbatim.mean(),
                paraphrase_gain=paraphrase.mean(),
                style_gain=style,
                per_case_verbatim=verbatim.tolist(),
                per_case_paraphrase=paraphrase.tolist(),
            ),
            exhibits=[
                Bars(
                    title="Gain, nats a token",
                    labels=["trained wording, net of style", "paraphrases, net of style", "style"],
                    values=[verbatim.mean(), paraphrase.mean(), style],
                )
            ],
        )
