import pytest

from sway.probes.linear_head import fitting

from helpers import labelled

CLEAR = labelled.clusters(signal=4)


def test_signal_passes_and_noise_fails_on_the_null_alone(tmp_path):
    signal = labelled.probe(tmp_path, CLEAR)
    assert signal.verdict == "pass"
    assert signal.evidence["recommendation"] == "linear head sufficient"
    assert signal.ci_95[0] < signal.raw <= signal.ci_95[1]
    assert signal.evidence["fits"] == 3 + 1 + 3 * len(signal.null.draws)
    assert signal.evidence["unconverged_fits"] == 0
    noise = labelled.probe(tmp_path, labelled.clusters(signal=0), assert_macro_f1_gte=0)
    assert [check.verdict for check in noise.checks[:2]] == ["fail", "pass"]


@pytest.mark.parametrize(
    "limit",
    [
        {"assert_macro_f1_gte": 0.99},
        {"assert_accuracy_gte": 0.99},
        {"assert_guard_false_rate_lte": 0},
    ],
)
def test_each_threshold_fails_the_probe_and_withholds_sufficient(tmp_path, limit):
    result = labelled.probe(tmp_path, labelled.clusters(), guard_class="action", **limit)
    assert [check.name for check in result.checks if check.verdict == "fail"] == list(limit)
    assert result.evidence["recommendation"] == "need more data"


def test_sufficient_still_names_the_guards_errors(tmp_path):
    result = labelled.probe(tmp_path, labelled.clusters(), guard_class="action")
    false = sum(row[0] for row in result.evidence["confusion_matrix"][1:])
    assert f'{false} of all 90 rows would be wrongly called "action"' in result.message


def test_a_subset_is_refitted_alone_and_the_hardest_decides(tmp_path):
    hard = [
        {**row, "id": f"h{i}", "text": f"hard {i}", "tags": ["x", "hard"], "Fast Path": False}
        for i, row in enumerate(labelled.clusters(45, signal=0, seed=1))
    ]
    rows = [{**row, "Fast Path": True} for row in CLEAR] + hard
    subsets = {
        "easy": {"Fast Path": "TRUE"},
        "residual": {"fast_path": False},
        "tagged": {"tags": "hard", "label": ["chat", "status"]},
    }
    result = labelled.probe(tmp_path, rows, subsets=subsets)
    found, alone = result.evidence, labelled.probe(tmp_path, hard).evidence
    for key in ("by_c", "confusion_matrix", "abstention", "by_tag", "macro_f1_ci_95"):
        assert found["subsets"]["residual"][key] == alone[key]
    assert [subset["num_examples"] for subset in found["subsets"].values()] == [90, 45, 30]
    assert (result.verdict, found["recommendation"]) == ("pass", "need more data")


def test_a_subset_that_cannot_be_fitted_withholds_sufficient(tmp_path):
    found = labelled.probe(tmp_path, CLEAR, subsets={"one": {"label": "chat"}}).evidence
    assert "add rows of another class" in found["skipped_subsets"]["one"]
    assert found["recommendation"] == "need more data"


@pytest.mark.parametrize(("perfect", "advice"), [(True, "need more"), (False, "linear head")])
def test_the_head_must_beat_the_baseline(tmp_path, perfect, advice):
    rows = [{**row, "baseline": row["label"] if perfect else "chat"} for row in CLEAR]
    assert labelled.probe(tmp_path, rows).evidence["recommendation"].startswith(advice)


def test_equal_scores_choose_the_c_with_the_better_probabilities(tmp_path):
    found = labelled.probe(tmp_path, labelled.clusters(signal=20), c_values=[1e-4, 1]).evidence
    assert [point["mean_macro_f1"] for point in found["by_c"]] == [1, 1]
    assert (found["best_c"], found["fold_c"]) == (1, [1, 1, 1])


UNFOLDED = labelled.without(CLEAR, "fold")


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ([{**row, "label": "chat"} for row in CLEAR], 'every row has the label "chat"'),
        ([{**row, "group": row["label"]} for row in UNFOLDED], "there are 3: add 2"),
        ([{**row, "fold": 0} for row in CLEAR], 'the same "fold"'),
        (UNFOLDED[:9], "the largest class has 3 rows"),
        ([{**row, "fold": row["label"]} for row in CLEAR], "can hardly be shuffled"),
        (CLEAR[:1] + CLEAR[4:5], "can hardly be shuffled"),
    ],
)
def test_too_little_data_is_a_skip_that_says_what_is_needed(tmp_path, rows, advice):
    result = labelled.probe(tmp_path, rows, c_values=[0.1, 1])
    assert result.verdict == "skip"
    assert advice in result.message
    assert result.evidence.get("recommendation") is None


def test_a_class_with_one_example_is_named_and_cannot_vouch_as_the_guard(tmp_path):
    rows = [*UNFOLDED, {"text": "lone", "label": "rare", "embedding": [0, 0, 0, 9, 0, 0]}]
    report = labelled.report(tmp_path, rows)
    assert report["linear_head"].evidence["per_class"]["rare"]["recall"] == 0
    assert any('"rare" lies in one fold' in note for note in report.notes)
    guarded = labelled.probe(tmp_path, rows, guard_class="rare", assert_guard_false_rate_lte=0.1)
    assert (report.verdict, guarded.verdict) == ("pass", "warn")


def test_features_that_never_vary_fail(tmp_path):
    result = labelled.probe(tmp_path, [{**row, "embedding": [0.1, 0.7]} for row in CLEAR])
    assert (result.verdict, result.evidence["accuracy"]) == ("fail", pytest.approx(1 / 3))


def test_fits_that_do_not_converge_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_STEPS", 1)
    report = labelled.report(tmp_path, CLEAR)
    fits = report["linear_head"].evidence["fits"]
    assert report["linear_head"].evidence["unconverged_fits"] == fits > 0
    assert any(f"{fits} of {fits} fits did not converge" in note for note in report.notes)
