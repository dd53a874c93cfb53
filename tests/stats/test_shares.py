import itertools

import numpy as np
import pytest
from scipy.stats import binomtest, multinomial, norm

from sway.stats.paired import PairedDifference
from sway.stats.shares import mcnemar_p, net_share_limits, share_limits


@pytest.mark.parametrize("hits", [0, 1, 17, 40])
def test_a_shares_limits_are_clopper_and_pearsons(hits):
    assert share_limits(hits / 40, 40, 0.025) == pytest.approx(
        tuple(binomtest(hits, 40).proportion_ci())
    )


def test_with_no_change_the_net_share_is_still_uncertain():
    reach = norm.isf(0.01) ** 2 / (100 + norm.isf(0.01) ** 2)
    assert net_share_limits(np.zeros(100), 100, 0.01) == pytest.approx((-reach, reach))
    assert net_share_limits(np.ones(100), 100, 0.01)[1] == 1


@pytest.mark.parametrize(("up", "down"), [(0.05, 0), (0.06, 0.01), (0.15, 0.1)])
def test_a_net_share_at_the_limit_is_seldom_shown_to_be_within_it(up, down):
    """Summed exactly over every outcome."""
    count, wrong = 170, 0
    for rises, falls in np.ndindex(60, 45):
        chance = multinomial.pmf(
            [rises, falls, count - rises - falls], count, [up, down, 1 - up - down]
        )
        if chance > 1e-7:
            changes = np.r_[np.ones(rises), -np.ones(falls), np.zeros(count - rises - falls)]
            wrong += chance * (net_share_limits(changes, count, 0.01)[1] < up - down)
    assert 0.001 < wrong < 0.013


def test_the_paired_test_of_single_items_is_mcnemars():
    changes = np.array([1, 1, 1, 1, -1, 1, 0.0])
    expected = binomtest(5, 6, alternative="greater").pvalue
    assert mcnemar_p(changes, np.arange(7)) == pytest.approx(expected)


def test_the_paired_test_counts_every_way_to_turn_whole_units_round():
    rng = np.random.default_rng(0)
    for _ in range(20):
        units = np.sort(rng.integers(9, size=40))
        changes = rng.choice([-1.0, 0, 1], 40, p=[0.2, 0.3, 0.5])
        net = np.bincount(units, changes)
        sums = np.array(list(itertools.product((1, -1), repeat=len(net)))) @ net
        assert mcnemar_p(changes, units) == pytest.approx(np.mean(sums >= net.sum()))


@pytest.mark.parametrize("graded", [False, True])
def test_a_few_large_groups_do_not_hide_a_fall(graded):
    """A true fall of 0.1, which varies from group to group, against a limit of 0.05."""
    rng = np.random.default_rng(0)
    units = np.r_[np.arange(150), np.repeat([150, 151, 152], 150)]

    def passes():
        chance = rng.beta(0.2, 1.8, 153)[units]
        fall = chance if graded else 1.0 * (rng.random(len(units)) < chance)
        return PairedDifference(fall, units, graded).limits(rng, 0.025)[1] <= 0.05

    assert np.mean([passes() for _ in range(100)]) <= 0.05
