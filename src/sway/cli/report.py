from pathlib import Path
from typing import Annotated, Literal

import typer

from sway.cli.command import command
from sway.cli.superseded import REPORT, superseding
from sway.errors import InputError


@command
def report(
    source: Annotated[Path, typer.Argument(metavar="R.json", help="A report from --json.")],
    chosen: Annotated[
        Literal["terminal", "md", "junit", "html", "csv", "latex"] | None,
        typer.Option("--format", help="By default, what the name of --out suggests, or terminal."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="F", help="Write to this file, not to stdout.")
    ] = None,
) -> None:
    """Show a saved report, or write it in another format."""
    from rich.console import Console

    from sway.files import check_writable, write_atomically
    from sway.render import terminal
    from sway.render.formats import SUFFIXES, render
    from sway.results.report import Report

    by_suffix = {suffix: name for name, suffix in SUFFIXES.items()}
    name = chosen or by_suffix.get(out.suffix.lower() if out else "", "terminal")
    if out is not None:
        check_writable(out, inputs=[source])
        if name == "json":
            raise InputError(f"{out}: the report is JSON already. Choose another --format.")
        with superseding([out], REPORT):
            write_atomically(out, render(Report.load(source), name))
    elif name == "terminal":
        terminal.show(Report.load(source), Console(highlight=False))
    else:
        typer.echo(render(Report.load(source), name).encode(), nl=False)  # UTF-8 in any locale
