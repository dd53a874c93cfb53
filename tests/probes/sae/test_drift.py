"""The `dictionary_drift` probe on its three inputs, its trainer, and what it prints."""

import re
from decimal import Decimal
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sway.errors import InputError
from sway.models.sae.training import Schedule, save_topk, train, untrained
from sway.probes.sae.drift import wording
from sway.probes.sae.drift.cells import Chains, Step, cells
from sway.probes.sae.drift.training import Arms, held_out_nmse
from sway.results.text import percent_range
from sway.stats.arrays import generator

from helpers import harness, sae_kit, tiny

KIND = {"kind": "dictionary_drift"}
HIGH, LOW = [0.20, 0.21, 0.22, 0.215], [0.10, 0.11, 0.105]


def rows(real, null, step=1, **more):
    return [
        {"chain": chain, "seed": seed, "step": step, "dec_cos": 1 - drift, **more}
        for chain, drifts in {"real": real, "null": null}.items()
        for seed, drift in enumerate(drifts)
    ]


def judge(folder, table):
    return harness.run(folder, {**KIND, "table": table}).probes[0]


def test_a_tables_cells_match_their_definitions(tmp_path):
    table = rows(HIGH, LOW, layer=3) + rows(HIGH, [0.18, 0.17], 2, layer=3)
    table += rows(HIGH[:3], LOW, layer=12) + rows([0, 0], [0, 0], 0, layer=3)
    lines = [",".join(map(str, row.values())) for row in table]
    header = "chain,seed,step,dec_cos,layer"
    (tmp_path / "t.csv").write_text("\n".join([header, *lines, "cold,,1,n/a,3"]))
    report = harness.run(tmp_path, {**KIND, "table": "t.csv"})
    assert any('the chain "cold" are ignored' in note for note in report.notes)
    (result,) = report.probes
    first, second, other = result.evidence["cells"]
    assert [(c["layer"], c["step"]) for c in (first, second, other)] == [(3, 1), (3, 2), (12, 1)]
    welch = stats.ttest_ind(HIGH, LOW, equal_var=False, alternative="greater")
    expected = {
        "real_mean": 0.21125,
        "null_mean": 0.105,
        "null_share": 0.105 / 0.21125,
        "residual_mean": 0.10625,
        "gap_ratio": 0.10625 / 0.02,
        "p_value": welch.pvalue,
        "n_real": 4,
        "n_null": 3,
    }
    assert {name: first[name] for name in expected} == pytest.approx(expected)
    assert first["residual_range"] == pytest.approx([0.09, 0.12])
    assert result.raw == pytest.approx(1 - 0.175 / 0.21125)
    assert result.p_value == second["p_value"]
    assert "49–83% of the drift (3–4 real and 2–3 null chains)" in result.message


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (rows(HIGH, LOW), "pass"),
        (rows(HIGH, LOW) + rows(LOW, LOW, 2) + rows(HIGH, LOW, 3), "pass"),
        (rows(LOW, LOW) + rows(HIGH, LOW, 2), "fail"),
        (rows(HIGH, LOW) + rows(LOW, LOW, 2), "fail"),
        (rows(HIGH, LOW, layer="a") + rows(LOW, LOW, layer="b"), "fail"),
        (rows(LOW, HIGH), "fail"),
        (rows(HIGH * 5, [*LOW * 5, 0.20]), "fail"),
        (rows([0, 0], [0, 0]), "fail"),
        (rows([0.2, 0.3], [0.1, 0.19]), "warn"),
        (rows([0.2, 0.2], [0.1, 0.1]), "warn"),
        (rows([0.98, 0.99, 1.01], LOW, 500), "warn"),
        (rows(HIGH, LOW) + rows([0.98, 0.99, 1.01], LOW, 2), "pass"),
        (rows(HIGH, LOW[:1]), "skip"),
        (rows(HIGH, LOW, layer=0) + rows(HIGH, [], layer=1), "skip"),
    ],
)
def test_verdicts(tmp_path, table, verdict):
    assert judge(tmp_path, table).verdict == verdict


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"seed": 1}, "already at"),
        ({"dec_cos": 85}, "Give a cosine"),
        ({"dec_cos": ""}, 'no "dec_cos"'),
        ({"chain": ""}, "null as text"),
        ({"step": 0}, "must be 1"),
        ({"layer": 2}, 'no "layer"'),
    ],
)
def test_bad_rows_are_refused(tmp_path, change, said):
    first, *rest = rows(HIGH, LOW)
    with pytest.raises(InputError, match=said):
        judge(tmp_path, [first | change, *rest])


