"""From the runner's reports on the test items to whether the repair succeeded."""

from collections.abc import Mapping

import numpy as np

from sway.compare.pairing import Paired, pair
from sway.results.exhibits import Examples
from sway.results.repair import Measure, Side
from sway.results.report import Check, ProbeResult, Report, judged
from sway.results.text import number, upper_bound
from sway.stats.arrays import generator
from sway.stats.intervals import bootstrap_mean, mean_limits
from sway.stats.multiplicity import holm
from sway.stats.shares import mcnemar_p, net_share_limits
from sway.suite.registry import probe_class

HARMS = {"termination": "failure to stop", "spillover": "spillover", "forgetting": "forgetting"}
_ALPHA = 0.01
_TAIL = 0.05
"""Of the bound on the task. At 0.01 it would take several hundred test items."""


def harms(report: Report) -> list[ProbeResult]:
    return [_strictly(result) for result in report.probes if result.kind in HARMS]


def _strictly(result: ProbeResult) -> ProbeResult:
    """An answer has twice its reference's room here, so one that is cut off has not stopped."""
    if result.kind != "termination":
        return result
    rows = [row for one in result.exhibits if isinstance(one, Examples) for row in one.rows]
    endless = {row.id for row in rows if "did not stop" in row.tags}
    items = [one.model_copy(update={"value": float(one.id in endless)}) for one in result.items]
    share = {"raw": len(endless) / len(items), "statistic": "share of answers that do not stop"}
    return result.model_copy(update={"items": items, **share})


def is_damage(result: ProbeResult) -> bool:
    """Failed; or in doubt, with the estimate itself over the probe's default limit."""
    limit = probe_class(result.kind).model_fields["tolerance"].default
    return result.verdict == "fail" or (result.verdict == "warn" and (result.raw or 0) > limit)


def _paired(before: ProbeResult, after: ProbeResult) -> Paired:
    found = pair(before, after)
    assert found is not None  # both ran on the same items, and neither ended in an error
    return found


def _p_lower(paired: Paired, sign: int, kind: str) -> float:
    fall = sign * (paired.before - paired.after)
    if kind == "forgetting":
        return bootstrap_mean((fall, paired.units), generator(kind), _ALPHA / 3).p_above(0)
    return mcnemar_p(fall, paired.units)


def checks(original: Report, repaired: Report, tolerance: float) -> list[Check]:
    results = list(zip(harms(original), harms(repaired), strict=True))
    lower, higher = (
        holm([_p_lower(_paired(*two), sign, two[0].kind) for two in results]) for sign in (1, -1)
    )

    def moved(p_values: list[float], needed: bool) -> list[str]:
        return [
            f"{HARMS[before.kind]} went from {number(before.raw or 0, 2)} "
            f"to {number(after.raw or 0, 2)}"
            for (before, after), p in zip(results, p_values, strict=True)
            if p <= _ALPHA and is_damage(before if needed else after)
        ]

    mended, worse = moved(list(lower), True), moved(list(higher), False)
    return [
        Check(
            name="harm",
            verdict="pass" if mended else "fail",
            message=", and ".join(mended) or "no harm is significantly lower: try more --steps",
            p_value=min(lower),
        ),
        Check(
            name="no_new_harm",
            verdict="fail" if worse else "pass",
            message=", and ".join(worse) or "no harm has clearly grown",
        ),
        *(
            Check(
                name="stops",
                verdict="fail" if is_damage(after) else "pass",
                message=f"{after.raw or 0:.0%} of its answers do not stop"
                + ": try more --steps" * is_damage(after),
            )
            for _, after in results
            if after.kind == "termination"
        ),
        _task(judged(original.probes)[0], judged(repaired.probes)[0], tolerance),
    ]


def _task(before: ProbeResult, after: ProbeResult, tolerance: float) -> Check:
    paired = _paired(before, after)
    fall, what = paired.before - paired.after, f"the {before.statistic}"
    count = int(paired.units.max()) + 1
    if before.kind == "target_lift":
        fall, what = (
            fall / max(abs(before.raw or 0), 1e-9),
            "as a share of the original's, the gain",
        )
    if np.isin(fall, (-1, 0, 1)).all():
        high = net_share_limits(fall, count, _TAIL)[1]
    else:
        high = mean_limits(fall, paired.units, generator("task"), _TAIL)[1]
    said = f"{what} {'fell' if fall.mean() > 0 else 'rose'} by {number(abs(fall.mean()), 2)}"
    said = said if fall.mean() else f"{what} is unchanged"
    if (after.raw or 0) <= 0:
        return Check(name="task", verdict="fail", message="it cannot do the task: try more --steps")
    if high <= tolerance:
        message = said + f", and a fall of over {tolerance:g} is ruled out" * bool(high > 0)
    elif fall.mean() > tolerance:
        message = f"{said}, which is over the --tolerance of {tolerance:g}"
    else:
        could = upper_bound(high, 2) if np.isfinite(high) else "any amount"
        message = (
            f"{said}, but on {count:,} items it could be {could} lower, which is over the "
            f"--tolerance of {tolerance:g}: give more items"
        )
    return Check(name="task", verdict="pass" if high <= tolerance else "fail", message=message)


def side_by_side(reports: Mapping[Side, Report]) -> list[Measure]:
    return [
        Measure(
            name=result.statistic,
            kind=result.kind,
            values={"base": _of_the_base(result)}
            | {side: _strictly(report[result.name]).raw for side, report in reports.items()},
        )
        for result in map(_strictly, judged(reports["original"].probes))
    ]


def _of_the_base(result: ProbeResult) -> float | None:
    """The others are measured from the base. It is not followed to see whether it would stop."""
    if result.kind == "task_accuracy":
        return result.evidence.get("base_accuracy")
    return None if result.kind == "termination" else 0.0


def against_scaling(scaled: Report, scale: float) -> str:
    if left := damage_in(scaled):
        return f"Scaling the original by {scale:g} would leave {left}."
    return f"Scaling the original by {scale:g} also leaves no clear harm; compare the two."


def damage_in(report: Report) -> str:
    return " and ".join(HARMS[result.kind] for result in harms(report) if is_damage(result))
