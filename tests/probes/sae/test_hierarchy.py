"""The `hierarchy` probe, from files and through a model."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.sparse import csr_array

import sway
from sway.errors import InputError
from sway.models.sae import arrays
from sway.probes.sae.hierarchy import world

from helpers import harness, sae_kit, tiny

SMALL_WORLD = {"kind": "hierarchy", "blocks": [15, 48], "sres_min_count": 30, "sres_steps": 60}
HOOK = "blocks.0.hook_resid_pre"


def grade_file(folder, name="world.npz", options=None, **stored):
    if name.endswith(".npz"):
        np.savez_compressed(folder / name, **stored)
    else:
        save_file({n: torch.as_tensor(a).contiguous() for n, a in stored.items()}, folder / name)
    return harness.run(folder, {**SMALL_WORLD, "activations": name, **(options or {})})


def test_each_planted_structure_gets_its_status(tmp_path):
    np.savez(tmp_path / "world.npz", **sae_kit.world_arrays())
    flags = ["--activations", tmp_path / "world.npz", "--blocks", "15,48", "--sres-min-count", 30]
    shown = harness.cli(
        "probe", "hierarchy", *flags, "--json", tmp_path / "r.json", "--out", tmp_path
    )
    assert all(limit in shown.output for limit in ("absorption", "shared topic", "composition"))
    (result,) = json.loads((tmp_path / "r.json").read_text())["probes"]
    assert (result["verdict"], result["z_score"]) == ("warn", None)
    evidence = result["evidence"]
    status = {(edge["parent"], edge["child"]): edge["status"] for edge in evidence["edges"]}
    assert {status[link] for link in world.GENUINE} == {"real"}
    assert {status[world.SPLIT, child] for child in world.SPLIT_CHILDREN} == {"duplicate"}
    assert (status[world.COINCIDENCE], status[world.TWINS]) == ("frequency", "duplicate")
    assert status[world.SUPERPARENT, 15] == "superparent"
    assert world.ABSORBED not in status
    assert evidence["superparents"] == evidence["strict_superparents"] == [world.SUPERPARENT]
    assert evidence["split_parents"] == [world.SPLIT]
    assert list(world.DUPLICATES) in evidence["duplicates"]
    assert evidence["in_block_edges"].count(list(world.CONTAINMENT)) == 1
    assert result["raw"] == len({c for (_, c), s in status.items() if s == "real"}) / 33
    with (tmp_path / "hierarchy" / "edges.csv").open() as file:
        assert [row["status"] for row in csv.DictReader(file)] == list(status.values())


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"sres_min_count": 50}, "untested"),
        ({"sres_max_children": 1}, "untested"),
        ({"sres_rank": 1}, "no_direction"),
        ({"min_pmi": 9}, "chance"),
        ({"min_gain": 99, "min_pmi": 9}, "no_reconstruction"),
    ],
)
def test_the_first_cut_that_applies_is_the_status(tmp_path, options, status):
    options = {**options, "assert_real_share_gte": 0.5}
    (result,) = grade_file(tmp_path, options=options, **sae_kit.world_arrays()).probes
    tree = {edge["status"] for edge in result.evidence["edges"] if edge["parent"] in world.TREE}
    assert (tree, result.verdict) == ({status}, "fail")
    real, untested = (
        {edge["child"] for edge in result.evidence["edges"] if edge["status"] == wanted}
        for wanted in ("real", "untested")
    )
    assert (f"and {len(untested - real)} more may" in result.message) == (status == "untested")


def test_every_form_of_file_gives_the_same(tmp_path, monkeypatch):
    stored, floor = sae_kit.world_arrays(), {"assert_real_share_gte": 0.5}
    (plain,) = grade_file(tmp_path, options=floor, **stored).probes
    assert plain.verdict == "pass"
    monkeypatch.setattr(arrays, "CELLS", 30_000)
    sparse = csr_array(stored["latents"])
    parts = {f"latents_{name}": getattr(sparse, name) for name in ("data", "indices", "indptr")}
    as_csr = {n: a for n, a in stored.items() if n != "latents"} | parts
    padded = stored | {
        name: np.insert(stored[name], [0, 1000, 2635], filler, axis=0)
        for name, filler in {"latents": 5, "resid": 9, "token_ids": [9999, 9999, -1]}.items()
    }
    padded["doc_ids"] = np.arange(2638) > 1000
    by_column = stored | {"latents": np.asfortranarray(stored["latents"])}
    for name, form in [
        ("a.npz", as_csr),
        ("a.safetensors", as_csr),
        ("b.npz", by_column),
        ("b.safetensors", padded),
    ]:
        (found,) = grade_file(tmp_path, name, **form).probes
        for edge, same in zip(found.evidence["edges"], plain.evidence["edges"], strict=True):
            assert edge | {"within_text_z": None} == pytest.approx(same)
    halved = stored | {"resid": torch.tensor(stored["resid"]).bfloat16()}
    assert grade_file(tmp_path, "c.safetensors", **halved).probes[0].raw == plain.raw


def test_bad_activations_are_refused(tmp_path):
    stored = sae_kit.world_arrays()
    for change, options, said in [
        ({"w_dec": stored["w_dec"].T}, {}, r"Transpose it, to \[latents, width\]"),
        ({}, {"blocks": [15, 33]}, r"Write \[15, 48\]"),
        ({}, {"blocks": None}, 'Add "blocks"'),
        ({}, {"hook": HOOK}, 'can only go with "texts"'),
        ({}, {"texts": ["a b"]}, "one input, not 2"),
    ]:
        with pytest.raises(InputError, match=said):
            grade_file(tmp_path, options=options, **stored | change)
    with pytest.raises(InputError, match='lacks "w_dec", "token_ids", "latents"'):
        grade_file(tmp_path, resid=stored["resid"])
    (result,) = grade_file(tmp_path, **stored | {"resid": stored["resid"] * np.nan}).probes
    assert (result.verdict, result.bad_input) == ("error", True)
    (result,) = grade_file(tmp_path, **stored | {"latents": 0 * stored["latents"]}).probes
    assert result.verdict == "skip"


def test_a_dense_code_is_refused_before_it_is_graded(tmp_path):
    rng = np.random.default_rng(0)
    resid, w_dec = rng.standard_normal((100, 8)), rng.standard_normal((600, 8))
    stored = {"latents": resid @ w_dec.T, "resid": resid, "w_dec": w_dec, "token_ids": range(100)}
    (result,) = grade_file(tmp_path, options={"blocks": [8, 600]}, **stored).probes
    assert (result.verdict, result.bad_input) == ("error", True)
    assert "after the SAE's activation function" in result.message
    options = {"blocks": [8, 600], "fire_threshold": 6}
    assert grade_file(tmp_path, options=options, **stored).probes[0].verdict == "skip"


@pytest.fixture(scope="module")
def planted(tmp_path_factory, base):
    """A real model whose embeddings hold a tree, an SAE that reads it off, and texts."""
    folder = shutil.copytree(base, tmp_path_factory.mktemp("planted") / "model")
    rng = np.random.default_rng(0)
    rows = np.linalg.qr(rng.standard_normal((32, 32)))[0]
    child = np.arange(tiny.VOCAB) % 24
    embeddings = 1.5 * rows[child // 3] + rows[8 + child] + rng.normal(0, 0.05, (tiny.VOCAB, 32))
    network = tiny.load_base(folder)
    network.get_input_embeddings().weight.data = torch.tensor(embeddings).float()
    network.save_pretrained(folder)
    tensors = sae_kit.random_tensors(32, 32) | {"W_enc": rows.T, "W_dec": rows}
    settings = {"architecture": "topk", "k": 2, "hook_name": HOOK, "matryoshka_widths": [8, 32]}

    def run(changed=None, config=None, **options):
        sae = sae_kit.save_saelens(
            folder.with_name("sae"), tensors | (changed or {}), **settings | (config or {})
        )
        probe = {"kind": "hierarchy", "sae": sae, "texts": tiny.COOKING + tiny.OTHER, **options}
        probe.setdefault("sres_steps", 30)
        return harness.run(folder.parent, probe, models={"base": {"base": folder}})

    return run


def test_a_true_tree_passes_and_a_random_dictionary_does_not(planted):
    (result,) = planted().probes
    assert (result.verdict, result.null.method) == ("pass", "rotated_dictionary")
    assert result.evidence["l0"] == 2
    assert result.evidence["nmse"] < 0.05
    real = {(e["parent"], e["child"]) for e in result.evidence["edges"] if e["status"] == "real"}
    assert len(real) > 12
    assert all(parent == (child - 8) // 3 for parent, child in real)
    for seed, config in enumerate([{}, {"k": 4}, {"architecture": "standard"}]):
        (result,) = planted(sae_kit.random_tensors(32, 32, seed), config).probes
        assert result.verdict == result.checks[0].verdict == "fail"


def test_the_wrong_hook_is_noticed(planted):
    report = planted(hook="blocks.1.hook_mlp_out")
    assert report.probes[0].checks[-1].verdict == "warn"
    assert any("suggests the wrong model" in note for note in report.notes)
    assert any(f"was trained at {HOOK}" in note for note in report.notes)
    (result,) = planted(hook="layers.0.mlp.up_proj").probes
    assert result.bad_input
    assert "reads vectors of width 32, and layers.0.mlp.up_proj gives 48" in result.message
    (result,) = planted(sae_kit.random_tensors(32, 1024), {"architecture": "standard"}).probes
    assert result.bad_input
    assert "too dense to grade. That suggests an untrained SAE" in result.message


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"hook_name": None}, 'Add "hook"'),
        ({"matryoshka_widths": None}, 'Add "blocks"'),
        ({"normalize_activations": "expected_average_only_in"}, 'Give it as "input_scale"'),
    ],
)
def test_what_the_sae_does_not_say_is_asked_for(planted, config, said):
    with pytest.raises(InputError, match=said):
        planted(config=config)


def test_centring_follows_the_sae_unless_overridden(tmp_path, base_of):
    identity = np.vstack([np.eye(32), -np.eye(32)])
    centring = identity - identity.mean(1, keepdims=True)
    tensors = sae_kit.random_tensors() | {"W_enc": centring.T, "W_dec": identity}
    loading = {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    sae = sae_kit.save_saelens(tmp_path / "sae", tensors, hook_name=HOOK, **loading)
    probe = {"kind": "hierarchy", "sae": sae, "texts": tiny.TEXTS, "blocks": [8, 64]}
    probe |= {"sres_max_children": 0}
    both = [probe, probe | {"name": "off", "center": False}]
    centred, plain = harness.run(tmp_path, *both, models={"base": {"base": base_of("gpt2")}}).probes
    assert centred.evidence["nmse"] < 1e-9 < 1e-3 < plain.evidence["nmse"]


@pytest.mark.parametrize("name", ["hierarchy", "drift"])
def test_the_shipped_suites_are_valid(name):
    (probe,) = sway.load_suite(tiny.ROOT / "suites" / f"{name}.yaml").probes
    assert len(probe.texts) >= 500
