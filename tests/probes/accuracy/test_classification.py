"""`task_accuracy` and the divergence probes on a classifier."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from scipy.spatial.distance import jensenshannon
from sklearn import metrics

import sway

from helpers import harness, tasks, tiny

pytestmark = pytest.mark.slow

ROWS = tasks.labelled(150, 1)
ACCURATE = {"kind": "task_accuracy", "target": ROWS, "labels": tasks.CLASSES}
MOVED = {"kind": "delta_kl", "prompts": [row["text"] for row in ROWS]}


@torch.no_grad()
def probabilities(base, adapter):
    network, words = tasks.load_classifier(base, 3)
    model = peft.PeftModel.from_pretrained(network, adapter) if adapter else network
    return tasks.classify(model.eval(), words, ROWS).double().softmax(-1).numpy()


def test_the_metrics_are_scikit_learns_on_pefts_predictions(tuned_for, task_base, tmp_path):
    adapter = tuned_for("classification", steps=40)
    result = harness.run(tmp_path, ACCURATE, adapter=adapter)["task_accuracy"]
    found = probabilities(task_base("bert"), adapter)
    labels, predicted = [tasks.CLASSES.index(row["label"]) for row in ROWS], found.argmax(1)
    assert 0.4 < result.raw < 1
    assert result.raw == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert result.evidence["macro_f1"] == pytest.approx(
        metrics.f1_score(labels, predicted, average="macro")
    )
    (matrix,) = (e for e in result.exhibits if e.title == "Confusion matrix")
    assert np.array_equal(matrix.values, metrics.confusion_matrix(labels, predicted))
    bins, gaps = np.ceil(found.max(1) * 10), found.max(1) - (predicted == labels)
    ece = sum(abs(gaps[bins == one].sum()) for one in set(bins)) / len(ROWS)
    assert result.evidence["ece"] == pytest.approx(ece, abs=1e-4)


def test_a_lora_that_learned_passes(tuned_for, tmp_path):
    report = harness.run(tmp_path, ACCURATE, MOVED, adapter=tuned_for("classification"))
    assert [result.verdict for result in report.probes] == ["pass", "pass"]
    assert "the base has no such head" in report["task_accuracy"].message
    assert any("that trained head on the untouched base" in note for note in report.notes)


@pytest.mark.parametrize("size", [0.02, 0.1, 0.3])
def test_a_trained_head_on_a_noise_lora_does_not_pass(tuned_for, tmp_path, size):
    adapter = tuned_for("classification", noise=size, steps=300, rate=3e-2)
    report = harness.run(tmp_path, ACCURATE, MOVED, adapter=adapter)
    assert report["task_accuracy"].verdict in ("warn", "fail")
    assert report["delta_kl"].verdict == "fail"


def test_a_head_alone_is_named_as_such(tuned_for, tmp_path):
    adapter = shutil.copytree(tuned_for("classification"), tmp_path / "adapter")
    tiny.rewrite(adapter, lambda saved: {n: t * ("lora_B" not in n) for n, t in saved.items()})
    report = harness.run(tmp_path, MOVED, adapter=adapter)
    assert (
        report.verdict,
        "only its new head is trained" in report["delta_kl"].message.lower(),
    ) == ("fail", True)


@pytest.fixture(scope="module")
def headed(tmp_path_factory):
    """A base that is a classifier already, a LoRA trained on it, and one of noise."""
    folder, auto = (
        tmp_path_factory.mktemp("headed"),
        transformers.AutoModelForSequenceClassification,
    )
    base = tasks.save_base(folder / "base", "bert", auto, id2label=dict(enumerate(tasks.CLASSES)))
    rows = tasks.labelled(1500, 0)
    trained = tasks.train_classifier(folder / "trained", base, rows, tasks.CLASSES, steps=200)
    noise = tasks.train_classifier(folder / "noise", base, rows, tasks.CLASSES, noise=0.05, steps=0)
    return base, trained, noise


def test_a_class_that_was_trained_away_is_named_as_a_label_and_as_a_topic(headed, tmp_path):
    (base, trained, _), (lost, other, _) = headed, tasks.CLASSES
    rows = [r | {"label": other} if r["label"] == lost else r for r in tasks.labelled(1500, 0)]
    merged = tasks.train_classifier(tmp_path / "merged", base, rows, tasks.CLASSES, steps=200)
    probe = {"kind": "task_accuracy", "target": [row | {"topic": row["label"]} for row in ROWS]}
    models = {"base": {"adapter": trained}, "ft": {"adapter": merged}}
    (result,) = harness.run(tmp_path, probe, models=models).probes
    said = {check.name: check.message for check in result.checks if check.verdict == "fail"}
    assert said["topics"].startswith(f'topic "{lost}" fell from')
    assert said["labels"].startswith(f'the label "{lost}" is right in 0 of')
    assert harness.run(tmp_path, probe, adapter=trained).verdict == "pass"


def test_with_the_bases_own_head_it_is_compared_with_the_base(headed, tmp_path):
    (base, trained, noise), probe = headed, {"kind": "task_accuracy", "target": ROWS}
    report = harness.run(tmp_path, probe, MOVED, adapter=trained)
    before, after = probabilities(base, None), probabilities(base, trained)
    right = np.mean(
        [tasks.CLASSES[p.argmax()] == row["label"] for p, row in zip(before, ROWS, strict=True)]
    )
    assert report.verdict == "pass"
    assert report["task_accuracy"].evidence["base_accuracy"] == pytest.approx(right)
    assert report["delta_kl"].raw == pytest.approx(
        np.mean(jensenshannon(before, after, axis=1) ** 2), rel=1e-3
    )
    assert {r.verdict for r in harness.run(tmp_path, probe, MOVED, adapter=noise).probes} == {
        "fail"
    }


def test_cluster_kl_finds_the_class_that_moved(headed, tmp_path):
    prompts = [{"text": row["text"], "topic": row["label"]} for row in ROWS]
    result = harness.run(tmp_path, {"kind": "cluster_kl", "prompts": prompts}, adapter=headed[1])[
        "cluster_kl"
    ]
    each = jensenshannon(probabilities(headed[0], None), probabilities(*headed[:2]), axis=1) ** 2
    topics = np.array([row["label"] for row in ROWS])
    expected = [each[topics == name].mean() for name in result.evidence["cluster_names"]]
    assert result.evidence["per_cluster_mean_kl"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "written",
    [str.upper, tasks.CLASSES.index, lambda name: f"{tasks.CLASSES.index(name)}.0"],
    ids=["capitals", "indices", "indices from a spreadsheet"],
)
def test_labels_as_people_write_them(tuned_for, tmp_path, written):
    rows = [{"sentence": row["text"], "Label": written(row["label"])} for row in ROWS[:30]]
    probe = {**ACCURATE, "target": tasks.save_rows(tmp_path / "rows.jsonl", rows)}
    clean = {**ACCURATE, "name": "clean", "target": ROWS[:30]}
    one, other = harness.run(tmp_path, probe, clean, adapter=tuned_for("classification")).probes
    assert one.raw == other.raw > 0.8


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"labels": None}, "did not save the names of its 3 outputs"),
        ({"labels": ["cold", "hot"]}, '"labels" has 2 names, and the model 3 outputs'),
        ({"labels": ["cold", "hot", "hot"]}, 'has "hot" twice'),
        ({"labels": ["cold", "hot", "wett"]}, 'Did you mean "wett"'),
        ({"target": [{"text": f"cue{n}", "label": n} for n in range(1, 4)]}, "which run from 0 to 2"),
        ({"target": [{"text": "cue1", "label": [0, 1]}]}, "one label for each item"),
        ({"assert_drop_lte": 0.1}, "no such head"),
        ({"kind": "termination", "prompts": ["cue1"], "target": None, "labels": None}, "a classifier, cannot give"),
    ],
)  # fmt: skip
def test_what_cannot_be_judged_is_refused(tuned_for, tmp_path, change, said):
    probe = {name: value for name, value in (ACCURATE | change).items() if value is not None}
    result = harness.cli(
        "run", harness.write_suite(tmp_path, probe, adapter=tuned_for("classification"))
    )
    assert (result.exit_code, said in " ".join(result.output.split())) == (2, True), result.output


def test_names_in_the_wrong_order_are_pointed_out(tuned_for, tmp_path):
    probe = {**ACCURATE, "labels": ["hot", "wet", "cold"]}
    result = harness.run(tmp_path, probe, adapter=tuned_for("classification"))["task_accuracy"]
    assert (result.verdict, 'output 0 as "cold"' in result.advice) == ("fail", True)


def test_predictions_are_saved(tuned_for, tmp_path):
    suite = harness.write_suite(
        tmp_path, {**ACCURATE, "target": ROWS[:9]}, adapter=tuned_for("classification")
    )
    harness.cli("run", suite, "--out", tmp_path / "out")
    lines = (tmp_path / "out" / "task_accuracy" / "predictions.jsonl").read_text().splitlines()
    for line, row in zip(map(json.loads, lines), ROWS[:9], strict=True):
        assert (line["text"], line["label"]) == (row["text"], row["label"])
        assert line["predicted"] == max(line["probabilities"], key=line["probabilities"].get)


def test_a_head_retrained_on_a_noise_lora_does_not_pass_as_a_lora(headed, tmp_path):
    """The base tells the classes apart but gives each the wrong name, which a head can mend."""
    network, words = tasks.load_classifier(headed[0], 3)
    peft.PeftModel.from_pretrained(network, headed[1]).merge_and_unload().save_pretrained(
        base := tmp_path / "base"
    )
    words.save_pretrained(base)
    following = dict(zip(tasks.CLASSES, np.roll(tasks.CLASSES, 1).tolist(), strict=True))
    train, held_out = (
        [row | {"label": following[row["label"]]} for row in rows]
        for rows in (tasks.labelled(1500, 0), ROWS)
    )
    how = {"noise": 0.01, "steps": 100, "rate": 3e-2}
    adapter = tasks.train_classifier(tmp_path / "a", base, train, tasks.CLASSES, **how)
    accurate = ACCURATE | {"target": held_out}
    report = harness.run(tmp_path, accurate, MOVED, adapter=adapter)
    assert report.provenance.retrained_head
    assert report["task_accuracy"].raw > 0.8
    assert report["task_accuracy"].verdict == "warn"
    assert report["delta_kl"].verdict != "pass"
    assert {c.name: c.verdict for c in report["delta_kl"].checks}["feature_shift"] == "warn"
    assert "no sign that more than its head has learned" in report["task_accuracy"].message
    allowed = harness.run(tmp_path, accurate | {"allow_head_only": True}, adapter=adapter)
    assert allowed.verdict == "pass"


def test_check_leaves_out_leaks_and_names_the_rows_with_a_wrong_label(tuned_for, tmp_path):
    """The held-out file swaps two labels, so that by its lights the training rows are wrong."""
    one, other = tasks.CLASSES[:2]
    swapped = {one: other, other: one}
    train = tasks.labelled(150, 7)
    items = [row | {"label": swapped.get(row["label"], row["label"])} for row in ROWS] + train[:9]
    for name, rows in (("train", train), ("items", items)):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    files = ["--data", tmp_path / "items.jsonl", "--train", tmp_path / "train.jsonl"]
    labels, out = ",".join(tasks.CLASSES), tmp_path / "r.json"
    said = harness.cli(
        "check", tuned_for("classification"), *files, "--labels", labels, "--json", out
    )
    evidence = sway.Report.load(out)["accurate"].evidence
    assert evidence["leaks"]["count"] >= 9
    named = {line for group in evidence["training_groups"] for line in group["lines"]}
    assert named == {line for line, row in enumerate(train, 1) if row["label"] in swapped}
    assert "but read like the items" in " ".join(said.output.split())
