"""What scoring does differently on CUDA, switched on wherever the tests run."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sway.models.hf import batch_size, chunks
from sway.models.hf.causal import model as causal
from sway.models.hf.kernels import FusedLayers
from sway.models.requests import LogLikelihood
from sway.models.views import BASE, FT, View

from helpers import harness, tiny, tiny_moe

IDS = [0, 17, 300, 45, 99, 260, 8]
LONG = [" ".join(tiny.COOKING[at : at + 6]) for at in range(5)]
ALIKE = [f"{' '.join(tiny.OTHER[:2])} {text}" for text in tiny.TEXTS]
ALL_LINEAR = {"target_modules": "all-linear"}


def for_cuda(*given, **options):
    model = harness.open_model(*given, **options)
    model.for_cuda = True
    return model


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {}),
        ("gpt2", {"n_positions": 250}),
        ("gemma2", {"sliding_window": 24}),
        ("qwen3_moe", {}),
    ],
)
def test_buckets_and_fused_layers_give_the_plain_numbers(
    base_of, tmp_path, monkeypatch, family, settings
):
    monkeypatch.setattr(causal, "MIN_PREFIX_SAVING_ON_CUDA", 256)
    base, texts = base_of(family, **settings), [*tiny.TEXTS[:9], *ALIKE[:12], *LONG]
    tiny.save_noise(tmp_path, base, tiny.lora(family))
    model, request = for_cuda(tmp_path, batch_tokens=1024), harness.divergence(texts)
    assert any(batch.shape[1] % 16 == 0 for batch in model.batches(request))
    assert any(len(batch.prefix) for batch in model.batches(request)) == (family != "gemma2")
    expected = tiny.reference_divergences(base, tmp_path, texts)["kl"]
    np.testing.assert_allclose(model.measure(request, [FT])[FT]["kl"], expected, atol=1e-5)


def test_rows_that_only_fill_a_bucket_change_nothing(base, noise):
    texts = [f"{number} {LONG[0]}" for number in range(10, 27)]
    model, request = for_cuda(noise, batch_tokens=32768), harness.divergence(texts)
    assert any(batch.shape[0] > len(batch.rows) for batch in model.batches(request))
    expected = tiny.reference_divergences(base, noise, texts)["kl"]
    for model.forward.masks_padding in (False, True):
        np.testing.assert_allclose(model.measure(request, [FT])[FT]["kl"], expected, atol=1e-5)


def test_a_bucket_does_not_switch_longrope(base_of, tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    texts = tiny.TEXTS[:1]
    length = len(tiny.tokenizer()(texts[0]).input_ids)
    assert length % 16
    base = base_of("phi3", original_max_position_embeddings=length, rope_parameters=rope)
    tiny.save_noise(tmp_path, base, tiny.lora(target_modules=["qkv_proj"]))
    found = for_cuda(tmp_path).measure(harness.divergence(texts), [FT])[FT]["js"]
    expected = tiny.reference_divergences(base, tmp_path, texts)["js"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "config", "options", "fused"),
    [
        ("llama", ALL_LINEAR, {}, (14, 5)),
        ("llama", {"use_dora": True}, {}, (0, 5)),
        ("llama", {}, {"dtype": "fp16"}, (0, 5)),
        ("gemma2", {}, {}, (4, 0)),  # whose norms add 1 to their weights
    ],
)
def test_only_plain_layers_are_fused_in_every_view(
    base_of, tmp_path, family, config, options, fused
):
    tiny.save_noise(tmp_path, base_of(family), tiny.lora(**config))
    model = harness.open_model(tmp_path, **options)
    layers = FusedLayers(model.network)
    assert (len(layers.loras), len(layers.norms)) == fused
    for view in (FT, BASE, View(0.5), View(seed=1)):
        plain, found = (harness.view_logits(model, view, IDS) for model.for_cuda in (False, True))
        torch.testing.assert_close(found, plain, atol=0.02 if options else 1e-4, rtol=0)
    assert not any("forward" in vars(module) for module in model.network.modules())


@pytest.mark.parametrize(("dtype", "fused"), [("fp16", 0), ("bf16", 5)])
def test_a_norm_that_is_kept_in_fp32_is_left_alone(base_of, dtype, fused):
    model = for_cuda(base=base_of("gpt_oss", **tiny_moe.FAMILIES["gpt_oss"]), dtype=dtype)
    assert harness.view_logits(model, BASE, IDS).isfinite().all()
    assert len(FusedLayers(model.network).norms) == fused


def test_a_norm_that_only_has_the_name_is_left_alone(noise):
    network = harness.open_model(noise).network

    class CentringRMSNorm(type(network.model.norm)):
        def forward(self, x):
            return super().forward(x - x.mean(-1, keepdim=True))

    network.model.norm.__class__ = CentringRMSNorm
    assert len(FusedLayers(network).norms) == 4


@pytest.mark.parametrize("options", [{"dtype": "bf16"}, {"dtype": "bf16", "quantize": "4bit"}])
def test_fusing_in_bf16_is_as_near_to_fp32_as_peft_is(base, tmp_path, options):
    tiny.save_noise(tmp_path, base, tiny.lora(**ALL_LINEAR), size=0.03)
    ids, model = list(range(4, 104)), harness.open_model(tmp_path, **options)
    exact = harness.view_logits(
        harness.open_model(tmp_path, **options | {"dtype": "fp32"}), FT, ids
    )
    plain, fused = (harness.view_logits(model, FT, ids) for model.for_cuda in (False, True))
    assert len(FusedLayers(model.network).loras) == 14
    assert (fused - exact).norm() < 1.2 * (plain - exact).norm()
    assert (fused - plain).norm() < (harness.view_logits(model, BASE, ids) - plain).norm() / 3


class Calls(TorchDispatchMode):
    """Counts operations. A boolean index is counted as the `nonzero` that it runs."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        if name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1]):
            name = "nonzero"
        self.counts[name] += name != "lift_fresh" or args[0].numel() > 0  # a cache starts empty
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("texts", [LONG, tiny.TEXTS, ALIKE], ids=["padded", "packed", "shared"])
@pytest.mark.parametrize("kind", ["divergence", "likelihood"])
def test_the_host_waits_only_as_a_pass_starts_and_as_a_batch_ends(noise, monkeypatch, texts, kind):
    model, items = for_cuda(noise, batch_tokens=8192), harness.items(texts)
    request = harness.divergence(texts) if kind == "divergence" else LogLikelihood(items=items)
    model.forward.shortcuts = False
    monkeypatch.setattr(chunks, "_chunks", lambda x: [slice(n, n + 2) for n in range(0, len(x), 2)])
    batch, null = model.batches(request)[0], View(seed=1)
    list(model.run(request, batch, [null], print))
    fetched_after, cpu = set(), torch.Tensor.cpu
    monkeypatch.setattr(
        torch.Tensor,
        "cpu",
        lambda x: (
            fetched_after.add(calls.counts["exp_"] + calls.counts["topk"] + calls.counts["exp"])
            or cpu(x)
        ),
    )
    model.base.passes.give_up()
    with Calls() as calls:
        list(model.run(request, batch, [null], print))
    assert len(fetched_after) == 1
    assert calls.counts["nonzero"] == 0
    assert (
        calls.counts["_local_scalar_dense"] <= 2
    )  # transformers' look for packed rows, in each view
    assert 1 <= calls.counts["lift_fresh"] <= 2  # the targets, or each item's places


