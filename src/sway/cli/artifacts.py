"""Putting a run's artifacts in the output folder, in place of the same probes' earlier ones."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sway.errors import InputError
from sway.files import write_atomically
from sway.runner.artifacts import folder_name
from sway.runner.run import Finished
from sway.suite.load import Suite

_LEDGER = ".sway-artifacts.json"
"""The size and time of each file that sway wrote. It deletes no other, nor one that was edited."""
_Written = dict[str, tuple[int, int]]


def beside_the_inputs(run: Finished, folder: Path, suite: Suite) -> Finished:
    """A probe's artifacts go to NAME.new where they would replace what this run read."""
    moved: dict[str, str] = {}
    for own in dict.fromkeys(name.partition("/")[0] for name in run.artifacts):
        names = [name.removeprefix(own) for name in run.artifacts if name.startswith(f"{own}/")]
        moved[own] = own
        while any(_is_read(moved[own] + name, folder, suite) for name in names):
            moved[own] += ".new"
        if moved[own] != own:
            run.report.notes.append(
                f"{folder / own} holds an input of this run, so the new files are in "
                f"{folder / moved[own]}."
            )
    parts = {name: name.partition("/") for name in run.artifacts}
    renamed = {
        f"{moved[own]}/{rest}": run.artifacts[name] for name, (own, _, rest) in parts.items()
    }
    return replace(run, artifacts=renamed)


def publish(run: Finished, folder: Path, suite: Suite) -> tuple[list[str], list[str]]:
    """Writes all that can be written. Returns what went wrong, and the earlier files that stay.

    A probe's earlier files are deleted only if it finished and all of its new ones were written.
    """
    written, failures = _read_ledger(folder), []
    before = dict(written)
    probes = {folder_name(result.name): result for result in run.report.probes}
    earlier = {name for name in written if _probe_of(name) in probes}
    unfinished = {_probe_of(failure) for failure in run.unsaved}
    unfinished |= {
        own
        for own, result in probes.items()
        if result.verdict == "error" or (run.report.incomplete and result.verdict == "skip")
    }
    for name, content in run.artifacts.items():
        try:
            write_atomically(folder / name, content)
            written[name] = _state(folder / name)
            earlier.discard(name)
        except InputError as error:
            failures.append(str(error))
            unfinished.add(_probe_of(name))
    kept = []
    for name in sorted(name for name in earlier if not _is_read(name, folder, suite)):
        if _probe_of(name) not in unfinished:
            _delete(folder / name, written.pop(name), folder)
        elif (folder / name).exists():
            kept.append(name)
    if written != before:
        try:
            write_atomically(folder / _LEDGER, TypeAdapter(_Written).dump_json(written))
        except InputError as error:
            failures.append(str(error))
    return failures, kept


def _probe_of(name: str) -> str:
    return name.partition("/")[0].partition(".")[0]


def _is_read(name: str, folder: Path, suite: Suite) -> bool:
    """An earlier run's artifacts, such as its answers or its stats, may be what this one reads.

    `folder` may itself lie in an input, such as the adapter's folder. That does not count.
    """
    path = (folder / name).resolve()
    inputs = (known.resolve() for known in (Path(suite.source), *suite.files))
    return any(
        path.is_relative_to(known) and not folder.resolve().is_relative_to(known)
        for known in inputs
    )


def _read_ledger(folder: Path) -> _Written:
    try:
        found = TypeAdapter(_Written).validate_json((folder / _LEDGER).read_bytes())
    except (OSError, ValidationError):
        return {}
    return {name: state for name, state in found.items() if ".." not in Path(name).parts}


def _state(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns


def _delete(path: Path, state: tuple[int, int], within: Path) -> None:
    with suppress(OSError):  # it has gone already, or its folder holds more
        if _state(path) == state:
            path.unlink()
            for parent in path.relative_to(within).parents[:-1]:
                (within / parent).rmdir()
