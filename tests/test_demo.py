"""The real model and the really trained adapter."""

import shutil

import numpy as np
import pytest
import torch

import sway

from helpers import harness, tiny

pytestmark = pytest.mark.slow

QUICKSTART = tiny.ROOT / "suites" / "quickstart.yaml"
BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def report():
    return sway.run(QUICKSTART)


def test_the_quickstart_passes(report):
    assert {result.verdict for result in report.probes} == {"pass"}
    assert len(report.provenance.base_revision) == 40
    assert sum(path.stat().st_size for path in (tiny.DEMO / "adapter").iterdir()) < 2_000_000


def test_divergences_match_the_plain_reference(report, tmp_path):
    texts = tiny.TEXTS[::3]
    expected = tiny.reference_divergences(BASE, tiny.DEMO / "adapter", texts)
    np.testing.assert_allclose(
        report["moved"].evidence["per_prompt"][::3], expected["js"], atol=1e-4
    )
    probes = [
        {"kind": "null_adapter", "enabled": False},
        {"kind": "delta_kl", "prompts": texts[::-1], "divergence": "kl"},
        {"kind": "cluster_kl", "prompts": tiny.PROMPTS, "expect_topics": ["finance"]},
    ]
    models = {"ft": {"adapter": tiny.DEMO / "adapter", "batch_tokens": 50}}
    _, kl, misaimed = harness.run(tmp_path, *probes, models=models).probes
    np.testing.assert_allclose(kl.evidence["per_prompt"][::-1], expected["kl"], atol=1e-4, rtol=0)
    assert misaimed.verdict == "fail"
    assert 'expected "finance" to move more than "cooking"' in misaimed.message


def test_cluster_kl_finds_the_topic_without_being_told_it(tmp_path):
    probe = {"kind": "cluster_kl", "prompts": tiny.TEXTS}
    (found,) = harness.run(tmp_path, probe, adapter=tiny.DEMO / "adapter").probes
    assert (found.verdict, found.evidence["clustered_by"]) == ("pass", "kmeans")


def test_cluster_kl_warns_where_its_prompts_are_too_few_to_prove_the_topic(tmp_path):
    few = {"kind": "cluster_kl", "prompts": tiny.PROMPTS[::2], "alpha": 0.0001}
    probes = [
        {**few, "name": 'give each a "topic"', "prompts": tiny.TEXTS[::2]},
        {**few, "name": '"expect_topics"'},
    ]
    floored = {"kind": "cluster_kl", "prompts": tiny.PROMPTS[::2], "assert_z_gte": 100}
    *unsure, low = harness.run(tmp_path, *probes, floored, adapter=tiny.DEMO / "adapter").probes
    assert [(one.verdict, one.name in one.advice) for one in unsure] == [("warn", True)] * 2
    assert (low.verdict, "z is under 100" in low.message) == ("fail", True)


@pytest.mark.parametrize("size", [0.002, 0.2])
def test_gaussian_noise_fails_both_probes(tmp_path, size):
    noise = shutil.copytree(tiny.DEMO / "adapter", tmp_path / "noise")
    torch.manual_seed(0)
    tiny.rewrite(noise, lambda ts: {n: size * torch.randn_like(t) for n, t in sorted(ts.items())})
    found = sway.run(sway.load_suite(QUICKSTART, adapter=noise).only(["moved", "aimed"]))
    assert (found["moved"].verdict, found["aimed"].verdict) == ("fail", "fail")
