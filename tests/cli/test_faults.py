"""Writes that fail, readers that leave and signals: the reports survive each."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import sway
import sway.runner.run
from sway import files
from sway.cli import outputs
from sway.models.hf.model import HFModel
from sway.runner.run import SuiteRun

from helpers import harness, tiny

pytestmark = pytest.mark.slow

ROWS = [{"text": n, "label": n % 2, "embedding": [n % 2, n / 99]} for n in range(40)]
HEAD = {"kind": "linear_head", "name": "head", "data": ROWS, "c_values": [1], "folds": 2}
KEPT = {"kind": "forgetting", "texts": tiny.OTHER[:12]}


def shell(command, suite):
    sway_command = f"{sys.executable} -m sway"
    line = f"set -o pipefail; {command.replace('sway', sway_command)}"
    return subprocess.run(
        ["bash", "-c", line], cwd=suite.parent, capture_output=True, text=True, check=False
    )


def written(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}


def test_a_file_in_the_way_of_an_artifact(tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "head").write_text("mine")
    suite = harness.write_suite(tmp_path, HEAD, HEAD | {"name": "other"})
    result = harness.cli("gate", suite, "--out", out)
    report = sway.Report.load(out / "report.json")
    assert (result.exit_code, report.verdict, (out / "head").read_text()) == (2, "pass", "mine")
    assert "head.safetensors" in result.stderr
    assert any("head.safetensors" in note for note in report.notes)
    assert (out / "other" / "head.safetensors").exists()


def test_a_temporary_folder_that_is_removed_loses_no_report(tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    finish = SuiteRun._finish

    def and_remove(run, probe, *rest):
        finish(run, probe, *rest)
        if probe.name == "head":
            shutil.rmtree(scratch)

    monkeypatch.setattr(SuiteRun, "_finish", and_remove)
    suite = harness.write_suite(tmp_path, HEAD, HEAD | {"name": "other"})
    result = harness.cli("run", suite, "--out", out := tmp_path / "out")
    assert (result.exit_code, "head/head.safetensors" in result.stderr) == (2, True)
    assert {"report.json", "other/head.safetensors"} <= written(out)


def test_each_write_that_fails_loses_only_its_own_file(tmp_path, monkeypatch):
    suite, replacing = harness.write_suite(tmp_path, HEAD), files.replacing
    harness.cli("run", suite, "--out", tmp_path / "whole")
    everything = written(tmp_path / "whole")
    assert len(everything) > 7
    for number, name in enumerate(sorted(everything)):

        def failing(path, lost=Path(name).name):
            if path.name == lost:
                raise OSError(errno.ENOSPC, "No space left on device")
            return replacing(path)

        monkeypatch.setattr(files, "replacing", failing)
        result = harness.cli("run", suite, "--out", out := tmp_path / str(number))
        assert (result.exit_code, everything - written(out)) == (2, {name})
        assert "PASS" in result.stdout


def test_a_limit_on_file_size(tmp_path):
    wide = [row | {"embedding": row["embedding"] * 20_000} for row in ROWS[:20]]
    tasks_file = tmp_path / "rows.jsonl"
    tasks_file.write_text("".join(f"{row}\n".replace("'", '"') for row in wide))
    suite = harness.write_suite(tmp_path, HEAD | {"data": tasks_file})
    done = shell("ulimit -f 150; sway run suite.yaml --out out", suite)
    report = sway.Report.load(tmp_path / "out" / "report.json")
    assert (done.returncode, report["head"].raw) == (2, 1)
    assert "head/head.safetensors could not be written: File too large." in report.notes


@pytest.mark.parametrize(
    ("ending", "code"),
    [("2>&1 | true", 0), ("--markdown /dev/stdout | true", 0), (">&- 2>&-", 0), (">/dev/full", 2)],
)
def test_output_that_nobody_reads(tmp_path, ending, code):
    if "/dev/full" in ending and not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    done = shell(
        f"sway gate suite.yaml --json r.json {ending}", harness.write_suite(tmp_path, HEAD)
    )
    assert (done.returncode, sway.Report.load(tmp_path / "r.json").verdict) == (code, "pass")
    assert "Traceback" not in done.stderr


def signal_at(monkeypatch, owner, name, stop, call=1):
    original, calls = getattr(owner, name), []

    def patched(*arguments, **options):
        calls.append(None)
        for _ in range(2 * (len(calls) == call)):
            os.kill(os.getpid(), stop)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, patched)


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    ("owner", "name", "incomplete"),
    [
        (sway.runner.run.SuiteRun, "_load_model", True),
        (sway.runner.run, "assess", True),
        (sway.runner.result_cache.ResultCache, "put", True),
        (sway.runner.run, "keep", True),
        (outputs, "render", False),
        (outputs, "publish", False),
    ],
)
def test_a_signal_at_each_stage(tmp_path, monkeypatch, stop, owner, name, incomplete):
    if signal.getsignal(stop) == signal.SIG_IGN and stop == signal.SIGHUP:
        pytest.skip("run under nohup")
    signal_at(monkeypatch, owner, name, stop)
    result = harness.cli(
        "gate", harness.write_suite(tmp_path, HEAD), "--out", out := tmp_path / "out"
    )
    report = sway.Report.load(out / "report.json")
    assert (result.exit_code, report.incomplete) == (128 + stop, incomplete)
    assert (out / "report.html").exists()
    assert (out / "head").exists() != incomplete


def test_under_nohup_a_hangup_stops_nothing(tmp_path, monkeypatch):
    signal_at(monkeypatch, sway.runner.run, "assess", signal.SIGHUP)
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert harness.cli("gate", harness.write_suite(tmp_path, HEAD)).exit_code == 0
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_stopped_sweep_is_marked_incomplete(base, tmp_path, monkeypatch):
    for seed, name in enumerate("abc"):
        tiny.save_noise(tmp_path / name, base, seed=seed)
    (best := tmp_path / "best").write_text("an earlier winner")
    signal_at(monkeypatch, HFModel, "run", signal.SIGTERM, call=2)
    suite, out = harness.write_suite(tmp_path, KEPT), tmp_path / "out"
    result = harness.cli(
        "sweep", suite, *(tmp_path / n for n in "abc"), "--out", out, "--best", best
    )
    verdicts = [line.split(",")[1] for line in (out / "sweep.csv").read_text().splitlines()]
    assert (result.exit_code, best.exists()) == (143, False)
    assert [verdict == "incomplete" for verdict in verdicts[1:]] == [False, True, True]
    assert "The sweep is incomplete" in result.stdout
    assert sway.Report.load(out / "b" / "report.json").incomplete


def test_a_skipped_probes_old_artifacts_go_and_nothing_else(tmp_path):
    out, other = tmp_path / "out", HEAD | {"name": "other"}
    harness.cli("run", harness.write_suite(tmp_path, HEAD, other), "--out", out)
    (out / "head" / "notes.txt").write_text("mine")
    (out / "head" / "predictions.jsonl").write_text("edited")
    one_class = HEAD | {"data": ROWS[::2]}
    harness.cli("run", harness.write_suite(tmp_path, one_class), "--out", out)
    assert sway.Report.load(out / "report.json").verdict == "skip"
    assert written(out / "head") == {"notes.txt", "predictions.jsonl"}
    assert (out / "other" / "head.safetensors").exists()


def test_old_artifacts_that_are_the_runs_input_stay(tmp_path):
    stats, out = tiny.ROOT / "suites" / "routing" / "stats", tmp_path / "out"
    harness.cli("probe", "routing_affinity", "--stats", stats, "--out", out)
    before = written(saved := out / "routing_affinity" / "stats")
    harness.cli("probe", "routing_affinity", "--stats", saved, "--min-count", 10**9, "--out", out)
    assert sway.Report.load(out / "report.json").verdict in ("skip", "error")
    assert written(saved) == before
