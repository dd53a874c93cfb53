import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from sway.stats.intervals import bootstrap_mean
from sway.stats.multiplicity import holm
from sway.stats.ranks import auc, auc_limits, tail_excess


def alone(values):
    return values, np.arange(len(values))


def test_p_for_a_difference_is_close_to_welchs():
    rng = np.random.default_rng(0)
    one, other = rng.normal(0.4, 1, 60), rng.normal(0, 2, 80)
    welch = stats.ttest_ind(one, other, equal_var=False, alternative="greater").pvalue
    found = bootstrap_mean(alone(one), rng, 0.005, minus=alone(other)).p_above(0)
    assert found == pytest.approx(welch, rel=0.25)


@pytest.mark.parametrize("skew", [-1, 1])
def test_a_mean_of_zero_is_rarely_found_above_it(skew):
    rng = np.random.default_rng(0)
    samples = skew * (rng.gamma(2, size=(1000, 40)) - 2)
    passes = sum(bootstrap_mean(alone(row), rng, 0.05).p_above(0) <= 0.05 for row in samples)
    assert passes > 10
    assert stats.binomtest(passes, 1000, 0.05, "greater").pvalue > 0.01


def test_holm_on_a_worked_example():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([]) == []


def test_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    high, low = rng.integers(2, 9, 50) * 1.0, rng.integers(0, 7, 70) * 1.0
    assert auc(high, low) == pytest.approx(roc_auc_score([1] * 50 + [0] * 70, [*high, *low]))


@pytest.mark.parametrize("shift", [0, 0.75, 3])
def test_auc_limits_cover(shift):
    rng, truth = np.random.default_rng(0), stats.norm.cdf(shift / np.sqrt(2))
    pairs = [(alone(rng.normal(shift, 1, 20)), alone(rng.normal(size=30))) for _ in range(500)]
    limits = np.array([auc_limits(high, low, 0.025) for high, low in pairs])
    assert np.mean((limits[:, 0] <= truth) & (truth <= limits[:, 1])) >= 0.93
    assert np.mean(limits[:, 1] - limits[:, 0]) < 0.4


def test_a_noisy_quantile_of_few_values_raises_no_false_alarm():
    rng = np.random.default_rng(0)
    alarms = [
        tail_excess(rng.normal(size=500), rng.normal(size=20), 0.99, 0.05)[1] <= 0.01
        for _ in range(500)
    ]
    assert np.mean(alarms) <= 0.01
    planted = np.append(rng.normal(size=170), np.full(30, 9.0))
    assert tail_excess(planted, rng.normal(size=200), 0.99, 0.05)[1] < 0.001
