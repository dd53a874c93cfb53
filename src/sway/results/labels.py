"""How people's labels were used in a result."""

from sway.results.record import Record
from sway.results.report import ProbeResult

CORRECTED = ", corrected by people's labels"
"""Ends the `statistic` of a result whose labels hold a random sample."""


class LabelsEvidence(Record):
    labelled: int
    """Answers that have a label. For `win_rate`, here and below, an answer is a pair."""
    sample: int
    """Items in the random sample. With none, labels count only for their own answers."""
    unsure: int
    conflicting: int
    """Answers whose labels disagree."""
    other_answer: int
    """Labels that were not used, since their item now has another answer."""
    no_item: int
    """Labels that were not used, since they are about none of the items."""
    agreement: float | None
    """The share of the labels that the judge agrees with."""
    agreed: int
    too_kind: int
    """Answers that the judge scored higher than people did."""
    too_harsh: int
    judge_alone: float | None
    """What `raw` would be without the labels."""
    ids: list[str]
    """The items on which people said right or wrong of the fine-tune's answer, or chose a side."""
    base_ids: list[str]
    """The same for the base's answer."""
    judge_scores: dict[str, float | None]
    """By id, the judge's own score where `items` has a label instead. Null where it abstained."""
    terms: list[float]
    """With a sample, one for each of `items`. Their mean is `raw`. Runs are compared by them."""


def labels_of(result: ProbeResult) -> LabelsEvidence | None:
    found = result.evidence.get("human_labels")
    return LabelsEvidence.model_validate(found) if found else None
