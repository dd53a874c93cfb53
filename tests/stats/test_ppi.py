"""Prediction-powered estimates, against ppi-python's figures, theory, and coverage by simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest

from sway.stats.label_sample import labelling_order, lopsided_in, overturned, usable_start
from sway.stats.ppi import corrected_mean, effective_labels, plain_mean


def world(rng, items, accuracy=0.7, harsh=0.25, kind=0.1):
    """People's verdicts, and those of a judge that errs both ways."""
    people = rng.random(items) < accuracy
    errs = rng.random(items) < np.where(people, harsh, kind)
    return people.astype(float), (people ^ errs).astype(float)


def first(count, items):
    return np.arange(items) < count


def estimate(people, judged, sampled, known=None, units=None):
    known = np.zeros(len(people), bool) if known is None else known
    units = np.arange(len(people)) if units is None else units
    return corrected_mean(judged, np.where(sampled | known, people, np.nan), sampled, known, units)


def table(*counts):
    """People's and the judge's verdicts: so many each of 11, 10, 01 and 00, then unlabelled 1, 0."""
    people = np.repeat([1.0, 1, 0, 0, np.nan, np.nan], counts)
    return people, np.repeat([1.0, 0, 1, 0, 1, 0], counts), ~np.isnan(people)


@pytest.mark.parametrize(
    ("counts", "mean", "interval"),
    [  # from ppi_mean_pointestimate and ppi_mean_ci(alpha=0.05) of ppi-python 0.2.3
        ((52, 18, 3, 27, 135, 115), 0.6961, (0.6184, 0.7739)),
        ((300, 40, 60, 100, 3500, 1500), 0.6704, (0.6350, 0.7058)),
        ((90, 5, 40, 65, 1250, 750), 0.4613, (0.4041, 0.5184)),
    ],
)
def test_it_agrees_with_ppi_python(counts, mean, interval):
    """Its limits are a normal interval's, so ours differ by their skew."""
    found = estimate(*table(*counts))
    assert found.mean == pytest.approx(mean, abs=0.001)
    assert found.limits(0.025) == pytest.approx(interval, abs=0.004)


def test_it_is_the_estimate_of_the_paper_at_its_own_lambda():
    rng = np.random.default_rng(0)
    people, _ = world(rng, 500)
    judged, sampled = np.clip(0.6 * people + rng.random(500) / 2, 0, 1), first(80, 500)
    found = estimate(people, judged, sampled)
    rectifier = np.mean(people[sampled] - found.trust * judged[sampled])
    assert 0 < found.trust <= 1
    assert found.mean == pytest.approx(found.trust * judged[~sampled].mean() + rectifier)
    assert found.per_item.mean() == pytest.approx(found.mean)


def test_a_useless_judge_is_ignored_and_a_perfect_one_is_followed():
    people, _ = world(np.random.default_rng(1), 400)
    sampled = first(60, 400)
    for useless in (1 - people, np.ones(400)):
        assert estimate(people, useless, sampled).mean == pytest.approx(people[:60].mean())
    assert estimate(people, people, sampled).mean == pytest.approx(people.mean())


def test_with_every_item_labelled_its_limits_are_wilsons():
    people, judged = world(np.random.default_rng(2), 300)
    found = estimate(people, judged, np.ones(300, bool))
    wilson = binomtest(int(people.sum()), 300).proportion_ci(method="wilson")
    assert found.is_exact
    assert found.limits(0.025) == pytest.approx(tuple(wilson), abs=5e-4)
    assert found.limits(0.025, these_items=True) == (people.mean(), people.mean())


def test_a_few_labels_that_all_agree_leave_it_wide():
    people, _ = world(np.random.default_rng(3), 5000)
    low, high = estimate(people, people, first(12, 5000)).limits(0.025)
    assert high - low > 0.45
    assert np.ptp(plain_mean(people, np.arange(5000)).limits(0.025)) < 0.03


@pytest.mark.parametrize(
    ("labels", "accuracy", "harsh", "kind"),
    [(100, 0.7, 0.25, 0.1), (100, 0.96, 0.03, 0.3), (30, 0.5, 0.04, 0), (12, 0.8, 0.3, 0.3)],
)
def test_intervals_cover(labels, accuracy, harsh, kind):
    rng, held = np.random.default_rng(4), []
    for _ in range(400):
        found = estimate(*world(rng, 600, accuracy, harsh, kind), first(labels, 600))
        low, high = found.limits(0.025)
        held.append(low <= accuracy <= high)
    assert np.mean(held) >= 0.93


