"""sway's own decoder at a GPU's pace: fixed shapes, replayed steps, and rows that come and go.

On a CUDA device the graphs are real. Elsewhere `helpers.graphs` stands in for them.
"""

import json
import shutil
from dataclasses import replace

import numpy as np
import peft
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tokenizers.decoders import ByteFallback
from torch.nn.functional import scaled_dot_product_attention

from sway.models.hf.causal.generation import attention, planning
from sway.models.hf.causal.generation.graphs import Pace
from sway.models.hf.causal.generation.pages import PagePool, PageTable, Shape
from sway.models.hf.causal.generation.sampling import inverse_cdf
from sway.models.hf.causal.generation.sequences import Draft, Drafts
from sway.models.views import BASE, FT, View

from helpers import graphs, harness, tiny
from helpers.writing import PROMPTS, STOPS, ask, assert_as_plain

pytestmark = pytest.mark.slow

MANY = [*PROMPTS, *(f"{PROMPTS[-1]} {text}" for text in tiny.TEXTS[9:22])]


@pytest.fixture(scope="module")
def stopping(base_of):
    return base_of("llama", eos_token_id=STOPS)


@pytest.fixture(scope="module")
def tuned(stopping, tmp_path_factory):
    tiny.save_noise(folder := tmp_path_factory.mktemp("tuned"), stopping, size=0.3)
    return folder


def with_graphs(model, captures=None, **settings):
    own, model.for_cuda = model.base.pace, True
    model.base.pace = graphs.pace(captures, **settings)
    if own.capture and captures is None:
        model.base.pace = replace(model.base.pace, capture=own.capture)
    return model


def written(model, request, view=FT):
    found = model.measure(request, [view])[view]
    return [ids.tolist() for ids in found["token_ids"]], found["finish"].tolist()


@pytest.mark.parametrize("batch_tokens", [None, 128])
def test_replayed_steps_write_what_generate_does(stopping, tuned, batch_tokens, monkeypatch):
    """With 128, there is room for a few rows only, so the others take their places."""
    monkeypatch.setattr(planning, "free_bytes", lambda device: batch_tokens and 2**17)
    model = with_graphs(harness.open_model(tuned, batch_tokens=batch_tokens))
    found = model.measure(ask(MANY), [BASE, FT])
    assert {*found[BASE]["decoder"], *found[FT]["decoder"]} == {"graph"}
    assert_as_plain(found[BASE], tiny.load_base(stopping), MANY)
    assert_as_plain(
        found[FT], peft.PeftModel.from_pretrained(tiny.load_base(stopping), tuned), MANY
    )


def test_finished_rows_are_refilled_within_the_free_memory(stopping, monkeypatch):
    model, passes, pools = harness.open_model(base=stopping), [], []
    expected, free = written(model, ask(MANY, max_new_tokens=40)), 2**18
    monkeypatch.setattr(planning, "free_bytes", lambda device: free)
    monkeypatch.setattr(PagePool, "release", spying(PagePool.release, pools))
    model.base.pace = Pace(steps=1, page_tokens=8)
    model._ways[FT] = model.way._replace(decoder="paged")
    model.network.register_forward_pre_hook(
        lambda _, __, k: passes.append(k["input_ids"].shape), with_kwargs=True
    )
    assert written(model, ask(MANY, max_new_tokens=40)) == expected
    stored = [x for both in pools[0]._layers.values() for x in both]
    assert free / 2 < sum(x.nbytes for x in stored) < free
    around = zip(passes, passes[1:], passes[2:], strict=False)
    refills = [(a[0], c[0]) for a, b, c in around if a[1] == c[1] == 1 < b[1]]
    assert any(1 < before <= after for before, after in refills)


def spying(method, seen):
    def spy(self, *args):
        seen.append(self)
        return method(self, *args)

    return spy


@pytest.mark.parametrize(
    "options",
    [{}, {"temperature": 0.9}, {"temperature": 0.7, "top_p": 0.8}, {"stop": ("e ", "th")}],
    ids=str,
)
def test_an_answer_does_not_depend_on_the_pace_or_its_neighbours(base, tmp_path, options):
    """The stand-in also shows that no step waits for the host or is sent its data."""
    base = shutil.copytree(base, tmp_path / "base")
    (base / "generation_config.json").write_text(json.dumps({"repetition_penalty": 1.3}))
    options, captures = {**options, "find_loops": True, "max_new_tokens": 33}, []
    alone = harness.open_model(base=base, batch_tokens=4)
    together = with_graphs(harness.open_model(base=base), captures, steps=5)
    tokens, finishes = written(together, ask(PROMPTS[5:][::-1], **options))
    assert (tokens[::-1], finishes[::-1]) == written(alone, ask(PROMPTS[5:], **options))
    assert captures[-1].replays


