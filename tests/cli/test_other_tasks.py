"""Each command picks the task from the fine-tune."""

import json

import jsonschema
import pytest

import sway

from helpers import harness, tasks, tiny

pytestmark = pytest.mark.slow

NAMES = ["--labels", ",".join(tasks.CLASSES)]
CASES = {
    "classifier": ("classification", tasks.labelled, NAMES, "task_accuracy"),
    "regressor": ("regression", tasks.scored, [], "task_accuracy"),
    "reward model": ("regression", tasks.ranked, [], "preference_flip"),
    "encoder-decoder": ("seq2seq", tasks.answered, ["--single-purpose"], "task_accuracy"),
    "encoder on pairs": ("embedding", tasks.paired, [], "task_accuracy"),
    "encoder on labels": ("embedding", tasks.labelled, [], "linear_head"),
}
SCHEMA = json.loads((tiny.ROOT / "schemas" / "report.schema.json").read_text())


@pytest.mark.parametrize(("task", "rows", "flags", "kind"), CASES.values(), ids=CASES)
def test_from_doctor_to_compare(tuned_for, tmp_path, monkeypatch, task, rows, flags, kind):
    monkeypatch.chdir(tmp_path)
    trained, noise = tuned_for(task), tuned_for(task, noise=0.05)
    data = ["--data", tasks.save_rows("heldout.jsonl", rows(100, 1)), *flags]
    assert f"Its task is {task}." in harness.cli("doctor", trained).stdout

    checked = harness.cli("check", trained, *data, "--out", "checked")
    report = sway.Report.load("checked/report.json")
    assert (checked.exit_code, report.verdict, report.provenance.task) == (0, "pass", task)
    assert kind in [result.kind for result in report.probes]
    assert not [note for note in report.notes if "not used" in note]
    jsonschema.validate(json.loads((tmp_path / "checked" / "report.json").read_text()), SCHEMA)

    assert harness.cli("init", trained, *data).exit_code == 0
    assert harness.cli("gate", "suite.yaml", "--json", "good.json").exit_code == 0
    assert (
        harness.cli("gate", "suite.yaml", "--adapter", noise, "--json", "bad.json").exit_code == 1
    )
    compared = [
        harness.cli("compare", "good.json", other, "--fail-on-regression").exit_code
        for other in ("good.json", "bad.json")
    ]
    assert compared == [0, 1]
    assert harness.cli("sweep", "suite.yaml", noise, trained, "--best", "best.txt").exit_code == 0
    assert (tmp_path / "best.txt").read_text().strip() == str(trained)


@pytest.mark.parametrize("task", ["classification", "embedding"])
def test_a_model_that_was_tuned_whole_takes_its_base_as_a_flag(
    tuned_for, task_base, tmp_path, task
):
    rows, flags = (tasks.labelled, NAMES) if task == "classification" else (tasks.paired, [])
    named = [tuned_for(task, whole=True), "--base", task_base("bert")]
    data = tasks.save_rows(tmp_path / "heldout.jsonl", rows(100, 1))
    assert f"Its task is {task}." in harness.cli("doctor", *named).stdout
    harness.cli("check", *named, "--data", data, *flags, "--json", tmp_path / "report.json")
    assert sway.Report.load(tmp_path / "report.json")["accurate"].verdict == "pass"


@pytest.mark.parametrize(
    ("task", "arguments", "said"),
    [
        ("embedding", ["check"], 'an "anchor" and a "positive"'),
        ("regression", ["check", *NAMES], "--labels names a classifier's outputs"),
        ("classification", ["check", "--export", "."], "--export checks a model that writes text"),
        (
            "seq2seq",
            ["repair", "--data", "rows.jsonl", "--out", "new"],
            "this one's task is seq2seq",
        ),
    ],
)
def test_what_does_not_suit_the_task_is_refused(
    tuned_for, tmp_path, monkeypatch, task, arguments, said
):
    monkeypatch.chdir(tmp_path)
    tasks.save_rows("rows.jsonl", tasks.answered(300, 1))
    result = harness.cli(arguments[0], tuned_for(task), *arguments[1:])
    assert (result.exit_code, said in " ".join(result.stderr.split())) == (2, True), result.output


@pytest.mark.parametrize("columns", [("sentence1", "sentence2"), ("question1", "question2")])
def test_scored_pairs_are_named_as_such_for_an_encoder(tuned_for, tmp_path, columns):
    rows = [dict.fromkeys(columns, f"word{n}") | {"label": n % 2} for n in range(20)]
    data = tasks.save_rows(tmp_path / "pairs.jsonl", rows)
    result = harness.cli("check", tuned_for("embedding"), "--data", data)
    assert "these are scored pairs" in " ".join(result.stderr.split())
