"""Putting a run's artifacts in the output folder, in place of the same probes' earlier ones."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sway.errors import InputError
from sway.files import write_atomically
from sway.results.report import Report
from sway.runner.artifacts import folder_name
from sway.suite.load import Suite

_LEDGER = ".sway-artifacts.json"
"""The size and time of each file that sway wrote. It deletes no other, nor one that was edited."""
_Written = dict[str, tuple[int, int]]


def publish(
    artifacts: Mapping[str, bytes | Path], folder: Path, report: Report, suite: Suite
) -> list[str]:
    """Writes all that can be written, and returns what went wrong."""
    written, failures = _read_ledger(folder), []
    before = dict(written)
    probes = {folder_name(result.name) for result in report.probes}
    inputs = [path.resolve() for path in _inputs(suite)]
    earlier = {name for name in written if name.split("/")[0] in probes}
    for name, content in artifacts.items():
        try:
            write_atomically(folder / name, content)
            written[name] = _state(folder / name)
            earlier.discard(name)
        except InputError as error:
            failures.append(str(error))
    for name in earlier:
        path = folder / name
        if not any(map(path.resolve().is_relative_to, inputs)):
            _delete(path, written.pop(name), folder)
    if written != before:
        try:
            write_atomically(folder / _LEDGER, TypeAdapter(_Written).dump_json(written))
        except InputError as error:
            failures.append(str(error))
    return failures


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


def _inputs(suite: Suite) -> Iterator[Path]:
    """An earlier run's artifacts, such as its stats files, may be what this one reads."""

    def paths(values: Iterable[object]) -> Iterator[Path]:
        for value in values:
            if isinstance(value, list):
                yield from paths(value)
            elif isinstance(value, str) and Path(value).is_absolute():
                yield Path(value)

    yield from suite.files
    yield from paths(value for probe in suite.probes for _, value in probe)
