"""What every command shares: exit codes, error reporting, and bundles of flags."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from sway.cli.flags import RunFlags
from sway.cli.report_paths import reports_asked
from sway.cli.superseded import REPORT, superseding
from sway.errors import InputError, first_line
from sway.results.text import printable

Debug = Annotated[bool, typer.Option("--debug", help="Show a traceback for any error.")]


class Exit(IntEnum):
    OK = 0
    VERDICT = 1
    INPUT = 2
    ERROR = 3


def command(function: Callable[..., int | None]) -> Callable[..., None]:
    """Make a function that returns an exit code into a command, with a `--debug` flag.

    A parameter whose type is a dataclass stands for all of that class's fields, as flags.
    """
    own = inspect.signature(function).parameters
    bundles: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(kind).parameters for name, kind in bundles.items()}
    flat = {
        parameter.name: parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (members[name].values() if name in bundles else [own[name]])
    }
    flat.pop("debug", None)
    flat["debug"] = inspect.Parameter(
        "debug", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Debug
    )

    @functools.wraps(function)
    def wrapper(**given: Any) -> None:
        arguments = {
            name: bundles[name](**{key: given[key] for key in members[name]})
            if name in bundles
            else given[name]
            for name in own
        }
        try:
            with superseding([] if given.get("dry_run") else _reports(arguments), REPORT):
                code = function(**arguments) or Exit.OK
        except (typer.Exit, typer.Abort):
            raise
        except Exception as error:
            code = report_error(error, debug=given["debug"])
        raise typer.Exit(int(code))

    wrapper.__signature__ = inspect.Signature(list(flat.values()))  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return wrapper


def _reports(arguments: dict[str, Any]) -> list[Path]:
    bundles = (value for value in arguments.values() if isinstance(value, RunFlags))
    return [path for flags in bundles for _, path in reports_asked(flags)]


def report_error(error: Exception, *, debug: bool) -> Exit:
    if debug:
        sys.excepthook(type(error), error, error.__traceback__)
    refused = isinstance(error, InputError)
    unexpected = f"sway failed: {type(error).__name__}: {first_line(error)}. --debug shows where."
    for line in (str(error) if refused else unexpected).split("\n"):
        typer.echo(printable(line), err=True)
    return Exit.INPUT if refused else Exit.ERROR
