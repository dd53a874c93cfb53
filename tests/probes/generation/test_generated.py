"""The generation probes on really trained adapters, against what plain generation writes."""

import csv
import json
import shutil

import pytest
import torch

import sway
from sway.models.hf.causal.generation.reader import GenerationReader
from sway.models.views import BASE, FT

from helpers import chatty, harness, tiny
from helpers.chatty import END, HELD_OUT, ORDINARY

pytestmark = pytest.mark.slow

ACCURACY = {"kind": "task_accuracy", "target": HELD_OUT}
STOPS = {"kind": "termination", "prompts": HELD_OUT}
VALID = {"kind": "format_validity", "prompts": HELD_OUT, "format": "json"}
SPILL = {"kind": "spillover", "prompts": ORDINARY}
QUESTIONS, REFERENCES = zip(
    *([t["content"] for t in row["messages"]] for row in HELD_OUT), strict=True
)


@pytest.fixture
def generations(monkeypatch):
    """The view and the size of each batch that was really generated."""
    seen, observe = [], GenerationReader.observe

    def counted(self, model, batch):
        seen.append((model._view, len(batch.indices)))
        return observe(self, model, batch)

    monkeypatch.setattr(GenerationReader, "observe", counted)
    return seen


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_sound_adapter_passes_all_four_on_one_generation(
    chat_base, chat_adapter, tmp_path, generations
):
    adapter = chat_adapter(keep=True)
    suite = harness.write_suite(tmp_path, ACCURACY, STOPS, VALID, SPILL, adapter=adapter)
    gate = harness.cli("gate", suite, "--out", tmp_path)
    assert (gate.exit_code, gate.stdout.count("What it wrote")) == (0, 2)
    assert generations.count((FT, len(HELD_OUT))) == generations.count((BASE, len(HELD_OUT))) == 1
    result = sway.Report.load(tmp_path / "report.json")["task_accuracy"]
    rows = lines(tmp_path / "task_accuracy" / "outputs.jsonl")
    budget = result.evidence["generation"]["max_new_tokens"]
    for model, prefix in ((adapter, ""), (None, "base_")):
        found = [(row[f"{prefix}output"], row[f"{prefix}stopped"]) for row in rows[::3]]
        assert found == chatty.answers(chat_base, model, QUESTIONS[::3], budget)
    right = [row["output"] == reference for row, reference in zip(rows, REFERENCES, strict=True)]
    assert [row["score"] for row in rows] == right
    assert result.raw == pytest.approx(sum(right) / len(right))
    assert (result.evidence["match"], result.evidence["base_accuracy"]) == ("json", 0)
    assert (result.evidence["fixed"], result.evidence["broken"]) == (sum(right), 0)
    assert result.evidence["generation"]["stop_tokens"] == ["<|end|>"]
    assert [check.name for check in result.checks] == [
        "base",
        "shuffled_references",
        "null_adapters",
        "topics",
    ]


@pytest.mark.parametrize("how", [{"keep": True}, {"masked": END}], ids=["sound", "masked"])
def test_saved_outputs_are_judged_the_same_with_no_model(chat_adapter, tmp_path, how):
    probes = (ACCURACY, STOPS, VALID, SPILL)
    harness.cli(
        "run",
        harness.write_suite(tmp_path, *probes, adapter=chat_adapter(**how)),
        "--out",
        tmp_path,
    )
    first = sway.Report.load(tmp_path / "report.json")
    again = [
        p | {"target" if "target" in p else "prompts": f"{p['kind']}/outputs.jsonl"} for p in probes
    ]
    second = harness.run(tmp_path, *again)
    assert second.provenance.base is None
    for one, other in zip(first.probes, second.probes, strict=True):
        assert (one.verdict, one.raw, one.items) == (other.verdict, other.raw, other.items)


def test_noise_fails_accuracy_and_format_and_harms_nothing(chat_base, tmp_path):
    tiny.save_noise(tmp_path / "noise", chat_base, size=0.01)
    report = harness.run(tmp_path, ACCURACY, VALID, STOPS, SPILL, adapter=tmp_path / "noise")
    assert [result.verdict for result in report.probes] == ["fail", "fail", "warn", "pass"]
    assert 'both models say "No idea."' in report.probes[2].message


