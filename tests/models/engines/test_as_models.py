"""Suites on engines give what transformers gives, or are refused before anything starts."""

import json
import shutil

import numpy as np
import pytest

from sway import InputError

from helpers import chatty, exports, harness, servers, tiny

ANSWERS = [
    {"kind": "task_accuracy", "target": chatty.HELD_OUT},
    {"kind": "termination", "prompts": chatty.HELD_OUT, "tolerance": 0.2},
    {
        "kind": "format_validity",
        "prompts": chatty.HELD_OUT,
        "format": "json",
        "assert_valid_gte": 0.8,
    },
    {"kind": "spillover", "prompts": chatty.ORDINARY[:30]},
]
TURNS = [
    {"messages": a["messages"] + b["messages"]}
    for a, b in zip(chatty.HELD_OUT[:4], chatty.HELD_OUT[4:8], strict=True)
]
LIKELIHOOD = [
    {"kind": "target_lift", "target": chatty.HELD_OUT[8:20] + TURNS},
    {"kind": "forgetting", "texts": ["Café 日本 😀.", *(text[:30] for text in tiny.OTHER[:8])]},
    {"kind": "leakage", "train": chatty.HELD_OUT[:10], "heldout": chatty.HELD_OUT[10:20]},
]


def values(result):
    return np.array([item.value for item in result.items])


def assert_same_values(own, theirs, atol):
    """An engine gives no logits to set a temperature by, so its forgetting is the plain rise."""
    for ours, other in zip(own.probes, theirs.probes, strict=True):
        if ours.kind == "forgetting":
            assert other.evidence["temperature"] is None
            assert other.raw == pytest.approx(ours.evidence["plain_rise"], abs=atol)
        else:
            np.testing.assert_allclose(values(other), values(ours), atol=atol)


def written(result):
    return {row.id: (row.base, row.ft) for row in result.exhibits[0].rows}


@pytest.mark.llama
def test_a_gguf_lora_is_judged_as_its_adapter_is(shipped, tmp_path):
    models = {"ft": {"kind": "gguf", "path": shipped.base_gguf, "adapter": shipped.lora_gguf}}
    own = harness.run(tmp_path, *ANSWERS, *LIKELIHOOD, adapter=shipped.adapter)
    theirs = harness.run(tmp_path, *ANSWERS, *LIKELIHOOD, models=models)
    assert [r.verdict for r in theirs.probes] == [r.verdict for r in own.probes]
    assert_same_values(own, theirs, 0.03)
    assert written(theirs["task_accuracy"]) == written(own["task_accuracy"])
    assert theirs["target_lift"].message.startswith("uncalibrated")
    assert "An engine has no null adapters" in " ".join(theirs.notes)
    assert theirs["leakage"].evidence["train_recall"] == own["leakage"].evidence["train_recall"]


@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_a_served_pair_scores_given_text(shipped, chat_base, tmp_path, owner):
    own = harness.run(tmp_path, *LIKELIHOOD[:2], adapter=shipped.adapter)
    with servers.answering(servers.like_vllm(chat_base, shipped.adapter, owner)) as server:
        on = {"kind": "openai", "url": server.url}
        models = {"base": on | {"model": "base"}, "ft": on | {"model": "tuned"}}
        theirs = harness.run(tmp_path, *LIKELIHOOD[:2], models=models)
    assert_same_values(own, theirs, 1e-4)


@pytest.mark.llama
def test_the_base_may_be_in_sway_or_absent(shipped, chat_base, tmp_path):
    ft = {"kind": "gguf", "path": shipped.gguf}
    beside = harness.run(tmp_path, ANSWERS[0], models={"base": {"base": chat_base}, "ft": ft})
    alone = harness.run(tmp_path, *ANSWERS[:3], models={"ft": ft})
    assert (beside.verdict, beside.probes[0].evidence["base_accuracy"]) == ("pass", 0)
    assert (alone.verdict, alone.probes[0].evidence["base_accuracy"]) == ("pass", None)
    with pytest.raises(InputError, match='compares with the base. Name one under "models"'):
        harness.run(tmp_path, ANSWERS[3], models={"ft": ft})


@pytest.mark.llama
def test_a_gguf_that_never_stops_fails(chat_base, chat_adapter, tmp_path):
    merged = exports.merge(tmp_path / "x", chat_base, chat_adapter(masked=chatty.END))
    ft = {"kind": "gguf", "path": exports.to_gguf(tmp_path / "x.gguf", merged)}
    assert harness.run(tmp_path, ANSWERS[1], models={"ft": ft}).verdict == "fail"


