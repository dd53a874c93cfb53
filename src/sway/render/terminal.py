"""The report for a terminal: readable at 80 columns, by someone new to sway."""

import io
from collections.abc import Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from sway.render import summary
from sway.render.terminal_examples import examples_of
from sway.results.exhibits import Bars, Examples, Table
from sway.results.report import ProbeResult, Report
from sway.results.text import cell, number, printable

STYLES = {"pass": "green", "fail": "red", "warn": "yellow", "skip": "cyan", "error": "magenta"}
_MAX_ROWS = 12
_BAR_WIDTH = 24


def show_subjects(report: Report, console: Console) -> None:
    for label, value in summary.subjects(report):
        console.print(labelled(Text(label, "dim"), text_of(value)))


def show_notes(notes: Sequence[str], console: Console) -> None:
    if notes:
        console.print()
    for note in notes:
        console.print(labelled(Text("note", "yellow"), text_of(note)))


def show(report: Report, console: Console) -> None:
    show_subjects(report, console)
    seen: set[tuple[str, str]] = set()
    for result in report.probes:
        console.print()
        console.print(labelled(_badge(result), Group(*_body(result, console, seen))))
    show_notes(report.notes, console)

    console.print()
    state = f" ({summary.STOPPED})" if report.incomplete else ""
    console.print(
        Text.assemble(
            (f"Verdict: {report.verdict.upper()}{state}", f"bold {STYLES[report.verdict]}"),
            f"  {summary.outcome(report)}",
        )
    )
    if any(result.null for result in report.probes):
        console.print(Text(summary.LEGEND, "dim"))


def render(report: Report) -> str:
    """What `show` prints, without colour, for a file."""
    buffer = io.StringIO()
    show(report, Console(file=buffer, width=80, color_system=None, highlight=False))
    return "".join(f"{line.rstrip()}\n" for line in buffer.getvalue().splitlines())


def _badge(result: ProbeResult) -> Text:
    if result.category is None:
        return Text("info", "dim")
    return Text(result.verdict.upper(), f"bold {STYLES[result.verdict]}")


def _body(
    result: ProbeResult, console: Console, seen: set[tuple[str, str]]
) -> Iterator[RenderableType]:
    """Answers that an earlier probe has `seen` are shown again only for a fault in them."""
    yield Text.assemble((printable(result.name), "bold"), (f" ({printable(result.kind)})", "dim"))
    yield text_of(summary.sentence(result.message))
    for check in result.checks:
        if check.verdict != "pass" and check.message not in result.message:
            yield text_of(f"Also: {check.message}.")
    yield from map(text_of, summary.facts(result))
    if result.advice:
        yield Text.assemble((f"{summary.ADVICE} ", "bold"), printable(result.advice))
    for exhibit in result.exhibits:
        if isinstance(exhibit, Bars) and exhibit.values:
            yield text_of(exhibit.title, "dim")
            yield _bars(exhibit, "#" if console.options.ascii_only else "█")
            count = len(exhibit.values)
        elif isinstance(exhibit, Table) and exhibit.rows:
            yield text_of(exhibit.title, "dim")
            yield table_of(exhibit)
            count = len(exhibit.rows)
        elif isinstance(exhibit, Examples) and exhibit.rows:
            answers = {(row.prompt, row.ft) for row in exhibit.rows}
            if answers - seen or set(exhibit.rows[0].tags) - {"fixed", "better"}:
                yield text_of(exhibit.title, "dim")
                yield examples_of(exhibit)
            seen |= answers
            continue
        else:
            continue
        if count > _MAX_ROWS:
            yield Text(f"  and {count - _MAX_ROWS:,} more in the JSON report", "dim")


def _bars(bars: Bars, block: str) -> Grid:
    grid = Grid.grid(padding=(0, 0, 0, 2), pad_edge=True)
    grid.add_column(max_width=32, no_wrap=True, overflow="ellipsis")
    grid.add_column(justify="right", no_wrap=True)
    longest = max(map(abs, bars.values)) or 1
    for label, value in list(zip(bars.labels, bars.values, strict=True))[:_MAX_ROWS]:
        bar = (block if value > 0 else "-") * round(_BAR_WIDTH * abs(value) / longest)
        grid.add_row(text_of(label), number(value), Text(bar, "blue"))
    return grid


def table_of(table: Table, most: int = _MAX_ROWS) -> Grid:
    grid = Grid(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for index, name in enumerate(table.columns):
        words = any(isinstance(row[index], str) for row in table.rows)
        grid.add_column(text_of(name), justify="left" if words else "right", overflow="fold")
    for row in table.rows[:most]:
        grid.add_row(*(text_of(cell(value)) for value in row))
    return grid


def labelled(label: Text, body: RenderableType) -> Grid:
    grid = Grid.grid()
    grid.add_column(width=7)
    grid.add_column(overflow="fold")
    grid.add_row(label, body)
    return grid


def text_of(text: str, style: str = "") -> Text:
    """Users' text, which must never be read as markup or as terminal codes."""
    return Text(printable(text), style)
