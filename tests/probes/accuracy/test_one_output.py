"""Regressors and reward models."""

import numpy as np
import peft
import pytest
import torch
import transformers
from scipy.stats import spearmanr

from sway.probes.accuracy import regression

from helpers import harness, tasks

pytestmark = pytest.mark.slow

ROWS, TRIPLES = tasks.scored(150, 1), tasks.ranked(100, 1)
FOLLOWS = {"kind": "task_accuracy", "target": ROWS}
PREFERS = {"kind": "preference_flip", "triples": TRIPLES}


@torch.no_grad()
def outputs(base, adapter, rows):
    network, words = tasks.load_classifier(base, 1)
    model = peft.PeftModel.from_pretrained(network, adapter) if adapter else network
    return tasks.classify(model.eval(), words, rows)[:, 0].numpy()


def margins(base, adapter):
    chosen, rejected = (
        outputs(base, adapter, [{"text": row["prompt"], "text_pair": row[side]} for row in TRIPLES])
        for side in ("chosen", "rejected")
    )
    return chosen - rejected


def test_a_new_head_passes_only_on_a_lora_that_learned(tuned_for, task_base, tmp_path):
    report = harness.run(tmp_path, FOLLOWS, PREFERS, adapter=(adapter := tuned_for("regression")))
    found, labels = outputs(task_base("bert"), adapter, ROWS), [row["label"] for row in ROWS]
    follows, prefers = report.probes
    assert (follows.verdict, prefers.verdict) == ("pass", "pass")
    assert follows.raw == pytest.approx(spearmanr(found, labels).statistic, abs=1e-3)
    assert follows.evidence["rmse"] == pytest.approx(
        np.mean((found - labels) ** 2) ** 0.5, abs=1e-4
    )
    assert prefers.evidence["ft_margins"] == pytest.approx(
        margins(task_base("bert"), adapter), abs=1e-4
    )
    noise = tuned_for("regression", noise=0.1, steps=300, rate=3e-2)
    assert "pass" not in [
        r.verdict for r in harness.run(tmp_path, FOLLOWS, PREFERS, adapter=noise).probes
    ]


def test_a_base_with_its_own_head_is_the_thing_to_beat(tmp_path):
    auto = transformers.AutoModelForSequenceClassification
    base, rows = (
        tasks.save_base(tmp_path / "base", "bert", auto, num_labels=1),
        tasks.scored(1500, 0),
    )
    trained = tasks.train_classifier(tmp_path / "trained", base, rows, None, steps=200)
    follows, prefers = harness.run(tmp_path, FOLLOWS, PREFERS, adapter=trained).probes
    wrong = margins(base, None) <= 0
    assert (follows.verdict, prefers.verdict) == ("pass", "pass")
    assert prefers.raw == pytest.approx(np.mean(margins(base, trained)[wrong] > 0))
    noise = tasks.train_classifier(tmp_path / "noise", base, rows, None, noise=0.05, steps=0)
    topical = FOLLOWS | {"target": [row | {"topic": n % 2} for n, row in enumerate(ROWS)]}
    for old, new, verdict in ((noise, trained, "pass"), (trained, noise, "fail")):
        models = {"base": {"adapter": old}, "ft": {"adapter": new}}
        last = harness.run(tmp_path, topical, models=models).probes[0].checks[-1]
        assert (last.name, last.verdict) == ("topics", verdict)
    assert {r.verdict for r in harness.run(tmp_path, FOLLOWS, PREFERS, adapter=noise).probes} == {
        "fail"
    }


def test_labels_on_another_scale_and_swapped_pairs_do_not_pass(tuned_for, tmp_path):
    scaled = {**FOLLOWS, "target": [row | {"label": 100 * row["label"]} for row in ROWS]}
    swapped = [row | {"chosen": row["rejected"], "rejected": row["chosen"]} for row in TRIPLES]
    probes = scaled, {**PREFERS, "triples": swapped}
    follows, prefers = harness.run(tmp_path, *probes, adapter=tuned_for("regression")).probes
    assert (follows.verdict, "scaled as in training" in follows.message) == ("warn", True)
    assert prefers.verdict == "fail"


@pytest.mark.parametrize("levels", [3, 1000])
def test_each_items_share_of_the_correlation_is_its_jackknife_value(levels):
    rng = np.random.default_rng(0)
    labels = rng.integers(levels, size=150).astype(float)
    predicted = labels / labels.std() + rng.normal(size=150)
    whole = spearmanr(predicted, labels).statistic
    without = [
        spearmanr(np.delete(predicted, i), np.delete(labels, i)).statistic for i in range(150)
    ]
    shares = regression._shares(predicted, labels)
    assert shares.mean() == pytest.approx(whole)
    assert shares == pytest.approx(150 * whole - 149 * np.array(without), abs=0.05)
