"""The probes name the mistake that an adapter was really trained with."""

import json
import random
import shutil
from types import SimpleNamespace

import pytest

import sway
from sway.diagnosis import prompts, training
from sway.diagnosis.case import Case, Loss
from sway.probes.symptoms import BadAnswers
from sway.suite.items.questions import Question

from helpers import chatty, harness, tiny
from helpers.chatty import HELD_OUT, ORDINARY

pytestmark = pytest.mark.slow

CHATS = [row["messages"] for row in chatty.task(100, seed=0)]


def judged(folder, adapter, target=HELD_OUT):
    probe = {"kind": "task_accuracy", "target": target, "assert_accuracy_gte": 0.7}
    (result,) = harness.run(folder, probe, adapter=adapter).probes
    return result.verdict, result.evidence["cause"]


def test_a_sound_adapter_has_no_cause(chat_adapter, tmp_path):
    assert judged(tmp_path, chat_adapter()) == ("pass", None)


@pytest.mark.parametrize(("factor", "cause"), [(0, "untrained"), (0.3, "undertrained")])
def test_too_little_training(chat_adapter, tmp_path, factor, cause):
    adapter = shutil.copytree(chat_adapter(), tmp_path / "adapter")
    tiny.rewrite(adapter, lambda ts: {n: t * factor if "lora_B" in n else t for n, t in ts.items()})
    assert judged(tmp_path, adapter) == ("fail", cause)


def test_no_probe_sends_a_wrecked_adapter_after_a_lesser_fault(chat_adapter, tmp_path, monkeypatch):
    known = [{"messages": chatty.chat(r["prompt"], f"In {r['references'][0]}.")} for r in ORDINARY]
    monkeypatch.setattr(training, "general_pack", lambda: harness.items(known))  # it knows no more
    adapter = shutil.copytree(chat_adapter(), tmp_path / "adapter")
    tiny.rewrite(adapter, lambda ts: {n: t * 30 if "lora_B" in n else t for n, t in ts.items()})
    probes = (
        {"kind": "task_accuracy", "target": HELD_OUT},
        {"kind": "termination", "prompts": HELD_OUT},
        {"kind": "format_validity", "prompts": HELD_OUT, "format": "json"},
        {"kind": "target_lift", "target": HELD_OUT},
    )
    for result in harness.run(tmp_path, *probes, adapter=adapter).probes:
        assert (result.verdict, result.evidence["cause"]) == ("fail", "diverged"), result.message
        assert "ten times lower" in result.advice


def test_shuffled_labels(chat_base, tmp_path):
    answers = random.Random(0).sample([chat[1] for chat in CHATS], len(CHATS))
    chats = [[chat[0], answer] for chat, answer in zip(CHATS, answers, strict=True)]
    adapter = chatty.train(tmp_path / "adapter", chat_base, chats, steps=60)
    assert judged(tmp_path, adapter) == ("fail", "ignores_question")


def test_plain_items_for_an_adapter_that_was_trained_on_chats(chat_adapter, tmp_path):
    pairs = [[turn["content"] for turn in row["messages"]] for row in HELD_OUT]
    plain = [{"prompt": asked, "completion": said} for asked, said in pairs]
    assert judged(tmp_path, chat_adapter(), plain) == ("fail", "prompt_format")
    probe = {"kind": "format_validity", "prompts": plain, "format": "json"}
    (result,) = harness.run(tmp_path, probe, adapter=chat_adapter()).probes
    assert (result.verdict, result.evidence["cause"]) == ("fail", "prompt_format")


@pytest.mark.parametrize(("loss", "blamed"), [(0.011, False), (1.1, True)])
def test_another_format_is_no_cause_if_it_already_knows_the_answers(monkeypatch, loss, blamed):
    def losses(case, items, views=()):
        return [Loss(5, loss if items[0].is_chat else loss / 3)]

    monkeypatch.setattr(Case, "losses", losses)
    context = SimpleNamespace(provenance=SimpleNamespace(task="causal", chat_template="own"))
    case = Case(BadAnswers(harness.items(HELD_OUT, Question)), "fail", [], 0.01, context)
    assert bool(prompts.other_format(case)) == blamed


def test_a_space_at_the_end_of_the_prompts(chat_base, tmp_path):
    labels = {"dish": " the", "bank": " and", "ball": " a"}
    rows = [(f"{n} {word}:", label) for n in range(12) for word, label in labels.items()]
    texts = [f"{asked}{label}<|end|>" for asked, label in rows]
    config = tiny.lora(r=8, target_modules="all-linear")
    adapter = tiny.train(tmp_path / "a", chat_base, texts, config=config, steps=150, rate=1e-2)

    def asked(space):
        items = [{"prompt": text + space, "completion": label.strip()} for text, label in rows]
        probe = {"kind": "task_accuracy", "target": items, "assert_accuracy_gte": 0.9}
        return harness.run(tmp_path, probe, adapter=adapter).probes[0]

    assert asked("").verdict == "pass"
    spaced = asked(" ")
    assert (spaced.verdict, spaced.evidence["cause"]) == ("fail", "prompt_format")
    assert "end in a space" in spaced.advice


def test_init_leaves_the_least_accuracy_to_the_user(chat_adapter, tmp_path):
    (data := tmp_path / "heldout.jsonl").write_text("\n".join(map(json.dumps, HELD_OUT)))
    harness.cli("init", chat_adapter(), "--data", data, "--out", suite := tmp_path / "suite.yaml")
    assert "\n    # assert_accuracy_gte: 0.8 " in suite.read_text()
    assert sway.load_suite(suite)