def test_a_long_run_needs_few_graphs(stopping):
    model = with_graphs(harness.open_model(base=stopping), captures := [], page_tokens=64)
    assert model.way.decoder == "graph"
    captures.clear()
    tokens, _ = written(model, ask(MANY, max_new_tokens=100))
    assert len(captures) <= 4 < len(set(map(len, tokens)))
    assert sum(graph.replays for graph in captures) >= max(map(len, tokens)) - 1 - len(captures)


def test_every_view_is_checked_and_replays_its_own_weights(tuned):
    views, request = [FT, BASE, View(0.5), View(seed=1), View(seed=2)], ask(PROMPTS[:4])
    stepwise, replayed = harness.open_model(tuned), with_graphs(harness.open_model(tuned))
    stepwise.base.pace = Pace(steps=1, page_tokens=32)
    expected = [written(stepwise, request, view) for view in views]
    assert len(set(map(str, expected))) == len(views)
    assert [written(replayed, request, view) for view in views] == expected
    assert {view: way.decoder for view, way in replayed._ways.items()} == dict.fromkeys(
        views, "graph"
    )


@pytest.mark.parametrize(("has_room", "decoder"), [(True, "graph"), (False, "paged")])
def test_a_full_fine_tunes_view_is_replayed_only_from_a_copy(base, base_of, has_room, decoder):
    """With no copy, its matrices are made and freed as a pass reads them."""
    tuned, views = base_of(initializer_range=0.1), [FT, BASE, View(0.5), View(seed=1)]
    stepwise, replayed = (harness.open_model(base=base, checkpoint=tuned) for _ in range(2))
    replayed.delta.has_room_for_a_copy = lambda: has_room
    found = with_graphs(replayed).measure(request := ask(PROMPTS[:4]), views)
    assert [found[view]["decoder"][0] for view in views] == ["graph", "graph", decoder, decoder]
    for view, columns in stepwise.measure(request, views).items():
        assert found[view]["text"].tolist() == columns["text"].tolist()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shared", [0, 5])
def test_large_scores_keep_their_differences_in_half_precision(device, dtype, shared):
    """As in Qwen2, whose queries and keys have biases in the hundreds."""
    rng, tokens, scale = torch.Generator().manual_seed(0), 19, 12**-0.5
    q, k, v = (torch.randn(1, heads, tokens, 12, generator=rng) for heads in (4, 2, 2))
    q[..., 0] = k[..., 0] = 300
    q, k, v = (x.to(dtype) for x in (q, k, v))
    expected = scaled_dot_product_attention(
        q[:, :, -1:].double(), k.double(), v.double(), scale=scale, enable_gqa=True
    )
    q, k, v = (x.to(device) for x in (q, k, v))
    prefix = {0: (k[0, :, :shared], v[0, :, :shared])} if shared else {}
    pool, own, shape = PagePool(3, page_tokens=8), tokens - shared - 1, Shape(rows=1, pages=3)
    pool.grow(0, own + 1)
    places = torch.tensor(np.stack(np.divmod(pool.cells(0, own), 8)), device=device)
    pool.write(0, *places, [x[0, :, shared:-1].transpose(0, 1) for x in (k, v)])
    table = PageTable.within(torch.tensor(pool.table(shape, idle=1), device=device), shape)
    step = attention.for_step(pool, prefix, table, table.drafts + own, table.drafts == 1)
    found = step(0, q[:, :, -1:], k[:, :, -1:], v[:, :, -1:], scale)
    torch.testing.assert_close(found.cpu().double(), expected.transpose(1, 2), atol=0.03, rtol=0)


def test_with_no_flash_kernel_each_head_of_a_prompt_has_its_own_keys(stopping, monkeypatch):
    """Grouped heads would fall to the kernel that holds tokens × tokens scores for each."""

    def counting(q, k, *rest, **how):
        heads.add((q.shape[1], k.shape[1]))
        return scaled_dot_product_attention(q, k, *rest, **how)

    monkeypatch.setattr(attention, "lacks_flash_attention", lambda device, dtype: True)
    monkeypatch.setattr(attention, "scaled_dot_product_attention", counting)
    model, heads = harness.open_model(base=stopping), set()
    assert_as_plain(model.measure(ask(), [BASE])[BASE], tiny.load_base(stopping))
    assert (model.network.config.num_key_value_heads, heads) == (2, {(4, 4)})


