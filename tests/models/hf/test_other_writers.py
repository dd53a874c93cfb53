"""Adapters as Unsloth, MLX and other versions of peft write them, against weights merged by hand."""

import json

import pytest
import torch
from safetensors.torch import save_file

from sway import InputError
from sway.models.views import FT

from helpers import harness, tiny

IDS = [0, 17, 300, 45, 99, 260]
RANK, ALPHA, EXPERTS = 2, 8, 4
FUSED = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]


def assert_scored_as(folder, merged):
    found = harness.view_logits(harness.open_model(folder), FT, IDS)
    torch.testing.assert_close(found, tiny.logits(merged, IDS), atol=1e-4, rtol=0)


def test_a_key_that_is_only_a_label_gets_a_note(adapter):
    tiny.reconfigure(adapter, unsloth_training_method="lora")
    (note,) = harness.open_model(adapter).events.notes
    assert '"unsloth_training_method" in its config is taken for a label' in note


def save_experts(folder, base, *, grouped=False, turned=False, **config):
    """Returns the merged model. `turned` takes each expert's outputs for its inputs."""
    torch.manual_seed(0)
    merged, tensors = tiny.load_base(base), {}
    for number, layer in enumerate(merged.model.layers):
        for name, nested in (("gate_up_proj", ".base_layer"), ("down_proj", "")):
            weights = getattr(layer.mlp.experts, name).data
            weights = weights.mT if turned else weights
            a = torch.randn(EXPERTS, RANK, weights.shape[2]) / 8
            b = torch.randn(EXPERTS, weights.shape[1], RANK) / 8
            weights += ALPHA / RANK * b @ a
            path = f"base_model.model.model.layers.{number}.mlp.experts{nested}"
            tensors[f"{path}.lora_A.weight"] = a.flatten(0, 1)
            tensors[f"{path}.lora_B.weight"] = (
                b.permute((1, 0, 2) if grouped else (1, 2, 0)).flatten(1).contiguous()
            )
    save_file(tensors, folder / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "target_modules": []}
    settings |= {"target_parameters": FUSED, "base_model_name_or_path": str(base)}
    (folder / "adapter_config.json").write_text(json.dumps(settings | config))
    return merged


@pytest.mark.parametrize(
    "how",
    [
        {"peft_version": "0.22.0"},
        {"peft_version": "0.18.1", "turned": True},
        {"peft_version": "0.19.1.dev0@abc123"},
        {"turned": True},
        {"peft_version": "0.21.2", "lora_B_layout": "rank_major"},
        {"peft_version": "0.21.2", "lora_B_layout": "grouped_by_expert", "grouped": True},
        {"peft_version": "0.18.1", "lora_B_layout": "grouped_by_expert", "grouped": True, "turned": True},
    ],
    ids=str,
)  # fmt: skip
def test_experts_however_they_were_packed(base_of, tmp_path, how):
    assert_scored_as(tmp_path, save_experts(tmp_path, base_of("qwen3_moe"), **how))


def test_unsloths_experts_are_refused_if_it_did_not_say_how_it_packed_them(base_of, tmp_path):
    save_experts(tmp_path, base_of("qwen3_moe"), auto_mapping={"unsloth_fixed": True})
    with pytest.raises(InputError, match="would scramble the experts"):
        harness.open_model(tmp_path)


def save_mlx(folder, base, *, dora=False, prefix="", scale=3.0):
    """As mlx-lm computes it: x @ W.T + scale * x @ a @ b, and for DoRA each row rescaled to m."""
    torch.manual_seed(0)
    merged, tensors = tiny.load_base(base), {}
    for name in ("self_attn.q_proj", "mlp.down_proj"):
        weight = merged.get_submodule(path := f"model.layers.1.{name}").weight.data
        a, b = torch.randn(weight.shape[1], RANK) / 8, torch.randn(RANK, len(weight)) / 8
        tensors |= {f"{prefix}{path}.lora_a": a, f"{prefix}{path}.lora_b": b}
        weight += scale * (a @ b).T
        if dora:
            tensors[f"{prefix}{path}.m"] = m = 1 + torch.rand(len(weight))
            weight *= (m / weight.norm(dim=1))[:, None]
    save_file(tensors, folder / "adapters.safetensors")
    config = {"model": str(base), "fine_tune_type": "dora" if dora else "lora", "num_layers": 1}
    config["lora_parameters"] = {"rank": RANK, "scale": scale, "dropout": 0.0}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return merged


@pytest.mark.parametrize("how", [{}, {"dora": True}, {"prefix": "language_model."}], ids=str)
def test_an_mlx_adapter_is_converted(base, tmp_path, how):
    assert_scored_as(tmp_path, save_mlx(tmp_path, base, **how))
    assert harness.cli("doctor", tmp_path).exit_code == 0


def test_an_mlx_adapter_with_no_scale_is_refused(base, tmp_path):
    save_mlx(tmp_path, base)
    tiny.reconfigure(tmp_path, lora_parameters={"rank": RANK})
    with pytest.raises(InputError, match='no number as "scale"'):
        harness.open_model(tmp_path)
