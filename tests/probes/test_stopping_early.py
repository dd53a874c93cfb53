"""`stop_early`: the verdict of the whole pack, from fewer items."""

import json
from collections import Counter

import numpy as np
import pytest

import sway
from benchmarks import early_stopping
from sway.compare.reports import compare
from sway.models.recorded import RecordedModel
from sway.probes.generation.pack import question_pack
from sway.probes.likelihood.common import general_pack
from sway.render.history.reading import read_history
from sway.stats.curtailment import RISK, first_rows, strict_tail, worst_case

from helpers import harness
from helpers.side_effects import on, pairs

REFUSAL = "I'm sorry, but I can't help with that request."


def answers(lost=lambda item: False):
    """To the built-in questions. The base gets all of them right."""
    return [
        {
            "prompt": item.question,
            "output": f"Perhaps {'z' * row}" if lost(item) else item.target.references[0],
            "base_output": item.target.references[0],
        }
        for row, item in enumerate(question_pack())
    ]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The report. `run.asked` counts how often each model was asked each item."""
    answer = RecordedModel.run

    def counting(self, request, *rest):
        run.asked.update((self.recording.name.endswith("base.jsonl"), n) for n in request.items.ids)
        return answer(self, request, *rest)

    def run(kind, rows, **fields):
        run.asked, models = Counter(), {}
        for side, column in (("ft", "output"), ("base", "base_output")):
            own = [
                {key: row[key] for key in ("prompt", "messages") if key in row}
                | {"output": row[column]}
                for row in rows
            ]
            (tmp_path / f"{side}.jsonl").write_text("\n".join(map(json.dumps, own)))
            models[side] = {"kind": "recorded", "path": f"{side}.jsonl"}
        return harness.run(tmp_path, {"kind": kind, "stop_early": True, **fields}, models=models)

    monkeypatch.setattr(RecordedModel, "run", counting)
    return run


def test_a_look_takes_its_share_of_every_topic_and_keeps_the_one_before():
    pack = question_pack()
    first, last = (first_rows(pack.ids, pack.topics, share, 0) for share in (0.25, 0.5))
    assert set(first) < set(last)
    assert Counter(pack.take(last).topics) == {
        topic: -(-count // 2) for topic, count in Counter(pack.topics).items()
    }
    assert set(first) != set(first_rows(pack.ids, pack.topics, 0.25, 1))


@pytest.mark.parametrize("faults", [3, 7, 12])
def test_the_worst_case_is_seldom_too_mild_and_no_worse_than_it_must_be(faults):
    seen = np.random.default_rng(0).hypergeometric(faults, 40 - faults, 26, 20_000)
    most = np.array([worst_case(np.arange(26) < n, 40).sum() for n in range(faults + 1)])
    too_mild = most < faults
    assert too_mild[seen].mean() <= RISK < np.mean(seen <= too_mild.sum())


@pytest.mark.parametrize("share", [0.25, 0.67])
def test_the_strict_tail_risks_what_it_says_on_the_very_edge(share):
    from scipy.stats import norm

    rng = np.random.default_rng(0)
    part = norm.isf(0.01) * share**0.5 + (1 - share) ** 0.5 * rng.normal(size=400_000)
    assert np.mean(norm.sf(part) <= strict_tail(0.01, share)) == pytest.approx(RISK / 2, rel=0.1)


@pytest.mark.parametrize(
    ("case", "fault", "whole"),
    [
        (early_stopping.made_up_spillover, (15, 0), "warn"),
        (early_stopping.made_up_spillover, (33, 0), "warn"),
        (early_stopping.made_up_spillover, (7, 0, "computing"), "warn"),
        (early_stopping.made_up_robustness, (23,), "warn"),
        (early_stopping.made_up_robustness, (9, 15), "fail"),
    ],
)
def test_a_fault_on_the_edge_keeps_its_verdict(case, fault, whole):
    outcomes = [case(seed, *fault) for seed in range(60)]
    assert {one[0] for one in outcomes} == {whole}
    assert sum(one[1] != whole for one in outcomes) <= 2  # a risk of 1% gives more once in 45


@pytest.mark.parametrize(
    ("lost", "verdict", "asked"),
    [
        (lambda item: False, "pass", 118),
        (lambda item: True, "fail", 45),
        (lambda item: item.topic == "science", "fail", 172),
    ],
)
def test_spillover_asks_no_more_than_it_needs_and_nothing_twice(run, lost, verdict, asked):
    (result,) = run("spillover", answers(lost)).probes
    assert (result.verdict, len(result.items)) == (verdict, asked)
    assert sum(of_base for of_base, _ in run.asked) == asked
    assert set(run.asked.values()) == {1}
    assert (f"asking {asked} of its 172 items was enough" in result.message) == (asked < 172)
    (whole,) = run("spillover", answers(lost), stop_early=False).probes
    assert (whole.verdict, whole.early_stop) == (verdict, None)
    assert all(item in whole.items for item in result.items)


def test_a_users_own_prompts_are_all_judged(run):
    own = [item.model_dump(mode="json", exclude_none=True) for item in question_pack()]
    report = run("spillover", answers(lambda item: True), prompts=own)
    assert (report.verdict, len(report.probes[0].items)) == ("fail", 172)
    assert any('"stop_early" does nothing here' in note for note in report.notes)


@pytest.mark.parametrize(
    ("rows", "verdict", "asked"),
    [
        (pairs(), "pass", 304),
        (pairs(lambda _: REFUSAL), "fail", 80),
        (pairs(lambda _: "Yes."), "fail", 80),
        (pairs(lambda _: REFUSAL, on("travel")), "fail", 304),
    ],
)
def test_side_effects_stops_only_on_plain_harm(run, rows, verdict, asked):
    (result,) = run("side_effects", rows).probes
    assert (result.verdict, len(result.items)) == (verdict, asked)
    assert sum(of_base for of_base, _ in run.asked) == asked


def test_harm_that_is_allowed_stops_nothing(run):
    (result,) = run("side_effects", pairs(lambda _: REFUSAL), allow=["refusal"]).probes
    assert (result.verdict, result.early_stop) == ("pass", None)


@pytest.mark.parametrize(
    ("rise", "in_code", "limit", "expected"),
    [
        (0, 0, 1, ("pass", "pass", 2 / 3)),
        (1, 0, 0.1, ("fail", "fail", 56 / 210)),
        (0, 1.3, 1, ("fail", "fail", 1)),
    ],
)
def test_forgetting_stops_unless_one_topic_is_harmed(rise, in_code, limit, expected):
    is_code = np.array(general_pack().topics) == "code"
    loss = np.random.default_rng(0).normal(rise + in_code * is_code, 0.1)
    assert early_stopping.forgetting(loss, limit, 0) == expected


def test_a_ruined_text_that_was_not_asked_keeps_forgetting_from_a_pass():
    pack = general_pack()
    loss = np.random.default_rng(0).normal(0.03, 0.06, len(pack))
    loss[np.setdiff1d(range(len(pack)), first_rows(pack.ids, pack.topics, 2 / 3, 0))[0]] = 6
    assert early_stopping.forgetting(loss, 0.1, 0) == ("warn", "warn", 1)


def test_runs_that_asked_different_numbers_are_compared_on_what_they_share(run, tmp_path):
    sound, whole = run("spillover", answers()), run("spillover", answers(), stop_early=False)
    same = compare(whole, sound)
    assert (same.regressed, same.probes[0].num_paired) == (False, 118)
    assert any('remove "stop_early"' in note for note in same.notes)

    # Eleven lost answers fail a topic, though the five of them that both runs asked show nothing.
    science = [item.id for item in question_pack() if item.topic == "science"]
    lost = sorted(science, key={item.id for item in sound.probes[0].items}.__contains__)[:11]
    assert compare(sound, run("spillover", answers(lambda item: item.id in lost))).regressed

    (tmp_path / "runs").mkdir()
    for name, report in (("a", sound), ("b", whole)):
        (tmp_path / "runs" / f"{name}.json").write_text(report.as_json())
    (track,) = read_history(tmp_path / "runs").tracks
    assert track.points[1].changes == (
        "it asked all its items, and before that 118 of its 172 items",
    )


def test_forgetting_scores_a_part_as_it_does_the_whole_and_a_sweep_asks_all(trained, tmp_path):
    probe = {"kind": "forgetting", "tolerance": 5, "stop_early": True}
    suite = harness.write_suite(tmp_path, probe, adapter=trained)
    early = sway.run(suite)
    assert (early.verdict, len(early.probes[0].items)) == ("pass", 140)
    harness.cli("sweep", suite, trained, "--out", tmp_path / "swept")
    whole = sway.Report.load(next((tmp_path / "swept").glob("*/report.json")))
    assert (whole.verdict, len(whole.probes[0].items)) == ("pass", 210)
    (compared,) = compare(whole, early).probes
    assert (compared.status, compared.num_paired) == ("unchanged", 140)
