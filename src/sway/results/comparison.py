"""What `sway compare` found. This is its JSON, key for key."""

from typing import Literal, NamedTuple

from sway.results.exhibits import Examples
from sway.results.record import Record
from sway.results.report import ProbeResult, Verdict

Status = Literal["regression", "improvement", "changed", "unchanged", "untested", "new"]
Direction = Literal["worse", "better", "changed"]


class MovedItem(Record):
    id: str
    content: str | None
    """A hash of its content, if `id` is the item's own."""
    text: str | None
    baseline: float
    candidate: float


class FlippedAnswer(Record):
    id: str
    """As in the newer run."""
    direction: Direction
    """`changed` where the probe has no good or bad direction."""
    prompt: str
    reference: str | None
    baseline_answer: str
    candidate_answer: str
    baseline: float
    """The item's value in the earlier run."""
    candidate: float
    note: str
    """What is wrong with the newer answer, if the probe says."""


class AnswerChanges(Record):
    num_paired: int
    num_worse: int
    num_better: int
    flipped: list[FlippedAnswer]
    """Every answer whose value changed: the worse ones first, and the largest change first."""


class WorseTopic(Record):
    topic: str
    num_items: int
    worse_by: float
    """The mean change of its items' values, in the bad direction."""
    p_adjusted: float
    """For the claim that this is over the tolerance, by Holm's method across the topics."""
    message: str


class ProbeComparison(Record):
    name: str
    kind: str
    status: Status
    """`changed` is a significant change with no good or bad direction."""
    message: str
    baseline_verdict: Verdict | None
    candidate_verdict: Verdict | None
    statistic: str
    baseline: float | None
    """The statistic on the shared items; or `raw`, where the runs cannot be paired."""
    candidate: float | None
    num_paired: int = 0
    p_value: float | None = None
    p_adjusted: float | None = None
    """By Holm's method, across the probes that were tested."""
    worse_topics: list[WorseTopic] = []
    """Those that are clearly worse, the clearest first. Any of them makes it a regression."""
    moved_most: list[MovedItem] = []
    answers: AnswerChanges | None = None
    """Null unless both runs hold what the model wrote."""

    @property
    def only_flipped(self) -> bool:
        """Whether it lost its pass without that counting as a regression."""
        lost = self.baseline_verdict == "pass" != self.candidate_verdict
        return lost and self.status != "regression"


class Comparison(Record):
    schema_version: Literal[1] = 1
    baseline: str | None
    """The model that the earlier run scored."""
    candidate: str | None
    regressed: bool
    notes: list[str]
    probes: list[ProbeComparison]


class SideBySide(NamedTuple):
    """What a page shows of one probe, beyond what the JSON holds."""

    latest: ProbeResult
    exhibits: list[Examples]
    """Each row's `base` is the earlier run's answer."""
    values: dict[str, tuple[float, float]]
    """Before and now, by an item's id in the newer run."""
