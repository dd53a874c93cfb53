from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from sway.models.hf.causal import forward, last_layer
from sway.models.hf.packing import Layout, plan_batches
from sway.models.hf.products import is_linear
from sway.models.hf.tokens import Encoded
from sway.models.views import FT

from helpers import harness, tiny


@given(
    st.lists(
        st.tuples(st.integers(1, 200), st.floats(0, 0.99), st.integers(0, 200)),
        min_size=1,
        max_size=60,
    ),
    st.sampled_from(["packed", "padded", "solo"]),
    st.integers(1, 600),
    st.integers(1, 300),
    st.sampled_from([0, 100, 512]),
)
@example([(1, 0, 0), (1, 0, 0), (111, 0, 0)], "packed", 113, 113, 512)
def test_each_item_sees_its_own_tokens_and_batches_keep_to_budget(
    shapes, mode, tokens, positions, bucket_up_to
):
    items = []
    for length, skipped, branch in shapes:  # alike up to `branch`
        ids = np.arange(length, dtype=np.int32)
        ids[branch:] += 1000 * branch
        items.append(Encoded(ids, np.arange(int(length * skipped), length)))
    layout = Layout(mode, tokens, positions, share_up_to=150 if mode == "packed" else 0)
    batches = plan_batches(items, replace(layout, bucket_up_to=bucket_up_to))
    assert sorted(i for batch in batches for i in batch.indices) == list(range(len(items)))
    for batch in batches:
        grid = batch.grid()
        visible = forward.visible(torch.tensor(batch.reach()), len(batch.prefix)).numpy()
        expected = [
            items[i].ids[: p + 1].tolist() for i in batch.indices for p in items[i].positions
        ]
        seen = [
            np.append(batch.prefix, grid.ids[row])[visible[row, at]].tolist()
            for row, at in np.argwhere(grid.wanted)
        ]
        assert seen == expected
        assert grid.positions[grid.wanted].tolist() == [len(ids) - 1 for ids in expected]
        assert len(batch.indices) == 1 or (grid.ids.size <= tokens and len(seen) <= positions)
        assert not batch.shares or visible.shape[-1] <= 150
        assert (grid.segments[:, -1] >= 0).any() or visible.shape[-1] <= bucket_up_to


@pytest.mark.parametrize(("length", "shares"), [(10, True), (40, False)])
def test_a_single_token_is_borrowed_only_by_short_items(length, shares):
    rows = [np.append(0, np.full(length - 1, n)).astype(np.int32) for n in range(1, 9)]
    items = [Encoded(ids, np.array([length - 1])) for ids in rows]
    (batch,) = plan_batches(items, Layout("packed", 1024, 1024, share_up_to=2048))
    assert batch.shares == shares


def test_buckets_give_few_shapes_for_little_padding():
    rng, layout = np.random.default_rng(0), Layout("packed", 8192, 8192)
    lengths = rng.integers(130, 500, 6000)
    items = [Encoded(rng.integers(500, size=n, dtype=np.int32), np.array([n - 1])) for n in lengths]
    exact, bucketed = (
        [batch.shape for batch in plan_batches(items, replace(layout, bucket_up_to=widest))]
        for widest in (0, 2048)
    )
    assert len({width for _, width in bucketed}) <= 16 < len({width for _, width in exact}) / 8
    assert len(set(bucketed)) < len(set(exact)) / 2
    assert np.prod(bucketed, 1).sum() < 1.07 * np.prod(exact, 1).sum()


@pytest.mark.parametrize(("mode", "longest"), [("packed", 30), ("packed", 400), ("padded", 60)])
def test_changing_one_item_leaves_most_batches_as_they_were(mode, longest):
    rng, layout = np.random.default_rng(0), Layout(mode, 1024, 600, share_up_to=2048)

    def item():
        ids = rng.integers(500, size=rng.integers(3, longest), dtype=np.int32)
        return Encoded(ids, np.arange(len(ids))[-1:])

    def keys(items):
        return {batch.key for batch in plan_batches(items, layout)}

    items = [item() for _ in range(3000)]
    before = keys(items)
    new = [len(keys([*items[:n], item(), *items[n + 1 :]]) - before) for n in range(0, 3000, 300)]
    assert len(before) > 45
    assert 0 < np.median(new) <= 8


@pytest.mark.parametrize(
    ("family", "options", "shared"),
    [
        ("llama", {}, True),
        ("gpt2", {}, True),
        ("gpt_neox", {}, True),
        ("gemma2", {"sliding_window": 24}, True),
        ("bloom", {}, False),
    ],
)
def test_items_that_start_alike_share_tokens_exactly(base_of, tmp_path, family, options, shared):
    starts = [" ".join(text.split()[:count]) for text in tiny.OTHER[:3] for count in (1, 2, 3)]
    texts = [f"{start} {end}" for start in starts for end in ("a", "the oven", tiny.COOKING[0])]
    base = base_of(family, **options)
    tiny.save_noise(tmp_path, base, tiny.lora(family))
    model, measurement = harness.open_model(tmp_path), harness.divergence(texts)
    batches = model.batches(measurement)
    assert any(p.start > len(batch.prefix) for batch in batches for p in batch.pieces) == shared
    expected = tiny.reference_divergences(base, tmp_path, texts)["kl"]
    np.testing.assert_allclose(model.measure(measurement, [FT])[FT]["kl"], expected, atol=1e-5)


def test_the_last_mlp_multiplies_only_where_logits_are_wanted(noise, monkeypatch):
    model, rows, plain = (
        harness.open_model(noise, device="cpu"),
        {},
        last_layer._OnlyAt.__torch_function__,
    )

    def counted(mode, func, types, args=(), kwargs=None):
        def product(x, weight, *rest):
            rows[weight] = x.shape[:-1].numel()
            return func(x, weight, *rest)

        return plain(mode, product if is_linear(func) else func, types, args, kwargs)

    monkeypatch.setattr(last_layer._OnlyAt, "__torch_function__", counted)
    monkeypatch.setattr(last_layer, "is_linear", lambda func: func.__name__ == "product")
    model.measure(harness.divergence(tiny.TEXTS[:5]), [FT])
    first, *_, last = (layer.mlp.up_proj.weight for layer in model.network.model.layers)
    assert (rows[last], first in rows) == (5, False)


@pytest.mark.newest
def test_a_shortcut_that_changes_the_logits_is_not_used(base, noise, monkeypatch):
    monkeypatch.setattr(last_layer, "_last_mlp", lambda network: network.model.layers[0].mlp)
    model = harness.open_model(noise)
    assert (model.forward.shortcuts, model.forward.selects, model.mode) == (False, True, "packed")
    found = model.measure(harness.divergence(tiny.TEXTS), [FT])[FT]["kl"]
    expected = tiny.reference_divergences(base, noise, tiny.TEXTS)["kl"]
    np.testing.assert_allclose(found, expected, atol=1e-5)
