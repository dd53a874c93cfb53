"""A verdict in bf16 is that of fp32, or a warning that names the cause."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from scipy.spatial.distance import jensenshannon

from sway.models.hf import pretrained
from sway.models.hf.model import HFModel
from sway.suite.models import LoadOptions

from helpers import harness, tiny

pytestmark = pytest.mark.slow

MOVED = {"kind": "delta_kl", "prompts": tiny.TEXTS}


def run(folder, probe, dtype, **ft):
    models = {"ft": {**ft, "dtype": dtype}}
    if "base" in ft:
        models = {"base": {"base": ft["base"]}, "ft": {"base": ft["tuned"], "dtype": dtype}}
    report = harness.run(folder, probe, models=models)
    return report.probes[0], " ".join(report.notes)


@pytest.fixture(scope="module")
def light(literate, tmp_path_factory):
    """LoRAs that were really trained, but only a little."""
    return [
        tiny.train(
            tmp_path_factory.mktemp("light"),
            literate,
            tiny.COOKING,
            steps=4,
            rate=2e-5 * 2**seed,
            seed=seed,
        )
        for seed in range(3)
    ]


def test_a_light_lora_is_redone_in_fp32(light, tmp_path):
    for adapter in light:
        exact, _ = run(tmp_path, MOVED, "fp32", adapter=adapter)
        for _ in ("measured", "from the cache"):
            half, notes = run(tmp_path, MOVED, "bf16", adapter=adapter)
            assert (half.verdict, half.raw, half.rounding.redone_in_fp32) == (
                exact.verdict,
                exact.raw,
                True,
            )
            assert "that of bf16's own rounding, so it was redone in fp32" in notes
        assert exact.rounding is None


def test_without_the_memory_it_is_a_warning_that_is_not_cached(light, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=0))
        result, _ = run(tmp_path, MOVED, "bf16", adapter=light[0])
    assert (result.verdict, "bf16's own rounding" in result.message) == ("warn", True)
    assert "dtype: fp32" in result.advice
    assert run(tmp_path, MOVED, "bf16", adapter=light[0])[0].rounding.redone_in_fp32


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_a_strong_lora_stays_in_half_precision_and_the_floor_is_the_real_one(
    trained, literate, tmp_path, dtype
):
    result, notes = run(tmp_path, MOVED, dtype, adapter=trained)
    assert (result.verdict, result.rounding.redone_in_fp32, notes) == ("pass", False, "")
    words, half = tiny.tokenizer(), tiny.load_base(literate, dtype=pretrained.DTYPES[dtype])
    exact = tiny.load_base(literate, dtype=half.dtype).float()
    p, q = (
        np.array([tiny.logits(m, words(t).input_ids)[-1].softmax(-1) for t in tiny.TEXTS])
        for m in (exact, half)
    )
    assert 1 / 3 < result.rounding.floor / np.mean(jensenshannon(p, q, axis=1) ** 2) < 3


def test_a_full_fine_tune_whose_scaling_is_rounded_away(literate, tmp_path):
    base = tmp_path / "base"
    tiny.load_base(literate).bfloat16().save_pretrained(base)
    tiny.tokenizer().save_pretrained(base)
    tuned = tiny.fit(
        tmp_path / "tuned", tiny.load_base(base), base, tiny.COOKING, steps=10, rate=3e-5
    )
    probe = {"kind": "adapter_ablation", "target": tiny.COOKING[:30]}
    (exact, _), (half, notes) = (
        run(tmp_path, probe, d, base=base, tuned=tuned) for d in ("fp32", "bf16")
    )
    assert (half.verdict, half.raw) == (exact.verdict, exact.raw)
    assert "of the scaled change, so it was redone in fp32" in notes


def test_a_gpu_that_only_emulates_bf16_gets_fp32(literate, monkeypatch):
    config = SimpleNamespace(dtype=torch.bfloat16)
    for native, expected in ((False, torch.float32), (True, torch.bfloat16)):
        monkeypatch.setattr(
            torch.cuda,
            "is_bf16_supported",
            lambda including_emulation=True, n=native: n or including_emulation,
        )
        assert pretrained.choose_dtype(LoadOptions(), config, "cuda") == expected


@pytest.mark.parametrize(
    "where", [(pretrained, "load_weights"), (HFModel, "view")], ids=["loading", "scoring"]
)
def test_quantising_is_advised_only_where_it_is_allowed(
    base, base_of, noise, tmp_path, monkeypatch, where
):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(*where, full)
    whole = {"base": {"base": base}, "ft": {"base": base_of(initializer_range=0.1)}}
    for models, advised in ((whole, False), ({"ft": {"adapter": noise}}, True)):
        said = " ".join(
            harness.cli("run", harness.write_suite(tmp_path, MOVED, models=models)).output.split()
        )
        assert ("out of memory" in said.lower(), '"quantize"' in said) == (True, advised), said
