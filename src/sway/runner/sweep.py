"""One suite on many adapters, over one loaded base."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sway.backends.lm.adapter.files import CONFIG, checkpoints, step_of
from sway.backends.team import Team
from sway.report.model import Report
from sway.runner.host import Host
from sway.runner.run import Options, Run, folder_name
from sway.suite.context import adapter_argument
from sway.suite.load import Suite


@dataclass(frozen=True)
class Swept:
    label: str
    """Unique within the sweep, and safe as a folder's name."""
    report: Report
    artifacts: dict[str, bytes]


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
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        labels = ["-".join(path.parts[-depth:]) for path in paths]
        if Counter(labels).most_common(1)[0][1] == 1:
            break
    return {folder_name(label): str(path) for label, path in zip(labels, paths, strict=True)}


def sweep(suite: Suite, adapters: dict[str, str], options: Options, team: Team) -> Iterator[Swept]:
    """Each adapter's results as they finish, on rank 0. The ranks take turns at adapters."""
    options = replace(options, host=Host(share_passes=True))
    queue = list(adapters.items())
    for start in range(0, len(queue), team.size):
        mine = queue[start + team.rank : start + team.rank + 1]
        finished = team.gather([_one(suite, *pair, options) for pair in mine])
        if team.rank == 0:
            yield from (swept for share in finished for swept in share)


def _one(suite: Suite, label: str, adapter: str, options: Options) -> Swept:
    run = Run(replace(suite, models=replace(suite.models, adapter=adapter)), options)
    with options.events.task(label), options.events.apart():
        try:
            report = run.execute()
        except Exception as error:  # one broken checkpoint does not stop the rest
            if options.debug:
                raise
            report = run.failed(error)
    return Swept(label, report, run.artifacts)
