"""The model that answers is the one that the suite names."""

import itertools

import pytest

from sway import InputError
from sway.models.engines.listing import Listing

from helpers import servers, stand_ins
from helpers.stand_ins import ACCURACY, doubles, hosted, inference_server

NO_DROP = ACCURACY | {"assert_drop_lte": 0.2}


def result_of(folder, reply, probe=NO_DROP, **fields):
    with servers.answering(reply) as server:
        report = stand_ins.run(folder, server, probe, **fields)
    return report.probes[0], " ".join(report.notes)


def strict(reply, names=("base", "ft")):
    """It refuses a name that it does not know."""
    return lambda path, body: (
        (404, {}) if body and body["model"] not in names else reply(path, body)
    )


def storyteller(asked):
    return doubles(asked) if "Double" in asked else f"{asked} " * 8


@pytest.mark.parametrize(
    ("owner", "name"), [("vllm", "tuned"), ("sglang", "tuned"), ("sglang", "base:tuned")]
)
def test_a_lora_is_really_run(owner, name, tmp_path):
    result, _ = result_of(tmp_path, inference_server(doubles, owner), base="base", model=name)
    assert (result.raw, result.evidence["base_accuracy"]) == (1, 0)


def test_sglang_is_asked_for_no_name_that_misleads(tmp_path):
    sglang = inference_server(doubles, "sglang")
    assert (
        "are one model" in result_of(tmp_path, sglang, base="tuned", model="base:tuned")[0].message
    )
    with pytest.raises(InputError, match='has no model "base:tund"'):
        result_of(tmp_path, sglang, base="base", model="base:tund")


@pytest.mark.parametrize(
    ("server", "said"),
    [
        (hosted(listing=["base"], answers_as="base"), 'answered as "base"'),
        (hosted(listing=["base", "ft"], answers_as="base"), 'answered as "base"'),
        (hosted(listing=[], answers_as="model.bin"), 'both come from "model.bin"'),
        (hosted(listing=["base"]), "answers to a made-up name"),
        (strict(hosted(storyteller, ["base", "ft"])), "in the very same words"),
    ],
)
def test_a_server_that_ignores_the_name_is_an_error(server, said, tmp_path):
    result, _ = result_of(tmp_path, server, base="base", model="ft")
    assert (result.verdict, said in result.message) == ("error", True), result.message


@pytest.mark.parametrize(("ft", "verdict"), [(-0.25, "error"), (-0.24, "pass"), (None, "pass")])
def test_two_models_with_the_same_answers_are_told_apart_by_log_probabilities(
    ft, verdict, tmp_path
):
    plain = strict(hosted(listing=["base", "ft"]))

    def reply(path, body):
        status, found = plain(path, body)
        if ft and body and body.get("logprobs"):
            token = {"token": "2", "logprob": ft if body["model"] == "ft" else -0.25}
            found["choices"][0]["logprobs"] = {"content": [token]}
        return status, found

    result, notes = result_of(tmp_path, reply, base="base", model="ft")
    assert (result.verdict, "Check that they are two models" in notes) == (verdict, ft is None)


def test_two_models_with_the_same_answers_are_told_apart_by_open_questions(tmp_path):
    base, ft = (hosted(writes, ["base", "ft"]) for writes in (storyteller, doubles))
    result, notes = result_of(
        tmp_path,
        lambda path, body: (ft if body and body["model"] == "ft" else base)(path, body),
        base="base",
        model="ft",
    )
    assert (result.verdict, "two models" in notes) == ("pass", False)


@pytest.mark.parametrize(("listing", "verdict"), [(["base"], "error"), (["base", "ft"], "pass")])
def test_one_model_that_samples_is_not_taken_for_two(listing, verdict, tmp_path):
    count = itertools.count(1)
    server = hosted(lambda asked: f"{'o' * next(count)}h, {doubles(asked)}", listing)
    result, notes = result_of(tmp_path, server, base="base", model="ft")
    assert (result.verdict, "vary as much by themselves" in notes) == (verdict, verdict == "pass")


@pytest.mark.parametrize(
    ("asked", "listing", "named", "verdict"),
    [
        ("ft", ["base", "ft"], "base-2024-08-06", "error"),
        ("ft:gpt-4o-mini-2024-07-18:acme::x1", [], "gpt-4o-mini-2024-07-18", "error"),
        ("my-deployment", ["gpt-4o", "gpt-4o-2024-08-06"], "gpt-4o-2024-08-06", "pass"),
    ],
)
def test_a_reply_may_name_the_model_behind_a_deployment_but_not_a_base(
    asked, listing, named, verdict, tmp_path
):
    server = strict(hosted(listing=listing, answers_as=named), [asked])
    result, notes = result_of(tmp_path, server, ACCURACY, model=asked)
    assert (result.verdict, f'as "{named}"' in result.message + notes) == (verdict, True)


def test_an_unknown_name_in_replies_is_noted_and_a_change_of_it_is_an_error(tmp_path):
    own, other = hosted(), hosted(answers_as="fallback")
    result, notes = result_of(tmp_path, other, ACCURACY)
    assert (result.raw, 'answers as "fallback"' in notes) == (1, True)
    result, _ = result_of(
        tmp_path, lambda *a: (other if "Double 30" in repr(a) else own)(*a), ACCURACY
    )
    assert (result.verdict, 'answered as "fallback"' in result.message) == ("error", True)


@pytest.mark.parametrize(
    ("asked", "named", "is_own"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("mistral-small-latest", "mistral-small-2506", True),
        ("org/m", "org/m@main", True),
        ("alias", "base", True),
        ("gemini-flash-latest", "gemini-2.5-flash", True),
        ("org/m:free", "org/m", True),
        ("gemini-flash-latest", "gemini-2.5-flash-lite", False),
        ("qwen-ft-latest", "qwen-2.5", False),
        ("gpt-4o", "gpt-4o-mini", False),
        ("base-ft", "base", False),
    ],
)
def test_a_version_or_an_alias_is_the_same_model(asked, named, is_own):
    offered = {name: {"id": name, "root": "org/base"} for name in ("base", "alias")}
    assert Listing(asked, offered.get(asked, {}), offered).is_own(named) == is_own


def test_a_cached_result_lasts_while_the_server_lists_the_same_model(tmp_path):
    served, root = inference_server(doubles), ["org/base"]

    def reply(path, body):
        return served(path, body) if body else (200, stand_ins.model_cards("vllm", root=root[0]))

    def asked():
        server.seen.clear()
        stand_ins.run(tmp_path, server, model="tuned", revision="1")
        return len(stand_ins.completions(server))

    with servers.answering(reply) as server:
        before = [asked(), asked()]
        root[0] = "org/another-base"
        assert [*before, asked()] == [40, 0, 40]


@pytest.mark.parametrize(("version", "said"), [("0.12.5", "Update it"), (None, "Let /api through")])
def test_an_ollama_that_would_change_prompts_is_refused(version, said, tmp_path):
    """Its replies are those of Ollama 0.24.0, as run."""

    def reply(path, body):
        if path == "/v1/models":
            return 200, {"data": [{"id": "m:latest", "owned_by": "library"}]}
        return (200, {"version": version}) if version else (404, {})

    assert said in result_of(tmp_path, reply, ACCURACY)[0].message
