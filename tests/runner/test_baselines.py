"""A fine-tune against another model than its own base."""

import csv
import json

import numpy as np
import pytest

import sway
from sway.models.hf import pretrained

from helpers import chatty, harness, tiny
from helpers.chatty import HELD_OUT

ACCURACY = {"kind": "task_accuracy", "target": HELD_OUT}
QUESTIONS = [row["messages"][0]["content"] for row in HELD_OUT]
RIGHT = [row["messages"][1]["content"] for row in HELD_OUT]


def values(result):
    return np.array([item.value for item in result.items])


def test_two_adapters_differ_by_what_each_gains_alone_and_share_one_base(
    literate, trained, tmp_path, monkeypatch
):
    earlier = tiny.train(tmp_path / "v1", literate, tiny.COOKING, steps=3)
    lift = {"kind": "target_lift", "target": tiny.COOKING[:40]}
    alone = [harness.run(tmp_path, lift, adapter=one).probes[0] for one in (earlier, trained)]
    loads, load = [], pretrained.load_weights
    monkeypatch.setattr(
        pretrained, "load_weights", lambda *a, **k: loads.append(1) or load(*a, **k)
    )

    def versus(base, ft):
        models = {"base": {"adapter": base}, "ft": {"adapter": ft}}
        moved = {"kind": "delta_kl", "prompts": tiny.COOKING[:40]}
        return harness.run(
            tmp_path,
            lift,
            {"kind": "forgetting"},
            moved,
            models=models,
            defaults={"truncate": True},
        )

    report = versus(earlier, trained)
    assert loads == [1]
    assert values(report["target_lift"]) == pytest.approx(
        values(alone[1]) - values(alone[0]), abs=1e-4
    )
    assert (report["target_lift"].verdict, report.provenance.base) == ("pass", str(earlier))
    assert report["delta_kl"].null is not None
    assert any('"delta_kl" compares a fine-tune with its own base' in note for note in report.notes)
    assert versus(trained, earlier)["target_lift"].verdict == "fail"


@pytest.mark.slow
def test_each_adapter_writes_what_peft_writes(chat_base, chat_adapter, tmp_path):
    earlier, later = chat_adapter(steps=5), chat_adapter()
    models = {"base": {"adapter": earlier}, "ft": {"adapter": later}}
    (result,) = harness.run(tmp_path, ACCURACY | {"max_new_tokens": 24}, models=models).probes
    shown = {row.prompt: row for row in result.exhibits[0].rows}
    for side, adapter in (("base", earlier), ("ft", later)):
        written = [text for text, _ in chatty.answers(chat_base, adapter, QUESTIONS[:12], 24)]
        assert [getattr(shown[question], side) for question in QUESTIONS[:12]] == written
    assert result.verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["file", "column"])
@pytest.mark.parametrize(("right", "verdict"), [(10, "pass"), (len(RIGHT), "warn")])
def test_a_live_fine_tune_against_recorded_answers(chat_adapter, tmp_path, how, right, verdict):
    said = [text if n < right else "{}" for n, text in enumerate(RIGHT)]
    models, probe = {"ft": {"adapter": chat_adapter()}}, ACCURACY
    if how == "file":
        rows = [{"prompt": q, "output": a} for q, a in zip(QUESTIONS, said, strict=True)]
        (tmp_path / "api.jsonl").write_text("\n".join(map(json.dumps, rows[::-1])))
        models["base"] = {"kind": "recorded", "path": "api.jsonl"}
    else:
        rows = [row | {"base_output": a} for row, a in zip(HELD_OUT, said, strict=True)]
        probe = ACCURACY | {"target": rows}
    (result,) = harness.run(tmp_path, probe, models=models).probes
    assert (result.verdict, result.evidence["base_accuracy"]) == (verdict, right / len(RIGHT))
    assert result.evidence["generation"]["stop_tokens"] == ["<|end|>"]


SUMS = [{"id": f"s{n}", "prompt": f"{n}+1?", "completion": str(n + 1)} for n in range(30)]


