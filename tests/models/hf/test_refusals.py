"""Each fault exits 2 with its cause and its fix, before the base's weights are loaded."""

import dataclasses
import shutil
from types import SimpleNamespace

import huggingface_hub
import peft
import pytest
import torch
import transformers
from huggingface_hub import errors

from sway import InputError
from sway.models.hf import pretrained
from sway.models.hf.adapter import config

from helpers import harness, tiny

WEIGHTS = "adapter_model.safetensors"


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    def message(prompts=("hello",), **suite):
        monkeypatch.setattr(pretrained, "load_weights", lambda *_, **__: pytest.fail("loaded"))
        path = harness.write_suite(tmp_path, {"kind": "delta_kl", "prompts": prompts}, **suite)
        result = harness.cli("run", path)
        assert result.exit_code == 2, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    return message


def renamed(old, new):
    return lambda a: tiny.rewrite(a, lambda ts: {n.replace(old, new, 1): t for n, t in ts.items()})


def tensors(change):
    return lambda adapter: tiny.rewrite(adapter, change)


def setting(**settings):
    return lambda adapter: tiny.reconfigure(adapter, **settings)


def content(name, data):
    return lambda adapter: (adapter / name).write_bytes(data((adapter / name).read_bytes()))


def only_checkpoints(adapter):
    files = list(adapter.iterdir())
    for step in (1000, 200):
        (adapter / f"checkpoint-{step}").mkdir()
    for file in files:
        file.unlink()


def pickled(value):
    def damage(adapter):
        (adapter / WEIGHTS).unlink()
        torch.save(value, adapter / "adapter_model.bin")

    return damage


FAULTS = {
    "compiled": (renamed("base_model", "_orig_mod.base_model"), '8 of 8 tensors match no layer: their names start with "_orig_mod."', "save the unwrapped model"),
    "ddp": (renamed("base_model", "module.base_model"), '"module."', "save the unwrapped model"),
    "fsdp": (renamed("self_attn", "_fsdp_wrapped_module.self_attn"), 'contain "_fsdp_wrapped_module."', "save the unwrapped"),
    "doubled": (renamed("base_model.model.", "base_model.model." * 2), "twice", "call get_peft_model once"),
    "no prefix": (renamed("base_model.model.", ""), "do not start with", "save_pretrained"),
    "vision wrapper": (renamed("layers", "language_model.layers"), 'start "model.language_model." where the base\'s start "model."', "another model class"),
    "bare AutoModel": (renamed("model.layers", "layers"), 'start "" where the base\'s start "model."', "AutoModelForCausalLM"),
    "unknown layer": (renamed("q_proj", "w_proj"), "4 of 8 tensors match no layer", "name the right base"),
    "part missing": (tensors(lambda ts: dict(list(ts.items())[:-1])), "1 of the 8 tensors", "Save it again"),
    "no tensors": (tensors(lambda ts: {}), "holds no tensors", "gather"),
    "ungathered": (tensors(lambda ts: dict.fromkeys(ts, torch.zeros(0))), "empty or flat", "gather"),
    "flattened": (tensors(lambda ts: {n: t.flatten() for n, t in ts.items()}), "empty or flat", "gather"),
    "nan": (tensors(lambda ts: {n: t * torch.nan if "1.self" in n else t for n, t in ts.items()}), "4 of 8 tensors hold NaN", "earlier checkpoint"),
    "bf16 infinity": (tensors(lambda ts: {n: t.bfloat16() / 0 for n, t in ts.items()}), "NaN or infinity", "earlier checkpoint"),
    "empty file": (content(WEIGHTS, lambda data: b""), "is empty", "again"),
    "truncated": (content(WEIGHTS, lambda data: data[:-100]), "truncated", "again"),
    "lfs pointer": (content(WEIGHTS, lambda data: b"version https://git-lfs"), "LFS pointer", "git lfs pull"),
    "cut config": (content("adapter_config.json", lambda data: data[:50]), "not valid JSON", "again"),
    "empty pickle": (pickled({}), "holds no tensors", "gather"),
    "pickled object": (pickled({"w": range(3), "p": dataclasses.MISSING}), "runs no pickled code", "as safetensors"),
    "no weights": (lambda a: (a / WEIGHTS).unlink(), f"{WEIGHTS} is missing", "Copy it"),
    "no config": (lambda a: (a / "adapter_config.json").unlink(), "adapter_config.json is missing", "Copy it"),
    "training folder": (only_checkpoints, "checkpoint-200, checkpoint-1000", "--latest"),
    "mlx": (lambda a: (a / WEIGHTS).rename(a / "adapters.safetensors"), "sway reads MLX's LoRA", "mlx_lm.fuse"),
    "no magnitude": (setting(use_dora=True), "no magnitude vector", "save it again"),
    "no saved module": (setting(modules_to_save=["lm_head"]), "lacks 'base_model.model.lm_head.weight'", "Save the adapter again"),
    "wrong rank": (setting(r=16), "wrong shape", "another base"),
    "mistyped": (setting(lora_alpha="8"), '"lora_alpha" cannot be', "Restore"),
    "nan alpha": (setting(lora_alpha=float("nan")), '"lora_alpha" cannot be', "Restore"),
    "mistyped list": (setting(target_modules=[1]), '"target_modules" cannot be', "Restore"),
    "unknown layout": (setting(lora_B_layout="woven"), '"lora_B_layout" is "woven"', "Keep that key"),
    "base gone": (setting(base_model_name_or_path="/gone/base"), "/gone/base, no longer exists", "--base"),
    "base unnamed": (setting(base_model_name_or_path=None), "does not say what its base is", "--base"),
    "unknown key": (setting(use_magic=True), '"use_magic", which sway does not know', "Upgrade"),
    "prompt tuning": (setting(peft_type="PROMPT_TUNING"), "cannot score PROMPT_TUNING", "merge"),
    "adalora": (setting(peft_type="ADALORA"), "cannot score ADALORA", "merge"),
    "replication": (setting(layer_replication=[[0, 2], [0, 2]]), "replicated layers", "merge"),
    "alora": (setting(alora_invocation_tokens=[5]), "activated LoRA", "merge"),
    "fast pissa": (setting(init_lora_weights="pissa_niter_4"), "does not reload exactly", "plain LoRA"),
    "loftq": (setting(init_lora_weights="loftq"), "rewrites the base", "plain LoRA"),
    "corda": (setting(init_lora_weights="corda"), "rewrites the base", "plain LoRA"),
    "lost token rows": (setting(trainable_token_indices=[600]), "lacks", "Save the adapter again"),
}  # fmt: skip


