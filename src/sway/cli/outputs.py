"""The files that a run writes: checked before the work, and written after it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from sway.cli.artifacts import beside_the_inputs, publish
from sway.cli.command import report_error
from sway.cli.flags import RunFlags
from sway.cli.report_paths import Output, every_format, reports_asked
from sway.errors import InputError, listing
from sway.files import check_writable, is_stream, write_atomically
from sway.render.formats import SUFFIXES, Format, render
from sway.results.report import Report
from sway.runner.run import Finished
from sway.suite.load import Suite

_FAILURES_NAMED = 5


def output_paths(flags: RunFlags, suite: Suite) -> list[Output]:
    """What the flags ask for. Refuses any path that cannot be written."""
    return _checked(reports_asked(flags), suite)


def folder_paths(folder: Path, suite: Suite) -> list[Output]:
    """Every format in one folder, checked as `output_paths` checks them."""
    return _checked(every_format(folder), suite)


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
    return codes


def write_run(
    run: Finished, paths: Sequence[Output], folder: Path | None, suite: Suite, debug: bool
) -> list[int]:
    """The reports first, since they matter most and the artifacts may fill the disk."""
    if folder:
        run = beside_the_inputs(run, folder, suite)
    codes = write_outputs(run.report, paths, debug)
    failures, kept = publish(run, folder, suite) if folder else ([], [])
    if failures or kept:
        run.report.notes += failures[:_FAILURES_NAMED]
        if kept:
            run.report.notes.append(f"Still as an earlier run wrote them: {listing(kept)}.")
        for name, path in (output for output in paths if not is_stream(output[1])):
            with suppress(Exception):  # the first version stays, or its failure has been told
                write_atomically(path, render(run.report, name))
    named = [*run.unsaved, *failures][:_FAILURES_NAMED]
    return codes + [report_error(InputError(failure), debug=False) for failure in named]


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
