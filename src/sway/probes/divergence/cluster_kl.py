"""`cluster_kl`: did the adapter move some topics and leave the rest?"""

import math
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sway.errors import did_you_mean, listing, plural, quoted
from sway.models.embeddings import DEFAULT_ENCODER
from sway.models.requests import Columns
from sway.probes import base
from sway.probes.advice import REPAIR
from sway.probes.criteria import BeatsNullAdapters, BeatsShuffles, Criterion, Holds, Threshold
from sway.probes.divergence.clusters import Clusters, by_kmeans, by_topic
from sway.probes.divergence.fields import MOST_MOVED, DivergenceProbe
from sway.results.exhibits import Bars, Exhibit, Table
from sway.results.report import ProbeResult, Verdict
from sway.results.text import excerpt, lower_bound
from sway.stats.arrays import Floats, Ints, codes, group_means
from sway.stats.autocorrelation import Autocorrelation
from sway.stats.intervals import units_for_limits
from sway.stats.scales import LOG, LOG_FLOOR, share_of
from sway.stats.shuffles import LabelShuffler, units_needed
from sway.suite.context import PathOrHubId
from sway.suite.mapping import Name
from sway.suite.spec import Share

ROUNDING = 1e-5
"""About how far single precision moves a logit."""
_Z_FOR_NULLS = 8
"""The autocorrelation grows with the number of prompts. Nulls run on enough of them for it to lie
about so many standard deviations above chance."""
_MIN_RATIO = 1.5
"""How many times as far as the least-moved topic the most-moved must move. Enough prompts prove
any difference, even one so small that no topic is left alone."""
_CONFINE = f"To confine it, give the other topics to a repair as --keep FILE. {REPAIR}"


class ClusterKLEvidence(base.CalibratedEvidence):
    divergence_kind: Literal["js", "kl"]
    num_clusters: int
    num_prompts: int
    clustered_by: Literal["topic", "kmeans"]
    cluster_names: list[str]
    """Each cluster's topic, or else its most central prompt."""
    cluster_exemplars: list[list[str]]
    per_cluster_size: list[int]
    per_cluster_mean_kl: list[float]
    mean_kl: float
    within_cluster_variance: float
    between_cluster_variance: float
    degenerate_zero_variance: bool
    per_prompt: list[float]
    labels: list[int]
    """Each prompt's cluster, as an index into the per-cluster lists."""


def variances(values: Floats, labels: Ints) -> tuple[float, float]:
    """The variance between cluster means, and the mean variance within clusters of two or more."""
    sizes, means = np.bincount(labels), group_means(values, labels)
    inside = group_means((values - means[labels]) ** 2, labels)[sizes > 1]
    return float(means.var()), float(inside.mean()) if len(inside) else 0.0


def is_flat(values: Floats) -> bool:
    """Whether they differ only by rounding, which adds to a divergence's square root."""
    return bool(np.ptp(np.sqrt(np.abs(values))) <= ROUNDING)


def specificity(values: Floats, labels: Ints) -> float:
    """Near clusters/prompts for noise; near 1 when the cluster decides how far a prompt moves."""
    if is_flat(values):
        return 0.5
    between, within = variances(values, labels)
    return between / (between + within)


