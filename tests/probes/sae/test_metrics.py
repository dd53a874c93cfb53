"""The sparse, streamed metrics against a dense reference, and the planted scorecard."""

import json
from dataclasses import replace
from itertools import pairwise, permutations, product

import numpy as np
import pytest
import torch

from sway.events import Events
from sway.probes.sae.hierarchy import direction, families, metrics, pairs, record, world
from sway.probes.sae.hierarchy.grading import Grading, levels
from sway.probes.sae.hierarchy.reporting import describe
from sway.probes.sae.hierarchy.rules import Rules
from sway.probes.sae.hierarchy.selftest import selftest

from helpers import harness, sae_kit

BLOCKS = [6, 20, 50]


@pytest.mark.parametrize(("seed", "piecemeal"), [(0, False), (1, True), (2, True)])
def test_sparse_and_streamed_results_equal_the_dense_reference(seed, piecemeal, monkeypatch):
    if piecemeal:
        monkeypatch.setattr(record, "CHUNK_ENTRIES", 1500)
        monkeypatch.setattr(pairs, "SLAB_CELLS", 100)
        monkeypatch.setattr(families, "BATCH_ENTRIES", 200)
    arrays, rules = sae_kit.tangle(seed), Rules(max_siblings=4)
    dense = sae_kit.Dense(**arrays)
    gathered = record.gather(sae_kit.source(**arrays, step=70 if piecemeal else 900), BLOCKS, rules)
    assert (len(gathered.blocks[0].chunks) > 2) == piecemeal
    found, _ = describe(gathered, Grading(levels(gathered, rules)), rules, None)

    assert (found.nmse, found.l0) == pytest.approx((dense.nmse, dense.fires.sum(1).mean()))
    around = arrays["resid"] - np.median(arrays["resid"], axis=0)
    typical = np.median((dense.error**2).sum(1)) / np.median((around**2).sum(1))
    assert found.median_nmse == pytest.approx(typical)
    blocks = [list(range(*span)) for span in pairwise([0, *BLOCKS])]
    edges, parents, superparents = {}, [], set()
    both = [*pairwise(blocks), (blocks[0], blocks[2])]
    for (above, below), summary in zip(both, found.block_pairs, strict=True):
        links = np.array([[dense.covers(p, c) for c in below] for p in above])
        every = list(product(above, below))
        edges |= {link: dense.edge(*link) for link in every if dense.covers(*link)}
        out, into = links.sum(1), links.sum(0)
        parents += [dense.parent(p, below, 4) for p, n in zip(above, out, strict=True) if n]
        assert summary.dropped_low_joint == sum(dense.covers(*x, 0) for x in every) - links.sum()
        assert summary.pairs_without_pmi == sum(dense.joint(*link) < 30 for link in every)
        assert summary.live_children == np.count_nonzero(dense.n[below])
        assert summary.degrees.model_dump() == pytest.approx(
            {
                "top1_share": out.max() / out.sum(),
                "multi_parent_fraction": (into > 1).sum() / (into > 0).sum(),
                "gini": np.abs(out[:, None] - out).mean() / (2 * out.mean()),
            }
        )
        superparents |= {p for p, n in zip(above, out, strict=True) if 10 * n >= 3 * len(below)}

    assert found.superparents == sorted(superparents)
    assert len(edges) == len(found.edges) > 20
    for edge in found.edges:
        expected = edges[edge.parent, edge.child]
        assert edge.model_dump(include=set(expected)) == pytest.approx(expected)
    for parent, expected in zip(found.parents, parents, strict=True):
        assert parent.model_dump(exclude={"children"}) == pytest.approx(expected)
    covered = {link for b in blocks for link in permutations(b, 2) if dense.covers(*link)}
    assert set(found.in_block_edges) == {(i, j) for i, j in covered if (j, i) not in covered}
    assert set(found.duplicates) == {(i, j) for i, j in covered if (j, i) in covered and i < j}
    assert found.in_block_edges
    assert found.duplicates


@pytest.mark.parametrize("min_joint", [1, 30, 10_000])
def test_sorted_cofirings_give_the_same_relations_as_dense_rows(min_joint, monkeypatch):
    monkeypatch.setattr(record, "CHUNK_ENTRIES", 1500)
    monkeypatch.setattr(pairs, "SLAB_CELLS", 2000)
    rules = Rules(min_joint=min_joint)
    gathered = record.gather(sae_kit.source(**sae_kit.tangle(1), step=70), BLOCKS, rules)
    found = []
    for dense_from in (0, 20, np.inf):
        monkeypatch.setattr(pairs, "DENSE_COFIRINGS", dense_from)
        within = [pairs.within(gathered, block, rules) for block in gathered.blocks]
        found.append([x for w in within for x in zip(w.parent, w.child, w.count, strict=True)])
    assert found[0] == found[1] == found[2]
    assert bool(found[0]) == (min_joint < 10_000)


