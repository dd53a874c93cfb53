"""The check of an estimate that rests on people's labels, and what would settle one in doubt."""

from dataclasses import replace
from decimal import ROUND_CEILING

from sway.errors import plural
from sway.probes.criteria import Clears
from sway.results.report import Check, Verdict
from sway.results.text import interval, number
from sway.stats.intervals import units_to_settle
from sway.stats.ppi import Estimate
from sway.stats.sequential import FUTILE_P

_FAINT_HOPE = 0.05
"""More labels are cheap beside a wrong fail, so a smaller hope keeps it open than for items."""


def check_estimate(criterion: Clears, alpha: float) -> Check:
    estimate = criterion.estimate
    verdict = _verdict(criterion, estimate, alpha)
    if verdict != "warn":
        message = criterion.said + (criterion.met if verdict == "pass" else criterion.unmet)
        return Check(name=criterion.name, verdict=verdict, message=message)

    def is_settled(then: Estimate) -> bool:
        return _verdict(criterion, then, alpha) != "warn"

    limits = estimate.limits(alpha, these_items=criterion.on_these_items)
    to_label, to_add = estimate.items_to_label(is_settled), None
    only_slack = estimate.of_labels is None and not estimate.is_exact
    if to_label:
        to_label = int(float(number(to_label, 2, ROUND_CEILING)))
        fix = f"labels on about {plural(to_label, 'more item')} would settle it"
    elif only_slack or replace(estimate, slack=(0, 0)).items_to_label(is_settled) is not None:
        to_label, fix = 0, f"to settle it, {criterion.lacking}"
    else:
        reach = (estimate.of_items.reach(alpha, sign) * sign for sign in (-1, 1))
        low, high = (estimate.mean + one for one in reach)
        count = round(estimate.of_items.count)
        to_add = units_to_settle(estimate.mean, (low, high), criterion.limit, count)
        fix = "if that figure holds, labels on every item would not settle it, so add items"
    return Check(
        name=criterion.name,
        verdict="warn",
        message=f"{criterion.said}, but {criterion.what} could be {interval(limits, 2)}: {fix}",
        items_to_label=to_label,
        items_to_settle=to_add,
    )


def _verdict(criterion: Clears, estimate: Estimate, alpha: float) -> Verdict:
    low, high = estimate.limits(alpha, these_items=criterion.on_these_items)
    if low >= criterion.limit:
        return "pass"
    if high < criterion.limit:
        return "fail"
    if not criterion.is_a_gain:
        return "warn"
    # As without labels, a gain that is nowhere near clear fails. But not for want of labels.
    hoped = estimate.limits(_FAINT_HOPE, these_items=True)[1]
    return "fail" if hoped - estimate.of_items.reach(FUTILE_P, -1) <= criterion.limit else "warn"
