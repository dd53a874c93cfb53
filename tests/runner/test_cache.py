import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import sentence_transformers

import sway
from sway.models.hf.causal.model import CausalModel

from helpers import chatty, harness, sae_kit, tiny
from helpers.harness import cli

MOVED = {"kind": "delta_kl", "prompts": tiny.TEXTS}
LIFT = {"kind": "target_lift", "target": tiny.COOKING[:30]}


def numbers(report):
    return [result.model_dump(exclude={"duration_s"}) for result in report.probes]


@pytest.fixture
def passes(monkeypatch):
    """The batches that the model has really run."""
    seen, logits = [], CausalModel.logits
    monkeypatch.setattr(CausalModel, "logits", lambda m, b: seen.append(b) or logits(m, b))
    return seen


def start(*arguments, before=""):
    script = f"import sys\n{before}\nfrom sway.cli import main; main()"
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)], stdout=subprocess.DEVNULL
    )


def test_an_unchanged_suite_runs_again_without_torch(trained, tmp_path):
    aimed = {"kind": "cluster_kl", "prompts": tiny.TEXTS}
    suite = harness.write_suite(tmp_path, MOVED, aimed, LIFT, adapter=trained)
    first = sway.run(suite)
    moved = shutil.copytree(trained, tmp_path / "elsewhere")
    flags = ("--adapter", moved, "--json", tmp_path / "r.json")
    assert start("run", suite, *flags, before="sys.modules['torch'] = None").wait() == 0
    again = sway.Report.load(tmp_path / "r.json")
    assert json.dumps(numbers(again)) == json.dumps(numbers(first)).replace(
        str(trained), str(moved)
    )
    assert again.provenance == first.provenance.model_copy(update={"ft": str(moved)})


def overwrite_weights(adapter, base):
    file = adapter / "adapter_model.safetensors"
    before = file.stat()
    tiny.rewrite(adapter, lambda tensors: {name: 2 * t for name, t in tensors.items()})
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        overwrite_weights,
        lambda adapter, base: tiny.reconfigure(adapter, lora_alpha=4),
        lambda adapter, base: tiny.tokenizer(adds="$A").save_pretrained(adapter),
        lambda adapter, base: tiny.save_base(base, initializer_range=0.1),
    ],
    ids=["weights", "config", "tokenizer", "base"],
)
def test_what_is_overwritten_in_place_is_never_served_stale(base, adapter, tmp_path, change):
    copy = shutil.copytree(base, tmp_path / "base")
    suite = harness.write_suite(
        tmp_path, MOVED, models={"base": {"base": copy}, "ft": {"adapter": adapter}}
    )
    before = sway.run(suite)
    change(adapter, copy)
    assert numbers(before) != numbers(sway.run(suite)) == numbers(sway.run(suite, cache=False))


@pytest.mark.parametrize("named_by", ["cfg.json", "sae_weights.safetensors"])
def test_an_sae_named_by_one_file_is_known_by_all_of_them(tmp_path, named_by):
    def save(name, seed, **config):
        return sae_kit.save_saelens(tmp_path / name, sae_kit.random_tensors(seed=seed), **config)

    start = save("start", 0) / named_by
    arms = {
        f"{arm}_chains": [[start, save(f"{arm}{n}", 1 + n + first) / named_by] for n in range(2)]
        for arm, first in (("real", 0), ("null", 2))
    }
    suite = harness.write_suite(tmp_path, {"kind": "dictionary_drift", **arms})

    def is_saved():
        return "from the cache" in cli("run", suite).stderr

    assert [is_saved(), is_saved()] == [False, True]
    save("real0", 9)
    assert not is_saved()
    save("real0", 9, normalize_activations="none")
    assert [is_saved(), is_saved()] == [False, True]


