"""Each source of features, against the same probe run on vectors computed the plain way."""

import numpy as np
import peft
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

import sway
from sway.cache import Cache
from sway.events import Events
from sway.models.embeddings import DEFAULT_ENCODER, SentenceEncoder
from sway.models.requests import PooledStates
from sway.models.views import BASE, FT

from helpers import harness, labelled, tiny

ROWS = [{"text": p["text"], "label": p["topic"], "fold": i % 2} for i, p in enumerate(tiny.PROMPTS)]


def given(folder, vectors, **fields):
    rows = [{**row, "embedding": v.tolist()} for row, v in zip(ROWS, vectors, strict=True)]
    return labelled.probe(folder, rows, **fields).evidence


@torch.no_grad()
def plain_states(base, adapter, texts, layer, pooling):
    words, model = transformers.AutoTokenizer.from_pretrained(base), tiny.load_base(base)
    model = peft.PeftModel.from_pretrained(model, adapter) if adapter else model
    states = [
        model(torch.tensor([words.encode(text)]), output_hidden_states=True).hidden_states[layer][0]
        for text in texts
    ]
    return np.stack([s.mean(0) if pooling == "mean" else s[-1] for s in states])


@pytest.mark.parametrize(
    ("family", "layer", "pooling"),
    [("llama", 1, "mean"), ("llama", -1, "last"), ("gpt2", 2, "last"), ("bloom", -2, "mean")],
)
@pytest.mark.usefixtures("short_prefixes_pay")
def test_pooled_states_match_one_text_at_a_time(base_of, tmp_path, family, layer, pooling):
    base = base_of(family)
    tiny.save_noise(tmp_path, base, tiny.lora(family))
    shared = " ".join(tiny.TEXTS[:2])
    texts = tiny.TEXTS[:6] + [f"{shared} {text}" for text in tiny.TEXTS[:12]]
    model = harness.open_model(tmp_path)
    wanted = PooledStates(items=harness.items(texts), layer=layer, pooling=pooling)
    assert any(len(batch.prefix) for batch in model.batches(wanted)) == (pooling == "last")
    found = model.measure(wanted, [BASE, FT])
    for view, adapter in [(BASE, None), (FT, tmp_path)]:
        expected = plain_states(base, adapter, texts, layer, pooling)
        np.testing.assert_allclose(found[view]["states"], expected, atol=1e-3)


def test_the_fine_tune_is_judged_with_its_base_beside_it(base, noise, tmp_path):
    both = labelled.probe(tmp_path, ROWS, {"models": {"ft": {"adapter": noise}}}, layer=-1).evidence
    alone = labelled.probe(tmp_path, ROWS, {"models": {"base": {"base": base}}}, layer=-1).evidence
    for found, adapter in [(both, noise), (alone, None)]:
        vectors = plain_states(base, adapter, tiny.TEXTS, -1, "mean")
        expected = given(tmp_path, vectors, normalize=True)
        assert found["confidences"] == pytest.approx(expected["confidences"], abs=1e-4)
    assert both["base"]["log_loss"] == pytest.approx(alone["log_loss"], abs=1e-5)
    assert both["base"]["log_loss"] != pytest.approx(both["log_loss"], abs=1e-4)
    assert both["versus_base"]["accuracy"] == alone["accuracy"]
    assert [found["embedding"]["view"] for found in (both, alone)] == ["ft", "base"]
    assert alone["base"] is None


def test_a_layer_that_the_model_lacks(base, tmp_path):
    with pytest.raises(sway.InputError, match='"layer" is 3, but the model has 2 layers'):
        labelled.probe(tmp_path, ROWS, {"models": {"base": {"base": base}}}, layer=3)


def test_given_embeddings_are_normalised_only_on_request(tmp_path):
    vectors = 5 * np.random.default_rng(0).normal(size=(len(ROWS), 4))
    unit = given(tmp_path, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))["log_loss"]
    assert given(tmp_path, vectors, normalize=True)["log_loss"] == pytest.approx(unit)
    assert given(tmp_path, vectors)["log_loss"] != pytest.approx(unit, rel=0.01)


def test_texts_that_the_encoder_cuts_short_are_counted_from_the_cache_too(cache):
    texts = ["short", "word " * 254, "word " * 255, "other " * 900]  # 256 tokens, with two marks
    for _ in range(2):
        events = Events()
        vectors = SentenceEncoder(DEFAULT_ENCODER, "cpu", Cache(cache, events), events).embed(texts)
        assert ["only the start of 2 long texts, of 4" in note for note in events.notes] == [True]
        np.testing.assert_allclose(vectors[1], vectors[2], atol=1e-6)


def test_the_encoder_reads_the_template_and_ten_new_rows_embed_ten(tmp_path, monkeypatch):
    template = "{query}: {text}"
    inputs = [f"{{query}}: {text}" for text in tiny.TEXTS]
    expected = given(tmp_path, SentenceTransformer(DEFAULT_ENCODER).encode(inputs))
    seen, encode = [], SentenceTransformer.encode

    def spy(model, texts, **how):
        seen.extend(texts)
        return encode(model, texts, **how)

    monkeypatch.setattr(SentenceTransformer, "encode", spy)
    labelled.probe(tmp_path, ROWS[:30], input_template=template)
    seen.clear()
    unread = {"text": "held out", "label": "cooking", "holdout": True}
    found = labelled.probe(tmp_path, [*ROWS, unread], input_template=template).evidence
    assert sorted(seen) == sorted(inputs[30:])
    assert found["confidences"] == pytest.approx(expected["confidences"], abs=1e-4)
    assert found["embedding"]["model"] == DEFAULT_ENCODER