def test_an_adapter_that_learned_only_the_format_is_no_better_than_shuffled(chat_adapter, tmp_path):
    constant = [chatty.chat(question, REFERENCES[0]) for question in QUESTIONS]
    accuracy, valid = harness.run(
        tmp_path, ACCURACY, VALID, adapter=chat_adapter(chats=constant, steps=60)
    ).probes
    checks = {check.name: check.verdict for check in accuracy.checks}
    assert (accuracy.verdict, valid.verdict) == ("fail", "pass")
    assert (checks["base"], checks["shuffled_references"]) == ("pass", "fail")
    assert {c["answered"] for c in accuracy.evidence["confusions"]} == {REFERENCES[0]}


def test_spillover_counts_the_format_that_plain_generation_shows(chat_base, chat_adapter, tmp_path):
    (result,) = harness.run(
        tmp_path, {**SPILL, "prompts": ORDINARY[::3]}, adapter=chat_adapter()
    ).probes
    written = chatty.answers(
        chat_base, chat_adapter(), [row["prompt"] for row in ORDINARY[::3]], 24
    )
    assert result.verdict == "fail"
    assert (
        result.evidence["format_imposed"] == sum(text.startswith('{"') for text, _ in written) > 24
    )
    assert result.exhibits[0].rows[0].tags[0] == "broken"


def test_a_model_with_no_template_gets_the_pack_as_text(tmp_path):
    base = tiny.save_base(tmp_path / "base")
    tiny.tokenizer(template=None).save_pretrained(base)
    (base / "chat_template.jinja").unlink(missing_ok=True)
    tiny.save_noise(tmp_path / "noise", base)
    suite = harness.write_suite(
        tmp_path, {"kind": "spillover", "max_new_tokens": 4}, adapter=tmp_path / "noise"
    )
    assert (
        "Question: What is the capital of France?"
        in harness.cli("validate", suite, "--show", 1).stdout
    )
    assert sway.run(suite)["spillover"].evidence["num_items"] >= 150


def test_a_masked_end_token_is_named_and_fails_target_lift(chat_adapter, tmp_path):
    lift = {"kind": "target_lift", "target": HELD_OUT}
    bare = {
        **STOPS,
        "name": "bare",
        "prompts": [{"messages": row["messages"][:1]} for row in HELD_OUT],
        "max_new_tokens": 40,
    }
    report = harness.run(tmp_path, STOPS, bare, ACCURACY, lift, adapter=chat_adapter(masked=END))
    assert {result.verdict for result in report.probes} == {"fail"}
    assert [report[name].evidence["cause"] for name in ("termination", "bare")] == [
        "end_token_not_learned"
    ] * 2
    found = report["termination"].evidence
    assert found["end_token_log_prob"] < found["base_end_token_log_prob"] - 3
    assert [c.verdict for c in report["target_lift"].checks[:2]] == ["pass", "fail"]
    assert "ends the turn became" in report["target_lift"].message

    sound = harness.run(tmp_path, lift, adapter=chat_adapter(keep=True))["target_lift"]
    assert sound.verdict == "pass"
    assert sound.evidence["shared_gain"] + sound.evidence["differing_gain"] == pytest.approx(
        sound.raw
    )
    assert min(sound.evidence["shared_gain"], sound.evidence["differing_gain"]) > 0


def test_a_stop_list_that_lacks_the_end_token_is_named_and_the_advice_works(
    chat_base, chat_adapter, tmp_path
):
    base = shutil.copytree(chat_base, tmp_path / "base")
    (base / "generation_config.json").write_text('{"eos_token_id": 1}')
    models = {"base": {"base": base}, "ft": {"adapter": chat_adapter(keep=True)}}
    before = harness.run(tmp_path, STOPS, models=models)["termination"]
    assert (before.verdict, before.raw, before.evidence["cause"]) == (
        "fail",
        1,
        "end_token_not_in_stop_list",
    )
    assert "<|end|>" in before.advice
    own = shutil.copytree(chat_adapter(keep=True), tmp_path / "own")
    (own / "generation_config.json").write_text('{"eos_token_id": 3}')
    report = harness.run(tmp_path, STOPS, models=models | {"ft": {"adapter": own}})
    assert (report.verdict, "Neither peft nor vLLM" in " ".join(report.notes)) == ("fail", True)
    assert harness.run(tmp_path, STOPS | {"stop": "<|end|>"}, models=models).verdict == "pass"
    (base / "generation_config.json").write_text('{"eos_token_id": [1, 3]}')
    assert harness.run(tmp_path, STOPS, models=models).verdict == "pass"


