"""A fine-tuned sentence encoder: finding positives, and a linear head beside its base's."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from helpers import harness, tasks

pytestmark = pytest.mark.slow

ROWS = tasks.paired(120, 1)
FINDS = {"kind": "task_accuracy", "target": ROWS}
READS = {"kind": "linear_head", "data": tasks.labelled(120, 1), "assert_beats_base": True}


def ranks(folder):
    encoder, positives = SentenceTransformer(str(folder)), sorted({row["positive"] for row in ROWS})
    scores = encoder.similarity(
        encoder.encode([r["anchor"] for r in ROWS]), encoder.encode(positives)
    )
    order = scores.argsort(descending=True).tolist()
    return np.array(
        [1 + own.index(positives.index(r["positive"])) for own, r in zip(order, ROWS, strict=True)]
    )


@pytest.mark.parametrize("whole", [False, True])
def test_recall_is_that_of_sentence_transformers(tuned_for, task_base, tmp_path, whole):
    folder, base = tuned_for("embedding", whole=whole), task_base("bert")
    models = {"base": {"base": base}, "ft": {"base" if whole else "adapter": folder}}
    result = harness.run(tmp_path, FINDS, models=models)["task_accuracy"]
    assert result.verdict == "pass"
    for key, found in (("recall", ranks(folder)), ("base_recall", ranks(base))):
        expected = {f"at_{k}": np.mean(found <= k) for k in (1, 5, 10)} | {
            "mrr": np.mean(1 / found)
        }
        assert result.evidence[key] == pytest.approx(expected)


def test_a_linear_head_is_paired_with_the_bases(tuned_for, task_base, tmp_path):
    folder = tuned_for("embedding")
    alone = [
        {"kind": "linear_head", "name": name, "data": READS["data"], "embedding_model": model}
        for name, model in (("ft", folder), ("base", task_base("bert")))
    ]
    paired, ft, base = harness.run(tmp_path, READS, *alone, adapter=folder).probes
    assert (paired.verdict, paired.evidence["embedding"]["source"]) == (
        "pass",
        "fine_tuned_encoder",
    )
    assert paired.evidence["accuracy"] == ft.evidence["accuracy"]
    assert (
        paired.evidence["base"]["accuracy"] == base.evidence["accuracy"] < ft.evidence["accuracy"]
    )


def test_noise_fails_both(tuned_for, tmp_path):
    report = harness.run(tmp_path, FINDS, READS, adapter=tuned_for("embedding", noise=0.05))
    assert [result.verdict for result in report.probes] == ["fail", "fail"]


def test_an_anchors_other_positives_do_not_count_against_it(tuned_for, tmp_path):
    rows = [{"anchor": "cue1", "positive": text} for text in ("mate1", "mate1 mate1", "cue1 mate1")]
    rows.append({"anchor": "cue2", "positive": "mate2"})
    report = harness.run(tmp_path, {**FINDS, "target": rows}, adapter=tuned_for("embedding"))
    assert report["task_accuracy"].raw == 1


def test_each_topic_is_set_against_the_baseline(tuned_for, tmp_path):
    tuned, noise = tuned_for("embedding"), tuned_for("embedding", noise=0.05)
    topical = FINDS | {"target": [row | {"topic": n % 2} for n, row in enumerate(ROWS)]}
    for old, new, verdict in ((noise, tuned, "pass"), (tuned, noise, "fail")):
        models = {"base": {"adapter": old}, "ft": {"adapter": new}}
        last = harness.run(tmp_path, topical, models=models).probes[0].checks[-1]
        assert (last.name, last.verdict) == ("topics", verdict)
