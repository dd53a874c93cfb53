"""From a criterion that needs no model to its check, with a verdict and a plain clause."""

import math
import operator
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from sway.errors import listing, plural
from sway.probes.criteria import (
    BeatsShuffles,
    Bound,
    Clears,
    Comparison,
    Criterion,
    Holds,
    Near,
    NoLabelMissed,
    NotClearlyOver,
    NoTopicMissed,
    NoTopicWorse,
    Significant,
    Threshold,
)
from sway.results.report import Check, Null, Verdict
from sway.results.text import interval, lower_bound, number, upper_bound
from sway.runner.estimates import check_estimate
from sway.runner.segments import (
    collapsed_topics,
    missed_labels,
    missed_topics,
    topics_of,
    weak_labels,
    weak_topics,
    worse_topics,
)
from sway.stats.intervals import units_for_limits, units_to_settle
from sway.stats.scales import LINEAR
from sway.stats.sequential import FUTILE_P, z_score
from sway.stats.shares import limits_of_share
from sway.stats.shuffles import shuffle_count, shuffle_p

Rng = Callable[[str], np.random.Generator]
"""A seeded generator for each purpose."""
_RELATIONS = {
    ">=": (operator.ge, "at least", "under"),
    "<=": (operator.le, "at most", "over"),
    "<": (operator.lt, "under", "not under"),
}


@singledispatch
def check(criterion: Criterion, alpha: float, rng: Rng) -> Check:
    raise TypeError(f"{type(criterion).__name__} is not a criterion that sway can judge")


@check.register
def _comparison(criterion: Comparison, alpha: float, rng: Rng) -> Check:
    gain, fall, units = criterion.difference, -criterion.difference, criterion.difference.num_units
    if criterion.margin_if_chance is not None:
        if fall.p_above_zero(rng("worse"), alpha) <= alpha:
            return outcome_of(criterion, fall.mean <= (criterion.margin or 0), criterion.said)
        if fall.mean <= criterion.margin_if_chance:
            return outcome_of(criterion, "pass", criterion.said)
        unsure = f"{criterion.said}: add items to tell if that is chance"
        return outcome_of(criterion, "warn", unsure)
    if_better = criterion.said or f"it does better on balance, by {number(gain.mean)}"
    if criterion.margin == 0:  # which no sample could show, so it means no fall on these items
        stated = criterion.said or f"{criterion.what} is {number(fall.mean)}"
        said = if_better if fall.mean < 0 else stated
        held = fall.mean <= 0
        return outcome_of(criterion, held, said if held else f"{said}, and no fall is allowed")
    if criterion.margin is not None:
        no_worse = Bound(
            name=criterion.name,
            what=criterion.what,
            value=fall.mean,
            limit=criterion.margin,
            limits=lambda tail: fall.limits(rng("limits"), tail),
            units=units,
            if_better=if_better,
        )
        return check(no_worse, alpha, rng)
    worse = fall.p_above_zero(rng("worse"), alpha) <= alpha
    better = Significant(
        name=criterion.name,
        p=gain.p_above_zero(rng("better"), alpha),
        holds=criterion.said,
        fails=f"{criterion.said}: {'clearly worse' if worse else 'no clear gain'}",
        warns_if_near=True,
        smallest_p=0.5**units,
        more_data=plural(units_for_limits(alpha) - units, "more independent item"),
    )
    return check(better, alpha, rng)


@check.register
def _near(criterion: Near, alpha: float, rng: Rng) -> Check:
    found = _within_margin(criterion, alpha)
    if found.verdict == "pass" or criterion.or_else is None:
        return found
    other = check(criterion.or_else, alpha, rng)
    return other if other.verdict == "pass" else found