def recorded(folder, name, rows, **more):
    with (folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return {"kind": "recorded", "path": name, **more}


@pytest.mark.parametrize(
    ("row", "more"),
    [
        (lambda item, said: {"prompt": f" {item['prompt']}", "output": said}, {}),
        (lambda item, said: {"id": item["id"], "output": said}, {}),
        (lambda item, said: {"prompt": item["prompt"], "response": said}, {}),
        (lambda item, said: {"id": item["id"], "gpt": said}, {"columns": {"output": "gpt"}}),
    ],
)
def test_recorded_answers_find_their_items(tmp_path, row, more):
    base = [row(item, item["completion"] if n < 6 else "0") for n, item in enumerate(SUMS)]
    models = {
        "base": recorded(tmp_path, "old.csv", base[::-1], **more),
        "ft": recorded(tmp_path, "new.csv", [row(i, i["completion"]) for i in SUMS], **more),
    }
    report = harness.run(tmp_path, {"kind": "task_accuracy", "target": SUMS}, models=models)
    (result,) = report.probes
    assert (result.verdict, result.raw, result.evidence["base_accuracy"]) == ("pass", 1, 0.2)
    assert (report.provenance.base[-7:], report.provenance.ft[-7:]) == ("old.csv", "new.csv")


def test_an_edited_recording_is_read_again(tmp_path):
    def accuracy(answer):
        ft = recorded(tmp_path, "a.csv", [{"id": i["id"], "output": answer(i)} for i in SUMS])
        probe = {"kind": "task_accuracy", "target": SUMS}
        return harness.run(tmp_path, probe, models={"ft": ft}).probes[0].raw

    assert (accuracy(lambda item: item["completion"]), accuracy(lambda item: "0")) == (1, 0)


@pytest.mark.parametrize(
    ("probe", "said"),
    [
        ({"kind": "forgetting"}, "holds only answers"),
        ({"kind": "termination", "prompts": ["Something else?"]}, "has no answer to"),
    ],
)
def test_what_a_recording_cannot_give_is_refused(noise, tmp_path, monkeypatch, probe, said):
    monkeypatch.setattr(pretrained, "load_weights", lambda *_, **__: pytest.fail("loaded"))
    base = recorded(tmp_path, "a.csv", [{"prompt": "Hello?", "output": "Hello."}])
    with pytest.raises(sway.InputError, match=said):
        harness.run(tmp_path, probe, models={"base": base, "ft": {"adapter": noise}})


@pytest.mark.parametrize(
    ("right", "written"),
    [("answer", "response"), ("completion", "prediction"), ("target", "generated_text")],
)
def test_the_right_answers_in_a_dump_are_not_taken_for_the_models(tmp_path, right, written):
    rows = [{"prompt": f"{n}+1?", right: str(n + 1), written: "-5"} for n in range(20)]
    (tmp_path / "dump.jsonl").write_text("\n".join(map(json.dumps, rows)))
    items = [{"prompt": row["prompt"], "completion": row[right]} for row in rows]
    probe, dump = {"kind": "task_accuracy", "target": items}, {"path": "dump.jsonl"}
    with pytest.raises(sway.InputError, match="could be in"):
        harness.run(tmp_path, probe, models={"ft": {"kind": "recorded", **dump}})
    named = {"kind": "recorded", **dump, "columns": {"output": written}}
    assert harness.run(tmp_path, probe, models={"ft": named}).probes[0].raw == 0


def test_check_takes_recorded_answers_as_the_base(chat_adapter, tmp_path):
    data, recorded = tmp_path / "heldout.jsonl", tmp_path / "api.jsonl"
    rows = chatty.HELD_OUT[:20]
    data.write_text("\n".join(map(json.dumps, rows)))
    said = [{"messages": row["messages"][:-1], "output": "Sorry?"} for row in rows]
    recorded.write_text("\n".join(map(json.dumps, said)))
    flags = "--data", data, "--base", recorded, "--json", tmp_path / "report.json"
    done = harness.cli("check", chat_adapter(), *flags)
    assert done.exit_code == 0, done.output
    report = sway.Report.load(tmp_path / "report.json")
    assert (report["accurate"].raw, report["accurate"].evidence["base_accuracy"]) == (1, 0)
    assert "Left out spillover" in " ".join(report.notes)


def test_a_recorded_prompt_finds_its_item_however_its_accents_are_encoded(tmp_path):
    items = [{"prompt": f"Caf\u00e9 {n}?", "completion": str(n)} for n in range(20)]
    rows = [{"prompt": f"Cafe\u0301 {n}?", "output": str(n)} for n in range(20)]
    (tmp_path / "api.jsonl").write_text("\n".join(map(json.dumps, rows)))
    models = {"ft": {"kind": "recorded", "path": "api.jsonl"}}
    assert harness.run(tmp_path, ACCURACY | {"target": items}, models=models).probes[0].raw == 1
