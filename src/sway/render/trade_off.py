"""What each adapter of a sweep gained and what it cost: as a table, as CSV and as a plot."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rich.console import Console
from rich.table import Table as Grid

from sway.errors import listing
from sway.render import summary
from sway.render.terminal import show_notes, table_of, text_of
from sway.results.exhibits import Table
from sway.results.report import ProbeResult, Provenance, Report, Verdict, judged
from sway.results.text import csv_text, interval, number
from sway.results.winner import RANKING_KINDS, Winner

_KINDS = {
    "gain": "target_lift",
    "forgetting": "forgetting",
    "accuracy": "task_accuracy",
    "did_not_stop": "termination",
    "spillover": "spillover",
}
"""Each measure, in the order of the CSV's columns, and the kind whose first probe gives it."""
_ANSWERS = ("accuracy", "did_not_stop", "spillover")
_LIKELIHOODS = ("gain", "forgetting")
# The plot takes the first of each that was measured.
_Y_AXES = {"gain": "gain on the target (nats a token)", "accuracy": "accuracy on the target"}
_X_AXES = {
    "forgetting": "forgetting (nats a token)",
    "spillover": "spillover (net share of ordinary questions lost)",
}


@dataclass(frozen=True)
class Row:
    label: str
    verdict: Verdict | Literal["incomplete"] = "incomplete"
    tally: str = "not reached"
    measures: dict[str, ProbeResult] = field(default_factory=dict)
    """Those that the suite has a probe for, even if it measured nothing."""
    notes: Sequence[str] = ()
    origin: Provenance | None = None

    def raw(self, measure: str) -> float | None:
        return self.measures[measure].raw if measure in self.measures else None

    def bounds(self, measure: str) -> tuple[float, float] | None:
        return self.measures[measure].ci_95 if measure in self.measures else None


def row_of(label: str, report: Report) -> Row:
    results = judged(report.probes)
    first = {result.kind: result for result in reversed(results)}
    measures = {  # without the answers, which a long sweep would pile up
        name: first[kind].model_copy(update={"exhibits": [], "items": []})
        for name, kind in _KINDS.items()
        if kind in first
    }
    errors = dict.fromkeys(f"{label}: {r.message}" for r in results if r.verdict == "error")
    notes = [*errors, *report.notes]
    verdict: Verdict | Literal["incomplete"] = "incomplete" if report.incomplete else report.verdict
    return Row(label, verdict, summary.tally(report), measures, notes, report.provenance)


def show(rows: Sequence[Row], console: Console) -> None:
    first, *others = _tables(rows, console)
    console.print(first)
    for table in others:
        console.print("", table)
    show_notes(list(_notes(rows)), console)


def show_winner(winner: Winner | None, rows: Sequence[Row], console: Console) -> None:
    console.print()
    if winner is None:
        ranked = f"the suite has none of {', '.join(RANKING_KINDS)} to rank them by"
        why = ranked if any(row.verdict == "pass" for row in rows) else "none passes every probe"
        console.print(text_of(f"No winner: {why}.", "bold"))
        if doubtful := [row.label for row in rows if row.verdict == "warn"]:
            said = "fail nothing, but are inconclusive: more items may settle it"
            console.print(text_of(f"These {said} ({listing(doubtful, 8)})."))
        return
    console.print(text_of(f"Winner: {winner.label}", "bold green"))
    said = f"It scores {number(winner.raw)} ({winner.statistic})."
    if winner.corrected:
        said += (
            f" It was picked from {winner.passing} on these same items, so expect about "
            f"{number(winner.corrected[0])} ({interval(winner.corrected[1:], 2)}) on new ones."
        )
    if winner.ties:
        said += f" These also pass, and cannot be told from it: {listing(winner.ties, 20)}."
    if winner.passing == 1:
        said += " No other passes."
    console.print(text_of(said))


def _measured(rows: Sequence[Row], measures: Collection[str]) -> list[str]:
    return [name for name in measures if any(row.raw(name) is not None for row in rows)]


def _tables(rows: Sequence[Row], console: Console) -> list[Grid]:
    """One table if it fits: in full, or else in brief. Failing that, the answers get their own."""
    answers, likelihoods = _measured(rows, _ANSWERS), _measured(rows, _LIKELIHOODS)
    full, brief = (_table(rows, ["verdict", *answers, *likelihoods], b) for b in (False, True))
    unlimited = console.options.update_width(10_000)
    if not answers or console.measure(full, options=unlimited).maximum <= console.width:
        return [full]
    if not likelihoods or console.measure(brief, options=unlimited).maximum <= console.width:
        return [brief]
    return [_table(rows, ["verdict", *answers], brief=True), _table(rows, likelihoods, brief=False)]


def _table(rows: Sequence[Row], columns: Sequence[str], brief: bool) -> Grid:
    """In brief, the verdict has no tally, and the probes that guard the answers no interval."""

    def described(row: Row, name: str) -> str | None:
        if name == "verdict":
            return row.verdict.upper() + ("" if brief else f": {row.tally}")
        if (raw := row.raw(name)) is None:
            return None
        bounds = None if brief and name in ("did_not_stop", "spillover") else row.bounds(name)
        return number(raw) + (f" ({interval(bounds, 2)})" if bounds else "")

    table = Table(
        title="",
        columns=["adapter", *(name.replace("_", " ") for name in columns)],
        rows=[[row.label, *(described(row, name) for name in columns)] for row in rows],
    )
    return table_of(table, most=len(rows))


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    yield from dict.fromkeys(note for row in rows for note in row.notes)
    if left := sum(row.verdict == "incomplete" for row in rows):
        yield (
            f"The sweep is incomplete: it was stopped with {left} of {len(rows)} unfinished, so "
            "there is no winner. Run it again to go on from the cache."
        )
    measured = [row.origin for row in rows if row.origin and row.verdict != "error"]
    if len(bases := {origin.base_hash or origin.base: origin.base for origin in measured}) > 1:
        yield (
            f"These sit on {len(bases)} bases ({listing(bases.values())}). Each row is relative "
            "to its own, so a larger gain need not be a better model."
        )
    asked = {name for row in rows for name in row.measures}
    missing = [
        " or ".join(f"a {_KINDS[name]}" for name in axis)
        for axis in (_Y_AXES, _X_AXES)
        if asked.isdisjoint(axis)
    ]
    if missing and any(row.origin for row in rows):
        yield f"To set what was learned against its cost, give the suite {', and '.join(missing)}."


def as_csv(rows: Sequence[Row]) -> str:
    ends = ("", "_low", "_high")
    lines: list[list[object]] = [
        ["adapter", "verdict", *(name + end for name in _KINDS for end in ends)]
    ]
    for row in rows:
        cells = (v for name in _KINDS for v in (row.raw(name), *(row.bounds(name) or (None, None))))
        lines.append([row.label, row.verdict, *cells])
    return csv_text(lines)


def as_svg(rows: Sequence[Row]) -> str | None:
    """Only the checkpoints of one training run are joined by a line."""
    across, up = _measured(rows, _X_AXES), _measured(rows, _Y_AXES)
    if not across or not up:
        return None
    jobs: dict[str, list[tuple[str, float, float]]] = {}
    for row in rows:
        x, y = row.raw(across[0]), row.raw(up[0])
        if x is not None and y is not None:
            job = re.sub(r"checkpoint-\d+$", "", row.label)
            jobs.setdefault(job, []).append((row.label, x, y))
    if not jobs:
        return None
    from sway.render.plots import scatter_svg

    return scatter_svg(list(jobs.values()), _X_AXES[across[0]], _Y_AXES[up[0]])
