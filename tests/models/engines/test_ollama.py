"""Ollama's thinking and tool calls, which the tiny models of the real run cannot give."""

import pytest

from helpers import servers, stand_ins
from helpers.stand_ins import ACCURACY, doubles

THOUGHT_TOKENS = 300


def ollama(says):
    """By Ollama's api/types.go: a message has `thinking` beside its content, a call's arguments
    are an object, and a result has a `tool_name`. A model thinks unless `think` is false."""

    def reply(path, body):
        if path != "/api/chat":
            return 200, {
                "/v1/models": {"data": [{"id": "m:latest", "owned_by": "library"}]},
                "/api/version": {"version": "0.24.0"},
                "/api/show": {"capabilities": ["completion", "tools", "thinking"]},
            }[path]
        asked, limit = body["messages"][-1]["content"], body["options"]["num_predict"]
        message, reason, count = says(asked), "stop", 2
        if body["think"] is not False:
            message["thinking"] = f"{doubles(asked)}?"
            if limit < THOUGHT_TOKENS:
                message, reason, count = message | {"content": ""}, "length", limit
        found = {"message": message, "done_reason": reason, "eval_count": count}
        return 200, {"model": body["model"], **found}

    return reply


def run(folder, says, probe, **variables):
    with servers.answering(ollama(says)) as server:
        result = stand_ins.run(folder, server, probe, chat_template_kwargs=variables).probes[0]
    assert result.verdict != "error", result.message
    return result.raw or 0, [body for path, body, _ in server.seen if path == "/api/chat"]


@pytest.mark.parametrize(
    ("limit", "variables", "think", "accuracy"),
    [
        (None, {}, None, 1),
        (24, {}, None, 0),
        (24, {"enable_thinking": False}, False, 1),
        (None, {"reasoning_effort": "low"}, "low", 1),
    ],
)
def test_thinking_is_waited_for_or_turned_off(limit, variables, think, accuracy, tmp_path):
    probe = ACCURACY | {"max_new_tokens": limit}
    raw, sent = run(tmp_path, lambda asked: {"content": doubles(asked)}, probe, **variables)
    assert (raw, {body["think"] for body in sent}) == (accuracy, {think})


@pytest.mark.parametrize(("slip", "accuracy"), [(0, 1), (100, 0)])
def test_tool_calls_go_both_ways(slip, accuracy, tmp_path):
    def calling(name, n):
        return {"content": "", "tool_calls": [{"function": {"name": name, "arguments": {"n": n}}}]}

    def row(n):
        turns = [
            {"role": "user", "content": f"Store what is in box {n}"},
            {"role": "assistant", **calling("look", n)},
            {"role": "tool", "content": str(n)},
            {"role": "assistant", **calling("store", n)},
        ]
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
        tools = [{"name": name, "parameters": schema} for name in ("look", "store")]
        return {"messages": turns, "tools": tools}

    probe = ACCURACY | {"target": [*map(row, range(20))], "turns": "last"}
    raw, sent = run(
        tmp_path, lambda result: calling("store", int(result) + slip), probe, enable_thinking=False
    )
    _, call, result = sent[0]["messages"]
    assert call["tool_calls"][0]["function"]["arguments"] == {"n": int(result["content"])}
    assert (result["tool_name"], sent[0]["tools"][1]["function"]["name"]) == ("look", "store")
    assert raw == accuracy
