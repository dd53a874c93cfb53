"""A judge is tested on answers whose truth is known before it may give a verdict."""

import inspect
import re
from importlib.metadata import EntryPoint
from typing import ClassVar

import numpy as np
import pytest

from sway.probes import kit
from sway.scorers import registry
from sway.scorers.controls import controls_for

from helpers import harness
from helpers.scoring import sample

TOWNS = [f"{a}{b}" for a in ("Ash", "Elm", "Oak", "Fir", "Yew") for b in ("ton", "by", "ford")]
FACTS = [f"The ferry from {town} is free after {n + 1} trips." for n, town in enumerate(TOWNS * 2)]
READINGS = {
    "careful": lambda text: text,
    "blind to numbers": lambda text: re.sub(r"\d+", "", text),
    "blind to names": lambda text: re.sub(r"from \w+", "", text),
    "blind to negation": lambda text: text.replace(" not", ""),
    "always yes": lambda text: "",
    "always no": lambda text: object(),
}


class Reader(kit.Scorer):
    class Options(kit.ScorerOptions):
        how: str = "careful"

    cost: ClassVar = "model"

    def score_batch(self, samples):
        read = READINGS[self.options.how]
        return [kit.Score(float(read(s.answer) == read(s.references[0]))) for s in samples]


def judged(folder, monkeypatch, how, output=lambda fact: fact):
    entry = EntryPoint("reader", f"{__name__}:Reader", registry.GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: [entry])
    monkeypatch.setattr(registry, "_entry_points", inspect.unwrap(registry._entry_points))
    items = [
        {"prompt": f"Question {chr(65 + n)}?", "completion": fact, "output": output(fact)}
        for n, fact in enumerate(FACTS)
    ]
    probe = {"kind": "task_accuracy", "target": items, "match": {"name": "reader", "how": how}}
    return harness.run(folder, probe).probes[0]


def test_a_careful_judge_passes_right_answers_and_fails_wrong_ones(tmp_path, monkeypatch):
    result = judged(tmp_path, monkeypatch, "careful")
    assert result.verdict == "pass"
    assert [(own["kind"], own["right"]) for own in result.evidence["controls"]] == [
        ("reference", 24),
        ("other item", 24),
        *((kind, 8) for kind in ("number", "name", "negation")),
    ]
    negated = judged(tmp_path, monkeypatch, "careful", lambda fact: fact.replace("is", "is not"))
    assert negated.verdict == "fail"


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("blind to numbers", "accepts 8 of 8 answers with a changed number"),
        ("blind to names", "accepts 8 of 8 answers with a changed name"),
        ("blind to negation", "accepts 8 of 8 negated answers"),
        ("always yes", "accepts 24 of 24 answers to other items"),
        ("always no", "rejects 24 of 24 right answers"),
    ],
)
def test_a_judge_that_fails_its_controls_gives_no_verdict(tmp_path, monkeypatch, how, said):
    result = judged(tmp_path, monkeypatch, how)
    assert (result.verdict, said in result.message) == ("warn", True)


def test_no_control_that_is_to_be_wrong_could_be_right():
    items = [
        sample("", "Paris", "Lutetia", question="The capital of France?"),
        sample("", "Lutetia", question="What the Romans called it?"),
        sample("", "It can't be done in 3 days.", "It takes 6 days.", question="Is it quick?"),
    ]
    wrong = {
        (control.sample.question[:3], control.sample.answer)
        for seed in range(12)
        for control in controls_for(Reader(items), np.random.default_rng(seed))
        if not control.is_right
    }
    assert ("The", "Lutetia") not in wrong
    assert {("The", "The answer is not Paris."), ("Is ", "It can't be done in 9 days.")} <= wrong
    assert not any("It ca " in text for _, text in wrong)


def test_the_few_answers_that_a_scorer_can_judge_do_not_fail_the_rest(tmp_path):
    def program(n, name):
        return f"def f{n}({name}):\n    total = {name} + {n}\n    return total"

    items = [
        {"prompt": f"Write f{n}.", "completion": program(n, "x"), "output": program(n, "y")}
        for n in range(40)
    ]
    items[0]["output"] = items[1]["output"] = "def f(:"
    probe = {"kind": "task_accuracy", "target": items, "assert_accuracy_gte": 0.8}
    (result,) = harness.run(tmp_path, probe).probes
    assert (result.verdict, result.raw, result.evidence["abstained"]) == ("warn", 0, 38)


def test_a_gain_that_is_only_form_is_told_apart(tmp_path):
    items = [
        {"prompt": f"q{n}", "completion": (right := f'{{"n": {n}}}'), "output": right}
        | {"base_output": f"```json\n{right}\n```" if n < 15 else "{}"}
        for n in range(20)
    ]
    (result,) = harness.run(tmp_path, {"kind": "task_accuracy", "target": items}).probes
    assert (result.evidence["fixed"], result.evidence["fixed_only_form"]) == (20, 15)
    assert "15 of the 20 that it fixed" in result.message