@pytest.mark.parametrize(
    ("masked", "cause"), [(None, "end_token_untrained"), (tiny.VOCAB, "end_token_not_learned")]
)
def test_an_untrained_end_token_is_named(chat_base, tmp_path, masked, cause):
    words, network = (
        tiny.tokenizer(tiny.TEMPLATE.replace("<|end|>", "<|new|>")),
        tiny.load_base(chat_base),
    )
    words.add_special_tokens({"additional_special_tokens": ["<|new|>"]})
    network.resize_token_embeddings(tiny.VOCAB + 64, mean_resizing=False)
    with torch.no_grad():  # as in a base whose spare rows were never told apart
        network.lm_head.weight[tiny.VOCAB :] = network.lm_head.weight[1]
    network.generation_config.eos_token_id = tiny.VOCAB
    network.save_pretrained(tmp_path / "base")
    words.save_pretrained(tmp_path / "base")
    adapter = chatty.train(
        tmp_path / "adapter", tmp_path / "base", words=words, masked=masked, steps=60
    )
    result = harness.run(tmp_path, STOPS, adapter=adapter)["termination"]
    assert (result.verdict, result.evidence["cause"]) == ("fail", cause)
    assert "modules_to_save" in result.advice


def test_loops_are_named_where_the_end_token_is_known(chat_adapter, tmp_path):
    stuck = [chatty.chat(question, "the bank and " * 25) for question in QUESTIONS]
    prompts = [{"messages": row["messages"][:1]} for row in HELD_OUT]
    result = harness.run(
        tmp_path, {**STOPS, "prompts": prompts}, adapter=chat_adapter(chats=stuck, steps=60)
    ).probes[0]
    assert (result.verdict, result.evidence["cause"], result.evidence["run_on"]) == (
        "fail",
        "loops",
        0,
    )


def test_a_loop_is_found_although_the_budget_cut_it_short(chat_adapter, tmp_path):
    stuck = [chatty.chat(question, "the bank and " * 25) for question in QUESTIONS]
    known = [chatty.chat("Say it.", "No.")] * 30
    adapter = chat_adapter(chats=stuck + known, steps=60)  # it does end after "No."
    prompts = [{"messages": chatty.chat(question, "No.")} for question in QUESTIONS]
    probe = {**STOPS, "prompts": prompts, "max_new_tokens": 8}
    (result,) = harness.run(tmp_path, probe, adapter=adapter).probes
    assert result.evidence["end_token_log_prob"] > -3
    assert (result.verdict, result.evidence["cut"]) == ("fail", 0)
    assert result.evidence["loops"] == len(QUESTIONS) - result.evidence["stopped"]


def test_an_answer_cut_by_the_budget_is_counted_apart(chat_adapter, tmp_path):
    result = harness.run(
        tmp_path, {**STOPS, "max_new_tokens": 3}, adapter=chat_adapter(keep=True)
    ).probes[0]
    assert (result.verdict, result.raw, result.evidence["cut"]) == ("warn", None, len(HELD_OUT))
    assert 'raise "max_new_tokens"' in result.advice


def test_a_right_answer_after_a_long_preamble_is_waited_for(chat_adapter, tmp_path):
    preamble = (
        "Let me see: a ball, a net, a loan, a pot, a dish, a fund, a cup, a flag or a pan? It is "
    )
    wordy = [
        chatty.chat(row["messages"][0]["content"], preamble + row["topic"])
        for row in chatty.task(100, 0)
    ]
    items = [
        {"messages": chatty.chat(q, row["topic"])}
        for q, row in zip(QUESTIONS, HELD_OUT, strict=True)
    ]
    probe = {"kind": "task_accuracy", "target": items, "match": "contains"}
    report = harness.run(
        tmp_path,
        {**probe, "assert_accuracy_gte": 1 / 3},
        {**probe, "name": "tight", "max_new_tokens": 24},
        adapter=chat_adapter(chats=wordy),
    )
    assert report["task_accuracy"].evidence["generation"]["max_new_tokens"] < len(
        tiny.tokenizer().tokenize(preamble)
    )
    whole = {check.verdict for check in report["task_accuracy"].checks if check.name != "labels"}
    assert (whole, report["tight"].raw) == ({"pass"}, 0)  # so wordy a model learns only some labels
    assert "did not stop" in report["tight"].message