DRIFTS = st.lists(st.floats(0, 2) | st.floats(0.1, 0.10001), min_size=2, max_size=4)


@given(DRIFTS, DRIFTS)
def test_printed_ranges_hold_the_truth_and_overlap_when_it_does(real, null):
    step = Step(*({str(seed): v for seed, v in enumerate(arm)} for arm in (real, null)))
    (cell,) = cells(Chains({(None, 1): step}), print)
    (a, b), (c, d) = (map(float, text.split(" to ")) for text in wording.ranges(cell))
    assert a <= min(real) <= max(real) <= b
    assert c <= min(null) <= max(null) <= d
    apart = min(real) > max(null) or min(null) > max(real)
    assert (a > d or c > b) == cell.disjoint == apart


@given(st.lists(st.floats(0, 5), min_size=1, max_size=4))
def test_a_printed_band_holds_every_share(shares):
    printed = [
        Decimal(n)
        for n in re.findall(r"[\d.]+(?:e-\d+)?", percent_range((min(shares), max(shares))))
    ]
    shares = [Decimal(repr(share)) for share in shares]
    assert printed[0] / 100 <= min(shares) <= max(shares) <= printed[-1] / 100
    assert printed[-1] - printed[0] <= 100 * (max(shares) - min(shares)) + 2
    assert percent_range((0.858, 0.932)) == "85–94%"
    assert percent_range((0.00312, 0.00871)) == "0.31–0.88%"


def mixture(directions, rng, tokens=2000):
    active = rng.random((tokens, len(directions))).argsort(1) < 2
    x = active * rng.uniform(1, 2, active.shape) @ directions
    return (20 * (x + rng.normal(0, 0.02, x.shape)) + 50).astype(np.float32)


@pytest.fixture(scope="module")
def toy():
    rng, every = np.random.default_rng(0), np.arange(2000)
    truth = np.linalg.qr(rng.standard_normal((16, 16)))[0][:12]
    x, moved = (
        mixture(directions, np.random.default_rng(1))
        for directions in (truth, truth + rng.normal(0, 0.1, truth.shape))
    )
    blank = untrained(x, every, 16, 2, rng)
    schedule = partial(Schedule, batch_size=64, learning_rate=0.02)
    return x, moved, blank, train(blank, x, every, schedule(updates=300), rng), schedule


def test_the_trainer_learns_and_nests(toy):
    x, _, blank, start, schedule = toy
    every = np.arange(len(x))
    assert held_out_nmse(start, x, every) < 0.4 * held_out_nmse(blank, x, every)
    np.testing.assert_allclose(start.w_dec.norm(dim=1), 1, atol=1e-5)
    nested = train(blank, x, every, schedule(updates=300, blocks=[4, 16]), generator(0))

    def first_block_error(sae):
        latents = sae.encode(torch.tensor(x)) * (torch.arange(16) < 4)
        return (sae.decode(latents, torch.tensor(x)) - torch.tensor(x)).square().sum()

    assert first_block_error(nested) < first_block_error(start)


def test_planted_drift_passes_and_two_null_arms_do_not(toy, tmp_path):
    x, moved, _, start, schedule = toy
    save_topk(start, tmp_path / "start")

    def chains(name, activations, seed):
        units = np.split(np.arange(len(x)), 100)
        arms = Arms(start, 4, schedule(updates=30), units, partial(generator, seed))
        for step in (1, 2):
            arms.retrain("real", step, activations, lambda: None)
            for index, sae in enumerate(arms.latest["real"]):
                save_topk(sae, tmp_path / f"{name}{index}{step}")
        return [["start", f"{name}{index}1", f"{name}{index}2"] for index in range(4)]

    null = chains("null", x, 0)
    planted, unplanted = (
        harness.run(tmp_path, {**KIND, "real_chains": real, "null_chains": null}).probes[0]
        for real in (chains("real", moved, 0), chains("other", x, 1))
    )
    assert (planted.verdict, unplanted.verdict) == ("pass", "fail")
    assert planted.evidence["cells"][-1]["direction"]["separated"]
    assert not unplanted.evidence["cells"][-1]["direction"]["separated"]


