"""Running a suite from start to finish."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sway._version import __version__
from sway.cache import Cache, cache_folder
from sway.errors import listing, quoted
from sway.events import Events
from sway.probes.base import Probe
from sway.report.files import write_atomically
from sway.report.model import ModelProvenance, ProbeResult, Report, judged, worst
from sway.runner.lab import Workbench
from sway.runner.plan import Plan, locate_models, plan
from sway.runner.provenance import provenance
from sway.runner.results import Artifacts, assess, calibration_row, row
from sway.runner.score import score
from sway.stats.arrays import stable_hash
from sway.suite.load import Suite, load_suite


@dataclass(frozen=True)
class Options:
    events: Events = field(default_factory=Events)
    trust_remote_code: bool = False
    artifacts: Path | None = None
    weights: Mapping[str, float] = field(default_factory=dict)
    cache: bool = True
    debug: bool = False


def run(suite: Suite | str | Path, *, trust_remote_code: bool = False) -> Report:
    """Run a suite, given as a file or as `load_suite` returned it.

    Raises InputError if the suite, its data or a model is refused. A probe that goes wrong
    after that has the verdict `error`.
    """
    loaded = suite if isinstance(suite, Suite) else load_suite(suite)
    return Run(loaded, Options(trust_remote_code=trust_remote_code)).execute()


class Run:
    """One run of a suite. If it is interrupted, `report` still gives what had finished."""

    def __init__(self, suite: Suite, options: Options) -> None:
        self._suite = suite
        self._options = options
        self._plan: Plan = plan(suite)
        cache = Cache(cache_folder() if options.cache else None, options.events)
        self._lab = Workbench(suite.defaults.seed, suite.models, cache, options.events)
        self._results: dict[str, ProbeResult] = {}
        self._model = ModelProvenance()
        self._started = time.perf_counter()

    def execute(self) -> Report:
        if self._plan.model_users:
            self._load_model()
        for probe in self._plan.probes:
            started = time.perf_counter()
            with self._options.events.task(f"{probe.name} ({probe.kind})"):
                result, artifacts = assess(
                    probe, self._plan.settings, self._lab, debug=self._options.debug
                )
            result.duration_s = time.perf_counter() - started
            self._results[probe.name] = result
            self._save(probe, artifacts)
        return self.report()

    def report(self) -> Report:
        suite, settings = self._suite, self._plan.settings
        rows = {
            probe.name: self._results.get(probe.name) or row(probe, "skip", "the run was stopped")
            for probe in self._plan.probes
        }
        if any(entry is settings for entry in suite.probes):
            rows[settings.name] = calibration_row(settings, list(self._results.values()))
        results = [rows[entry.name] for entry in suite.probes if entry.name in rows]
        left_out = [quoted(entry.name) for entry in suite.probes if entry.name not in rows]
        notes = [*suite.notes, *self._options.events.notes]
        weights = {str(name): w for name, w in (suite.defaults.score_weights or {}).items()}
        return Report(
            sway_version=__version__,
            created_at=datetime.now(UTC),
            verdict=worst(result.verdict for result in judged(results)),
            incomplete=len(self._results) < len(self._plan.probes),
            score=score(results, {**weights, **self._options.weights}),
            provenance=provenance(suite, self._model),
            notes=notes + ([f"Not run: {listing(left_out, 10)}."] if left_out else []),
            duration_s=time.perf_counter() - self._started,
            probes=results,
        )

    def _load_model(self) -> None:
        events = self._options.events
        trusted = self._options.trust_remote_code
        sources = locate_models(self._suite, self._plan, events, trusted=trusted)
        with events.task("loading the model"):
            from sway.backends.lm.loading import load

            measurements = [m for probe in self._plan.model_users for m in probe.measurements()]
            self._lab.model = load(sources, self._suite.models.options, measurements, events)
        self._model = self._lab.model.provenance

    def _save(self, probe: Probe, artifacts: Artifacts) -> None:
        if self._options.artifacts is not None:
            for name, content in artifacts.items():
                write_atomically(self._options.artifacts / folder_name(probe.name) / name, content)


def folder_name(name: str) -> str:
    """A probe's name as a folder: itself where that is safe, and never the same as another's."""
    safe = re.sub(r"[^\w-]", "_", name)[:80]
    return safe if safe == name else f"{safe}-{stable_hash(name) % 16**6:06x}"
