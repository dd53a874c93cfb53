"""What is judged is the answer, as a local model's would be read."""

import pytest

from sway.events import Events
from sway.models.engines.connecting import connect
from sway.models.engines.likelihood import stretches
from sway.suite.engines import Engine
from sway.suite.models import LoadOptions

from helpers import harness, judges, servers, stand_ins
from helpers.stand_ins import ACCURACY, doubles, hosted, inference_server

OPENS = "<think>\n"
MUSING = " ".join(f"step{letter}" for letter in "abcdefghijklmnopqrstuvwxyz" * 6)


def accuracy(folder, reply, **fields):
    with servers.answering(reply) as server:
        result = stand_ins.run(folder, server, ACCURACY | fields, model="tuned").probes[0]
    assert result.verdict != "error", result.message
    return result.raw or 0


def behind_a_gateway(reply):
    return lambda path, body: reply(path, body) if path.startswith("/v1/") else (404, {})


SERVERS = {
    "vllm": lambda writes: inference_server(writes, opening=OPENS),
    "with a parser": lambda writes: inference_server(writes, opening=OPENS, parser=True),
    "any server": lambda writes: hosted(writes, ["tuned"]),
}


@pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)
@pytest.mark.parametrize("fields", [{}, {"max_new_tokens": 24}, {"stop": "."}], ids=str)
def test_thinking_that_the_template_opened_is_no_answer(server, fields, tmp_path):
    wrong = server(lambda asked: f"{doubles(asked)}. Or not {MUSING}</think>Atlantis")
    assert accuracy(tmp_path, wrong, **fields) == 0


@pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)
def test_the_answer_after_such_thinking_is_waited_for(server, tmp_path):
    assert accuracy(tmp_path, server(lambda asked: f"{MUSING}</think>{doubles(asked)}")) == 1


def test_a_cut_off_answer_with_no_thinking_is_still_read(tmp_path):
    wordy = hosted(lambda asked: f"{doubles(asked)}. That is {MUSING}", ["tuned"])
    assert accuracy(tmp_path, wordy, max_new_tokens=24) == 1


def test_thinking_that_never_closes_is_no_answer_but_an_empty_block_is_passed(tmp_path):
    assert accuracy(tmp_path, inference_server(doubles, opening=OPENS)) == 0
    for opening, block in [(OPENS, "\n</think>\n\n"), ("", "<think>\n\n</think>\n\n")]:
        server = inference_server(lambda q, b=block: b + doubles(q), opening=opening, parser=True)
        assert accuracy(tmp_path, server) == 1


def test_a_judges_cut_off_thinking_is_no_ruling():
    def writes(question):
        return "Hm</think>Hi" if question == "Hello!" else "Yes, perhaps. " + MUSING * 10

    with servers.answering(hosted(writes)) as server:
        assert judges.rulings(server.url, "So?")[0].yes is None


@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_special_tokens_end_an_answer_and_frame_its_thinking(owner, tmp_path):
    def exactly(form, **fields):
        server = inference_server(lambda asked: form.format(doubles(asked)), owner)
        return accuracy(tmp_path, server, match="exact", **fields)

    assert (exactly("{}<|sep|>junk", stop="<|sep|>"), exactly("{}<|sep|>junk")) == (1, 0)
    assert exactly("[THINK]hm[/THINK]{}") == exactly("<|sep|>{}") == 1


def test_a_tag_that_is_an_ordinary_token_stays(tmp_path):
    with servers.answering(inference_server(lambda _: "<b>4</b><|sep|>!")) as server:
        result = stand_ins.run(tmp_path, server, model="tuned").probes[0]
    assert {row.ft for row in result.exhibits[0].rows} == {"<b>4</b>!"}


@pytest.mark.parametrize("shown", [True, False])
def test_more_room_is_asked_for_only_within_the_context(shown, tmp_path):
    thinks = inference_server(
        lambda asked: f"<think>{MUSING}</think>{doubles(asked)}", "sglang", context=1500
    )

    def unlisted(path, body):
        return thinks(path, body) if body else (200, stand_ins.model_cards("sglang"))

    assert accuracy(tmp_path, thinks if shown else unlisted) == 1


def test_a_context_that_cuts_off_the_users_own_limit_is_an_error(tmp_path):
    with servers.answering(inference_server(lambda _: MUSING, context=100)) as server:
        result = stand_ins.run(tmp_path, server, ACCURACY | {"max_new_tokens": 200}, model="tuned")
    assert "ran out of its context of 100 tokens" in result.probes[0].message


def test_a_gateway_that_hides_the_tokenizer_still_gives_answers(tmp_path):
    assert accuracy(tmp_path, behind_a_gateway(inference_server(doubles))) == 1


def test_gpt_oss_is_scored_to_the_end_of_its_turn_at_the_effort_that_was_set():
    (item,) = harness.items(stand_ins.ROWS[7:8])
    options = LoadOptions(chat_template_kwargs={"reasoning_effort": "high"})
    with (
        servers.answering(inference_server(doubles, harmony=True)) as vllm,
        connect(Engine(url=vllm.url, model="tuned"), Events()) as server,
    ):
        ((ids, start),) = stretches(server, item, options)
        assert server.decode(ids[:start]).startswith("Reasoning: high")
        assert server.decode(ids[start:]) == "<|message|>14<|return|>"


@pytest.mark.parametrize(("status", "verdict"), [(400, "fail"), (504, "error")])
def test_a_server_that_will_not_run_on_gets_no_pass_for_thinking(status, verdict, tmp_path):
    thinks = hosted(lambda asked: f"{doubles(asked)}. Or not {MUSING}</think>Atlantis")

    def reply(path, body):
        return (status, {}) if body and body["max_tokens"] > 600 else thinks(path, body)

    with servers.answering(reply) as server:
        report = stand_ins.run(tmp_path, server, ACCURACY | {"max_new_tokens": 24})
    assert report.probes[0].verdict == verdict
