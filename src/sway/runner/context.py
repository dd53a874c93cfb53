"""The runner's `ProbeContext`: the models that probes share, and their finished work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sway.cache import Cache
from sway.errors import InputError
from sway.events import Events
from sway.models.baseline import Pair, Served, Sources
from sway.models.embeddings import SentenceEncoder
from sway.models.entailment import EntailmentModel
from sway.models.judge import JudgeModel
from sway.models.locating import as_fine_tune, locate_pair
from sway.models.protocol import Model, ModelSource, Resident
from sway.models.requests import Columns, Request
from sway.models.scheduler import Caching, Scheduler
from sway.models.stamps import Stamp
from sway.models.views import BASE, FT, View
from sway.probes.base import Probe
from sway.results.report import ModelProvenance, ProbeResult
from sway.scorers.base import Sample, Score, Scorer
from sway.scorers.caching import scores_of
from sway.stats.arrays import generator
from sway.suite.models import Models


@dataclass
class RunContext:
    seed: int
    models: Models
    cache: Cache
    events: Events
    resident: Resident
    saves: bool = False
    allow_code: bool = False
    encoders_used: dict[str, str] = field(default_factory=dict)
    """The identity of each encoder asked for since this was last cleared."""
    views_asked: set[View] = field(default_factory=set)
    """Likewise."""
    stamps: list[Stamp] = field(default_factory=list)
    """Every local file that the run has opened, as it then was."""
    hear: Callable[[], Sequence[tuple[Probe, ProbeResult]]] = tuple
    """Judges the witnesses of the probe that is being assessed."""
    _encoders: dict[str, SentenceEncoder] = field(default_factory=dict)
    _entailment_models: dict[str, EntailmentModel] = field(default_factory=dict)
    _pair: Pair | None = None
    _judge: JudgeModel | None = None

    def locate(self, models: Models, events: Events) -> Sources:
        """A further model. It is found again at each use, so even its adapter must not change."""
        sources = locate_pair(models, events)
        self.stamps += [replace(stamp, read_once=False) for stamp in sources.stamps]
        return sources

    def open(self, sources: Sources, requests: Sequence[Request] = (), nulls: bool = True) -> None:
        """Each model loads when it is first asked, and checks `requests` before its weights."""

        def served(source: ModelSource, checked: Sequence[Request]) -> Served:
            identity = source.identify(self.cache)
            caching = Caching(identity.key, nulls, identity.base_key)
            return Served(
                Scheduler(source, self.resident, self.events, caching, checked, self.cache)
            )

        baseline = served(sources.baseline.source, ()) if sources.baseline else None
        self._pair = Pair(sources, served(sources.model, requests), baseline)

    @contextmanager
    def with_judge(self, models: Models) -> Iterator[None]:
        """For as long as the block lasts, in every context that is made from this one."""
        with self.events.apart() as notes:
            source = self.locate(models, self.events).model
        for note in notes:
            self.events.note(f"Of the judge: {note}")
        self._judge = JudgeModel(models, source, self.resident, self.cache, self.events)
        with closing(self._judge):
            yield

    @property
    def judge(self) -> JudgeModel:
        if self._judge is None:
            raise RuntimeError("a scorer that uses the judge must set `asks_the_judge`")
        return self._judge

    def for_probe(self, probe: Probe) -> Self:
        """With the models that this probe is about. It shares their finished work."""
        pair, recordings = self._pair, probe.recordings()
        if not probe.takes_a_baseline:
            return self.alone()
        if FT in recordings:
            live = pair if probe.needs != "nothing" else None
            pair = Pair.of_recording(recordings[FT], self.events)
            pair = pair.beside(live, BASE) if live else pair
        if pair and BASE in recordings:
            pair = pair.beside(Pair.of_recording(recordings[BASE], self.events), FT)
        return replace(self, _pair=pair)

    def alone(self) -> Self:
        models = replace(self.models, baseline=None) if self.models.adapter else self.models
        return replace(self, _pair=self._pair and self._pair.alone(), models=models)

    @property
    def pair(self) -> Pair:
        if self._pair is None:
            raise RuntimeError("the probe's `needs` must say that it uses the language model")
        return self._pair

    @property
    def model(self) -> Model:
        """The fine-tune, loaded."""
        return self.pair.model.scheduler.model

    @property
    def untrained(self) -> bool:
        return self.pair.baseline is None and self.model.untrained

    def decode(self, ids: Sequence[int]) -> str:
        return self.pair.model.scheduler.decode(ids)

    def token_ids(self, text: str) -> list[int]:
        return self.model.token_ids(text)

    @property
    def provenance(self) -> ModelProvenance:
        return self.pair.provenance

    @property
    def precision(self) -> str | None:
        return self.model.precision

    def supports(self, asked: Request | View, view: View = FT) -> bool:
        return self._pair is not None and self._pair.supports(asked, view)

    def witness_results(self) -> Sequence[tuple[Probe, ProbeResult]]:
        return self.hear()

    def close(self) -> None:
        if self._pair:
            self._pair.close()

    def rng(self, purpose: str) -> np.random.Generator:
        return generator(self.seed, purpose)

    def measure(self, measurement: Request, view: View = FT) -> Columns:
        return self.measure_views(measurement, [view])[0]

    def measure_views(self, measurement: Request, views: Sequence[View]) -> list[Columns]:
        self.views_asked.update(views)
        return self.pair.measure(measurement, views)

    def already_measured(self, request: Request) -> Columns | None:
        return self.measure(request) if (request, FT) in self.pair.model.measured else None

    def stream(self, request: Request, view: View) -> Iterator[tuple[list[int], Columns]]:
        served, own = self.pair.route(view)
        return ((rows, columns) for rows, (columns,) in served.scheduler.stream(request, [own]))

    def at_checkpoint(self, path: str, requests: Sequence[Request]) -> Self:
        loaded = self.provenance
        base = Models(self.models.options, base=loaded.base, revision=loaded.base_revision)
        other = replace(self, models=as_fine_tune(base, path))
        with self.events.task(f"loading {Path(path).name}"):
            other.open(self.locate(other.models, self.events), requests)
            other.model  # noqa: B018 - loads it
        return other

    @contextmanager
    def other(self, models: Models) -> Iterator[Self]:
        other = replace(self, models=models)
        other.open(self.locate(models, self.events))
        with closing(other):
            yield other

    def forget_nulls(self) -> None:
        measured = self.pair.model.measured
        for key in [key for key in measured if key[1].is_null]:
            del measured[key]

    def score(self, scorer: Scorer, samples: Sequence[Sample]) -> list[Score]:
        if scorer.code_to_run and not self.allow_code:  # for a probe that did not declare it
            raise InputError(f"this would run {scorer.code_to_run}. To let it, pass --allow-code.")
        scorer.context = self
        return scores_of(scorer, samples, self.cache, self.events)

    def embed(self, texts: Sequence[str], model: str) -> NDArray[np.float32]:
        return self.encoder(model).embed(texts)

    def entailment(self, model: str) -> EntailmentModel:
        if model not in self._entailment_models:
            options = self.models.options
            self._entailment_models[model] = found = EntailmentModel(
                model,
                options.device,
                self.cache,
                self.events,
                trust_remote_code=options.trust_remote_code,
            )
            self.stamps += found.stamps
        return self._entailment_models[model]

    def encoder(self, model: str, revision: str | None = None) -> SentenceEncoder:
        if model not in self._encoders:
            options = self.models.options
            self._encoders[model] = SentenceEncoder(
                model,
                options.device,
                self.cache,
                self.events,
                trust_remote_code=options.trust_remote_code,
                revision=revision,
            )
            self.stamps += self._encoders[model].stamps
        self.encoders_used[model] = self._encoders[model].identity
        return self._encoders[model]
