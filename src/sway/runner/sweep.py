"""One suite on many adapters, over one loaded base."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sway.models.hf.adapter.files import CONFIG, checkpoints, step_of
from sway.models.locating import as_fine_tune
from sway.models.protocol import Resident
from sway.models.ranks import RankGroup
from sway.results.report import Report
from sway.runner.run import RunOptions, SuiteRun, folder_name
from sway.suite.context import adapter_argument
from sway.suite.load import Suite

_PLAIN = re.compile(r"(?!sweep\.)\w[\w.,=+-]{0,120}")


@dataclass(frozen=True)
class Swept:
    label: str
    """Unique within the sweep, and safe as a folder's name."""
    report: Report
    artifacts: dict[str, bytes | Path]
    """By relative path. Only those of other ranks travel as bytes."""


def expand(names: Sequence[str]) -> dict[str, str]:
    """Adapters by label. A training folder stands for its checkpoints, which come in step order."""
    adapters: list[str] = []
    for name in map(adapter_argument, names):
        inside = [str(path) for path in checkpoints(Path(name))] if Path(name).is_dir() else []
        adapters += inside if inside and not (Path(name) / CONFIG).exists() else [*inside, name]
    paths = [Path(name) for name in dict.fromkeys(adapters)]
    # A shell lists checkpoint-1000 before checkpoint-200.
    for parent in {path.parent for path in paths}:
        at = [i for i, path in enumerate(paths) if path.parent == parent and step_of(path) >= 0]
        for index, path in zip(at, sorted((paths[i] for i in at), key=step_of), strict=True):
            paths[index] = path
    return dict(zip(_labels(paths), (adapter_argument(str(path)) for path in paths), strict=True))


def _labels(paths: Sequence[Path]) -> list[str]:
    """As much of the end of each path as tells them apart, and tells whose checkpoint it is."""
    shared = set.intersection(*(set(path.parents) for path in paths))
    common = max((len(folder.parts) for folder in shared), default=0)
    several_jobs = len({path.parent for path in paths if step_of(path) >= 0}) > 1
    for depth in range(1 + several_jobs, max(len(path.parts) for path in paths) + 1):
        labels = ["-".join(path.parts[common:][-depth:]) for path in paths]
        if len({label.casefold() for label in labels}) == len(paths):
            break
    else:
        labels = [f"{number}-{path.name}" for number, path in enumerate(paths, 1)]
    return [label if _PLAIN.fullmatch(label) else folder_name(label) for label in labels]


def sweep(
    suite: Suite, adapters: dict[str, str], options: RunOptions, ranks: RankGroup
) -> Iterator[Swept]:
    """Each adapter's results as they finish, on rank 0. The ranks take turns at adapters."""
    options = replace(options, resident=Resident(keep_base_passes=True))
    queue = list(adapters.items())
    for start in range(0, len(queue), ranks.size):
        mine = queue[start + ranks.rank : start + ranks.rank + 1]
        with tempfile.TemporaryDirectory() as scratch:
            own = replace(options, artifacts=options.artifacts and Path(scratch))
            finished = []
            for label, adapter in mine:
                report = _one(suite, label, adapter, own)
                paths = filter(Path.is_file, Path(scratch).rglob("*"))
                files = {
                    str(p.relative_to(scratch)): p.read_bytes() if ranks.rank else p for p in paths
                }
                finished.append(Swept(label, report, files))
            shares = ranks.gather(finished)
            if ranks.rank == 0:
                yield from [*finished, *(swept for share in shares[1:] for swept in share)]


def _one(suite: Suite, label: str, adapter: str, options: RunOptions) -> Report:
    run = SuiteRun(replace(suite, models=replace(suite.models, adapter=adapter)), options)
    with options.events.task(label), options.events.apart():
        try:
            models = as_fine_tune(replace(suite.models, adapter=None), adapter)
            return (run := SuiteRun(replace(suite, models=models), options)).execute()
        except Exception as error:  # one broken checkpoint does not stop the rest
            if options.debug:
                raise
            return run.failed(error)
