"""A repair is judged here by plain transformers and peft, on items that it never saw."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file

import sway
from sway.probes.generation.pack import question_pack
from sway.probes.likelihood.common import general_pack
from sway.repair.harms import strictly
from sway.repair.job import KEEP_PACK
from sway.repair.splitting import split
from sway.suite.items.questions import Question

from helpers import chatty, harness, tiny

pytestmark = pytest.mark.slow

TRAIN = chatty.task(100, seed=0)
KEEP = [{"messages": chatty.chat(row["prompt"], "")[:1]} for row in chatty.ORDINARY]


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture
def repair(tmp_path):
    def run(adapter, *flags, data=TRAIN, keep=KEEP, out="out"):
        files = ["--data", write(tmp_path / "data.jsonl", data), "--json", tmp_path / "found.json"]
        files += ["--keep", write(tmp_path / "keep.jsonl", keep)] if keep else []
        result = harness.cli("repair", adapter, *files, "--out", tmp_path / out, *flags)
        found = tmp_path / "found.json"
        return result, json.loads(found.read_text()) if found.exists() else result.output

    return run


def read(base, adapter):
    """The shares of task answers that are right and stop, and of ordinary ones in JSON."""
    rows = chatty.HELD_OUT[:30]
    task = chatty.answers(base, adapter, [row["messages"][0]["content"] for row in rows], 16)
    ordinary = chatty.answers(base, adapter, [row["prompt"] for row in chatty.ORDINARY[::8]], 4)
    right = [
        got == (row["messages"][1]["content"], True) for got, row in zip(task, rows, strict=True)
    ]
    return np.mean(right), np.mean([text.startswith("{") for text, _ in ordinary])


def test_spillover_goes_and_the_task_stays(repair, chat_base, chat_adapter, tmp_path):
    original, out = chat_adapter(), tmp_path / "out"
    result, found = repair(original, "--steps", 150)
    assert (result.exit_code, found["outcome"]) == (0, "repaired"), result.output
    (was, spilled), (now, spills) = read(chat_base, original), read(chat_base, out)
    assert (spilled, spills < 0.2, now >= was - 0.1) == (1, True, True)
    assert [*found["measures"][0]["values"]] == ["base", "original", "scaled", "repaired"]
    assert "--heldout" in found["notes"][-1]
    shapes = [
        {n: t.shape for n, t in load_file(a / "adapter_model.safetensors").items()}
        for a in (original, out)
    ]
    assert shapes[0] == shapes[1]
    assert sway.Report.load(tmp_path / "out-report" / "report.json").provenance.ft == str(out)
    published = {path.name for path in out.iterdir()}
    assert {"chat_template.jinja", "tokenizer.json"} <= published
    assert not published & {path.name for path in (tmp_path / "out-report").iterdir()}
    assert [path.name for path in tmp_path.glob(".*")] == []

    again, _ = repair(original)
    assert (again.exit_code, "already exists" in again.output) == (2, True)


def test_an_adapter_that_never_stops_is_taught_to(repair, chat_base, chat_adapter, tmp_path):
    endless = chat_adapter(masked=chatty.END)
    heldout = write(tmp_path / "heldout.jsonl", chatty.HELD_OUT[30:])
    result, found = repair(endless, "--heldout", heldout, "--steps", 100)
    assert (result.exit_code, "failure to stop went from" in found["message"]) == (0, True), (
        result.output
    )
    assert (read(chat_base, endless)[0], read(chat_base, tmp_path / "out")[0] > 0.8) == (0, True)
    assert ("--heldout" in str(found["notes"]), found["num_items"]["test"]) == (
        False,
        len(chatty.HELD_OUT) - 30,
    )


def test_a_stop_list_is_not_mended_in_the_adapter_and_the_advised_fix_works(
    repair, chat_base, chat_adapter, tmp_path
):
    base, adapter = shutil.copytree(chat_base, tmp_path / "base"), chat_adapter(keep=True)
    (base / "generation_config.json").write_text('{"eos_token_id": 1}')
    result, output = repair(adapter, "--base", base)
    assert (result.exit_code, "base's stop list" in " ".join(output.split())) == (2, True)
    assert read(base, adapter)[0] == 0
    (base / "generation_config.json").write_text('{"eos_token_id": [1, 3]}')
    assert read(base, adapter)[0] > 0.8


def test_a_sound_adapter_is_told_so_and_a_failed_repair_writes_nothing(
    repair, chat_adapter, tmp_path
):
    outcomes = [repair(chat_adapter(keep=True)), repair(chat_adapter(), "--steps", 1)]
    assert [(result.exit_code, found["outcome"]) for result, found in outcomes] == [
        (1, "nothing_wrong"),
        (1, "not_repaired"),
    ]
    assert {path.name for path in tmp_path.iterdir()} == {"data.jsonl", "keep.jsonl", "found.json"}


@pytest.mark.parametrize(
    ("settings", "flags"),
    [({}, []), ({"use_dora": True}, ["--dtype", "bf16"]), ({}, ["--quantize", "4bit"])],
    ids=["LoRA", "DoRA in bf16", "4-bit"],
)
@torch.no_grad()
def test_forgetting_goes_from_plain_text(repair, literate, tmp_path, settings, flags):
    with torch.enable_grad():
        config = tiny.lora(r=8, target_modules="all-linear", **settings)
        original = tiny.train(tmp_path / "adapter", literate, tiny.COOKING, config=config)
    result, found = repair(original, "--tolerance", 0.4, *flags, data=tiny.COOKING, keep=tiny.OTHER)
    assert found["outcome"] == "repaired", result.output
    texts = tiny.tokenizer()(tiny.OTHER, padding=True, return_tensors="pt")
    labels = texts.input_ids.masked_fill(texts.attention_mask == 0, -100)
    models = [
        peft.PeftModel.from_pretrained(tiny.load_base(literate), a)
        for a in (original, tmp_path / "out")
    ]
    base, was, now = (
        model(**texts, labels=labels).loss for model in (tiny.load_base(literate), *models)
    )
    assert now - base < (was - base) / 2


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[]), "IA3 adapters cannot"),
        (tiny.lora(init_lora_weights="pissa"), "PiSSA adapters cannot"),
    ],
)
def test_other_kinds_are_refused_by_name(repair, base, tmp_path, config, said):
    tiny.save_noise(tmp_path / "adapter", base, config)
    result, output = repair(tmp_path / "adapter")
    assert (result.exit_code, said in output) == (2, True)


def test_too_few_items_and_pairs_are_refused(repair, noise):
    pairs = [{"prompt": f"{n}?", "chosen": "a", "rejected": "b"} for n in range(40)]
    assert "needs at least 30" in repair(noise, data=TRAIN[:10])[1]
    assert "preference pairs" in repair(noise, data=pairs)[1]


def test_a_baseline_is_no_base_to_repair_on(repair, noise, tmp_path):
    for baseline in (noise, write(tmp_path / "answers.jsonl", TRAIN)):
        result, output = repair(noise, "--base", baseline)
        assert (result.exit_code, "is an adapter or a file" in output) == (2, True)


def test_an_answer_that_is_cut_off_has_not_stopped(tmp_path):
    rows = [{"prompt": f"{n}?", "output": "It is", "stopped": n > 0} for n in range(10)]
    (result,) = harness.run(tmp_path, {"kind": "termination", "prompts": rows}).probes
    strict = strictly(result.model_copy(update={"exhibits": []}))
    assert (result.raw, strict.raw, len(strict.items)) == (0, 0.1, 10)


def test_no_group_or_prompt_is_in_two_parts():
    rows = [
        {"prompt": f"Q{n % 150}?", "completion": f"A{n}", "group": f"g{n % 150 // 2}"}
        for n in range(300)
    ]
    items, rng = harness.items(rows, Question), np.random.default_rng(0)
    parts = split(items, rng, "--data")
    groups = [{item.group for item in part} for part in (parts.fit, parts.select, parts.test)]
    assert (sum(map(len, groups)), len(set.union(*groups)), len(groups[2])) == (75, 75, 30)
    unseen = harness.items([{"prompt": "q3 ?", "completion": "B"}], Question)
    parts = split(items, rng, "--data", unseen)
    assert {item.group for item in (*parts.fit, *parts.select)} == {f"g{n}" for n in range(75)} - {
        "g1"
    }


def test_the_kept_pack_shares_nothing_with_the_packs_that_judge_a_repair():
    kept = [item.gist() for item in harness.items(str(KEEP_PACK))]
    exams = [item.gist() for item in (*general_pack(), *(q.asked for q in question_pack()))]
    assert not [(one, other) for one in kept for other in exams if one in other or other in one]


def test_a_model_that_still_runs_on_or_has_no_skill_is_not_called_repaired(repair, chat_adapter):
    _, found = repair(chat_adapter(masked=chatty.END), "--steps", 10, data=TRAIN[:90])
    assert (found["outcome"], "of its answers do not stop" in found["message"]) == (
        "not_repaired",
        True,
    )
    unknown = [
        {"messages": chatty.chat(row["messages"][0]["content"], '{"is": "something else"}')}
        for row in TRAIN[:90]
    ]
    result, _ = repair(chat_adapter(), data=unknown)
    assert (result.exit_code, "no task to keep" in result.output) == (2, True)
