from typing import TYPE_CHECKING, Annotated

import typer

from sway.cli.command import Exit, command
from sway.cli.flags import Base, ModelFlags
from sway.errors import InputError

if TYPE_CHECKING:
    from sway.models.hf.adapter.files import Adapter


@command
def doctor(
    adapter: Annotated[
        str | None, typer.Argument(metavar="[ADAPTER]", help="A folder or a Hub id.")
    ] = None,
    base: Base = None,
) -> int:
    """Describe this environment, and an adapter and its faults. Loads no model."""
    from sway.models.environment import describe_environment
    from sway.results.text import printable

    def say(lines: list[tuple[str, str]]) -> None:
        for label, text in lines:
            typer.echo(printable(f"  {label:<22} {text}"))

    typer.echo("Environment")
    say(describe_environment())
    if adapter is None:
        if base is not None:
            raise InputError("--base is the base of an adapter. Also name the adapter.")
        return Exit.OK

    from pathlib import Path

    from sway.models.hf.adapter.describe import describe_adapter
    from sway.models.hf.adapter.files import open_adapter
    from sway.models.hf.dry_run import check_fit
    from sway.models.hf.training_folder import is_whole_model
    from sway.suite.context import adapter_argument
    from sway.suite.load import models_from_flags

    name = adapter_argument(adapter)
    if not (base and is_whole_model(Path(name))):
        typer.echo("\nAdapter")
        say(describe_adapter(opened := open_adapter(name)))
        if not opened.faults:
            _show_layers(opened)
    typer.echo()
    task, notes = check_fit(models_from_flags("sway doctor", ModelFlags(base).as_models(name)))
    for note in notes:
        typer.echo(printable(f"note: {note}"))
    typer.echo(f"No faults found: it fits its base's architecture. Its task is {task}.")
    return Exit.OK


def _show_layers(adapter: "Adapter") -> None:
    from rich.console import Console
    from rich.table import Table

    from sway.models.hf.adapter.describe import layers
    from sway.results.text import printable

    typer.echo("\nLayers")
    table = Table("name", box=None, padding=(0, 0, 0, 2), header_style=None)
    for title in ("rank", "parameters", "norm of change"):
        table.add_column(title, justify="right")
    for row in layers(adapter):
        change = "-" if row.change is None else f"{row.change:.3g}"
        table.add_row(printable(row.name), str(row.rank or "-"), f"{row.parameters:,}", change)
    Console(width=10_000, markup=False, emoji=False).print(table)  # no name is cut short
