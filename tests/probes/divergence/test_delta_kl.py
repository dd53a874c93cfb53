import numpy as np
import pytest
import torch

from sway.models.views import FT
from sway.runner.context import RunContext

from helpers import harness, tiny

MOVED = {"kind": "delta_kl", "prompts": tiny.TEXTS}
NOISE = {"kind": "null_adapter"}


def test_a_trained_adapter_passes_and_noise_fails(trained, noise, tmp_path):
    learned = harness.run(tmp_path, MOVED, adapter=trained)["delta_kl"]
    random = harness.run(tmp_path, MOVED, adapter=noise)["delta_kl"]
    assert (learned.verdict, learned.score, random.verdict, random.score) == ("pass", 1, "fail", 0)
    assert "× more than noise of the same size" in learned.message
    assert learned.raw == pytest.approx(np.mean(learned.evidence["per_prompt"]))
    assert learned.ci_95[0] < learned.raw < learned.ci_95[1]
    assert learned.null.observed == pytest.approx(learned.raw)
    assert [item.value for item in learned.items] == learned.evidence["per_prompt"]
    assert learned.evidence["most_moved"][0]["value"] == learned.evidence["max"]


@pytest.mark.parametrize("calibrated", [True, False])
def test_an_all_zero_adapter_fails_as_untrained(adapter, tmp_path, calibrated):
    tiny.rewrite(adapter, lambda ts: {n: t * ("lora_A" in n) for n, t in ts.items()})
    aimed = {"kind": "cluster_kl", "prompts": tiny.PROMPTS}
    report = harness.run(tmp_path, {**NOISE, "enabled": calibrated}, MOVED, aimed, adapter=adapter)
    moved, flat = report["delta_kl"], report["cluster_kl"]
    assert (report.verdict, moved.verdict, moved.raw, moved.z_score) == ("fail", "fail", 0, None)
    assert "untrained" in moved.message
    assert (flat.verdict, flat.raw, flat.z_score) == ("warn", 0.5, None)
    assert flat.evidence["degenerate_zero_variance"]


def test_the_default_threshold_is_only_a_fallback_but_a_written_one_is_enforced(
    trained, noise, tmp_path
):
    strict = harness.run(tmp_path, {**MOVED, "assert_mean_gte": 0.6}, adapter=trained)["delta_kl"]
    assert (strict.verdict, strict.z_score > 3) == ("fail", True)
    assert "under 0.6 (assert_mean_gte)" in strict.message
    calibrated = harness.run(tmp_path, MOVED, adapter=trained)["delta_kl"]
    assert [check.name for check in calibrated.checks] == ["null_adapters"]
    for off in ({"enabled": False}, {"calibrate_kinds": ["cluster_kl"]}):
        result = harness.run(tmp_path, NOISE | off, MOVED, adapter=noise)["delta_kl"]
        assert result.raw > 0.02
        assert (result.verdict, result.z_score, result.null) == ("pass", None, None)
        assert result.message.startswith("uncalibrated")


def test_prompts_that_must_stay_put_are_judged_as_a_bound(noise, tmp_path):
    mean = harness.run(tmp_path, MOVED, adapter=noise)["delta_kl"].raw
    limits = {"pass": 2 * mean, "warn": mean, "fail": mean / 2}
    probes = [{**MOVED, "name": name, "assert_mean_lte": limit} for name, limit in limits.items()]
    few = {**MOVED, "name": "skip", "prompts": tiny.TEXTS[:3], "assert_mean_lte": 0.5}
    for result in harness.run(tmp_path, *probes, few, adapter=noise).probes:
        assert (result.verdict, result.null, result.better) == (result.name, None, "lower")


@pytest.mark.parametrize("bound", [{}, {"assert_mean_lte": 1}])
def test_a_z_threshold_with_no_null_to_apply_to_is_noted(noise, tmp_path, bound):
    probe = {"kind": "delta_kl", "prompts": tiny.TEXTS, "assert_z_gte": 5, **bound}
    notes = harness.run(tmp_path, probe, adapter=noise).notes
    assert any('"assert_z_gte" does nothing' in note for note in notes) == bool(bound)


def test_too_little_data_does_not_hide_a_missed_threshold(noise, tmp_path):
    probe = {**MOVED, "prompts": tiny.TEXTS[:3], "assert_mean_lte": 0.9, "assert_mean_gte": 0.6}
    assert harness.run(tmp_path, probe, adapter=noise).verdict == "fail"


def test_null_adapter_settings_apply_wherever_the_entry_stands(trained, tmp_path):
    tuned = {**NOISE, "runs": 6, "max_prompts": 10, "rank_multipliers": [1, 4]}
    report = harness.run(tmp_path, MOVED, tuned, adapter=trained)
    moved, row = report.probes
    assert (len(moved.null.draws), moved.null.num_items, len(moved.items)) == (6, 10, 40)
    assert moved.null.observed != pytest.approx(moved.raw)
    assert moved.evidence["z_by_rank"]["1.0"] == pytest.approx(moved.z_score)
    assert moved.evidence["z_by_rank"]["4.0"] != pytest.approx(moved.z_score)
    assert (row.score, row.evidence["draws_by_probe"]) == (None, {"delta_kl": 6})
    reseeded = harness.run(tmp_path, MOVED, {**tuned, "seed_base": 5}, adapter=trained)["delta_kl"]
    assert reseeded.null.draws != moved.null.draws


def test_init_scale_lets_large_noise_pass_and_says_so(noise, tmp_path):
    report = harness.run(tmp_path, {**NOISE, "init_scale": 0.02}, MOVED, adapter=noise)
    assert (report.verdict, report["delta_kl"].null.method) == ("pass", "gaussian_adapters")
    assert any("z reflects how large" in note for note in report.notes)


def test_a_non_finite_statistic_is_an_error(adapter, tmp_path):
    tiny.rewrite(adapter, lambda ts: {n: torch.full_like(t, 1e30) for n, t in ts.items()})
    result = harness.run(tmp_path, MOVED, adapter=adapter)["delta_kl"]
    assert (result.verdict, result.raw) == ("error", None)
    assert "not finite" in result.message


@pytest.mark.parametrize(("moved", "verdict"), [(8, "pass"), (0, "fail")])
def test_a_change_in_a_fifth_of_the_prompts_is_found(noise, tmp_path, monkeypatch, moved, verdict):
    """Planted, so that the mean is just under twice the noise's and only the part can pass."""
    measure = RunContext.measure_views

    def planted(context, request, views):
        def js(view):
            own = np.random.default_rng(list(repr(view).encode())).uniform(0.9, 1.1, 40) / 100
            return own * np.where((np.arange(40) < moved) & (view == FT), 5, 1)

        (real,) = measure(context, request, [FT])
        return [real | {"js": js(view)} for view in views]

    monkeypatch.setattr(RunContext, "measure_views", planted)
    monkeypatch.setattr(RunContext, "already_measured", lambda *_: None)
    result = harness.run(tmp_path, MOVED, adapter=noise)["delta_kl"]
    assert (result.verdict, "a fifth of the prompts" in result.message) == (verdict, bool(moved))
