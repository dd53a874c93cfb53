"""The one road for every request: batched, cached, divided among ranks, and retried."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from sway.cache import Cache, cache_folder, key_of, size_of
from sway.errors import plural
from sway.events import Advance, Events
from sway.models.memory import how_to_fit
from sway.models.protocol import (
    Batch,
    DivisibleBatch,
    Model,
    ModelSource,
    OverlappingModel,
    Resident,
)
from sway.models.ranks import RankGroup
from sway.models.requests import Columns, Request, joined
from sway.models.stamps import confirm
from sway.models.views import BASE, View
from sway.results.report import FULL_FINE_TUNE, ModelProvenance

_BYTES_IN_FLIGHT = 2**26
"""A rank hands its results over once it holds this much."""
_KEPT_BYTES = 2**28
"""A view's results are not cached if all of a request's batches would take more than this."""

Done = tuple[list[int], list[Columns]]
"""A batch's items, and each view's results on them."""


class Caching(NamedTuple):
    model_key: str | None = None
    nulls: bool = True
    base_key: str | None = None


class _TooLarge(Exception):
    """A batch of several items did not fit in memory."""


class Scheduler:
    """Serves one model. Schedulers that share a `Resident` take turns at having theirs loaded."""

    def __init__(
        self,
        source: ModelSource,
        resident: Resident,
        events: Events,
        caching: Caching = Caching(),  # noqa: B008 - immutable
        requests: Sequence[Request] = (),
        cache: Cache | None = None,
    ) -> None:
        self.source, self._events = source, events
        self._resident = resident if source.in_process else Resident()
        self._caching, self._requests = caching, requests
        self._cache = cache or Cache(
            cache_folder() if caching.model_key or caching.base_key else None, events
        )
        self._ranks = (source.in_process and RankGroup.current) or RankGroup()
        self._share: Generator[Done, None, None] | None = None
        self._provenance: ModelProvenance | None = None
        self._decoded: dict[tuple[int, ...], str] = {}
        self._fitted: dict[type[Request], int] = {}
        """For each kind of request that has run out of memory, the batch size that then fitted."""

    @property
    def model(self) -> Model:
        if self._resident.loaded_by is not self:
            self._on_every_rank("_load", self.source, self._caching)
        assert self._resident.model is not None
        return self._resident.model

    @property
    def provenance(self) -> ModelProvenance:
        """Kept while another model has its turn, since this is not worth loading it again for."""
        return self._provenance or self.model.provenance

    def decode(self, ids: Sequence[int]) -> str:
        """Likewise."""
        if (key := tuple(ids)) not in self._decoded:
            self._decoded[key] = self.model.decode(ids)
        return self._decoded[key]

    def close(self) -> None:
        if self._resident.loaded_by is self and self._resident.model:
            self._resident.model.close()

    def measure(self, request: Request, views: Sequence[View]) -> list[Columns]:
        """Each view's results, in the items' order."""
        done = list(self.stream(request, views))[::-1]
        _, last = np.unique([i for indices, _ in done for i in indices], return_index=True)
        whole = map(joined, zip(*(results for _, results in done), strict=True))
        return [{name: values[last] for name, values in columns.items()} for columns in whole]

    def stream(self, request: Request, views: Sequence[View]) -> Iterator[Done]:
        """Batch by batch. Running out of memory halves the batches and starts again, so that all
        views share one plan: an item may then come twice, and the later stands."""
        if self._resident.busy:
            raise RuntimeError("a stream must be read to its end before the next request is made")
        self.model  # noqa: B018 - loads it
        sizes = self._on_every_rank("_batch_tokens")  # each follows its own free memory
        tokens = first = min(*sizes, self._fitted.get(type(request), sizes[0]))
        while True:
            try:
                self._resident.busy = True
                self._on_every_rank("_start", request, views, tokens)
                while any(shares := self._on_every_rank("_continue")):
                    yield from (done for share in shares for done in share)
                break
            except _TooLarge:
                tokens //= 2
            finally:
                self._resident.busy = False
                if self._share:
                    self._share.close()
        if tokens != first:
            self._fitted[type(request)] = tokens
            self._events.note(f'Ran out of memory; "batch_tokens: {tokens}" fitted.')

    @classmethod
    def serve(cls, ranks: RankGroup) -> None:
        """The life of every rank but 0: load what it loads, and take a share of its batches."""
        resident = Resident()
        while (order := ranks.broadcast()) is not None:
            if order[0] == "_load":
                scheduler = cls(order[1], resident, Events(), order[2])
                scheduler._ranks = ranks
            ranks.gather(scheduler._attempt(*order))

    def _on_every_rank(self, *order: Any) -> list[Any]:
        self._ranks.broadcast(order)
        answers = self._ranks.gather(own := self._attempt(*order))
        if failures := [answer for answer in (own, *answers) if isinstance(answer, Exception)]:
            raise min(failures, key=lambda failure: isinstance(failure, _TooLarge))
        return answers

    def _attempt(self, step: str, *arguments: Any) -> Any:
        """An error is returned, since every rank must answer."""
        try:
            return getattr(self, step)(*arguments)
        except Exception as error:
            return error

    def _load(self, source: ModelSource, _: Caching) -> None:
        resident = self._resident
        resident.model = resident.loaded_by = None
        try:
            resident.model = source.load(self._requests, self._events, resident)
        finally:  # a change is also the better account of a failure to load
            confirm(source.stamps)
        resident.loaded_by, self._provenance = self, resident.model.provenance

    def _batch_tokens(self) -> int:
        return self.model.batch_tokens

    def _start(self, request: Request, views: Sequence[View], tokens: int) -> None:
        self._share = self._own_batches(request, views, tokens)

    def _continue(self) -> list[Done]:
        assert self._share is not None
        finished, size = [], 0
        while size < _BYTES_IN_FLIGHT and (done := next(self._share, None)):
            finished.append(done)
            size += size_of(done[1])
        return finished

    def _own_batches(
        self, request: Request, views: Sequence[View], tokens: int
    ) -> Generator[Done, None, None]:
        nulls, size = sum(view.is_null for view in views), self._ranks.size
        label = plural(nulls, "null adapter") if nulls else request.description
        batches = self.model.batches(request, tokens, size)[self._ranks.rank :: size]
        room = _KEPT_BYTES / max(1, len(batches) * size)
        with self._events.task(label, len(batches)) as advance:
            if isinstance(model := self.model, OverlappingModel):
                yield from self._overlapped(model, request, batches, views, advance, room)
                return
            for batch in batches:
                try:
                    results = self._results(request, batch, views, advance, room)
                except MemoryError:
                    if not tokens:  # these batches cannot be halved
                        raise
                    if len(batch.indices) > 1:
                        raise _TooLarge from None
                    whole = self.model.provenance.method == FULL_FINE_TUNE
                    raise MemoryError(
                        "out of memory on the one item at "
                        f"{request.items.places[batch.indices[0]]}: "
                        f"shorten it, or {how_to_fit(whole_model=whole)}"
                    ) from None
                yield batch.indices, results

    def _overlapped(
        self,
        model: OverlappingModel,
        request: Request,
        batches: Sequence[Batch],
        views: Sequence[View],
        advance: Advance,
        room: float,
    ) -> Iterator[Done]:
        """The model is told at once of all that the cache lacks."""
        saved = [
            {view: self._get(request, batch, view) or {} for view in views} for batch in batches
        ]
        pairs = list(zip(batches, saved, strict=True))
        work = [(batch, view) for batch, found in pairs for view in found if not found[view]]
        advance(len(batches) - len(work) / len(views))
        with closing(model.run_all(request, work, lambda n: advance(n / len(views)))) as results:
            for batch, found in pairs:
                for view in [view for view in found if not found[view]]:
                    found[view] = next(results)
                    if size_of(found[view]) <= room:
                        self._put(request, view, [(batch, found[view])])
                yield batch.indices, [found[view] for view in views]

    def _results(
        self, request: Request, batch: Batch, views: Sequence[View], advance: Advance, room: float
    ) -> list[Columns]:
        """Each is saved as it finishes, so a killed run loses one at most."""
        shown = 0.0

        def show(finished: float) -> None:
            nonlocal shown
            before, shown = shown, finished / len(views)
            advance(shown - before)

        found: dict[View, Columns] = {}

        def progress(share: float) -> None:
            show(len(found) + share)

        if isinstance(batch, DivisibleBatch):
            for view in views:
                found[view] = self._by_item(request, batch, view, progress)
        else:
            found |= {view: saved for view in views if (saved := self._get(request, batch, view))}
            missing = [view for view in views if view not in found]
            results = self.model.run(request, batch, missing, progress)
            for view, columns in zip(missing, results, strict=True):
                found[view] = columns
                if size_of(columns) <= room:
                    self._put(request, view, [(batch, columns)])
        show(len(views))
        return [found[view] for view in views]

    def _by_item(
        self, request: Request, batch: DivisibleBatch, view: View, progress: Callable[[float], None]
    ) -> Columns:
        items = [batch.take([row]) for row in range(len(batch.indices))]
        found = [self._get(request, item, view) or {} for item in items]
        if missing := [row for row, columns in enumerate(found) if not columns]:
            (columns,) = self.model.run(request, batch.take(missing), [view], progress)
            for at, row in enumerate(missing):
                found[row] = {name: values[at : at + 1] for name, values in columns.items()}
            self._put(request, view, [(items[row], found[row]) for row in missing])
        return joined(found)

    def _entry(self, request: Request, batch: Batch, view: View) -> tuple[str, str] | None:
        model, nulls, base = self._caching
        if not (key := (view == BASE and base) or model) or (view.is_null and not nulls):
            return None
        section = "nulls" if view.is_null else "measurements"
        return section, key_of(key, request.question, batch.key, astuple(view))

    def _get(self, request: Request, batch: Batch, view: View) -> Columns | None:
        entry = self._entry(request, batch, view)
        return self._cache.get_arrays(*entry) if entry else None

    def _put(self, request: Request, view: View, done: Sequence[tuple[Batch, Columns]]) -> None:
        if entries := [(e, own) for batch, own in done if (e := self._entry(request, batch, view))]:
            confirm(self.source.stamps, loaded=True)
        for entry, columns in entries:
            self._cache.put_arrays(*entry, columns)
