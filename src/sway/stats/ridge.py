"""What a linear head could read from features: ridge regression, leaving out each row in turn."""

import numpy as np

from sway.stats.arrays import Floats

_PENALTIES = np.logspace(-3, 3, 13)


def held_out_predictions(features: Floats, targets: Floats, *, intercept: bool = True) -> Floats:
    """[rows, targets], each from a fit on the other rows, at the penalty that does best."""
    from sklearn.linear_model import RidgeCV

    x = features.astype(np.float64)
    x -= x.mean(0) * intercept
    x /= np.linalg.norm(x) / len(x) ** 0.5 or 1
    # With a `scoring`, the stored results are predictions rather than squared errors.
    ridge = RidgeCV(
        _PENALTIES, fit_intercept=intercept, scoring="neg_mean_squared_error", store_cv_results=True
    )
    found = ridge.fit(x, targets).cv_results_.reshape(*targets.shape, -1)
    best: Floats = found[..., np.square(found - targets[..., None]).sum((0, 1)).argmin()]
    return best
