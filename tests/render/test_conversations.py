"""An example holds all that the model was given, and every format shows it."""

import json

import pytest

import sway
from sway.errors import InputError
from sway.render.formats import render

from helpers.answers import SYSTEM, agent_item, judged


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return judged(tmp_path_factory.mktemp("agent"), [agent_item(n) for n in range(12)])


def test_an_example_holds_the_whole_conversation(report):
    exhibit = report.probes[0].exhibits[0]
    (row,) = (row for row in exhibit.rows if row.id == "order-3")
    assert [(t.role, t.name, t.text[:26], t.calls) for t in exhibit.conversation(row)] == [
        ("tools", "get_order", '{"name": "get_order", "des', []),
        ("context", "", "Prices include tax.", []),
        ("system", "", SYSTEM[:26], []),
        ("user", "", "Hello", []),
        ("assistant", "", "How can I help?", []),
        ("user", "", "What did order 3 cost?", []),
        ("assistant", "", "", ['get_order({"id": 3})']),
        ("tool", "get_order", '{"total": 303}', []),
    ]
    assert (row.topic, row.group) == ("refunds", "customer-3")
    assert (row.reference, row.other_references) == ("It cost 303.", ["303"])


def test_what_the_items_share_is_stored_once(report):
    saved = report.as_json()
    assert saved.count(SYSTEM) == saved.count("Looks an order up") == 1


@pytest.mark.parametrize("name", ["terminal", "md"])
def test_an_agents_prompt_is_the_question_and_then_its_steps(report, name):
    shown = " ".join(render(report, name).split())
    said = ["How can I help?", "What did order 0 cost?", 'get_order({"id": 0})', '{"total": 300}']
    places = [shown.index(text) for text in said]
    assert places == sorted(places)
    assert SYSTEM[:26] not in shown


def test_a_plain_prompt_needs_no_turns(tmp_path):
    items = [{"prompt": f"{n} + 1", "completion": f"{n + 1}", "output": "2"} for n in range(3)]
    exhibit = judged(tmp_path, items).probes[0].exhibits[0]
    assert exhibit.turns == []
    assert [turn.text for turn in exhibit.conversation(exhibit.rows[0])] == ["0 + 1"]


def test_a_report_that_has_lost_a_turn_is_refused(report, tmp_path):
    saved = json.loads(report.as_json())
    saved["probes"][0]["exhibits"][0]["turns"].pop()
    (tmp_path / "r.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="names a turn"):
        sway.Report.load(tmp_path / "r.json")
