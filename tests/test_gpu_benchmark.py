"""`make bench-gpu`'s stand-in computes the small model's function, and a wrong decoder shows."""

from dataclasses import replace

import numpy as np
import peft
import pytest
import torch
import transformers

from benchmarks.generation_speed import tools
from benchmarks.gpu_speed import agreement, stand_in
from sway.events import Events

from helpers import chatty, tiny

SHAPE = stand_in.Shape(80, 10, 72, tiny.VOCAB + 40, rank=8)
CHATS = [chatty.chat(text, "")[:1] for text in tiny.TEXTS]


@pytest.mark.parametrize("tied", [True, False])
def test_the_padded_model_and_lora_give_the_small_ones_logits(base_of, tmp_path, tied):
    base, large = base_of(tie_word_embeddings=tied, rms_norm_eps=0.01), tmp_path / "large"
    tuned = tiny.save_noise(tmp_path / "lora", base, tiny.lora(target_modules="all-linear"))
    stand_in.save_base(large, str(base), SHAPE, "float32")
    stand_in.save_adapter(tmp_path / "padded", str(tmp_path / "lora"), large, SHAPE)
    words = transformers.AutoTokenizer.from_pretrained(large)
    ids = words.encode(tiny.COOKING[0])
    assert (len(words), ids) == (SHAPE.vocab_size, tiny.tokenizer().encode(tiny.COOKING[0]))
    expected = [tiny.logits(model, ids) for model in (tiny.load_base(base), tuned)]
    assert not torch.allclose(*expected, atol=0.1)
    padded = peft.PeftModel.from_pretrained(tiny.load_base(large), tmp_path / "padded")
    for model, small in zip((tiny.load_base(large), padded), expected, strict=True):
        found = tiny.logits(model, ids)
        torch.testing.assert_close(found[:, : tiny.VOCAB], small, atol=1e-4, rtol=0)
        assert found.softmax(-1)[:, tiny.VOCAB :].sum(-1).max() < 1e-4


def test_smollm2_becomes_seven_billion_parameters():
    sizes = {"hidden_size": 576, "num_attention_heads": 9, "num_key_value_heads": 3}
    small = transformers.LlamaConfig(num_hidden_layers=30, tie_word_embeddings=True, **sizes)
    large = stand_in.hollow(small, stand_in.SEVEN_B)
    assert round(large.num_parameters(exclude_embeddings=True) / 1e9, 1) == 7.0


@pytest.fixture(scope="module")
def judged(base, noise):
    """Whether the answers to one job agree with the plain pass of another."""
    setup = tools.Setup(str(base), str(noise))
    scheduler, reference = tools.load_sway(setup, Events()), agreement.Reference(setup)

    def judge(asked, **done):
        return reference.answers(asked, tools.by_sway(scheduler, replace(asked, **done))).agrees

    return judge


@pytest.mark.parametrize(
    ("fault", "agrees"),
    [({}, True), ({"tuned": False}, False), ({"temperature": 0.3}, False), ({"budget": 6}, False)],
)
def test_greedy_answers_agree_only_if_right_and_whole(judged, fault, agrees):
    assert judged(tools.Job(CHATS[:8], budget=8, tuned=True), **fault) == agrees


@pytest.mark.parametrize(("temperature", "agrees"), [(0.7, True), (0.5, False), (1.0, False)])
def test_samples_agree_only_at_the_temperature_asked_for(judged, temperature, agrees):
    asked = tools.Job(CHATS, budget=32, tuned=True, temperature=0.7, top_p=0.95)
    assert judged(asked, temperature=temperature) == agrees


def test_scores_of_the_wrong_model_disagree_even_within_rounding():
    base = np.array([-100.0, -200.0, -300.0])
    theirs = {"base": base, "view": 0.99 * base}
    rounded, mixed_up = {side: 1.001 * x for side, x in theirs.items()}, dict.fromkeys(theirs, base)
    assert agreement.scores(rounded, theirs, "bf16", "a peer").agrees
    assert not agreement.scores(mixed_up, theirs, "bf16", "a peer").agrees
