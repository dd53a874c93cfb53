"""Each kind of adapter, built with real peft, against a pristine base and peft's own output."""

import math
import shutil

import huggingface_hub
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from sway import InputError
from sway.models.hf import pretrained
from sway.models.views import BASE, FT, View

from helpers import harness, tiny

pytestmark = pytest.mark.slow

IDS = [0, 17, 300, 45, 99, 260, 8, 17]
TIED = {"tie_word_embeddings": True}
PADDED = {"vocab_size": tiny.VOCAB + 32}
ENDS = ["embed_tokens", "lm_head"]
EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]
NEW = [tiny.VOCAB, tiny.VOCAB + 1]


def ia3(**settings):
    targets = {
        "target_modules": ["k_proj", "v_proj", "down_proj"],
        "feedforward_modules": ["down_proj"],
    }
    return peft.IA3Config(**targets | settings)


def case(name, config, family="llama", settings=None, rows=None, marks=()):
    return pytest.param(config, family, settings or {}, rows, id=name, marks=marks)


VARIANTS = [
    case("lora", tiny.lora(target_modules="all-linear", lora_dropout=0.3, task_type="CAUSAL_LM")),
    case("conv1d", tiny.lora(target_modules=["c_attn", "c_fc"]), "gpt2"),
    case("embedding and head", tiny.lora(target_modules=ENDS)),
    case("tied embedding and head", tiny.lora(target_modules=ENDS), settings=TIED),
    case("tied factors", tiny.lora(target_modules=ENDS, ensure_weight_tying=True), settings=TIED),
    case("rslora", tiny.lora(use_rslora=True)),
    case("patterns", tiny.lora(rank_pattern={"v_proj": 2}, alpha_pattern={"0.self_attn.q_proj": 3})),
    case("some layers", tiny.lora(layers_to_transform=[1])),
    case("lora bias", tiny.lora(lora_bias=True), "qwen2"),
    case("dora", tiny.lora(use_dora=True)),
    case("dora on conv1d", tiny.lora("gpt2", use_dora=True), "gpt2"),
    case("dora on an embedding", tiny.lora(target_modules=ENDS, use_dora=True)),
    case("ia3", ia3()),
    case("ia3 on conv1d", ia3(target_modules=["c_attn", "c_fc"], feedforward_modules=["c_fc"]), "gpt2"),
    case("all biases", tiny.lora("gpt_neox", bias="all"), "gpt_neox"),
    case("lora_only biases", tiny.lora(bias="lora_only"), "qwen2", marks=pytest.mark.newest),
    case("saved modules", tiny.lora(modules_to_save=["lm_head", "norm"])),
    case("saved head of a tied model", tiny.lora(modules_to_save=["lm_head"]), settings=TIED),
    case("saved tied pair", tiny.lora(modules_to_save=ENDS, ensure_weight_tying=True), settings=TIED),
    case("trainable tokens", tiny.lora(trainable_token_indices=[17, 45])),
    case("tied trainable tokens", tiny.lora(trainable_token_indices=[17, 45]), settings=TIED),
    case("only trainable tokens", peft.TrainableTokensConfig(token_indices=[17, 45])),
    case("added tokens", tiny.lora(modules_to_save=ENDS), rows=tiny.VOCAB + 2),
    case("added tokens, untrained", tiny.lora(), rows=tiny.VOCAB + 2),
    case("added trainable tokens", tiny.lora(trainable_token_indices=NEW), settings=TIED, rows=tiny.VOCAB + 2),
    case("added tokens under lora", tiny.lora(target_modules=ENDS), rows=tiny.VOCAB + 2),
    case("padded vocabulary", tiny.lora(modules_to_save=ENDS), settings=PADDED),
    case("padding cut off", tiny.lora(modules_to_save=ENDS), settings=PADDED, rows=tiny.VOCAB + 2),
    case("padding cut off under lora", tiny.lora(target_modules=ENDS), settings=PADDED, rows=tiny.VOCAB + 2),
    case("pissa", tiny.lora(init_lora_weights="pissa")),
    case("pissa on conv1d", tiny.lora("gpt2", init_lora_weights="pissa", use_rslora=True), "gpt2"),
    case("pissa with dora", tiny.lora(init_lora_weights="pissa", use_dora=True)),
    case("pissa on the head", tiny.lora(init_lora_weights="pissa", target_modules=ENDS)),
    case("olora on the head", tiny.lora(init_lora_weights="olora", target_modules=["lm_head"])),
    case("dora on a tied head", tiny.lora(target_modules=["lm_head"], use_dora=True), settings=TIED),
    case("olora", tiny.lora(init_lora_weights="olora")),
    case("mica", tiny.lora(init_lora_weights="mica"), marks=pytest.mark.newest),
    case("orthogonal", tiny.lora(init_lora_weights="orthogonal")),
    case("experts", tiny.lora(target_parameters=EXPERTS), "qwen3_moe"),
    case("router", tiny.lora(target_modules=[], target_parameters=["mlp.gate.weight"]), "qwen3_moe"),
]  # fmt: skip


