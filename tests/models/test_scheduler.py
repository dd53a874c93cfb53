"""Every request gets the cache and the retry, whatever model answers it."""

import weakref
from typing import NamedTuple

import numpy as np
import pytest

from sway.events import Events
from sway.models import scheduler as scheduling
from sway.models.protocol import Resident
from sway.models.ranks import RankGroup
from sway.models.requests import Request
from sway.models.scheduler import Caching, Scheduler
from sway.models.views import BASE, FT
from sway.results.report import ModelProvenance
from sway.stats.arrays import objects

from helpers import harness


class Echo(Request):
    description = "echoes"


class Batch(NamedTuple):
    indices: list[int]
    key: str


class Parrot:
    """A source and a model with no network in it. It has room for `room` letters at once."""

    batch_tokens, in_process, provenance, stamps = 4, True, ModelProvenance(), ()

    def __init__(self, room=99):
        self.room, self.loads, self.runs = room, 0, 0

    def load(self, requests, events, resident):
        self.loads += 1
        return self

    def batches(self, request, batch_tokens, fewest):
        order = list(range(len(request.items)))[::-1]
        parts = [order[at : at + batch_tokens] for at in range(0, len(order), batch_tokens)]
        return [Batch(part, repr(part)) for part in parts]

    def run(self, request, batch, views, progress):
        texts = [request.items[i].text for i in batch.indices]
        if len("".join(texts)) > self.room:
            raise MemoryError
        for view in views:
            self.runs += 1
            yield {"text": objects(text * int(1 + view.scale) for text in texts)}


TEXTS = ["aaaaa", "bbbb", "ccc", "d", "e", "f", "g"]
ECHO = Echo(items=harness.items(TEXTS))


def echoes(scheduler):
    return [columns["text"].tolist() for columns in scheduler.measure(ECHO, [BASE, FT])]


@pytest.mark.parametrize("in_flight", [1, 2**26])
def test_results_keep_the_items_order_through_a_retry(monkeypatch, in_flight):
    monkeypatch.setattr(scheduling, "_BYTES_IN_FLIGHT", in_flight)
    events = Events()
    assert echoes(Scheduler(Parrot(room=8), Resident(), events)) == [TEXTS, [t * 2 for t in TEXTS]]
    assert events.notes == ['Ran out of memory; "batch_tokens: 2" fitted.']
    with pytest.raises(MemoryError, match="the one item at item 1"):
        echoes(Scheduler(Parrot(room=4), Resident(), events))


def test_a_size_that_fitted_is_kept_for_that_kind_of_request_alone():
    class Other(Echo):
        pass

    model, events, asked = Parrot(room=8), Events(), []
    model.batches = lambda *given: asked.append(given[1]) or Parrot.batches(model, *given)
    scheduler = Scheduler(model, Resident(), events)
    for request in (ECHO, Echo(items=harness.items(TEXTS[2:])), Other(items=harness.items(["a"]))):
        scheduler.measure(request, [FT])
    assert asked == [4, 2, 2, 4]
    assert len(events.notes) == 1


def test_every_rank_plans_with_the_size_of_the_one_that_has_least_room():
    class BesideASmallerRank(RankGroup):
        def gather(self, answer):
            return [answer, 1] if answer == Parrot.batch_tokens else [answer]

    scheduler = Scheduler(model := Parrot(), Resident(), Events())
    scheduler._ranks = BesideASmallerRank()
    scheduler.measure(ECHO, [FT])
    assert model.runs == len(TEXTS)


def test_a_saved_batch_is_not_run_again():
    models = {key: Parrot() for key in ("a", "again", "b")}
    for key, model in models.items():
        assert echoes(Scheduler(model, Resident(), Events(), Caching(key[0])))[0] == TEXTS
    assert [model.runs for model in models.values()] == [4, 0, 4]


def test_schedulers_that_share_memory_take_turns():
    resident, models = Resident(), [Parrot(), Parrot()]
    one, other = (Scheduler(model, resident, Events()) for model in models)
    for scheduler in (one, one, other, one):
        echoes(scheduler)
    assert np.array_equal([model.loads for model in models], [2, 1])


def test_results_too_large_to_keep_are_not_cached(monkeypatch):
    monkeypatch.setattr(scheduling, "_KEPT_BYTES", 300)
    models = [Parrot(), Parrot()]
    for model in models:
        assert echoes(Scheduler(model, Resident(), Events(), Caching("a")))[0] == TEXTS
    assert [model.runs for model in models] == [4, 4]


def test_a_request_inside_a_stream_is_refused_and_one_after_it_is_served():
    scheduler = Scheduler(Parrot(), Resident(), Events())
    next(stream := scheduler.stream(ECHO, [FT]))
    with pytest.raises(RuntimeError, match="read to its end"):
        echoes(scheduler)
    stream.close()
    assert echoes(scheduler)[0] == TEXTS


def test_only_the_model_in_use_is_kept_alive():
    class Source:
        in_process, stamps = True, ()

        def load(self, *_):
            return Parrot()

    resident = Resident()
    one, other = (Scheduler(Source(), resident, Events()) for _ in range(2))
    first = weakref.ref(one.model)
    echoes(other)
    assert first() is None


def test_batches_that_cannot_be_halved_are_not_tried_again():
    class Served(Parrot):
        batch_tokens = 0

        def batches(self, request, batch_tokens, fewest):
            self.runs += 1
            assert self.runs == 1
            return super().batches(request, 4, fewest)

    with pytest.raises(MemoryError):
        echoes(Scheduler(Served(room=2), Resident(), Events()))
