import math

import numpy as np
import pytest
from scipy import stats

from sway.stats.scales import LINEAR, LOG, share_of
from sway.stats.sequential import schedule, sequential_test


def from_list(values):
    return lambda draws: [values[i] for i in draws]


@pytest.mark.parametrize("alpha", [0.01, 0.05])
def test_passes_at_most_alpha_of_normal_nulls(alpha):
    samples = np.random.default_rng(0).normal(size=(20_000, 33))
    passed = [
        sequential_test(row[0], from_list(row[1:]), LINEAR, alpha=alpha, min_z=0).passed
        for row in samples
    ]
    assert alpha / 5 < np.mean(passed) <= alpha


def test_z_and_p_follow_the_prediction_interval():
    draws = [0.010, 0.012, 0.009, 0.011]
    result = sequential_test(0.5, from_list(draws), LOG, alpha=0.01, min_ratio=2)
    z = (math.log(0.5) - np.log(draws).mean()) / np.log(draws).std(ddof=1)
    assert result.passed
    assert len(result.draws) == 4
    assert result.z == pytest.approx(z)
    assert result.p == pytest.approx(4 * stats.t.sf(z / math.sqrt(1.25), 3))
    assert result.ratio == pytest.approx(0.5 / stats.gmean(draws))


def test_a_hopeless_case_stops_at_the_first_look_and_a_close_one_draws_more():
    draws = np.tile([-1.0, 1.0], 16)
    hopeless = sequential_test(0.1, from_list(draws), LINEAR, alpha=0.01)
    close = sequential_test(4.0, from_list(draws), LINEAR, alpha=0.01)
    assert (hopeless.passed, len(hopeless.draws)) == (False, 4)
    assert (close.passed, len(close.draws)) == (True, 16)


@pytest.mark.parametrize(
    ("observed", "options", "shortfall"),
    [
        (1.5, {"min_ratio": 2}, "small_effect"),
        (1.5, {"min_z": 50}, "low_z"),
        (1.0, {}, "identical"),
    ],
)
def test_each_condition_can_withhold_a_pass(observed, options, shortfall):
    result = sequential_test(observed, from_list([1.0] * 32), LOG, alpha=0.01, **options)
    assert result.shortfall == shortfall
    assert (result.z is None) == (shortfall == "identical")


def test_the_statistic_must_beat_every_draw():
    draws = [0.0] * 31 + [1.0]
    result = sequential_test(0.9, from_list(draws), LINEAR, alpha=0.01, looks=[32])
    assert result.p < 0.01
    assert result.shortfall == "beaten"


def test_draws_that_agree_by_luck_are_floored():
    log = sequential_test(math.e, from_list([1.0] * 32), LOG, alpha=0.01)
    share = sequential_test(1.0, from_list([0.0] * 32), share_of(25), alpha=0.01)
    assert log.z == pytest.approx(1 / 0.05)
    assert share.z == pytest.approx((math.pi / 2) / 0.1)


def test_a_non_finite_draw_is_an_error():
    with pytest.raises(FloatingPointError):
        sequential_test(1.0, from_list([1, 2, math.nan, 3]), LOG, alpha=0.01)


def test_looks_double():
    assert schedule(3, 32) == (4, 8, 16, 32)
    assert schedule(5, 32) == (5, 10, 20, 32)
    assert schedule(40, 32) == (40,)
