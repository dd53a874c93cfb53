"""SAEs that no library saved, Gemma Scope 2's, and those on the Hub, each against its formula."""

import argparse
import json

import numpy as np
import pytest
import torch
from huggingface_hub.errors import EntryNotFoundError
from safetensors.torch import save_file

import sway
from sway.errors import InputError
from sway.models.sae.layouts import locate
from sway.models.sae.weights import load, load_decoder

from helpers import harness

_drawn = torch.Generator().manual_seed(0)
X, W_ENC, B_ENC, W_DEC, B_DEC = (
    torch.randn(*shape, generator=_drawn) for shape in [(40, 6), (6, 20), (20,), (20, 6), (6,)]
)
PLAIN = {"W_enc": W_ENC, "b_enc": B_ENC, "W_dec": W_DEC, "b_dec": B_DEC}
LINEARS = {"encoder.weight": W_ENC.T, "encoder.bias": B_ENC, "decoder.weight": W_DEC.T}
CENTRED, RAW = ((x @ W_ENC + B_ENC).relu() for x in (X - B_DEC, X))


def top(z, k):
    return z * (z >= z.topk(k).values[..., -1:])


def check(path, latents):
    sae = load(locate(path)).calibrated(X)
    np.testing.assert_allclose(sae.encode(X), latents, atol=1e-4)
    np.testing.assert_allclose(sae.reconstruct(X), latents @ W_DEC + B_DEC, atol=1e-4)


@pytest.mark.parametrize(
    ("state", "config", "latents"),
    [
        (PLAIN, {"k": 3}, top(CENTRED, 3)),
        (PLAIN, {"sae": {"k": 4}, "sampling": {"top_k": 9}}, top(CENTRED, 4)),
        (PLAIN, {"activation": "topk", "activation_kwargs": {"k": 2}}, top(CENTRED, 2)),
        (PLAIN | {"W_dec": W_DEC.T, "W_enc": W_ENC.T}, {}, CENTRED),
        (
            {f"module.{n}": t for n, t in LINEARS.items()} | {"pre_bias": B_DEC},
            {"top_k": 2},
            top(CENTRED, 2),
        ),
        (LINEARS | {"decoder.bias": B_DEC}, {"activation": "relu", "k": 3}, RAW),
        (PLAIN | {"threshold": torch.ones(20)}, {}, CENTRED * (CENTRED > 1)),
    ],
)
def test_a_state_dict_with_its_config(tmp_path, state, config, latents):
    torch.save({"state_dict": state, "config": config, "step": 3}, tmp_path / "step_3.pt")
    check(tmp_path / "step_3.pt", latents)
    check(tmp_path, latents)


def test_a_state_dicts_normalisation_is_applied_or_asked_for(tmp_path):
    def saved(norm):
        torch.save({"state_dict": PLAIN, "config": {"normalize_activations": norm}}, path)
        return locate(path)

    path, normed = tmp_path / "sae.pt", (X - X.mean(1, keepdim=True)) / X.std(1, keepdim=True)
    expected = ((normed - B_DEC) @ W_ENC + B_ENC).relu()
    np.testing.assert_allclose(load(saved("layer_norm")).encode(X), expected, atol=1e-3)
    assert saved(True).needs_scale
    with pytest.raises(InputError, match='"normalize_activations" is "whiten"'):
        load(saved("whiten"))


@pytest.mark.parametrize("saved", [W_DEC, W_DEC.T, {"W_dec": W_DEC}, {"decoder.weight": W_DEC.T}])
def test_a_decoder_alone_serves_drift_but_not_hierarchy(tmp_path, saved):
    torch.save(saved, path := tmp_path / "decoder.pt")
    assert load_decoder(locate(path)).equal(W_DEC)
    probe = {"kind": "hierarchy", "sae": path, "texts": ["a"]}
    with pytest.raises(InputError, match="a decoder but no encoder"):
        sway.load_suite(harness.write_suite(tmp_path, probe))


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ({"state_dict": PLAIN, "config": argparse.Namespace(k=3)}, "holds Python objects"),
        ({"other": W_DEC}, r"no decoder is among its tensors \(other\)"),
        ([W_DEC], "holds a list"),
    ],
)
def test_a_pickle_that_cannot_be_read_says_why(tmp_path, saved, said):
    torch.save(saved, tmp_path / "sae.pt")
    with pytest.raises(InputError, match=said):
        locate(tmp_path / "sae.pt")


