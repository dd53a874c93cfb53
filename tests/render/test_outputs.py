"""The report flags, and `sway report`."""

import json
import subprocess
import sys

import pytest

from sway.cli.outputs import write_outputs
from sway.render.formats import SUFFIXES

from helpers import harness, reports, tiny
from helpers.harness import cli

MOVED = {"kind": "delta_kl", "prompts": tiny.TEXTS[:8]}


def test_a_run_writes_what_sway_report_makes_of_its_json(noise, tmp_path):
    out, suite = tmp_path / "out", harness.write_suite(tmp_path, MOVED, adapter=noise)
    flags = {"--markdown": "md", "--junit": "junit", "--html": "html"}
    named = [word for flag, name in flags.items() for word in (flag, tmp_path / name)]
    ran = cli("gate", suite, "--out", out, *named)
    assert ran.exit_code == 1
    assert sorted(path.suffix for path in out.iterdir()) == sorted(SUFFIXES.values())
    for name in ("md", "junit", "html", "csv", "latex"):
        written = (out / f"report{SUFFIXES[name]}").read_text()
        assert cli("report", out / "report.json", "--format", name).stdout == written
        assert name not in flags.values() or (tmp_path / name).read_text() == written
    assert ran.stdout.startswith(cli("report", out / "report.json").stdout)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--html", "."], "this is a folder"),
        (["--junit", "suite.yaml/r.xml"], "cannot write here"),
        (["--markdown", "suite.yaml"], "one of the inputs"),
        (["--json", "r", "--html", "./r"], "both the json and the html report"),
        (["--markdown", "o/report.csv", "--out", "o"], "both the md and the csv report"),
        (["--html", "o", "--out", "o"], "this is a folder"),
    ],
)
def test_bad_paths_are_refused_before_a_model_loads(noise, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    done = cli("run", harness.write_suite(tmp_path, MOVED, adapter=noise), *flags)
    assert (done.exit_code, message in done.stderr) == (2, True)
    assert "loading the model" not in done.stderr


def test_one_failed_file_loses_no_other(tmp_path, capsys):
    (tmp_path / "file").touch()
    paths = [("md", tmp_path / "file" / "r.md"), ("csv", tmp_path / "r.csv")]
    assert write_outputs(reports.every_verdict(), paths, debug=False) == [2]
    assert "cannot write here" in capsys.readouterr().err
    assert "moved_far" in (tmp_path / "r.csv").read_text()


def test_the_name_of_the_file_suggests_the_format(tmp_path):
    source = tmp_path / "r.json"
    reports.every_verdict().save(source)
    for name, flags, start in [
        ("r.XML", [], "<?xml"),
        ("r.txt", [], "suite  suite.yaml\n"),
        ("r.xml", ["--format", "csv"], "name,kind"),
    ]:
        assert cli("report", source, "--out", tmp_path / name, *flags).exit_code == 0
        assert (tmp_path / name).read_text().startswith(start)
    assert "one of the inputs" in cli("report", source, "--format", "md", "--out", source).stderr
    assert "not a sway report" in cli("report", tmp_path / "r.txt").stderr


def test_only_html_imports_a_plotting_library(tmp_path):
    reports.hostile().save(tmp_path / "r.json")
    script = """
import sys, sway.cli.outputs as outputs
report = outputs.Report.load("r.json")
for name in outputs.SUFFIXES.keys() - {"html"}:
    outputs.render(report, name)
print(sorted({"matplotlib", "torch"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"


def test_a_report_on_stdout_is_alone_there_and_is_added_to_a_log(tmp_path):
    reports.every_verdict().save(tmp_path / "r.json")
    (log := tmp_path / "log").write_text("last night\n")
    with log.open("a") as appended:
        command = [sys.executable, "-m", "sway", "compare", "r.json", "r.json"]
        done = subprocess.run(
            [*command, "--json", "/dev/stdout"],
            cwd=tmp_path,
            stdout=appended,
            stderr=subprocess.PIPE,
            check=True,
        )
    earlier, _, added = log.read_text().partition("\n")
    assert (earlier, json.loads(added)["regressed"]) == ("last night", False)
    assert b"No regression" in done.stderr


@pytest.mark.parametrize("inside", ["report.json", "seed-1.json", "seed-1/report.json"])
def test_a_comparison_never_replaces_a_report_in_a_folder_that_it_reads(tmp_path, inside):
    (report := reports.every_verdict()).save(path := tmp_path / inside)
    assert "one of the inputs" in cli("compare", tmp_path, tmp_path, "--json", path).stderr
    assert path.read_text() == report.as_json()


def test_a_scorecard_on_stdout_is_alone_there():
    command = [sys.executable, "-m", "sway", "selftest", "--json", "/dev/stdout"]
    assert json.loads(subprocess.check_output(command))["total"] == 17
