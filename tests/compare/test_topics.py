"""One topic that got worse between two runs, two recipes, or a model and its repair."""

import numpy as np
from scipy.stats import binom

from sway.compare.recipes import compare_recipes
from sway.compare.reports import compare
from sway.probes.accuracy import regression
from sway.repair import verdict
from sway.results.report import ItemValue

from helpers import reports


def result(values, size=20, name="accurate", **fields):
    items = [ItemValue(id=str(n), topic=f"t{n // size}", value=v) for n, v in enumerate(values)]
    usual = {"kind": "task_accuracy", "statistic": "accuracy", "better": "higher"}
    usual |= {"raw": np.mean(values), "items": items, "min_effect": 0.01}
    return reports.result(name, **usual | fields)


def worse(comparison):
    return [topic.topic for probe in comparison.probes for topic in probe.worse_topics]


def test_equal_models_seldom_regress_on_many_topics_of_several_probes():
    rng, nights = np.random.default_rng(0), 40

    def night():
        return reports.report(
            *(result(rng.random(500) < 0.5, 10, name, alpha=0.1) for name in ("a", "b", "c"))
        )

    alarms = sum(bool(worse(compare(night(), night()))) for _ in range(nights))
    assert alarms <= binom.isf(0.01, nights, 0.05)


def test_a_clear_rise_in_loss_counts_only_beyond_the_probes_tolerance():
    rng = np.random.default_rng(0)
    before = rng.normal(0, 0.02, 100)
    after = before + rng.normal(np.repeat([0.06, -0.06, 0, 0, 0], 20), 0.01)

    def found(**fields):
        runs = (reports.report(result(values, **fields)) for values in (before, after))
        return worse(compare(*runs))

    assert found(better="lower", topic_tolerance=0.03) == ["t0"]
    assert found(better="higher", topic_tolerance=0.03) == ["t1"]
    assert found(better="lower", topic_tolerance=0.1) == found(better=None) == []


def test_a_regressor_is_compared_by_its_ranks_whatever_its_scale():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=400)
    sound = labels + rng.normal(0, 0.3, 400)

    def run(predicted):
        evidence = {"predictions": predicted.tolist(), "labels": labels.tolist()}
        raw = regression.spearman(predicted, labels)
        fields = {"raw": raw, "statistic": regression.STATISTIC, "evidence": evidence}
        return reports.report(result(-np.abs(predicted - labels), 40, **fields))

    assert worse(compare(run(sound), run(10 * sound + 3))) == []
    assert worse(compare(run(sound), run(np.r_[-sound[:40], sound[40:]]))) == ["t0"]


def test_a_recipe_is_worse_on_a_topic_only_if_its_seeds_agree():
    rng = np.random.default_rng(0)

    def recipe(*first_topic):
        rates = (np.repeat([own, 0.9, 0.9, 0.9], 100) for own in first_topic)
        return [reports.report(result(rng.random(400) < own, 100)) for own in rates]

    sound, names = recipe(0.9, 0.9, 0.9, 0.9), ("a", "b")
    assert worse(compare_recipes(sound, recipe(0.3, 0.3, 0.3, 0.3), names)) == ["t0"]
    assert worse(compare_recipes(sound, recipe(0.9, 0.9, 0.1, 0.1), names)) == []


def test_a_repair_must_not_lose_a_topic():
    before = np.repeat([1.0, 0, 1, 1], 20)

    def topics(after):
        original, repaired = (
            reports.report(result(values), result(np.zeros(80), name="kept", kind="spillover"))
            for values in (before, after)
        )
        (found,) = (c for c in verdict.checks(original, repaired, 0.05) if c.name == "topics")
        return found.verdict

    assert (topics(before), topics(np.repeat([0.0, 1, 1, 1], 20))) == ("pass", "fail")
