"""A classifier's views against peft's own output, one item at a time."""

import numpy as np
import peft
import pytest
import torch
import transformers

from sway import InputError
from sway.models.requests import Predict
from sway.models.views import BASE, FT, View

from helpers import harness, tasks, tiny

pytestmark = pytest.mark.slow

ROWS = tasks.labelled(40, 1)
TEXTS = [{"text": row["text"]} for row in ROWS[:12]]
PAIRS = [{**row, "text_pair": other["text"]} for row, other in zip(TEXTS, ROWS[12:], strict=False)]


@torch.no_grad()
def alone(model, words, rows):
    return np.concatenate([tasks.classify(model.eval(), words, [row]).numpy() for row in rows])


def logits(model, rows, view):
    return model.measure(Predict(items=harness.items(rows)), [view])[view]["logits"]


@pytest.mark.parametrize("rows", [TEXTS, PAIRS], ids=["texts", "pairs"])
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "llama", "gpt2"])
def test_a_new_head_is_in_every_view(task_base, base_of, tmp_path, family, rows):
    base = task_base(family) if family in tasks.FAMILIES else base_of(family)
    layers = ["q_lin", "v_lin"] if family == "distilbert" else "all-linear"
    tasks.train_classifier(
        tmp_path, base, ROWS, tasks.CLASSES, steps=4, rate=2e-2, target_modules=layers
    )
    network, words = tasks.load_classifier(base, 3)
    tuned, model = peft.PeftModel.from_pretrained(network, tmp_path), harness.open_model(tmp_path)
    assert (model.provenance.task, model.provenance.new_head) == ("classification", True)
    assert model.provenance.batching == "padded"
    expected = alone(tuned, words, rows)
    assert logits(model, rows, FT) == pytest.approx(expected, abs=1e-4)
    assert logits(model, rows, View(seed=1)) != pytest.approx(expected, abs=1e-3)
    for name, parameter in tuned.named_parameters():
        if "lora_B" in name:
            parameter.data.zero_()
    assert logits(model, rows, BASE) == pytest.approx(alone(tuned, words, rows), abs=1e-4)


@pytest.mark.parametrize("whole", [False, True])
def test_a_base_with_a_head_keeps_its_own(tmp_path, whole):
    auto = transformers.AutoModelForSequenceClassification
    base = tasks.save_base(tmp_path / "base", "bert", auto, id2label=dict(enumerate(tasks.CLASSES)))
    folder = tasks.train_classifier(
        tmp_path / "ft", base, ROWS, tasks.CLASSES, whole=whole, steps=4
    )
    pristine, words = tasks.load_classifier(base, 3)
    if whole:
        model, tuned = (
            harness.open_model(base=base, checkpoint=folder),
            auto.from_pretrained(folder),
        )
    else:
        model = harness.open_model(folder)
        tuned = peft.PeftModel.from_pretrained(tasks.load_classifier(base, 3)[0], folder)
    assert (model.provenance.new_head, model.decode([2])) == (False, "wet")
    assert logits(model, TEXTS, FT) == pytest.approx(alone(tuned, words, TEXTS), abs=1e-4)
    assert logits(model, TEXTS, BASE) == pytest.approx(alone(pristine, words, TEXTS), abs=1e-4)


def test_a_whole_classifier_on_a_base_with_no_head(task_base, tmp_path):
    tasks.train_classifier(tmp_path, task_base("bert"), ROWS, tasks.CLASSES, whole=True, steps=4)
    tuned = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    model = harness.open_model(base=task_base("bert"), checkpoint=tmp_path)
    assert model.provenance.new_head
    expected = alone(tuned, tasks.tokenizer(), TEXTS)
    assert logits(model, TEXTS, FT) == pytest.approx(expected, abs=1e-4)


