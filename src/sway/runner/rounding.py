"""Whether half precision could have decided a verdict, and what is said if so."""

import numpy as np

from sway.models.views import NUDGED_BASE, View
from sway.probes.base import Probe
from sway.results.report import Check, ProbeResult, Rounding
from sway.results.text import number
from sway.runner.context import RunContext

_REACH = 20
"""Rounding adds to the fine-tune's effect and to its nulls' alike. From so many times the floor, it
moves their ratio by less than a twentieth."""
_MOST_LOST = 0.1
_FLOOR_ITEMS = 64


def measure_rounding(probe: Probe, result: ProbeResult, context: RunContext) -> Rounding | None:
    """None unless the probe compared a fine-tune with its base in half precision."""
    if result.verdict in ("skip", "error") or probe.needs != "fine_tune":
        return None
    if (dtype := context.provenance.dtype or "fp32") == "fp32":
        return None
    for request in probe.measurements():
        columns = context.already_measured(request)
        if columns is None or (effect := request.effect(columns)) is None:
            continue
        some = request.on(np.arange(0, count := len(request.items), -(-count // _FLOOR_ITEMS)))
        scales = {view.scale for view in context.views_asked if not view.is_null} - {0, 1}
        lost = (context.scheduler.model.lost_to_rounding(View(scale)) for scale in scales)
        return Rounding(
            dtype=dtype,
            effect=effect,
            floor=request.effect(context.measure(some, NUDGED_BASE)) or 0.0,
            lost_in_scaling=max(lost, default=0.0),
        )
    return None


def doubt_about(result: ProbeResult, context: RunContext) -> str | None:
    """The cause, if rounding is within reach of the result."""
    if (found := result.rounding) is None or (context.untrained and context.models.adapter):
        return None
    if found.lost_in_scaling > _MOST_LOST:
        return f"{found.dtype} rounds away {found.lost_in_scaling:.0%} of the scaled change"
    within_a_limit = result.verdict == "pass" and result.better == "lower"  # rounding only adds
    if found.effect >= _REACH * found.floor or within_a_limit:
        return None
    return (
        f"the fine-tune's effect is only {number(found.effect / found.floor, 2)}× that of "
        f"{found.dtype}'s own rounding"
    )


def in_doubt(result: ProbeResult, cause: str) -> ProbeResult:
    """For when it cannot be redone."""
    check = Check(
        name="rounding",
        verdict="warn",
        message=f"{cause}, so it cannot be judged in that precision",
    )
    return result.model_copy(
        update={
            "verdict": "warn",
            "score": 0.0,
            "message": check.message,
            "checks": [check],
            "advice": 'Run it with "dtype: fp32" on a device that has the memory, such as the CPU.',
        }
    )
