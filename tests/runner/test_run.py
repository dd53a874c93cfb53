import json
from importlib.metadata import EntryPoint
from typing import ClassVar, Literal

import jsonschema
import numpy as np
import pytest

import sway
from sway.models.scheduler import Scheduler
from sway.probes import kit
from sway.runner.subset import null_subset
from sway.suite import registry

from helpers import harness, tiny

MOVED = {"kind": "delta_kl", "prompts": tiny.PROMPTS}
AIMED = {"kind": "cluster_kl", "prompts": tiny.PROMPTS}


class Coin(kit.Probe):
    """A third party's probe, which needs no language model."""

    category: ClassVar = "structure"
    kind: Literal["coin"] = "coin"
    heads: int

    def assess(self, context):
        share = self.heads / 100 if self.heads >= 0 else 1 / 0
        fair = kit.BeatsCostlyNull(
            name="fair",
            claim="lands heads",
            against="a fair coin",
            method="fair_coin",
            observed=share,
            draw=lambda rng: rng.binomial(100, 0.5) / 100,
            scale=kit.share_of(100),
        )
        return kit.Finding(
            raw=share, criteria=[fair], evidence=kit.Evidence(), artifacts={"a": b"1"}
        )


@pytest.fixture
def plugin(monkeypatch):
    entries = {
        "coin": [EntryPoint("coin", f"{__name__}:Coin", registry.GROUP)],
        "broken": [EntryPoint("broken", "no_such_module:X", registry.GROUP)],
    }
    installed = registry._entry_points()
    monkeypatch.setattr(registry, "_entry_points", lambda: installed | entries)


@pytest.mark.usefixtures("plugin")
def test_a_plugin_is_judged_like_a_built_in_and_its_error_stops_nothing(tmp_path):
    coins = {"error": -1, "pass": 95, "fail": 50}
    suite = harness.write_suite(
        tmp_path, *({"kind": "coin", "name": name, "heads": n} for name, n in coins.items())
    )
    assert harness.cli("gate", suite, "--out", tmp_path / "out").exit_code == 3
    report = sway.Report.load(tmp_path / "out" / "report.json")
    assert [result.verdict for result in report.probes] == list(coins)
    assert report["pass"].message == "lands heads more than a fair coin"
    assert (report.verdict, report.score.overall) == ("error", pytest.approx(1 / 3))
    assert (tmp_path / "out" / "pass" / "a").read_bytes() == b"1"
    assert "ZeroDivisionError" in harness.cli("run", suite, "--debug").stderr
    assert "failed to import" in " ".join(harness.cli("list-probes").stdout.split())


@pytest.mark.usefixtures("plugin")
def test_the_score_is_weighted_within_and_then_across_categories(noise, tmp_path):
    probes = [
        {"kind": "coin", "name": "won", "heads": 95, "weight": 3},
        {"kind": "coin", "name": "lost", "heads": 50},
        {"kind": "coin", "name": "off", "heads": 50, "enabled": False},
        MOVED,
        {**AIMED, "min_prompts": 99},
    ]
    report = harness.run(tmp_path, *probes, adapter=noise)
    assert report.score.categories == {"structure": 0.75, "adherence": 0}
    assert report.score.overall == pytest.approx(0.75 * 0.2 / 0.5)
    assert 'Not run: "off".' in report.notes
    weights = {"score_weights": {"adherence": 0.6}}
    reweighted = harness.run(tmp_path, *probes, adapter=noise, defaults=weights)
    assert reweighted.score.overall == pytest.approx(0.75 * 0.2 / 0.8)


def test_probes_share_work_and_do_not_affect_each_others_numbers(trained, tmp_path, monkeypatch):
    done, measure = [], Scheduler.measure

    def counted(self, measurement, views):
        done.extend((measurement, view) for view in views)
        return measure(self, measurement, views)

    monkeypatch.setattr(Scheduler, "measure", counted)
    subset = {"kind": "null_adapter", "max_prompts": 20}
    both = harness.run(tmp_path, subset, AIMED, {**MOVED, "divergence": "kl"}, adapter=trained)
    assert len(done) == len(set(done))
    assert len({measurement for measurement, _ in done}) == 3  # all, the subset, and its top-up
    alone = harness.run(tmp_path, subset, {**MOVED, "divergence": "kl"}, adapter=trained)
    assert alone["delta_kl"].null == both["delta_kl"].null


def test_the_subset_is_stratified_keeps_groups_whole_and_tops_up_clusters():
    rows = [{"text": f"t{i}", "topic": "ab"[i < 100], "group": i // 2} for i in range(400)]
    items, even = harness.items(rows), np.ones(400)
    (core,) = null_subset(items, even, None, 64, seed=0)
    assert (len(core), np.sum(core < 100)) == (64, 16)
    assert set(np.bincount(core // 2).tolist()) == {0, 2}
    rare = (np.arange(400) < 10).astype(int)
    same, extra = null_subset(items, even, rare, 64, seed=0)
    assert same.tolist() == core.tolist()
    assert rare[core].sum() + rare[extra].sum() == 8
    assert null_subset(items, even, None, 64, seed=1)[0].tolist() != core.tolist()


def test_a_balanced_subset_keeps_the_core_and_gives_a_typical_statistic():
    items, values = harness.items([f"t{i}" for i in range(400)]), np.arange(400.0)

    def mean(rows):
        return values[rows].mean()

    means = {None: [], mean: []}
    for seed in range(20):
        (core,) = null_subset(items, values, None, 64, seed)
        for balanced_on, found in means.items():
            same, extra = null_subset(items, values, None, 64, seed, 200, balanced_on)
            assert (same.tolist(), len({*same, *extra})) == (core.tolist(), 200)
            found.append(mean(np.append(same, extra)))
    random, balanced = (np.abs(np.array(found) - values.mean()).mean() for found in means.values())
    assert balanced < random / 3


def test_a_subset_that_misses_the_few_items_that_carry_the_effect_gives_way_to_all():
    items, effect = harness.items([f"t{i}" for i in range(400)]), np.full(400, 0.001)
    (core,) = null_subset(items, effect, None, 64, seed=0)
    effect[np.setdiff1d(np.arange(400), core)[:3]] = 0.5
    assert len(null_subset(items, effect, None, 64, seed=0)[0]) == 400


@pytest.mark.parametrize("name", ["suite", "report"])
def test_the_committed_schemas_are_current(name):
    committed = (tiny.ROOT / "schemas" / f"{name}.schema.json").read_text()
    assert harness.cli("schema", name).stdout == committed, "run `make schemas`"


def test_a_report_follows_its_schema_and_reads_back_whole(trained, tmp_path):
    report = harness.run(tmp_path, {"kind": "null_adapter"}, MOVED, AIMED, adapter=trained)
    report.save(tmp_path / "report.json")
    data = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    schema = json.loads((tiny.ROOT / "schemas" / "report.schema.json").read_text())
    jsonschema.validate(data, schema)
    assert sway.Report.load(tmp_path / "report.json") == report
    del data["probes"][1]["evidence"]["per_prompt"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, schema)
