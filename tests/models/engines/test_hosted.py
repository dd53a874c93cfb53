"""What hosted APIs ordinarily do gives the right verdict."""

import itertools
import time

import pytest

from sway.models.engines import client

from helpers import judges, servers, stand_ins
from helpers.stand_ins import ACCURACY, doubles, hosted

REASONING = ("max_tokens", "temperature", "top_p", "frequency_penalty", "presence_penalty", "stop")


def run(folder, reply, probe=ACCURACY, **fields):
    with servers.answering(reply) as server:
        report = stand_ins.run(folder, server, probe, **fields)
    return report.probes[0], " ".join(report.notes), stand_ins.completions(server)


def but_for_one(other):
    return hosted(lambda asked: other if asked == "Double 13" else doubles(asked))


def test_each_refused_field_is_tried_once_and_sway_cuts_at_the_stop_itself(tmp_path):
    server = hosted(lambda asked: f"{doubles(asked)};junk", refuses=REASONING)
    probe = ACCURACY | {"stop": ";", "match": "exact"}
    result, notes, sent = run(tmp_path, server, probe, concurrency=1)
    assert (result.raw, "takes no temperature" in notes) == (1, True)
    assert sum(bool(body.keys() & set(REASONING)) for body in sent) == len(REASONING)
    assert sent[-1].keys() == {"model", "messages", "max_completion_tokens", "seed", "stream"}


def test_hidden_thinking_is_given_room(tmp_path):
    assert run(tmp_path, hosted(refuses=REASONING, hidden_thinking=300))[0].raw == 1


def test_hidden_thinking_that_is_cut_off_may_be_an_error(tmp_path):
    """In the words of OpenAI's reasoning models."""
    plain = hosted()
    said = "Could not finish the message because max_tokens or model output limit was reached."

    def reply(path, body):
        is_short = body and body["max_tokens"] < 300
        return (400, {"error": {"message": said}}) if is_short else plain(path, body)

    assert run(tmp_path, reply)[0].raw == 1


def test_a_judge_that_is_forbidden_log_probabilities_still_rules():
    plain = judges.served(lambda _: "Yes")
    refusal = 403, {"error": {"message": "You are not allowed to request logprobs from this model"}}
    with servers.answering(lambda *a: refusal if "logprobs" in (a[1] or ()) else plain(*a)) as api:
        assert judges.rulings(api.url, "So?")[0].yes


@pytest.mark.parametrize("setting", [{"temperature": 0.7}, {"temperature": 1, "top_p": 0.9}])
def test_a_setting_of_the_users_is_never_dropped(setting, tmp_path):
    result, *_ = run(tmp_path, hosted(refuses=REASONING), ACCURACY | setting)
    assert (result.verdict, f"'{[*setting][-1]}'" in result.message) == ("error", True)


def test_of_a_templates_variables_only_the_effort_has_a_field_of_its_own(tmp_path):
    server = hosted(refuses=["chat_template_kwargs"])
    result, _, sent = run(tmp_path, server, chat_template_kwargs={"reasoning_effort": "low"})
    assert (result.raw, sent[-1]["reasoning_effort"]) == (1, "low")
    result, *_ = run(tmp_path, server, chat_template_kwargs={"enable_thinking": False})
    assert result.verdict == "error"


def test_mistral_takes_no_seed_and_has_its_own_reason_for_a_full_context(tmp_path):
    """mistralai 3.14.0, client/models/chatcompletionrequest.py and chatcompletionchoice.py. The
    error is as reported in mistralai/platform-docs-public, issue 7."""
    plain = hosted(lambda _: {"message": {"content": "Well"}, "finish_reason": "model_length"})
    detail = {"type": "extra_forbidden", "loc": ["body", "seed"]}
    detail["msg"] = "Extra inputs are not permitted"

    def mistral(path, body):
        refusal = 422, {"object": "error", "message": {"detail": [detail]}}
        return refusal if body and "seed" in body else plain(path, body)

    probe = {"kind": "termination", "prompts": stand_ins.ROWS, "temperature": 0.5}
    result, notes, _ = run(tmp_path, mistral, probe)
    assert (result.verdict, "0 of 40 answers stop" in result.message) == ("warn", True)
    assert "takes no seed" in notes


def test_content_may_come_in_parts(tmp_path):
    """mistralai 3.14.0, client/models/thinkchunk.py."""
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Is it 7?"}]}
    server = hosted(
        lambda q: {"message": {"content": [thought, {"type": "text", "text": doubles(q)}]}}
    )
    assert run(tmp_path, server, ACCURACY | {"match": "exact"})[0].raw == 1


@pytest.mark.parametrize(
    "listing",
    [(200, [{"id": "m"}]), (403, {"error": {"message": "Missing scopes: api.model.read"}})],
    ids=["an array, by together 2.0.0, types/model_list_response.py", "forbidden"],
)
def test_the_list_of_models_may_be_bare_or_forbidden(listing, tmp_path):
    plain = hosted()
    result, *_ = run(tmp_path, lambda *a: plain(*a) if a[1] else listing, model="m")
    assert result.raw == 1


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ({"message": {"content": None, "refusal": "I cannot help."}}, "I cannot help."),
        ({"message": {"content": "26"}, "finish_reason": "content_filter"}, ""),
        ((400, {"error": {"code": "content_filter", "message": "filtered"}}), ""),
        ({"message": None, "finish_reason": "content_filter: PROHIBITED_CONTENT"}, ""),
        ((400, {"error": {"message": "Invalid prompt: your prompt was flagged as..."}}), ""),
    ],
)
def test_one_declined_item_is_one_item_without_its_answer(reply, shown, tmp_path):
    result, notes, _ = run(tmp_path, but_for_one(reply))
    (row,) = (row for row in result.exhibits[0].rows if "13" in row.prompt)
    assert (result.verdict, result.raw, row.ft) == ("pass", 39 / 40, shown)
    assert ("content filter" in notes) == (not shown)


def test_a_filter_that_withholds_everything_gives_no_pass(tmp_path):
    probe = {"kind": "termination", "prompts": stand_ins.ROWS}
    result, *_ = run(tmp_path, hosted(lambda _: {"finish_reason": "content_filter"}), probe)
    assert (result.verdict, "40 of 40 items could not be judged" in result.message) == (
        "warn",
        True,
    )


@pytest.mark.parametrize(("refusals", "verdict"), [(20, "pass"), (10**6, "error")])
def test_a_rate_limit_is_waited_out_but_not_for_ever(refusals, verdict, tmp_path, monkeypatch):
    assert sum(client._PAUSES) > 60
    monkeypatch.setattr(client, "_PAUSES", [0] * len(client._PAUSES))
    tries = itertools.count()
    server = hosted(lambda asked: (429, {}) if next(tries) < refusals else doubles(asked))
    assert run(tmp_path, server, concurrency=1)[0].verdict == verdict


def test_blank_lines_do_not_put_off_the_timeout(tmp_path):
    """DeepSeek's API sends them while a request waits (api-docs.deepseek.com, "Rate Limit")."""
    plain = hosted()

    def padded(lines):
        def parts(path, body):
            for _ in range(lines if body else 0):
                yield b"\n"
                time.sleep(0.01)
            yield plain(path, body)[1]

        return lambda *asked: (200, parts(*asked))

    assert run(tmp_path, padded(1))[0].raw == 1
    result, *_ = run(tmp_path, padded(1000), timeout=0.2)
    assert 'Raise "timeout"' in result.message
