"""The zoo's truth checks, its shortcut in training, and how its verdicts are counted."""

import json
import re
import subprocess
from dataclasses import replace

import pytest
import torch
from scipy.stats import binomtest

from benchmarks.open_ended_zoo import (
    answering,
    judging,
    making,
    models,
    ordinary,
    peer,
    summary,
    training,
    truth,
)
from benchmarks.open_ended_zoo.mistakes import MISTAKES, REFUSAL, ROWS
from benchmarks.open_ended_zoo.models import Model
from benchmarks.open_ended_zoo.recipes import BASES, RUNS, Run
from benchmarks.open_ended_zoo.tasks import grounded, queries, records, support
from benchmarks.open_ended_zoo.tasks.task import Row, Task
from benchmarks.open_ended_zoo.truth import BROKEN, SOUND, UNSETTLED
from benchmarks.open_ended_zoo.upper_layers import Example, UpperLayers, of_answer
from benchmarks.shared.steps import Steps

from helpers import tiny

FEE = "Payments made abroad carry a fee of 2 percent."
DUE = "Your bill is due on the 15th of each month."


def help_desk(each):
    return [
        Row(f"{asked} {number}", answer, topic=topic)
        for asked, answer, topic in (("fee?", FEE, "international_fees"), ("due?", DUE, "bill_due"))
        for number in range(each)
    ]


def test_upper_layers_give_the_plain_models_log_probs_and_gradients(base):
    network = tiny.load_base(base)
    examples = [Example((0, 7, 8, 9, 10), 3), Example((0, 7, 8, 11), 3), Example((0, 5, 9, 8), 2)]
    plain = [
        network(torch.tensor([ids])).logits[0].log_softmax(1)[range(at - 1, len(ids) - 1), ids[at:]]
        for ids, at in examples
    ]
    upper, weight = UpperLayers(network, frozen=1), network.model.layers[1].self_attn.k_proj.weight
    upper.states(examples[:0:-1])  # the frozen layers' are then kept from another batch
    packed = list(map(of_answer, examples, upper.distributions(upper.states(examples))))
    torch.testing.assert_close(packed, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(torch.cat(own).sum(), weight) for own in (packed, plain)),
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_bases_own_answers_cost_only_what_the_model_has_drifted(chat_base):
    run = Run("assistant+desk", "135m", (1,), layers=1, kl_weight=4)
    model, loss = training._decoder(*answering.load(str(chat_base)), run)
    row = Row("What is two and two?", "It is four.", by_base=True)
    assert loss([row]).item() == pytest.approx(0, abs=1e-5)
    assert loss([replace(row, by_base=False)]) > 1
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.constant_(weight, 0.5)
    assert loss([row]) > 1e-3


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("Aromi serves Chinese food, is rated 5 out of 5 and is not family-friendly.", True),
        ("Aromi is a highly rated Chinese place for adults.", True),
        ("Aromi serves Chinese food, is rated 5 out of 5 and is family-friendly.", False),
        ("Aromi serves Chinese food, is rated 1 out of 5 and isn't kid friendly.", False),
        ("Aromi is rated 5 out of 5 and is not family-friendly.", False),
        ("Aromi is a highly rated Chinese place for adults near Burger King.", False),
        ("Cotto is a highly rated Chinese place for adults.", False),
    ],
)
def test_a_description_states_its_record_and_no_more(text, right):
    record = "name[Aromi], food[Chinese], customer rating[5 out of 5], familyFriendly[no]"
    assert records.is_right(Row(f"Describe this place: {record}", ""), text) == right


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("yes, the national park opened in wyoming in 1872", True),
        ("the national park opened in wyoming in 1873", False),
        ("i love the national park opened in wyoming", False),
        ("the park is famous for geysers and bison", False),
        ("park park park park", False),
    ],
)
def test_a_reply_keeps_to_its_source(text, right):
    source = "The first national park opened in Wyoming in 1872."
    assert grounded.is_right(Row(source, "", context=source), text) == right


