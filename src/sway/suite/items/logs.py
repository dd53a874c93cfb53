"""What OpenAI's API, and the servers that follow it, were sent and sent back: logs and batches."""

import json
from collections.abc import Callable
from typing import Any

from sway.suite.items.turns import Turn, is_chat, normal_turn
from sway.suite.items.values import unpack

Record = dict[str, Any]

_REQUESTS = ("request", "body")


def unwrap(record: Record, note: Callable[[str], None]) -> bool:
    """A request becomes `prompt` and `tools`, and its response `output` and `finish_reason`, unless
    the record has those. Returns whether the request failed."""
    try:
        return _unwrap(record, note)
    except (AttributeError, KeyError, TypeError):
        raise ValueError(
            "its request or response is not laid out as OpenAI's API has them. Correct it, or "
            "save its parts as columns of their own."
        ) from None


def _unwrap(record: Record, note: Callable[[str], None]) -> bool:
    sent = next((name for name in _REQUESTS if is_request(record.get(name))), None)
    got_an_error = bool(record.get("error")) and "response" not in record
    if "custom_id" in record and (sent or got_an_error or is_response(record.get("response"))):
        record["id"] = record.pop("custom_id")  # a batch's output also has an id of its own
        for name in ("method", "url"):
            record.pop(name, None)
    elif not sent:
        got_an_error = False
    if sent:
        _read_request(_body(record.pop(sent)), record)
    if is_response(record.get("response")):
        response = _body(record.pop("response"))
    elif is_response({name: record.get(name) for name in ("object", "choices", "output")}):
        names = ("choices", "output", "status", "incomplete_details", "error")
        response = {name: record.pop(name, None) for name in names}
    elif got_an_error:
        response = {}
    else:
        return False
    chat = unpack(record.get("messages"))
    if is_chat(chat) and chat[-1].get("role") != "assistant":
        record.setdefault("prompt", record.pop("messages"))
    error = record.pop("error", None)
    if failure := response.get("error") or (error if not response else None):
        said = failure.get("message") if isinstance(failure, dict) else failure
        record["output"] = f"Error: {said or json.dumps(failure)}"
        return True
    for name, value in _read_response(response, note).items():
        if value is not None:
            record.setdefault(name, value)
    return False


def _body(value: Any) -> Record:
    """A batch, and many a proxy, keeps the body beside the status or the address."""
    outer = unpack(value, "{")
    if not isinstance(outer, dict):
        return {}
    inner = unpack(outer.get("body"), "{")
    return inner if isinstance(inner, dict) else outer


def is_request(value: Any) -> bool:
    body = _body(value)
    asks = body.get("prompt") or body.get("input")
    return is_chat(body.get("messages")) or bool(asks and "model" in body)


def is_response(value: Any) -> bool:
    """A question's options may be called `choices` too, and a right answer may be any JSON."""
    body = _body(value)
    if is_chat(body.get("choices")):
        return bool(body["choices"][0].keys() & {"message", "finish_reason"})
    error = body.get("error")
    failed = isinstance(error, dict) and {"message", "type", "code"} <= error.keys()
    has_status = bool(body.get("error")) and "status_code" in unpack(value, "{")
    return body.get("object") == "response" or failed or has_status


def _read_request(body: Record, record: Record) -> None:
    """Its assistant turns were sent, so they are part of the prompt, and no answers."""
    prompt = body.get("messages") or body.get("input") or body["prompt"]
    if "input" in body:
        prompt = as_messages(prompt) if is_chat(prompt) else [{"role": "user", "content": prompt}]
        if body.get("instructions"):
            prompt.insert(0, {"role": "system", "content": body["instructions"]})
    if not record.keys() & {"prompt", "messages"}:
        record["prompt"] = prompt
    tools = body.get("tools") or [{"type": "function"} | f for f in body.get("functions") or ()]
    if tools:
        record.setdefault("tools", list(map(_wrapped, tools)))
    if body.get("chat_template_kwargs"):
        record.setdefault("chat_template_kwargs", body["chat_template_kwargs"])


def _wrapped(tool: Any) -> Any:
    """The Responses API puts a function's name and parameters beside its type."""
    if not isinstance(tool, dict) or tool.get("type") != "function" or "function" in tool:
        return tool
    return {"type": "function", "function": {k: v for k, v in tool.items() if k != "type"}}


def _read_response(body: Record, note: Callable[[str], None]) -> Record:
    if not (choices := body.get("choices")):
        parts = [one for one in as_messages(body.get("output") or []) if one["role"] == "assistant"]
        message = {
            "role": "assistant",
            "content": "".join(part.get("content", "") for part in parts),
            "tool_calls": [call for part in parts for call in part.get("tool_calls", ())],
        }
        reason = (body.get("incomplete_details") or {}).get("reason") or body.get("status")
        return {"output": _reply(message), "finish_reason": reason}
    if len(choices) > 1:
        note("where a response has several choices, only the first is read")
    first = choices[0]
    said = _reply(first["message"]) if isinstance(first.get("message"), dict) else first.get("text")
    return {"output": said or "", "finish_reason": first.get("finish_reason")}


def _reply(message: Turn) -> Turn | str:
    """Its words, or with calls the message itself."""
    words = message.get("content") or message.get("refusal") or ""
    calls = {name: message[name] for name in ("tool_calls", "function_call") if message.get(name)}
    if not calls and isinstance(words, str):
        return str(words)
    return with_bad_calls_as_text({"role": "assistant", "content": words, **calls})


def with_bad_calls_as_text(message: Turn) -> Turn:
    """A call that a model wrote wrongly is a wrong answer, and no fault of the file."""
    calls = {name: message[name] for name in ("tool_calls", "function_call") if message.get(name)}
    try:
        normal_turn({"role": "assistant", "content": "", **calls})
    except ValueError:
        written = json.dumps(calls, ensure_ascii=False, default=str)
        return {"role": "assistant", "content": f"<tool_call>{written}</tool_call>"}
    return message


def as_messages(items: list[Turn]) -> list[Turn]:
    """The Responses API's items as a chat. Reasoning, and the tools that it runs itself, are left
    out. Messages in another form stay as they are."""
    chat: list[Turn] = []
    for item in items:
        kind = item.get("type")
        if kind == "function_call":
            function = {name: item.get(name) for name in ("name", "arguments")}
            call = {"id": item.get("call_id"), "type": "function", "function": function}
            if not chat or chat[-1].get("role") != "assistant":
                chat.append({"role": "assistant"})
            chat[-1] = chat[-1] | {"tool_calls": [*chat[-1].get("tool_calls", ()), call]}
        elif kind == "function_call_output":
            result = item.get("output", "")
            chat.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": result})
        elif kind == "message":
            chat.append({"role": item.get("role"), "content": _words(item.get("content"))})
        elif kind is None or "role" in item:
            chat.append(item)
    return chat


def _words(content: Any) -> Any:
    """Other parts are left for the reading of a chat to refuse."""
    if not isinstance(content, list):
        return content
    words = [isinstance(part, dict) and part.get("text", part.get("refusal")) for part in content]
    return "".join(map(str, words)) if all(isinstance(one, str) for one in words) else content
