"""Running a suite from start to finish."""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from sway._version import __version__
from sway.cache import Cache, cache_folder
from sway.errors import first_line, listing, quoted
from sway.events import Events
from sway.models.baseline import Sources
from sway.models.locating import in_fp32, locate_pair
from sway.models.protocol import ModelIdentity, ModelSource, Resident
from sway.models.stamps import FilesChanged, Stamp, confirm
from sway.probes.base import Probe
from sway.results.report import EngineUsage, ModelProvenance, ProbeResult, Report, judged, worst
from sway.runner.advice import for_these_models
from sway.runner.artifacts import Files, folder_name, keep
from sway.runner.assessment import assess, calibration_row, explain, hear, row
from sway.runner.context import RunContext
from sway.runner.doubt import Doubt, doubt_about
from sway.runner.plan import (
    asked_by,
    asks_the_baseline,
    check_code,
    check_hosts,
    check_judge,
    check_trust,
    check_views,
    plan,
    requests_of,
)
from sway.runner.provenance import provenance
from sway.runner.result_cache import Outcome, ResultCache
from sway.runner.score import score
from sway.suite.load import Suite, load_suite


@dataclass(frozen=True)
class RunOptions:
    events: Events = field(default_factory=Events)
    resident: Resident = field(default_factory=Resident)
    source: ModelSource | None = None
    """Stands in for the suite's `models`."""
    trust_remote_code: bool = False
    allow_hosts: Collection[str] = ()
    allow_code: bool = False
    artifacts: Path | None = None
    """An empty scratch folder, in which each probe's are put under its `folder_name`."""
    weights: Mapping[str, float] = field(default_factory=dict)
    cache: bool = True
    debug: bool = False
    on_result: Callable[[ProbeResult], None] = lambda result: None
    """Told each result as soon as it is ready, while no progress is being shown."""


@dataclass(frozen=True)
class Finished:
    report: Report
    artifacts: dict[str, bytes | Path]
    """By their paths within the output folder."""
    unsaved: list[str]
    """Why each artifact that could not be made was not."""


def run(
    suite: Suite | str | Path,
    *,
    trust_remote_code: bool = False,
    cache: bool = True,
    allow_hosts: Collection[str] = (),
    allow_code: bool = False,
) -> Report:
    """Run a suite, given as a file or as `load_suite` returned it.

    `allow_hosts` names the servers, other than this machine, that it may send items to.
    `allow_code` lets it run a `match` function, and the model's answers against their `tests`.
    Raises InputError if the suite, its data or a model is refused. A probe that goes wrong
    after that has the verdict `error`.
    """
    loaded = suite if isinstance(suite, Suite) else load_suite(suite)
    hosts = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
    options = RunOptions(
        trust_remote_code=trust_remote_code, cache=cache, allow_hosts=hosts, allow_code=allow_code
    )
    return SuiteRun(loaded, options).execute()


