"""Sharper predictions are no forgetting, and where answers were read too, they decide."""

import json

import numpy as np
import pytest
import torch
import transformers
from scipy.optimize import minimize_scalar

import sway
from sway.models.requests import LogLikelihood
from sway.models.views import FT
from sway.probes.likelihood import retention
from sway.probes.likelihood.tempering import rise_in_loss

from helpers import chatty, corpus, harness, tiny

TEXTS = corpus.sentences("bank", 120, seed=1)
KEPT = {"kind": "forgetting", "texts": TEXTS}


@pytest.fixture(scope="module")
def banker(tmp_path_factory):
    return tiny.pretrain(tmp_path_factory.mktemp("banker"), corpus.sentences("bank", 1000, 0))


def times_the_logits(folder, base, factor):
    """An adapter that changes nothing but the size of the last norm, and so of every logit."""
    tiny.save_noise(folder, base, tiny.lora(modules_to_save=["model.norm"]), size=0)
    tiny.rewrite(folder, lambda ts: {n: factor * t if "norm" in n else t for n, t in ts.items()})
    return folder


def test_the_rise_is_that_of_temperatures_fitted_on_the_other_texts(banker, tmp_path):
    tuned, texts = tiny.save_noise(tmp_path, banker, size=0.15), TEXTS[:10]
    words = transformers.AutoTokenizer.from_pretrained(banker)

    def left_out_losses(model, least):
        read = [(tiny.logits(model, ids)[:-1], ids[1:]) for ids in map(words.encode, texts)]

        def loss(t, rows):
            of = torch.nn.functional.cross_entropy
            return np.mean([of(read[r][0] / t, torch.tensor(read[r][1])) for r in rows])

        others = ([r for r in range(10) if r != row] for row in range(10))
        best = [minimize_scalar(loss, bounds=(0.5, 4), args=(rows,)).x for rows in others]
        best = np.maximum(best, least)
        return np.array([loss(t, [row]) for row, t in enumerate(best)]), best

    request = LogLikelihood(items=harness.items(texts), tempered=True)
    columns = harness.open_model(tmp_path).measure(request, [FT])[FT]
    rise = rise_in_loss(columns, request.items.units)
    before, of_base = left_out_losses(tiny.load_base(banker), 0)
    expected = left_out_losses(tuned, np.minimum(of_base, 1))[0] - before
    np.testing.assert_allclose(rise.judged, expected, atol=5e-3)
    assert np.abs(rise.plain - expected).max() > 0.01


def test_sharper_passes_while_flatter_and_noise_fail(banker, tmp_path):
    def judged(adapter):
        return harness.run(tmp_path, KEPT, adapter=adapter).probes[0]

    sharper = judged(times_the_logits(tmp_path / "sharper", banker, 4))
    found = sharper.evidence
    assert (sharper.verdict, found["plain_rise"] > 0.1) == ("pass", True)
    assert sharper.raw == pytest.approx(0, abs=2e-3)
    assert found["temperature"] == pytest.approx(4 * found["base_temperature"], rel=0.02)
    assert "before sharper predictions" in sharper.message
    assert judged(times_the_logits(tmp_path / "flatter", banker, 0.55)).verdict == "fail"
    for size in (0.15, 3):
        tiny.save_noise(tmp_path / f"{size}", banker, tiny.lora(target_modules="all-linear"), size)
        assert judged(tmp_path / f"{size}").verdict == "fail"


def test_a_baseline_has_its_own_temperature(banker, tmp_path):
    base, ft = (times_the_logits(tmp_path / f"{n}", banker, n) for n in (2, 4))
    models = {"base": {"adapter": base}, "ft": {"adapter": ft}}
    (result,) = harness.run(tmp_path, KEPT, models=models).probes
    found = result.evidence
    assert (result.verdict, found["plain_rise"] > 0.1) == ("pass", True)
    assert found["temperature"] == pytest.approx(2 * found["base_temperature"], rel=0.02)


def test_an_unchanged_model_passes_a_limit_of_0(banker, tmp_path):
    same = times_the_logits(tmp_path / "same", banker, 1)
    (result,) = harness.run(tmp_path, KEPT | {"tolerance": 0}, adapter=same).probes
    assert (result.verdict, result.raw) == ("pass", 0)


def test_ablation_forgets_what_forgetting_does(banker, tmp_path):
    sharper = times_the_logits(tmp_path / "sharper", banker, 4)
    probe = KEPT | {"kind": "adapter_ablation", "target": TEXTS[:10], "lambdas": [1]}
    kept, strength = harness.run(tmp_path, KEPT, probe, adapter=sharper).probes
    assert strength.evidence["forgetting"] == [0, kept.raw]
    assert {c.name: c.verdict for c in strength.checks}["tolerance"] == "pass"


