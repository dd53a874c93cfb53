"""What a model wrote, for a terminal."""

from collections.abc import Mapping
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from sway.render import examples
from sway.results.exhibits import Examples
from sway.results.text import excerpt, printable

_INDENT = (0, 0, 0, 2)


def examples_of(exhibit: Examples, most: int = examples.MOST) -> RenderableType:
    """The first few examples and where the rest are, indented by two, without the title."""
    parts: list[RenderableType] = []
    for row in exhibit.rows[:most]:
        style = "green" if row.tags in (["fixed"], ["better"]) else "red" if row.tags else "dim"
        parts += [block(examples.texts_of(exhibit, row), examples.finding(row), style), ""]
    parts = parts[:-1]
    if (more := len(exhibit.rows) - most) > 0:
        parts.append(Padding(Text(f"and {examples.rest(more)}", "dim"), _INDENT, expand=False))
    return Group(*parts)


def block(texts: Mapping[str, str], finding: str, style: str) -> RenderableType:
    """Labelled texts, one under another so that they start in one column, then a finding."""
    grid = Grid.grid()
    grid.add_column(width=11, style="dim")
    grid.add_column(overflow="fold")
    for label, text in texts.items():
        grid.add_row(label, _Shortened(text))
    if finding:
        grid.add_row("", Text(printable(excerpt(finding, 160)), style))
    return Padding(grid, _INDENT, expand=False)


@dataclass(frozen=True)
class _Shortened:
    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        line_break = " / " if options.ascii_only else f"{examples.BREAK} "
        shown = Text(overflow="fold")
        for piece, is_mark in examples.shortened(self.text):
            if is_mark:
                shown.append(piece.replace(examples.BREAK, line_break), "dim italic")
            else:
                shown.append(piece)
        yield shown
