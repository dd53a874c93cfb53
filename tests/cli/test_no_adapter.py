"""`check` and `init` on recorded answers and on servers."""

import json
from pathlib import Path

import pytest

import sway
from sway.cli.abilities import Abilities, LeftOut
from sway.presets import Entry

from helpers import servers
from helpers.harness import cli

ITEMS = [{"prompt": f"What is twice {n}?", "completion": f"{2 * n}"} for n in range(60)]


def save(name, rows):
    Path(name).write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("items.jsonl", ITEMS)
    save("right.jsonl", [row | {"output": row["completion"]} for row in ITEMS])
    save("wrong.jsonl", [row | {"output": "1"} for row in ITEMS])
    save("both.jsonl", [row | {"output": row["completion"], "base_output": "1"} for row in ITEMS])


def doubler(path, body):
    if path == "/v1/models":
        return 200, {"data": [{"id": name, "owned_by": "library"} for name in ("base", "tuned")]}
    if not path.endswith("/completions"):
        return 404, {}
    last = (body.get("prompt") or body["messages"][-1]["content"]).split()[-1].strip("?")
    words = str(2 * int(last)) if last.isdigit() and body["model"] == "tuned" else "1"
    choice = {"text": words, "message": {"content": words}, "finish_reason": "stop"}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}


def checked(*given):
    """The report of `check`, which the suite that `init` writes must repeat."""
    done = cli("check", *given, "--json", "r.json")
    assert done.exit_code == 0, done.output
    written = cli("init", *given, "--out", "a/suite.yaml")
    assert written.exit_code == 0, written.output
    report, again = sway.Report.load("r.json"), sway.run("a/suite.yaml")
    first, second = (
        {p.name: (p.verdict, p.raw) for p in r.probes if p.category} for r in (report, again)
    )
    assert first == second
    return report, " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("given", "accuracy", "of_base"),
    [
        ("--data right.jsonl", 1, None),
        ("--data wrong.jsonl", 0, None),
        ("--data both.jsonl", 1, 0),
        ("--data right.jsonl --base wrong.jsonl", 1, 0),
        ("wrong.jsonl --data items.jsonl --base right.jsonl", 0, 1),
    ],
)
def test_recorded_answers_are_checked(given, accuracy, of_base):
    report, said = checked(*given.split())
    result = report["accurate"]
    assert (result.raw, result.evidence["base_accuracy"]) == (accuracy, of_base)
    assert (result.verdict, report["stops"].verdict) == ("pass" if accuracy else "fail", "pass")
    assert ("Does it get most answers right?" in said) == (of_base is None)
    left_out = " ".join(note for note in report.notes if note.startswith("Left out"))
    assert all(kind in left_out for kind in ("spillover", "target_lift", "forgetting"))
    assert "ignores" not in said


def test_a_server_is_checked_beside_a_server_a_file_or_nothing():
    with servers.answering(doubler) as server:
        tuned, base = (f"{{url: {server.url}, model: {name}}}" for name in ("tuned", "base"))
        for given, has_base, asks_more in [
            ([tuned, "--data", "items.jsonl", "--base", base], True, True),
            ([tuned, "--data", "items.jsonl", "--base", "wrong.jsonl"], True, False),
            (["--data", "right.jsonl", "--base", base], True, False),
            ([tuned, "--data", "items.jsonl"], False, False),
        ]:
            Path("a/suite.yaml").unlink(missing_ok=True)
            report, _ = checked(*given)
            kinds = {result.kind for result in report.probes}
            assert (report["accurate"].raw, "spillover" in kinds) == (1, asks_more)
            assert report["accurate"].evidence["base_accuracy"] == (0 if has_base else None)
            assert not kinds & {"target_lift", "forgetting"}


def test_answers_with_no_right_ones_are_never_taken_for_those():
    save("log.jsonl", [{"prompt": row["prompt"], "output": row["completion"]} for row in ITEMS])
    report, said = checked("--data", "log.jsonl", "--base", "wrong.jsonl")
    kinds = {result.kind for result in report.probes}
    assert ("termination" in kinds, "task_accuracy" in kinds) == (True, False)
    assert "cannot tell whether anything was learned" in said


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("", "nothing to judge"),
        ("--data items.jsonl", 'no item has an "output"'),
        ("other.jsonl --data items.jsonl", "no probe can run"),
        ("--data right.jsonl --base other.jsonl", "no probe can run"),
        ("right.jsonl --data items.jsonl --dtype fp32", '"dtype" does nothing'),
    ],
)
def test_check_refuses_what_it_cannot_judge(given, said):
    save("other.jsonl", [{"prompt": "Something else", "output": "1"}])
    done = cli("check", *given.split())
    assert (done.exit_code, said in done.stderr) == (2, True), done.output


def test_a_fault_in_the_items_is_an_error_and_no_reason_to_leave_a_probe_out():
    call = {"role": "assistant", "tool_calls": [{"name": "gone", "arguments": {}}]}
    row = {"prompt": "Go", "completion": [call], "tools": [{"name": "f"}], "output": "No"}
    save("calls.jsonl", [row, row | {"prompt": "Now"}])
    done = cli("check", "--data", "calls.jsonl")
    assert (done.exit_code, "not among the item's tools" in done.stderr) == (2, True)


def test_a_probe_that_must_ask_the_model_is_kept_only_where_it_can():
    entry = Entry("steady", "robustness", {"target": "right.jsonl"})
    for models in ({}, {"ft": {"kind": "recorded", "path": "right.jsonl"}}):
        with pytest.raises(LeftOut, match="recorded answers"):
            Abilities("test", models, None, (), None).probe(entry)
    with servers.answering(doubler) as server:
        models = {"ft": {"kind": "openai", "url": server.url, "model": "tuned"}}
        assert Abilities("test", models, None, (), None).probe(entry).needs == "fine_tune"


def test_no_server_is_asked_before_its_host_is_allowed(monkeypatch):
    monkeypatch.setattr("sway.suite.engines.Engine.remote_host", "elsewhere")
    with servers.answering(doubler) as server:
        base = f"{{url: {server.url}, model: base}}"
        for command in ("check", "init"):
            done = cli(command, server.url, "--base", base, "--data", "items.jsonl")
            assert (done.exit_code, "--allow-host" in done.stderr) == (2, True)
    assert not server.seen
