"""The files that a run writes: checked before the work, and written after it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import typer

from sway.cli.artifacts import publish
from sway.cli.command import report_error
from sway.cli.flags import RunFlags
from sway.errors import InputError
from sway.files import check_writable, is_stream, write_atomically
from sway.render.formats import SUFFIXES, Format, render
from sway.results.report import Report
from sway.results.text import printable
from sway.runner.run import Finished
from sway.suite.load import Suite

Output = tuple[Format, Path]
_FAILURES_NAMED = 5


def output_paths(flags: RunFlags, suite: Suite) -> list[Output]:
    """What the flags ask for. Refuses any path that cannot be written."""
    named: dict[Format, Path | None] = {
        "json": flags.json,
        "md": flags.markdown,
        "junit": flags.junit,
        "html": flags.html,
    }
    outputs = [(name, path) for name, path in named.items() if path]
    return _checked(outputs + (_every_format(flags.out) if flags.out else []), suite)


def folder_paths(folder: Path, suite: Suite) -> list[Output]:
    """Every format in one folder, checked as `output_paths` checks them."""
    return _checked(_every_format(folder), suite)


def write_outputs(report: Report, paths: Iterable[Output], debug: bool) -> list[int]:
    """Write all that can be written. Returns an exit code for each file that could not."""
    codes: list[int] = []
    texts: dict[Format, str] = {}
    for name, path in paths:
        try:
            if name not in texts:
                texts[name] = render(report, name)
            write_atomically(path, texts[name])
        except Exception as error:
            codes.append(report_error(error, debug=debug))
            if not is_stream(path) and path.is_file():
                typer.echo(printable(f"{path} still holds an earlier run's report."), err=True)
    return codes


def write_run(
    run: Finished, paths: Sequence[Output], folder: Path | None, suite: Suite, debug: bool
) -> list[int]:
    """The reports first, since they matter most and the artifacts may fill the disk."""
    codes = write_outputs(run.report, paths, debug)
    failures = publish(run.artifacts, folder, run.report, suite) if folder else []
    if failures:
        run.report.notes += failures[:_FAILURES_NAMED]
        for name, path in (output for output in paths if not is_stream(output[1])):
            with suppress(Exception):  # the first version stays, or its failure has been told
                write_atomically(path, render(run.report, name))
    named = [*run.unsaved, *failures][:_FAILURES_NAMED]
    return codes + [report_error(InputError(failure), debug=False) for failure in named]


def _every_format(folder: Path) -> list[Output]:
    return [(name, folder / f"report{suffix}") for name, suffix in SUFFIXES.items()]


def _checked(outputs: list[Output], suite: Suite) -> list[Output]:
    taken: dict[Path, Format] = {}
    for name, path in outputs:
        if not is_stream(path) and (other := taken.setdefault(path.resolve(), name)) != name:
            raise InputError(
                f"{path}: both the {other} and the {name} report would be written here. "
                "Give each a file of its own."
            )
    for _, path in outputs * 2:  # twice, since one path's check may make a folder of another
        check_writable(path, inputs=[Path(suite.source), *suite.files])
    return sorted(outputs, key=lambda output: list(SUFFIXES).index(output[0]))
