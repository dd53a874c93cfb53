import numpy as np
import pytest
from scipy import stats

from sway.stats.intervals import mean_interval, mean_limits
from sway.stats.shuffles import LabelShuffler, shuffle_count, shuffle_p, units_needed


@pytest.mark.parametrize("size", [20, 100])
def test_interval_covers_the_mean_of_skewed_values(size):
    rng = np.random.default_rng(0)
    bounds = np.array(
        [mean_interval(rng.lognormal(size=size), np.arange(size), rng) for _ in range(1000)]
    )
    assert np.mean((bounds[:, 0] <= np.exp(0.5)) & (np.exp(0.5) <= bounds[:, 1])) >= 0.92


def test_interval_is_close_to_students_for_normal_values():
    rng = np.random.default_rng(0)
    values = rng.normal(size=200)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values, np.arange(200), rng) == pytest.approx(expected, abs=0.02)


def test_repeating_an_item_within_its_group_adds_no_certainty():
    values = np.random.default_rng(0).normal(size=30)
    once = mean_limits(values, np.arange(30), np.random.default_rng(1), 0.01)
    units = np.repeat(np.arange(30), 10)
    assert mean_limits(values[units], units, np.random.default_rng(1), 0.01) == pytest.approx(once)


def test_no_interval_from_few_units_or_a_single_outlier():
    rng = np.random.default_rng(0)
    assert mean_interval(rng.normal(size=40), np.arange(40) // 4, rng) is None
    assert mean_interval(np.eye(30)[0], np.arange(30), rng) is None


def test_shuffles_move_pure_groups_whole_and_mix_others_within():
    labels = np.array([0, 0, 1, 1, 1, 2, 0, 1, 2])
    units = np.array([0, 0, 1, 1, 1, 2, 3, 3, 3])
    shuffler, rng = LabelShuffler(labels, units), np.random.default_rng(0)
    seen = {tuple(shuffler(rng)) for _ in range(1000)}
    for drawn in seen:
        assert len(set(drawn[:2])) == len(set(drawn[2:5])) == 1
        assert sorted(drawn[6:]) == [0, 1, 2]
    assert len(seen) == 36
    assert shuffler.smallest_p(named=True) == pytest.approx(1 / 36)


def test_shuffle_p_matches_scipys_exact_test():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 6)
    values = rng.normal(size=12) + labels

    def lead(drawn):
        return values[drawn == 1].mean() - values[drawn == 0].mean()

    exact = stats.permutation_test(
        (values[6:], values[:6]), lambda a, b: a.mean() - b.mean(), alternative="greater"
    )
    draws = LabelShuffler(labels, np.arange(12)).draws(lead, rng, 9999)
    assert shuffle_p(lead(labels), draws) == pytest.approx(exact.pvalue, abs=0.01)


def test_how_much_data_and_how_many_shuffles_alpha_needs():
    assert LabelShuffler(np.array([0, 0, 1, 1]), np.arange(4)).smallest_p() == pytest.approx(1 / 3)
    assert units_needed(2, 0.01) == 5  # 126 ways to split ten in two; 35 to split eight
    assert (shuffle_count(0.01), shuffle_count(0.001)) == (999, 9999)
