import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from sway.stats import ridge


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 5, 1), (20, 40, 3)], ids=["tall", "wide"])
def test_each_row_is_predicted_by_a_fit_on_the_others(monkeypatch, shape, intercept):
    rng, (rows, features, outputs) = np.random.default_rng(0), shape
    x = rng.normal(size=(rows, features))
    y = x[:, :outputs] + rng.normal(size=(rows, outputs)) + 3
    x -= x.mean(0)
    x /= np.linalg.norm(x) / rows**0.5
    monkeypatch.setattr(ridge, "_PENALTIES", [0.1, 1.0, 10.0])
    fits = [
        cross_val_predict(Ridge(penalty, fit_intercept=intercept), x, y, cv=LeaveOneOut()).reshape(
            y.shape
        )
        for penalty in ridge._PENALTIES
    ]
    best = min(fits, key=lambda fit: np.square(fit - y).sum())
    assert ridge.held_out_predictions(7 * x, y, intercept=intercept) == pytest.approx(best)
