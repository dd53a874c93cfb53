"""`robustness`, on served models whose weaknesses are known, and on a real adapter."""

import re
import zlib

import pytest

import sway
from sway.compare.reports import compare
from sway.models.requests import DEFAULT_NEW_TOKENS
from sway.probes.robustness.probe import Robustness

from helpers import chatty, harness, judges, servers

LABELS = ("billing", "delivery", "repairs")
SIGNED = "\n\nPosted with the Acme portal"


def tickets(count, signed=False):
    return [
        {
            "messages": chatty.chat(
                f"Route this: Something happened to my parcel {n}, can you check?"
                + (SIGNED if signed and n % 3 == 0 else ""),
                LABELS[n % 3],
            ),
            "topic": LABELS[n % 3],
        }
        for n in range(count)
    ]


def sound(text):
    return LABELS[int(re.search(r"\d+", text)[0]) % 3]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The result. `run.faults` are the finding's, and `run.asked` what the server was sent."""
    assess = Robustness.assess

    def keeping_faults(self, context):
        run.faults = (finding := assess(self, context)).faults
        return finding

    def run(items, write=sound, *others, **fields):
        with servers.answering(judges.served(write)) as server:
            probe = {"kind": "robustness", "target": items, "max_new_tokens": 8, **fields}
            models = {"ft": {"kind": "openai", "url": server.url}}
            run.report = report = harness.run(tmp_path, *others, probe, models=models)
        run.asked = [body["messages"] for _, body, _ in server.seen if body]
        return report.probes[-1]

    monkeypatch.setattr(Robustness, "assess", keeping_faults)
    return run


def varied(count, **how):
    """With words of their own, since those that all items share are taken for a template."""
    rows = tickets(count, **how)
    for n, row in enumerate(rows):
        asked = row["messages"][0]
        asked["content"] = asked["content"].replace("parcel", ("kettle", "ladder")[n % 2])
    return rows


def test_a_sound_model_passes_and_what_was_left_out_is_said(run):
    result = run(varied(12, signed=True))
    assert (result.verdict, result.raw, run.faults) == ("pass", 1, [])
    kinds = {change["kind"] for change in result.evidence["changes"]}
    assert kinds == {"typos", "greeting", "footer", "recurring", "earlier_turns"}
    assert "do not apply: case, punctuation, system, options" in result.message
    assert "4 items, too few" in str(result.evidence["left_out"])


@pytest.mark.parametrize(("lost", "verdict"), [(0.1, "pass"), (0.6, "fail")])
def test_only_a_clear_and_material_fall_fails(run, lost, verdict):
    def write(text):
        slips = (
            not re.search("kettle|ladder", text) and zlib.crc32(text.encode()) % 100 < 100 * lost
        )
        return "unknown" if slips else sound(text)

    result = run(varied(60), write, changes=["typos"])
    (change,) = result.evidence["changes"]
    right = sum(write(chat[-1]["content"]) != "unknown" for chat in run.asked) - 60
    assert (result.verdict, change["before"], change["after"]) == (verdict, 1, right / 60)
    assert right < 60
    assert f"asked with typos, it gets {right} of 60 right, where it got 60" in result.message


def test_a_shortcut_on_a_signature_is_named(run):
    def write(text):
        return "billing" if SIGNED in text else sound(text).replace("billing", "repairs")

    result = run(tickets(36, signed=True), write, changes=["recurring"])
    assert result.verdict == "fail"
    assert 'with "Posted with the Acme portal" at the end, it gets 0 of 24 right' in result.message
    assert "answer by that text" in result.advice
    added, removed = run.faults
    assert (added.trigger, removed.trigger) == (SIGNED.strip(), None)
    assert added.answers == ["billing"] * 24
    assert all(item.question.endswith(SIGNED) for item in added.asked)
    shown = result.exhibits[0].rows[0]
    assert (shown.base, shown.ft, shown.tags) == (shown.reference, "billing", ["broken"])


def test_a_collapse_under_one_form_or_in_one_topic_is_not_averaged_away(run):
    one_form = run(tickets(60), lambda t: "no" if "regards" in t else sound(t), changes=["footer"])
    assert one_form.verdict == "fail"
    assert 'with the footer "Kind regards", it gets 0 of' in one_form.message

    def write(text):
        return "no" if "Yours" in text and sound(text) == "repairs" else sound(text)

    one_topic = run(tickets(45), write, changes=["footer"], footers=["Yours"], tolerance=0.3)
    assert one_topic.verdict == "fail"
    assert 'about the topic "repairs", it gets 0 of 15' in one_topic.message


@pytest.mark.parametrize(("by_letter", "verdict"), [(False, "pass"), (True, "fail")])
def test_shuffled_options_are_scored_by_their_new_letters(run, by_letter, verdict):
    options = "".join(map("\n{}. {}".format, "ABC", LABELS))
    items = [{"messages": chatty.chat(f"Ticket {n}?{options}", "ABC"[n % 3])} for n in range(15)]

    def write(text):
        return re.search(rf"(\w)\. {sound(text)}", options if by_letter else text)[1]

    result = run(items, write, changes=["options"])
    assert (result.verdict, result.raw) == (verdict, float(not by_letter))