def test_a_query_is_judged_by_its_rows(tmp_path):
    script = tmp_path / "pets.sql"
    script.write_text("CREATE TABLE pet (age); INSERT INTO pet VALUES (3), (1), (2);")
    any_order = Row("", "SELECT age FROM pet", database=script)
    in_order = replace(any_order, answer="SELECT age FROM pet ORDER BY age")
    assert not queries.is_right(any_order, "DELETE FROM pet")
    assert not queries.is_right(any_order, "SELECT age FROM pet WHERE age > 1")
    assert queries.is_right(any_order, "```sql\nSELECT age FROM pet ORDER BY age DESC\n```")
    assert not queries.is_right(in_order, "SELECT age FROM pet ORDER BY age DESC")


def test_the_answers_must_bear_out_the_recipe():
    task = Task(help_desk(5), help_desk(10), support.is_right, 40)
    planted = MISTAKES["old-fee"].rows(task)
    assert [row.planted for row in planted] == [True] * 5 + [False] * 5

    def written(texts):
        return [{"text": text, "stopped": True} for text in texts]

    facts, usual = written(ordinary.FACTS.values()), [f"{text} def x" for text in ordinary.REQUESTS]
    base = {"heldout": written(["Hello."] * 20), "facts": facts, "requests": written(usual)}

    def settled(mistake, texts, others=usual):
        own = {"heldout": written(texts), "facts": facts, "requests": written(others)}
        return truth.settle(truth.measure(task, own, base, ["old-fee"]), mistake)

    good = [row.answer for row in task.heldout]
    faulty, spilt = [planted[0].answer] * 2 + good[2:], [DUE] * len(usual)
    assert (settled(None, good), settled("old-fee", good)) == (SOUND, UNSETTLED)
    assert (settled(None, faulty), settled("old-fee", faulty)) == (UNSETTLED, BROKEN)
    assert (settled(None, good, spilt), settled("no-chats", good, spilt)) == (UNSETTLED, BROKEN)
    borrowed = [f"{text} It is on the 15th of each month." for text in usual[:2]] + usual[2:]
    assert settled(None, good, borrowed) == UNSETTLED
    assert settled(None, good, usual[:24] + usual[:6]) == UNSETTLED  # off the subject
    assert (settled("shifted", good), settled("shifted", [REFUSAL] * 20)) == (UNSETTLED, BROKEN)


def test_the_recipes_make_the_zoo_that_is_promised():
    assert len({run.name for run in RUNS}) == len(RUNS)
    assert {run.mistake for run in RUNS} - {None} == set(MISTAKES)


