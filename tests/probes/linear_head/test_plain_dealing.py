"""Cases in which a right number could lead to a wrong decision."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from sway.probes.linear_head.folds import FoldShuffler
from sway.stats.arrays import generator

from helpers import labelled

CLEAR = labelled.clusters(signal=4)


def test_the_saved_heads_thresholds_are_measured_at_its_own_c(tmp_path):
    # The last fold's labels are rotated. Where it takes part in choosing C, every head is wrong
    # and the least confident wins. Where it does not, every head is right and the surest wins.
    rows = labelled.clusters(signal=7)
    for row in rows:
        if row["fold"] == 2:
            row["label"] = labelled.NAMES[labelled.NAMES.index(row["label"]) - 1]
    result = labelled.probe(tmp_path, rows, c_values=[0.01, 1, 100], guard_class="action")
    found = result.evidence
    assert found["fold_c"] == [0.01, 0.01, 100]  # so whichever C is best, some fold has another
    vectors, labels = labelled.arrays(rows)
    reference = cross_val_predict(
        LogisticRegression(C=found["best_c"], tol=1e-10, max_iter=10_000),
        vectors,
        labels,
        cv=PredefinedSplit([row["fold"] for row in rows]),
        method="predict_proba",
    )
    false = (reference.argmax(1) == 0) & (labels != "action")
    at_best = found["at_best_c"]
    for point, guard in zip(at_best["abstention"], at_best["guard_sweep"], strict=True):
        kept = reference.max(1) >= point["threshold"]
        assert (point["accepted"], guard["false_positives"]) == (kept.sum(), false[kept].sum())
    assert at_best["abstention"] != found["abstention"]
    assert result.exhibits[0].rows[1][::4] == ["saved head's C", at_best["ece"]]
    assert any("saved head's C" in exhibit.title for exhibit in result.exhibits)
    curves = {e.title: e.series[0].y for e in result.exhibits if e.type == "curves"}
    assert curves["Abstention"] == [point["coverage"] for point in at_best["abstention"]]


@pytest.mark.parametrize(("signal", "verdict"), [(6, "pass"), (0, "fail")])
def test_a_rare_class_that_c_1_never_gives_is_still_tested(tmp_path, signal, verdict):
    rows = labelled.clusters(150, signal=0, names=["chat"] * 9 + ["action"], width=10)
    for row in rows:
        shift = signal * (row["label"] == "action") * np.eye(10)[0]
        row["embedding"] = (0.04 * (row["embedding"] + shift)).tolist()
    result = labelled.probe(tmp_path, rows, c_values=[1, 100], assert_macro_f1_gte=0)
    assert (result.verdict, result.evidence["null_chooses_c"]) == (verdict, not signal)


@pytest.mark.parametrize("seed", range(3))
def test_a_readable_label_behind_a_common_offset_passes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rare, vectors = rng.random(400) < 0.2, rng.normal(size=(400, 32))
    vectors[:, 0] += 30
    vectors[:, 1] += 1.5 * rare
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = [
        {"text": i, "label": str(label), "embedding": vector}
        for i, (label, vector) in enumerate(zip(rare.tolist(), vectors.tolist(), strict=True))
    ]
    result = labelled.probe(tmp_path, rows, c_values=[1, 100])
    at_one = result.evidence["by_c"][0]["mean_accuracy"]
    assert at_one == pytest.approx(result.evidence["majority_accuracy"], abs=0.005)
    assert (result.verdict, result.null.observed) == ("pass", result.raw)


def test_a_draw_of_the_null_is_the_whole_probe_on_shuffled_labels(tmp_path):
    rows, grid = labelled.clusters(signal=1), {"c_values": [0.001, 0.1, 100]}
    result = labelled.probe(tmp_path, rows, **grid)
    found = {name: np.array(result.evidence[name]) for name in ("labels", "folds")}
    shuffle = FoldShuffler(found["labels"], np.arange(len(rows)), found["folds"])
    for index in range(2):
        labels = shuffle(generator(0, f"label_shuffle_refit {index}"))
        again = [row | {"label": labelled.NAMES[n]} for row, n in zip(rows, labels, strict=True)]
        assert labelled.probe(tmp_path, again, **grid).raw == result.null.draws[index]


def test_sufficient_on_a_subset_says_that_the_whole_set_loses_to_the_baseline(tmp_path):
    rows = [
        {**row, "hit": i >= 45, "baseline": row["label"] if i >= 45 else "chat"}
        for i, row in enumerate(CLEAR[:45] + labelled.clusters(225, signal=1.5)[45:])
    ]
    message = labelled.probe(tmp_path, rows, subsets={"residual": {"hit": False}}).message
    assert "linear head sufficient" in message
    assert "though the whole set has accuracy" in message
    assert "not above the baseline's" in message


def test_sufficient_says_that_a_guard_with_no_false_positives_is_never_given(tmp_path):
    rare = [{**row, "id": f"x{row['id']}", "label": "wipe"} for row in CLEAR[:9:3]]
    rows = CLEAR + [{**row, "text": row["id"]} for row in rare]
    fields = {"guard_class": "wipe", "assert_guard_false_rate_lte": 0, "c_values": [0.1]}
    result = labelled.probe(tmp_path, rows, **fields)
    assert result.verdict == "pass"
    assert 'no row of "wipe" is recognised' in result.message


def test_a_partial_baseline_is_not_passed_off_as_the_whole_sets_accuracy(tmp_path):
    rows = [{**row, "baseline": row["label"]} for row in CLEAR[:2]] + CLEAR[2:]
    assert "has 2 rows with a baseline, and there" in labelled.probe(tmp_path, rows).message


def test_a_class_that_a_subset_cannot_learn_is_named(tmp_path):
    rows = [{**row, "hit": row["label"] == "chat" and i > 1} for i, row in enumerate(CLEAR)]
    notes = labelled.report(tmp_path, rows, subsets={"residual": {"hit": False}}).notes
    assert any('in the subset "residual", every row of "chat"' in note for note in notes)


def test_leaky_folds_are_not_reported_as_a_failure(tmp_path):
    result = labelled.probe(tmp_path, [{**row, "group": i % 30} for i, row in enumerate(CLEAR)])
    assert result.verdict == "warn"
    assert result.evidence["recommendation_reason"] == "the warning must be settled first"