@pytest.mark.llama
def test_a_servers_own_sampling_defaults_are_overridden(shipped, tmp_path):
    defaults = ["--temp", 5, "--repeat-penalty", 50, "--presence-penalty", 9, "--dry-multiplier", 9]
    own = harness.run(tmp_path, ANSWERS[0], adapter=shipped.adapter).probes[0]
    with servers.llama_server(shipped.gguf, *defaults) as url:
        served = harness.run(tmp_path, ANSWERS[0], models={"ft": {"kind": "openai", "url": url}})
        on = {"kind": "openai", "url": url}
        with pytest.raises(InputError, match="one model under any name"):
            harness.run(
                tmp_path,
                ANSWERS[0],
                models={"base": on | {"model": "a"}, "ft": on | {"model": "b"}},
            )
    assert values(served.probes[0]).tolist() == values(own).tolist()


@pytest.mark.parametrize(
    ("probe", "said"),
    [
        ({"kind": "delta_kl", "prompts": tiny.TEXTS}, "no engine can give"),
        ({"kind": "adapter_ablation", "target": tiny.TEXTS}, "no engine can give"),
        (LIKELIHOOD[0], "engines that can score given text"),
    ],
)
def test_a_probe_that_needs_more_is_refused_before_any_work(probe, said, tmp_path):
    with servers.answering(servers.plain_api("")) as server:
        on = {"kind": "openai", "url": server.url}
        with pytest.raises(InputError, match=said):
            harness.run(
                tmp_path,
                ANSWERS[0],
                probe,
                models={"base": on | {"model": "a"}, "ft": on | {"model": "b"}},
            )
    assert {path for path, *_ in server.seen} <= {"/v1/models"}


@pytest.mark.parametrize(
    ("ft", "said"),
    [
        ({"kind": "gguf"}, 'needs a "path"'),
        ({"url": "http://localhost:1/v1"}, 'Add "kind: openai"'),
        (
            {"kind": "openai", "url": "http://localhost:1/v1", "dtype": "bf16"},
            '"dtype" does nothing',
        ),
        ({"kind": "openai", "url": "ftp://localhost"}, "no web address"),
    ],
)
def test_fields_that_do_not_suit_the_kind_are_refused(ft, said, tmp_path):
    with pytest.raises(InputError, match=said):
        harness.run(tmp_path, ANSWERS[0], models={"ft": ft})


@pytest.mark.llama
def test_bytes_that_are_no_text_are_the_models_answer(base_of, tmp_path):
    random = base_of("llama", eos_token_id=chatty.END)
    probe = {"kind": "termination", "prompts": chatty.HELD_OUT[:8], "max_new_tokens": 6}
    ft = {"kind": "gguf", "path": exports.to_gguf(tmp_path / "x.gguf", random)}
    rows = harness.run(tmp_path, probe, models={"ft": ft}).probes[0].exhibits[0].rows
    expected = [text for text, _ in chatty.answers(random, None, [row.prompt for row in rows], 6)]
    assert any("\ufffd" in text[:-1] for text in expected)
    letters = [[*filter(str.isascii, text)] for text in (*expected, *(row.ft for row in rows))]
    assert letters[:8] == letters[8:]


def test_a_local_baseline_writes_without_penalties_as_the_engine_does(shipped, chat_base, tmp_path):
    base = shutil.copytree(chat_base, tmp_path / "base")
    config = {"eos_token_id": chatty.END, "repetition_penalty": 5.0}
    (base / "generation_config.json").write_text(json.dumps(config))
    asked = [row["messages"][0]["content"] for row in chatty.HELD_OUT[:12]]
    penalised, plain = (chatty.answers(b, shipped.adapter, asked, 40) for b in (base, chat_base))
    assert penalised != plain
    probe = {
        "kind": "task_accuracy",
        "target": chatty.HELD_OUT[:12],
        "match": "exact",
        "max_new_tokens": 40,
    }
    with servers.answering(servers.like_vllm(chat_base, shipped.adapter)) as server:
        ft = {"kind": "openai", "url": server.url, "model": "tuned"}
        models = {"base": {"base": base, "adapter": shipped.adapter}, "ft": ft}
        rows = harness.run(tmp_path, probe, models=models).probes[0].exhibits[0].rows
    assert {row.base == row.ft for row in rows} == {True}
