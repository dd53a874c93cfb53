"""A server is kept busy, and a run says how far it is and what it used."""

import threading
from contextlib import contextmanager

import pytest

import sway
from sway.events import Events
from sway.runner.run import RunOptions, SuiteRun

from helpers import chatty, harness, servers, stand_ins
from helpers.stand_ins import ACCURACY, doubles, hosted

MANY = ACCURACY | {
    "target": [{"messages": chatty.chat(f"Double {n}", str(2 * n))} for n in range(100)]
}
STUCK = 60
"""Seconds after which a stand-in stops waiting for what a faulty sway would never send."""


def test_every_slot_stays_full_across_batches(tmp_path):
    """No reply is given until five requests are in flight, and a batch has 32 items."""
    full, lock, flying = threading.Barrier(5, timeout=STUCK), threading.Lock(), [0]

    def writes(asked):
        with lock:
            flying.append(flying[-1] + 1)
        full.wait()
        with lock:
            flying.append(flying[-1] - 1)
        return doubles(asked)

    with servers.answering(hosted(writes)) as server:
        assert stand_ins.run(tmp_path, server, MANY, concurrency=5).probes[0].raw == 1
    assert max(flying) == 5


def test_one_slow_answer_holds_up_neither_the_others_nor_the_progress(tmp_path):
    nearly_done, shares, waited = threading.Event(), [0], []

    class Watching(Events):
        @contextmanager
        def task(self, description, total=None):
            def advance(steps=1):
                shares.append(shares[-1] + steps / total)
                if shares[-1] > 0.9:
                    nearly_done.set()

            yield advance if description == "writing answers" else lambda steps=1: None

    def writes(asked):
        if asked == "Double 0":
            waited.append(nearly_done.wait(STUCK))
        return doubles(asked)

    with servers.answering(hosted(writes)) as server:
        suite = harness.write_suite(
            tmp_path, MANY, models={"ft": {"kind": "openai", "url": server.url}}
        )
        SuiteRun(sway.load_suite(suite), RunOptions(events=Watching())).execute()
    assert (waited, shares[-1], len(set(shares))) == ([True], pytest.approx(1), 101)


def test_a_failure_ends_the_requests(tmp_path):
    with servers.answering(hosted(lambda _: (400, {}))) as server:
        assert stand_ins.run(tmp_path, server, MANY).verdict == "error"
    assert len(stand_ins.completions(server)) <= 4


def test_the_tokens_of_this_run_are_reported(tmp_path):
    with servers.answering(hosted(hidden_thinking=3)) as server:
        fresh, cached = (stand_ins.run(tmp_path, server, revision="1") for _ in range(2))
    (used,) = fresh.usage
    assert (used.requests, used.prompt_tokens, used.completion_tokens) == (40, 40 * 20, 40 * 5)
    assert f"Tokens used by {server.url}: 800 read and 200 written, in 40 requests." in fresh.notes
    assert (cached.usage, any("Tokens used" in note for note in cached.notes)) == ([], False)
