"""The probe's numbers beside those of plain, cold-started scikit-learn fits."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict

from helpers import labelled

C_VALUES = [0.001, 0.03, 100]


def plain(c=1.0):
    return LogisticRegression(C=c, tol=1e-10, max_iter=5000)


def search(features, labels, folds):
    scoring = ["accuracy", "f1_macro"]
    grid = GridSearchCV(
        plain(), {"C": C_VALUES}, cv=PredefinedSplit(folds), scoring=scoring, refit="f1_macro"
    )
    return grid.fit(features, labels)


@pytest.mark.parametrize("names", [("no", "007", "null", "007"), ("yes", "no", "no")])
def test_the_grid_the_nested_scores_and_the_saved_head(tmp_path, names):
    rows = labelled.clusters(132, signal=1.5, names=names)
    for row in rows:  # far from the origin and from unit length, which the solver corrects for
        row["embedding"] = [3 * value + 5 for value in row["embedding"]]
    result = labelled.probe(tmp_path, rows, c_values=C_VALUES[::-1])
    found, (features, labels) = result.evidence, labelled.arrays(rows)
    folds, classes = np.array([row["fold"] for row in rows]), sorted(set(names))

    grid = search(features, labels, folds)
    assert found["best_c"] == grid.best_params_["C"]
    for ours, theirs in [("accuracy", "accuracy"), ("macro_f1", "f1_macro")]:
        for what in ("mean", "std"):
            expected = grid.cv_results_[f"{what}_test_{theirs}"]
            assert [point[f"{what}_{ours}"] for point in found["by_c"]] == pytest.approx(expected)
        expected = grid.cv_results_[f"split1_test_{theirs}"]
        assert [point[f"fold_{ours}"][1] for point in found["by_c"]] == pytest.approx(expected)

    nested = np.empty((len(rows), len(classes)))
    for fold in range(3):
        inner = search(features[folds != fold], labels[folds != fold], folds[folds != fold])
        nested[folds == fold] = inner.predict_proba(features[folds == fold])
        assert found["fold_c"][fold] == inner.best_params_["C"]
    predicted = np.array(classes)[nested.argmax(1)]
    assert result.raw == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert found["confusion_matrix"] == metrics.confusion_matrix(labels, predicted).tolist()
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, nested), rel=1e-3)
    brier = metrics.brier_score_loss(np.searchsorted(classes, labels), nested, scale_by_half=False)
    assert found["brier"] == pytest.approx(brier, rel=1e-3)
    per_class = [list(found["per_class"][name].values()) for name in classes]
    expected = metrics.precision_recall_fscore_support(labels, predicted)
    np.testing.assert_allclose(np.transpose(per_class), expected)
    assert [item.value for item in result.items] == (predicted == labels).tolist()
    assert [classes[i] for i in found["predictions"]] == predicted.tolist()

    assert result.null.observed == result.raw

    with safe_open(tmp_path / "linear_head" / found["head"]["file"], "numpy") as head:
        weight, bias = head.get_tensor("weight"), head.get_tensor("bias")
        assert json.loads(head.metadata()["classes"]) == classes
    saved = softmax(features @ weight.T + bias, axis=1)
    np.testing.assert_allclose(saved, grid.predict_proba(features), atol=1e-3)
    assert found["head"]["size_bytes"] == weight.nbytes + bias.nbytes


def test_a_class_missing_from_a_training_fold_keeps_the_columns_in_place(tmp_path):
    rows = labelled.clusters()
    rows = [{**row, "fold": 0} if row["label"] == "action" else row for row in rows]
    report = labelled.report(tmp_path, rows)
    found, (features, labels) = report["linear_head"].evidence, labelled.arrays(rows)
    split = PredefinedSplit([row["fold"] for row in rows])
    with pytest.warns(RuntimeWarning, match="Number of classes in training fold"):
        expected = cross_val_predict(plain(), features, labels, cv=split, method="predict_proba")
    assert found["predictions"] == expected.argmax(1).tolist()
    assert found["confidences"] == pytest.approx(expected.max(1), abs=1e-3)
    assert found["missing_from_training"] == ["action"]
    assert any('"action" lies in one fold' in note for note in report.notes)
