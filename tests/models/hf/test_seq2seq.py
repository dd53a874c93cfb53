"""An encoder-decoder's answers, log-likelihoods and divergences, against peft's own."""

import peft
import pytest
import torch
import transformers
from scipy.special import rel_entr

from sway.models.requests import TEMPERATURES, Generate, LogLikelihood
from sway.models.views import BASE, FT

from helpers import harness, tasks

pytestmark = pytest.mark.slow

ROWS = [
    {"prompt": row["text"], "completion": " ".join(row["text"].split()[: 1 + index % 3])}
    for index, row in enumerate(tasks.labelled(20, 1))
]
WORDS = tasks.tokenizer()


@pytest.fixture(scope="module", params=[("t5", False), ("bart", False), ("t5", True)], ids=str)
def models(request, task_base, tmp_path_factory):
    """sway's model, and a reference for each view."""
    (family, whole), folder = request.param, tmp_path_factory.mktemp("seq2seq")
    load, base = transformers.AutoModelForSeq2SeqLM.from_pretrained, task_base(family)
    tasks.train_seq2seq(folder, base, ROWS, whole=whole, steps=25, rate=1e-2)
    tuned = load(folder) if whole else peft.PeftModel.from_pretrained(load(base), folder)
    ours = harness.open_model(base=base, **{"checkpoint" if whole else "adapter": folder})
    return ours, {BASE: load(base).eval(), FT: tuned.eval()}


@torch.no_grad()
def forward(model, row):
    inputs = WORDS(row["prompt"], text_target=row["completion"], return_tensors="pt")
    del inputs["token_type_ids"]
    return model(**inputs), inputs["labels"].shape[1]


def test_log_likelihood_is_the_models_own_loss(models):
    ours, references = models
    found = ours.measure(LogLikelihood(items=harness.items(ROWS)), [FT])[FT]
    assert (ours.provenance.task, ours.provenance.batching) == ("seq2seq", "padded")
    for column, view in (("base", BASE), ("view", FT)):
        outputs = [forward(references[view], row) for row in ROWS]
        expected = [-output.loss.item() * count for output, count in outputs]
        assert found[column] == pytest.approx(expected, abs=1e-3)


def test_tempered_log_likelihood_is_the_loss_on_divided_logits(models):
    ours, references = models
    found = ours.measure(LogLikelihood(items=harness.items(ROWS[:3]), tempered=True), [FT])[FT]
    for row, own in zip(ROWS, found["view_tempered"], strict=False):
        logits = forward(references[FT], row)[0].logits[0]
        labels = torch.tensor(WORDS(text_target=row["completion"]).input_ids)
        loss = torch.nn.CrossEntropyLoss(reduction="sum")
        expected = [-loss(logits / t, labels).item() for t in TEMPERATURES]
        assert own == pytest.approx(expected, abs=1e-3)


def test_divergence_is_over_the_answers_tokens(models):
    ours, references = models
    found, expected = ours.measure(harness.divergence(ROWS), [FT])[FT]["kl"], []
    for row in ROWS:
        p, q = (forward(m, row)[0].logits[0].double().softmax(-1) for m in references.values())
        expected.append(rel_entr(p.numpy(), q.numpy()).sum(-1).mean())
    assert found == pytest.approx(expected, rel=1e-3)


def test_answers_are_those_of_generate(models):
    ours, references = models
    prompts = [row["prompt"] for row in ROWS]
    request = Generate(items=harness.items([{"prompt": p} for p in prompts]), max_new_tokens=6)
    for view, found in ours.measure(request, [BASE, FT]).items():
        for prompt, text in zip(prompts, found["text"], strict=True):
            ids = WORDS(prompt, return_tensors="pt").input_ids
            written = references[view].generate(input_ids=ids, max_new_tokens=6, do_sample=False)
            ours_words = [word for word in text.split() if word not in WORDS.all_special_tokens]
            assert ours_words == WORDS.decode(written[0], skip_special_tokens=True).split()


def test_a_trained_adapter_passes_each_probe_and_noise_fails(tuned_for, tmp_path):
    rows = tasks.answered(100, 1)
    probes = [
        {"kind": "task_accuracy", "target": rows},
        {"kind": "target_lift", "target": rows},
        {"kind": "delta_kl", "prompts": rows},
    ]
    for verdict, how in (("pass", {}), ("fail", {"noise": 0.05})):
        report = harness.run(tmp_path, *probes, adapter=tuned_for("seq2seq", **how))
        assert [result.verdict for result in report.probes] == [verdict] * 3
    stops = {"kind": "termination", "prompts": rows}
    assert harness.run(tmp_path, stops, adapter=tuned_for("seq2seq")).verdict == "pass"