@pytest.mark.parametrize(("damage", "cause", "fix"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_adapter(adapter, refusal, damage, cause, fix):
    damage(adapter)
    message = refusal(adapter=adapter)
    assert cause in message
    assert fix in message
    examined = harness.cli("doctor", adapter)
    assert (examined.exit_code, cause in examined.stderr) == (2, True)


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("llama", {"hidden_size": 64}, "is [4, 32], where this base and config need [4, 64]"),
        ("llama", {"num_hidden_layers": 3}, "a base with fewer layers"),
        ("llama", {"num_hidden_layers": 1}, "4 of 8 tensors match no layer"),
        ("gpt2", {}, "its config does not fit GPT2LMHeadModel"),
    ],
)
def test_a_wrong_base(base_of, noise, refusal, family, settings, cause):
    models = {"base": {"base": base_of(family, **settings)}, "ft": {"adapter": noise}}
    assert cause in refusal(models=models)


def test_a_base_folder_that_would_attach_an_adapter(base, adapter, refusal):
    shutil.copytree(base, adapter, dirs_exist_ok=True)
    message = refusal(models={"base": {"base": adapter}, "ft": {"adapter": adapter}})
    assert "transformers would attach that adapter" in message


def test_a_whole_model_given_as_an_adapter_and_a_base_with_no_tokenizer(
    base, noise, refusal, tmp_path
):
    assert "a whole model, not an adapter" in refusal(adapter=base)
    bare = shutil.copytree(base, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    assert "no tokenizer" in refusal(models={"base": {"base": bare}, "ft": {"adapter": noise}})


def test_pissa_on_a_tied_head(base_of, refusal, tmp_path):
    config = tiny.lora(init_lora_weights="pissa", target_modules=["lm_head"])
    tiny.save_noise(tmp_path / "a", base_of(tie_word_embeddings=True), config)
    assert "tied to the embedding rewrites both" in refusal(adapter=tmp_path / "a")


def test_added_tokens_whose_rows_were_not_saved(base, refusal, tmp_path):
    tiny.save_noise(
        tmp_path / "a",
        base,
        tiny.lora(modules_to_save=["embed_tokens"]),
        prepare=lambda network: network.resize_token_embeddings(tiny.VOCAB + 2),
        save_embedding_layers=False,
    )
    assert "adds 2 tokens, but their rows of lm_head.weight" in refusal(adapter=tmp_path / "a")


def test_a_token_with_no_embedding_and_an_item_over_the_context(adapter, refusal):
    words = tiny.tokenizer()
    words.add_tokens(["<tool>"])
    words.save_pretrained(adapter)
    message = refusal(["call <tool>", "word " * 600], adapter=adapter)
    assert 'holds the token "<tool>"' in message
    assert 'over the model\'s context of 512. Shorten it, or set "truncate: true"' in message


@pytest.mark.parametrize(
    ("family", "settings", "options", "cause"),
    [
        ("qwen2", {}, {}, "this is a Qwen2ForCausalLM, and the base a LlamaForCausalLM"),
        ("llama", {"num_hidden_layers": 3}, {}, "its layers differ"),
        ("llama", {"rope_theta": 500.0}, {}, '"rope_parameters" is'),
        ("llama", {"initializer_range": 0.1}, {"quantize": "4bit"}, "lost in the rounding"),
    ],
)
def test_checkpoints_that_cannot_be_compared(base_of, refusal, family, settings, options, cause):
    tuned = {"base": base_of(family, **settings), **options}
    assert cause in refusal(models={"base": {"base": base_of()}, "ft": tuned})


def test_faults_that_only_a_checkpoints_weights_show(base, base_of, tmp_path):
    with pytest.raises(InputError, match="predict differently under the base's config"):
        harness.open_model(base=base, checkpoint=base_of(hidden_act="relu"))
    network = tiny.load_base(base)
    partial = {name: t for name, t in network.state_dict().items() if "1.mlp" not in name}
    network.save_pretrained(tmp_path / "partial", state_dict=partial)
    with pytest.raises(InputError, match="no weights for model.layers.1.mlp"):
        harness.open_model(base=base, checkpoint=tmp_path / "partial")
    network.model.norm.weight.data[0] = torch.nan
    network.save_pretrained(tmp_path / "nan")
    with pytest.raises(InputError, match="model.norm.weight holds NaN"):
        harness.open_model(base=base, checkpoint=tmp_path / "nan")


def test_a_base_that_reads_no_text(noise, refusal, tmp_path):
    transformers.ViTConfig().save_pretrained(tmp_path / "vit")
    message = refusal(models={"base": {"base": tmp_path / "vit"}, "ft": {"adapter": noise}})
    assert "a vit model cannot be loaded as a language model" in message


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (errors.GatedRepoError, "is gated. Request access"),
        (errors.RepositoryNotFoundError, "the Hub serves no such model"),
        (errors.RevisionNotFoundError, "no such revision"),
        (errors.LocalEntryNotFoundError, "out of reach"),
    ],
)
def test_a_hub_model_out_of_reach(noise, refusal, monkeypatch, error, cause):
    def download(*_, **__):
        response = SimpleNamespace(status_code=401, headers={}, request=None)
        raise (
            error("no")
            if error is errors.LocalEntryNotFoundError
            else error("no", response=response)
        )

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert cause in refusal(models={"base": {"base": "someone/model"}, "ft": {"adapter": noise}})


