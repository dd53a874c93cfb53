"""Generated text against plain `transformers.generate`, one item at a time."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
from scipy.stats import chisquare

from sway import InputError
from sway.models.hf.causal.generation.checks import Way
from sway.models.hf.causal.generation.graphs import Pace
from sway.models.requests import LogLikelihood
from sway.models.views import BASE, FT, View

from helpers import graphs, harness, tiny, tiny_moe
from helpers.writing import PROMPTS, STOPS, SYSTEM, ask, assert_as_plain

pytestmark = pytest.mark.slow

HYBRID = {
    "intermediate_size": 48,
    "num_key_value_heads": 2,
    "layer_types": ["conv", "full_attention"],
}
LONG_ROPE = {
    "original_max_position_embeddings": 70,
    "rope_parameters": {
        "rope_type": "longrope",
        "short_factor": [1.0] * 4,
        "long_factor": [3.0] * 4,
    },
}


def decode_by(model, decoder):
    """With no graphs, so that a hook sees every step."""
    model.base.pace = Pace(steps=1, page_tokens=32)
    model._ways[FT] = Way(decoder)


@pytest.mark.parametrize(
    ("family", "settings", "way"),
    [
        *(
            (name, {}, "paged")
            for name in ("llama", "gpt2", "gpt_neox", "qwen2", "phi3", "qwen3_moe")
        ),
        ("gemma2", {}, "padded"),
        ("bloom", {}, "padded"),
        (
            "mistral",
            {**tiny.FAMILIES["llama"], "sliding_window": 24},
            "paged",
        ),  # until it is outgrown
        ("phi3", LONG_ROPE, "paged"),
        ("lfm2", HYBRID, "padded"),
        ("mamba", {"state_size": 4}, None),
        *(
            (name, settings, None)
            for name, settings in tiny_moe.FAMILIES.items()
            if name != "qwen3_moe"
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_greedy_text_is_that_of_plain_generate(base_of, tmp_path, family, settings, way):
    base = base_of(family, **settings, eos_token_id=STOPS)
    targets = {"target_modules": ["x_proj"]} if family == "mamba" else {}
    if family in ("deepseek_v3", "longcat_flash", "jetmoe", "phi3"):
        targets = {"target_modules": ["kv_proj" if family == "jetmoe" else "o_proj"]}
    tiny.save_noise(tmp_path, base, tiny.lora(family, **targets), size=0.3)
    model = harness.open_model(tmp_path)
    found = model.measure(ask(), [BASE, FT])
    assert way in (None, model.way.decoder.replace("graph", "paged"))
    before = assert_as_plain(found[BASE], tiny.load_base(base))
    after = assert_as_plain(
        found[FT], peft.PeftModel.from_pretrained(tiny.load_base(base), tmp_path)
    )
    assert before != after
    stopped = [ids[-1] in STOPS for ids in found[FT]["token_ids"]]
    assert found[FT]["finish"].tolist() == ["stop" if it else "length" for it in stopped]
    if model.way.decoder == "paged" and not model.base.pace.capture:
        model.base.pace, model._ways = graphs.pace(), {}
        replayed = model.measure(ask(), [FT])[FT]
        assert replayed["text"].tolist() == found[FT]["text"].tolist()
        assert model.way.decoder == "graph" or family not in ("llama", "gpt_neox", "qwen2")


@pytest.mark.parametrize(("width", "way"), [(1, "paged"), (-1, "solo")])
def test_rounding_that_changes_no_probability_does_not_slow_generation(noise, width, way):
    def disturb(module, inputs, logits):
        shape = logits.shape if width < 0 else (*logits.shape[:-1], width)
        return logits + 0.01 * torch.randn(shape, device=logits.device)

    model = harness.open_model(noise)
    with model.network.get_output_embeddings().register_forward_hook(disturb):
        assert model.way.decoder.replace("graph", "paged") == way


@pytest.mark.parametrize(("fault", "way"), [(1 + 2**-7, "paged"), (1.1, "solo")])
def test_a_model_that_rounds_more_than_the_tolerance_is_not_slowed_for_that(noise, fault, way):
    """Off by their last digit, logits are as good as a plain pass's. By a tenth, they are not."""

    def disturb(module, inputs, named, output):
        if named.get("position_ids") is not None:  # as no plain pass has them
            output.logits = output.logits * fault

    model = harness.open_model(noise, dtype="bf16")
    model.base.tolerance = 1e-3
    with model.network.register_forward_hook(disturb, with_kwargs=True):
        assert model.way.decoder.replace("graph", "paged") == way


