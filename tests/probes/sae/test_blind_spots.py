"""Absorption, shared topic and composition; edges that skip a block; and latents in words."""

import json
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from scipy.sparse import csr_array

from sway.errors import InputError
from sway.events import Events
from sway.probes.sae.hierarchy import text_world as world
from sway.probes.sae.hierarchy.detector_checks import detector_checks
from sway.probes.sae.hierarchy.grading import grade
from sway.probes.sae.hierarchy.record import gather
from sway.probes.sae.hierarchy.reporting import describe
from sway.probes.sae.hierarchy.rules import Rules

from helpers import harness

PROBE = {"kind": "hierarchy", "blocks": list(world.BLOCKS), "sres_steps": 60}


def graded(source):
    record, rules = gather(source, world.BLOCKS, Rules()), Rules()
    found, _ = describe(record, grade(record, source, rules, 0.01, Events()), rules, None)
    return found, {(edge.parent, edge.child): edge for edge in found.edges}


def arrays(seed=0):
    made = world.build(seed)
    names = ("resid", "w_dec", "token_ids", "doc_ids")
    return {"latents": made.latents} | {name: getattr(made.source, name) for name in names}


@pytest.mark.parametrize("seed", range(10))
def test_each_is_found_and_no_true_edge_is_lost(seed):
    found, edges = graded(world.build(seed).source)
    assert {link for link, edge in edges.items() if edge.status == "real"} == set(world.GENUINE)
    assert edges[world.TOPIC].status == "shared_topic"
    assert {edges[link].status for link in world.COMPOSED} == {"composed"}
    assert [(one.parent, one.child) for one in found.absorptions] == [world.ABSORBED]
    assert sorted((one.child, one.parents) for one in found.compositions) == [
        (32, (12, 13)),
        (33, (14, 15)),
    ]


def changed(latents, w_dec, made):
    w_dec = w_dec / np.linalg.norm(w_dec, axis=1, keepdims=True)
    resid = latents @ w_dec + np.random.default_rng(0).normal(0, 0.1, made.source.resid.shape)
    rows = lambda: iter([csr_array(latents)])  # noqa: E731
    return graded(replace(made.source, w_dec=w_dec, resid=resid, latents=rows))[0]


def test_siblings_that_both_hold_their_parent_absorb_nothing():
    made = world.build(0)
    latents, w_dec = made.latents.copy(), made.source.w_dec.copy()
    (parent, elder), (_, younger) = world.TREE[0], world.SKIPPING
    latents[latents[:, younger] > 0, parent] = 1.5
    w_dec[[elder, younger]] += 2 * w_dec[parent]
    found = changed(latents, w_dec, made)
    assert [(one.parent, one.child) for one in found.absorptions] == [world.ABSORBED]


def test_nor_do_like_directions_that_fire_independently():
    made = world.build(0)
    latents, rng = made.latents.copy(), np.random.default_rng(0)
    latents[:, world.ABSORBED] = 1.5 * (rng.random((len(latents), 2)) < 0.1)
    assert changed(latents, made.source.w_dec, made).absorptions == []


def test_the_selftests_detectors_can_fail():
    for rules, failing in [
        (Rules(), []),
        (Rules(absorbed_share=9), ["absorption"]),
        (Rules(composed_share=1), ["absorption", "composition"]),
        (Rules(min_coverage=0.9), ["shared topic"]),
        (Rules(min_joint=100), ["shared topic", "composition", "true edges"]),
    ]:
        assert [
            check.name for check in detector_checks(0, rules, 18) if not check.passed
        ] == failing


def test_unrelated_directions_and_unmarked_texts_give_no_finding():
    made = world.build(0)
    rng = np.random.default_rng(0)
    w_dec = rng.standard_normal(made.source.w_dec.shape) * np.linspace(1, 0.05, world.WIDTH) + 0.3
    resid = made.latents @ w_dec + rng.normal(0, 0.1, made.source.resid.shape)
    found, edges = graded(replace(made.source, w_dec=w_dec, resid=resid, doc_ids=None))
    assert (found.absorptions, found.compositions) == ([], [])
    assert (edges[world.TOPIC].status, edges[world.TOPIC].within_text_z) == ("real", None)


