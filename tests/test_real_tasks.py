"""LoRAs really trained on pretrained models of each task, against peft's own output, and noise."""

import csv

import numpy as np
import peft
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from helpers import harness, tasks, tiny

pytestmark = pytest.mark.slow

with (tiny.ROOT / "suites" / "router" / "examples.csv").open() as _file:
    ROWS = [{"text": row["text"], "label": row["label"]} for row in csv.DictReader(_file)]
CLASSES = sorted({row["label"] for row in ROWS})
TRAINED, NOISE = {"steps": 40, "rate": 1e-3}, {"steps": 40, "rate": 1e-3, "noise": 0.01}


def accuracy(folder, adapter, rows, **fields):
    probe = {"kind": "task_accuracy", "target": rows, **fields}
    return harness.run(folder, probe, adapter=adapter)["task_accuracy"]


def right(result):
    return [bool(item.value) for item in result.items]


def test_distilbert(tmp_path):
    base = "distilbert/distilbert-base-uncased"
    trained, noise = (
        tasks.train_classifier(tmp_path / name, base, ROWS, CLASSES, **how)
        for name, how in (("trained", TRAINED), ("noise", NOISE))
    )
    network, words = tasks.load_classifier(base, len(CLASSES))
    with torch.no_grad():
        logits = tasks.classify(
            peft.PeftModel.from_pretrained(network, trained).eval(), words, ROWS
        )
    result = accuracy(tmp_path, trained, ROWS, labels=CLASSES)
    assert right(result) == [
        CLASSES[i] == row["label"] for i, row in zip(logits.argmax(1), ROWS, strict=True)
    ]
    assert result.verdict == "pass"
    assert accuracy(tmp_path, noise, ROWS, labels=CLASSES).verdict in ("warn", "fail")


def test_flan_t5(tmp_path):
    base, rows = (
        "google/flan-t5-small",
        [{"prompt": f"intent: {r['text']}", "completion": r["label"]} for r in ROWS],
    )
    trained, noise = (
        tasks.train_seq2seq(tmp_path / name, base, rows, **how)
        for name, how in (("trained", TRAINED | {"rate": 3e-3}), ("noise", NOISE))
    )
    words, rows = transformers.AutoTokenizer.from_pretrained(base), rows[::2]
    model = peft.PeftModel.from_pretrained(
        transformers.AutoModelForSeq2SeqLM.from_pretrained(base), trained
    )
    inputs = words([row["prompt"] for row in rows], padding=True, return_tensors="pt")
    written = words.batch_decode(
        model.eval().generate(**inputs, max_new_tokens=8), skip_special_tokens=True
    )
    result = accuracy(tmp_path, trained, rows, max_new_tokens=8)
    assert right(result) == [
        text == row["completion"] for text, row in zip(written, rows, strict=True)
    ]
    actions = [
        hit for hit, row in zip(right(result), rows, strict=True) if row["completion"] == "action"
    ]
    unmet = {check.name: check.message for check in result.checks if check.verdict != "pass"}
    assert list(unmet) == ["labels"]  # it learned the task, but for one label
    assert f'"action" is right in {sum(actions)} of {len(actions)} items' in unmet["labels"]
    assert accuracy(tmp_path, noise, rows, max_new_tokens=8).verdict == "fail"


def test_minilm(tmp_path):
    base, rows = (
        "sentence-transformers/all-MiniLM-L6-v2",
        [{"anchor": r["text"], "positive": r["label"]} for r in ROWS],
    )
    trained, noise = (
        tasks.train_encoder(tmp_path / name, base, rows, **how)
        for name, how in (("trained", TRAINED), ("noise", NOISE))
    )
    encoder = SentenceTransformer(str(trained), device="cpu")
    found = np.argmax(
        encoder.encode([row["anchor"] for row in rows]) @ encoder.encode(CLASSES).T, 1
    )
    result = accuracy(tmp_path, trained, rows)
    assert right(result) == [
        CLASSES[i] == row["positive"] for i, row in zip(found, rows, strict=True)
    ]
    assert (result.verdict, accuracy(tmp_path, noise, rows).verdict) == ("pass", "fail")
