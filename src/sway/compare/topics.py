"""Did one topic get worse between two runs, whatever the whole did?"""

from collections.abc import Sequence

from sway.compare.pairing import Paired
from sway.errors import listing
from sway.probes.criteria import NoTopicWorse
from sway.results.comparison import ProbeComparison, WorseTopic
from sway.results.report import ProbeResult
from sway.runner.segments import topics_of, worse_topics


def worse_between_runs(probes: Sequence[tuple[ProbeResult, Paired]]) -> list[list[WorseTopic]]:
    """For each probe's newer result. The tests of the whole are two-sided, and so spend half of
    alpha on false regressions. The topics of all probes share the other half."""
    criteria = [_criterion(result, paired) for result, paired in probes]
    parts = 2 * sum(bool(criterion and topics_of(criterion)) for criterion in criteria)
    return [
        worse_topics(criterion, result.alpha / parts) if criterion and parts else []
        for (result, _), criterion in zip(probes, criteria, strict=True)
    ]


def _criterion(result: ProbeResult, paired: Paired) -> NoTopicWorse | None:
    """Older reports have no topics, so an item takes its topic from either run."""
    if paired.scores is None or result.better is None:
        return None
    return NoTopicWorse(
        topics=[new.topic or old.topic for old, new in paired.items],
        units=paired.units,
        before=paired.scores[0],
        after=paired.scores[1],
        margin=tolerance_of(result),
        better=result.better,
    )


def tolerance_of(result: ProbeResult) -> float:
    return max(result.min_effect or 0, result.topic_tolerance or 0)


def with_worse_topics(probe: ProbeComparison, worse: list[WorseTopic]) -> ProbeComparison:
    if not worse:
        return probe
    named = listing(topic.message for topic in worse)
    message = f"{named}; over all items: {probe.message}"
    if probe.status == "regression":
        message = f"{probe.message}; {named}"
    found = {"status": "regression", "message": message, "worse_topics": worse}
    return probe.model_copy(update=found)