class SuiteRun:
    """One run of a suite. If it is interrupted, `report` still gives what had finished."""

    def __init__(self, suite: Suite, options: RunOptions) -> None:
        self._suite = suite
        self._options = options
        self._events = options.events
        self._events.usage.clear()  # the runs of a sweep share their events
        self._plan = plan(suite)
        cache = Cache(cache_folder() if options.cache else None, options.events)
        self._context = RunContext(
            suite.defaults.seed,
            suite.models,
            cache,
            options.events,
            options.resident,
            saves=options.artifacts is not None,
            allow_code=options.allow_code,
        )
        self._outcomes: dict[str, Outcome] = {}
        self._sources = Sources(options.source) if options.source else None
        self._artifacts: dict[str, list[Path]] = defaultdict(list)
        self._unsaved: list[str] = []
        self._identity = ModelIdentity()
        self._started = time.perf_counter()

    def execute(self) -> Report:
        try:
            with closing(self._context), ExitStack() as opened:
                return self._execute(opened)
        except FilesChanged:
            self._context.cache.take_back()
            self._outcomes.clear()
            raise
        finally:
            self._context.cache.trim()

    def _execute(self, opened: ExitStack) -> Report:
        suite, options = self._suite, self._options
        check_hosts(suite, self._plan, options.allow_hosts)
        check_code(suite, self._plan, allowed=options.allow_code)
        check_judge(suite, self._plan, trusted=options.trust_remote_code)
        if self._sources is None and (self._plan.model_users or options.trust_remote_code):
            check_trust(suite, trusted=options.trust_remote_code)
        else:  # a sentence encoder may still be loaded
            distrust = suite.models.options.model_copy(update={"trust_remote_code": False})
            self._context.models = replace(suite.models, options=distrust)
        if self._plan.model_users:
            if self._sources is None:
                self._sources = locate_pair(suite.models, self._events)
            self._context.stamps += self._sources.stamps
            check_views(suite, self._plan, self._sources.model, self._events)
            self._identity = self._sources.identify(self._context.cache)
        if self._plan.judge:
            opened.enter_context(self._context.with_judge(self._plan.judge))
        others = {
            probe.name: [
                self._context.locate(models, Events()).identify(self._context.cache).key
                for models in probe.other_models(suite.models)
            ]
            for probe in self._plan.probes
        }
        names = [
            suite.models.ft,
            suite.models.base,
            self._plan.judge.name if self._plan.judge else None,
            self._sources.base_name if self._sources else None,
        ]
        saved = ResultCache(
            self._context, self._plan.null_spec, self._identity, others, names, self._plan.witnesses
        )
        for probe in self._plan.probes:
            if found := saved.get(probe, whole=options.artifacts is not None):
                with self._events.task(f"{probe.name} ({probe.kind}): from the cache"):
                    self._finish(probe, *found)
                options.on_result(found[0].result)
        pending = [probe for probe in self._plan.probes if probe.name not in self._outcomes]
        loaded = self._load_model([probe for probe in pending if probe.needs != "nothing"])
        confirm(self._context.stamps, loaded=bool(loaded))
        doubts = [self._run(probe, loaded.get(probe.name, {}), saved) for probe in pending]
        if any(doubts):  # last and together, so that the model is loaded again only once
            with self._context.other(in_fp32(suite.models)) as exact:
                confirm(self._context.stamps)  # since the files have just been found again
                for doubt in filter(None, doubts):
                    self._redo(doubt, exact, loaded[doubt.probe.name], saved)
        return self.report()

    def _run(self, probe: Probe, loaded: dict[str, Any], saved: ResultCache) -> Doubt | None:
        """Returns a doubt that fp32 could settle."""
        with self._assess(probe, self._context, loaded) as (outcome, files):
            if doubt := doubt_about(probe, outcome, self._context.for_probe(probe)):
                doubt.warn(outcome)  # not saved: another day, there may be the memory to settle it
            else:
                saved.put(probe, outcome, files)
            self._finish(probe, outcome, files)
        if doubt and self._options.source is None and self._context.model.fits_in_fp32():
            return doubt
        self._options.on_result(outcome.result)
        return None

    def _redo(
        self, doubt: Doubt, exact: RunContext, loaded: dict[str, Any], saved: ResultCache
    ) -> None:
        with self._assess(doubt.probe, exact, loaded) as (outcome, files):
            if doubt.is_settled_by(outcome):
                saved.put(doubt.probe, outcome, files)
                self._finish(doubt.probe, outcome, files)
        self._options.on_result(self._outcomes[doubt.probe.name].result)

    def finished(self, report: Report) -> Finished:
        """With the artifacts of the probes that have their result in it."""
        artifacts: dict[str, bytes | Path] = {}
        if scratch := self._options.artifacts:
            paths = sorted(path for name in self._outcomes for path in self._artifacts[name])
            artifacts |= {path.relative_to(scratch).as_posix(): path for path in paths}
        return Finished(report, artifacts, self._unsaved)

    @property
    def base_stamps(self) -> list[Stamp]:
        """Of a local base, as this run found it."""
        base = self._sources and self._sources.model.base_name
        return [
            s for s in self._context.stamps if base and s.path.resolve() == Path(base).resolve()
        ]

    def failed(self, error: Exception) -> Report:
        """The report of a run that an error ended, in which every unfinished probe has it."""
        for probe in self._plan.probes:
            self._outcomes.setdefault(
                probe.name, Outcome(result=row(probe, "error", explain(error)))
            )
        return self.report()

    def _load_model(self, probes: Sequence[Probe]) -> dict[str, dict[str, Any]]:
        """Returns what loading adds to the outcome of each probe."""
        if not probes or self._sources is None:
            return {}
        with self._events.task("loading the model"), self._events.apart() as notes:
            requests = requests_of(self._suite, probes, self._sources)
            if (other := self._sources.baseline) and not other.source.in_process:
                asked = [r for p in filter(asks_the_baseline, probes) for r in p.measurements()]
                other.source.load(asked, self._events, Resident())  # which is quick to refuse
            self._context.open(self._sources, requests, self._plan.null_spec.cache)
            model = self._context.model
        remarks = {p.name: [*map(model.remarks, asked_by(p, self._sources.model))] for p in probes}
        return {
            name: {
                "notes": [*notes, *(f"{quoted(name)}: {note}" for r in own for note in r.notes)],
                "model": model.provenance,
                "has_chats": any(remark.has_chats for remark in own),
            }
            for name, own in remarks.items()
        }

    @contextmanager
    def _assess(
        self, probe: Probe, context: RunContext, loaded: dict[str, Any]
    ) -> Iterator[tuple[Outcome, Files]]:
        """The files last until the block ends."""
        started, options, context = time.perf_counter(), self._options, context.for_probe(probe)
        witnesses = self._plan.witnesses[probe.name]
        context = replace(context, hear=partial(hear, witnesses, self._plan.null_spec, context))
        context.encoders_used.clear()
        context.views_asked.clear()
        scratch = str(options.artifacts / ".unfinished") if options.artifacts else None
        try:
            with self._events.task(f"{probe.name} ({probe.kind})"), self._events.apart() as notes:
                result, files = assess(
                    probe, self._plan.null_spec, context, scratch, debug=options.debug
                )
            confirm(context.stamps, loaded=True)
            result.duration_s = time.perf_counter() - started
            outcome = Outcome(result=result, encoders=context.encoders_used, **loaded)
            outcome.notes += notes
            yield outcome, files
        finally:
            if scratch:
                shutil.rmtree(scratch, ignore_errors=True)

    def _finish(self, probe: Probe, outcome: Outcome, files: Files) -> None:
        result = outcome.result
        result.advice = for_these_models(result.advice, self._suite.models, outcome.model)
        if folder := self._options.artifacts:
            own = folder / folder_name(probe.name)
            if self._outcomes.pop(probe.name, None):  # it has been redone in fp32
                shutil.rmtree(own, ignore_errors=True)
            self._artifacts[probe.name] = []
            for name, content in files.items():
                assert content is not None
                if failure := keep(content, own / name):
                    cause = failure.strerror or first_line(failure)
                    self._unsaved.append(f"{own.name}/{name} could not be written: {cause}.")
                else:
                    self._artifacts[probe.name].append(own / name)
        self._outcomes[probe.name] = outcome  # last, so that a signal leaves none half done

    def report(self) -> Report:
        suite, null_spec = self._suite, self._plan.null_spec
        outcomes = [
            self._outcomes.get(p.name) or Outcome(result=row(p, "skip", "the run was stopped"))
            for p in self._plan.probes
        ]
        rows = {outcome.result.name: outcome.result for outcome in outcomes}
        if any(entry is null_spec for entry in suite.probes):
            rows[null_spec.name] = calibration_row(null_spec, list(rows.values()))
        results = [rows[entry.name] for entry in suite.probes if entry.name in rows]
        model = self._model_provenance(outcomes)
        notes = [*suite.notes, *self._plan.notes, *self._events.run_notes, *self._events.notes]
        notes += [note for outcome in outcomes for note in outcome.notes]
        if model.chat_template not in (None, "base") and not any(o.has_chats for o in outcomes):
            notes.append(
                f"The {model.chat_template} ships a chat template, but is scored only on plain "
                'text. If it was trained on chats, use "messages" or set "chat_template: true".'
            )
        if left_out := [quoted(entry.name) for entry in suite.probes if entry.name not in rows]:
            notes.append(f"Not run: {listing(left_out, 10)}.")
        usage = [
            EngineUsage(model=name, requests=count, prompt_tokens=read, completion_tokens=written)
            for name, (count, read, written) in sorted(self._events.usage.items())
        ]
        notes += [*map(str, usage), *self._unsaved]
        weights = {str(name): w for name, w in (suite.defaults.score_weights or {}).items()}
        return Report(
            sway_version=__version__,
            created_at=datetime.now(UTC),
            verdict=worst(result.verdict for result in judged(results)),
            incomplete=len(self._outcomes) < len(outcomes),
            score=score(results, {**weights, **self._options.weights}),
            provenance=provenance(suite, model),
            notes=list(dict.fromkeys(notes)),
            usage=usage,
            duration_s=time.perf_counter() - self._started,
            probes=results,
        )

    def _model_provenance(self, outcomes: Sequence[Outcome]) -> ModelProvenance:
        """How the model ran, under today's names: a saved result may have known it by others."""
        model = next((outcome.model for outcome in outcomes if outcome.model), ModelProvenance())
        if not self._plan.model_users:
            return model
        names = {
            "base": self._sources.base_name if self._sources else self._suite.models.base,
            "base_hash": self._identity.base,
            "ft": self._suite.models.ft,
            "adapter_hash": self._identity.ft,
        }
        return model.model_copy(update=names)