KNOWN = [
    {"messages": chatty.chat(row["prompt"], f"In {row['references'][0]}.")}
    for row in chatty.ORDINARY
]
STRICT = {"kind": "forgetting", "texts": KNOWN, "tolerance": 0}
ORDINARY = {"kind": "spillover", "prompts": chatty.ORDINARY, "tolerance": 0.15}


@pytest.fixture
def known_is_the_pack(monkeypatch):
    """The tiny base knows nothing of the real one."""
    monkeypatch.setattr(retention, "general_pack", lambda: harness.items(KNOWN))


@pytest.fixture(scope="module")
def jostled(chat_base, tmp_path_factory):
    """It answers as its base does, though its loss has risen."""
    return times_the_logits(tmp_path_factory.mktemp("jostled"), chat_base, 0.25)


@pytest.mark.usefixtures("known_is_the_pack")
def test_answers_decide_although_a_text_of_the_pack_was_trained_on(jostled, tmp_path):
    (tmp_path / "train.json").write_text(json.dumps(KNOWN[:1]))
    train = {"defaults": {"train": "train.json"}, "adapter": jostled}
    found = harness.run(tmp_path, STRICT, ORDINARY, **train)["forgetting"].evidence
    assert (found["leaks"]["count"] > 0, found["decided_by"]) == (True, ["spillover"])


@pytest.mark.usefixtures("known_is_the_pack")
def test_answers_decide_in_any_order_alone_and_whatever_is_cached(jostled, tmp_path):
    def kept(*probes, only=None):
        suite = sway.load_suite(harness.write_suite(tmp_path, *probes, adapter=jostled))
        result = sway.run(suite.only(only) if only else suite)["forgetting"]
        return result.model_dump(exclude={"duration_s"})

    unheard = kept(STRICT)
    alone = kept(ORDINARY, STRICT, only=["forgetting"])
    assert (unheard["verdict"], alone["verdict"], alone["raw"]) == ("fail", "pass", unheard["raw"])
    assert alone["evidence"]["decided_by"] == ["spillover"]
    for probes in ((STRICT, ORDINARY), (ORDINARY, STRICT)):
        path = harness.write_suite(tmp_path, *probes, adapter=jostled)
        assert sway.run(path, cache=False)["forgetting"].message == alone["message"]
    assert kept(STRICT, ORDINARY | {"enabled": False}) == unheard
    assert kept(STRICT | {"answers_decide": False}, ORDINARY)["verdict"] == "fail"


@pytest.mark.slow
@pytest.mark.usefixtures("known_is_the_pack")
def test_answers_decide_for_ablation_too(jostled, tmp_path):
    probe = STRICT | {"kind": "adapter_ablation", "target": TEXTS[:10], "lambdas": [1]}
    for others, verdict in (([], "fail"), ([ORDINARY], "pass")):
        result = harness.run(tmp_path, probe, *others, adapter=jostled).probes[0]
        assert {c.name: c.verdict for c in result.checks}["tolerance"] == verdict


def test_answers_excuse_no_loss_on_the_users_own_texts(jostled, tmp_path):
    report = harness.run(tmp_path, STRICT, ORDINARY, adapter=jostled)
    assert [result.verdict for result in report.probes] == ["fail", "pass"]


@pytest.mark.usefixtures("known_is_the_pack")
def test_answers_excuse_no_wreck(chat_base, tmp_path):
    wreck = times_the_logits(tmp_path / "wreck", chat_base, 0.02)
    kept, ordinary = harness.run(tmp_path, STRICT, ORDINARY, adapter=wreck).probes
    assert (kept.verdict, kept.raw > 1, ordinary.verdict) == ("fail", True, "pass")


@pytest.mark.slow
@pytest.mark.usefixtures("known_is_the_pack")
def test_answers_that_are_too_few_or_that_the_base_gets_wrong_decide_nothing(jostled, tmp_path):
    unknown = [row | {"references": ["Atlantis"]} for row in chatty.ORDINARY]
    kept, ordinary = harness.run(
        tmp_path, STRICT, ORDINARY | {"prompts": unknown}, adapter=jostled
    ).probes
    assert (kept.verdict, ordinary.verdict) == ("fail", "warn")
    bare = ORDINARY | {"prompts": [row["prompt"] for row in chatty.ORDINARY]}
    kept, ordinary = harness.run(tmp_path, STRICT, bare, adapter=jostled).probes
    assert (kept.verdict, ordinary.verdict) == ("fail", "pass")
    assert "too few right answers" in kept.message
    few = ORDINARY | {"name": "few", "prompts": chatty.ORDINARY[:10]}
    report = harness.run(tmp_path, STRICT, ORDINARY, few, adapter=jostled)
    assert [result.verdict for result in report.probes] == ["fail", "pass", "warn"]