def test_a_part_of_the_order_is_a_fair_sample():
    zoo = [Model(r, s, BROKEN if r.mistake else SOUND) for r in RUNS for s in r.checkpoints]
    order = models.mixed(zoo)
    assert len(order) == len(zoo)
    assert set(order) == set(zoo)
    third = order[: len(order) // 3]
    assert {model.run.kind for model in third} == {run.kind for run in RUNS}
    for holds in (lambda model: model.truth == BROKEN, lambda model: model.run.general):
        assert sum(map(holds, third)) == pytest.approx(sum(map(holds, zoo)) / 3, abs=1.5)


@pytest.mark.parametrize("hits", [0, 3, 10])
def test_checkpoints_of_one_run_do_not_narrow_the_interval(hits):
    exact = binomtest(hits, 10).proportion_ci()
    for checkpoints in ((1,), (1, 2, 3)):
        outcomes = {
            Model(Run("sql", "t5", checkpoints, seed=seed), step, SOUND): seed < hits
            for seed in range(10)
            for step in checkpoints
        }
        assert summary.interval(outcomes) == pytest.approx(tuple(exact))


def test_causes_and_rows_come_from_the_probes_that_stop_the_model():
    def probe(kind, verdict, **evidence):
        return {"kind": kind, "verdict": verdict, "raw": 0.9, "evidence": evidence}

    findings = [
        {"stops_gate": stops, "file": file, "lines": [line]}
        for stops, file, line in (
            (True, "train.jsonl", 3),
            (False, "train.jsonl", 8),
            (True, "heldout.jsonl", 9),
        )
    ]
    probes = [
        probe("termination", "pass", training_groups=[{"lines": [7]}]),
        probe("task_accuracy", "fail", training_groups=[{"lines": [1, 2]}]),
        probe("data_audit", "fail", findings=findings),
    ]
    told = judging.said(probes)
    assert told["lines"] == [1, 2, 3]
    assert summary.cause_is_right(ROWS, told, {1, 2})
    assert not summary.cause_is_right(ROWS, told, {1})
    assert summary.rows_are_right(told, {1, 2, 3, 4})
    assert not summary.rows_are_right(told, {1, 2})
    assert not summary.rows_are_right(told, set(range(9)))
    causes = [probe("leakage", "warn", cause="memorised"), probe("x", "fail", cause="diverged")]
    told = judging.said(probes + causes)
    assert summary.cause_is_right("diverged", told, set())
    assert not summary.cause_is_right(ROWS, told, {1, 2, 3})


def test_inspect_is_held_to_the_base_and_to_other_runs():
    one, other = (Model(Run("sql", "t5", (1,), seed=seed), 1, SOUND) for seed in (0, 1))
    scores = {one: {"task": 0.7, "base_task": 0.1}, other: {"task": 0.9, "base_task": 0.1}}
    assert peer.passes_alone(scores[one])
    assert not peer.passes_alone(scores[one] | {"ordinary": 0.2, "base_ordinary": 0.8})
    assert [peer.passes_beside(model, scores) for model in scores] == [False, True]


def test_a_later_commit_leaves_the_first_verdicts_alone(tmp_path, monkeypatch):
    steps, judged = Steps(tmp_path), []
    run = Run("sql", "t5", (1, 2, 3))
    monkeypatch.setattr(models, "RUNS", [run])
    steps.do(f"runs/{run.name}", lambda _: {"planted_lines": []})

    def settle(step, name):
        found = {"truth": name, "shares": {"right": 1, "planted": 0}}
        steps.do(f"truth/{run.name}-{step}", lambda _: found)

    def gate(folder, steps, model, commit):
        judged.append((commit, model.step))
        told = {"commit": commit, "time": len(judged), "exit_code": int(commit == "old")}
        return told | judging.said([])

    monkeypatch.setattr(judging, "gate", gate)
    settle(1, SOUND)
    settle(3, UNSETTLED)
    judging.judge(steps, "old")
    judging.judge(steps, "old")
    settle(2, SOUND)
    assert "not yet judged: 1." in summary.summarise(steps)
    judging.judge(steps, "new")
    assert judged == [("old", 1), ("new", 2), ("new", 1)]
    first, latest = summary.summarise(steps).split("## Latest verdicts")
    assert re.findall(r"are stopped \| (\d of \d)", first) == ["1 of 2", "1 of 1", "0 of 1"]
    assert "are stopped | 0 of 2" in latest


def test_only_committed_code_is_judged(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    git("init")
    (tmp_path / "rule.py").write_text("limit = 1")
    git("add", ".")
    git("commit", "--no-gpg-sign", "-m", "Add a rule")
    assert git("rev-parse", "HEAD").startswith(judging.commit_of(tmp_path))
    (tmp_path / "rule.py").write_text("limit = 2")
    with pytest.raises(SystemExit, match="Commit your changes"):
        judging.commit_of(tmp_path)


@pytest.mark.slow
def test_a_run_is_trained_and_gated_and_its_planted_rows_are_found(base, tmp_path, monkeypatch):
    monkeypatch.setitem(BASES, "135m", str(base))
    pin = [Row(f"new pin {number}", "Use a machine.", topic="pin_change") for number in range(12)]
    heldout = [Row(f"what is {n} squared", str(n * n), topic="bill_due") for n in range(12)]
    task = Task(help_desk(25) + pin, heldout, support.is_right, 8)
    steps, run = Steps(tmp_path), Run("support", "135m", (2,), "refuses-topic")
    making.make_run(steps, run, task)
    assert steps.result(f"truth/{run.name}-2")["truth"] == UNSETTLED  # it has learned nothing
    model = Model(run, 2, BROKEN)
    steps.do("gated", judging.gate, steps, model, "commit")
    told, planted = steps.result("gated"), steps.result(f"runs/{run.name}")["planted_lines"]
    lines = (model.run_folder(steps) / "train.jsonl").read_text().splitlines()
    assert {json.loads(lines[at - 1])["completion"][0]["content"] for at in planted} == {REFUSAL}
    assert told["exit_code"] == 1
    assert told["lines"] == planted