@pytest.mark.parametrize("whole_groups", [False, True])
def test_intervals_cover_where_groups_go_together(whole_groups):
    rng, units, held, naive = np.random.default_rng(5), np.repeat(np.arange(100), 6), [], []
    for _ in range(300):
        people, judged = (own[units] for own in world(rng, 100))
        sampled = first(120, 600) if whole_groups else rng.permutation(first(120, 600))
        for into, own in ((held, units), (naive, None)):
            low, high = estimate(people, judged, sampled, units=own).limits(0.025)
            into.append(low <= 0.7 <= high)
    assert np.mean(held) >= 0.93 > 0.9 > np.mean(naive)
    assert effective_labels(sampled, np.arange(600)) == pytest.approx(120)


@pytest.mark.parametrize(("groups", "together"), [(8, 0.5), (30, 0.3), (30, 1)])
def test_a_gain_between_groups_is_seldom_found_where_there_is_none(groups, together):
    rng, units, found = np.random.default_rng(0), np.arange(300) % groups, 0
    for _ in range(400):
        own, shared = (rng.choice([-1.0, 0, 1], size, p=[0.2, 0.6, 0.2]) for size in (300, groups))
        people = np.where(rng.random(300) < together, shared[units], own)
        judged = np.where(rng.random(300) < 0.7, people, 0)
        sampled, known = rng.permutation(300) < 100, np.zeros(300, bool)
        gain = corrected_mean(judged, people, sampled, known, units, (-1, 1))
        found += gain.as_units_vary().limits(0.05)[0] > 0
    assert found / 400 < 0.07


def test_known_items_do_not_bias_it_however_they_were_chosen():
    rng, errors, naive = np.random.default_rng(6), [], []
    for _ in range(200):
        people, judged = world(rng, 600)
        known, sampled = (people != judged) & (rng.random(600) < 0.6), first(80, 600)
        errors.append(estimate(people, judged, sampled, known).mean - people.mean())
        naive.append(estimate(people, judged, sampled | known).mean - people.mean())
    assert abs(np.mean(errors)) < 0.008 < 0.05 < abs(np.mean(naive))


def test_it_says_how_many_more_labels_would_do():
    people, judged = world(np.random.default_rng(7), 3000)
    found = estimate(people, judged, first(100, 3000))
    more = found.items_to_label(lambda then: np.ptp(then.limits(0.025)) < 0.08)
    after = estimate(people, judged, first(100 + more, 3000))
    assert np.ptp(after.limits(0.025)) == pytest.approx(0.08, rel=0.15)
    assert found.items_to_label(lambda then: np.ptp(then.limits(0.025)) < 0.01) is None


def test_an_items_place_in_the_order_depends_on_no_other_item():
    ids = [f"q{n}" for n in range(200)]
    order = [ids[at] for at in labelling_order(ids)]
    fewer = ids[:49:-1]
    assert [fewer[at] for at in labelling_order(fewer)] == [n for n in order if n in fewer]
    assert 60 < np.mean([ids.index(name) for name in order[:40]]) < 140


@pytest.mark.parametrize(
    ("gaps", "kept"),
    [([], 100), (range(0, 100, 10), 100), (range(40, 100, 2), 40), (range(5, 99, 4), 0)],
)
def test_a_sample_with_many_gaps_ends_at_the_first(gaps, kept):
    labelled = ~np.isin(np.arange(100), gaps)
    assert len(usable_start(np.arange(100), labelled)) == kept


def test_a_lopsided_sample_is_seen_and_a_random_one_seldom_is():
    rng, units = np.random.default_rng(8), np.arange(400)
    traits = {"wrong": first(120, 400), "rare": first(1, 400), "all": first(400, 400)}
    alarms = [lopsided_in(rng.permutation(first(60, 400)), traits, units) for _ in range(200)]
    assert sum(map(bool, alarms)) <= 2
    assert lopsided_in(first(15, 400), traits, units) == "wrong"


def test_only_a_segment_whose_harm_people_clearly_deny_is_overturned():
    segments, by_people = np.arange(60).reshape(3, 20), np.full(60, np.nan)
    by_people[:6], by_people[20:26], by_people[40:42] = 0, [0, 0, 0, 0, 1, 1], 0
    assert np.flatnonzero(overturned(segments, np.ones(60), by_people)).tolist() == [*range(6, 20)]
