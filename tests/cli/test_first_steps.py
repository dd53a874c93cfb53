import json

import numpy as np
import pytest

import sway
from sway import presets
from sway.heldout import read_heldout
from sway.probes.generation.pack import question_pack
from sway.probes.generation.spillover import Spillover
from sway.stats.shares import net_share_limits

from helpers import chatty, harness, tiny
from helpers.harness import cli


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.txt").write_text("\n".join(tiny.COOKING))
    (tmp_path / "held out.txt").write_text((tiny.DEMO / "heldout.txt").read_text())
    return tmp_path


def said(result):
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


def test_check_answers_in_sentences_and_admits_what_it_cannot_tell(trained, noise, folder):
    assert "cannot tell whether anything was learned" in said(
        cli("check", trained, "--json", "r.json")
    )
    kinds = [r.kind for r in sway.Report.load("r.json").probes[1:]]
    assert kinds == ["delta_kl", "forgetting", "side_effects"]
    data = ("--data", "held out.txt", "--prompts", "train.txt")
    answer = said(cli("check", trained, *data))
    assert "what the model predicts? Yes. Moves predictions" in answer
    assert "trained on? Yes. Predicts the target better" in answer
    answer = said(cli("check", noise, *data))
    assert "what the model predicts? No." in answer
    assert "trained on? No." in answer


@pytest.mark.parametrize(
    "flags", [["--data", "gone.txt"], ["--dtype", "fp64"], ["--base", "./gone"]]
)
def test_check_refuses_bad_input(noise, folder, flags):
    result = cli("check", noise, *flags)
    assert (result.exit_code, flags[1] in result.stderr) == (2, True)


def test_init_writes_a_suite_that_runs_from_anywhere_and_never_overwrites(
    trained, folder, monkeypatch
):
    arguments = (
        "init",
        trained,
        "--data",
        "held out.txt",
        "--train",
        "train.txt",
        "--out",
        "a/s.yaml",
    )
    first = cli(*arguments, "--dtype", "fp32")
    assert (first.exit_code, first.stderr) == (0, "")
    text = (folder / "a" / "s.yaml").read_text()
    assert "$defs" in json.loads(
        (folder / "a" / text.split("\n")[0].split("$schema=")[1]).read_text()
    )
    again = cli(*arguments)
    assert (again.exit_code, "already exists" in again.stderr) == (2, True)
    assert (folder / "a" / "s.yaml").read_text() == text
    monkeypatch.chdir("/")
    report = sway.run(folder / "a" / "s.yaml")
    assert [r.kind for r in report.probes[:-1]] == [
        "delta_kl",
        "target_lift",
        "forgetting",
        "leakage",
        "data_audit",
    ]
    assert report["learned"].verdict == "pass"


def test_init_warns_of_held_out_items_in_the_training_data(trained, folder):
    (folder / "mixed.csv").write_text(f'text\nNew.\n"{tiny.COOKING[3].lower()} "\n')
    result = cli("init", trained, "--data", "mixed.csv", "--train", "train.txt")
    assert "Left out 1 of 2 held-out items as copies" in result.stderr
    assert "mixed.csv:3 copies train.txt:4" in result.stderr
    assert (folder / "suite.yaml").read_text().count("train.txt") == 1


def test_init_recognises_preference_data_and_writes_nothing_for_a_faulty_adapter(adapter, folder):
    (folder / "pairs.jsonl").write_text('{"prompt": "a", "chosen": " b", "rejected": " c"}')
    said(cli("init", adapter, "--data", "pairs.jsonl"))
    assert [p.kind for p in sway.load_suite("suite.yaml").probes] == [
        "spillover",
        "preference_flip",
        "forgetting",
        "side_effects",
        "null_adapter",
    ]
    tiny.reconfigure(adapter, use_dora=True)
    assert cli("init", adapter, "--data", "pairs.jsonl", "--out", "no.yaml").exit_code == 2
    assert not (folder / "no.yaml").exists()


@pytest.mark.parametrize(("count", "strays"), [(70, 1), (100, 2), (400, 8)])
def test_a_stray_answer_does_not_fail_the_suite_that_init_writes(tmp_path, count, strays):
    rows = [{"prompt": f"Question {n}?", "completion": f" {n}"} for n in range(count)]
    (file := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tolerance = presets.for_language_model(read_heldout(str(file), "--data"))[1].fields["tolerance"]

    def verdict(looping):
        said = [r | {"output": "no " * 300, "stopped": False} for r in rows[:looping]]
        said += [r | {"output": r["completion"]} for r in rows[looping:]]
        probe = {"kind": "termination", "prompts": said, "tolerance": tolerance}
        return harness.run(tmp_path, probe).verdict

    assert (verdict(strays), verdict(count // 2)) == ("pass", "fail")


def test_a_model_as_good_as_its_base_can_pass_the_first_spillover_probe():
    count, rng = len(question_pack()), np.random.default_rng(0)

    tolerance = Spillover(name="ordinary").limit

    def passes(worse, better):
        draws = rng.choice([1.0, -1.0, 0.0], (200, count), p=[worse, better, 1 - worse - better])
        return np.mean([net_share_limits(d, count, 0.01)[1] <= tolerance for d in draws])

    assert passes(0.125, 0.125) >= 0.9
    assert passes(0.2, 0) == 0


@pytest.mark.slow
@pytest.mark.parametrize("answers", [False, True])
def test_check_runs_the_very_suite_that_init_writes(trained, chat_adapter, folder, answers):
    (folder / "chats.jsonl").write_text("\n".join(map(json.dumps, chatty.HELD_OUT)))
    given = [trained, "--data", "held out.txt", "--train", "train.txt"]
    given = [chat_adapter(), "--data", "chats.jsonl", "--single-purpose"] if answers else given
    said(cli("check", *given, "--json", "r.json"))
    said(cli("init", *given))
    checked, gated = (
        {result.name: (result.verdict, result.raw, result.checks) for result in report.probes}
        for report in (sway.Report.load("r.json"), sway.run("suite.yaml"))
    )
    assert checked == gated
    assert ("valid" if answers else "private") in checked


def test_check_ends_in_one_verdict_and_can_be_a_gate(trained, noise, folder):
    data = ("--data", "held out.txt", "--single-purpose", "--gate")
    assert said(cli("check", trained, *data)).endswith("it passes, with a yes to every question.")
    failed = cli("check", noise, *data)
    text = " ".join(failed.stdout.split())
    assert (failed.exit_code, text.count("Verdict: do not ship")) == (1, 1)
    assert text.count("Train for more steps") == 1


def test_a_dozen_items_cannot_show_that_a_model_stops(tmp_path):
    rows = [{"prompt": f"Question {n}?", "completion": f" {n}", "output": "1"} for n in range(12)]
    (file := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    stops = presets.for_language_model(read_heldout(str(file), "--data"))[1]
    (result,) = harness.run(tmp_path, stops.as_probe()).probes
    assert (result.verdict, "could be 0 to 0.319" in result.message) == ("warn", True)
