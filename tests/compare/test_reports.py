import json
import shutil
from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from sway.compare.pairing import pair
from sway.compare.reports import compare
from sway.results.report import ItemValue
from sway.stats.paired import paired_permutation_p

from helpers import harness, tiny

PROBES = [
    {"kind": "delta_kl", "prompts": tiny.TEXTS},
    {"kind": "cluster_kl", "prompts": tiny.PROMPTS},
    {"kind": "target_lift", "target": tiny.COOKING[:40]},
    {"kind": "forgetting", "texts": tiny.OTHER[:40]},
    {"kind": "leakage", "train": tiny.COOKING[40:70], "heldout": tiny.TEXTS},
]


@pytest.fixture(scope="module")
def nights(trained, tmp_path_factory):
    """Reports of the trained adapter, and of the same at a quarter of its strength."""
    folder = tmp_path_factory.mktemp("nights")
    weak = shutil.copytree(trained, folder / "weak")
    tiny.reconfigure(weak, lora_alpha=2)
    return [harness.run(folder, *PROBES, adapter=adapter) for adapter in (trained, weak)]


def run(folder, before, after, *flags):
    before.save(folder / "a.json")
    after.save(folder / "b.json")
    return harness.cli("compare", folder / "a.json", folder / "b.json", *flags)


def made(template, *columns, groups=None, **fields):
    """A report whose probes are means, of these per-item values."""
    probes = [
        template["target_lift"].model_copy(
            update={
                "name": f"p{number}",
                "raw": float(np.mean(values)),
                "items": [
                    ItemValue(id=str(i), value=v, group=groups and groups[i])
                    for i, v in enumerate(values)
                ],
                **fields,
            }
        )
        for number, values in enumerate(columns)
    ]
    return template.model_copy(update={"probes": probes})


def test_a_weaker_adapter_regresses_where_it_is_worse_and_identical_runs_never_do(nights, tmp_path):
    good, weak = nights
    assert run(tmp_path, good, weak).exit_code == 0
    result = run(tmp_path, good, weak, "--fail-on-regression", "--json", tmp_path / "c.json")
    found = {p["name"]: p for p in json.loads((tmp_path / "c.json").read_text())["probes"]}
    assert (result.exit_code, "WORSE  target_lift" in result.stdout) == (1, True)
    assert (found["target_lift"]["status"], found["forgetting"]["status"]) == (
        "regression",
        "improvement",
    )
    assert all(probe["p_value"] is not None for probe in found.values())
    drops = [
        a.value - b.value
        for a, b in zip(good["target_lift"].items, weak["target_lift"].items, strict=True)
    ]
    assert tiny.COOKING[np.argmax(drops)].startswith(
        found["target_lift"]["moved_most"][0]["text"][:40]
    )
    for report in nights:
        assert {probe.status for probe in compare(report, report).probes} == {"unchanged"}


def test_statistics_that_are_not_means_are_recomputed(nights):
    for name in ("cluster_kl", "leakage"):
        before, after = (report[name] for report in nights)
        paired = pair(before, after)
        assert paired.statistic is not None
        assert (paired.value(paired.before), paired.value(paired.after)) == pytest.approx(
            (before.raw, after.raw)
        )


@pytest.mark.parametrize("statistic", [None, np.median])
def test_the_swap_test_matches_scipys_exact_one(statistic):
    rng = np.random.default_rng(0)
    one = rng.normal(size=12)
    other = one + rng.normal(1, 0.8, 12)
    of = statistic or np.mean
    exact = stats.permutation_test(
        (one, other), lambda a, b: of(b) - of(a), permutation_type="samples"
    )
    found = paired_permutation_p(one, other, np.arange(12), rng, 0.001, statistic)
    assert found == pytest.approx(exact.pvalue, rel=0.4)


@pytest.mark.parametrize("inflation", [1, 2])
def test_inflation_widens_the_swap_test_as_a_larger_variance_would(inflation):
    rng = np.random.default_rng(0)
    change = stats.zscore(rng.normal(size=400)) + 0.12
    z = change.sum() / np.linalg.norm(change)
    found = paired_permutation_p(
        np.zeros(400), change, np.arange(400), rng, 0.001, inflation=inflation
    )
    assert found == pytest.approx(2 * stats.norm.sf(z / inflation**0.5), rel=0.4)


