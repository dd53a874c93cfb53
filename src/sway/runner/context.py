"""The runner's `ProbeContext`: the models that probes share, and their finished work."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sway.cache import Cache
from sway.events import Events
from sway.models.embeddings import SentenceEncoder
from sway.models.locating import as_fine_tune, locate
from sway.models.protocol import Model, ModelSource, Resident
from sway.models.requests import Columns, Request
from sway.models.scheduler import Caching, Scheduler
from sway.models.stamps import Stamp
from sway.models.views import FT, View
from sway.results.report import ModelProvenance
from sway.stats.arrays import generator
from sway.suite.spec import Models


@dataclass
class RunContext:
    seed: int
    models: Models
    cache: Cache
    events: Events
    resident: Resident
    saves: bool = False
    encoders_used: dict[str, str] = field(default_factory=dict)
    """The identity of each encoder asked for since this was last cleared."""
    views_asked: set[View] = field(default_factory=set)
    """Likewise."""
    stamps: list[Stamp] = field(default_factory=list)
    """Every local file that the run has opened, as it then was."""
    _encoders: dict[str, SentenceEncoder] = field(default_factory=dict)
    _measured: dict[tuple[Request, View], Columns] = field(default_factory=dict)
    _scheduler: Scheduler | None = None

    def locate(self, models: Models, events: Events) -> ModelSource:
        """A further model. It is found again at each use, so even its adapter must not change."""
        source = locate(models, events)
        self.stamps += [replace(stamp, read_once=False) for stamp in source.stamps]
        return source

    def load(self, source: ModelSource, caching: Caching, requests: Sequence[Request]) -> Model:
        self._scheduler = Scheduler(
            source, self.resident, self.events, caching, requests, self.cache
        )
        return self._scheduler.model

    @property
    def scheduler(self) -> Scheduler:
        if self._scheduler is None:
            raise RuntimeError("the probe's `needs` must say that it uses the language model")
        return self._scheduler

    @property
    def untrained(self) -> bool:
        return self.scheduler.model.untrained

    def decode(self, ids: Sequence[int]) -> str:
        return self.scheduler.model.decode(ids)

    def token_ids(self, text: str) -> list[int]:
        return self.scheduler.model.token_ids(text)

    @property
    def provenance(self) -> ModelProvenance:
        return self.scheduler.model.provenance

    @property
    def precision(self) -> str | None:
        return self.scheduler.model.precision

    def supports(self, asked: Request | View) -> bool:
        return self.scheduler.source.supports(asked)

    def close(self) -> None:
        if self._scheduler:
            self._scheduler.close()

    def language_model(self) -> Model:
        """Only for plugins written against `kit.Lab`."""
        return self.scheduler.model

    def rng(self, purpose: str) -> np.random.Generator:
        return generator(self.seed, purpose)

    def measure(self, measurement: Request, view: View = FT) -> Columns:
        return self.measure_views(measurement, [view])[0]

    def measure_views(self, measurement: Request, views: Sequence[View]) -> list[Columns]:
        self.views_asked.update(views)
        if missing := [v for v in dict.fromkeys(views) if (measurement, v) not in self._measured]:
            results = self.scheduler.measure(measurement, missing)
            self._measured |= zip(((measurement, view) for view in missing), results, strict=True)
        return [self._measured[measurement, view] for view in views]

    def already_measured(self, request: Request) -> Columns | None:
        return self._measured.get((request, FT))

    def stream(self, request: Request, view: View) -> Iterator[tuple[list[int], Columns]]:
        return ((rows, columns) for rows, (columns,) in self.scheduler.stream(request, [view]))

    def at_checkpoint(self, path: str, requests: Sequence[Request]) -> Self:
        loaded = self.scheduler.model.provenance
        models = as_fine_tune(Models(self.models.options, loaded.base, loaded.base_revision), path)
        other = replace(self, models=models, _measured={})
        with self.events.task(f"loading {Path(path).name}"):
            source = self.locate(models, self.events)
            other.load(source, Caching(source.identify(self.cache).key), requests)
        return other

    @contextmanager
    def other(self, models: Models) -> Iterator[Self]:
        source = self.locate(models, self.events)
        caching = Caching(source.identify(self.cache).key)
        scheduler = Scheduler(source, self.resident, self.events, caching, cache=self.cache)
        with closing(replace(self, models=models, _measured={}, _scheduler=scheduler)) as other:
            yield other

    def forget_nulls(self) -> None:
        self._measured = {key: value for key, value in self._measured.items() if not key[1].is_null}

    def embed(self, texts: Sequence[str], model: str) -> NDArray[np.float32]:
        return self.encoder(model).embed(texts)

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
