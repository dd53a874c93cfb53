import numpy as np
import pytest
from scipy.stats import norm, zscore

from sway.stats.autocorrelation import Autocorrelation
from sway.stats.scales import floored_log
from sway.stats.shuffles import shuffle_p


def world(rng):
    topics = np.repeat(np.arange(5), 8)
    return topics, rng.normal(size=(5, 16))[topics] + rng.normal(size=(40, 16))


def test_it_is_the_quadratic_form_and_a_group_counts_once():
    rng = np.random.default_rng(0)
    (_, vectors), values = world(rng), rng.normal(size=40)
    centred, f = vectors - vectors.mean(0), values - values.mean()
    kernel = centred @ centred.T * (1 - np.eye(40))
    expected = f @ kernel @ f / (f @ f)
    assert Autocorrelation(vectors, np.arange(40))(values) == pytest.approx(expected)
    copies = np.r_[np.arange(40), [3] * 9]
    assert Autocorrelation(vectors[copies], copies)(values[copies]) == pytest.approx(expected)


@pytest.mark.parametrize(("lift", "least", "most"), [(0, 0.0, 0.09), (3, 0.9, 1.0)])
def test_shuffles_hold_their_level_and_find_one_topic_in_five(lift, least, most):
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        topics, vectors = world(rng)
        values = rng.exponential(size=40) + lift * (topics == 0)
        statistic = Autocorrelation(vectors, np.arange(40))
        found.append(shuffle_p(statistic(values), statistic.shuffled(values, rng, 199)) <= 0.05)
    assert least <= np.mean(found) <= most


def test_the_log_of_its_ratio_has_no_longer_upper_tail_than_a_normal():
    rng = np.random.default_rng(0)
    statistic = Autocorrelation(world(rng)[1], np.arange(40))
    draws = np.array([statistic.ratio(rng.normal(size=40)) for _ in range(10_000)])
    plain, logged = (np.mean(zscore(own) > 2.81) for own in (draws, floored_log(draws)))
    assert (draws.mean(), logged <= norm.sf(2.81) < plain / 3) == (pytest.approx(1, abs=0.05), True)