def test_a_reward_model_reads_a_chat_through_its_template(base, tmp_path):
    tasks.train_classifier(tmp_path, base, tasks.scored(20, 0), None, steps=4, rate=2e-2)
    network, words = tasks.load_classifier(base, 1)
    tuned, model = peft.PeftModel.from_pretrained(network, tmp_path), harness.open_model(tmp_path)
    chats = [
        [{"role": "user", "content": "Say it."}, {"role": "assistant", "content": text}]
        for text in tiny.COOKING[:5]
    ]
    with torch.no_grad():
        inputs = (words.apply_chat_template(chat, return_tensors="pt") for chat in chats)
        expected = np.concatenate([tuned(**one).logits for one in inputs])
    found = logits(model, [{"messages": chat} for chat in chats], FT)
    assert (model.provenance.task, found) == ("regression", pytest.approx(expected, abs=1e-4))


def test_a_head_that_was_not_saved_is_refused(task_base, tmp_path):
    tasks.train_classifier(tmp_path, task_base("bert"), ROWS, tasks.CLASSES, steps=1)
    tiny.rewrite(tmp_path, lambda saved: {n: t for n, t in saved.items() if "lora_" in n})
    with pytest.raises(InputError, match="classifier"):
        harness.open_model(tmp_path)
    tiny.reconfigure(tmp_path, modules_to_save=None)
    with pytest.raises(
        InputError, match='would be random. Train it again with .* "modules_to_save"'
    ):
        harness.open_model(tmp_path)


def test_a_long_text_is_refused_or_cut_as_a_trainer_cuts_it(tuned_for, task_base):
    model, long = harness.open_model(tuned_for("classification")), "cue1 " + "word2 " * 99
    with pytest.raises(InputError, match="over the model's context of 64"):
        logits(model, [long], FT)
    cut = model.measure(Predict(items=harness.items([long]), truncate=True), [FT])[FT]["logits"]
    assert cut == pytest.approx(logits(model, ["cue1 " + "word2 " * 61], FT), abs=1e-5)


@pytest.mark.parametrize(
    ("auto", "task", "what"),
    [
        (transformers.AutoModelForTokenClassification, "TOKEN_CLS", "token classification"),
        (transformers.AutoModelForQuestionAnswering, "QUESTION_ANS", "extractive question"),
    ],
)
def test_other_heads_are_refused_by_name(task_base, tmp_path, auto, task, what):
    config = peft.LoraConfig(target_modules=["query"], task_type=task)
    peft.get_peft_model(auto.from_pretrained(task_base("bert")), config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=f"this model is for {what}"):
        harness.open_model(tmp_path)


@pytest.mark.parametrize("label", ["SEQ_CLS", "SEQ_2_SEQ_LM", "FEATURE_EXTRACTION"])
def test_a_wrong_task_type_on_an_adapter_that_fits_gets_a_note(adapter, noise, label):
    tiny.reconfigure(adapter, task_type=label)
    model, ids = harness.open_model(adapter), [0, 17, 300]
    assert f'"task_type" is {label}' in model.events.notes[0]
    expected = harness.view_logits(harness.open_model(noise), FT, ids)
    assert torch.equal(harness.view_logits(model, FT, ids), expected)


@pytest.mark.parametrize("saves_embeddings", [True, False])
def test_a_decoder_with_an_added_padding_token(base_of, tmp_path, saves_embeddings):
    network, words = tasks.load_classifier(base_of("gpt2"), 3)
    words.add_special_tokens({"pad_token": "[NEW PAD]"})
    network.resize_token_embeddings(len(words), mean_resizing=False)
    network.config.pad_token_id = words.pad_token_id
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False, fan_in_fan_out=True)
    tuned = peft.get_peft_model(network, config)
    tuned.save_pretrained(tmp_path, save_embedding_layers=saves_embeddings)
    words.save_pretrained(tmp_path)
    expected = alone(tuned, words, TEXTS)
    assert logits(harness.open_model(tmp_path), TEXTS, FT) == pytest.approx(expected, abs=1e-4)


def test_an_answer_that_goes_on_from_its_prompt_is_one_text(task_base, tmp_path):
    tasks.train_classifier(tmp_path, task_base("bert"), ROWS, tasks.CLASSES, steps=2)
    model, parts = harness.open_model(tmp_path), {"prompt": "word1", "completion": " cue2 word3"}
    assert logits(model, [parts], FT) == pytest.approx(logits(model, ["word1 cue2 word3"], FT))
