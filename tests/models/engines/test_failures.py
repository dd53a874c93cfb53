"""A server that fails gives an error and never a score."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sway
from sway import InputError
from sway.runner.plan import check_hosts, plan

from helpers import chats, chatty, harness, servers

ROWS = [{"messages": chatty.chat(f"Number {n}?", f"{n % 7}")} for n in range(70)]
ACCURACY = {"kind": "task_accuracy", "target": ROWS, "max_new_tokens": 8}


def completion(text, finish="stop", tokens=2, **message):
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    return 200, {"choices": [choice], "usage": {"completion_tokens": tokens}}


def sound(path, body):
    if body is None:
        return 200, {"data": [{"id": "m"}]}
    asked = body["messages"][0]["content"]
    return completion("Hi" if asked == "Hello!" else str(int(asked[7:-1]) % 7))


def run(folder, server, probe=ACCURACY, **fields):
    return harness.run(
        folder, probe, models={"ft": {"kind": "openai", "url": server.url, **fields}}
    )


def asked(server):
    return [body for path, body, _ in server.seen if body]


FAULTS = {
    "hangs up": (None, "cannot be reached"),
    "server error": ((500, {"error": {"message": "out of memory"}}), "out of memory"),
    "out of credit": ((429, {"error": {"code": "insufficient_quota"}}), "429"),
    "an error under 200": ((200, {"error": {"message": "no upstream"}}), "no upstream"),
    "no choices": ((200, {"choices": []}), "empty or lacks a part"),
    "empty object": ((200, {}), "empty or lacks a part"),
    "no body": ((200, b""), "other than JSON"),
    "half a body": ((200, b'{"choices": [{"mess'), "other than JSON"),
    "a web page": ((200, b"<html>", {"Content-Type": "text/html"}), "other than JSON"),
    "empty text": (completion("", tokens=0), "empty reply"),
    "null text": (completion(None, tokens=5), "empty reply"),
    "cut short": (completion("1", "length", 3), "at 3 of the 8 tokens"),
    "text missing": (completion("1", tokens=8), "a part of the answer is missing"),
    "aborted": (completion("1", "abort"), "broke off"),
    "refused": ((400, {"error": {"message": "too long"}}), "too long"),
    "redirected": ((307, {}, {"Location": "/v1/elsewhere"}), "does not follow"),
}


@pytest.mark.parametrize(("fault", "said"), FAULTS.values(), ids=FAULTS)
def test_one_bad_reply_is_an_error(fault, said, tmp_path):
    def reply(path, body):
        return fault if body and "Number 40?" in json.dumps(body) else sound(path, body)

    with servers.answering(reply) as server:
        result = run(tmp_path, server).probes[0]
    assert (result.verdict, result.raw, said in result.message) == ("error", None, True), (
        result.message
    )
    assert sum("Number 40?" in json.dumps(body) for body in asked(server)) <= 3
    assert "/v1/elsewhere" not in [path for path, *_ in server.seen]


def test_a_passing_failure_is_retried_and_a_slow_server_times_out(tmp_path):
    failures = [(503, {})] * 2
    with servers.answering(lambda *a: failures.pop() if a[1] and failures else sound(*a)) as server:
        assert run(tmp_path, server, concurrency=1).probes[0].raw == 1
    with servers.answering(lambda *a: time.sleep(0.5 * bool(a[1])) or sound(*a)) as server:
        assert 'Raise "timeout"' in run(tmp_path, server, timeout=0.2).probes[0].message


def test_a_server_that_is_down_is_an_error_with_a_report(tmp_path):
    ft = {"kind": "openai", "url": f"http://127.0.0.1:{servers.free_port()}/v1"}
    suite = harness.write_suite(tmp_path, ACCURACY, models={"ft": ft})
    assert harness.cli("run", suite, "--json", tmp_path / "r.json").exit_code == 3
    assert "cannot be reached" in sway.Report.load(tmp_path / "r.json").probes[0].message


def test_only_a_named_revision_is_resumed_and_reused(tmp_path):
    dead = [True]

    def reply(path, body):
        return (500, {}) if dead and "Number 66?" in json.dumps(body) else sound(path, body)

    def requests(**fields):
        server.seen.clear()
        assert run(tmp_path, server, **fields).probes[0].raw == 1
        return len(asked(server))

    with servers.answering(reply) as server:
        assert run(tmp_path, server, revision="v1").verdict == "error"
        dead.clear()
        time.sleep(0.1)
        counts = [requests(revision="v1"), requests(revision="v1"), requests(revision="v2")]
        assert [*counts, requests(), requests()] == [6, 0, 70, 70, 70]


def test_every_sampling_field_is_sent_and_each_item_has_its_seed(tmp_path):
    with servers.answering(sound) as server:
        run(tmp_path, server, ACCURACY | {"temperature": 0.7, "stop": "END"})
    fields = {"temperature": 0.7, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    answers = [body for body in asked(server) if body["max_tokens"] == 8]
    assert all(body.items() >= (fields | {"stop": ["END"]}).items() for body in answers)
    assert len({body["seed"] for body in answers}) == len(ROWS)


def test_thinking_and_tool_calls_are_read_and_earlier_calls_are_sent_as_the_api_wants(tmp_path):
    turns = [
        chats.user("Tide?"),
        chats.calling("Oban"),
        chats.tool("High"),
        chats.user("And Hull?"),
    ]
    rows = [{"messages": [*turns, chats.calling("Hull")], "tools": chats.TOOLS}]

    def reply(path, body):
        if body is None:
            return sound(path, body)
        call = chats.call("Hull" if len(body["messages"]) > 1 else "Oban")["function"]
        calls = [{"function": call | {"arguments": json.dumps(call["arguments"])}}]
        return completion(None, "tool_calls", tool_calls=calls, reasoning="That port, then.")

    with servers.answering(reply) as server:
        result = run(tmp_path, server, {"kind": "task_accuracy", "target": rows}).probes[0]
    _, calling, tool, _ = max((body["messages"] for body in asked(server)), key=len)
    assert (result.raw, result.evidence["match"]) == (1, "tool_call")
    assert tool["tool_call_id"] == calling["tool_calls"][0]["id"]
    assert isinstance(calling["tool_calls"][0]["function"]["arguments"], str)


@pytest.mark.parametrize("as_export", [False, True])
def test_another_host_needs_the_users_word(as_export, noise, tmp_path):
    """Nothing here is sent anywhere: the check comes first, and is called alone."""
    for host, local in [
        ("GPU.invalid", False),
        ("localhost.invalid", False),
        ("[::1]", True),
        ("127.0.0.2", True),
    ]:
        url = f"http://{host}:8000/v1"
        if as_export:
            path = harness.write_suite(
                tmp_path, {"kind": "export_parity", "export": url}, adapter=noise
            )
        else:
            path = harness.write_suite(
                tmp_path, ACCURACY, models={"ft": {"kind": "openai", "url": url}}
            )
        suite = sway.load_suite(path)
        check_hosts(suite, plan(suite), [] if local else [host])
        if not local:
            with pytest.raises(InputError, match=f"--allow-host {host.lower()}"):
                check_hosts(suite, plan(suite), ["other.invalid"])


def test_every_way_in_checks_the_host(tmp_path, monkeypatch):
    monkeypatch.setattr("sway.suite.engines.Engine.remote_host", "elsewhere")
    with servers.answering(sound) as server:
        suite = harness.write_suite(
            tmp_path, ACCURACY, models={"ft": {"kind": "openai", "url": server.url}}
        )
        with pytest.raises(InputError, match="--allow-host elsewhere"):
            sway.run(suite)
        assert (harness.cli("gate", suite).exit_code, server.seen) == (2, [])
        monkeypatch.setenv("NO_PROXY", "*")
        assert harness.cli("gate", suite, "--allow-host", "elsewhere").exit_code == 0
        assert sway.run(suite, allow_hosts=["elsewhere"]).verdict == "pass"


def test_a_missing_llama_server_says_how_to_install_it(shipped, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="conda install"):
        harness.run(tmp_path, ACCURACY, models={"ft": {"kind": "gguf", "path": shipped.gguf}})


def running(model):
    listed = subprocess.run(
        ["ps", "-eww", "-o", "args"], capture_output=True, text=True, check=True
    )
    return [line for line in listed.stdout.splitlines() if f"--model {model}" in line]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.llama
@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_llama_server_ends_with_sway(ending, shipped, tmp_path):
    os.link(shipped.gguf, model := tmp_path / "own.gguf")
    rows = [{"messages": chatty.chat(f"{n}?", "1")} for n in range(20_000 if ending else 10)]
    (data := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    probe = {"kind": "termination", "prompts": data}
    suite = harness.write_suite(tmp_path, probe, models={"ft": {"kind": "gguf", "path": model}})
    if ending is None:
        assert (sway.run(suite).probes[0].raw, running(model)) == (0, [])
        return
    with subprocess.Popen(
        [Path(sys.executable).with_name("python"), "-m", "sway", "run", suite]
    ) as run:
        until(lambda: len(running(model)) == 2)
        run.send_signal(ending)
    assert run.returncode in (128 + ending, -signal.SIGKILL)
    until(lambda: not running(model))


@pytest.mark.llama
def test_a_file_that_llama_cpp_cannot_load_is_refused_in_its_words(shipped, tmp_path):
    damaged = shipped.gguf.read_bytes().replace(b"blk.1.attn_q.", b"blk.1.attn_x.")
    (model := tmp_path / "a.gguf").write_bytes(damaged)
    result = harness.run(tmp_path, ACCURACY, models={"ft": {"kind": "gguf", "path": model}}).probes[
        0
    ]
    assert (result.verdict, result.bad_input, "attn_q" in result.message) == ("error", True, True)