@pytest.mark.parametrize("kind", config.SETTINGS)
def test_every_setting_of_the_installed_peft_has_been_considered(kind):
    fields = {field.name for field in dataclasses.fields(peft.PEFT_TYPE_TO_CONFIG_MAPPING[kind])}
    assert config.SETTINGS[kind] == fields - config.TRAINING_ONLY - config.UNSUPPORTED.keys()


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (
            "llama",
            {"use_rslora": True, "rank_pattern": {"v_proj": 2}, "alpha_pattern": {"q_proj": 3}},
        ),
        ("qwen3_moe", {"target_parameters": ["mlp.experts.down_proj"]}),
    ],
)
def test_doctor_gives_each_layers_size_with_no_model(
    base_of, tmp_path, monkeypatch, family, options
):
    tuned = tiny.save_noise(tmp_path, base_of(family), tiny.lora(family, **options))
    monkeypatch.setattr(pretrained, "load_weights", lambda *_, **__: pytest.fail("loaded"))
    result = harness.cli("doctor", tmp_path)
    rows = {words[0]: words[1:] for words in map(str.split, result.stdout.splitlines()) if words}
    assert (result.exit_code, rows["torch"], rows["base"]) == (
        0,
        [torch.__version__],
        [str(base_of(family))],
    )
    layers = {n: m for n, m in tuned.model.named_modules() if hasattr(m, "get_delta_weight")}
    assert len(layers) >= 4
    for name, layer in layers.items():
        assert int(rows[name][0]) == layer.r["default"]
        norm = layer.get_delta_weight("default").norm().item()
        assert float(rows[name][2]) == pytest.approx(norm, rel=0.01)
