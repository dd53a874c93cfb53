"""One suite on many adapters, over one loaded base."""

import re
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

from sway.files import scratch_for
from sway.models.hf.training_folder import CONFIG, checkpoints, step_of
from sway.models.locating import as_fine_tune
from sway.models.protocol import Resident
from sway.models.ranks import RankGroup
from sway.models.stamps import Stamp, confirm
from sway.probes.packs import StopsEarly
from sway.runner.artifacts import folder_name
from sway.runner.run import Finished, RunOptions, SuiteRun
from sway.suite.context import adapter_argument
from sway.suite.load import Suite
from sway.suite.spec import ProbeSpec

_PLAIN = re.compile(r"(?!sweep\.)\w[\w.,=+-]{0,120}")


def expand(names: Sequence[str]) -> dict[str, str]:
    """Adapters by label, which is unique and safe as a folder's name.

    A training folder stands for its checkpoints, which come in step order.
    """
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
) -> Generator[tuple[str, Finished], None, None]:
    """Each adapter's label and results as they finish, on rank 0. The ranks take turns at adapters.

    If it is interrupted, the adapter that was under way still comes, marked as incomplete.
    """
    options = replace(options, resident=Resident(keep_base_passes=True))
    suite = replace(suite, probes=tuple(map(_asking_all, suite.probes)))
    queue = list(adapters.items())
    bases: set[Stamp] = set()
    for start in range(0, len(queue), ranks.size):
        mine = queue[start + ranks.rank : start + ranks.rank + 1]
        with scratch_for(options.artifacts) as scratch:
            finished: list[tuple[str, Finished]] = []
            for label, adapter in mine:
                one, stop = _one(suite, label, adapter, replace(options, artifacts=scratch), bases)
                if stop:
                    yield from [] if ranks.rank else [(label, one)]
                    raise stop
                finished.append((label, _portable(one) if ranks.rank else one))
            shares = ranks.gather(finished)
            if ranks.rank == 0:
                yield from [*finished, *(swept for share in shares[1:] for swept in share)]


def _asking_all(probe: ProbeSpec) -> ProbeSpec:
    """The adapters' figures are set side by side, so they must be of the same items."""
    stops = isinstance(probe, StopsEarly) and probe.stop_early
    return probe.model_copy(update={"stop_early": False}) if stops else probe


def _portable(run: Finished) -> Finished:
    files = run.artifacts.items()
    return replace(
        run, artifacts={n: f.read_bytes() if isinstance(f, Path) else f for n, f in files}
    )


def _one(
    suite: Suite, label: str, adapter: str, options: RunOptions, bases: set[Stamp]
) -> tuple[Finished, KeyboardInterrupt | None]:
    """Raises FilesChanged if a base is no longer what it was for the adapters before."""
    run = SuiteRun(replace(suite, models=replace(suite.models, adapter=adapter)), options)
    stop = None
    with options.events.task(label), options.events.apart():
        try:
            models = as_fine_tune(suite.models, adapter)
            report = (run := SuiteRun(replace(suite, models=models), options)).execute()
        except KeyboardInterrupt as signal:
            report, stop = run.report(), signal
        except Exception as error:  # one broken checkpoint does not stop the rest
            if options.debug:
                raise
            report = run.failed(error)
    bases.update(run.base_stamps)
    confirm(bases)
    return run.finished(report), stop
