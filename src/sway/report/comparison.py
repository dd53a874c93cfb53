"""What `sway compare` found, and how a terminal shows it."""

from typing import Literal

from rich.console import Console, Group, RenderableType
from rich.text import Text

from sway.errors import plural
from sway.report.exhibits import Table
from sway.report.model import Verdict
from sway.report.record import Record
from sway.report.summary import sentence
from sway.report.terminal import labelled, show_notes, table_of, text_of
from sway.report.text import number, upper_bound

Status = Literal["regression", "improvement", "changed", "unchanged", "unpaired", "new"]
_BADGES: dict[Status, tuple[str, str]] = {
    "regression": ("WORSE", "bold red"),
    "improvement": ("BETTER", "bold green"),
    "changed": ("MOVED", "bold yellow"),
    "unchanged": ("same", "green"),
    "unpaired": ("n/a", "dim"),
    "new": ("new", "dim"),
}


class MovedItem(Record):
    id: str
    text: str | None
    baseline: float
    candidate: float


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
    moved_most: list[MovedItem] = []


class Comparison(Record):
    schema_version: Literal[1] = 1
    regressed: bool
    notes: list[str]
    probes: list[ProbeComparison]


def show(comparison: Comparison, console: Console) -> None:
    for probe in comparison.probes:
        body: list[RenderableType] = [
            text_of(f"{probe.name} ({probe.kind})", "bold"),
            text_of(sentence(probe.message)),
        ]
        if probe.baseline is not None and probe.candidate is not None:
            line = f"{probe.statistic}: {number(probe.baseline)} to {number(probe.candidate)}"
            if probe.p_adjusted is not None:
                paired = plural(probe.num_paired, "paired item")
                line += f" on {paired}; p = {upper_bound(probe.p_adjusted, 2)} after Holm"
            body.append(text_of(line))
        if probe.moved_most and probe.status != "unchanged":
            rows: list[list[str | int | float | None]] = [
                [item.text or item.id, item.baseline, item.candidate]
                for item in probe.moved_most[:5]
            ]
            body.append(
                table_of(Table(title="", columns=["moved most", "before", "now"], rows=rows))
            )
        console.print(labelled(Text(*_BADGES[probe.status]), Group(*body)), "")
    show_notes(comparison.notes, console)
    worse = sum(probe.status == "regression" for probe in comparison.probes)
    console.print(
        Text(plural(worse, "regression"), "bold red")
        if worse
        else Text("No regression", "bold green")
    )