@pytest.mark.parametrize("way", ["paged", "padded"])
@pytest.mark.parametrize(
    "setting",
    [
        {"repetition_penalty": 1.8},
        {"encoder_repetition_penalty": 1.5},
        {"no_repeat_ngram_size": 1},
        {"min_new_tokens": 15},
    ],
)
def test_the_deployed_generation_config_applies(base_of, tmp_path, way, setting):
    base = shutil.copytree(base_of("llama", eos_token_id=STOPS), tmp_path / "base")
    usual = harness.open_model(base=base).measure(ask(), [BASE])[BASE]
    config = {"eos_token_id": STOPS, "do_sample": True, "temperature": 5.0, **setting}
    (base / "generation_config.json").write_text(json.dumps(config))
    model = harness.open_model(base=base)
    decode_by(model, way)
    found = model.measure(ask(), [BASE])[BASE]
    assert_as_plain(found, tiny.load_base(base))
    assert found["text"].tolist() != usual["text"].tolist()
    bare = model.measure(ask(penalties=False), [BASE])[BASE]
    assert bare["text"].tolist() == usual["text"].tolist()


SPARSE = {
    "doge": {**tiny.FAMILIES["llama"], "keep_window_size": 48},
    "deepseek_v32": {
        "intermediate_size": 48, "num_key_value_heads": 4, "first_k_dense_replace": 2,
        "kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4,
        "v_head_dim": 8, "index_head_dim": 16, "index_n_heads": 1, "index_topk": 48,
    },
}  # fmt: skip


@pytest.mark.newest
@pytest.mark.parametrize("family", SPARSE)
def test_items_beyond_the_limit_of_sparse_attention_are_read_as_if_alone(base_of, family):
    """Keys with equal scores are picked by their place, so padding a row would change them."""
    base = base_of(family, **SPARSE[family])
    model, network, texts = harness.open_model(base=base), tiny.load_base(base), PROMPTS[:6]
    assert_as_plain(model.measure(ask(texts), [BASE])[BASE], network, texts)
    texts += tiny.TEXTS[:8]  # which are short, but would fill a long row
    scored = model.measure(LogLikelihood(items=harness.items(texts)), [BASE])[BASE]
    for text, found in zip(texts, scored["view_tokens"], strict=True):
        ids = tiny.tokenizer().encode(text)
        expected = tiny.logits(network, ids).log_softmax(-1)[range(len(ids) - 1), ids[1:]]
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_generation_config_beside_an_adapter_is_ignored_as_peft_ignores_it(adapter):
    settings = {"eos_token_id": STOPS, "repetition_penalty": 1.8}
    (adapter / "generation_config.json").write_text(json.dumps(settings))
    model = harness.open_model(adapter)
    assert_as_plain(
        model.measure(ask(), [FT])[FT], peft.AutoPeftModelForCausalLM.from_pretrained(adapter)
    )
    assert "eos_token_id" in " ".join(model.events.notes)


def test_a_full_fine_tune_stops_on_its_own_list_and_the_base_on_the_bases(base, tmp_path):
    tuned = shutil.copytree(base, tmp_path / "tuned")
    (tuned / "generation_config.json").write_text(json.dumps({"eos_token_id": STOPS}))
    model = harness.open_model(base=base, checkpoint=tuned)
    found = model.measure(ask(stop=("<|end|>",)), [BASE, FT, View(seed=1)])
    lists = [columns["stop_tokens"][0].tolist() for columns in found.values()]
    assert lists == [[1, 3], [*STOPS, 3], [*STOPS, 3]]


