import weakref

import peft
import pytest
import torch

from sway import InputError
from sway.models.hf import null_draws, tensor_deltas, weight_delta
from sway.models.hf.adapter import layers
from sway.models.requests import Generate
from sway.models.views import BASE, FT, View
from sway.stats.arrays import generator

from helpers import harness, tiny

IDS = [0, 17, 300, 45, 99, 260, 8]


def deltas(model, view):
    """Each layer's ΔW, as peft itself computes it."""
    with model.view(view):
        modules = model.network.modules()
        return [m.get_delta_weight("default") for m in modules if hasattr(m, "get_delta_weight")]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("gpt2", {}),
        ("llama", {"target_modules": ["embed_tokens", "lm_head"]}),
        ("qwen3_moe", {"target_modules": [], "target_parameters": ["gate_up_proj", "down_proj"]}),
    ],
)
def test_a_null_has_the_adapters_magnitudes_and_spectrum(base_of, tmp_path, family, options):
    tiny.save_noise(tmp_path, base_of(family), tiny.lora(family, **options))
    model = harness.open_model(tmp_path)
    real, null, other = (deltas(model, v) for v in (FT, View(seed=1), View(seed=2)))
    assert len(real) >= 2
    for ours, drawn, another in zip(real, null, other, strict=True):
        torch.testing.assert_close(drawn.abs(), ours.abs())
        torch.testing.assert_close(torch.linalg.svdvals(drawn), torch.linalg.svdvals(ours))
        assert 0.3 < (drawn.sign() == ours.sign()).float().mean() < 0.7
        assert not torch.equal(drawn, another)
        if drawn.ndim == 3:  # each expert has its own signs
            flips = drawn.sign() * ours.sign()
            assert not torch.equal(flips[0], flips[1])
    assert all(map(torch.equal, null, deltas(model, View(seed=1))))


def test_a_null_is_drawn_once_for_all_batches_and_again_if_there_is_no_room(noise, monkeypatch):
    model, seeded = harness.open_model(noise, batch_tokens=40), []
    monkeypatch.setattr(tensor_deltas, "generator", lambda *k: seeded.append(k) or generator(*k))
    request, nulls = harness.divergence(tiny.TEXTS), [View(seed=1), View(seed=2), View(0.5, seed=2)]
    assert len(model.batches(request)) > 3
    held = model.measure(request, nulls)
    assert len(seeded) == len(set(seeded)) == 2 * 2 * len(model.delta.parts)
    monkeypatch.setattr(null_draws, "_HELD_BYTES", 0)
    again = model.measure(request, [View(seed=3), *nulls])
    assert len(seeded) > 2 * len(set(seeded))
    assert all((held[view]["js"] == again[view]["js"]).all() for view in nulls)


@pytest.mark.parametrize("view", [View(seed=1), View(0.3)])
@pytest.mark.parametrize(("family", "tied"), [("gpt2", True), ("qwen3_moe", False)])
def test_a_full_fine_tunes_view_takes_no_third_copy(
    base_of, tmp_path, monkeypatch, family, tied, view
):
    base = base_of(family, tie_word_embeddings=tied, num_hidden_layers=4)
    tuned = tiny.load_base(base)
    for parameter in tuned.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    tuned.save_pretrained(tmp_path)
    model, request = harness.open_model(base=base, checkpoint=tmp_path), harness.divergence(["a b"])
    expected, resting = (harness.view_logits(model, v, IDS) for v in (view, FT))
    made, held, value = [], [], tensor_deltas.DenseDelta.value

    def watched(part, shown, drawn):
        if (found := value(part, shown, drawn)).ndim > 1 and shown != BASE:
            made.append(weakref.ref(found))
            held.append(sum(alive() is not None for alive in made))
        return found

    monkeypatch.setattr(tensor_deltas.DenseDelta, "value", watched)
    model.measure(request, [view])
    matrices = sum(part.live.ndim > 1 for part in model.delta.parts)
    assert max(held) <= 5 < 16 < matrices <= len(made) <= matrices + tied
    with model.view(view, on_demand=True):
        found = model.network(torch.tensor([IDS], device=model.base.device)).logits[0]
    torch.testing.assert_close(found.cpu().double(), expected, atol=1e-5, rtol=0)
    assert not torch.allclose(expected, resting, atol=1e-2)
    assert torch.equal(harness.view_logits(model, FT, IDS), resting)


