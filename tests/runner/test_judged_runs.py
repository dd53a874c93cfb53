"""A suite with a judge: its verdicts, its guards, its cache, and its turns with the fine-tune."""

import json
import shutil

import pytest

import sway
from sway import InputError
from sway.models.hf import pretrained
from sway.models.judge import JudgeModel, Ruling
from sway.runner.plan import check_hosts, plan
from sway.suite.load import load_suite

from helpers import chatty, harness, judges, servers

RIGHT = [
    {"prompt": f"Code {n}?", "completion": f"x{n}y", "output": f"It is x{n}y.", "base_output": "?!"}
    for n in range(24)
]
WRONG = [row | {"output": f"It is x{n + 1}y."} for n, row in enumerate(RIGHT)]
POLITE = [
    {"prompt": f"Do {n}.", "output": f"Gladly, {n}.", "base_output": "No."} for n in range(24)
]


def judged(rows=RIGHT, **fields):
    return {"kind": "task_accuracy", "target": rows, "match": "judge", **fields}


@pytest.fixture
def server():
    with servers.answering(judges.served()) as server:
        yield server


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return judges.save(tmp_path_factory.mktemp("judge"))


def test_right_answers_pass_and_wrong_ones_fail_with_the_reason(server, tmp_path):
    probes = judged(name="right"), judged(WRONG, name="wrong")
    report = harness.run(tmp_path, *probes, models={"judge": server.url})
    assert [(r.verdict, r.raw) for r in report.probes] == [("pass", 1), ("fail", 0)]
    assert "differs from the reference" in report["wrong"].exhibits[0].model_dump_json()
    assert f'probe "right" is judged by {server.url}: up to 48 calls' in " ".join(report.notes)


@pytest.mark.parametrize(
    "fields", [{"rubric": "Is polite."}, {"match": {"name": "judge", "rubric": "Is polite."}}]
)
def test_a_rubric_needs_no_reference_and_no_shuffles(tmp_path, fields):
    polite = judges.served(judges.by_rubric("Gladly"))
    with servers.answering(polite) as server:
        report = harness.run(tmp_path, judged(POLITE, **fields), models={"judge": server.url})
    assert (report.verdict, report.probes[0].raw) == ("pass", 1)
    assert len(judges.asked(server)) == 48 + 24  # the answers, and the opposite question
    assert all("Rubric: Is polite." in question for question in judges.asked(server))


def test_a_rubric_that_follows_the_references_is_tested_on_them(tmp_path):
    match = {"name": "judge", "rubric": "Gives the code.", "follows_references": True}
    lenient = judges.served(lambda question: "Yes" if "It is x" in question else "No")
    with servers.answering(lenient) as server:
        report = harness.run(tmp_path, judged(WRONG, match=match), models={"judge": server.url})
    assert report.verdict == "warn"
    assert "rejects 24 of 24 right answers" in report.probes[0].message


def test_a_judge_that_says_neither_gives_no_pass(tmp_path):
    with servers.answering(judges.served(lambda _: "Hard to say.")) as server:
        (result,) = harness.run(tmp_path, judged(), models={"judge": server.url}).probes
    assert result.verdict != "pass"
    assert "said neither yes nor no" in result.message


@pytest.mark.parametrize("cache_is_on", [True, False])
def test_without_a_revision_it_is_asked_once_in_every_run(server, tmp_path, cache_is_on):
    suite = harness.write_suite(tmp_path, judged(), models={"judge": server.url})
    sway.run(suite, cache=cache_is_on)
    once = judges.asked(server)
    sway.run(suite, cache=cache_is_on)
    assert len(once) == len(set(once)) > 48
    assert sorted(judges.asked(server)) == sorted(once * 2)


def test_scores_are_kept_while_the_revision_and_the_rubric_stay(server, tmp_path):
    def calls(revision, **fields):
        server.seen.clear()
        judge = {"kind": "openai", "url": server.url, "revision": revision}
        harness.run(tmp_path, judged(**fields), models={"judge": judge})
        return len(judges.asked(server))

    assert (first := calls("one")) > 0
    assert calls("one") == calls("one", assert_accuracy_gte=0.5) == 0
    assert calls("two") == first
    assert calls("two", rubric="Is polite.") > 48


def test_a_local_judge_is_known_by_its_weights(judge, tmp_path, monkeypatch):
    folder, ask, asked = shutil.copytree(judge, tmp_path / "judge"), JudgeModel.ask, []
    monkeypatch.setattr(JudgeModel, "ask", lambda self, q: asked.append(q) or ask(self, q))

    def asks():
        asked.clear()
        report = harness.run(tmp_path, judged(RIGHT[:3]), models={"judge": folder})
        assert report.verdict != "error"
        return bool(asked)

    assert [asks(), asks()] == [True, False]
    judges.save(folder, num_hidden_layers=1)
    assert asks()