def _within_margin(criterion: Near, alpha: float) -> Check:
    target, margin = criterion.target, criterion.margin
    if (missing := units_for_limits(alpha) - criterion.units) > 0:
        message = f"too little data to bound {criterion.what}: add {plural(missing, 'item')}"
        return outcome_of(criterion, "skip", message)

    def between(low: float, high: float) -> Verdict:
        if target - margin <= low and high <= target + margin:
            return "pass"
        return "fail" if high < target - margin or low > target + margin else "warn"

    low, high = criterion.limits(alpha)
    verdict = between(low, high)
    if bias := criterion.bias:
        decides = between(low - max(bias.push, 0), high - min(bias.push, 0)) != verdict
        outweighs_more_items = verdict == "warn" and abs(bias.push) > margin / 2
        if decides or outweighs_more_items or not bias.trusted:
            return Check(name=bias.name, verdict="warn", message=bias.said)
    said = f"{criterion.what} is {criterion.value:z.2f}"
    if verdict != "warn":
        how = f"within {margin:g} of" if verdict == "pass" else f"further than {margin:g} from"
        return outcome_of(criterion, verdict, f"{said}, {how} {target:g}")
    distance, reach = abs(criterion.value - target), (high - low) / 2
    spread = f"{number(low, 2)} to {number(high, 2)}" if math.isfinite(reach) else "anything"
    more = units_to_settle(distance, (distance - reach, distance + reach), margin, criterion.units)
    message = f"{said}, but could be {spread}: add items to settle it"
    return outcome_of(criterion, "warn", message, items_to_settle=more)


@check.register
def _not_clearly_over(criterion: NotClearlyOver, alpha: float, rng: Rng) -> Check:
    faults = criterion.faults
    if faults.sum() <= criterion.forgiven or faults.mean() <= criterion.limit:
        return outcome_of(criterion, "pass", criterion.holds)
    low, _ = limits_of_share(faults, criterion.units, alpha)
    return outcome_of(criterion, "fail" if low > criterion.limit else "warn", criterion.fails)


@check.register
def _shuffles(criterion: BeatsShuffles, alpha: float, rng: Rng) -> Check:
    if criterion.smallest_p > alpha:
        return _out_of_reach(criterion, alpha)
    draws = criterion.draws(rng(criterion.name), shuffle_count(alpha))
    p = shuffle_p(criterion.observed, draws)
    how = "more" if p <= alpha else "not clearly more" if p <= FUTILE_P else "no more"
    message = f"{criterion.claim} {how} than {criterion.against}"
    null = Null(
        method=criterion.method,
        scale="linear",
        draws=draws.tolist(),
        observed=criterion.observed,
    )
    varies = np.ptp(draws) > 1e-12 * np.abs(draws).max()
    z = z_score(criterion.observed, draws, LINEAR) if varies else None  # only a description
    near = criterion.warns_if_near and alpha < p <= FUTILE_P
    verdict: Verdict | bool = "warn" if near else p <= alpha
    return outcome_of(criterion, verdict, message, z_score=z, p_value=p, null=null)


@check.register
def _significant(criterion: Significant, alpha: float, rng: Rng) -> Check:
    if criterion.smallest_p > alpha:
        return _out_of_reach(criterion, alpha)
    if criterion.p <= alpha:
        return outcome_of(criterion, "pass", criterion.holds, p_value=criterion.p)
    found = {"p_value": criterion.p, "items_to_settle": criterion.items_to_settle}
    if criterion.warns_if_near and criterion.p <= FUTILE_P:
        unsure = f"{criterion.fails}, but these items are too few to tell: add more"
        return outcome_of(criterion, "warn", unsure, **found)
    return outcome_of(criterion, criterion.otherwise, criterion.fails, **found)


def _out_of_reach(criterion: BeatsShuffles | Significant, alpha: float) -> Check:
    least = f"too little data: p cannot go below {number(criterion.smallest_p, 2)}"
    needs = f"reaching {alpha:g} needs {criterion.more_data}"
    return outcome_of(criterion, "skip", f"{least}, and {needs}")


@check.register
def _threshold(criterion: Threshold, alpha: float, rng: Rng) -> Check:
    if not math.isfinite(criterion.value):
        raise FloatingPointError(f"{criterion.what} is not finite")
    compare, met, missed = _RELATIONS[criterion.relation]
    holds = compare(criterion.value, criterion.limit)
    digits = 6 if number(criterion.value) == number(criterion.limit) else 3
    value = number(criterion.value, digits)
    finding = f"{criterion.what} is {value}, {met if holds else missed} {criterion.limit:g}"
    return outcome_of(criterion, holds, f"{finding} ({criterion.name})", finding=finding)