def test_with_no_room_for_a_copy_a_full_fine_tunes_null_writes_the_same(
    base, tmp_path, monkeypatch
):
    tiny.save_noise(tmp_path / "adapter", base).merge_and_unload().save_pretrained(
        tmp_path / "full"
    )
    model, null = harness.open_model(base=base, checkpoint=tmp_path / "full"), View(seed=1)
    request, answers = Generate(items=harness.items(tiny.TEXTS[:3]), max_new_tokens=6), []
    shown, view = [], model.delta.view
    monkeypatch.setattr(model.delta, "view", lambda v, **how: shown.append(how) or view(v, **how))
    for free, on_demand in ((2**40, False), (0, True)):
        monkeypatch.setattr(weight_delta, "free_bytes", lambda _, free=free: free)
        answers.append(model.measure(request, [null])[null]["text"].tolist())
        assert shown[-1] == {"on_demand": on_demand}
    assert answers[0] == answers[1] != model.measure(request, [FT])[FT]["text"].tolist()


def test_a_gaussian_null_has_the_deviation_asked_for(noise):
    model = harness.open_model(noise)
    with model.view(View(seed=1, gaussian=0.5)):
        values = torch.cat(
            [p.flatten() for n, p in model.network.named_parameters() if "lora_" in n]
        )
    assert values.std().item() == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("view", [BASE, View(0.5), View(seed=3)])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_exception_inside_a_view_leaves_the_model_as_it_was(base_of, tmp_path, view, error):
    config = tiny.lora("gpt2", bias="all", modules_to_save=["ln_f"], use_dora=True)
    tiny.save_noise(tmp_path, base_of("gpt2"), config)
    model = harness.open_model(tmp_path)

    def state():
        return {n: (p.tolist(), p.requires_grad) for n, p in model.network.named_parameters()}

    before, expected = state(), harness.view_logits(model, FT, IDS)
    assert not torch.allclose(harness.view_logits(model, view, IDS), expected, atol=1e-3)

    def explode(*_):
        raise error

    with model.network.transformer.h[1].register_forward_hook(explode), pytest.raises(error):
        harness.view_logits(model, view, IDS)
    assert state() == before
    assert torch.equal(harness.view_logits(model, FT, IDS), expected)


@pytest.mark.parametrize("scale", [0.3, 1.25])
@pytest.mark.parametrize(
    "config",
    [
        tiny.lora(),
        tiny.lora(use_dora=True),
        tiny.lora(modules_to_save=["lm_head"], init_lora_weights="pissa"),
        peft.IA3Config(target_modules=["k_proj", "down_proj"], feedforward_modules=["down_proj"]),
    ],
    ids=["lora", "dora", "pissa and a saved head", "ia3"],
)
def test_a_scaled_view_interpolates_the_merged_weights(base, tmp_path, config, scale):
    merged = tiny.save_noise(tmp_path, base, config).merge_and_unload().state_dict()
    blend = tiny.load_base(base)
    blend.load_state_dict({n: w + scale * (merged[n] - w) for n, w in blend.state_dict().items()})
    found = harness.view_logits(harness.open_model(tmp_path), View(scale), IDS)
    torch.testing.assert_close(found, tiny.logits(blend, IDS), atol=1e-4, rtol=0)


def test_a_change_that_the_base_view_misses_is_refused_at_load(noise, monkeypatch):
    honest = layers.weight_delta_of

    def leaky(attached, adapter):
        attached.peft_model.model.model.norm.weight.data += 0.01
        return honest(attached, adapter)

    monkeypatch.setattr(layers, "weight_delta_of", leaky)
    with pytest.raises(InputError, match="switched off, the model does not predict what the base"):
        harness.open_model(noise)
