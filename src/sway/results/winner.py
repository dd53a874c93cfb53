"""The checkpoint that a sweep chose."""

from dataclasses import dataclass

RANKING_KINDS = ("task_accuracy", "target_lift", "preference_flip", "linear_head")
"""The first of these that the suite has says which is best. Answers outrank likelihoods."""


@dataclass(frozen=True)
class Winner:
    label: str
    statistic: str
    raw: float
    passing: int
    ties: list[str]
    corrected: tuple[float, float, float] | None
    """What to expect on new items, and its 95% interval. None if there was no choice to make."""