@pytest.mark.parametrize("way", ["numpy", "torch", "torch, with no room for the activations"])
def test_batched_probes_equal_torchs_adam(way, device, monkeypatch):
    made, rules = world.build(0), Rules()
    if way != "numpy" and device == "mps":
        pytest.skip("these activations are in fp64, which MPS lacks")
    if "no room" in way:
        monkeypatch.setattr(direction, "free_bytes", lambda _: made.source.resid.nbytes)
    source = replace(made.source, accelerator=None if way == "numpy" else device)
    x, fires = made.source.resid, made.latents > 0.001
    (level,) = levels(record.gather(made.source, world.BLOCKS, rules), rules)
    edges = level.edges
    everything = np.ones(len(edges), dtype=bool)
    found = direction.directions(edges, everything, level.children, source, rules, Events(), {})
    for child in (15, world.COINCIDENCE[1]):
        yes, no = direction.sample(child, np.flatnonzero(fires[:, child]), len(x), rules)
        assert fires[yes, child].all()
        assert not fires[no, child].any()
        assert len(set(no)) == 4 * len(set(yes)) == 4 * fires[:, child].sum()
        rows = torch.tensor(x[np.append(yes, no)])
        labels = (torch.arange(len(rows)) < len(yes)).double()
        w, b = (torch.zeros(n, dtype=torch.float64, requires_grad=True) for n in (64, 1))
        optimizer = torch.optim.Adam([w, b], 0.05)
        for _ in range(300):
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                (rows - rows.mean(0)) @ w + b, labels, pos_weight=torch.tensor(4.0)
            )
            optimizer.zero_grad()
            (loss + 1e-4 * w.square().sum()).backward()
            optimizer.step()
        scores = made.source.w_dec @ (w / w.norm()).detach().numpy()
        order = np.argsort(-scores).tolist()
        for at in np.flatnonzero(edges.child == child):
            parent = edges.parent[at]
            assert found.sres[at] == pytest.approx(min(scores[[parent, child]]), abs=1e-5)
            assert found.parent_rank[at] == order.index(parent)
            assert found.child_rank[at] == order.index(child)


def test_a_child_that_is_hardly_ever_silent_has_no_probe():
    assert direction.sample(0, np.arange(91), 100, Rules()) is None
    assert sorted(direction.sample(0, np.arange(90), 100, Rules())[1]) == list(range(90, 100))


@pytest.mark.parametrize("seed", range(10))
def test_the_scorecard_is_17_of_17(seed):
    card = selftest(seed)
    assert (card.passed, card.total) == (17, 17)
    margins = [check.margin for check in card.checks]
    assert margins == sorted(margins)


def constant(value):
    return lambda real: lambda *given: np.full(np.shape(real(*given)), value)


def negated(real):
    return lambda *given: -real(*given)


BREAKS = [
    ("coverage", lambda _: metrics.forward_coverage, {1}),
    ("coverage", constant(1.0), {13}),
    ("forward_coverage", constant(0.0), {9, 12}),
    ("ablation_gain", negated, {2, 14, 15, 16}),
    ("gains", constant(1.0), {2}),
    ("ranks", constant(0), {3}),
    ("ranks", constant(5), {3}),
    ("negative_share", constant(0.0), {3}),
    ("redundancy", constant(0.0), {4, 5}),
    ("redundancy", constant(1.0), {4, 5}),
    ("is_superparent", constant(False), {6}),
    ("gini", constant(0.5), {6}),
    ("top_share", constant(0.5), {6}),
    ("rest_tokens", constant(True), {7}),
    ("survival", constant(np.nan), {7, 14, 15, 16}),
    ("pmi", negated, {8, 14}),
    ("support", constant(0.5), {9}),
    ("support_upper", constant(0.1), {9}),
    ("mass", constant(1.0), {10}),
    ("energy_share", constant(0.5), {11, 17}),
    ("relations", lambda real: lambda *given: real(*given)[::-1], {12}),
    ("degrees", lambda real: lambda *given: np.minimum(real(*given), 1), {6, 16}),
]


@pytest.mark.parametrize(("name", "damage", "rows"), BREAKS, ids=[b[0] for b in BREAKS])
def test_breaking_a_metric_breaks_its_row(name, damage, rows, monkeypatch):
    monkeypatch.setattr(metrics, name, damage(getattr(metrics, name)))
    failed = {check.number for check in selftest().checks if not check.passed}
    assert rows <= failed
    assert len(failed) < 17


def test_every_row_can_break():
    assert set().union(*(rows for *_, rows in BREAKS)) == set(range(1, 18))


def test_selftest_prints_and_saves_the_scorecard(tmp_path, monkeypatch):
    result = harness.cli("selftest", "--json", tmp_path / "card.json")
    assert (result.exit_code, result.output.count("PASS")) == (0, 17 + 4)
    card = json.loads((tmp_path / "card.json").read_text())
    assert list(card["known_limits"]) == ["absorption", "shared topic", "composition"]
    assert all(effect in result.output for effect in card["known_limits"].values())

    monkeypatch.setattr(metrics, "mass", constant(np.nan)(metrics.mass))
    result = harness.cli("selftest", "--json", tmp_path / "card.json")
    assert result.exit_code == 1
    assert result.output.splitlines()[1].startswith("FAIL 10")
    assert json.loads((tmp_path / "card.json").read_text())["passed"] == 16