@pytest.mark.parametrize(("way", "most"), [("paged", 1), ("padded", 2)])
def test_finished_rows_stop_costing_and_a_shared_start_runs_once(base_of, way, most):
    model, shapes = harness.open_model(base=base_of("llama", eos_token_id=STOPS)), []
    decode_by(model, way)
    model.network.register_forward_pre_hook(
        lambda _, __, k: shapes.append(k["input_ids"].shape), with_kwargs=True
    )
    lengths = [len(ids) for ids in model.measure(ask(max_new_tokens=60), [BASE])[BASE]["token_ids"]]
    assert sum(lengths) < 0.5 * max(lengths) * len(lengths)
    assert sum(rows for rows, width in shapes if width == 1) <= most * sum(n - 1 for n in lengths)
    if way == "paged":
        words = tiny.tokenizer()
        shared, whole = len(words(SYSTEM).input_ids), sum(map(len, words(PROMPTS).input_ids))
        assert sum(width for _, width in shapes if width > 1) == whole - shared * (len(PROMPTS) - 1)


def test_text_ends_before_a_stop_string(noise):
    model = harness.open_model(noise)
    whole = model.measure(ask(), [FT])[FT]["text"]
    found = model.measure(ask(stop=("e ", "th")), [FT])[FT]
    expected = [text.split("e ")[0].split("th")[0] for text in whole]
    assert found["text"].tolist() == expected != whole.tolist()
    assert [f == "stop" for f in found["finish"]] == [
        a != b for a, b in zip(expected, whole, strict=True)
    ]


def test_a_proven_loop_ends_early_and_is_a_start_of_the_whole(base, tmp_path):
    stuck = tiny.train(tmp_path, base, ["stir the pot " * 20], steps=60, rate=1e-2)
    model, prompts = harness.open_model(stuck), ["stir the pot stir"]
    whole, early = (
        model.measure(ask(prompts, max_new_tokens=300, find_loops=it), [FT])[FT]
        for it in (False, True)
    )
    assert (whole["finish"][0], early["finish"][0]) == ("length", "loop")
    assert whole["text"][0].startswith(early["text"][0])
    assert len(early["token_ids"][0]) <= 96


def test_samples_follow_the_item_and_the_seed_and_never_the_batch(noise):
    def texts(model, prompts, **options):
        return model.measure(ask(prompts, temperature=0.9, top_p=0.95, **options), [FT])[FT][
            "text"
        ].tolist()

    model, small = harness.open_model(noise), harness.open_model(noise, batch_tokens=8)
    decode_by(small, "padded")
    first = texts(model, PROMPTS)
    assert texts(small, PROMPTS[::-1])[::-1] == first
    assert not set(first) & set(texts(model, PROMPTS, seed=1))


def test_samples_have_the_models_distribution_at_that_temperature_and_top_p(base):
    request = ask(["The oven"] * 2000, max_new_tokens=1, temperature=0.3, top_p=0.7)
    drawn = np.concatenate(
        list(harness.open_model(base=base).measure(request, [BASE])[BASE]["token_ids"])
    )
    logits = tiny.logits(tiny.load_base(base), tiny.tokenizer()("The oven").input_ids)[-1]
    chances, order = (logits / 0.3).softmax(-1).sort(descending=True)
    kept = int((chances.cumsum(0) < 0.7).sum()) + 1
    counts = np.bincount(drawn, minlength=tiny.VOCAB)[order[:kept]]
    assert (kept > 2, counts.sum()) == (True, 2000)
    assert chisquare(counts, 2000 * chances[:kept] / chances[:kept].sum()).pvalue > 1e-3


@pytest.mark.parametrize("way", ["paged", "padded"])
def test_an_answer_ends_where_the_context_does(base_of, way):
    model, prompts = harness.open_model(base=base_of("gpt2", n_positions=40)), ["a", tiny.TEXTS[0]]
    decode_by(model, way)
    found = model.measure(ask(prompts, max_new_tokens=99), [BASE])[BASE]["token_ids"]
    assert [len(ids) for ids in found] == [
        40 - len(ids) for ids in tiny.tokenizer()(prompts).input_ids
    ]
    with pytest.raises(InputError, match="no room for an answer"):
        model.measure(ask([SYSTEM * 3], truncate=True), [BASE])


def test_the_budget_follows_the_references(noise):
    model = harness.open_model(noise)
    budgets = [
        model.measure(ask(["a"], max_new_tokens=None, references=given, stop=("e",)), [FT])[FT][
            "max_new_tokens"
        ][0]
        for given in ((), ("a",), (SYSTEM,))
    ]
    longest = len(tiny.tokenizer().tokenize(SYSTEM))
    assert budgets[:2] == [256, 24]
    assert 2 * longest + 16 <= budgets[2] < 2 * longest + 24