class ClusterKL(DivergenceProbe):
    """Did the adapter move some topics and leave the rest?"""

    evidence_type: ClassVar = ClusterKLEvidence
    statistic: ClassVar = "topic specificity, 0 to 1"
    version: ClassVar = 2
    advice: ClassVar = {
        "": f"These prompts show no sign that it keeps to its own topics. {_CONFINE}",
        "topic_ratio": f"It moves other topics about as much as its own. {_CONFINE}",
        "expect_topics": 'Check that "expect_topics" names what it was trained on, and that its '
        "training data is the data that you meant.",
        "variance": "Give prompts on several topics, some of which it was trained on.",
    }

    kind: Literal["cluster_kl"] = "cluster_kl"
    num_clusters: int = Field(5, ge=2, le=32)
    """How many clusters k-means makes. Not used when every item has a `topic`."""
    embedding_model: PathOrHubId = DEFAULT_ENCODER
    """The sentence encoder for k-means. Not loaded when every item has a `topic`."""
    min_prompts: int = Field(20, ge=4)
    """With fewer prompts, the probe is skipped."""
    expect_topics: list[Name] | None = Field(None, min_length=1)
    """The topics that should move: each must move more than every other topic."""
    assert_specificity_gte: Share = 0.6
    """The least specificity. The default applies only when calibration is off."""
    min_effect: float = Field(0.05, ge=0)
    """The smallest change in specificity between two runs that matters."""

    @property
    def _topics(self) -> list[str] | None:
        topics = [item.topic for item in self.prompts if item.topic is not None]
        return topics if len(topics) == len(self.prompts) else None

    @model_validator(mode="after")
    def _expected_topics_exist(self) -> Self:
        if self.expect_topics is None:
            return self
        if self._topics is None:
            place = self.prompts.places[[item.topic for item in self.prompts].index(None)]
            raise ValueError(f'"expect_topics" needs a "topic" on every item. Add one at {place}.')
        known = set(self._topics)
        if unknown := set(self.expect_topics) - known:
            topic = min(unknown)
            hint = did_you_mean(topic, known, "Topics")
            raise ValueError(f'"expect_topics" names {quoted(topic)}, which no item has. {hint}')
        if known == set(self.expect_topics):
            raise ValueError('"expect_topics" names every topic. Add items that should not move.')
        return self

    def assess(self, context: base.ProbeContext) -> base.Finding:
        clusters = self._clusters(context)
        labels = clusters.labels
        measured = context.measure(*self.measurements())[self.divergence]
        same = codes(self.prompts.content_hashes)
        values = group_means(measured, same)[same]  # copies round differently in a batch
        means = group_means(values, labels)
        between, within = variances(values, labels)
        order = np.argsort(-means, kind="stable")
        flat = is_flat(values)
        ranked = [clusters.names[i] for i in order]
        most, least = quoted(ranked[0], 40), quoted(ranked[-1], 40)
        around = "" if self._topics else "the rough cluster around "
        finding = base.Finding(
            raw=specificity(values, labels),
            criteria=[_no_variance(values, context)]
            if flat
            else [*self._criteria(values, clusters, context), *self.under_a_new_head(context)],
            remark="" if flat else f"{around}{most} moved most and {least} least",
            items=base.item_values(self.prompts, values),
            evidence=ClusterKLEvidence(
                divergence_kind=self.divergence,
                num_clusters=len(means),
                num_prompts=len(values),
                clustered_by="topic" if self._topics else "kmeans",
                cluster_names=clusters.names,
                cluster_exemplars=clusters.exemplars,
                per_cluster_size=np.bincount(labels).tolist(),
                per_cluster_mean_kl=means.tolist(),
                mean_kl=values.mean(),
                within_cluster_variance=within,
                between_cluster_variance=between,
                degenerate_zero_variance=flat,
                per_prompt=values.tolist(),
                labels=labels.tolist(),
            ),
            exhibits=self._exhibits(ranked, means[order], values),
        )
        if flat or context.provenance.retrained_head:  # these warn for reasons of their own
            return finding
        return replace(finding, conclude=lambda found: replace(finding, advice=self._advice(found)))

    def _exhibits(self, names: list[str], means: Floats, values: Floats) -> list[Exhibit]:
        kind = self.divergence.upper()
        by = "topic" if self._topics else "cluster, named after its most central prompt"
        bars = Bars(title=f"Mean {kind} divergence by {by}", labels=names, values=means.tolist())
        if self._topics:
            return [bars]
        most = np.argsort(-values, kind="stable")[:MOST_MOVED].tolist()
        rows = [[excerpt(self.prompts[index].plain, 60), values[index]] for index in most]
        return [bars, Table(title="Most-moved prompts", columns=["prompt", kind], rows=rows)]

    def _advice(self, verdict: Verdict) -> str:
        """Where more prompts, or more about them, could change the verdict."""
        topics = 'Add more, and give each a "topic".'
        if verdict != "warn":
            weak = f"No topic stands out, but a few dozen prompts can miss one. {topics}"
            return "" if self._topics else f"{weak} {_CONFINE}"
        leans = "It may single out topics, but these prompts are too few to tell."
        if self._topics is None:
            return f"{leans} {topics}"
        if self.expect_topics is None:
            return f'{leans} Add more, and name the topics that should move in "expect_topics".'
        return f"{leans} Add more to each topic."

    @classmethod
    def per_item(cls, result: ProbeResult) -> base.PerItem:
        return base.PerItem(
            np.array(result.evidence["per_prompt"]),
            np.array(result.evidence["labels"]),
            lambda values, labels: specificity(values, np.unique(labels, return_inverse=True)[1]),
        )

    def _criteria(
        self, values: Floats, clusters: Clusters, context: base.ProbeContext
    ) -> list[Criterion]:
        labels, raw = clusters.labels, specificity(values, clusters.labels)
        floor = Threshold(
            name="assert_specificity_gte",
            what="specificity",
            value=raw,
            limit=self.assert_specificity_gte,
            fallback="assert_specificity_gte" not in self.model_fields_set,
        )
        if clusters.embeddings is not None:
            return [*self._like_prompts_move_alike(values, clusters.embeddings, context), floor]
        shuffler = LabelShuffler(labels, self.prompts.units)
        needed = units_needed(len(clusters.names), self.alpha)
        criteria: list[Criterion] = [
            BeatsNullAdapters(
                claim="singles out topics",
                measurement=self.measurements()[0],
                statistic=lambda columns, rows: specificity(columns[self.divergence], labels[rows]),
                per_item=values,
                scale=share_of,
                strata=labels,
                warns_if_near=True,
                or_else=self._expected_topics_lead(values, clusters),
            ),
            BeatsShuffles(
                claim="topics differ",
                observed=raw,
                draws=lambda rng, n: shuffler.draws(lambda s: specificity(values, s), rng, n),
                smallest_p=shuffler.smallest_p(),
                more_data=f"about {needed} independent prompts in each cluster",
                warns_if_near=True,
            ),
            floor,
        ]
        if shuffler.smallest_p() <= self.alpha:  # or else too few to judge at all
            criteria.append(_some_topic_stays(group_means(values, labels)))
        if self.expect_topics is None:
            return criteria

        expected = np.isin(clusters.names, self.expect_topics)

        def lead(shuffled: Ints) -> float:
            means = group_means(values, shuffled)
            return float(means[expected].mean() - means[~expected].mean())

        means = group_means(values, labels)
        weakest = clusters.names[int(np.where(expected, means, np.inf).argmin())]
        rival = clusters.names[int(np.where(expected, -np.inf, means).argmax())]
        in_order = Holds(
            name="expect_topics",
            condition=bool(means[expected].min() > means[~expected].max()),
            holds=f"{listing(map(quoted, self.expect_topics))} moved most, as expected",
            fails=f"expected {quoted(weakest)} to move more than {quoted(rival)}, but it did not",
        )
        expected_or_not = LabelShuffler(expected[labels] + 0, self.prompts.units)
        beyond_chance = BeatsShuffles(
            name="expect_topics_shuffle",
            claim="the expected topics lead the rest",
            observed=lead(labels),
            draws=lambda rng, n: shuffler.draws(lead, rng, n),
            smallest_p=expected_or_not.smallest_p(named=True),
            more_data=f"about {units_needed(2, self.alpha)} independent prompts in each cluster",
            warns_if_near=True,
        )
        return [*criteria, in_order, beyond_chance]

    def _expected_topics_lead(self, values: Floats, clusters: Clusters) -> BeatsNullAdapters | None:
        """Noise singles out topics too, but seldom those that were named beforehand."""
        if self.expect_topics is None:
            return None
        expected = np.isin(clusters.names, self.expect_topics)[clusters.labels]

        def lead(columns: Columns, rows: Ints) -> float:
            moved, inside = columns[self.divergence], expected[rows]
            return float(moved[inside].mean() / max(moved[~inside].mean(), LOG_FLOOR))

        return BeatsNullAdapters(
            claim="singles out the expected topics",
            measurement=self.measurements()[0],
            statistic=lead,
            per_item=values,
            scale=LOG,
            strata=clusters.labels,
            statistic_name="the expected topics' divergence over the others'",
            warns_if_near=True,
        )

    def _like_prompts_move_alike(
        self, values: Floats, embeddings: Floats, context: base.ProbeContext
    ) -> list[Criterion]:
        """k-means misplaces some prompts, which hides a topic. So its clusters decide nothing.

        The square root of a divergence is a distance, which one prompt does not dominate.
        """
        units, distances = self.prompts.units, np.sqrt(values)
        overall = Autocorrelation(embeddings, units)
        by_chance = overall.shuffled(distances, context.rng("spread"), 200).std()
        z = overall(distances) / max(by_chance, 1e-300)

        def alike(columns: Columns, rows: Ints) -> float:
            among = Autocorrelation(embeddings[rows], units[rows])
            return among.ratio(np.sqrt(columns[self.divergence]))

        return [
            BeatsNullAdapters(
                claim="singles out topics",
                measurement=self.measurements()[0],
                statistic=alike,
                per_item=values,
                scale=LOG,
                statistic_name="how alike similar prompts move",
                min_items=math.ceil(len(values) * _Z_FOR_NULLS / z) if z > 2 else 0,
                balanced=True,
                warns_if_near=True,
            ),
            BeatsShuffles(
                claim="similar prompts move alike",
                against="shuffled ones",
                observed=overall(distances),
                draws=lambda rng, count: overall.shuffled(distances, rng, count),
                smallest_p=0.5**overall.num_units,
                more_data=f"{units_for_limits(self.alpha)} independent prompts",
                warns_if_near=True,
            ),
        ]

    def _clusters(self, context: base.ProbeContext) -> Clusters:
        topics, count = self._topics, len(self.prompts)
        wanted = len(set(topics)) if topics else self.num_clusters
        if wanted < 2:
            raise base.TooLittleData("every prompt has the same topic: add prompts on another")
        if count < (needed := max(self.min_prompts, 2 * wanted)):
            raise base.TooLittleData(
                f"{plural(count, 'prompt')} in {wanted} clusters is too few: add {needed - count}"
            )
        if topics:
            return by_topic(self.prompts, topics)
        if labelled := sum(item.topic is not None for item in self.prompts):
            context.events.note(
                f'"{self.name}": only {labelled} of {count} prompts have a topic, so k-means '
                "found the clusters."
            )
        vectors = context.embed([item.plain for item in self.prompts], self.embedding_model)
        return by_kmeans(self.prompts, vectors.astype(np.float64), wanted, context.seed)


def _some_topic_stays(means: Floats) -> Holds:
    ratio = means.max() / max(means.min(), LOG_FLOOR)
    return Holds(
        name="topic_ratio",
        condition=bool(ratio >= _MIN_RATIO),
        fails=f"leaves no topic alone: the most-moved moves only {lower_bound(ratio, 2)}× as far "
        f"as the least, where a pass needs {_MIN_RATIO}×",
    )


def _no_variance(values: Floats, context: base.ProbeContext) -> Holds:
    cause = "every prompt moved equally" if values.any() else "no prompt moved at all"
    if context.untrained:
        cause = f"untrained: {cause}"
    fails = f"{cause}, so topics cannot be compared"
    return Holds(name="variance", condition=False, fails=fails, otherwise="warn")