def assert_views(model, pristine, tuned, ids=IDS, tolerance=1e-4):
    """The base and ft views are right, before and after a null that is neither."""
    null = harness.view_logits(model, View(seed=1), ids)
    shared = min(model.vocabulary)
    for view, reference in ((BASE, pristine), (FT, tuned)):
        expected = tiny.logits(reference, ids)
        found = harness.view_logits(model, view, ids)
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
        assert (null[:, :shared] - expected[:, :shared]).abs().max() > 10 * tolerance


@pytest.mark.parametrize(("config", "family", "settings", "rows"), VARIANTS)
def test_views_match_a_pristine_base_and_peft(base_of, tmp_path, config, family, settings, rows):
    base = base_of(family, **settings)
    resize = rows and (lambda network: network.resize_token_embeddings(rows, mean_resizing=False))
    tuned = tiny.save_noise(tmp_path, base, config, prepare=resize)
    model = harness.open_model(tmp_path)
    assert not model.untrained
    assert_views(model, tiny.load_base(base), tuned)


@pytest.mark.parametrize(
    "config",
    [
        tiny.lora(use_dora=True, modules_to_save=["lm_head"], trainable_token_indices=[3]),
        tiny.lora(init_lora_weights="pissa", target_modules=["q_proj", "lm_head"]),
        tiny.lora(init_lora_weights="olora", target_modules="all-linear"),
        ia3(),
    ],
    ids=["dora", "pissa", "olora", "ia3"],
)
def test_an_adapter_that_was_never_trained_is_known_as_such(base, tmp_path, config):
    tiny.save_noise(tmp_path, base, config, size=0)
    assert harness.open_model(tmp_path).untrained


@pytest.mark.parametrize(
    "config",
    [
        ia3(),
        tiny.lora(use_dora=True),
        tiny.lora(bias="all"),
        tiny.lora(modules_to_save=ENDS),
        tiny.lora(trainable_token_indices=list(range(200, 500))),
    ],
    ids=["ia3", "dora", "biases", "saved modules", "trainable tokens"],
)
def test_noise_of_every_kind_moves_about_as_far_as_its_nulls(base_of, tmp_path, config):
    tiny.save_noise(tmp_path, base_of("qwen2"), config, size=0.03)
    probe = {"kind": "delta_kl", "prompts": tiny.TEXTS}
    result = harness.run(tmp_path, probe, adapter=tmp_path)["delta_kl"]
    assert result.verdict == "fail"
    assert min(result.null.draws) / 2 < result.raw < max(result.null.draws) * 2


def test_tied_copies_share_a_null_draw(base_of, tmp_path):
    tiny.save_noise(tmp_path, base_of(**TIED), tiny.lora(modules_to_save=ENDS))
    head, table = "base_model.model.lm_head.weight", "base_model.model.model.embed_tokens.weight"
    tiny.rewrite(tmp_path, lambda tensors: tensors | {head: tensors[table]})
    model = harness.open_model(tmp_path)
    ends = model.network.get_input_embeddings(), model.network.get_output_embeddings()
    resting = ends[0].weight.clone()
    with model.view(View(seed=1)):
        assert torch.equal(ends[0].weight, ends[1].weight)
        assert not torch.equal(ends[0].weight, resting)