@pytest.mark.parametrize("text", ["Ja", "😀", "é😀", "😀é", "ሰላም", "ሰላም 😀😀"])
@pytest.mark.parametrize("stop", ["\n", "\n\n", "።"])
def test_a_stop_string_is_found_in_a_run_of_byte_tokens(text, stop):
    """Llama 2 and Mistral spell a line break, an emoji and rare scripts with them."""
    row, tokens = Draft([0], 99, np.random.default_rng(0)), list(f"{text}{stop}Q".encode())

    def decode(ids):
        return ByteFallback().decode([f"<0x{byte:02X}>" for byte in ids])

    drafts = Drafts([row], ask(), (), [stop], 256, decode, print)
    drafts.extend(row, tokens, [0] * len(tokens))
    assert (row.finish, row.new, drafts.text(row)) == ("stop", tokens[:-1], text)


def test_after_a_lack_of_memory_prompts_are_read_in_smaller_passes(stopping):
    def limit(_, __, inputs):
        if inputs["input_ids"].numel() > 100:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model = harness.open_model(base=stopping, batch_tokens=256)
    model.network.register_forward_pre_hook(limit, with_kwargs=True)
    assert_as_plain(
        model.measure(ask(MANY[11:]), [BASE])[BASE], tiny.load_base(stopping), MANY[11:]
    )
    assert '"batch_tokens: 64" fitted' in model.events.notes[-1]


def test_a_replay_that_reads_another_views_weights_is_not_used(tuned):
    model = harness.open_model(tuned)
    expected, resting = written(model, ask(), View(seed=1)), model.network.state_dict()

    def capture_at_rest(step):
        step()
        swapped = [(p, p.data) for p in model.network.parameters()]
        for name, parameter in model.network.named_parameters():
            parameter.data = resting.get(name, parameter.data)
        graph = graphs.Graph(step)
        for parameter, data in swapped:
            parameter.data = data
        return graph.replay

    model.base.pace = replace(graphs.pace(), capture=capture_at_rest)
    model._ways.clear()
    found = model.measure(ask(), [FT, View(seed=1)])
    assert [columns["decoder"][0] for columns in found.values()] == ["graph", "paged"]
    assert "as a CUDA graph, its logits differ" in found[View(seed=1)]["decoder_reason"][0]
    assert [ids.tolist() for ids in found[View(seed=1)]["token_ids"]] == expected[0]


