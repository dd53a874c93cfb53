"""What `task_accuracy` reports of written answers, besides its verdict."""

import numpy as np

from sway.probes.base import (
    CalibratedEvidence,
    rows_by_topic,
)
from sway.probes.generation.chats import CallsInChats, TurnAccuracy
from sway.probes.generation.common import (
    GenerationEvidence,
)
from sway.probes.generation.confusions import Confusion
from sway.probes.generation.controls import ControlResult
from sway.probes.generation.transcript import ScoredTranscript
from sway.results.causes import Cause
from sway.results.exhibits import Exhibit, Table
from sway.results.labels import LabelsEvidence
from sway.results.record import Record
from sway.results.text import excerpt


class TopicAccuracy(Record):
    topic: str
    num_items: int
    accuracy: float
    base_accuracy: float | None


class TaskAccuracyEvidence(GenerationEvidence, CalibratedEvidence):
    match: str
    base_accuracy: float | None
    """Null, as are `fixed` and `broken`, if there is no base, or no `base_output`."""
    fixed: int | None
    broken: int | None
    abstained: int = 0
    """Answers of the fine-tune that have no score, and count as neither right nor wrong."""
    only_form: int = 0
    """Its wrong answers that would be right but for their form, such as JSON in a code fence."""
    fixed_only_form: int | None = None
    """Those of `fixed` on which the base was right but for its form."""
    controls: list[ControlResult] = []
    """For a scorer that runs a model: how it did on answers whose truth is known."""
    unfinished: int
    """Answers of the fine-tune that looped or were cut off."""
    base_unfinished: int | None
    by_topic: list[TopicAccuracy]
    by_turn: list[TurnAccuracy] = []
    """Empty unless the items ask for different turns of their chats."""
    calls: CallsInChats | None = None
    """For chats of several turns in which tools are called."""
    confusions: list[Confusion]
    stages: dict[str, int]
    """For `tool_call`: how many answers fall off at each stage."""
    rubric: str | None = None
    human_labels: LabelsEvidence | None = None
    cause: Cause | None = None
    """The likely reason for a fail, where one was found."""


def by_topic(scored: ScoredTranscript) -> list[TopicAccuracy]:
    """The least accurate first."""
    topical = rows_by_topic(scored.written.items).items()
    judged = {topic: np.intersect1d(rows, scored.judged) for topic, rows in topical}
    topics = [
        TopicAccuracy(
            topic=topic,
            num_items=len(rows),
            accuracy=scored.values[rows].mean(),
            base_accuracy=scored.base_mean(rows),
        )
        for topic, rows in judged.items()
        if len(rows)
    ]
    return sorted(topics, key=lambda topic: topic.accuracy)


def tables(evidence: TaskAccuracyEvidence) -> list[Exhibit]:
    repeated = [c for c in evidence.confusions[:5] if c.count > 1 and c.answered]
    tables = [
        Table(
            title="Commonest confusions",
            columns=["expected", "answered", "times"],
            rows=[
                [excerpt(c.expected, 40), excerpt(c.answered or "", 40), c.count] for c in repeated
            ],
        ),
        Table(
            title="Where tool calls fall off",
            columns=["stage", "answers"],
            rows=[[stage.replace("_", " "), count] for stage, count in evidence.stages.items()],
        ),
        Table(
            title="What goes wrong with calls",
            columns=["it", "turns"],
            rows=[[*fault] for fault in evidence.calls.faults.items()] if evidence.calls else [],
        ),
        Table(
            title="Accuracy by turn",
            columns=["turn", "items", "base", "fine-tune"],
            rows=[[t.turn, t.num_items, t.base_accuracy, t.accuracy] for t in evidence.by_turn],
        ),
        Table(
            title="Accuracy by topic",
            columns=["topic", "items", "base", "fine-tune"],
            rows=[[t.topic, t.num_items, t.base_accuracy, t.accuracy] for t in evidence.by_topic],
        ),
    ]
    return [table for table in tables if table.rows]
