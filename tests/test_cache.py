import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sway
from sway.cache import Cache, entries, key_of, size_limit
from sway.events import Events
from sway.models.hf.causal.generation.reader import GenerationReader
from sway.stats.arrays import objects

from helpers import harness, tiny


@settings(max_examples=50)
@given(st.lists(st.tuples(st.text() | st.just("\0"), st.integers(0, 4)), min_size=1, max_size=5))
def test_text_and_ragged_columns_come_back_as_they_were(tmp_path_factory, rows):
    cache = Cache(tmp_path_factory.mktemp("columns"), Events())
    columns = {
        "text": objects(text for text, _ in rows),
        "ragged": objects(np.arange(2 * n, dtype=np.float32).reshape(n, 2) for _, n in rows),
        "plain": np.arange(len(rows)),
    }
    cache.put_arrays("measurements", "a" * 64, columns)
    found = cache.get_arrays("measurements", "a" * 64)
    assert found.keys() == columns.keys()
    for name, column in columns.items():
        for ours, theirs in zip(column, found[name], strict=True):
            assert type(theirs) is type(ours)
            assert ours == theirs if name == "text" else np.array_equal(ours, theirs)


def filled(folder, count):
    """Entries of 1,032 bytes, each used a second after the one before."""
    store, keys = Cache(folder, Events()), [key_of(n) for n in range(count)]
    for when, key in enumerate(keys):
        store.put("results", key, bytes(1000))
        os.utime(folder / "results" / key[:2] / key, (when, when))
    return keys


def test_the_least_recently_used_entries_go_first(cache, monkeypatch):
    keys = filled(cache, 10)
    (mine := cache / "results" / "ab" / "notes.txt").parent.mkdir(exist_ok=True)
    mine.write_bytes(bytes(10**5))
    monkeypatch.setenv("SWAY_CACHE_SIZE", "5 kb")
    store = Cache(cache, Events())
    store.get("results", keys[0])
    store.put("nulls", key_of("new"), bytes(1000))
    store.put("nulls", key_of("too large"), bytes(6000))
    assert [n for n, key in enumerate(keys) if store.get("results", key)] == [0, 8, 9]
    assert store.get("nulls", key_of("new"))
    assert mine.exists()


def test_runs_that_trim_at_once_lose_only_entries(cache, monkeypatch):
    monkeypatch.setenv("SWAY_CACHE_SIZE", "20kB")

    def work(worker):
        store = Cache(cache, events := Events())
        for n in range(100):
            store.put("results", key_of(worker, n), content := bytes([n]) * 1000)
            assert store.get("results", key_of(worker, n)) in (None, content)
        store.trim()
        return events.run_notes

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(work, range(4)))
    assert 0 < sum(path.stat().st_size for path in entries(cache, "results")) <= 20_000


@pytest.mark.parametrize(
    ("given", "size"), [("2G", 2e9), ("1.5 gib", 1.5 * 2**30), ("500mb", 5e8), ("0", 0)]
)
def test_sizes_as_people_write_them(monkeypatch, given, size):
    monkeypatch.setenv("SWAY_CACHE_SIZE", given)
    assert size_limit() == size


@pytest.mark.parametrize("given", ["lots", "-1GB", "1,5GB", "1.000.000KB", "3 parsecs"])
def test_a_size_that_cannot_be_read(monkeypatch, given):
    monkeypatch.setenv("SWAY_CACHE_SIZE", given)
    result = harness.cli("cache", "info")
    assert (result.exit_code, "SWAY_CACHE_SIZE" in result.stderr) == (2, True)


def test_trimming_by_hand(cache, monkeypatch):
    filled(cache, 10)
    monkeypatch.setenv("SWAY_CACHE_SIZE", "5kB")
    assert "Deleted 6 files" in harness.cli("cache", "trim").stdout


def test_after_one_item_changes_only_its_answers_are_written(tmp_path, noise, monkeypatch):
    def run(prompts, **how):
        items = [{"prompt": prompt, "completion": " the oven"} for prompt in prompts]
        probe = {"kind": "task_accuracy", "target": items, "max_new_tokens": 5, "match": "f1"}
        return sway.run(harness.write_suite(tmp_path, probe, adapter=noise), **how).probes[0]

    run(tiny.TEXTS[:12])
    written, observe = [], GenerationReader.observe

    def counted(reader, model, batch):
        written.append(len(batch.rows))
        return observe(reader, model, batch)

    monkeypatch.setattr(GenerationReader, "observe", counted)
    again = run(changed := [*tiny.TEXTS[:5], tiny.TEXTS[20], *tiny.TEXTS[6:12]])
    assert written == [1, 1]
    assert again.evidence == run(changed, cache=False).evidence