def test_checkpoint_cosines_and_refusals(tmp_path):
    angles = {"start": 0, "r0": 0.5, "r1": 0.6, "n0": -0.1, "n1": -0.2}
    for name, angle in angles.items():
        w_dec = np.outer([1, 3], [np.cos(angle), np.sin(angle)])
        sae_kit.save_saelens(tmp_path / name, sae_kit.random_tensors(2, 2) | {"W_dec": w_dec})
    sae_kit.save_saelens(tmp_path / "wide", sae_kit.random_tensors(2, 4))
    real, null = ([["start", f"{arm}{seed}"] for seed in (0, 1)] for arm in "rn")
    probe = {**KIND, "real_chains": real, "null_chains": null}
    (cell,) = harness.run(tmp_path, probe).probes[0].evidence["cells"]
    assert cell["real_range"] == pytest.approx(1 - np.cos([0.5, 0.6]), abs=1e-6)
    alike = {"within_real": np.cos(0.1), "within_null": np.cos(0.1), "across": np.cos(0.7)}
    assert cell["direction"] == pytest.approx(alike | {"separated": True})
    for chains, said in [([real[0]] * 2, "two real chains"), ([["start", "wide"]], "4 latents")]:
        with pytest.raises(InputError, match=said):
            harness.run(tmp_path, probe | {"real_chains": chains})


def test_saes_that_were_trained_apart_do_not_pass(tmp_path):
    start = sae_kit.random_tensors()
    sae_kit.save_saelens(tmp_path / "start", start)
    for seed in (1, 2, 3):
        other = sae_kit.random_tensors(seed=seed)
        sae_kit.save_saelens(tmp_path / f"r{seed}", other)
        nudged = start["W_dec"] + 0.1 * other["W_dec"]
        sae_kit.save_saelens(tmp_path / f"n{seed}", start | {"W_dec": nudged})
    real, null = ([["start", f"{arm}{seed}"] for seed in (1, 2, 3)] for arm in "rn")
    (result,) = harness.run(tmp_path, {**KIND, "real_chains": real, "null_chains": null}).probes
    assert result.verdict == "warn"
    assert "warm-start each SAE" in result.message


LIVE = {
    **KIND,
    "texts": tiny.COOKING,
    "hook": "blocks.1.hook_resid_post",
    "num_latents": 32,
    "k": 4,
    "steps": 1,
    "initial_updates": 300,
    "updates": 30,
    "batch_size": 64,
    "learning_rate": 0.01,
}


def test_a_trained_adapter_passes_by_a_paired_test(tmp_path, trained):
    (result,) = harness.run(tmp_path, LIVE, adapter=trained).probes
    assert result.verdict == "pass"
    (cell,) = result.evidence["cells"]
    real, null = (list(cell[arm].values()) for arm in ("real", "null"))
    assert result.p_value == pytest.approx(stats.ttest_rel(real, null, alternative="greater")[1])
    assert all(0 < result.evidence["fidelity"][name] < 1 for name in ("nmse", "loss_recovered"))


def test_the_arms_differ_only_in_whose_activations_they_see(tmp_path, base, noise):
    tiny.save_noise(tmp_path / "zero", base, size=0)
    probe = {name: value for name, value in LIVE.items() if name != "steps"}
    probe |= {"seeds": 2, "initial_updates": 5, "updates": 5, "blocks": [8, 32]}
    probe |= {"hook": ["blocks.0.hook_resid_pre", "layers.1"], "checkpoints": [base, "zero", noise]}
    (result,) = harness.run(tmp_path, probe, models={"base": {"base": base}}).probes
    assert result.verdict == "fail"
    found = result.evidence["cells"]
    assert [cell["real"] == cell["null"] for cell in found] == [True] * 5 + [False]
    assert all(cell["real"]["0"] != cell["real"]["1"] for cell in found)
