"""How a probe's effect compares with the rounding of the precision that it ran in."""

import numpy as np

from sway.models.views import NUDGED_BASE, View
from sway.probes.base import Probe
from sway.results.report import ProbeResult, Rounding
from sway.runner.context import RunContext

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
        lost = (context.model.lost_to_rounding(View(scale)) for scale in scales)
        return Rounding(
            dtype=dtype,
            effect=effect,
            floor=request.effect(context.measure(some, NUDGED_BASE)) or 0.0,
            lost_in_scaling=max(lost, default=0.0),
        )
    return None
