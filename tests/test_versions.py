"""What the oldest supported libraries train and measure, the newest measure alike."""

import os
import subprocess

import pytest

import sway

from helpers import harness, tasks, tiny

OTHER = os.environ.get("SWAY_NEWEST")
pytestmark = pytest.mark.skipif(not OTHER, reason="`make test-oldest` names the other sway")

MOVED = {"kind": "delta_kl", "prompts": tiny.TEXTS}
EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]


def assert_both_agree(folder, adapter, *probes, **top):
    suite = harness.write_suite(folder, *probes, adapter=adapter, **top)
    subprocess.run([OTHER, "run", suite, "--no-cache", "--json", folder / "new.json"], check=True)
    old, new = sway.run(suite), sway.Report.load(folder / "new.json")
    for library in ("transformers", "peft"):
        assert old.provenance.libraries[library] != new.provenance.libraries[library]
    for one, other in zip(old.probes, new.probes, strict=True):
        numbers = [
            [r.raw, *(i.value for i in r.items), *(r.null.draws if r.null else ())]
            for r in (one, other)
        ]
        assert (one.verdict, numbers[0]) == (
            other.verdict,
            pytest.approx(numbers[1], rel=1e-3, abs=1e-5),
        )


def test_a_language_model(trained, tmp_path):
    lift = {"kind": "target_lift", "target": tiny.COOKING[:30]}
    stops = {"kind": "termination", "prompts": tiny.TEXTS[:8], "max_new_tokens": 12}
    assert_both_agree(tmp_path, trained, MOVED, lift, stops)


def test_fused_experts(base_of, tmp_path):
    tiny.save_noise(tmp_path / "a", base_of("qwen3_moe"), tiny.lora(target_parameters=EXPERTS))
    assert_both_agree(
        tmp_path, tmp_path / "a", MOVED, {"kind": "routing_shift", "prompts": tiny.TEXTS}
    )


@pytest.mark.parametrize(
    ("task", "fields"),
    [
        ("classification", {"target": tasks.labelled(60, 1), "labels": tasks.CLASSES}),
        ("regression", {"target": tasks.scored(60, 1)}),
        ("seq2seq", {"target": tasks.answered(60, 1)}),
    ],
)
def test_other_tasks(tuned_for, tmp_path, task, fields):
    assert_both_agree(tmp_path, tuned_for(task), {"kind": "task_accuracy", **fields})


def test_a_sentence_encoder(tuned_for, task_base, tmp_path):
    models = {
        "base": {"base": task_base("bert")},
        "ft": {"base": tuned_for("embedding", whole=True)},
    }
    assert_both_agree(
        tmp_path, None, {"kind": "task_accuracy", "target": tasks.paired(60, 1)}, models=models
    )
