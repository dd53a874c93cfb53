"""The tests of many segments: against SciPy, and by simulation."""

import numpy as np
import pytest
from scipy import stats

from sway.stats.multiplicity import holm
from sway.stats.segments import p_fell, p_under, rows_by_name
from sway.stats.shares import net_share_limits, net_share_p

ALPHA, RUNS = 0.05, 120
MOST_ALARMS = stats.binom.isf(0.01, RUNS, ALPHA)


def split(topics, size):
    return list(np.arange(topics * size).reshape(topics, size))


def test_rows_with_no_name_are_one_segment_or_none():
    names = ["a", None, "a"]
    assert {k: v.tolist() for k, v in rows_by_name(names).items()} == {
        "a": [0, 2],
        "(no topic)": [1],
    }
    assert (list(rows_by_name(names, unnamed=None)), rows_by_name([None])) == (["a"], {})


def test_tests_that_could_not_rival_a_p_do_not_count_against_it():
    assert holm([0.004, 0.3, 1, 0.02]) == pytest.approx([0.016, 0.6, 1, 0.06])
    found = holm([0.004, 0.3, 1, 0.02], [0.001, 0.25, 0.5, 0.002])
    assert found == pytest.approx([0.008, 0.3, 1, 0.02])


def test_the_score_test_is_at_its_tail_on_tangos_limit():
    changes = np.repeat([1.0, -1, 0], [30, 4, 66])
    low, _ = net_share_limits(changes, 100, 0.02)
    assert net_share_p(changes, 100, low) == pytest.approx(0.02)


def test_one_segment_gets_scipys_p():
    units, whole = np.arange(40), split(1, 40)
    fall = np.repeat([1.0, -1, 0], [12, 3, 25])
    exact = stats.binomtest(12, 15, alternative="greater").pvalue
    assert p_fell(fall, units, whole, 0) == pytest.approx([exact])
    scores = np.random.default_rng(0).normal(0.5, 1, 40)
    student = stats.ttest_1samp(scores, 0.1, alternative="greater").pvalue
    assert student < p_fell(scores, units, whole, 0.1)[0] < 1.15 * student
    right = (units < 3) * 1.0
    assert p_under(right, units, whole, [0.4]) == pytest.approx([stats.binom.cdf(3, 40, 0.4)])


def answers(rng, count, before, after):
    return (rng.random(count) < before) * 1.0 - (rng.random(count) < after)


SOUND = {
    "two equal models": (0, lambda rng, n: answers(rng, n, 0.6, 0.6)),
    "a fall of just the margin": (0.15, lambda rng, n: answers(rng, n, 0.8, 0.65)),
    "only losses, at the margin": (0.3, lambda rng, n: answers(rng, n, 1, 0.7)),
    "scores near 0 or 1": (0, lambda rng, n: answers(rng, n, 0.5, 0.5) * rng.uniform(0.97, 1, n)),
    "a judge's grades": (0, lambda rng, n: (rng.integers(3, size=n) - rng.integers(3, size=n)) / 2),
    "skewed losses at the margin": (0.1, lambda rng, n: rng.exponential(0.1, n)),
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize(("topics", "size", "group"), [(150, 4, 1), (50, 12, 1), (8, 60, 6)])
def test_a_sound_model_is_seldom_stopped(name, topics, size, group):
    rng, (margin, draw) = np.random.default_rng(0), SOUND[name]
    units, segments = np.arange(topics * size) // group, split(topics, size)
    falls = (draw(rng, units[-1] + 1)[units] for _ in range(RUNS))
    alarms = sum(min(p_fell(fall, units, segments, margin)) <= ALPHA for fall in falls)
    assert alarms <= MOST_ALARMS


@pytest.mark.parametrize("graded", [False, True])
def test_one_small_topic_that_collapses_is_found_among_150(graded):
    rng = np.random.default_rng(0)
    fall = answers(rng, 1500, 0.95, 0.95) * (0.8 if graded else 1)
    fall[70:80] = 0.8 if graded else 1
    found = p_fell(fall, np.arange(1500), split(150, 10), 0.05)
    assert np.flatnonzero(np.array(found) <= 0.01).tolist() == [7]
    as_one_group = np.where(np.arange(1500) // 10 == 7, 70, np.arange(1500))
    assert min(p_fell(fall, as_one_group, split(150, 10), 0.05)) > 0.01


def test_a_collapse_of_scores_is_found_although_nearly_all_are_tied():
    fall = np.r_[np.ones(39), 0.5, np.zeros(40)]
    assert p_fell(fall, np.arange(80), split(2, 40), 0.05)[0] < 1e-9


def test_a_topic_that_fell_is_found_beside_one_that_gained_far_more():
    rng = np.random.default_rng(0)
    fall = np.r_[rng.normal(0.3, 0.1, 20), rng.normal(-4, 2, 200)]
    assert p_fell(fall, np.arange(220), [np.arange(20), np.arange(20, 220)], 0.1)[0] < 1e-4


def test_labels_at_their_limit_are_seldom_found_under_it():
    rng, units, labels = np.random.default_rng(0), np.arange(1500), split(50, 30)
    rights = ((rng.random(1500) < 0.4) * 1.0 for _ in range(RUNS))
    alarms = sum(min(p_under(right, units, labels, [0.4] * 50)) <= ALPHA for right in rights)
    assert alarms <= MOST_ALARMS