def test_a_word_that_happens_to_name_a_file_is_still_a_word(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    aimed, checks = {"kind": "cluster_kl", "prompts": tiny.PROMPTS}, []
    for topic in ("cooking", "sport"):
        (tmp_path / topic).touch()
        (result,) = harness.run(
            tmp_path, {**aimed, "expect_topics": [topic]}, adapter=trained
        ).probes
        checks.append(result.checks)
    assert checks[0] != checks[1]


def test_changing_one_probe_recomputes_only_that_probe(trained, tmp_path, passes):
    first = harness.run(tmp_path, MOVED, LIFT, adapter=trained)
    passes.clear()
    strict = harness.run(tmp_path, MOVED, {**LIFT, "assert_gain_gte": 9}, adapter=trained)
    assert (passes, first["target_lift"].verdict, strict["target_lift"].verdict) == (
        [],
        "pass",
        "fail",
    )
    suite = harness.write_suite(
        tmp_path, MOVED, {**LIFT, "target": tiny.COOKING[:9]}, adapter=trained
    )
    assert "delta_kl (delta_kl): from the cache" in cli("run", suite).stderr
    assert {len(batch.indices) for batch in passes} == {9}
    passes.clear()
    harness.run(tmp_path, MOVED, adapter=trained, defaults={"seed": 1})
    assert passes  # other nulls


def test_nulls_are_drawn_afresh_if_asked(trained, tmp_path, cache):
    harness.run(tmp_path, {"kind": "null_adapter", "cache": False}, MOVED, adapter=trained)
    assert {path.name for path in cache.iterdir()} - {"hashes"} == {"measurements"}


def test_ten_more_texts_embed_ten_texts(noise, tmp_path, monkeypatch):
    sizes, encode = [], sentence_transformers.SentenceTransformer.encode

    def counted(self, texts, **options):
        sizes.append(len(texts))
        return encode(self, texts, **options)

    monkeypatch.setattr(sentence_transformers.SentenceTransformer, "encode", counted)
    for count in (30, 40):
        harness.run(tmp_path, {"kind": "cluster_kl", "prompts": tiny.TEXTS[:count]}, adapter=noise)
    assert sizes == [30, 10]


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_numbers(trained, tmp_path, passes):
    suite = harness.write_suite(
        tmp_path, MOVED, models={"ft": {"adapter": trained, "batch_tokens": 100}}
    )
    whole = sway.run(suite, cache=False)
    total = len(passes)
    die_in_the_eighth_pass = (
        "import itertools, os; from sway.models.hf.causal.model import CausalModel as M\n"
        "logits, count = M.logits, itertools.count(1)\n"
        "M.logits = lambda m, b: os.kill(os.getpid(), 9) if next(count) == 8 else logits(m, b)"
    )
    assert start("run", suite, before=die_in_the_eighth_pass).wait() == -signal.SIGKILL
    passes.clear()
    assert numbers(sway.run(suite)) == numbers(whole)
    assert len(passes) == total - 6  # three batches, of two views each, had finished


def test_a_stopped_generation_resumes(chat_adapter, tmp_path, monkeypatch):
    probe = {"kind": "format_validity", "format": "json", "prompts": chatty.HELD_OUT}
    models = {"ft": {"adapter": chat_adapter(), "batch_tokens": 32}}
    suite = harness.write_suite(tmp_path, probe, models=models)
    seen, observe, stop_at = [], CausalModel.observe, None

    def counted(model, request, batch):
        if len(seen) == stop_at:
            raise RuntimeError("stopped")
        seen.append(batch)
        return observe(model, request, batch)

    monkeypatch.setattr(CausalModel, "observe", counted)
    whole = sway.run(suite, cache=False)
    total = len(seen)
    stop_at = total + 2
    assert sway.run(suite).verdict == "error"
    stop_at = None
    assert (numbers(sway.run(suite)), len(seen)) == (numbers(whole), 2 * total)


@pytest.mark.slow
def test_two_runs_share_one_cache_at_once(trained, tmp_path, passes):
    suite = harness.write_suite(tmp_path, MOVED, LIFT, adapter=trained)
    runs = [start("run", suite, "--json", tmp_path / f"{n}.json") for n in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    one, other = (numbers(sway.Report.load(tmp_path / f"{n}.json")) for n in range(2))
    assert (one == other == numbers(sway.run(suite)), passes) == (True, [])


def test_a_damaged_entry_is_a_miss(trained, tmp_path, cache):
    first = harness.run(tmp_path, MOVED, adapter=trained)
    files = [path for path in cache.rglob("*") if path.is_file()]
    for index, path in enumerate(files):
        data = path.read_bytes()
        path.write_bytes([b"", data[:-9], data[:-1] + bytes([data[-1] ^ 1])][index % 3])
    assert len(files) > 5
    assert numbers(harness.run(tmp_path, MOVED, adapter=trained)) == numbers(first)


def test_an_unwritable_cache_is_a_note_and_a_full_disk_loses_no_report(
    trained, tmp_path, monkeypatch
):
    suite, report = harness.write_suite(tmp_path, MOVED, adapter=trained), tmp_path / "r.json"
    monkeypatch.setenv("SWAY_CACHE_DIR", str(suite))
    assert cli("run", suite, "--json", report).exit_code == 0
    earlier = report.read_text()
    assert "Could not write to the cache" in json.loads(earlier)["notes"][0]

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    result = cli("run", suite, "--json", report)
    assert (result.exit_code, "No space left" in result.stderr, "PASS" in result.stdout) == (
        2,
        True,
        True,
    )
    assert (tmp_path / "r.json.earlier").read_text() == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.json.earlier", "suite.yaml"]


def test_cache_info_and_clear_touch_only_its_own_files(trained, tmp_path, cache):
    cli("run", harness.write_suite(tmp_path, MOVED, adapter=trained), "--no-cache")
    assert not any(cache.iterdir())
    harness.run(tmp_path, MOVED, adapter=trained)
    (cache / "results" / "my").mkdir()
    (cache / "results" / "my" / "thesis.tex").write_text("mine")
    assert "results 1 file" in " ".join(cli("cache", "info").stdout.split())
    assert cli("cache", "clear").exit_code == 0
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["thesis.tex"]
