"""Whether an export is the fine-tune at another strength.

A well-trained model is nearly sure of its answers at half and at twice its strength, so the share
that survived hardly moves. Log-odds do, and the fine-tune itself can be run at any strength.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sway.models.requests import LogLikelihood
from sway.models.views import SCALING_SETTINGS, View
from sway.probes.base import ProbeContext
from sway.probes.export.survival import LogProbs
from sway.results.text import number
from sway.stats.arrays import Floats

_ITEMS = 16
_GRID = (0.125, 0.25, 0.5, 2.0, 4.0)
_EXPLAINED = 0.8
"""The share of the export's squared error that another strength must account for."""
_SUREST = -1e-4
"""Nearer to 0, a log-probability in single floats says little about the odds."""
_LEAST = -20.0
"""A base may give a token that it never learned a log-probability of -1,000, which would outweigh
all the other tokens."""
_SAME = 0.005
"""Of the fine-tune's squared effect. With less error than this, there is nothing to explain."""
_AS_GOOD, _SLACK = 1.2, 0.002
"""A lost setting is the likelier story, so it is named if it fits nearly as well as any strength:
within so many times that error, and this share of the whole."""
_NO_STRENGTH = 0.05
"""At no more than this, the export is the base, and not a weaker fine-tune."""
_SETTINGS = {"use_rslora": "rsLoRA's scaling (use_rslora)", "alpha_pattern": "its alpha_pattern"}


@dataclass(frozen=True)
class Rescaled:
    scale: float
    lost: tuple[str, ...]
    """The settings of the adapter's config without which it has that strength."""

    @property
    def has_adapter(self) -> bool:
        return bool(self.lost) or self.scale > _NO_STRENGTH

    def __str__(self) -> str:
        if self.lost:
            return f"the adapter without {' and '.join(_SETTINGS[name] for name in self.lost)}"
        return f"the fine-tune at {number(self.scale, 2)}× its strength"


def _log_odds(log_probs: Sequence[Floats]) -> Floats:
    capped = np.clip(np.concatenate(log_probs[:_ITEMS]).astype(float), _LEAST, _SUREST)
    odds: Floats = capped - np.log(-np.expm1(capped))
    return odds


def fit_scale(context: ProbeContext, request: LogLikelihood, found: LogProbs) -> Rescaled | None:
    base = _log_odds(found.base)
    e = _log_odds(found.export) - _log_odds(found.exported_base or found.base)
    d = _log_odds(found.ft) - base
    if (error := _square(e - d)) < _SAME * _square(d):
        return None
    few = request.on(np.arange(min(_ITEMS, len(request.items))))

    def effects(views: Sequence[View]) -> list[Floats]:
        results = context.measure_views(few, views)
        return [_log_odds(list(columns["view_tokens"])) - base for columns in results]

    known = {0.0: 0 * d, 1.0: d} | dict(zip(_GRID, effects([*map(View, _GRID)]), strict=True))
    for _ in range(2):
        scale = _nearest(known, e)
        known[scale] = effects([View(scale)])[0]
    least = _square(e - known[scale])
    lost = [(name,) for name in SCALING_SETTINGS] + [SCALING_SETTINGS]
    views = [view for names in lost if context.supports(view := View(without=names))]
    errors = {
        view.without: _square(e - own) for view, own in zip(views, effects(views), strict=True)
    }
    best = min(errors, key=errors.__getitem__, default=None)
    if best and errors[best] <= min(_AS_GOOD * least + _SLACK * error, (1 - _EXPLAINED) * error):
        return Rescaled(scale, best)
    return Rescaled(scale, ()) if least <= (1 - _EXPLAINED) * error else None


def _nearest(known: dict[float, Floats], e: Floats) -> float:
    """The strength whose effect is nearest to `e`, along straight lines between those known."""
    scales, candidates = sorted(known), []
    for low, high in pairwise(scales):
        step = known[high] - known[low]
        part = float(np.clip((e - known[low]) @ step / max(_square(step), 1e-12), 0, 1))
        candidates.append((_square(e - known[low] - part * step), low + part * (high - low)))
    return round(min(candidates)[1], 3)


def _square(values: Floats) -> float:
    return float(values @ values)
