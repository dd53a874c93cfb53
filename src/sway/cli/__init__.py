"""The `sway` command. Each command has a module, and imports what it needs when it is run."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from sway._version import __version__
from sway.cli import (
    audit,
    cache,
    check,
    compare,
    doctor,
    gate,
    history,
    init,
    label,
    list_probes,
    predict,
    probe,
    repair,
    report,
    run,
    schema,
    selftest,
    sweep,
    validate,
)
from sway.cli.command import Exit
from sway.cli.repeats import RepeatsChecked
from sway.cli.streams import protect

app = typer.Typer(
    name="sway",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"sway {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Did the fine-tune change the model, in the right places, and what did it break?

    Every statistic is judged against a null measured the same way on the same data.
    """


for function in (check.check, init.init, audit.audit, run.run, gate.gate):
    app.command(cls=RepeatsChecked)(function)
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(probe.probe)
for function in (
    *(
        repair.repair,
        predict.predict,
        report.report,
        label.label,
        history.history,
        sweep.sweep,
        compare.compare,
        validate.validate,
    ),
    *(doctor.doctor, schema.schema, list_probes.list_probes, selftest.selftest),
):
    app.command(cls=RepeatsChecked)(function)
app.add_typer(cache.app, name="cache")


def main() -> None:
    stdout, _ = map(protect, ("stdout", "stderr"))
    # torch and transformers make a million lasting objects. Searching them for garbage, while they
    # are imported and again at exit, takes seconds.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app()
    finally:
        sys.stdout.flush()
        if stdout and stdout.failure:
            typer.echo(f"Cannot write to standard output: {stdout.failure.strerror}.", err=True)
            sys.exit(Exit.INPUT)