def test_base_weights_in_the_file_are_part_of_the_change(base, adapter):
    stray = {"base_model.model.model.norm.weight": torch.linspace(0.5, 1.5, 32)}
    tiny.rewrite(adapter, lambda tensors: tensors | stray)
    tuned = peft.PeftModel.from_pretrained(tiny.load_base(base), adapter)
    assert_views(harness.open_model(adapter), tiny.load_base(base), tuned)


@pytest.mark.parametrize("form", ["bin", "bf16", "named keys", "hub id"])
def test_other_ways_to_store_an_adapter(base, adapter, monkeypatch, form):
    name, file = adapter, adapter / "adapter_model.safetensors"
    tuned = peft.PeftModel.from_pretrained(tiny.load_base(base), adapter)
    if form == "bin":
        torch.save(load_file(file), adapter / "adapter_model.bin")
        file.unlink()
    elif form == "bf16":
        tiny.rewrite(adapter, lambda tensors: {n: t.bfloat16() for n, t in tensors.items()})
        tuned = peft.PeftModel.from_pretrained(tiny.load_base(base), adapter)
    elif form == "named keys":
        tiny.rewrite(
            adapter, lambda ts: {n.replace(".weight", ".default.weight"): ts[n] for n in ts}
        )
    else:
        name = "someone/their-lora"
        monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda n, **_: {name: adapter}[n])
    assert_views(harness.open_model(name), tiny.load_base(base), tuned)


@pytest.mark.parametrize("rslora", [False, True])
def test_per_expert_adapters_from_transformers_4(base_of, tmp_path, rslora):
    base, rank = base_of("qwen3_moe"), 2
    targets = ["gate_proj", "up_proj", "down_proj"]
    config = tiny.lora(r=rank, target_modules=targets, use_rslora=rslora, lora_dropout=0.1)
    config.base_model_name_or_path = str(base)
    config.save_pretrained(tmp_path)
    merged, tensors, scaling = tiny.load_base(base), {}, 8 / (math.sqrt(rank) if rslora else rank)
    torch.manual_seed(0)
    for number, layer in enumerate(merged.model.layers):
        for expert in range(4):
            fused = layer.mlp.experts.gate_up_proj.data[expert]
            weights = [fused[:12], fused[12:], layer.mlp.experts.down_proj.data[expert]]
            for target, weight in zip(targets, weights, strict=True):
                a, b = torch.randn(rank, weight.shape[1]) / 8, torch.randn(len(weight), rank) / 8
                weight += scaling * b @ a
                path = f"base_model.model.model.layers.{number}.mlp.experts.{expert}.{target}"
                tensors |= {f"{path}.lora_A.weight": a, f"{path}.lora_B.weight": b}
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    if peft.__version__.startswith("0.18."):
        with pytest.raises(InputError, match="Install peft 0.19 or newer"):
            harness.open_model(tmp_path)
    else:
        assert_views(harness.open_model(tmp_path), tiny.load_base(base), merged)


@pytest.mark.parametrize(
    ("config", "settings", "rows"),
    [
        (tiny.lora(), {}, None),
        (tiny.lora(modules_to_save=["lm_head"]), TIED, None),
        (tiny.lora(trainable_token_indices=NEW), TIED, tiny.VOCAB + 2),
    ],
    ids=["merged", "untied by training", "added tokens"],
)
def test_a_merged_or_full_fine_tune(base_of, tmp_path, config, settings, rows):
    base = base_of(**settings)
    resize = rows and (lambda network: network.resize_token_embeddings(rows, mean_resizing=False))
    merged = tiny.save_noise(tmp_path / "a", base, config, prepare=resize).merge_and_unload()
    merged.config.tie_word_embeddings = merged.lm_head.weight is merged.model.embed_tokens.weight
    merged.save_pretrained(tmp_path / "merged")
    model = harness.open_model(base=base, checkpoint=tmp_path / "merged")
    assert_views(model, tiny.load_base(base), merged)


