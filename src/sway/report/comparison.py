"""What `sway compare` found, and how a terminal shows it."""

from typing import Literal

from rich.console import Console, Group, RenderableType
from rich.text import Text

from sway.errors import listing, plural, quoted
from sway.report.exhibits import Table
from sway.report.model import Verdict
from sway.report.record import Record
from sway.report.summary import sentence
from sway.report.terminal import labelled, show_notes, table_of, text_of
from sway.report.text import number, upper_bound

Status = Literal["regression", "improvement", "changed", "unchanged", "untested", "new"]
_BADGES: dict[Status, tuple[str, str]] = {
    "regression": ("WORSE", "bold red"),
    "improvement": ("BETTER", "bold green"),
    "changed": ("MOVED", "bold yellow"),
    "unchanged": ("same", "green"),
    "untested": ("n/a", "dim"),
    "new": ("new", "dim"),
}


class MovedItem(Record):
    id: str
    content: str | None
    """A hash of its content, if `id` is the item's own."""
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


def show(comparison: Comparison, console: Console) -> None:
    if comparison.baseline and comparison.candidate:
        console.print(labelled(Text("before", "dim"), text_of(comparison.baseline)))
        console.print(labelled(Text("now", "dim"), text_of(comparison.candidate)), "")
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
        if probe.moved_most and (probe.status != "unchanged" or probe.only_flipped):
            rows: list[list[str | int | float | None]] = [
                [_named(item), item.baseline, item.candidate] for item in probe.moved_most[:5]
            ]
            body.append(
                table_of(Table(title="", columns=["moved most", "before", "now"], rows=rows))
            )
        badge = ("FLIP", "bold yellow") if probe.only_flipped else _BADGES[probe.status]
        console.print(labelled(Text(*badge), Group(*body)), "")
    show_notes(comparison.notes, console)
    worse = sum(probe.status == "regression" for probe in comparison.probes)
    console.print(
        Text(plural(worse, "regression"), "bold red")
        if worse
        else Text("No regression", "bold green")
    )
    if flipped := [quoted(probe.name) for probe in comparison.probes if probe.only_flipped]:
        said = f"No longer passing, with no significant change: {listing(flipped, 8)}."
        console.print(text_of(said, "yellow"))


def _named(item: MovedItem) -> str:
    """Items made from one template start alike, so an id that the user gave is shown too."""
    own_id = item.content and not item.id.startswith(f"{item.content}#")
    return f"{item.id}: {item.text}" if own_id and item.text else item.text or item.id
