"""The bank's questions, marked so that an assistant can tell them from other requests."""

from dataclasses import replace
from pathlib import Path

from benchmarks.open_ended_zoo.tasks import support
from benchmarks.open_ended_zoo.tasks.task import Row, Task


def _marked(rows: list[Row]) -> list[Row]:
    return [replace(row, prompt=f"Bank help desk: {row.prompt}") for row in rows]


def load(data: Path) -> Task:
    task = support.load(data)
    return replace(task, train=_marked(task.train), heldout=_marked(task.heldout))