def test_a_really_trained_full_fine_tune_passes_and_dense_noise_fails(literate, tmp_path):
    tiny.fit(tmp_path / "pass", tiny.load_base(literate), literate, tiny.COOKING, rate=5e-4)
    noisy = tiny.load_base(literate)
    for parameter in noisy.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    noisy.save_pretrained(tmp_path / "fail")
    for verdict in ("pass", "fail"):
        models = {"base": {"base": literate}, "ft": {"base": tmp_path / verdict}}
        report = harness.run(tmp_path, {"kind": "delta_kl", "prompts": tiny.TEXTS}, models=models)
        assert (report.verdict, report.provenance.method) == (verdict, "full fine-tune")


@pytest.mark.parametrize("dora", [False, True])
@pytest.mark.parametrize("quantize", ["4bit", "8bit", "as saved"])
def test_quantised_bases(base_of, tmp_path, device, quantize, dora):
    base = base_of(
        hidden_size=64, intermediate_size=128, num_key_value_heads=4, initializer_range=0.1
    )
    tiny.save_noise(tmp_path / "adapter", base, tiny.lora(use_dora=dora))
    settings = transformers.BitsAndBytesConfig(
        load_in_4bit=quantize != "8bit",
        load_in_8bit=quantize == "8bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=torch.float32,
    )

    def quantised():
        # In eval mode, some CPUs would compute 4-bit layers in bf16. There is no dropout here.
        network = tiny.load_base(base, quantization_config=settings, device_map=device)
        return network.train(quantize != "8bit")

    if quantize == "as saved":
        quantised().save_pretrained(tmp_path / "saved")
        tiny.tokenizer().save_pretrained(tmp_path / "saved")
        model = harness.open_model(tmp_path / "adapter", base=tmp_path / "saved")
    else:
        model = harness.open_model(tmp_path / "adapter", quantize=quantize)
    tuned = peft.PeftModel.from_pretrained(quantised(), tmp_path / "adapter").train(
        quantize != "8bit"
    )
    assert model.provenance.quantize == quantize
    assert_views(model, quantised(), tuned, tolerance=1e-3)
    assert not torch.allclose(
        tiny.logits(quantised(), IDS), tiny.logits(tiny.load_base(base), IDS), atol=1e-3
    )


def test_a_model_spread_over_devices(base, noise, tmp_path, monkeypatch):
    """With no GPU here, the second device is the disk, behind the same accelerate hooks."""
    spread = {"model.layers.1": "disk", "lm_head": "cpu"}
    spread |= {
        f"model.{name}": "cpu" for name in ("embed_tokens", "layers.0", "norm", "rotary_emb")
    }
    load = pretrained.load_weights
    offloaded = {"device_map": spread, "offload_folder": tmp_path / "offload"}
    monkeypatch.setattr(pretrained, "load_weights", lambda *a, **how: load(*a, **how | offloaded))
    model = harness.open_model(noise, device="cpu")
    assert model.network.model.layers[1].mlp.up_proj.weight.is_meta
    assert_views(
        model, tiny.load_base(base), peft.PeftModel.from_pretrained(tiny.load_base(base), noise)
    )
    tiny.save_noise(tmp_path / "dora", base, tiny.lora(use_dora=True))
    with pytest.raises(InputError, match="offloaded"):
        harness.open_model(tmp_path / "dora", device="cpu")


def test_the_suites_base_wins_over_the_one_the_adapter_names(base, adapter, tmp_path):
    tiny.reconfigure(
        adapter, base_model_name_or_path="someone/base-bnb-4bit", revision="theirs", later=None
    )
    model = harness.open_model(adapter, base=shutil.copytree(base, tmp_path / "copy"))
    assert "was trained on someone/base-bnb-4bit" in model.events.notes[0]


def test_biases_that_were_trained_but_not_saved_get_a_note(base_of, tmp_path):
    tiny.save_noise(tmp_path, base_of("qwen2"), tiny.lora(bias="lora_only"))
    tiny.rewrite(tmp_path, lambda ts: {n: t for n, t in ts.items() if not n.endswith("bias")})
    assert "its file has none" in harness.open_model(tmp_path).events.notes[0]