@pytest.mark.parametrize(("family", "masked"), [("llama", False), ("bloom", True)])
def test_padded_rows_leave_attention_its_flash_kernel(base_of, family, masked):
    model, given = harness.open_model(base=base_of(family), dtype="bf16"), []
    request = harness.divergence(LONG)
    assert any((batch.grid().segments < 0).any() for batch in model.batches(request))

    def watch(_, __, inputs):
        given.append(("attention_mask" in inputs, torch.backends.cuda.cudnn_sdp_enabled()))

    with model.network.register_forward_pre_hook(watch, with_kwargs=True):
        model.measure(request, [BASE])
    assert set(given) == {(masked, False)}
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize(
    ("free_gb", "tokens"),
    [([64], 32768), ([50], 32768), ([9], 8192), ([1], 2048), ([64, 9], 8192), ([64, None], 32768)],
)
def test_batches_follow_the_free_memory_of_the_fullest_gpu(monkeypatch, free_gb, tokens):
    class SevenB:
        dtype = torch.bfloat16

        def parameters(self):
            return [type("Parameter", (), {"device": at}) for at in range(len(free_gb))]

        def get_input_embeddings(self):
            return torch.nn.Embedding(1, 4096)

    monkeypatch.setattr(batch_size, "free_bytes", lambda at: free_gb[at] and free_gb[at] * 2**30)
    assert batch_size.default_batch_tokens(SevenB(), "cuda:0") == tokens
    assert batch_size.default_batch_tokens(SevenB(), "cpu") == 1024
