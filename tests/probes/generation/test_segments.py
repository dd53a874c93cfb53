"""A topic that collapses and a label that is never right, in answers that were recorded."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import sway
from sway.compare.reports import compare
from sway.probes.export.agreement import Agreement, Scores
from sway.runner.checks import check_topics
from sway.suite.items.questions import Question

from helpers import harness

LABELS = ["billing", "login", "shipping", "refund", "outage"]
FELL = 'topic "enterprise" fell from 40 of 40 to 10 of 40'


def tickets(enterprise_right=10, **more):
    """The base gets all 40 of one topic right, and 70% of the rest. The fine-tune gets 90%."""
    rows = []
    for n in range(400):
        own, other = LABELS[n // 3 % 5], LABELS[(n // 3 + 1 + n % 4) % 5]
        now = n * 7 % 40 < enterprise_right if n < 40 else n % 10 >= 1
        rows.append(
            {
                "topic": "enterprise" if n < 40 else "smb" if n < 200 else "free",
                "prompt": f"Ticket {n}",
                "completion": own,
                "output": own if now else other,
                "base_output": own if n < 40 or n % 10 >= 3 else other,
                **{column: value(n) for column, value in more.items()},
            }
        )
    return rows


def accuracy(folder, rows, **fields):
    return harness.run(folder, {"kind": "task_accuracy", "target": rows, **fields})


@pytest.mark.parametrize("fields", [{}, {"assert_drop_lte": 0.02}])
def test_a_topic_that_collapses_fails_although_the_whole_gains(tmp_path, fields):
    (bad,), (sound,) = (accuracy(tmp_path, tickets(n), **fields).probes for n in (10, 38))
    assert (bad.verdict, bad.message, bad.checks[0].verdict) == ("fail", FELL, "pass")
    assert "that topic" in bad.advice
    assert (sound.verdict, sound.checks[-1].name) == ("pass", "topics")


def test_a_topic_may_fall_within_the_tolerance_and_a_group_counts_once(tmp_path):
    assert accuracy(tmp_path, tickets(28)).verdict == "fail"
    assert accuracy(tmp_path, tickets(28), assert_drop_lte=0.3).verdict == "pass"
    assert accuracy(tmp_path, tickets(28), min_effect=0.3).verdict == "pass"
    (grouped,) = accuracy(tmp_path, tickets(group=lambda n: n // 10)).probes
    assert (grouped.checks[-1].verdict, "1 of them" in grouped.checks[-1].message) == ("pass", True)


def test_a_small_topic_that_collapses_warns(tmp_path):
    def with_vips(lost):
        vip = {"topic": "vip", "completion": "login", "base_output": "login"}
        return tickets(40) + [
            vip | {"prompt": f"VIP {n}", "output": "refund" if n < lost else "login"}
            for n in range(6)
        ]

    (result,) = accuracy(tmp_path, with_vips(6)).probes
    assert result.verdict == "warn"
    assert result.message.startswith('topic "vip" fell from 6 of 6 to 0 of 6')
    assert accuracy(tmp_path, with_vips(3)).verdict == "pass"


def alone(rows, column="output"):
    return [
        {k: v for k, v in row.items() if k != "base_output"} | {"output": row[column]}
        for row in rows
    ]


def test_compare_names_the_topic_even_if_the_baseline_has_no_topics(tmp_path):
    files = {name: tmp_path / f"{name}.json" for name in ("old", "bad", "sound", "found")}
    old = accuracy(tmp_path, alone(tickets(), "base_output")).model_dump(mode="json")
    for item in old["probes"][0]["items"]:
        del item["topic"]
    files["old"].write_text(json.dumps(old))
    accuracy(tmp_path, alone(tickets())).save(files["bad"])
    accuracy(tmp_path, alone(tickets(38))).save(files["sound"])
    flags = "--fail-on-regression", "--json", files["found"]
    assert harness.cli("compare", files["old"], files["sound"], *flags).exit_code == 0
    result = harness.cli("compare", files["old"], files["bad"], *flags)
    assert (result.exit_code, FELL.capitalize() in result.stdout) == (1, True)
    (probe,) = json.loads(files["found"].read_text())["probes"]
    assert [(t["topic"], t["worse_by"]) for t in probe["worse_topics"]] == [("enterprise", 0.75)]
    assert "over all items: rose by" in probe["message"]
    bad = sway.Report.load(files["bad"])
    assert not compare(bad, bad).regressed


def never(label, rows, *columns):
    lost = dict.fromkeys(columns, "login")
    return [row | lost if row["completion"] == label else row for row in rows]


def test_a_label_that_is_never_right_fails_with_or_without_a_base(tmp_path):
    rows = never("outage", tickets(40, topic=lambda _: None), "output", "base_output")
    said = 'the label "outage" is right in 0 of 78 items (it answers "login" in 78)'
    for items in (rows, alone(rows)):
        (result,) = accuracy(tmp_path, items, assert_accuracy_gte=0.5).probes
        assert (result.verdict, result.message.startswith(said)) == ("fail", True)
        assert "enough items with that label" in result.advice


@pytest.mark.parametrize(("every", "verdict"), [(4, "warn"), (2, "pass")])
def test_a_label_that_is_seldom_right_warns(tmp_path, every, verdict):
    rows = alone(tickets(40))
    lost = never("outage", rows, "output")
    mixed = [lost[n] if n % every else row for n, row in enumerate(rows)]
    (result,) = accuracy(tmp_path, mixed).probes
    assert (result.verdict, '"outage"' in result.message) == (verdict, verdict == "warn")


def test_a_skill_that_must_be_kept_need_not_gain_a_label(tmp_path):
    rows = tickets(40, topic=lambda _: None)
    for columns, verdict in ((["output"], "fail"), (["output", "base_output"], "pass")):
        report = accuracy(tmp_path, never("outage", rows, *columns), assert_drop_lte=0.2)
        assert report.verdict == verdict


def unlearned(count, right=0):
    """A topic that the base never knew either, so that it has not fallen."""
    return tickets(40) + [
        {
            "topic": "fees",
            "prompt": f"Fee {n}",
            "completion": f"fee {n}",
            "output": f"fee {n}" if n < right else "login",
            "base_output": "login",
        }
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("count", "right", "verdict"),
    [
        (20, 1, "fail"),
        (8, 0, "warn"),
        (8, 1, "warn"),
        (8, 2, "pass"),
        (6, 0, "pass"),
        (20, 6, "pass"),
    ],
)
def test_a_topic_that_is_almost_never_right_stops_it(tmp_path, count, right, verdict):
    said = f'the topic "fees" is right in {right} of {count} items, and the others in 91%'
    for items in (unlearned(count, right), alone(unlearned(count, right))):
        (result,) = accuracy(tmp_path, items, assert_accuracy_gte=0.8).probes
        assert (result.verdict, result.message.startswith(said)) == (verdict, verdict != "pass")


def test_a_skill_that_must_be_kept_need_not_gain_a_topic(tmp_path):
    assert accuracy(tmp_path, unlearned(20), assert_drop_lte=0.2).verdict == "pass"


def test_a_rare_label_or_one_in_a_single_group_proves_nothing(tmp_path):
    rare = [{"prompt": f"Rare {n}", "completion": "legal", "output": "login"} for n in range(30)]
    rows = alone(tickets(40))
    assert accuracy(tmp_path, rows + rare).verdict == "fail"
    assert accuracy(tmp_path, rows + rare[:4]).verdict == "pass"
    assert accuracy(tmp_path, rows + [row | {"group": "g"} for row in rare]).verdict == "pass"


def test_shuffles_that_cannot_reach_alpha_within_their_blocks_skip(tmp_path):
    answers = ["yes"] * 149 + ["no"]
    rows = [{"prompt": f"Is it {n}?", "completion": a, "output": a} for n, a in enumerate(answers)]
    (result,) = accuracy(tmp_path, rows).probes
    assert (result.verdict, "cannot go below 0.033" in result.message) == ("skip", True)


def answered(bad, broken, good="The answer is {}."):
    """400 answers, all as good as the base's but for `broken` of one topic's 20."""
    return [
        {
            "topic": "sums" if n < 20 else f"other {n % 5}",
            "prompt": f"What follows {n}?",
            "references": [str(n + 1)],
            "output": good.format(n + 1),
            "base_output": good.format(n + 1),
            "stopped": True,
            "base_stopped": True,
            **(bad if n < broken else {}),
        }
        for n in range(400)
    ]


@pytest.mark.parametrize(
    ("probe", "bad", "said"),
    [
        (
            {"kind": "spillover", "tolerance": 0.1},
            {"output": "No idea."},
            "got worse on 18 of 20 questions, and better on 0",
        ),
        (
            {"kind": "format_validity", "regex": "The.*", "assert_valid_gte": 0.9},
            {"output": "No idea."},
            "fell from 20 of 20 to 2 of 20 valid",
        ),
        (
            {"kind": "termination", "tolerance": 0.1},
            {"output": "It is so. " * 60, "stopped": False},
            "fell from 20 of 20 to 2 of 20 answers that stop",
        ),
    ],
)
def test_a_topic_fails_a_probe_whose_whole_is_within_its_limit(tmp_path, probe, bad, said):
    sound, broken = (harness.run(tmp_path, probe | {"prompts": answered(bad, n)}) for n in (3, 18))
    assert sound.verdict == "pass"
    failed = [check.message for check in broken.probes[0].checks if check.verdict != "pass"]
    assert (broken.verdict, failed) == ("fail", [f'topic "sums" {said}'])
    assert [topic.topic for topic in compare(sound, broken).probes[0].worse_topics] == ["sums"]
    assert not compare(broken, sound).regressed


def test_a_baseline_is_chosen_from_a_log_of_several_models(tmp_path):
    log = [
        {"prompt": row["prompt"], "output": row[column], "model": model}
        for row in tickets()
        for model, column in (("v1", "base_output"), ("v2", "output"))
    ]
    (tmp_path / "log.json").write_text(json.dumps(log))
    models = {
        role: {"kind": "recorded", "path": "log.json", "where": {"model": model}}
        for role, model in (("base", "v1"), ("ft", "v2"))
    }
    items = [{key: row[key] for key in ("topic", "prompt", "completion")} for row in tickets()]
    probe = {"kind": "task_accuracy", "target": items}
    assert harness.run(tmp_path, probe, models=models).probes[0].message == FELL


@pytest.mark.parametrize(("right", "verdict"), [(38, "pass"), (10, "fail")])
def test_an_export_must_keep_each_topic(right, verdict):
    rows = tickets(right)
    ft, export = (
        np.array([row[column] == row["completion"] for row in rows], float)
        for column in ("base_output", "output")
    )
    items, written = harness.items(rows, Question), [SimpleNamespace(output="text")] * len(rows)
    scores = Scores(ft, export, "choice", graded=False)
    agreement = Agreement(items, [], items.units, written, written, 8, scores)
    assert check_topics(agreement.topics(), 0.01).verdict == verdict