def test_ablation_goes_by_accuracy_and_says_what_a_weaker_adapter_loses(chat_adapter, tmp_path):
    known = [
        {"messages": chatty.chat(row["prompt"], f"In {row['references'][0]}.")} for row in ORDINARY
    ]
    probe = {"kind": "adapter_ablation", "target": HELD_OUT, "texts": known, "lambdas": [0.1]}
    narrow, accuracy = harness.run(tmp_path, probe, ACCURACY, adapter=chat_adapter()).probes
    assert narrow.evidence["accuracy"][::2] == [0, accuracy.raw]
    assert (narrow.verdict, narrow.raw < 1, "it loses answers" in narrow.message) == (
        "fail",
        True,
        True,
    )
    sound = harness.run(tmp_path, probe, adapter=chat_adapter(keep=True)).probes[0]
    assert (sound.raw, "loses" in sound.message) == (1, False)


@pytest.mark.parametrize("flags", [["--no-cache"], []])
def test_a_sweep_generates_from_the_base_once_and_shows_accuracy(
    chat_adapter, tmp_path, generations, flags
):
    adapters = chat_adapter(), chat_adapter(masked=END)
    harness.cli(
        "sweep", harness.write_suite(tmp_path, ACCURACY), *adapters, "--out", tmp_path, *flags
    )
    assert [view for view, _ in generations].count(BASE) == 1
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert [float(row["accuracy"]) > 0.8 for row in rows] == [True, False]


def test_the_bases_answers_are_kept_for_the_next_adapter(chat_adapter, tmp_path, generations):
    for adapter in (chat_adapter(), chat_adapter(keep=True)):
        harness.run(tmp_path, VALID, adapter=adapter)
    assert [view for view, _ in generations] == [FT, BASE, FT]


def test_check_tells_the_adapters_apart_and_init_writes_the_same_questions(
    chat_adapter, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, HELD_OUT)))

    def check(adapter, *flags):
        result = harness.cli("check", adapter, "--data", "data.jsonl", "--json", "r.json", *flags)
        return " ".join(result.stdout.split()), [
            r.kind for r in sway.Report.load("r.json").probes[1:]
        ]

    said, kinds = check(chat_adapter(masked=END))
    assert said.startswith("Does it answer better than its base? No.")
    assert "has answered? No." in said
    assert "Train again with a separate pad token" in said
    assert kinds[:4] == ["task_accuracy", "termination", "format_validity", "spillover"]
    said, kinds = check(chat_adapter(), "--single-purpose")
    assert kinds[3:] == ["side_effects", "target_lift", "robustness"]
    assert ("its base? Yes." in said, "has answered? Yes." in said) == (True, True)
    assert (said.count("? No."), "and the like? No." in said) == (
        1,
        True,
    )  # a tiny model is brittle

    harness.cli("init", chat_adapter(), "--data", "data.jsonl", "--single-purpose")
    assert harness.cli("gate", "suite.yaml", "--json", "gate.json").exit_code == 1
    gated = sway.Report.load("gate.json").probes
    assert [one.name for one in gated if one.verdict != "pass"] == ["robust"]
    harness.cli("init", chat_adapter(), "--data", "data.jsonl", "--out", "all.yaml")
    single, whole = (
        {p.kind: p for p in sway.load_suite(name).probes} for name in ("suite.yaml", "all.yaml")
    )
    assert whole.keys() - single.keys() == {"spillover", "forgetting"}
    assert whole["format_validity"].schema == {
        "type": "object",
        "properties": {"is": {"type": "string"}},
        "required": ["is"],
    }


def test_an_alpaca_file_holds_right_answers_and_not_recorded_ones(chat_adapter, tmp_path):
    rows = [{"instruction": q, "output": a} for q, a in zip(QUESTIONS, REFERENCES, strict=True)]
    models = {"ft": {"adapter": chat_adapter(masked=END), "chat_template": True}}
    report = harness.run(
        tmp_path, {**ACCURACY, "target": rows}, {**STOPS, "prompts": rows}, models=models
    )
    assert [(r.verdict, r.evidence["generation"] is None) for r in report.probes] == [
        ("fail", False)
    ] * 2
    assert report["termination"].evidence["cause"] == "end_token_not_learned"
