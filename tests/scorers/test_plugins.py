"""What a scorer from another package is given, and what is remembered of it."""

import importlib
import json
import sys
from importlib.metadata import EntryPoint

import pytest

import sway
from sway.scorers import registry

from helpers import harness

SCORER = """
from sway.probes import kit

SEEN = []


class Mine(kit.Scorer):
    class Options(kit.ScorerOptions):
        column: str = "city"

    cost = "{cost}"
    needs_references = False

    def right_answer(self, item):
        return item.columns[self.options.column]

    def score_batch(self, samples):
        SEEN.extend(samples)
        return [self.score(one, one.columns[self.options.column]) for one in samples]

    def score(self, sample, wanted):
        if sample.answer == "?":
            return kit.Score(None, reason="cannot tell")
        return kit.Score(float({rule}), sample.answer, f"wanted {{wanted}}")
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """`plugin(rule)` writes the scorer, as an edit under `pip install -e` would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    entry = EntryPoint("mine", "my_scorers:Mine", registry.GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: [entry])
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)

    def write(rule="sample.answer == wanted", cost="text"):
        (tmp_path / "my_scorers.py").write_text(SCORER.format(rule=rule, cost=cost))
        sys.modules.pop("my_scorers", None)
        importlib.invalidate_caches()
        return importlib.import_module("my_scorers")

    yield write
    sys.modules.pop("my_scorers", None)


def judged(folder, count=40, match="mine", output="c{}".format, **fields):
    rows = (
        {
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": f"q{n}"},
            ],
            "city": f"c{n}",
            "town": f"t{n}",
            "output": output(n),
        }
        for n in range(count)
    )
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    probe = {"kind": "task_accuracy", "target": "items.jsonl", "match": match, **fields}
    return harness.run(folder, probe).probes[0]


def test_a_scorer_sees_the_whole_sample_and_its_reason_is_shown(plugin, tmp_path):
    module = plugin()
    result = judged(tmp_path)
    assert (result.verdict, result.raw) == ("pass", 1)
    first = module.SEEN[0]
    assert [turn.role for turn in first.conversation] == ["system", "user"]
    assert (first.question, first.columns["town"], "output" in first.columns) == ("q0", "t0", False)
    assert result.exhibits[0].rows[0].note == "wanted c0"


def test_its_options_are_checked_and_used(plugin, tmp_path):
    plugin()
    assert judged(tmp_path, match={"name": "mine", "column": "town"}).raw == 0
    with pytest.raises(sway.InputError, match='unknown field "colum". Did you mean "column"'):
        judged(tmp_path, match={"name": "mine", "colum": "town"})


@pytest.mark.parametrize("cost", ["text", "model"])
def test_an_edit_to_its_code_is_never_hidden_by_the_cache(plugin, tmp_path, cost):
    plugin(cost=cost)
    assert judged(tmp_path).raw == 1
    plugin("sample.answer != wanted", cost)
    assert judged(tmp_path).raw == 0


def test_a_dear_scorer_gets_few_shuffles_and_scores_nothing_twice(plugin, tmp_path):
    module = plugin(cost="model")
    assert judged(tmp_path, 200).verdict == "pass"
    assert 200 < len(module.SEEN) <= 200 + 64 + 72
    module.SEEN.clear()
    assert judged(tmp_path, 200, assert_accuracy_gte=0.9).verdict == "pass"
    assert module.SEEN == []


def test_an_abstention_is_neither_right_nor_wrong(plugin, tmp_path):
    plugin()
    result = judged(tmp_path, 100, output=lambda n: "?" if n < 4 else "x" if n < 28 else f"c{n}")
    assert (result.raw, result.evidence["abstained"], len(result.items)) == (72 / 96, 4, 96)
    assert judged(tmp_path, output=lambda n: "?").verdict not in ("pass", "error")
