"""Stats files as an engine leaves them, and the atlas as its dashboard reads it."""

import json

import numpy as np
import pytest
from probes.routing.test_from_stats import LABELS, PLANTED, atlas, simulated
from scipy.stats import entropy

from sway.errors import InputError

from helpers import harness
from helpers.tiny_moe import simulate, write_stats


def separate(seed=0, **how):
    return simulate(np.random.default_rng(seed), LABELS, 200, **how)


def totals(counts, resets):
    order = np.argsort(resets, kind="stable")
    summed = counts.copy()
    for part in np.split(order, np.flatnonzero(np.diff(resets[order])) + 1):
        summed[part] = counts[part].cumsum(0)
    return summed


NEVER = np.zeros(len(LABELS), int)
ONE_TOPIC = np.where(LABELS == 1, -1, np.arange(len(LABELS)))


@pytest.mark.parametrize("resets", [NEVER, LABELS, ONE_TOPIC], ids=["never", "by topic", "partly"])
def test_running_totals_are_refused_and_can_be_differenced(tmp_path, resets):
    counts = separate()
    plain, _ = atlas(tmp_path, write_stats(tmp_path / "plain", counts, LABELS))
    folder = write_stats(tmp_path / "summed", totals(counts, resets), LABELS)
    with pytest.raises(InputError, match=r'running totals.*"cumulative: true"'):
        atlas(tmp_path, folder)
    found, _ = atlas(tmp_path, folder, cumulative=True)
    assert (found.verdict, found.evidence) == ("fail", plain.evidence)
    assert atlas(tmp_path, folder, cumulative=False)[0].evidence != plain.evidence


@pytest.mark.parametrize("tokens", [200, 5000])
@pytest.mark.parametrize("each", [2, 4, 12])
def test_a_counter_that_is_reset_after_every_second_run(tmp_path, tokens, each):
    labels = np.arange(24) // each
    counts = simulate(np.random.default_rng(0), labels, tokens)
    folder = write_stats(tmp_path / "summed", totals(counts, np.arange(24) // 2), labels)
    with pytest.raises(InputError, match="running totals"):
        atlas(tmp_path, folder)
    plain, _ = atlas(tmp_path, write_stats(tmp_path / "plain", counts, labels))
    assert atlas(tmp_path, folder, cumulative=True)[0].evidence == plain.evidence


def test_totals_in_any_order_and_with_a_history(tmp_path):
    counts, order = separate(planted=PLANTED), np.random.default_rng(0).permutation(len(LABELS))
    summed = np.empty_like(counts)
    summed[order] = counts[order].cumsum(0) + 50 * counts[0]
    found, notes = atlas(tmp_path, write_stats(tmp_path / "s", summed, LABELS), cumulative=True)
    assert f"earlier runs too (topic{LABELS[order[0]]}_{order[0]}.txt)" in notes
    assert (found.verdict, found.evidence["num_runs"]) == ("pass", len(LABELS) - 1)


@pytest.mark.parametrize("seed", range(5))
def test_separate_runs_of_any_lengths_are_not_taken_for_totals(tmp_path, seed):
    rng = np.random.default_rng(seed)
    counts = simulate(rng, LABELS, rng.integers(20, 600, len(LABELS)), experts=16)
    folder = write_stats(tmp_path / "stats", counts, LABELS, experts=16)
    harness.sway.load_suite(
        harness.write_suite(tmp_path, {"kind": "routing_affinity", "stats": folder})
    )
    with pytest.raises(InputError, match="no running totals"):
        atlas(tmp_path, simulated(tmp_path / "even"), cumulative=True)


@pytest.mark.parametrize(("usual", "odd"), [("-2 1 77", "-2 1 78"), ("-1 2 32", "-1 2 64")])
def test_runs_of_two_models_are_refused(tmp_path, usual, odd):
    folder = simulated(tmp_path)
    for index, path in enumerate(sorted(folder.iterdir())):
        path.write_text(f"{usual if index else odd}\n{path.read_text()}")
    with pytest.raises(InputError, match=f'different.*"{odd}" in topic0_0.txt'):
        atlas(tmp_path, folder)


def test_usage_files_are_read_as_text_ones_are(tmp_path):
    folder = simulated(tmp_path, planted=PLANTED)
    expected = atlas(tmp_path, folder)[0]
    for path in list(folder.iterdir()):
        path.rename(path.with_suffix(".coli_usage"))
    found = atlas(tmp_path, folder)[0]
    assert found.evidence == expected.evidence
    draws = np.array(found.null.draws)
    assert found.z_score == pytest.approx((found.null.observed - draws.mean()) / draws.std(ddof=1))


def test_the_atlas_is_shown_and_keyed_for_the_dashboard(tmp_path):
    folder = simulated(tmp_path, planted=PLANTED, lift=5)
    shown = harness.cli("probe", "routing_affinity", "--stats", folder, "--out", tmp_path).output
    for text in (shown, (tmp_path / "report.md").read_text().replace("<!-- -->", "")):
        assert "Specialisation by depth" in text
        owned = text.partition("Experts that each topic owns")[2].splitlines()
        for column, topic in PLANTED:
            line = next(line for line in owned if f"topic{topic}" in line)
            assert f"{column // 32}:{column % 32}" in line
    listed, keyed = (
        json.loads((tmp_path / "routing_affinity" / name).read_text())["experts"]
        for name in ("experts.json", "dashboard/experts.json")
    )
    assert {entry["label"].partition(":")[0] for entry in keyed.values()} == {
        "specialist",
        "generalist",
    }
    for expert in listed:
        entry = keyed.pop(f"{expert['layer']}:{expert['expert']}")
        assert entry["top"] == expert["top_topic"]
        assert entry["entropy"] == pytest.approx(
            entropy(list(expert["p"].values()), base=2), abs=0.005
        )
        assert sum(entry["affinity"].values()) == pytest.approx(1, abs=1e-3)
    assert not keyed
