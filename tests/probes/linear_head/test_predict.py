"""`sway predict`, against the saved tensors applied by hand; and encoders side by side."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from probes.linear_head.test_features import ROWS, plain_states
from safetensors.numpy import load_file
from scipy.special import softmax
from scipy.stats import binomtest
from sentence_transformers import SentenceTransformer

from sway.models.embeddings import DEFAULT_ENCODER

from helpers import harness, labelled, tiny

RELEASED = Path(__file__).parents[2] / "released" / "0.1.0"


def predict(head, file, *flags):
    done = harness.cli("predict", head, file, *flags)
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()]


def by_hand(folder, vectors):
    head = load_file(folder / "linear_head" / "head.safetensors")
    return softmax(vectors @ head["weight"].T + head["bias"], axis=1)


def chances(records):
    return np.array([list(record["probabilities"].values()) for record in records])


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "new.txt").write_text("\n".join(tiny.TEXTS[::5]))
    return tmp_path / "new.txt"


def test_the_guard_threshold_is_saved_judged_and_applied(tmp_path):
    rows, limit = (
        labelled.clusters(),
        {"guard_class": "action", "assert_guard_false_rate_lte": 0.02},
    )
    assert labelled.probe(tmp_path, rows, **limit).verdict == "fail"
    assert labelled.probe(tmp_path, rows, **limit, guard_threshold=1).verdict == "warn"
    guarded = labelled.probe(tmp_path, rows, **limit, guard_threshold=0.95)
    assert guarded.verdict == "pass"
    assert f"{guarded.evidence['guard_false_positives']} of all" not in guarded.model_dump_json()
    expected = by_hand(tmp_path, np.array([row["embedding"] for row in rows]))
    found = predict(tmp_path / "linear_head", tmp_path / "rows.json")
    np.testing.assert_allclose(chances(found), expected, atol=1e-6)
    demoted = (expected.argmax(1) == 0) & (expected[:, 0] < 0.95)
    assert 0 < demoted.sum() < (expected.argmax(1) == 0).sum()
    best = np.where(demoted, 1 + expected[:, 1:].argmax(1), expected.argmax(1))
    assert [r["predicted"] for r in found] == [labelled.NAMES[index] for index in best]
    assert [r["demoted"] for r in found] == demoted.tolist()
    plain = predict(tmp_path / "linear_head", tmp_path / "rows.json", "--guard-threshold", 0)
    assert [r["predicted"] for r in plain] == [labelled.NAMES[i] for i in expected.argmax(1)]

    lines = (tmp_path / "linear_head" / "predictions.jsonl").read_text().splitlines()
    for record in map(json.loads, lines):
        assert record["probabilities"][record["predicted"]] == record["confidence"]
        assert sum(record["probabilities"].values()) == pytest.approx(1)


def test_texts_go_through_the_heads_encoder_and_template(tmp_path, texts):
    result = labelled.probe(tmp_path, ROWS, input_template="query: {text}")
    assert f"on {DEFAULT_ENCODER}" in result.message
    vectors = SentenceTransformer(DEFAULT_ENCODER).encode([f"query: {t}" for t in tiny.TEXTS[::5]])
    head = tmp_path / "linear_head" / "head.safetensors"
    np.testing.assert_allclose(chances(predict(head, texts)), by_hand(tmp_path, vectors), atol=1e-4)
    texts.write_text("=1+1\n")
    predict(head, texts, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["text"], float(row[f"p({row['predicted']})"])) == (
        "'=1+1",
        float(row["confidence"]),
    )


def test_a_fine_tunes_head_needs_that_very_fine_tune(base, noise, tmp_path, texts):
    adapter = shutil.copytree(noise, tmp_path / "adapter")
    labelled.probe(tmp_path, ROWS, {"adapter": adapter}, layer=1, pooling="last")
    states = plain_states(base, noise, tiny.TEXTS[::5], 1, "last")
    expected = by_hand(tmp_path, states / np.linalg.norm(states, axis=1, keepdims=True))
    head = tmp_path / "linear_head"
    np.testing.assert_allclose(chances(predict(head, texts)), expected, atol=1e-4)
    tiny.save_noise(adapter, base, tiny.lora(r=2))
    refused = harness.cli("predict", head, texts)
    assert (refused.exit_code, "its files are not those" in refused.output) == (2, True)
    np.testing.assert_allclose(chances(predict(head, texts, "--model", noise)), expected, atol=1e-4)


def test_a_released_head_still_predicts():
    rows = RELEASED / "data" / "examples.jsonl"
    found = predict(RELEASED / "head.safetensors", rows)
    head = load_file(RELEASED / "head.safetensors")
    vectors = np.array([json.loads(line)["embedding"] for line in rows.read_text().splitlines()])
    expected = softmax(vectors @ head["weight"].T + head["bias"], axis=1)
    np.testing.assert_allclose(chances(found), expected, atol=1e-6)


def test_what_cannot_be_predicted_is_refused(tmp_path, texts):
    labelled.probe(tmp_path, labelled.clusters())
    head, narrow = tmp_path / "linear_head", tmp_path / "narrow.jsonl"
    narrow.write_text('[{"embedding": [1, 2]}]')
    for arguments, said in [
        ((head, texts), "fitted on given embeddings"),
        ((head, narrow), "reads 6 numbers, and these embeddings have 2"),
        ((head, narrow, "--guard-threshold", 0.5), "no guard class"),
        ((texts, texts), "no saved head"),
        ((head, tmp_path / "none.csv"), "does not exist"),
    ]:
        done = harness.cli("predict", *arguments)
        assert (done.exit_code, said in done.output) == (2, True), done.output


def test_encoders_are_compared_on_the_same_folds(tmp_path):
    blind = SentenceTransformer(DEFAULT_ENCODER)
    blind[0].auto_model.embeddings.word_embeddings.weight.data.zero_()
    blind.save(weak := str(tmp_path / "weak"))
    rows = labelled.without(ROWS, "fold")
    alone = [labelled.probe(tmp_path, rows, embedding_model=m) for m in (weak, DEFAULT_ENCODER)]
    both = labelled.probe(tmp_path, rows, embedding_model=[weak, DEFAULT_ENCODER])
    rival = both.evidence["encoders"][DEFAULT_ENCODER]
    assert [both.raw, rival["macro_f1"]] == [result.raw for result in alone]
    first, second = (np.array([item.value for item in result.items]) for result in alone)
    wins, losses = int((second > first).sum()), int((second < first).sum())
    assert rival["p_value"] == pytest.approx(binomtest(wins, wins + losses).pvalue)
    assert f"{DEFAULT_ENCODER} is more accurate" in both.message
    assert (tmp_path / "linear_head" / rival["head"]["file"]).is_file()
