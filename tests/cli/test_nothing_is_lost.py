"""No output replaces an input, no old verdict passes for a new one, and no text is a command."""

import errno
import html
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import sway
import sway.runner.run
from sway import files
from sway.render.formats import SUFFIXES, render
from sway.results.text import no_ci_commands

from helpers import harness
from helpers.harness import cli

ROWS = [
    {"prompt": f"{n} + 1?", "completion": str(n + 1), "output": str(n + 1), "base_output": "0"}
    for n in range(30)
]
ACCURATE = {"kind": "task_accuracy", "name": "sums", "target": "rows.jsonl"}
CI_COMMAND = re.compile(r"^\s*::|##(vso|teamcity)?\[", re.MULTILINE)


def write_rows(rows):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _passed_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(ROWS)
    harness.write_suite(tmp_path, ACCURATE)
    assert cli("gate", "suite.yaml", "--out", "o").exit_code == 0


@pytest.mark.parametrize(
    "command",
    [
        "gate suite.yaml --json",
        "probe task_accuracy --target rows.jsonl --markdown",
        "compare o/report.json o/report.json --json",
        "report o/report.json --format md --out",
        "history o --html",
        "selftest --json",
    ],
)
def test_no_command_writes_over_a_models_files(noise, base, command):
    shutil.copytree(noise, "models/adapter")
    shutil.copytree(base, "models/base")
    Path("link").symlink_to("models/adapter/adapter_config.json")
    before = contents("models")
    for path in [*before, "link", "models/adapter/generation_config.json"]:
        done = cli(*command.split(), path)
        assert (done.exit_code, "belongs to a model" in done.stderr) == (2, True), path
    assert contents("models") == before


def test_reports_may_be_kept_and_replaced_in_an_adapters_folder(noise):
    shutil.copytree(noise, "adapter")
    for _ in range(2):
        files.check_writable(Path("adapter/report.json"), inputs=[Path("adapter")])
        assert cli("gate", "suite.yaml", "--out", "adapter").exit_code == 0
    assert not list(Path("adapter").glob("*.earlier"))


def test_whatever_a_suite_names_is_an_input():
    Path("shape.json").write_text('{"type": "number"}')
    valid = {"kind": "format_validity", "prompts": "rows.jsonl", "schema": "shape.json"}
    harness.write_suite(".", valid)
    for name in ("shape.json", "rows.jsonl", "suite.yaml"):
        before = Path(name).read_bytes()
        assert "one of the inputs" in cli("run", "suite.yaml", "--json", name).stderr
        assert Path(name).read_bytes() == before


def test_a_folder_that_is_read_keeps_its_files_and_takes_reports():
    (stats := Path("stats")).mkdir()
    (stats / "runs.json").write_text("{}")
    shutil.copy("o/report.json", stats)
    files.check_writable(stats / "report.json", [stats])
    with pytest.raises(sway.InputError, match="one of the inputs"):
        files.check_writable(stats / "runs.json", [stats])


def test_answers_that_are_judged_again_stay_and_the_new_ones_go_beside_them():
    before = contents("o/sums")
    harness.write_suite(".", ACCURATE | {"target": "o/sums/outputs.jsonl"})
    assert cli("gate", "suite.yaml", "--sample", 20, "--out", "o").exit_code == 0
    assert contents("o/sums") == before
    assert len(Path("o/sums.new/outputs.jsonl").read_text().splitlines()) == 20
    assert any("sums.new" in note for note in sway.Report.load("o/report.json").notes)