@check.register
def _bound(criterion: Bound, alpha: float, rng: Rng) -> Check:
    units = criterion.units
    gained = bool(criterion.if_better) and criterion.value < 0
    stated = criterion.if_better if gained else f"{criterion.what} is {number(criterion.value)}"
    limit = f"the limit of {criterion.limit:g}"
    verdict: Verdict
    finding, more = None, None
    sure = f"{100 * (1 - alpha):g}% sure"
    if units < (needed := units_for_limits(alpha)):
        message = f"too little data to bound {criterion.what}: add {plural(needed - units, 'item')}"
        return outcome_of(criterion, "skip", message)
    low, high = criterion.limits(alpha)
    if low > criterion.limit:
        verdict, message = (
            "fail",
            f"{stated} ({sure} it is at least {lower_bound(low)}), over {limit}",
        )
    elif not high <= criterion.limit:
        finite = math.isfinite(low) and math.isfinite(high)
        spread = f"could be {interval((low, high))}" if finite else "rests on a few items"
        if finite and criterion.if_better and low < 0:
            spread = f"{'it could be worse by' if gained else 'could be'} up to {upper_bound(high)}"
        verdict, finding = "warn", f"{stated} but {spread}, so {limit} is in doubt"
        message = f"{finding}: add items to settle it"
        more = max(
            units_to_settle(criterion.value, (low, high), criterion.limit, units),
            criterion.units_for_pass,
        )
    elif units < criterion.units_for_pass:
        verdict, more = "warn", criterion.units_for_pass
        message = (
            f"{stated}, within {limit}, but {units} items can miss a rare disaster: "
            f"add {criterion.units_for_pass - units} more"
        )
    elif gained and high <= 0:
        verdict, message = "pass", f"{stated} ({sure} it is no worse)"
    else:
        at_most = f"{'worse by ' if gained else ''}at most {upper_bound(high)}"
        verdict, message = "pass", f"{stated} ({sure} it is {at_most}), within {limit}"
    return outcome_of(criterion, verdict, message, finding=finding, items_to_settle=more)


@check.register
def _clears(criterion: Clears, alpha: float, rng: Rng) -> Check:
    return check_estimate(criterion, alpha)


@check.register
def _holds(criterion: Holds, alpha: float, rng: Rng) -> Check:
    if criterion.condition:
        return outcome_of(criterion, "pass", criterion.holds)
    if criterion.only_warns_if and check(criterion.only_warns_if, alpha, rng).verdict == "pass":
        return outcome_of(criterion, "warn", criterion.fails)
    more = criterion.items_to_settle if criterion.otherwise == "warn" else None
    return outcome_of(criterion, criterion.otherwise, criterion.fails, items_to_settle=more)


def check_topics(criterion: NoTopicWorse, alpha: float) -> Check | None:
    if not (topics := topics_of(criterion)):
        return None
    if worse := worse_topics(criterion, alpha):
        return outcome_of(criterion, "fail", listing(topic.message for topic in worse))
    if collapsed := collapsed_topics(criterion):
        fell = listing(topic.message for topic in collapsed)
        return outcome_of(criterion, "warn", f"{fell}, on too few items to be sure")
    parts = plural(len(topics), criterion.noun)
    said = f"none of its {parts} is clearly worse by more than {criterion.margin:g}"
    sizes = [len(np.unique(criterion.units[rows])) for rows in topics.values()]
    if small := sum(size < units_for_limits(alpha) for size in sizes):
        said += f", though {small:,} of them could hardly show it on so few items"
    return outcome_of(criterion, "pass", said)


def check_labels(criterion: NoLabelMissed, alpha: float) -> Check | None:
    if missed := missed_labels(criterion, alpha):
        return outcome_of(criterion, "fail", listing(missed))
    weak = weak_labels(criterion, alpha)
    return outcome_of(criterion, "warn", listing(weak)) if weak else None


def check_missed_topics(criterion: NoTopicMissed, alpha: float) -> Check | None:
    if missed := missed_topics(criterion, alpha):
        return outcome_of(criterion, "fail", listing(missed))
    weak = weak_topics(criterion, alpha)
    return outcome_of(criterion, "warn", listing(weak)) if weak else None


def outcome_of(criterion: Criterion, outcome: Verdict | bool, message: str, **more: Any) -> Check:
    verdict = outcome if isinstance(outcome, str) else "pass" if outcome else "fail"
    return Check(name=criterion.name, verdict=verdict, message=message, **more)
