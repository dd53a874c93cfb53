"""Nothing that is passed goes silently unused."""

import json

import pytest

import sway

from helpers import harness, labelled


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(labelled.clusters(signal=4)))
    return ["probe", "linear_head", "--data", tmp_path / "rows.json", "--c-values", 1]


def said(done):
    return " ".join(done.output.split())


@pytest.mark.parametrize("flag", ["--adapter", "--base"])
def test_a_model_that_no_probe_runs_is_refused(rows, noise, flag, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for model in (noise, "no-such-model"):
        done = harness.cli(*rows, flag, model)
        assert done.exit_code == 2
        assert f"no probe here runs {model}" in said(done)
        assert 'set "layer"' in said(done)


def test_a_suites_own_model_gets_a_note_and_one_passed_to_it_a_refusal(tmp_path, noise):
    suite = labelled.suite(tmp_path, labelled.clusters(), {"adapter": noise})
    assert any(f"No probe in this run reads {noise}" in note for note in sway.run(suite).notes)
    assert harness.cli("run", suite, "--adapter", noise).exit_code == 2
    with pytest.raises(sway.InputError, match="no probe here runs"):
        sway.run(sway.load_suite(suite, adapter=noise))


def test_choosing_only_a_probe_that_needs_no_model_is_no_error(tmp_path, rows, noise):
    head = {"kind": "linear_head", "data": "rows.json", "c_values": [1]}
    suite = harness.write_suite(tmp_path, head, {"kind": "delta_kl", "prompts": ["a"]})
    done = harness.cli("run", suite, "--adapter", noise, "--only", "linear_head")
    assert (done.exit_code, "No probe in this run reads" in said(done)) == (0, True)
    dry = harness.cli("run", suite, "--adapter", noise, "--dry-run", "--json", tmp_path / "r")
    assert "--dry-run writes no report" in dry.output


def test_options_for_a_model_that_is_not_there_get_a_note(rows):
    assert '"dtype" is not used' in said(harness.cli(*rows, "--dtype", "bf16"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["probe", "linear_head", "--data", "a", "--data=b"],
        ["check", "x", "--data", "a", "--data", "b"],
        ["run", "x", "--adapter", "a", "--adapter", "b"],
        ["repair", "x", "--out", "y", "--data", "c", "--keep", "a", "--keep", "b"],
    ],
)
def test_a_second_input_for_one_flag_is_refused(arguments):
    done = harness.cli(*arguments)
    assert (done.exit_code, 'was given "a", "b"' in said(done)) == (2, True)


def test_a_repeated_setting_is_overridden_aloud(rows):
    done = harness.cli(*rows, "--seed", 1, "--seed", 2, *rows[2:4])
    assert (done.exit_code, "The last is used" in done.output) == (0, True)