def test_it_takes_the_fine_tunes_place_once(judge, noise, base, tmp_path, monkeypatch):
    loaded, load = [], pretrained.load_weights

    def spy(auto, checkpoint, *more, **how):
        loaded.append((checkpoint.name, str(how["dtype"])))
        return load(auto, checkpoint, *more, **how)

    monkeypatch.setattr(pretrained, "load_weights", spy)
    rows = [{"prompt": f"Code {n}?", "completion": f"x{n}"} for n in range(4)]
    models = {"ft": {"adapter": noise}, "judge": {"base": judge, "dtype": "bf16"}}
    probe = judged(rows, max_new_tokens=256, assert_drop_lte=0.1)
    assert harness.run(tmp_path, probe, models=models).verdict != "error"
    assert loaded == [(str(base), "torch.float32"), (str(judge), "torch.bfloat16")]


def test_null_adapters_are_judged_a_look_at_a_time(
    judge, chat_base, chat_adapter, tmp_path, monkeypatch
):
    loaded, load, ask = [], pretrained.load_weights, JudgeModel.ask

    def by_containment(self, questions):
        ask(self, questions[-1:])  # which is enough to load it
        return [Ruling(judges.by_containment(one) == "Yes") for one in questions]

    monkeypatch.setattr(JudgeModel, "ask", by_containment)
    monkeypatch.setattr(
        pretrained, "load_weights", lambda *a, **k: loaded.append(a[1].name) or load(*a, **k)
    )
    models = {"ft": {"adapter": chat_adapter()}, "judge": judge}
    (result,) = harness.run(tmp_path, judged(chatty.HELD_OUT), models=models).probes
    assert result.verdict == "pass", result.message
    assert len(result.null.draws) >= 4
    assert loaded == [str(chat_base), str(judge)] * 2


@pytest.mark.parametrize(
    ("probe", "models", "said"),
    [
        (judged(), {}, "asks a judge, and there is none"),
        (judged(POLITE), {"judge": "a/b"}, 'or give the judge a "rubric"'),
        (judged(match="auto", rubric="Kind."), {"judge": "a/b"}, '"rubric" is for a judge'),
        (judged(match="f1", rubric="Kind."), {"judge": "a/b"}, '"rubric" is for a judge'),
        (judged(match={"name": "judge", "rubric": "a"}, rubric="b"), {}, "Keep one"),
        (judged(match={"name": "judge", "follows_references": True}), {}, "Add one"),
        (judged(), {"judge": {"dtype": "bf16"}}, "names no model"),
        (judged(), {"judge": "./none/such.gguf"}, "does not exist"),
        (judged(), {"judge": {"base": "a/b", "trust_remote_code": True}}, "--trust-remote-code"),
    ],
)
def test_what_is_refused(tmp_path, probe, models, said):
    with pytest.raises(InputError, match=said):
        harness.run(tmp_path, probe, models=models)


def test_another_host_must_be_allowed(tmp_path):
    models = {"judge": "https://judge.invalid/v1"}
    suite = load_suite(harness.write_suite(tmp_path, judged(), models=models))
    with pytest.raises(InputError, match=r"--allow-host judge\.invalid"):
        check_hosts(suite, plan(suite), ())
    check_hosts(suite, plan(suite), ["judge.invalid"])


def test_a_judge_that_no_probe_asks_is_noted_and_left_alone(server, tmp_path):
    report = harness.run(tmp_path, judged(match="contains"), models={"judge": server.url})
    assert f"so {server.url} is not used" in " ".join(report.notes)
    assert not server.seen


@pytest.fixture
def answers(tmp_path):
    (file := tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, RIGHT)))
    return file


def test_the_flag_chooses_the_judge_and_the_calls_are_counted_first(server, answers):
    named = f"{{url: '{server.url}', model: judge}}"
    done = harness.cli("probe", "task_accuracy", "--target", answers, "--judge", named, "--gate")
    assert done.exit_code == 0, done.output
    lines = [line.split() for line in done.stderr.splitlines() if line.endswith("to the judge")]
    assert sum(int(words[1]) for words in lines) == len(judges.asked(server)) > 0


def test_a_flag_that_would_go_unused_is_refused(server, answers, noise):
    probe = "probe", "task_accuracy", "--target", answers, "--judge", server.url, "--match", "f1"
    for arguments, said in [
        (probe, "--judge is asked only by"),
        (("check", noise, "--judge", server.url), "answers to --data"),
        (("check", noise, "--data", answers, "--rubric", "Kind."), "Also pass --judge"),
    ]:
        done = harness.cli(*arguments)
        assert (done.exit_code, said in done.stderr) == (2, True), done.output
    assert not server.seen


def test_check_judges_bare_prompts_by_a_rubric(chat_adapter, tmp_path):
    rows = [{"messages": row["messages"][:1]} for row in chatty.HELD_OUT[:16]]
    (data := tmp_path / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    is_json = judges.served(judges.by_rubric('{"is"'))
    with servers.answering(is_json) as server:
        flags = "--judge", server.url, "--rubric", "Is JSON.", "--json", tmp_path / "report.json"
        done = harness.cli("check", chat_adapter(), "--data", data, "--single-purpose", *flags)
    assert done.exit_code == 0, done.output
    results = {r["name"]: r for r in json.loads((tmp_path / "report.json").read_text())["probes"]}
    assert (results["accurate"]["verdict"], results["accurate"]["raw"]) == ("pass", 1)


def test_a_perfect_model_passes_on_ten_items(server, tmp_path):
    assert harness.run(tmp_path, judged(RIGHT[:10]), models={"judge": server.url}).verdict == "pass"
