"""Draws null adapters and measures them exactly as the real adapter was measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sway.models.requests import joined
from sway.models.views import FT, View
from sway.probes.criteria import BeatsNullAdapters
from sway.runner.context import RunContext
from sway.runner.null_adapter import NullAdapter
from sway.runner.subset import null_subset
from sway.stats.arrays import Ints, stable_hash
from sway.stats.scales import Scale
from sway.stats.sequential import SequentialResult, sequential_test, z_score
from sway.suite.spec import ProbeSpec


@dataclass(frozen=True)
class Calibrated:
    test: SequentialResult
    scale: Scale
    num_items: int
    z_by_rank: dict[str, float | None]


def calibrate(
    criterion: BeatsNullAdapters,
    probe: ProbeSpec,
    null_spec: NullAdapter,
    context: RunContext,
    share: float,
) -> Calibrated:
    items, size = criterion.measurement.items, null_spec.max_prompts
    least = min(criterion.min_items, criterion.max_items or len(items))
    whole = context.already_measured(criterion.measurement) or {}

    def real(rows: Ints) -> float:
        return float(criterion.statistic({k: v[rows] for k, v in whole.items()}, rows))

    balance = real if whole and criterion.balanced else None
    parts = null_subset(
        items, criterion.per_item, criterion.strata, size, context.seed, least, balance
    )
    rows = np.concatenate(parts)
    measurements = [criterion.measurement.on(part) for part in parts]
    scale = criterion.scale
    if not isinstance(scale, Scale):
        scale = scale(len(np.unique(items.units[rows])))

    def statistics(views: Sequence[View]) -> list[float]:
        results = [context.measure_views(measurement, views) for measurement in measurements]
        return [float(criterion.statistic(joined(of), rows)) for of in zip(*results, strict=True)]

    def nulls(draws: range, size: float = 1.0) -> list[View]:
        seeds = [stable_hash(context.seed, null_spec.seed_base + draw) for draw in draws]
        return [View(size, seed, null_spec.init_scale) for seed in seeds]

    if criterion.observed:
        observed = criterion.observed(rows)
    elif whole:
        observed = real(rows)
    else:
        observed, *_ = statistics([FT, *nulls(range(null_spec.looks[0]))])  # one pass of the base
    test = sequential_test(
        observed,
        lambda draws: statistics(nulls(draws)),
        scale,
        alpha=probe.alpha,
        min_z=probe.assert_z_gte,
        min_ratio=criterion.min_ratio,
        looks=null_spec.looks,
        share=share,
    )
    z_by_rank = {}
    for multiplier in null_spec.rank_multipliers:
        enlarged = statistics(nulls(range(len(test.draws)), math.sqrt(multiplier)))
        z = z_score(observed, np.array(enlarged), scale)
        z_by_rank[str(multiplier)] = z if z is not None and math.isfinite(z) else None
    if not null_spec.cache:
        context.forget_nulls()
    return Calibrated(test, scale, len(rows), z_by_rank)
