"""Logs and batch files, built from the openai package's own types."""

import csv
import json

import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage

import sway
from sway.suite.context import LoadContext
from sway.suite.items.questions import Question

from helpers import harness

SHOT = [{"role": "user", "content": "1?"}, {"role": "assistant", "content": "1"}]
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
ERROR = {"message": "Rate limit reached", "type": "requests", "param": None, "code": "rate_limit"}


def request(n):
    return {"model": "m", "messages": [*SHOT, {"role": "user", "content": f"{n}?"}]}


def response(finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}
    usual = {"id": "chatcmpl-1", "created": 0, "model": "m", "object": "chat.completion"}
    return ChatCompletion.model_validate({**usual, "choices": [choice]}).model_dump()


def saved(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


def read(folder, rows, **source):
    return harness.items({"path": saved(folder / "log.jsonl", rows), **source}, Question)


@pytest.mark.parametrize(
    "row",
    [
        lambda sent, got: {"request": sent, "response": got},
        lambda sent, got: {**sent, "response": got},
        lambda sent, got: {"request": {"body": json.dumps(sent)}, "response": {"body": got}},
        lambda sent, got: {"custom_id": str(sent), "body": sent, "response": {"body": got}},
    ],
)
def test_a_log_gives_prompts_answers_and_how_they_ended(tmp_path, row):
    broken = CALL | {"function": {"name": "f", "arguments": '{"x": '}}
    responses = [
        response(content="Yes"),
        response("length", content="Ye"),
        response(refusal="I cannot"),
        response("tool_calls", tool_calls=[CALL]),
        response("content_filter"),
        {"error": ERROR},
        response("length", tool_calls=[broken]),
    ]
    items = read(tmp_path, [row(request(n), got) for n, got in enumerate(responses)])
    assert [(item.output, item.stopped) for item in items[:6]] == [
        ("Yes", True),
        ("Ye", False),
        ("I cannot", True),
        ('[{"arguments": {"x": 1}, "name": "f"}]', True),
        ("", False),
        ("Error: Rate limit reached", None),
    ]
    assert items[6].output.startswith("<tool_call>")
    assert {(len(item.conversation), item.target.references) for item in items} == {(3, ())}


def test_a_log_in_a_table_reads_too_and_as_text_to_score_has_no_errors(tmp_path):
    with (tmp_path / "log.csv").open("w", newline="") as file:
        cells = [[request(1), response(content="Yes")], [request(2), {"error": ERROR}]]
        csv.writer(file).writerows([["request", "response"], *(map(json.dumps, c) for c in cells)])
    context = LoadContext()
    (item,) = harness.items(str(tmp_path / "log.csv"), context=context)
    assert (item.completion, "failed are left out" in " ".join(context.notes)) == ("Yes", True)


def test_a_batchs_output_joins_its_input_in_any_order(tmp_path):
    line = {"method": "POST", "url": "/v1/chat/completions"}
    sent = [line | {"custom_id": f"r{n}", "body": request(n), "completion": n} for n in range(30)]
    got = [
        {"id": f"batch_req_{n}", "custom_id": f"r{n}", "error": None}
        | {"response": {"status_code": 200, "body": response(content=str(n))}}
        for n in range(30)
    ]
    got[0] |= {"response": None, "error": {"code": "batch_expired", "message": "Too late"}}
    got[1] |= {"response": {"status_code": 429, "body": {"error": ERROR}}}
    models = {"ft": {"kind": "recorded", "path": saved(tmp_path / "out.jsonl", got[::-1])}}
    probe = {"kind": "task_accuracy", "target": saved(tmp_path / "in.jsonl", sent)}
    report = harness.run(tmp_path, probe, models=models)
    assert [item.id for item in report.probes[0].items if not item.value] == ["r0", "r1"]
    assert "columns not used" not in " ".join(report.notes)


def test_the_responses_api_reads_as_a_chat(tmp_path):
    call = ResponseFunctionToolCall(type="function_call", call_id="c", name="f", arguments="{}")
    words = ResponseOutputMessage.model_validate(
        {"id": "m", "type": "message", "role": "assistant", "status": "incomplete"}
        | {"content": [{"type": "output_text", "text": "Ye", "annotations": []}]}
    )
    result = {"type": "function_call_output", "call_id": "c", "output": "ok"}
    sent = {"model": "m", "instructions": "Be brief", "tools": [{"type": "function", "name": "f"}]}
    thought = {"type": "reasoning", "id": "r", "summary": []}
    got = {"object": "response", "error": None, "status": "completed"}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    first, second = read(
        tmp_path,
        [
            {
                "request": sent | {"input": "Go"},
                "response": got | {"output": [thought, call.model_dump()]},
            },
            {
                "request": sent | {"input": [SHOT[0], call.model_dump(), result]},
                "response": got | cut | {"output": [words.model_dump()]},
            },
        ],
    )
    assert (first.output, first.stopped) == ('[{"name": "f", "arguments": {}}]', True)
    assert first.tools == [{"type": "function", "function": {"name": "f"}}]
    assert [turn.role for turn in second.conversation] == ["system", "user", "assistant", "tool"]
    assert (second.output, second.stopped) == ("Ye", False)


def test_a_damaged_response_is_refused_with_its_line(tmp_path):
    rows = [
        {"request": request(n), "response": {"object": "response", "output": n}} for n in (0, 1)
    ]
    with pytest.raises(sway.InputError, match=r"log\.jsonl:2: its request or response"):
        read(tmp_path, rows)


def test_columns_that_only_sound_like_a_log_are_left_alone(tmp_path):
    row = {"prompt": "Hi", "body": "Text", "custom_id": "a", "error": "none", "request": {"a": 1}}
    (item,) = read(tmp_path, [row | {"response": {"choices": ["a"], "error": "no"}}])
    assert (item.id, item.output, json.loads(item.completion)["error"]) == (None, None, "no")


@pytest.mark.parametrize("as_cell", [dict, json.dumps])
@pytest.mark.parametrize(
    "path", ["Result.Tries[1].text", "result.tries.1.text", "result.tries[-1].text"]
)
def test_a_path_names_a_value_within_a_column(tmp_path, as_cell, path):
    rows = [
        {"q.text": "Dotted", "q": as_cell({"text": "Nested"}), "response": as_cell({"a.b": n})}
        | {"result": as_cell({"Tries": [{"text": "no"}, {"text": "yes"}][: 2 * n]})}
        for n in (1, 0)
    ]
    columns = {"prompt": "q.text", "topic": "response.a.b", "output": path}
    found = [
        (i.prompt, i.topic, i.output, i.completion) for i in read(tmp_path, rows, columns=columns)
    ]
    assert found == [("Dotted", "1", "yes", None), ("Dotted", "0", None, None)]
    with pytest.raises(sway.InputError, match='no column "result.tries.7"'):
        read(tmp_path, rows, columns=columns | {"output": "result.tries.7"})


def test_a_path_into_a_log_leaves_the_rest_of_it_and_groups_a_sample(tmp_path):
    rows = [
        {"request": request(n) | {"user": n // 3}, "response": response("length", content="Ye")}
        for n in range(30)
    ]
    columns = {"group": "request.user", "output": "response.choices[0].message.content"}
    items = read(tmp_path, rows, columns=columns, sample=4)
    assert [(item.output, item.stopped, len(item.conversation)) for item in items] == 6 * [
        ("Ye", False, 3)
    ]
    assert len({item.group for item in items}) == 2
