"""One or two engines as a `Model`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from sway.errors import InputError
from sway.events import Events
from sway.models.engines.client import Rejected
from sway.models.engines.connecting import connect, well_formed
from sway.models.engines.deciding import Decider
from sway.models.engines.generation import write_one, written
from sway.models.engines.likelihood import Stretch, likelihood_columns, stretches
from sway.models.engines.server import Scored, ScoringServer, Server
from sway.models.engines.telling_apart import check_they_differ
from sway.models.engines.workers import Job, Workers
from sway.models.protocol import Remarks
from sway.models.requests import Columns, Decide, Deliberate, Generate, LogLikelihood, Request
from sway.models.views import BASE, FT, View
from sway.results.report import ModelProvenance
from sway.suite.engines import Engine
from sway.suite.models import LoadOptions

_BATCH_ITEMS = 32
"""Items that are cached together. Requests do not wait for the end of a batch."""


@dataclass(frozen=True)
class _Batch:
    indices: list[int]
    key: str


class _Task(NamedTuple):
    """How one model answers a request."""

    one: Callable[[int], Any]
    """The work on one item, which runs in a thread."""
    columns: Callable[[list[Any]], Columns]
    """From that work's results on a batch."""


_Scores = tuple[list[Stretch], list[Scored]]


class EngineModel:
    batch_tokens = 0
    untrained = False

    def __init__(
        self,
        engines: dict[View, Engine],
        options: LoadOptions,
        provenance: ModelProvenance,
        events: Events,
    ) -> None:
        self.provenance, self._options, self._events = provenance, options, events
        self._engines = engines
        self._main = FT if FT in engines else BASE
        self._servers: dict[View, Server] = {}
        self._deciders: dict[View, Decider] = {}
        self._open = ExitStack()
        self._told_apart = False

    def server(self, view: View) -> Server:
        """Started when it is first needed."""
        if view not in self._servers:
            engine = self._engines[view]
            with self._events.task(f"opening {engine.name}"):
                self._servers[view] = self._open.enter_context(connect(engine, self._events))
        return self._servers[view]

    def _scorer(self, view: View) -> ScoringServer:
        if isinstance(server := self.server(view), ScoringServer):
            return server
        raise InputError(f"{server.client.name} cannot score given text, or show its tokens.")

    @property
    def precision(self) -> str | None:
        return self.server(self._main).precision

    def lost_to_rounding(self, view: View) -> float:
        return 0.0

    def fits_in_fp32(self) -> bool:
        return False

    def close(self) -> None:
        self._servers.clear()
        self._deciders.clear()
        self._open.close()

    def decode(self, ids: Sequence[int]) -> str:
        with well_formed(self._engines[self._main].name):
            return self._scorer(self._main).decode(ids)

    def token_ids(self, text: str) -> list[int]:
        return self._scorer(self._main).tokenize(text)

    def remarks(self, request: Request) -> Remarks:
        return Remarks([], any(item.is_chat for item in request.items))

    def batches(self, request: Request, batch_tokens: int, fewest: int) -> list[_Batch]:
        rows, items = list(range(len(request.items))), request.items
        parts = (rows[start : start + _BATCH_ITEMS] for start in range(0, len(rows), _BATCH_ITEMS))
        return [_Batch(p, items.take(p).digest) for p in parts]

    def run(
        self,
        request: Request,
        batch: _Batch,
        views: Sequence[View],
        progress: Callable[[float], None],
    ) -> Iterator[Columns]:
        return self.run_all(request, [(batch, view) for view in views], lambda steps: None)

    def run_all(
        self, request: Request, work: Sequence[tuple[Any, View]], advance: Callable[[float], None]
    ) -> Generator[Columns, None, None]:
        if any(view == FT for _, view in work):
            self._tell_apart(request)
        if work and isinstance(request, LogLikelihood):
            self.server(self._main)  # the threads need it, and must not each open it
        task = cache(partial(self._task, request))
        with Workers(advance) as workers:
            jobs: dict[tuple[int, View], Job] = {}
            listed = {(batch.indices[0], view) for batch, view in work}
            for batch, view in work:
                for own in (BASE, view) if isinstance(request, LogLikelihood) else (view,):
                    if (key := (batch.indices[0], own)) not in jobs:
                        # GGUF files share this machine, as two models on one server share that.
                        place, slots = self._engines[own].url, self.server(own).slots
                        one = partial(self._placed, request, own, task(own).one)
                        jobs[key] = workers.start(place, slots, one, batch.indices, key in listed)
            for batch, view in work:
                rows = workers.wait(jobs[batch.indices[0], view])
                with well_formed(self._engines[view].name):
                    if isinstance(request, LogLikelihood):
                        under = workers.wait(jobs[batch.indices[0], BASE])
                        rows = list(zip(rows, under, strict=True))
                    columns = task(view).columns(rows)
                yield columns

    def _placed(self, request: Request, view: View, one: Callable[[int], Any], index: int) -> Any:
        try:
            with well_formed(self._engines[view].name):
                return one(index)
        except Rejected as error:
            raise InputError(f"{request.items.places[index]}: {error}") from None

    def _tell_apart(self, request: Request) -> None:
        urls = [engine.url for engine in self._engines.values() if engine.url]
        if len(urls) == 2 and not self._told_apart:
            base, ft = self.server(BASE), self.server(FT)
            with well_formed(ft.client.name):
                check_they_differ(base, ft, request, self._options, one_server=urls[0] == urls[1])
            self._told_apart = True

    def _task(self, request: Request, view: View) -> _Task:
        server = self.server(view)
        if isinstance(request, LogLikelihood):
            return _Task(partial(self._score, request, view), partial(self._scored, request))
        if isinstance(request, Decide | Deliberate):
            decider = self._deciders.setdefault(view, Decider(server, self._options))
            return _Task(partial(decider.ask, request), decider.columns)
        assert isinstance(request, Generate)
        if not server.has_chat_template and self.remarks(request).has_chats:
            self._events.note(
                f"{server.client.name} has no chat template, so llama.cpp uses ChatML."
            )
        asked = request.as_asked(has_chat_template=server.has_chat_template)
        with well_formed(server.client.name):
            budget = asked.budget(server.count_tokens)
        return _Task(
            lambda index: write_one(server, asked, index, budget, self._options),
            lambda rows: written(rows, server, asked, budget, served=bool(self._engines[view].url)),
        )

    def _score(self, request: Request, view: View, index: int) -> _Scores:
        """Every view scores the fine-tune's token ids."""
        server, main = self._scorer(view), self._scorer(self._main)
        own = stretches(main, request.items[index], self._options)
        if server is not main and any(server.decode(s) != main.decode(s) for s, _ in own):
            raise Rejected(
                f"{server.client.name} and {main.client.name} read its tokens differently, so "
                "their log-probabilities cannot be compared. Name the fine-tune's own base."
            )
        return own, [token for ids, start in own for token in server.score(ids, start)]

    def _scored(self, request: LogLikelihood, rows: list[tuple[_Scores, _Scores]]) -> Columns:
        scores = {"base": [base[1] for _, base in rows], "view": [own[1] for own, _ in rows]}
        items = [own[0] for own, _ in rows]
        return likelihood_columns(request, self._scorer(self._main), items, scores)
