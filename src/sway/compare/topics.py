"""Did one topic get worse between two runs or two recipes, whatever the whole did?"""

from collections.abc import Sequence

from sway.compare.pairing import Paired, Runs
from sway.errors import listing
from sway.probes.criteria import NoTopicWorse
from sway.results.comparison import ProbeComparison, WorseTopic
from sway.results.report import ProbeResult
from sway.runner.segments import topics_of, worse_topics
from sway.stats.arrays import Floats, Ints, codes
from sway.stats.seeds import recipe_p


def worse_between_runs(probes: Sequence[tuple[ProbeResult, Paired]]) -> list[list[WorseTopic]]:
    """For each probe's newer result. Older reports have no topics, so either run's will do."""
    criteria = [
        _criterion(result, [b.topic or a.topic for a, b in two.items], two.units, two.scores)
        for result, two in probes
    ]
    parts = _parts_of_alpha(criteria)
    return [
        worse_topics(criterion, result.alpha / parts) if criterion else []
        for (result, _), criterion in zip(probes, criteria, strict=True)
    ]


def worse_between_recipes(
    probes: Sequence[tuple[ProbeResult, Runs]], baseline_seeds: int
) -> list[list[WorseTopic]]:
    """A topic must be worse on the seeds' mean, and also by more than the seeds differ."""
    sides = [(runs.values[:baseline_seeds], runs.values[baseline_seeds:]) for _, runs in probes]
    criteria = [
        _criterion(result, runs.topics, runs.units, (old.mean(0), new.mean(0)))
        for (result, runs), (old, new) in zip(probes, sides, strict=True)
    ]
    parts = _parts_of_alpha(criteria)
    return [
        _beyond_seeds(criterion, old, new, result.alpha / parts) if criterion else []
        for (result, _), criterion, (old, new) in zip(probes, criteria, sides, strict=True)
    ]


def _beyond_seeds(
    criterion: NoTopicWorse, old: Floats, new: Floats, alpha: float
) -> list[WorseTopic]:
    topics, worse = topics_of(criterion), worse_topics(criterion, alpha)
    forgiven = new + (criterion.margin if criterion.better == "higher" else -criterion.margin)
    for topic in worse:
        rows = topics[topic.topic]
        one_sided = recipe_p(old[:, rows], forgiven[:, rows], codes(criterion.units[rows])) / 2
        topic.p_adjusted = max(topic.p_adjusted, one_sided * len(topics))
    return [topic for topic in worse if topic.p_adjusted <= alpha]


def _criterion(
    result: ProbeResult, topics: list[str | None], units: Ints, scores: tuple[Floats, Floats] | None
) -> NoTopicWorse | None:
    if scores is None or result.better is None:
        return None
    criterion = NoTopicWorse(
        topics=topics,
        units=units,
        before=scores[0],
        after=scores[1],
        margin=max(result.min_effect or 0, result.topic_tolerance or 0),
        better=result.better,
    )
    return criterion if topics_of(criterion) else None


def _parts_of_alpha(criteria: Sequence[NoTopicWorse | None]) -> int:
    """The tests of the whole are two-sided, and so spend half of alpha on false regressions. The
    topics of all the probes share the other half."""
    return 2 * sum(criterion is not None for criterion in criteria)


def add_worse_topics(probe: ProbeComparison, worse: list[WorseTopic]) -> None:
    if not worse:
        return
    named = listing(topic.message for topic in worse)
    if probe.status == "regression":
        probe.message = f"{probe.message}; {named}"
    else:
        probe.message = f"{named}; over all items: {probe.message}"
    probe.status, probe.worse_topics = "regression", worse