@pytest.mark.parametrize(
    "habit",
    [
        lambda x: x * float(x.max() < 1e9),
        lambda x: x + x[x > 1e9].sum(),
        lambda x: x * torch.tensor([1.0], device=x.device),
    ],
    ids=["reads a number", "has a shape that depends on data", "sends a number"],
)
def test_a_model_whose_step_cannot_be_captured_runs_it_step_by_step(stopping, habit):
    model = with_graphs(harness.open_model(base=stopping))
    model.network.model.norm.register_forward_hook(lambda _, __, x: habit(x))
    found = model.measure(ask(), [BASE])[BASE]
    assert (found["decoder"][0], found["decoder_reason"][0][:15]) == ("paged", "as a CUDA graph")
    assert_as_plain(found, tiny.load_base(stopping))


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: an illegal memory access was encountered"),
        RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`"),
    ],
    ids=["memory", "access", "cublas"],
)
def test_a_fault_of_the_device_in_a_check_does_not_choose_a_slower_way(base, error):
    def fail(_, __, inputs):
        if "position_ids" in inputs:  # as no plain pass has them
            raise error

    model = harness.open_model(base=base)
    with model.network.register_forward_pre_hook(fail, with_kwargs=True):
        for check in (lambda: model.way, model.base._batching_mode):
            with pytest.raises(RuntimeError) as raised:
                check()
            assert raised.value is error
    assert model.way.decoder in ("graph", "paged")


@pytest.mark.parametrize(
    ("family", "settings", "decoder", "why"),
    [
        ("llama", {}, None, None),
        ("gemma2", {}, "padded", "not plain causal attention"),
        ("mistral", {**tiny.FAMILIES["llama"], "sliding_window": 8}, "padded", None),
        ("mistral", {**tiny.FAMILIES["llama"], "sliding_window": 24}, "padded", "window of 24"),
    ],
)
def test_the_report_says_which_way_ran_and_why(
    base_of, tmp_path, device, family, settings, decoder, why
):
    tiny.save_noise(adapter := tmp_path / "adapter", base_of(family, **settings))
    probe = {"kind": "termination", "prompts": PROMPTS[:9], "max_new_tokens": 4}
    report = harness.run(tmp_path, probe, adapter=adapter)
    how = report["termination"].evidence["generation"]
    said = [note for note in report.notes if "decoder" in note]
    assert how["decoder"] == (decoder or ("graph" if device == "cuda" else "paged"))
    assert len(said) == bool(decoder) == bool(how["decoder_reason"])
    assert why is None or why in said[0]


def test_a_loop_ends_at_the_same_token_at_any_pace(base, tmp_path, monkeypatch):
    stuck = tiny.train(tmp_path, base, ["stir the pot " * 20], steps=60, rate=1e-2)
    request = ask(["stir the pot stir"], max_new_tokens=300, find_loops=True)
    tokens, finish = written(with_graphs(harness.open_model(stuck), steps=7), request)
    assert (finish, len(tokens[0]) <= 96) == (["loop"], True)
    assert written(harness.open_model(stuck), request) == (tokens, finish)


def test_only_an_answer_whose_tokens_repeat_is_searched_for_a_loop(base, monkeypatch):
    model, searched = harness.open_model(base=base), []
    assert model.way.decoder in ("graph", "paged")
    monkeypatch.setattr("sway.models.hf.causal.generation.sequences.is_loop", searched.append)
    request = ask(max_new_tokens=65, temperature=2.0, find_loops=True)
    tokens, _ = written(model, request)
    looks = [ids[:end] for ids in tokens for end in range(16, len(ids), 16)]
    twice = [ids for ids in looks if any(ids[-p:] == ids[-2 * p : -p] for p in range(1, 22))]
    assert len(looks) > 30
    assert len(searched) == len(twice) + sum(len(ids) == 65 and ids[-1] != 1 for ids in tokens)


def test_logits_that_are_not_finite_are_refused(base):
    model = with_graphs(harness.open_model(base=base))
    assert model.way.decoder == "graph"
    model.network.lm_head.register_forward_hook(lambda _, __, x: x / 0 if len(x) > 1 else x)
    with pytest.raises(FloatingPointError, match="not finite"):
        written(model, ask(temperature=1.0))


@given(st.integers(1, 2000), st.integers(0, 99))
def test_a_draw_falls_where_one_exact_running_sum_puts_it(size, seed):
    rng = np.random.default_rng(seed)
    chances = (rng.random((16, size)) ** 8 * (rng.random((16, size)) < 0.3)).astype(np.float32)
    chances[range(16), rng.integers(size, size=16)] = 0.5
    draws = np.append(rng.random(14), [0, np.nextafter(1, 0)])
    found = inverse_cdf(torch.tensor(chances), torch.tensor(draws)).numpy()
    below = chances.astype(float).cumsum(1) / chances.astype(float).sum(1, keepdims=True)
    above, own = (
        below[range(16), found],
        (chances / chances.sum(1, keepdims=True))[range(16), found],
    )
    assert (own > 0).all()
    assert ((above - own - 1e-6 <= draws) & (draws <= above + 1e-6)).all()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)), max_size=25), st.integers(0, 5))
def test_a_row_finds_its_own_tokens_however_pages_are_given_back_and_moved(events, slack):
    pool, lengths = PagePool(capacity=40, page_tokens=2), {}
    for draft, tokens in events:
        if not tokens and draft in lengths:
            pool.release(draft)
            del lengths[draft]
        elif tokens > (had := lengths.get(draft, 0)):
            pool.grow(draft, tokens)
            lengths[draft], new = tokens, 100 * draft + torch.arange(had, tokens)[:, None, None]
            places = map(torch.tensor, np.divmod(pool.cells(draft, tokens)[had:], 2))
            keys, _ = pool.write(0, *places, (new, new))
        if lengths:
            shape = Shape(len(lengths) + slack, pool.used + slack)
            table = PageTable.within(torch.tensor(pool.table(shape, idle=9)), shape)
            assert sorted(table.order.tolist()) == list(range(shape.pages))
            for row, own in enumerate(table.drafts[: len(lengths)].tolist()):
                at = torch.arange(lengths[own])
                pages = table.order[table.offsets[row] + at // 2]
                assert keys[pages, 0, at % 2, 0].equal(100 * own + at)
                assert table.positions[pages].equal(at - at % 2)
                mine = (table.owners == row) & (table.positions < lengths[own])
                assert mine.nonzero().flatten().tolist() == sorted(set(pages.tolist()))
