"""What a release's user docs showed still works, and what it wrote still opens."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import safetensors
from released import surface

import sway
from sway.probes import kit

RELEASES = sorted(path for path in Path(__file__).parent.glob("[0-9]*") if path.is_dir())
REPORTS = [path for release in RELEASES for path in sorted(release.glob("reports/*.json"))]

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
each_report = pytest.mark.parametrize("path", REPORTS, ids=lambda p: f"{p.parts[-3]}-{p.stem}")


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def allowed(release, owner, name):
    """The values that a release listed for a flag or a field."""
    members = read(release / "surface.json")[owner]
    return {member.partition(" = ")[2] for member in members if member.startswith(f"{name} = ")}


def leaves(value, path=()):
    """Each value in a document by its path, and each list's length."""
    if isinstance(value, dict | list):
        yield path, len(value) if isinstance(value, list) else dict
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def test_nothing_that_a_release_offered_is_gone(noise):
    assert RELEASES
    current = surface.collect(noise)
    for release in RELEASES:
        broken = surface.broken_promises(read(release / "surface.json"), current)
        assert not broken, "\n".join([f"Since {release.name}:", *broken])


def test_a_loss_or_a_new_requirement_is_reported_and_an_addition_is_not():
    saved = {"sway run": ["--json", "argument 1", "needs argument 1"]}
    relaxed = {"sway run": ["--json", "--new", "argument 1"], "sway new": ["needs --this"]}
    assert surface.broken_promises(saved, relaxed) == []
    assert surface.broken_promises(saved, {"sway run": ["argument 1", "needs --new"]}) == [
        "sway run: --json is gone",
        "sway run: now needs --new",
    ]
    assert len(surface.broken_promises(saved, {})) == 2


def test_only_what_the_docs_show_is_promised(tmp_path):
    (tmp_path / "writing-a-probe.md").write_text("`sway.Probe` has `version`, and no seed.")
    (tmp_path / "commands.md").write_text("`sway run --no-cache` and `seed`")
    (tmp_path / "ci.md").write_text("")
    (tmp_path / "callback.md").write_text("")
    (tmp_path / "architecture.md").write_text("`--inner`")
    offered = {
        "sway run": ["--inner", "--no-cache", "needs --inner"],
        "sway.Probe": ["seed", "version"],
        "sway.Hidden": ["version"],
    }
    assert surface.documented(offered, tmp_path) == {
        "sway run": ["--no-cache", "needs --inner"],
        "sway.Probe": ["version"],
    }


def test_a_name_taken_out_of_sway_is_reported(monkeypatch):
    before = surface.by_owner(*surface.python_names())
    monkeypatch.setattr(kit, "__all__", [name for name in kit.__all__ if name != "LOG"])
    monkeypatch.setattr(sway.Report, "load", lambda path, strict: None)
    broken = surface.broken_promises(before, surface.by_owner(*surface.python_names()))
    assert "module sway.probes.kit: LOG is gone" in broken
    assert "sway.Report.load(): now needs strict" in broken


@each_report
def test_a_saved_report_opens_whole(path, tmp_path):
    sway.Report.load(path).save(tmp_path / "again.json")
    saved, again = (dict(leaves(read(file))) for file in (path, tmp_path / "again.json"))
    assert {key: again.get(key, "gone") for key in saved} == saved


def test_saved_reports_meet_todays_schema():
    validator = jsonschema.Draft202012Validator(json.loads(surface.cli("schema", "report")))
    assert [(p.name, e.message) for p in REPORTS for e in validator.iter_errors(read(p))] == []


@each_report
def test_a_saved_report_renders_in_every_format(path):
    formats = allowed(path.parents[1], "sway report", "--format")
    assert formats
    for name in formats:
        assert path.stem in surface.cli("report", path, "--format", name).replace("\\_", "_")


@each_report
def test_a_saved_report_is_no_worse_than_itself(path, tmp_path):
    surface.cli("compare", path, path, "--fail-on-regression", "--json", tmp_path / "c.json")
    (probe,) = read(tmp_path / "c.json")["probes"]
    assert (probe["name"], probe["candidate"]) == (path.stem, probe["baseline"])
    assert probe["status"] == ("unchanged" if probe["num_paired"] else "untested")


@each_release
def test_the_saved_suite_validates_and_each_kind_has_a_report(release, noise):
    kinds = allowed(release, "suite.suite[]", "kind")
    surface.cli("validate", release / "suite.yaml", "--adapter", noise)
    assert {p.kind for p in sway.load_suite(release / "suite.yaml", adapter=noise).probes} == kinds
    results = [result for path in release.glob("reports/*") for result in read(path)["probes"]]
    assert {result["kind"] for result in results} == kinds
    assert all(result["evidence"] for result in results if result["category"])


@each_release
def test_the_saved_head_opens_and_means_what_a_new_one_does(release, noise, tmp_path):
    def opened(path):
        with safetensors.safe_open(path, "numpy") as head:
            classes = json.loads(head.metadata()["classes"])
            return classes, np.c_[head.get_tensor("weight"), head.get_tensor("bias")]

    flags = ["--adapter", noise, "--only", "linear_head", "--out", tmp_path]
    surface.cli("run", release / "suite.yaml", *flags)
    old, new = (opened(at / "head.safetensors") for at in (release, tmp_path / "linear_head"))
    assert new[0] == old[0]
    np.testing.assert_allclose(new[1], old[1], atol=1e-3)


@each_release
def test_a_plugin_written_for_the_release_still_runs(release, noise, tmp_path):
    suite = surface.write_suite(
        tmp_path,
        {"kind": "everything", "prompts": surface.TEXTS},
        models={"ft": {"adapter": str(noise), "device": "cpu"}},
        defaults={"seed": 7},
    )
    plugin, out = (release / "plugin.py", {"everything": "Everything"}), tmp_path / "out"
    ran = surface.cli_with_plugin(tmp_path, *plugin, "run", suite, "--out", out, "--debug")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    report = sway.Report.load(out / "report.json")
    result = report["everything"]
    assert {check.name for check in result.checks if check.verdict != "pass"} <= {"null_adapters"}
    assert {"measure", "rng"} <= {check.name for check in result.checks}
    assert len(result.null.draws) >= 4
    assert read(out / "everything" / "values" / "js.json") == [item.value for item in result.items]
