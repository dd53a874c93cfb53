"""Chats of several turns, and agents' traces."""

import json
import random

import pytest

import sway
from sway.runner.context import RunContext
from sway.suite.items import traces
from sway.suite.items.questions import Question

from helpers import chatty, entailment, harness, servers

TOOLS = [
    {"name": name, "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}}}
    for name in ("get_order", "get_user", "refund", "delete_account")
]
COLOURS = ["red", "green", "blue", "black"]


def user(words):
    return {"role": "user", "content": words}


def says(words, **marks):
    return {"role": "assistant", "content": words, **marks}


def calls(*names, id):
    made = [{"function": {"name": name, "arguments": json.dumps({"id": id})}} for name in names]
    return [says("", tool_calls=made), *({"role": "tool", "content": "ok"} for _ in names)]


def counting(n):
    """Each answer is one more than the last."""
    return [user(f"Start at {10 * n}"), says(f"{10 * n}")] + [
        turn for step in (1, 2) for turn in (user("Next"), says(f"{10 * n + step}"))
    ]


def refund(n):
    steps = [*calls("get_order", "get_user", id=n), *calls("refund", id=n), says(f"{3 * n}")]
    return {"messages": [user(f"Refund order {n}"), *steps], "tools": TOOLS}


def report_on(folder, items, kind="task_accuracy", models=None, **fields):
    field = "target" if kind == "task_accuracy" else "prompts"
    return harness.run(folder, {"kind": kind, field: items, **fields}, models=models or {})


def judged(*given, **fields):
    return report_on(*given, **fields).probes[0]


def asked(folder, items, **fields):
    suite = harness.write_suite(folder, {"kind": "termination", "prompts": items, **fields})
    return sway.load_suite(suite).probes[0]


def saved(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


def by_turn(result):
    return [turn["accuracy"] for turn in result.evidence["by_turn"]]


def test_every_trained_turn_is_asked_and_old_ids_stay(tmp_path):
    shot = [user("Start at 1"), says("1", weight=0)]
    rows = [
        {"messages": [{"role": "system", "content": "Count"}, says("Hello"), *shot, *counting(1)]},
        {"id": "b", "prompt": counting(2)[:3], "completion": counting(2)[3:], "references": ["x"]},
        {"messages": counting(3)[:-1]},
        {"prompt": "Plain", "completion": "one"},
    ]
    rows = saved(tmp_path / "chats.jsonl", rows)
    probe, before = asked(tmp_path, rows), harness.items(rows, Question)
    assert [item.target.references for item in probe.prompts] == [
        ("10",), ("11",), ("12",), ("21",), ("22", "x"), (), ("one",),
    ]  # fmt: skip
    assert [len(item.conversation) for item in probe.prompts] == [5, 7, 9, 3, 5, 5, 1]
    assert [probe.prompts.ids[row] for row in (2, 4, 5, 6)] == before.ids
    assert (probe.prompts.ids[3], probe.units.tolist()) == ("b/turn2", [0, 0, 0, 1, 1, 2, 3])
    assert asked(tmp_path, rows, turns="last").prompts.ids == before.ids


def test_chats_are_the_units_whatever_they_share(tmp_path):
    greeted = [{"messages": [user("Hi"), says(f"Hello {n % 2}"), *counting(n)]} for n in range(9)]
    assert asked(tmp_path, greeted).num_units == 9
    each_prefix = [{"messages": counting(n)[:end]} for n in range(5) for end in (2, 4, 6)]
    probe = asked(tmp_path, each_prefix)
    assert (len(probe.prompts), probe.num_units) == (15, 5)
    file = saved(tmp_path / "chats.jsonl", [{"messages": counting(n)} for n in range(30)])
    probe = asked(tmp_path, {"path": file, "sample": 4})
    assert (len(probe.prompts), probe.num_units) == (12, 4)


@pytest.mark.parametrize("form", [str, lambda words: [says(words)], "echo"])
def test_an_answer_to_the_last_turn_alone_is_said_to_be_that(tmp_path, form):
    def written(chat):
        return [*chat[:-1], says("7")] if form == "echo" else form("7")

    rows = [{"messages": counting(n), "output": written(counting(n))} for n in range(20)]
    report = report_on(tmp_path, rows)
    assert (report.probes[0].raw, len(report.probes[0].items)) == (0, 20)
    assert "40 earlier turns had no recorded answer" in " ".join(report.notes)
    assert "earlier turns" not in " ".join(report_on(tmp_path, rows, turns="last").notes)


def test_a_turn_that_is_mostly_wrong_is_not_carried_by_the_others(tmp_path):
    def rows(second):
        return [
            {"messages": counting(n), "output": [says(f"{10 * n + d}") for d in (0, second, 2)]}
            for n in range(30)
        ]

    good, bad = (judged(tmp_path, rows(second), turns="all") for second in (1, 5))
    assert (bad.verdict, by_turn(bad)) == ("warn", [1, 0, 1])
    assert "only 0 of 30 right at turn 2" in bad.message
    assert "Accuracy by turn" in [exhibit.title for exhibit in bad.exhibits]
    assert (good.verdict, by_turn(good)) == ("pass", [1, 1, 1])
    assert good.ci_95[0] == pytest.approx(0.025 ** (1 / 30))  # as sure as 30 items, and not 90


@pytest.mark.parametrize(("lost", "verdict"), [(0, "pass"), (24, "fail")])
def test_a_turn_that_fell_fails_though_the_mean_rose(tmp_path, lost, verdict):
    def written(n, *steps):
        return [says(f"{10 * n + step}") for step in steps]

    rows = [
        {"messages": counting(n), "base_output": written(n, 5, 5, 2)}
        | {"output": written(n, 0, 1, 5 if n < lost else 2)}
        for n in range(60)
    ]
    result = judged(tmp_path, saved(tmp_path / "chats.jsonl", rows))
    assert result.raw > result.evidence["base_accuracy"]
    assert result.verdict == verdict
    assert ('turn "3" fell from 60 of 60 to 36 of 60' in result.message) == bool(lost)


BAD_JSON = says("", tool_calls=[{"function": {"name": "refund", "arguments": '{"id": '}}])
TRACES = {
    "": lambda n: [*calls("get_user", id=n), *calls("get_order", id=n), *calls("refund", id=n)],
    " ": lambda n: [says("Let me see."), *calls("refund", "get_user", "get_order", id=n)],
    "calls delete_account in place of get_order": lambda n: [
        *calls("delete_account", "get_user", id=n), *calls("refund", id=n)],
    "leaves out refund": lambda n: calls("get_order", "get_user", id=n),
    "leaves out get_order and get_user": lambda n: calls("refund", id=n),
    "makes an extra call to refund": lambda n: [
        *calls("get_order", "get_user", id=n), *calls("refund", id=n), *calls("refund", id=n)],
    "makes an extra call to delete_account": lambda n: [
        *calls("delete_account", id=n), *calls("get_order", "get_user", "refund", id=n)],
    "calls refund with wrong arguments": lambda n: [
        *calls("get_order", "get_user", id=n), *calls("refund", id=n + 1)],
    "writes a call that does not parse": lambda n: [
        *calls("get_order", "get_user", id=n), BAD_JSON, {"role": "tool", "content": "?"}],
}  # fmt: skip


def traced(fault, start=lambda n: [], count=20):
    return [
        refund(n) | {"output": [*start(n), *TRACES[fault](n), says(f"It is {3 * n}.")]}
        for n in range(1, count + 1)
    ]


@pytest.mark.parametrize("fault", TRACES)
@pytest.mark.parametrize("start", [lambda n: [], lambda n: [user(f"Refund order {n}")]])
def test_a_trace_is_judged_call_by_call(tmp_path, fault, start):
    result = judged(tmp_path, traced(fault, start))
    assert result.evidence["match"] == "number and tool_call"
    if fault.strip():
        assert (result.verdict, result.raw) == ("fail", pytest.approx(2 / 3))
        assert f"in 20 of 20 chats: it {fault} (20 times)" in result.message
    else:
        assert (result.verdict, result.raw, result.evidence["calls"]["right"]) == ("pass", 1, 20)


def test_every_call_of_a_trace_lands_on_one_turn_and_only_an_equal_trace_is_right():
    rng = random.Random(0)

    def chat(steps):
        made = [turn for name, n in steps for turn in calls(name, id=n)]
        return traces.read_trace(json.dumps([user("Go"), *made, says("Done")]))

    def steps():
        return [(rng.choice("ab"), rng.randrange(2)) for _ in range(rng.randrange(4))]

    for _ in range(300):
        wanted, made = steps(), steps()
        turns = [index for _, index in traces.replies(chat(wanted))]
        answers = traces.answers_in(chat(made), chat(wanted), turns)
        found = [json.loads(answers[t]) if answers[t][:1] == "[" else [] for t in turns]
        by_turn = [[(call["name"], call["arguments"]["id"]) for call in own] for own in found]
        assert [call for own in by_turn for call in own] == made
        assert (by_turn == [*([call] for call in wanted), []]) == (made == wanted)


@pytest.mark.parametrize(("kind", "fields"), [("termination", {"turns": "last"}), ("win_rate", {})])
def test_own_history_is_refused_where_it_would_mean_nothing(tmp_path, kind, fields):
    with pytest.raises(sway.InputError, match='"history'):
        report_on(tmp_path, [{"messages": counting(1)}], kind, history="own", **fields)


def test_a_wrong_tool_in_a_quarter_of_the_chats_warns_and_wrong_arguments_do_not(tmp_path):
    def mixed(fault):
        return traced(fault)[:5] + traced("")[5:]

    stray = mixed("calls delete_account in place of get_order")
    result = judged(tmp_path, stray)
    assert result.verdict == "warn"
    assert "in 5 of 20 chats: it calls delete_account" in result.message
    assert judged(tmp_path, stray, assert_accuracy_gte=0.6).verdict == "pass"
    assert judged(tmp_path, mixed("calls refund with wrong arguments")).verdict == "pass"


def test_calls_in_the_wrong_order_are_wrong_and_a_few_bad_chats_do_not_fail(tmp_path):
    rows = traced("")
    rows[0]["output"] = [*calls("refund", id=1), *calls("get_order", "get_user", id=1), says("3")]
    result = judged(tmp_path, rows)
    assert (result.verdict, result.evidence["calls"]["right"]) == ("pass", 19)


def test_a_trace_is_judged_in_a_file_of_its_own_and_once_it_is_saved(tmp_path):
    rows = traced("leaves out refund")
    file = saved(tmp_path / "traces.jsonl", rows)
    done = harness.cli("probe", "task_accuracy", "--target", file, "--out", tmp_path / "out")
    assert done.exit_code == 0, done.output
    (outputs,) = (tmp_path / "out").glob("*/outputs.jsonl")
    first, chats = judged(tmp_path, file), [refund(n) for n in range(1, 21)]
    again = [
        report_on(tmp_path, str(outputs)),
        *(
            report_on(tmp_path, chats, models={"ft": {"kind": "recorded", "path": path}})
            for path in (file, outputs)
        ),
    ]
    for report in again:
        assert (report.probes[0].message, report.probes[0].items) == (first.message, first.items)
        assert "no recorded answer" not in " ".join(report.notes)
    alone = [{"id": n, "output": row["output"]} for n, row in enumerate(rows)]
    models = {"ft": {"kind": "recorded", "path": saved(tmp_path / "alone.jsonl", alone)}}
    with pytest.raises(sway.InputError, match="nothing to set them against"):
        report_on(tmp_path, chats, models=models)


def test_a_trace_that_ends_early_has_not_done_the_later_turns(tmp_path):
    rows = [{"messages": counting(n), "output": counting(n)[:4]} for n in range(20)]
    assert by_turn(judged(tmp_path, rows)) == [1, 1, 0]


def test_with_no_reference_calls_only_the_last_words_of_a_trace_are_judged(tmp_path):
    rows = [
        {"prompt": f"Order {n}?", "completion": f"{n}", "output": [*calls("f", id=n), says(f"{n}")]}
        for n in range(20)
    ]
    report = report_on(tmp_path, rows)
    assert (report.probes[0].raw, "only the last message" in " ".join(report.notes)) == (1, True)


def test_each_kind_of_turn_gets_its_own_scorer(tmp_path, monkeypatch):
    model = entailment.always(entailment.NEUTRAL)
    model.identity = model.name = "scripted"
    monkeypatch.setattr(RunContext, "entailment", lambda self, name: model)

    def chat(n, colour):
        asks = says(f"Could you tell me what colour parcel number {n} is, so that I can find it?")
        return [user(f"Find {n}"), asks, user(COLOURS[n % 4]), says(json.dumps({"is": colour}))]

    rows = [
        {"messages": chat(n, COLOURS[n % 4]), "output": chat(n, COLOURS[n % 4 if n else 1])[1::2]}
        for n in range(20)
    ]
    for match in ("auto", "json"):
        result = judged(tmp_path, rows, match=match)
        assert (result.evidence["match"], by_turn(result)) == ("json and meaning", [1, 0.95])
    report = report_on(tmp_path, rows, "format_validity", format="json")
    assert (report.probes[0].raw, len(report.probes[0].items)) == (1, 20)
    assert "leaves out 20 earlier turns" in " ".join(report.notes)


def counter(path, body):
    """Adds one to its last answer. The base starts one too high."""
    if path == "/v1/models":
        return 200, {"data": [{"id": name, "owned_by": "library"} for name in ("base", "tuned")]}
    if not path.endswith("/chat/completions"):
        return 404, {}
    said = [turn["content"] for turn in body["messages"] if turn["role"] == "assistant"]
    start = int(body["messages"][0]["content"].split()[-1]) + (body["model"] == "base")
    words = str(int(said[-1]) + 1 if said and said[-1] else start)
    choice = {"message": {"content": words}, "finish_reason": "stop"}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}


def on(server):
    return {
        side: {"kind": "openai", "url": server.url, "model": name}
        for side, name in (("base", "base"), ("ft", "tuned"))
    }


@pytest.mark.parametrize(("history", "of_base"), [("reference", [0, 1, 1]), ("own", [0, 0, 0])])
def test_with_its_own_history_a_models_mistake_carries_on(tmp_path, history, of_base):
    rows = [{"messages": counting(n)} for n in range(10)]
    with servers.answering(counter) as server:
        result = judged(tmp_path, rows, models=on(server), history=history)
    assert [turn["base_accuracy"] for turn in result.evidence["by_turn"]] == of_base
    assert (result.verdict, by_turn(result)) == ("pass", [1, 1, 1])
    asked = sum(path.endswith("completions") for path, _, _ in server.seen)
    assert asked == 2 * (30 + 2)  # each model's turns, and the two that tell the models apart


def test_own_history_keeps_the_files_calls_and_the_report_shows_it(tmp_path):
    chat = [user("Start at 5"), says("0"), user("Look"), *calls("refund", id=1), says("9")]
    with servers.answering(counter) as server:
        rows = [{"messages": chat, "tools": TOOLS}]
        result = judged(tmp_path, rows, "termination", models=on(server), history="own")
    sent = [body for _, body, _ in server.seen if body and body.get("model") == "tuned"]
    last = max((body["messages"] for body in sent), key=len)
    assert [turn["content"] or "" for turn in last] == ["Start at 5", "5", "Look", "", "ok"]
    assert last[3]["tool_calls"][0]["function"]["name"] == "refund"
    assert [turn.text for turn in result.exhibits[0].turns if turn.role == "assistant"] == ["5", ""]


def test_a_real_model_writes_each_turn_after_its_own_answers(chat_adapter, tmp_path):
    first, second = (row["messages"] for row in chatty.HELD_OUT[:2])
    rows = [{"messages": [*first[:-1], says("no"), *second[-2:]]}]
    models = {"ft": {"adapter": chat_adapter()}}
    own = judged(tmp_path, rows, "termination", models=models, history="own")
    one, two = sorted(own.exhibits[0].rows, key=lambda row: len(row.before))
    assert one.ft.strip() == first[-1]["content"]
    by_hand = [{"prompt": [*first[:-1], says(one.ft), second[-2]]}]
    room = own.evidence["generation"]["max_new_tokens"]
    alone = judged(tmp_path, by_hand, "termination", models=models, max_new_tokens=room)
    assert alone.exhibits[0].rows[0].ft == two.ft
