import math

import numpy as np
import pytest
import torch
import transformers
from scipy.special import rel_entr

from sway.models.hf.causal.divergence import divergences
from sway.models.views import FT

from helpers import harness, tiny

TEXTS = [*tiny.TEXTS[:20], "a", " ".join(tiny.COOKING[:6])]


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox", "gemma2", "bloom"])
@pytest.mark.parametrize("positions", ["last", "all"])
def test_matches_the_plain_reference_in_any_order_and_batch_size(
    base_of, tmp_path, family, positions
):
    tiny.save_noise(tmp_path, base_of(family), tiny.lora(family))
    expected = tiny.reference_divergences(base_of(family), tmp_path, TEXTS, positions)
    assert expected["js"].min() > 1e-4
    model = harness.open_model(tmp_path)
    assert model.mode == ("padded" if family == "bloom" else "packed")
    for seed, model.batch_tokens in enumerate([1, 40, 1024]):
        order = np.random.default_rng(seed).permutation(len(TEXTS))
        measurement = harness.divergence([TEXTS[i] for i in order], positions=positions)
        found = model.measure(measurement, [FT])[FT]
        for kind in ("js", "kl"):
            np.testing.assert_allclose(found[kind], expected[kind][order], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("family", "shared"), [("llama", True), ("gpt2", True), ("gemma2", False), ("bloom", False)]
)
@pytest.mark.usefixtures("short_prefixes_pay")
def test_a_common_prefix_is_computed_once_where_that_is_exact(base_of, tmp_path, family, shared):
    texts = [f"{' '.join(tiny.OTHER[:2])} {text}" for text in tiny.TEXTS] + tiny.TEXTS[:3]
    tiny.save_noise(tmp_path, base_of(family), tiny.lora(family))
    model, measurement = harness.open_model(tmp_path, batch_tokens=300), harness.divergence(texts)
    assert any(len(batch.prefix) > 30 for batch in model.batches(measurement)) == shared
    expected = tiny.reference_divergences(base_of(family), tmp_path, texts)["kl"]
    np.testing.assert_allclose(model.measure(measurement, [FT])[FT]["kl"], expected, atol=1e-5)


def test_a_long_neighbour_does_not_switch_a_short_prompts_longrope(base_of, tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    base = base_of("phi3", original_max_position_embeddings=32, rope_parameters=rope)
    tiny.save_noise(tmp_path, base, tiny.lora(target_modules=["qkv_proj"]))
    texts = [*tiny.TEXTS[:5], " ".join(tiny.COOKING[:2])]
    found = harness.open_model(tmp_path).measure(harness.divergence(texts), [FT])[FT]["js"]
    np.testing.assert_allclose(
        found, tiny.reference_divergences(base, tmp_path, texts)["js"], atol=1e-5
    )


def test_top_k_keeps_the_bases_top_tokens_and_one_bucket(base, tmp_path):
    tuned = tiny.save_noise(tmp_path, base)
    ids = transformers.AutoTokenizer.from_pretrained(base)(TEXTS[0]).input_ids
    p, q = (tiny.logits(m, ids)[-1].softmax(-1).numpy() for m in (tiny.load_base(base), tuned))
    top = np.argsort(-p)[:5]
    expected = rel_entr([*p[top], 1 - p[top].sum()], [*q[top], 1 - q[top].sum()]).sum()
    found = harness.open_model(tmp_path).measure(harness.divergence(TEXTS[:1], top_k=5), [FT])[FT]
    assert found["kl"][0] == pytest.approx(expected, abs=1e-6)
    assert found["gained_id"][0, 0] == (q - p).argmax()
    assert found["lost_id"][0, 0] == (q - p).argmin()


def test_tiny_and_huge_divergences_keep_their_precision():
    logits = torch.randn(50_000, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    nudged = logits + 1e-4 * logits.roll(1)
    exact = rel_entr(logits.softmax(-1).numpy(), nudged.softmax(-1).numpy()).sum()
    js, kl = divergences(logits.float().log_softmax(-1), nudged.float().log_softmax(-1))
    assert kl.item() == pytest.approx(exact, rel=0.02)
    assert js.item() == pytest.approx(exact / 4, rel=0.02)
    js, kl = divergences(torch.tensor([0.0, -200.0]), torch.tensor([-200.0, 0.0]))
    assert (js.item(), kl.item()) == pytest.approx((math.log(2), 200), abs=1e-5)


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_half_precision_stays_near_fp32_and_still_detects_a_packing_leak(base_of, tmp_path, dtype):
    for family, mode in (("llama", "packed"), ("bloom", "padded")):
        tiny.save_noise(tmp_path / family, base_of(family), tiny.lora(family))
        model = harness.open_model(tmp_path / family, dtype=dtype)
        found = model.measure(harness.divergence(TEXTS), [FT])[FT]["js"]
        expected = tiny.reference_divergences(base_of(family), tmp_path / family, TEXTS)["js"]
        assert model.mode == mode
        assert found.mean() == pytest.approx(expected.mean(), rel=0.05)


@pytest.mark.parametrize(
    ("device", "present"),
    [("cuda", torch.cuda.is_available()), ("mps", torch.backends.mps.is_available())],
)
def test_accelerators_match_the_reference(base, noise, device, present):
    if not present:
        pytest.skip(f"no {device} device")
    model = harness.open_model(noise, device=device, dtype="fp32")
    found = model.measure(harness.divergence(TEXTS), [FT])[FT]["js"]
    np.testing.assert_allclose(
        found, tiny.reference_divergences(base, noise, TEXTS)["js"], atol=1e-5
    )


def test_out_of_memory_halves_the_batches_and_gives_up_at_one_item(noise):
    model, measurement = harness.open_model(noise), harness.divergence(tiny.TEXTS)
    expected = model.measure(measurement, [FT])[FT]["js"]

    def run_out(module, args, kwargs):
        if kwargs["input_ids"].numel() > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.network.register_forward_pre_hook(run_out, with_kwargs=True)
    room = 100
    np.testing.assert_allclose(model.measure(measurement, [FT])[FT]["js"], expected, atol=1e-5)
    assert '"batch_tokens: 64" fitted' in model.events.notes[-1]
    room = 2
    with pytest.raises(MemoryError, match="one item at item"):
        model.measure(measurement, [FT])
