"""One pass over what a GPU run needs, on pytest's `--device`: `make test-gpu` in small."""

import peft
import pytest
import torch
import transformers

from sway.models.requests import Generate
from sway.models.views import BASE, FT, View

from helpers import graphs, harness, tiny

pytestmark = pytest.mark.slow

PROMPTS = [*tiny.TEXTS[:5], "a", " ".join(tiny.COOKING[:3])]
VIEWS = [FT, BASE, View(0.5), View(seed=1)]
NEAR_TIE = {"fp32": 1e-3, "bf16": 0.25}
"""How far below the top logit rounding can put a greedy token. The logits' spread is about 1."""


@pytest.fixture(scope="module")
def wide(base_of):
    """Rows of whole blocks of 64, as bitsandbytes' CUDA kernels want them."""
    return base_of(hidden_size=64, intermediate_size=128, initializer_range=0.1)


@pytest.fixture(scope="module")
def wide_noise(wide, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide_noise")
    tiny.save_noise(folder, wide, size=0.2)
    return folder


def plain_network(base, adapter, device, dtype, quantize):
    how = {"dtype": {"fp32": torch.float32, "bf16": torch.bfloat16}[dtype], "device_map": device}
    if quantize:
        how["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=how["dtype"],
        )
    # In eval mode, some CPUs would compute 4-bit layers in bf16. There is no dropout here.
    return peft.PeftModel.from_pretrained(tiny.load_base(base, **how), adapter).train()


@torch.no_grad()
def take_on(network, model, view):
    """Give peft's model the adapter weights that sway's has in this view."""
    layers = [m for m in network.modules() if isinstance(m, peft.tuners.lora.LoraLayer)]
    with model.view(View(seed=view.seed)):
        ours = [m for m in model.network.modules() if isinstance(m, peft.tuners.lora.LoraLayer)]
        for layer, own in zip(layers, ours, strict=True):
            layer.lora_A["default"].weight.copy_(own.lora_A["default"].weight)
            layer.lora_B["default"].weight.copy_(view.scale * own.lora_B["default"].weight)


def shortfall(network, answers):
    """The most that a written token's logit is below the top one, in a plain forward pass."""
    gaps = []
    for prompt, answer in zip(PROMPTS, answers, strict=True):
        asked, written = tiny.tokenizer().encode(prompt), answer.tolist()
        logits = tiny.logits(network, asked + written)[len(asked) - 1 : -1]
        gaps.append(logits.max(-1).values - logits[range(len(written)), written])
    return torch.cat(gaps).max().item()


@pytest.mark.parametrize(
    ("dtype", "quantize"), [("fp32", None), ("bf16", None), ("fp32", "4bit"), ("bf16", "4bit")]
)
def test_each_view_writes_with_its_own_weights(wide, wide_noise, device, dtype, quantize):
    model = harness.open_model(wide_noise, dtype=dtype, quantize=quantize)
    assert {p.device.type for p in model.network.parameters()} == {device}
    request = Generate(items=harness.items(PROMPTS), max_new_tokens=12, find_loops=False)
    if device == "cpu":
        model.base.pace = graphs.pace()
    written = model.measure(request, VIEWS)
    found = {view: columns["token_ids"] for view, columns in written.items()}
    ways = {(columns["decoder"][0], columns["decoder_reason"][0]) for columns in written.values()}
    assert ways == {("paged" if device == "mps" else "graph", "")}
    network = plain_network(wide, wide_noise, device, dtype, quantize)
    for view in VIEWS:
        take_on(network, model, view)
        right = [shortfall(network, found[other]) <= NEAR_TIE[dtype] for other in VIEWS]
        assert right == [other == view for other in VIEWS]


def test_a_suite_scores_on_the_device_as_the_reference_does_on_the_cpu(
    base, noise, device, tmp_path
):
    models = {"ft": {"adapter": noise, "device": device}}
    probe = {"kind": "delta_kl", "prompts": tiny.TEXTS, "divergence": "js"}
    report = harness.run(tmp_path, probe, models=models)
    expected = tiny.reference_divergences(base, noise, tiny.TEXTS)["js"]
    assert report.provenance.device == device
    assert [item.value for item in report["delta_kl"].items] == pytest.approx(expected, abs=1e-5)
