import json
from typing import Annotated, Literal

import typer

from sway.cli.command import command


@command
def schema(
    which: Annotated[Literal["suite", "report"], typer.Argument(help="Which schema.")] = "suite",
) -> None:
    """Print the JSON Schema of a suite or a report. Covers the installed probes."""
    from sway.suite.registry import working_kinds
    from sway.suite.schema import report_schema, suite_schema

    generate = suite_schema if which == "suite" else report_schema
    typer.echo(json.dumps(generate(working_kinds()), indent=2))
