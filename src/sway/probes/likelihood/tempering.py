"""Telling sharper predictions from lost knowledge, by giving each model its own temperature.

Training on a model's likeliest answers makes it surer of itself. That raises its loss on other
text, though it ranks the tokens as before. A temperature undoes just that: it changes no ranking.
"""

from dataclasses import dataclass

import numpy as np

from sway.models.requests import TEMPERATURES, Columns
from sway.stats.arrays import Floats, Ints

_FOLDS = 10
_KNOTS = np.log(TEMPERATURES)
_TRIED = np.linspace(_KNOTS[0], _KNOTS[-1], 601)
"""A third of a percent apart. Near its least value, the mean loss hardly changes over that."""


@dataclass(frozen=True)
class Rise:
    """Each item's rise in loss from the base's, in nats a token."""

    plain: Floats
    judged: Floats
    """With each model at its own temperature; or the plain rise, if those are None."""
    base_temperature: float | None = None
    temperature: float | None = None


def rise_in_loss(columns: Columns, units: Ints) -> Rise:
    """Each item is judged at the temperatures that suit the other folds of `units` best."""
    from scipy.interpolate import CubicSpline

    plain, folds = 0 - columns["gain"], units % _FOLDS
    if not (folds.any() and {"base_tempered", "view_tempered"} <= columns.keys()):
        return Rise(plain, plain)
    base, view = (
        -columns[f"{side}_tempered"] / columns["tokens"][:, None] for side in ("base", "view")
    )
    if not np.isfinite([base, view]).all():
        raise FloatingPointError("the statistic is not finite")
    judged = np.empty(len(plain))
    for fold in np.unique(folds):
        held = folds == fold
        before, after = (
            CubicSpline(_KNOTS, losses[held], axis=1)(best)
            for losses, best in zip((base, view), _best(base[~held], view[~held]), strict=True)
        )
        judged[held] = after - before
    return Rise(plain, judged, *np.exp(_best(base, view)).tolist())


def _best(base: Floats, view: Floats) -> tuple[float, float]:
    """The log of the temperature at which each has its least mean loss.

    The fine-tune is never sharpened more than its base is. Flatter predictions are no harmless
    change: whoever samples from them gets worse text.
    """
    from scipy.interpolate import CubicSpline

    of_base, of_view = (
        float(_TRIED[CubicSpline(_KNOTS, losses.mean(0))(_TRIED).argmin()])
        for losses in (base, view)
    )
    return of_base, max(of_view, min(of_base, 0.0))