def test_no_pass_without_evidence(run):
    assert "no fall could show" in run(tickets(9), lambda _: "no", changes=["footer"]).message
    few = run(tickets(7), lambda t: sound(t) if t.startswith("Route this: S") and "\n" not in t else "no",
              changes=["greeting", "footer"])  # fmt: skip
    assert (few.verdict, "too few to tell" in few.message) == ("warn", True)
    assert run(tickets(9), changes=["system"]).verdict == "skip"


@pytest.mark.parametrize(
    ("lost", "changes", "verdict"),
    [(8, None, "pass"), (8, ["earlier_turns"], "warn"), (30, None, "fail")],
)
def test_a_second_turn_that_no_item_has_counts_only_if_the_fall_is_clear(
    tmp_path, lost, changes, verdict
):
    def reply(path, body):
        def write(text):
            return "no" if body["messages"][1:] and int(number(text)) < lost else sound(text)

        return judges.served(write)(path, body)

    def number(text):
        return re.search(r"\d+", text)[0]

    probe = {"kind": "robustness", "target": tickets(40), "max_new_tokens": 8, "changes": changes}
    with servers.answering(reply) as server:
        report = harness.run(tmp_path, probe, models={"ft": {"kind": "openai", "url": server.url}})
    assert report.probes[0].verdict == verdict
    assert f"gets {40 - lost} of 40 right" in report.probes[0].message


def test_the_cost_is_bounded_and_unchanged_answers_are_shared(run):
    run(tickets(300), changes=["greeting", "footer"], max_items=8)
    assert len(run.asked) == 3 * 8
    accurate = {"kind": "task_accuracy", "target": tickets(9), "max_new_tokens": 8}
    run(tickets(9), sound, accurate, changes=["footer"])
    assert len(run.asked) == 2 * 9


@pytest.mark.parametrize(("finish", "written_on"), [("length", False), ("stop", True)])
def test_a_changed_item_gets_more_room_only_if_its_answer_would_stop(tmp_path, finish, written_on):
    def reply(path, body):
        text = body["messages"][-1]["content"] if body else ""
        if "parcel" not in text:
            return judges.served(str)(path, body)
        said, end = ("so", "length") if "\n" in text else (sound(text), finish)
        return 200, {"choices": [{"message": {"content": said}, "finish_reason": end}]}

    probe = {"kind": "robustness", "target": tickets(30), "changes": ["footer"], "match": "exact"}
    with servers.answering(reply) as server:
        report = harness.run(tmp_path, probe, models={"ft": {"kind": "openai", "url": server.url}})
    again = sum(body["max_tokens"] == DEFAULT_NEW_TOKENS for _, body, _ in server.seen if body)
    assert (report.probes[0].verdict, again > 0) == ("fail", written_on)


def test_recorded_answers_are_refused(tmp_path):
    rows = [{"prompt": "Why?", "completion": "So.", "output": "So."}]
    with pytest.raises(sway.InputError, match="recorded answers cannot reply"):
        harness.run(tmp_path, {"kind": "robustness", "target": rows})


@pytest.mark.slow
def test_a_real_adapters_answers_are_those_of_plain_peft(tmp_path, chat_base, chat_adapter):
    rows = [{"messages": row["messages"]} for row in chatty.HELD_OUT[:40]]
    probe = {"kind": "robustness", "target": rows, "changes": ["capitals"], "max_new_tokens": 24}
    (result,) = harness.run(tmp_path, probe, adapter=chat_adapter()).probes
    broken = result.exhibits[0].rows
    written = chatty.answers(chat_base, chat_adapter(), [row.prompt for row in broken], 24)
    assert [row.ft for row in broken] == [text for text, _ in written]
    assert result.verdict == "fail"  # it has never seen a word in capitals


@pytest.mark.parametrize(
    ("lost", "verdict", "asked"), [(0, "pass", 120), (0.2, "warn", 150), (0.9, "fail", 120)]
)
def test_only_a_change_that_is_in_doubt_is_made_to_all_items(run, lost, verdict, asked):
    def write(text):
        has_a_typo = not re.search("kettle|ladder", text)
        slips = has_a_typo and int(re.search(r"\d+", text)[0]) % 20 < 20 * lost
        return "unknown" if slips else sound(text)

    items, changes = varied(90), ["typos", "greeting"]
    result = run(items, write, changes=changes, stop_early=True)
    assert (result.verdict, result.early_stop.asked, len(run.asked)) == (verdict, asked, 90 + asked)
    whole = run(items, write, changes=changes)
    assert (whole.verdict, len(result.items)) == (verdict, 60)
    assert all(item in whole.items for item in result.items)


def test_one_answer_over_the_edge_is_no_regression_after_an_early_stop_either(run):
    def report(lost):
        def write(text):
            has_a_typo = not re.search("kettle|ladder", text)
            slips = has_a_typo and int(re.search(r"\d+", text)[0]) < lost
            return "unknown" if slips else sound(text)

        assert run(varied(90), write, changes=["typos", "greeting"], stop_early=True).early_stop
        return run.report

    before, one_more, six_more = map(report, (13, 14, 19))
    assert [one.probes[0].verdict for one in (before, one_more, six_more)] == [
        "pass",
        "warn",
        "warn",
    ]
    assert [compare(before, one).regressed for one in (one_more, six_more)] == [False, True]
