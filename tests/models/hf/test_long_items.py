"""An item with more positions than a batch may hold is reduced in slices, to the same numbers."""

import numpy as np
import pytest
import transformers

from sway.models.hf.causal import model as causal
from sway.models.requests import LogLikelihood
from sway.models.views import BASE, FT, View

from helpers import harness, tasks, tiny

ITEMS = [{"prompt": tiny.OTHER[0], "completion": " " + " ".join(tiny.COOKING[:8])}, tiny.OTHER[1]]
VIEWS = [FT, BASE, View(1, 3), View(0.5)]
SLICE = 16


def measured(adapter, requests):
    """Every column, and the most positions that the output layer was given at once."""
    model, widths = harness.open_model(adapter), []
    for request in requests:  # planning tries its shortcuts on a sample, once
        model.batches(request)
    model.network.get_output_embeddings().register_forward_hook(
        lambda _, __, logits: widths.append(logits.shape[:-1].numel())
    )
    return [columns for r in requests for columns in model.measure(r, VIEWS).values()], max(widths)


def assert_same_in_slices(adapter, rows, monkeypatch):
    items = harness.items(rows)
    requests = [LogLikelihood(items=items, memorisation=True), harness.divergence(rows[:1])]
    whole, widest = measured(adapter, requests)
    monkeypatch.setattr(causal.CausalModel, "_most_positions", lambda *_: SLICE)
    monkeypatch.setattr("sway.models.hf.chunks._chunks", chunks_of_five)
    sliced, narrower = measured(adapter, requests)
    assert narrower <= SLICE < widest / 2
    for one, other in zip(whole, sliced, strict=True):
        for name in one.keys() - {"gained_id", "lost_id"}:  # ties, where nothing moved
            ours, theirs = (np.hstack(list(side[name])).astype(float) for side in (one, other))
            assert ours == pytest.approx(theirs, abs=1e-4, rel=1e-4), name


def chunks_of_five(logits):
    return [slice(start, start + 5) for start in range(0, len(logits), 5)]


@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama", {}), ("gpt2", {}), ("gemma2", {"final_logit_softcapping": 0.1})],
)
def test_slices_give_the_numbers_of_the_whole(base_of, tmp_path, monkeypatch, family, settings):
    """The output layer is adapted, so each slice must be made in its own view."""
    targets = [*tiny.ATTENTION.get(family, ["q_proj"]), "lm_head"]
    config = tiny.lora(family, target_modules=targets)
    tiny.save_noise(tmp_path, base_of(family, **settings), config)
    assert_same_in_slices(tmp_path, ITEMS, monkeypatch)


@pytest.mark.usefixtures("short_prefixes_pay")
def test_long_answers_after_a_common_prefix(noise, monkeypatch):
    prompt = " ".join(tiny.OTHER[:12])
    rows = [{"prompt": prompt, "completion": f" {text}"} for text in tiny.COOKING[:3]]
    model = harness.open_model(noise)
    assert all(len(batch.prefix) for batch in model.batches(harness.divergence(rows)))
    assert_same_in_slices(noise, rows, monkeypatch)


def test_an_encoder_decoders_long_answer(tuned_for, monkeypatch):
    answer = " ".join(row["text"] for row in tasks.labelled(8, 0))
    rows = [{"prompt": "cue1", "completion": answer}]
    assert_same_in_slices(tuned_for("seq2seq"), rows, monkeypatch)


def test_a_model_that_mixes_positions_after_its_output_layer_is_not_sliced(noise, monkeypatch):
    forward = transformers.LlamaForCausalLM.forward

    def mixing(self, *arguments, **options):
        found = forward(self, *arguments, **options)
        found.logits = found.logits.cumsum(-2)
        return found

    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", mixing)
    monkeypatch.setattr(causal.CausalModel, "_most_positions", lambda *_: SLICE)
    assert measured(noise, [LogLikelihood(items=harness.items(ITEMS))])[1] > 2 * SLICE