def test_the_null_within_texts_agrees_with_real_shuffles():
    made, rng = world.build(0), np.random.default_rng(0)
    edges = graded(made.source)[1]
    for parent, child in (world.TOPIC, world.TOPICAL):
        above, below = (made.latents[:, n].reshape(200, -1) > 0 for n in (parent, child))
        draws = [(above & rng.permuted(below, axis=1)).sum() for _ in range(2000)]
        z = ((above & below).sum() - np.mean(draws)) / np.std(draws)
        assert edges[parent, child].within_text_z == pytest.approx(z, rel=0.05, abs=0.1)


def test_a_child_of_only_the_commonest_token_is_not_real():
    made = world.build(0)
    parent, child = world.TREE[0]
    ids = np.where(made.latents[:, child] > 0, 1, made.source.token_ids)
    edge = graded(replace(made.source, token_ids=ids))[1][parent, child]
    assert (edge.status, edge.survival) == ("common_tokens", None)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_pt_file_with_a_capital_w_gives_the_same(tmp_path, sparse):
    np.savez(tmp_path / "a.npz", **arrays())
    tensors = {name.replace("w_", "W_"): torch.tensor(array) for name, array in arrays().items()}
    tensors["latents"] = tensors["latents"].to_sparse() if sparse else tensors["latents"]
    torch.save(tensors, tmp_path / "a.pt")
    first, second = (
        harness.run(tmp_path, PROBE | {"activations": n}).probes[0] for n in ("a.npz", "a.pt")
    )
    assert first.raw == second.raw == len({child for _, child in world.GENUINE}) / 40
    assert first.evidence["block_pairs"] == second.evidence["block_pairs"]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("l.json", '{"4": "<b>animal</b>", "25": "dog"}'),
        ("l.csv", "Index;Description\n4;<b>animal</b>\n25;dog"),
    ],
)
def test_families_are_drawn_with_labels_and_contexts(tmp_path, base, name, labels):
    words, stored = transformers.AutoTokenizer.from_pretrained(base), arrays()
    stored["token_ids"] = 3 + stored["token_ids"] % (len(words) - 3)
    np.savez(tmp_path / "a.npz", **stored)
    (tmp_path / name).write_text(labels)
    probe = PROBE | {"activations": "a.npz", "labels": name, "tokenizer": base}
    done = harness.cli("run", harness.write_suite(tmp_path, probe), "--out", tmp_path)
    assert "4 <b>animal</b>" in done.output
    drawn = (tmp_path / "report.html").read_text().partition('<figure class="tree">')[2]
    inside = drawn.partition("</figure>")[0].replace("<details open>", "<details>")
    roots = ET.fromstring(f"<figure>{inside}</figure>").findall("ul/li/details")
    (root,) = (one for one in roots if one.find("summary/b").text == "4 <b>animal</b>")
    assert [b.text for b in root.findall("ul/li/details/summary/b")] == ["25 dog"]
    assert root.find("ul/li/details/ul/li/details/summary/b").text.startswith("41 ⟦")

    lines = (tmp_path / "hierarchy" / "latents.jsonl").read_text().splitlines()
    assert len(lines) == world.BLOCKS[-1]
    for latent in map(json.loads, lines):
        active, best = stored["latents"][:, latent["latent"]], latent["contexts"][0]
        at, text = active.argmax(), stored["doc_ids"][active.argmax()]
        near = [
            i
            for i in range(at - 8, at + 4)
            if 0 <= i < len(active) and stored["doc_ids"][i] == text
        ]
        assert best["activation"] == pytest.approx(active.max())
        if (expected := words.decode(stored["token_ids"][near])).isascii():
            assert best["before"] + best["token"] + best["after"] == expected
    with pytest.raises(InputError, match="labels latent 99, and there are only 56"):
        harness.run(tmp_path, probe | {"labels": {"99": "x"}})
