"""The fields of `routing_affinity`, where its runs come from, and how they are judged."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from sway.errors import listing, plural, quoted
from sway.models.requests import ExpertCounts, Generate, Request
from sway.models.routing.counts import RoutingCounts
from sway.models.routing.files import read_stats
from sway.models.routing.running_totals import differenced, refuse_running_totals
from sway.models.views import BASE, FT
from sway.probes.base import Finding, ModelProbe, ProbeContext, TooLittleData
from sway.probes.criteria import BeatsShuffles, Criterion, Holds
from sway.probes.routing.affinity.atlas import RoutingAffinityEvidence, atlas
from sway.probes.routing.affinity.cautions import cautions, more_runs, unlike_layers
from sway.probes.routing.affinity.outputs import artifacts, exhibits
from sway.probes.routing.affinity.recording import Counted, questions, record
from sway.stats.affinity_null import AffinityTest, affinity_test, runs_to_reach
from sway.stats.shuffles import shuffle_p
from sway.suite.context import LoadContext, LocalPath
from sway.suite.items import Item, Items
from sway.suite.problems import located

STUB = 50
"""A run this many times shorter than the median can leave the test nothing to work with."""


class RoutingAffinity(ModelProbe):
    """Do a mixture-of-experts model's experts keep to topics? Shows which belong to which."""

    category: ClassVar = "structure"
    evidence_type: ClassVar = RoutingAffinityEvidence
    keeps_copies: ClassVar[bool] = True
    statistic: ClassVar = "mean expert specialisation, 0 to 1"
    idle: ClassVar = ("min_effect",)  # no items for `sway compare` to pair
    advice: ClassVar = {
        "": "The experts do not follow these topics, or there are too few runs to see it. "
        "Add runs for each topic, or choose topics that differ more.",
    }

    kind: Literal["routing_affinity"] = "routing_affinity"
    stats: LocalPath | None = None
    """A folder of runs named <topic>_<index>.txt or .coli_usage, of `layer expert count`."""
    cumulative: bool | None = None
    """The files are running totals, so take each from the next. Unset: such files are refused."""
    prompts: Items[Item] | None = None
    """Instead of `stats`: items, each with a `topic`, to run through the suite's model."""
    view: Literal["base", "ft"] | None = None
    """Which model routes the prompts. Unset: `ft` if there is one, else `base`."""
    tokens: Counted = "prompt"
    """Which tokens count: the `prompt`'s, those `generated` greedily after it, or `all`."""
    max_new_tokens: int = Field(64, ge=1)
    """The most tokens to generate after each prompt."""
    min_count: int = Field(30, ge=1)
    """Experts selected fewer times than this, over all runs, are dropped as sparse."""
    min_runs: int = Field(2, ge=1)
    """Experts that fired in fewer runs of their top topic are dropped as unreplicated."""
    top_experts: int | None = Field(None, ge=1)
    """Experts per topic for leave-one-out accuracy. Unset: 1% of those that fired, at least 5."""

    _read: RoutingCounts | None = PrivateAttr(None)

    @property
    def needs(self) -> Literal["nothing", "model", "fine_tune"]:
        if self.prompts is None:
            return "nothing"
        return "fine_tune" if self.view == "ft" else "model"

    @model_validator(mode="after")
    def _one_source(self, info: ValidationInfo) -> Self:
        if (self.stats is None) == (self.prompts is None):
            raise ValueError(
                'give one of "stats" (a folder of recorded runs) and "prompts" (to run through '
                f"the model), not {'neither' if self.stats is None else 'both'}."
            )
        if self.tokens == "prompt" and "max_new_tokens" in self.model_fields_set:
            raise ValueError('"max_new_tokens" needs "tokens" to be generated or all. Set that.')
        if self.prompts is not None:
            if self.cumulative is not None:
                raise ValueError('"cumulative" describes the files of "stats". Remove it.')
            places = zip(self.prompts.places, self.prompts, strict=True)
            if bare := [place for place, item in places if item.topic is None]:
                raise ValueError(f'every prompt needs a "topic". Add one at {listing(bare)}.')
        elif self.view is not None:
            raise ValueError('"view" chooses a model, and "stats" needs none. Remove "view".')
        elif self.tokens != "prompt":
            raise ValueError('"tokens" is for "prompts": "stats" are already counted. Remove it.')
        elif self.stats is not None:
            context, key = LoadContext.of(info), (Path(self.stats), RoutingCounts)
            with located():
                if key not in context.loaded:
                    context.loaded[key] = read_stats(Path(self.stats), context.note)
                self._read = runs = context.loaded[key]
                if self.cumulative:
                    self._read = differenced(runs, self.stats, context.note)
                elif self.cumulative is None:
                    refuse_running_totals(runs, self.stats)
        return self

    def measurements(self) -> list[Request]:
        return [] if self.prompts is None else [*filter(None, self._requests(self.prompts))]

    def _requests(self, prompts: Items[Item]) -> tuple[ExpertCounts, Generate | None]:
        counts = ExpertCounts(items=prompts, truncate=self.truncate, gates=True)
        if self.tokens == "prompt":
            return counts, None
        asked, most = questions(prompts), self.max_new_tokens
        writing = Generate(items=asked, truncate=self.truncate, max_new_tokens=most)
        return replace(counts, only_answers=self.tokens == "generated"), writing

    def assess(self, context: ProbeContext) -> Finding:
        runs = self._runs(context)
        if len(runs.topics) < 2:
            raise TooLittleData(
                f"every run has the topic {quoted(runs.topics[0])}, and an expert can only prefer "
                "one topic to another: add runs on a second topic"
            )
        rng, top = context.rng("topics"), self.top_experts or max(5, len(runs.experts) // 100)
        min_count, alpha = self.min_count, self.alpha
        with context.events.task("shuffling topics"):
            test = affinity_test(runs.counts, runs.labels, runs.units, rng, min_count, alpha)
        raw, evidence = atlas(runs, test, min_count, self.min_runs, top, alpha)
        for caution in cautions(runs, evidence, test.tested, alpha):
            context.events.note(f"{quoted(self.name)}: {caution}")
        starved = self._enough_left(runs, test)
        criteria = [self._criterion(runs, test, evidence), *starved]
        if not starved and any(unlike_layers(runs)):
            said = "the runs do not all have the same layers, which makes false specialists"
            criteria.append(Holds(name="layers", condition=False, fails=said, otherwise="warn"))
        return Finding(
            raw=raw,
            criteria=criteria,
            remark="" if raw is None else self._remark(evidence),
            evidence=evidence,
            exhibits=exhibits(evidence, alpha),
            artifacts=artifacts(runs, evidence),
        )

    def _runs(self, context: ProbeContext) -> RoutingCounts:
        if self._read is not None:
            return self._read
        assert self.prompts is not None
        view = FT if context.models.ft and self.view != "base" else BASE
        return record(*self._requests(self.prompts), context, view)

    def _criterion(
        self, runs: RoutingCounts, test: AffinityTest, evidence: RoutingAffinityEvidence
    ) -> Criterion:
        if evidence.dropped_sparse == evidence.num_experts:
            return Holds(
                name="min_count",
                condition=False,
                fails=f"too little data: no expert was selected {self.min_count} times. Add or "
                'lengthen runs, or lower "min_count"',
                otherwise="skip",
            )
        needed = runs_to_reach(self.alpha, len(runs.topics), paired=runs.paired, lone_expert=False)
        return BeatsShuffles(
            claim="experts keep to topics",
            observed=test.observed,
            draws=lambda _rng, _count: test.draws,  # the shuffles behind the q-values
            smallest_p=evidence.smallest_p,
            more_data=more_runs(runs, needed),
        )

    def _enough_left(self, runs: RoutingCounts, test: AffinityTest) -> list[Criterion]:
        """One stub of a run thins all others to nothing, and a large p then shows nothing."""
        totals = runs.counts.sum(1)
        starved = totals.min() < len(runs.experts) and np.median(totals) >= STUB * totals.min()
        if not starved or shuffle_p(test.observed, test.draws) <= self.alpha:
            return []
        fails = (
            "too little data: thinning to the shortest run leaves "
            f"{plural(test.thinned_to, 'selection')} of each. Remove or lengthen "
            f"{runs.name(int(totals.argmin()))}"
        )
        return [Holds(name="run_length", condition=False, fails=fails, otherwise="skip")]

    def _remark(self, evidence: RoutingAffinityEvidence) -> str:
        dropped = evidence.dropped_unreplicated
        if not evidence.experts:
            return f'"min_runs" ({self.min_runs}) drops all {plural(dropped, "expert")}: lower it'
        kept = plural(len(evidence.experts), "expert")
        others = f', after "min_runs" dropped {dropped:,}' if dropped else ""
        return f"q ≤ {self.alpha:g} for {evidence.num_significant:,} of {kept}{others}"
