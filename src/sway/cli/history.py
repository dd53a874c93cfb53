from pathlib import Path
from typing import Annotated

import typer

from sway.cli.command import command


@command
def history(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder of JSON reports, at any depth.")
    ],
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="F", help="Also write one page, with a plot of each probe."),
    ] = None,
) -> None:
    """Show each probe over time, with its interval."""
    from rich.console import Console

    from sway.files import check_writable, takes_stdout, write_atomically
    from sway.render.history import terminal
    from sway.render.history.reading import read_history
    from sway.results.text import XML_ESCAPE, no_ci_commands

    found = read_history(folder)
    if html is not None:
        from sway.render.history.page import render

        check_writable(html, inputs=found.files)
        write_atomically(html, no_ci_commands(render(found), XML_ESCAPE))
    terminal.show(found, Console(highlight=False, stderr=takes_stdout(html)))