@pytest.mark.parametrize("stage", ["making", "publishing", "assessing"])
def test_earlier_answers_stay_if_no_new_ones_are_written(monkeypatch, stage):
    before, replacing = contents("o/sums"), files.replacing
    full = OSError(errno.ENOSPC, "No space left on device")

    def refuse(*_, **__):
        raise full

    if stage == "making":
        monkeypatch.setattr(sway.runner.run, "keep", lambda *_: full)
    elif stage == "publishing":
        monkeypatch.setattr(
            files, "replacing", lambda p: refuse() if p.suffix == ".jsonl" else replacing(p)
        )
    else:
        monkeypatch.setattr(type(sway.load_suite("suite.yaml").probes[0]), "assess", refuse)
    assert cli("gate", "suite.yaml", "--out", "o", "--no-cache").exit_code in (2, 3)
    assert contents("o/sums") == before
    assert "sums/outputs.jsonl" in sway.Report.load("o/report.json").notes[-1]


@pytest.mark.parametrize(
    "command", ["gate suite.yaml", "run suite.yaml", "probe task_accuracy --target rows.jsonl"]
)
def test_a_refused_run_leaves_no_old_pass_and_loses_none(command):
    before = {path: data for path, data in contents("o").items() if path.stem == "report"}
    assert len(before) == len(SUFFIXES)
    Path("rows.jsonl").write_text("{broken\n")
    done = cli(*command.split(), "--out", "o")
    assert (done.exit_code, "report.xml.earlier" in done.stderr) == (2, True)
    assert not any(path.exists() for path in before)
    assert {path: Path(f"{path}.earlier").read_bytes() for path in before} == before
    write_rows(ROWS)
    assert cli(*command.split(), "--out", "o").exit_code == 0
    assert not list(Path("o").glob("*.earlier"))


def test_only_what_would_be_replaced_is_set_aside():
    before = contents(".")
    assert cli("gate", "suite.yaml", "--out", "o", "--dry-run").exit_code == 0
    assert cli("gate", "missing.yaml", "--json", "rows.jsonl").exit_code == 2
    assert cli("compare", "o", "o", "--json", "o/report.json").exit_code == 2
    assert contents(".") == before


def test_no_old_comparison_or_winner_stays(noise):
    assert cli("compare", "o", "o", "--json", "c.json").exit_code == 0
    assert cli("compare", "o", "missing.json", "--json", "c.json").exit_code == 2
    Path("best").write_text(f"{noise}\n")
    shutil.copytree("o", swept := Path("s", noise.name))
    assert cli("sweep", "missing.yaml", noise, "--out", "s", "--best", "best").exit_code == 2
    for name in ("c.json", "best", swept / "report.xml"):
        assert (Path(name).exists(), Path(f"{name}.earlier").exists()) == (False, True)


def test_no_text_reaches_a_log_as_a_ci_command():
    said = "##[error]a ##vso[task.logissue]b ##teamcity[c] " + "::error::wrapped " * 12
    write_rows([row | {"output": said, "topic": f"::error::{n % 2}"} for n, row in enumerate(ROWS)])
    command = [sys.executable, "-m", "sway", "run", "suite.yaml", "--out", "o"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "##vso\\[task" in done.stdout
    assert not CI_COMMAND.search(done.stdout + done.stderr)
    report = sway.Report.load("o/report.json")
    report.probes[0].message = said
    texts = {name: render(report, name) for name in SUFFIXES}
    assert [name for name, text in texts.items() if CI_COMMAND.search(text)] == []
    assert json.loads(texts["json"]) == json.loads(report.as_json())
    assert "##vso[task" in "".join(ElementTree.fromstring(texts["junit"]).itertext())
    assert "##vso[task" in html.unescape(texts["html"])


def test_ordinary_text_is_left_alone():
    text = "## Title\nstd::vector and a[::2] ## [x]\n: a colon"
    assert no_ci_commands(text) == text
    assert no_ci_commands("a\n\u3000 ::stop-commands::x") == "a\n\u3000 \\::stop-commands::x"


def test_a_suggested_host_is_quoted():
    served = {"ft": {"kind": "openai", "url": "http://a;b.invalid/v1", "model": "m"}}
    Path("rows.jsonl").write_text('{"prompt": "1 + 1?", "completion": "2"}\n')
    harness.write_suite(".", ACCURATE, models=served)
    assert "--allow-host 'a;b.invalid'" in cli("run", "suite.yaml").stderr
