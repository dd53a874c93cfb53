"""What is wrong with a set of runs, where it leaves the atlas computable but less than it seems."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sway.errors import listing, plural, quoted
from sway.models.routing.counts import RoutingCounts
from sway.probes.routing.affinity.atlas import RoutingAffinityEvidence
from sway.results.text import number
from sway.stats.affinity_null import resolvable_p, specialist_p
from sway.stats.arrays import group_means

UNEVEN_TOPICS = 3
"""Topics whose runs differ in length by this factor get a note."""
SHORT_RUN = 10
"""So does a run this many times shorter than the median."""


def cautions(
    runs: RoutingCounts, evidence: RoutingAffinityEvidence, tested: int, alpha: float
) -> Iterator[str]:
    yield from unlike_layers(runs)
    yield from _few_runs(runs, evidence, resolvable_p(tested, alpha))
    yield from _uneven_lengths(runs)
    yield from _copies(runs)
    yield from _alike_topics(runs)


def more_runs(runs: RoutingCounts, each: int) -> str:
    if runs.paired:
        return f"about {each} groups, each with a run of every topic"
    return f"about {each} independent runs in each topic"


def unlike_layers(runs: RoutingCounts) -> Iterator[str]:
    """Every token passes every layer, so all runs of one model have the same layers."""
    layers, starts = np.unique(runs.layers, return_index=True)
    present = np.maximum.reduceat(runs.counts, starts, axis=1) > 0
    usual = 2 * present.sum(0) >= len(present)
    odd = present != usual
    if odd.any():
        names = [runs.name(index) for index in np.flatnonzero(odd.any(1)).tolist()]
        yield (
            f"the runs do not all have the same layers: {listing(names)} lack or add layer "
            f"{listing(layers[odd.any(0)].tolist())}. A file that is cut short, or comes from "
            "another model, makes false specialists. Record those runs again, or remove them."
        )


def _few_runs(
    runs: RoutingCounts, evidence: RoutingAffinityEvidence, needed_p: float
) -> Iterator[str]:
    if evidence.runs_needed is not None:
        yield (
            "with so few runs, an expert that fires in one topic alone cannot go below "
            f"p = {number(evidence.smallest_expert_p, 2)}, so q-values can miss real "
            f"specialists. Use {more_runs(runs, evidence.runs_needed)}."
        )
        return
    if small := [
        f"{quoted(runs.topics[topic])} ({len(np.unique(runs.units[runs.labels == topic]))})"
        for topic in np.flatnonzero(specialist_p(runs.labels, runs.units) > needed_p)
    ]:
        yield (
            f"there are so few independent runs of {listing(small)} that q-values can miss real "
            "specialists there. Add runs."
        )


def _uneven_lengths(runs: RoutingCounts) -> Iterator[str]:
    totals = runs.counts.sum(1)
    lengths = group_means(totals, runs.labels)
    if (ratio := lengths.max() / lengths.min()) >= UNEVEN_TOPICS:
        short, long = (quoted(runs.topics[i]) for i in (lengths.argmin(), lengths.argmax()))
        yield (
            f"runs of {short} are {number(ratio, 2)}× shorter than those of {long}. The test "
            "allows for their noise, but spec does not, and an expert that prefers a text's "
            "opening will seem to prefer the short topic. Use runs of similar length."
        )
    elif np.median(totals) >= SHORT_RUN * totals.min():
        yield (
            f"the test thins every run to the {totals.min():,} selections of "
            f"{runs.name(int(totals.argmin()))}, where the median has {np.median(totals):,.0f}. "
            "Remove that run for more power."
        )


def _copies(runs: RoutingCounts) -> Iterator[str]:
    if merged := int(runs.groups.max() - runs.units.max()):
        copies = np.flatnonzero(runs.groups != runs.groups[runs.originals]).tolist()
        yield (
            f"{plural(merged, 'run')} had exactly the counts of another "
            f"({listing([runs.name(index) for index in copies])}). The test counts copies as one "
            "run: repeating a prompt adds no evidence, so use different prompts."
        )
    one_per_unit = np.unique(runs.units, return_index=True)[1]
    if alike := len(one_per_unit) - len(np.unique(runs.originals[one_per_unit])):
        yield (
            f"{plural(alike, 'run')} had exactly the counts of another, yet each is taken as "
            "independent evidence. Remove any that are copies."
        )


def _alike_topics(runs: RoutingCounts) -> Iterator[str]:
    folded = Counter(topic.casefold() for topic in runs.topics)
    if alike := [quoted(topic) for topic in runs.topics if folded[topic.casefold()] > 1]:
        yield (
            f"the topics {listing(alike)} differ only in case, and are kept apart. If they are "
            "one, spell them alike."
        )