def test_the_false_alarm_rate_across_probes_and_groups_is_held_at_alpha(nights):
    """Three probes, ten groups of three items that move together, and no true change."""
    rng, groups = np.random.default_rng(0), [str(i // 3) for i in range(30)]
    difficulty = rng.lognormal(size=(3, 30))

    def night():
        values = difficulty + np.repeat(rng.exponential(size=(3, 10)), 3, axis=1)
        return made(nights[0], *values, groups=groups, alpha=0.05, min_effect=0)

    alarms = [
        any(p.status != "unchanged" for p in compare(night(), night()).probes) for _ in range(1000)
    ]
    assert sum(alarms) > 10
    assert stats.binomtest(sum(alarms), 1000, 0.05, "greater").pvalue > 0.01


VALUES = np.linspace(0, 1, 30)
WOBBLE = np.tile([0.1, -0.1], 15)


@pytest.mark.parametrize(
    ("values", "fields", "status"),
    [
        (VALUES - 0.1, {}, "regression"),
        (VALUES + 0.1, {}, "improvement"),
        (VALUES + 0.1, {"better": "lower"}, "regression"),
        (VALUES - 0.1, {"better": None}, "changed"),
        (VALUES - 0.1, {"min_effect": 0.2}, "unchanged"),
        (VALUES - 0.1, {"min_effect": 0.2, "verdict": "fail"}, "regression"),
        (VALUES + WOBBLE, {"verdict": "fail"}, "unchanged"),
        (VALUES + 1e-7, {"verdict": "fail", "min_effect": 0}, "unchanged"),
        (VALUES, {"verdict": "warn", "items": []}, "regression"),
        (VALUES, {"items": []}, "untested"),
        (VALUES - 0.1, {"raw": 7.0}, "untested"),
        (VALUES, {"verdict": "error", "items": [], "raw": None}, "regression"),
    ],
)
def test_what_counts_as_a_regression(nights, values, fields, status):
    (probe,) = compare(made(nights[0], VALUES), made(nights[0], values, **fields)).probes
    assert probe.status == status
    assert ("verdict" in fields) == ("went from pass" in probe.message or "error" in probe.message)


@pytest.mark.parametrize(("groups", "status"), [(9, "untested"), (15, "regression")])
def test_too_few_groups_for_holms_method_is_not_called_no_change(nights, groups, status):
    names = [str(i % groups) for i in range(30)]
    before, after = (
        made(nights[0], VALUES + shift, VALUES, VALUES, groups=names) for shift in (0, -5)
    )
    probe = compare(before, after).probes[0]
    assert probe.status == status
    assert (probe.message == "too little data: 9 groups, and a test needs 10") == (groups == 9)


def test_copies_of_an_item_are_swapped_together_whatever_their_groups(nights):
    before, after = (made(nights[0], VALUES, groups=list(map(str, range(30)))) for _ in range(2))
    for item in (*before.probes[0].items, *after.probes[0].items):
        item.content = str(int(item.id) % 3)
    assert pair(before.probes[0], after.probes[0]).units.tolist() == [0, 1, 2] * 10


def test_a_flipped_verdict_is_shown_with_its_items(nights, tmp_path):
    before, after = made(nights[0], VALUES), made(nights[0], VALUES + WOBBLE, verdict="fail")
    for item in (*before.probes[0].items, *after.probes[0].items):
        item.id, item.content, item.text = f"row{item.id}", item.id, "Below is an instruction"
    result = run(tmp_path, before, after, "--fail-on-regression")
    assert (result.exit_code, result.stdout.count(": Below is an instruction")) == (0, 5)
    assert "FLIP   p0" in result.stdout
    assert 'No longer passing, with no significant change: "p0".' in result.stdout


def test_a_comparison_that_may_not_be_the_one_meant_says_so(nights):
    good, weak = nights
    edited = weak.model_copy(deep=True)
    edited.provenance.suite_hash = good.provenance.suite_hash
    assert compare(good, edited).notes == []
    edited.created_at = good.created_at - timedelta(days=1)
    edited.provenance.suite_hash = "another"
    edited.provenance.adapter_hash = good.provenance.adapter_hash
    assert "later run" not in " ".join(compare(good, edited).notes)  # as in a sweep
    edited.provenance.ft = good.provenance.ft
    notes = " ".join(compare(good, edited).notes)
    for said in ("The suites differ", "the same fine-tune", "The baseline is the later run"):
        assert said in notes


def test_a_missing_probe_regresses_and_a_new_or_still_broken_one_does_not(nights):
    two, one = made(nights[0], VALUES, VALUES), made(nights[0], VALUES)
    assert (compare(two, one).regressed, compare(one, two).regressed) == (True, False)
    broken = made(nights[0], VALUES, verdict="error", items=[], raw=None)
    assert not compare(broken, broken).regressed


def test_items_pair_by_id_or_content_and_differences_are_named(trained, noise, nights, tmp_path):
    rows = [{"id": f"row{i}", "text": text} for i, text in enumerate(tiny.COOKING[:40])][::-1]
    rows[0]["text"] = "Something else."
    renamed = harness.run(tmp_path, {"kind": "target_lift", "target": rows}, adapter=trained)
    renamed.probes[0].probe_version = 99
    found = compare(nights[0], renamed)
    assert (found.probes[2].status, found.probes[2].num_paired) == ("unchanged", 39)
    for said in (
        "The items differ in target_lift.target",
        "39 items are shared",
        "to 99",
    ):
        assert said in " ".join(found.notes)
    assert (
        "The bases differ"
        in compare(nights[0], harness.run(tmp_path, PROBES[2], adapter=noise)).notes[0]
    )

    strangers = harness.run(
        tmp_path, {"kind": "target_lift", "target": tiny.OTHER}, adapter=trained
    )
    result = run(tmp_path, nights[0], strangers)
    assert (result.exit_code, "share no item" in result.stderr) == (2, True)
    assert (
        "not a sway report"
        in harness.cli("compare", tmp_path / "a.json", tmp_path / "suite.yaml").stderr
    )
