"""One or two engines as a `Model`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from sway.errors import InputError
from sway.events import Events
from sway.models.engines.client import Rejected
from sway.models.engines.connecting import connect, well_formed
from sway.models.engines.deciding import Decider
from sway.models.engines.generation import write_one, written
from sway.models.engines.likelihood import Stretch, likelihood_columns, stretches
from sway.models.engines.server import Scored, ScoringServer, Server
from sway.models.protocol import Remarks
from sway.models.requests import Columns, Decide, Deliberate, Generate, LogLikelihood, Request
from sway.models.views import BASE, FT, View
from sway.results.report import ModelProvenance
from sway.suite.engines import Engine
from sway.suite.models import LoadOptions

_BATCH_ITEMS = 32
"""So many items are lost, at most, if an engine dies."""


@dataclass(frozen=True)
class _Batch:
    indices: list[int]
    key: str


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

    def server(self, view: View) -> Server:
        """Started when it is first needed."""
        if view not in self._servers:
            engine = self._engines[view]
            with self._events.task(f"opening {engine.name}"):
                self._servers[view] = self._open.enter_context(connect(engine))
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
        size = max(_BATCH_ITEMS, 4 * self._engines[self._main].concurrency)
        rows, items = list(range(len(request.items))), request.items
        parts = (rows[start : start + size] for start in range(0, len(rows), size))
        return [_Batch(p, items.take(p).digest) for p in parts]

    def run(
        self,
        request: Request,
        batch: _Batch,
        views: Sequence[View],
        progress: Callable[[float], None],
    ) -> Iterator[Columns]:
        request = request.on(np.array(batch.indices))
        scored = cache(lambda view: self._score(request, view, progress))
        for view in views:
            with well_formed(self._engines[view].name):
                if isinstance(request, LogLikelihood):
                    (items, own), (_, base) = scored(view), scored(BASE)
                    scores = {"base": base, "view": own}
                    columns = likelihood_columns(request, self._scorer(self._main), items, scores)
                elif isinstance(request, Decide | Deliberate):
                    columns = self._decide(request, view, progress)
                else:
                    assert isinstance(request, Generate)
                    columns = self._write(request, view, progress)
            yield columns

    def _write(self, request: Generate, view: View, progress: Callable[[float], None]) -> Columns:
        server, options = self.server(view), self._options
        if not server.has_chat_template and self.remarks(request).has_chats:
            self._events.note(
                f"{server.client.name} has no chat template, so llama.cpp uses ChatML."
            )
        request = request.as_asked(has_chat_template=server.has_chat_template)
        budget = request.budget(server.count_tokens)
        rows = _each(
            lambda i: write_one(server, request, i, budget, options), request, server, progress
        )
        return written(rows, server, request, budget, served=bool(self._engines[view].url))

    def _decide(
        self, request: Decide | Deliberate, view: View, progress: Callable[[float], None]
    ) -> Columns:
        server = self.server(view)
        decider = self._deciders.setdefault(view, Decider(server, self._options))
        return decider.columns(_each(partial(decider.ask, request), request, server, progress))

    def _score(
        self, request: Request, view: View, progress: Callable[[float], None]
    ) -> tuple[list[list[Stretch]], list[list[Scored]]]:
        """Every view scores the fine-tune's token ids."""
        server, main = self._scorer(view), self._scorer(self._main)

        def one(index: int) -> tuple[list[Stretch], list[Scored]]:
            own = stretches(main, request.items[index], self._options)
            if server is not main and any(server.decode(s) != main.decode(s) for s, _ in own):
                raise Rejected(
                    f"{server.client.name} and {main.client.name} read its tokens differently, so "
                    "their log-probabilities cannot be compared. Name the fine-tune's own base."
                )
            return own, [token for ids, start in own for token in server.score(ids, start)]

        items, scores = zip(*_each(one, request, server, progress), strict=True)
        return list(items), list(scores)


def _each(
    work: Callable[[int], Any],
    request: Request,
    server: Server,
    progress: Callable[[float], None],
) -> list[Any]:
    """Several at a time. This pool's threads are daemons, so a signal need not wait for a reply."""

    def one(index: int) -> Any:
        try:
            return work(index)
        except Rejected as error:
            raise InputError(f"{request.items.places[index]}: {error}") from None

    done = []
    with ThreadPool(server.slots) as pool:
        for result in pool.imap(one, range(len(request.items))):
            done.append(result)
            progress(len(done) / len(request.items))
    return done
