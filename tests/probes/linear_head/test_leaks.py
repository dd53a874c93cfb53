"""Nothing that a head is scored on may reach its fit."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from sway.probes.linear_head.folds import FoldShuffler, inner_folds

from helpers import labelled

pytestmark = pytest.mark.slow


def paraphrases():
    """Groups of near copies, whose labels have nothing to do with where they lie."""
    rng = np.random.default_rng(0)
    return [
        {
            "text": f"{group} {copy}",
            "label": labelled.NAMES[group % 3],
            "group": group,
            "embedding": (centre + 0.05 * rng.normal(size=64)).tolist(),
        }
        for group, centre in enumerate(rng.normal(size=(45, 64)))
        for copy in range(4)
    ]


def test_labels_that_leak_only_through_groups_fail_when_grouped(tmp_path):
    leaky = labelled.probe(tmp_path, labelled.without(paraphrases(), "group"))
    assert (leaky.verdict, leaky.raw > 0.95) == ("pass", True)
    honest = labelled.probe(tmp_path, paraphrases(), assert_macro_f1_gte=0)
    assert (honest.verdict, honest.raw < 0.5) == ("fail", True)
    assert honest.evidence["recommendation"] == "representation inadequate"
    assert np.ptp(np.reshape(honest.evidence["folds"], (45, 4)), axis=1).max() == 0


def test_a_repeated_text_stays_in_one_fold_whatever_the_files_order(tmp_path):
    rows = labelled.without(labelled.clusters(60), "fold", "id")
    rows += [{**row, "text": f" {row['text'].upper()}"} for row in rows]
    forward, backward = (labelled.probe(tmp_path, r, folds=3).evidence for r in (rows, rows[::-1]))
    assert forward["folds"][:60] == forward["folds"][60:]
    assert forward["folds"] == backward["folds"][::-1]
    assert (forward["num_groups"], len(forward["fold_sizes"])) == (60, 3)


def test_holdout_rows_change_no_fit(tmp_path, monkeypatch):
    fitted, fit = [], LogisticRegression.fit

    def spy(model, features, labels):
        fitted[-1].append((model.C, features.tobytes(), labels.tobytes()))
        return fit(model, features, labels)

    monkeypatch.setattr(LogisticRegression, "fit", spy)
    pool = labelled.without(labelled.clusters(45), "fold")
    pool = [{**row, "group": i, "side": i % 2} for i, row in enumerate(pool)]
    held = [  # wrong labels, a new class, and rows that would join two of the pool's groups
        {**row, "id": f"h{i}", "label": ["new", "chat"][i % 2], "group": i + 1, "holdout": True}
        for i, row in enumerate(pool[:20])
    ]
    runs = []
    for rows, scored in [(pool, False), (held + pool, False), (held + pool, True)]:
        fitted.append([])
        fields = {"c_values": [0.1, 10], "folds": 3, "subsets": {"odd": {"side": 1}}}
        report = labelled.report(tmp_path, rows, evaluate_holdout=scored, **fields)
        head = (tmp_path / "linear_head" / "head.safetensors").read_bytes()
        result = report["linear_head"]
        runs.append((result.raw, result.ci_95, result.null, result.items, head[-84:]))
        assert (result.evidence["holdout"] is not None) == scored
    assert len(fitted[0]) > 30
    assert fitted[0] == fitted[1] == fitted[2]
    assert runs[0] == runs[1] == runs[2]

    found = result.evidence
    model = fit(LogisticRegression(C=found["best_c"], tol=1e-8), *labelled.arrays(pool))
    assert found["holdout"]["accuracy"] == model.score(*labelled.arrays(held))
    assert found["holdout"]["per_class"]["new"]["support"] == 10
    assert found["subsets"]["odd"]["holdout"]["num_examples"] == 10
    assert any("flattered by 20 rows" in note for note in report.notes)


@pytest.mark.parametrize("count", [2, 3, 8])
def test_a_folds_own_labels_do_not_choose_its_c(tmp_path, count):
    rows = labelled.clusters(48, signal=1.5, names=("a", "b", "b"))
    rows = [{**row, "fold": i // 3 % count} for i, row in enumerate(rows)]
    flipped = [{**r, "label": "ba"[r["label"] == "b"]} if r["fold"] == 0 else r for r in rows]
    one, other = (labelled.probe(tmp_path, r, c_values=[1e-3, 9]).evidence for r in (rows, flipped))
    own = np.array(one["folds"]) == 0
    assert (
        np.array(one["confidences"])[own].tolist() == np.array(other["confidences"])[own].tolist()
    )
    assert one["predictions"] != other["predictions"]


def test_two_folds_are_split_by_whole_units_to_choose_c():
    units = np.arange(40) // 2
    inner = inner_folds(units % 2, units, outer=0)
    assert set(inner[units % 2 == 0]) == {-1}
    assert set(inner[units % 2 == 1]) == {0, 1, 2, 3}
    assert (inner[::2] == inner[1::2]).all()


def test_the_null_moves_whole_groups_within_their_fold():
    units = np.arange(120) // 2
    labels, folds = np.minimum(units // 15, 2), units % 4 // 2 * (units > 20)
    shuffled = FoldShuffler(labels, units, folds)(np.random.default_rng(0))
    assert (shuffled != labels).any()
    assert (shuffled[::2] == shuffled[1::2]).all()
    for fold in (0, 1):
        assert sorted(shuffled[folds == fold]) == sorted(labels[folds == fold])


def test_groups_and_texts_that_span_given_folds_warn_with_their_count(tmp_path):
    rows = labelled.clusters(signal=4)
    assert labelled.probe(tmp_path, rows).verdict == "pass"
    for first, second, shared in [(0, 3, "group"), (1, 4, "group"), (2, 5, "text")]:
        rows[first][shared] = rows[second][shared] = f"shared {first}"
    result = labelled.probe(tmp_path, rows)
    assert result.verdict == "warn"
    assert "split 2 groups and 1 text" in result.message
    assert result.evidence["recommendation"] != "linear head sufficient"
