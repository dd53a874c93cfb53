"""Every fail and warn says what to do, and doing it makes the model better."""

import math
import shlex
import shutil

import peft
import pytest

from sway.probes import advice
from sway.probes.base import Probe
from sway.render.formats import render
from sway.suite import registry

from helpers import chatty, harness, reports, tiny

pytestmark = pytest.mark.slow

RESTS = [{"prompt": f"q{n}", "output": "Yes."} for n in range(2000)]


@pytest.mark.parametrize("kind", registry.kinds())
def test_every_kind_has_advice_for_any_check(kind):
    spec = registry.probe_class(kind)
    assert not issubclass(spec, Probe) or len(spec.advice[""]) > 30


@pytest.mark.parametrize("name", ["terminal", "md", "html", "junit", "csv", "json"])
def test_every_rendering_shows_it(name):
    report = reports.report(reports.result(verdict="fail", advice="Water the plants."))
    assert "Water the plants." in render(report, name)


@pytest.mark.parametrize("every", [2000, 50])
def test_about_that_many_items_do_settle_it(every, tmp_path):
    def judged(count):
        endless = {"output": "again and " * 40, "stopped": False}
        rows = [
            row | (endless if n % every == every - 1 else {}) for n, row in enumerate(RESTS[:count])
        ]
        return harness.run(tmp_path, {"kind": "termination", "prompts": rows}).probes[0]

    first = judged(50)
    needed = first.checks[0].items_to_settle
    assert (first.verdict, "items in all would settle it" in first.advice) == ("warn", True)
    assert (judged(math.ceil(1.1 * needed)).verdict, judged(needed // 4).verdict) == (
        "pass",
        "warn",
    )


def test_the_advised_repair_runs_as_it_is_printed(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    probe = {"kind": "forgetting", "texts": tiny.OTHER}
    harness.run(tmp_path, probe, adapter=trained)
    moved = shutil.copytree(trained, tmp_path / "my adapter")
    before = harness.run(tmp_path, probe, adapter=moved).probes[0]
    command = shlex.split(before.advice.partition("run: sway ")[2])
    assert (before.verdict, command[1]) == ("fail", str(moved))
    (tmp_path / "TRAINING_DATA.txt").write_text("\n".join(tiny.COOKING))
    (tmp_path / "keep.txt").write_text("\n".join(tiny.OTHER))
    command = [word.replace("_DATA", "_DATA.txt") for word in command]
    assert harness.cli(*command, "--keep", "keep.txt", "--tolerance", 0.4).exit_code == 0
    assert (
        harness.run(tmp_path, probe, adapter=tmp_path / "repaired").probes[0].raw < before.raw / 2
    )


def followed(folder, probes, said, before, after):
    """Each probe's value before and after, where it had advised `said`."""
    was, now = (harness.run(folder, *probes, adapter=adapter).probes for adapter in (before, after))
    assert [(r.verdict, said in r.advice) for r in was] == [("fail", True)] * len(probes)
    return [(one.raw, other.raw) for one, other in zip(was, now, strict=True)]


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[])),
        ("qwen3_moe", tiny.lora(target_parameters=["mlp.experts.down_proj"])),
    ],
)
def test_no_repair_is_advised_for_an_adapter_that_cannot_have_one(
    base_of, tmp_path, family, config
):
    tiny.save_noise(tmp_path / "a", base_of(family), config, size=3)
    result = harness.run(
        tmp_path, {"kind": "forgetting", "tolerance": 0}, adapter=tmp_path / "a"
    ).probes[0]
    assert (result.verdict != "pass", bool(result.advice), "sway repair" in result.advice) == (
        True,
        True,
        False,
    )


def test_training_more_helps(chat_adapter, tmp_path):
    rows = chatty.HELD_OUT[:40]
    pairs = [
        {
            "prompt": row["messages"][:1],
            "chosen": row["messages"][1]["content"],
            "rejected": "No idea.",
        }
        for row in rows
    ]
    probes = [
        {"kind": "task_accuracy", "target": rows},
        {"kind": "format_validity", "prompts": rows, "format": "json"},
        {"kind": "target_lift", "target": rows, "assert_gain_gte": 0.5},
        {"kind": "delta_kl", "prompts": rows, "assert_mean_gte": 0.05},
        {"kind": "preference_flip", "triples": pairs},
    ]
    values = followed(tmp_path, probes, advice.TRAIN_MORE, chat_adapter(steps=1), chat_adapter())
    assert all(now > was for was, now in values)


def test_mixing_in_ordinary_data_helps(chat_adapter, tmp_path):
    known = [
        {"messages": chatty.chat(row["prompt"], f"In {row['references'][0]}.")}
        for row in chatty.ORDINARY
    ]
    probes = [
        {"kind": "spillover", "prompts": chatty.ORDINARY},
        {"kind": "forgetting", "texts": known},
    ]
    values = followed(tmp_path, probes, advice.MIX_IN, chat_adapter(), chat_adapter(keep=True))
    assert all(now < was / 10 for was, now in values)


def test_training_less_helps(literate, tmp_path):
    train, heldout = tiny.COOKING[:60:2], tiny.COOKING[1:60:2]
    long, short = (
        tiny.train(tmp_path / str(n), literate, train, steps=n, rate=5e-3) for n in (80, 4)
    )
    probes = [{"kind": "leakage", "train": train, "heldout": heldout}]
    ((was, now),) = followed(tmp_path, probes, advice.TRAIN_LESS, long, short)
    assert now < was - 0.1
