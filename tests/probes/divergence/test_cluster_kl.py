import numpy as np
import pytest

import sway
from sway.probes.divergence.cluster_kl import is_flat, specificity
from sway.runner.context import RunContext

from helpers import harness, tiny

AIMED = {"kind": "cluster_kl", "prompts": tiny.PROMPTS}


def test_specificity_of_a_worked_example():
    values, labels = np.array([1.0, 3, 5, 9, 10]), np.array([0, 0, 1, 1, 2])
    between, within = np.var([2, 7, 10]), (1 + 4) / 2  # the lone prompt has no variance of its own
    assert specificity(values, labels) == pytest.approx(between / (between + within))


def test_given_topics_load_no_encoder_and_noise_fails(noise, tmp_path):
    probe = {**AIMED, "embedding_model": "nobody/nothing"}
    result = harness.run(tmp_path, probe, adapter=noise)["cluster_kl"]
    assert (result.verdict, result.ci_95) == ("fail", None)
    assert result.evidence["cluster_names"][0] == "cooking"
    assert result.evidence["per_cluster_size"] == [8] * 5
    assert [len(pair) for pair in result.evidence["cluster_exemplars"]] == [2] * 5
    assert len(result.checks[1].null.draws) == 999


def test_kmeans_finds_the_topics_whatever_the_order(noise, tmp_path):
    forward = {"kind": "cluster_kl", "name": "forward", "prompts": tiny.TEXTS}
    backward = {"kind": "cluster_kl", "name": "backward", "prompts": tiny.TEXTS[::-1]}
    one, other = harness.run(tmp_path, forward, backward, adapter=noise).probes
    assert one.raw == pytest.approx(other.raw, abs=1e-5)
    assert len(set(one.evidence["labels"][:8])) == 1  # the cooking prompts
    assert (one.verdict, one.z_score) == ("fail", pytest.approx(other.z_score, abs=1e-2))


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"prompts": tiny.TEXTS[:12]}, "add 8"),
        ({"prompts": tiny.TEXTS[:21], "num_clusters": 11}, "add 1"),
        ({"prompts": tiny.PROMPTS[:33]}, 'add one to "sport"'),
        ({"prompts": tiny.PROMPTS[:8]}, "same topic"),
        ({"prompts": tiny.PROMPTS[5:11], "min_prompts": 4}, "needs about 5 independent prompts"),
        ({"prompts": [{**p, "group": p["topic"]} for p in tiny.PROMPTS]}, "independent prompts"),
    ],
)
def test_too_little_data_is_a_skip_that_says_what_is_needed(noise, tmp_path, fields, advice):
    result = harness.run(tmp_path, AIMED | fields, adapter=noise)["cluster_kl"]
    assert (result.verdict, result.score) == ("skip", None)
    assert advice in result.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prompts": []}, "the list is empty"),
        ({"expect_topics": ["cookng"]}, 'Did you mean "cooking"'),
        ({"expect_topics": ["cooking"], "prompts": tiny.TEXTS}, 'needs a "topic" on every item'),
    ],
)
def test_invalid_suites(tmp_path, fields, message):
    with pytest.raises(sway.InputError, match=message):
        sway.load_suite(harness.write_suite(tmp_path, AIMED | fields))


def test_an_encoder_out_of_reach_exits_2_and_keeps_the_other_results(noise, tmp_path):
    (tmp_path / "empty").mkdir()
    broken = {"kind": "cluster_kl", "prompts": tiny.TEXTS, "embedding_model": "./empty"}
    suite = harness.write_suite(tmp_path, broken, {**AIMED, "kind": "delta_kl"}, adapter=noise)
    assert harness.cli("gate", suite, "--json", tmp_path / "r.json").exit_code == 2
    assert [r.verdict for r in sway.Report.load(tmp_path / "r.json").probes] == ["error", "fail"]


def test_copies_of_one_prompt_are_not_judged_by_their_rounding(tmp_path, trained):
    prompts = [{"text": tiny.TEXTS[0], "topic": f"t{n % 2}"} for n in range(40)]
    models = {"ft": {"adapter": trained, "batch_tokens": 70}}
    (result,) = harness.run(
        tmp_path, {"kind": "cluster_kl", "prompts": prompts}, models=models
    ).probes
    assert result.verdict == "skip"
    rounded = np.array([0.01, 0.01 * (1 + 1e-5)])
    assert (is_flat(rounded), is_flat(np.array([0.01, 0.0101]))) == (True, False)


@pytest.mark.parametrize("fields", [{"prompts": tiny.TEXTS}, {}, {"expect_topics": ["cooking"]}])
def test_an_adapter_that_moves_every_topic_fails(trained, tmp_path, fields):
    result = harness.run(tmp_path, AIMED | fields, adapter=trained)["cluster_kl"]
    assert (result.verdict, "sway repair" in result.advice) == ("fail", True)


@pytest.mark.parametrize(("lead", "verdict"), [(1.2, "fail"), (3, "pass")])
def test_a_clear_lead_passes_only_if_some_topic_is_left_alone(
    noise, tmp_path, monkeypatch, lead, verdict
):
    moved = np.random.default_rng(0).normal(0.2, 0.001, 40) * np.repeat([lead, 1, 1, 1, 1], 8)
    monkeypatch.setattr(RunContext, "measure", lambda *_: {"js": moved})
    off = {"kind": "null_adapter", "enabled": False}
    misaimed = {**AIMED, "name": "misaimed", "expect_topics": ["finance"]}
    _, result, other = harness.run(tmp_path, off, AIMED, misaimed, adapter=noise).probes
    assert (other.verdict, "its training data" in other.advice) == ("fail", verdict == "pass")
    assert (result.verdict, result.p_value) == (verdict, 0.001)
    assert ("leaves no topic alone" in result.message) == (verdict == "fail")


def test_without_topics_the_most_moved_prompts_are_listed(noise, tmp_path):
    result = harness.run(tmp_path, AIMED | {"prompts": tiny.TEXTS}, adapter=noise)["cluster_kl"]
    most = np.argmax(result.evidence["per_prompt"])
    assert result.exhibits[1].rows[0][0] == tiny.TEXTS[most]
    assert "the rough cluster around" in result.message
