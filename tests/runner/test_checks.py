"""The criteria by which exports, repairs and two runs are judged."""

import numpy as np
import pytest
from scipy.stats import binomtest

from sway.probes.criteria import Bias, Comparison, Differs, Holds, Near, NotClearlyOver
from sway.runner.checks import check
from sway.runner.family import judge_family
from sway.stats.arrays import generator
from sway.stats.paired import PairedDifference


def changes(lost, gained, of):
    gain = np.repeat([-1.0, 1.0, 0.0], [lost, gained, of - lost - gained])
    return PairedDifference(gain, np.arange(of))


def near(low, high, **more):
    fields = {"name": "near", "what": "it", "target": 1, "margin": 0.2, "units": 30} | more
    return Near(value=(low + high) / 2, limits=lambda tail: (low, high), **fields)


def verdict(criterion):
    return check(criterion, 0.01, generator).verdict


@pytest.mark.parametrize(
    ("lost", "of", "expected"),
    [(0, 5, "pass"), (2, 30, "pass"), (5, 30, "warn"), (8, 100, "fail"), (15, 1000, "pass")],
)
def test_not_clearly_worse_fails_only_a_fall_that_is_clear_and_matters(lost, of, expected):
    criterion = Comparison(difference=changes(lost, 0, of), margin=0.02, margin_if_chance=0.1)
    assert verdict(criterion) == expected


def test_near_needs_both_limits_on_one_side():
    limits = [(0.9, 1.1), (0.7, 0.9), (0.5, 0.7), (1.3, 1.4), (0.5, 1.5)]
    assert [verdict(near(*two)) for two in limits] == ["pass", "warn", "fail", "fail", "warn"]
    assert verdict(near(0.9, 1.1, units=6)) == "skip"
    assert verdict(near(0.5, 0.7, or_else=near(0.9, 1.1))) == "pass"
    assert verdict(near(0.5, 0.7, or_else=near(0.7, 0.9))) == "fail"


@pytest.mark.parametrize(
    ("push", "trusted", "expected"),
    [(-0.2, True, "warn"), (-0.05, True, "fail"), (0.2, True, "fail"), (0, False, "warn")],
)
def test_a_bias_warns_only_where_it_could_decide(push, trusted, expected):
    bias = Bias(name="bias", push=push, trusted=trusted, said="")
    assert verdict(near(0.6, 0.7, bias=bias)) == expected


@pytest.mark.parametrize(
    ("count", "of", "expected"),
    [(0, 0, "pass"), (2, 3, "pass"), (20, 100, "pass"), (25, 100, "warn"), (35, 100, "fail")],
)
def test_a_share_fails_only_when_it_is_clearly_over(count, of, expected):
    fields = {"name": "few", "limit": 0.2, "forgiven": 2, "holds": "", "fails": ""}
    found = changes(0, count, of)
    assert verdict(NotClearlyOver(faults=found.gain, units=found.units, **fields)) == expected


def test_a_condition_is_excused_only_by_a_pass():
    found = [
        verdict(Holds(name="x", condition=False, fails="", only_warns_if=excuse))
        for excuse in (near(0.9, 1.1), near(0.7, 0.9), None)
    ]
    assert found == ["warn", "fail", "fail"]


def test_a_large_group_outweighs_many_small_ones_in_the_test_as_in_the_figure():
    gain, units = np.repeat([1.0, -1.0], [20, 200]), np.minimum(np.arange(220), 20)
    difference = PairedDifference(gain, units)
    (better,) = judge_family([(Comparison(difference=difference), 0.01)], generator)
    assert not better.significant
    assert verdict(Comparison(difference=difference, margin=0.1)) != "pass"
    assert verdict(Comparison(difference=difference, margin=0.02, margin_if_chance=0.1)) != "pass"


def test_a_family_pays_for_each_of_its_tests():
    better = Comparison(difference=changes(0, 7, 50))
    same = Differs(name="same", before=np.zeros(50), after=np.zeros(50), units=np.arange(50))
    (alone,) = judge_family([(better, 0.01)], generator)
    among, other = judge_family([(better, 0.01), (same, 0.01)], generator)
    assert alone.p == pytest.approx(binomtest(7, 7, alternative="greater").pvalue)
    assert (among.adjusted, other.p) == (2 * alone.p, 1)
    assert (alone.significant, among.significant) == (True, False)