@pytest.mark.parametrize(
    ("function", "more", "latents"),
    [
        ("batch_topk", {"threshold": torch.tensor(2.0)}, CENTRED * (CENTRED > 2)),
        ("batch_topk", {}, top(CENTRED.flatten(), 3 * len(X)).view_as(CENTRED)),
        ("topk", {"threshold": torch.tensor(2.0)}, top(CENTRED, 3)),
        ("relu", {}, CENTRED),
    ],
)
def test_a_matryoshka_sae(tmp_path, function, more, latents):
    (folder := tmp_path / "matryoshka_hook_resid_post_L2").mkdir()
    save_file(PLAIN | more, folder / "sae_weights.safetensors")
    config = {"architecture": "MatryoshkaSAE", "d_sae": 20, "latent_sizes": [4, 10, 20], "k": 3}
    (folder / "cfg.json").write_text(json.dumps(config | {"activation_function": function}))
    check(folder, latents)
    assert (locate(folder).blocks, locate(folder).hook) == ([4, 10, 20], "blocks.2.hook_resid_post")


def gemma_scope_2(folder, **config):
    folder.mkdir(parents=True)
    tensors = {name.lower(): t for name, t in PLAIN.items()} | {"threshold": torch.ones(20)}
    save_file(tensors, folder / "params.safetensors")
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("folder", "reads", "hook"),
    [
        ("resid_post_all/layer_7_width_16k_l0_big", None, "blocks.7.hook_resid_post"),
        ("mine", "model.layers.3.output", "blocks.3.hook_resid_post"),
        ("mine", "model.layers.3.self_attn.o_proj.input", "blocks.3.attn.hook_z"),
        ("mine", "model.layers.3.post_feedforward_layernorm.output", "blocks.3.hook_mlp_out"),
        ("transcoder/layer_7_width_16k_l0_big", None, None),
    ],
)
def test_gemma_scope_2(tmp_path, folder, reads, hook):
    gemma_scope_2(tmp_path / folder, **({"hf_hook_point_in": reads} if reads else {}))
    check(tmp_path / folder, RAW * (RAW > 1))
    saved = locate(tmp_path / folder)
    assert (saved.hook, saved.transcoder, saved.prepend_bos) == (hook, hook is None, True)


@pytest.mark.parametrize(
    ("named", "revision"),
    [
        ({"sae": "hf://owner/saes@v2/layer/wide"}, "v2"),
        ({"sae": "owner/saes/layer/wide"}, None),
        ({"sae": "owner/saes", "subfolder": "layer/wide"}, None),
    ],
)
def test_an_sae_on_the_hub(tmp_path, monkeypatch, named, revision):
    folder = gemma_scope_2(tmp_path / "hub/layer/wide", hf_hook_point_in="model.layers.1.output")
    fetched = []

    def download(repo, name, revision):
        if not (tmp_path / "hub" / name).is_file():
            raise EntryNotFoundError(name)
        fetched.append((repo, name, revision))
        return str(tmp_path / "hub" / name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    probe = {"kind": "hierarchy", "texts": ["a"], "blocks": [4, 20]}
    (loaded,) = sway.load_suite(harness.write_suite(tmp_path, probe | named)).probes
    assert loaded.sae == str(folder / "params.safetensors")
    names = ("params.safetensors", "config.json")
    assert fetched == [("owner/saes", f"layer/wide/{name}", revision) for name in names]
    with pytest.raises(InputError, match="Name the SAE's own folder"):
        sway.load_suite(harness.write_suite(tmp_path, probe | {"sae": "owner/saes"}))
