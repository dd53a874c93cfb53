"""`task_accuracy` with people's labels: its figures, its verdicts, and labels that are no sample."""

import re

import numpy as np
import pytest

from sway.compare.reports import compare
from sway.probes.criteria import Clears
from sway.probes.generation.transcript import ScoredTranscript, Transcript
from sway.probes.labels.accuracy import LabelledAccuracy
from sway.probes.labels.placing import Placement
from sway.render.comparison import counted
from sway.runner.estimates import check_estimate
from sway.scorers.base import Score
from sway.scorers.reading.answer import Answer
from sway.suite.items.human_labels import HumanLabel
from sway.suite.items.questions import Question

from helpers import harness, judges, labels, servers
from helpers.labels import accuracy, answers, drawn, items, on, paged

N = 240
SAMPLE = drawn(90, N)
UNDERRATED, BASE = answers(N, 0.9, harsh=0.6), answers(N, 0.5, who="Bob")
OVERRATED = answers(N, 0.2, kind=0.9)


@pytest.fixture
def run(tmp_path):
    def run(*given, **fields):
        run.report = labels.run(tmp_path, *given, **fields)
        run.notes = " ".join(run.report.notes)
        return run.report.probes[0]

    return run


def table(result, title):
    return next(one for one in result.exhibits if title in one.title).rows


def test_a_model_that_people_call_right_is_not_stopped_by_the_judge(run):
    target = items(UNDERRATED, BASE)
    alone = run(target, assert_accuracy_gte=0.7)
    result = run(target, on(SAMPLE, UNDERRATED, BASE), assert_accuracy_gte=0.7)
    assert (alone.verdict, result.verdict) == ("fail", "pass")
    assert result.ci_95[0] < 0.9 < result.ci_95[1] < result.ci_95[0] + 0.2
    assert result.raw == pytest.approx(0.9, abs=0.06)
    assert result.evidence["base_accuracy"] == pytest.approx(0.5, abs=0.08)
    assert result.statistic == "accuracy by contains match, corrected by people's labels"

    missed = [n for n in SAMPLE if "golden" in UNDERRATED[n]]
    found = result.evidence["human_labels"]
    assert (found["sample"], found["too_harsh"], found["too_kind"]) == (90, len(missed), 0)
    assert found["agreement"] == pytest.approx(1 - len(missed) / 180)
    assert found["judge_alone"] == pytest.approx(alone.raw)
    assert f"the judge (contains) agrees with {180 - len(missed)} of 180 labels" in result.message
    differing = table(result, "differ")
    assert {row[0] for row in differing} == {f"q{n}" for n in missed}
    assert {(row[2], *row[4:]) for row in differing} == {("the fine-tune", "wrong", "right")}
    example = next(row for row in table(result, "wrote") if row.id == f"q{missed[0]}")
    assert ("wrong" in example.tags, example.note) == (False, "people call it right")


def test_a_model_that_people_call_wrong_cannot_pass(run):
    target = items(OVERRATED, BASE)
    assert run(target).verdict == "pass"
    assert run(target, on(SAMPLE, OVERRATED, BASE)).verdict == "fail"
    assert "clearly worse" in run.report.probes[0].message
    assert run(target, on(SAMPLE, OVERRATED, BASE), assert_drop_lte=0.05).verdict == "fail"
    assert run(items(OVERRATED), on(SAMPLE, OVERRATED), assert_accuracy_gte=0.6).verdict == "fail"


def test_labels_on_one_model_alone_leave_a_doubtful_comparison_open(run):
    middling = answers(N, 0.55, kind=0.9)
    result = run(items(middling, BASE), on(SAMPLE, middling))
    assert result.verdict == "warn"
    assert "only where both answers have one" in result.message
    sound = answers(N, 0.9)
    assert run(items(sound, BASE), on(SAMPLE, sound)).verdict == "pass"


def test_an_unlabelled_base_may_suffer_from_the_errors_seen_on_the_fine_tune(run):
    ours, theirs = answers(N, 0.7, harsh=0.4, kind=0.9), answers(N, 0.8, harsh=0.5, who="Bob")
    assert run(items(ours, theirs)).verdict == "pass"
    result = run(items(ours, theirs), on(SAMPLE, ours))
    assert result.verdict == "warn"
    assert f"gets about {result.raw:.0%} of its answers right by people's" in result.message


def test_outdated_labels_still_show_how_far_to_trust_the_judge(run):
    def retrained(old):
        new = [text if labels.is_right(text) else f"{text}!" for text in old]
        result = run(items(new), on(SAMPLE, old), assert_accuracy_gte=0.7)
        assert result.raw == pytest.approx(np.mean(["x" in text for text in new]))
        return result

    overrated, sound = retrained(answers(N, 0.5, kind=0.9)), retrained(answers(N, 0.9))
    assert (overrated.verdict, sound.verdict) == ("warn", "pass")
    assert "label a random sample" in overrated.message
    reworded = run(items([f"{text}!" for text in OVERRATED]), on(SAMPLE, OVERRATED))
    assert (reworded.verdict, reworded.ci_95[0] < 0.5) == ("warn", True)


def test_with_no_sample_it_asks_for_one_and_not_for_more_items(run):
    ours, theirs = answers(N, 0.56, harsh=0.1), answers(N, 0.45, who="Bob")
    missed = next(n for n in range(N) if "golden" in ours[n])
    result = run(items(ours, theirs), on([missed], ours, theirs))
    assert (result.verdict, "label a random sample" in result.message) == ("warn", True)


def test_a_model_that_people_never_find_right_fails_at_once(run):
    ours = answers(N, 0, kind=0.9)
    target = items(ours, references=[[f"gold{max(n, 3)}x"] for n in range(N)])
    assert run(target, on(drawn(120, N), ours)).verdict == "fail"


@pytest.mark.parametrize("groups", [8, 24])
def test_groups_that_do_not_go_together_do_not_stop_a_sound_model(run, groups):
    ours = answers(N, 0.8, harsh=0.1)
    target = items(ours, BASE, group=[f"g{n % groups}" for n in range(N)])
    assert run(target, on(drawn(150, N), ours, BASE)).verdict == "pass"


def test_appealing_only_the_rejected_answers_wins_no_pass(run):
    ours = answers(N, 0.65, harsh=0.3, kind=0.6)
    appealed = on([n for n in range(N) if "x" not in ours[n]], ours)
    result = run(items(ours), appealed, assert_accuracy_gte=0.78)
    assert (result.verdict, result.ci_95[0] < 0.65, result.ci_95[1] > 0.78) == ("warn", True, True)
    assert result.raw == pytest.approx(np.mean(["x" in text for text in ours]))
    assert f"{round(result.raw * N)} of {N} are right" in result.message
    assert "label a random sample" in result.message
    assert "labels0.jsonl is not taken for a random sample" in run.notes
    assert run(items(ours), appealed, on(SAMPLE, ours), assert_accuracy_gte=0.78).verdict == "fail"


@pytest.mark.parametrize("fields", [{"match": "exact"}, {"match": "f1"}])
def test_a_judge_that_sees_nothing_does_not_stop_it(run, fields):
    right = answers(N, 1, harsh=1)
    result = run(items(right), on(SAMPLE, right), **fields)
    assert (result.verdict, result.raw) == ("pass", 1)


def test_a_guesser_does_not_pass_for_having_labels(run):
    rng = np.random.default_rng(0)
    truth, said = rng.choice(["yes", "no"], (2, N)).tolist()
    target = [
        {"id": n, "prompt": f"Is {n}?", "completion": truth[n], "output": said[n]} for n in range(N)
    ]
    rows = [{"id": n, "output": said[n], "right": said[n] == truth[n]} for n in SAMPLE]
    result = run(target, rows, match="exact", assert_accuracy_gte=0.3)
    assert {check.name: check.verdict for check in result.checks}["shuffled_references"] == "fail"


def test_with_every_item_labelled_it_is_as_if_the_judge_were_right(run):
    result = run(items(UNDERRATED, BASE), on(range(N), UNDERRATED, BASE))
    ideal = run(items(answers(N, 0.9), BASE))
    assert (result.raw, result.ci_95) == (ideal.raw, ideal.ci_95)
    assert (result.verdict, result.checks[0]) == ("pass", ideal.checks[0])


def test_a_few_labels_that_agree_do_not_make_it_surer(run):
    sound = answers(N, 0.8)
    alone, few, some = (
        run(items(sound), *own) for own in ([], [on(SAMPLE[:4], sound)], [on(SAMPLE[:12], sound)])
    )
    assert few.ci_95 == alone.ci_95
    assert "no random sample" in few.message
    assert np.ptp(some.ci_95) > 3 * np.ptp(alone.ci_95)


def test_an_unclear_verdict_says_how_many_more_labels_would_settle_it(run):
    ours, order = answers(600, 0.8, harsh=0.3, kind=0.2), paged(600, 600)
    first = run(items(ours), on(order[:40], ours, drawn="page"), assert_accuracy_gte=0.68)
    more = int(re.search(r"labels on about (\d+) more items", first.message)[1])
    assert (first.verdict, "sway label" in first.advice) == ("warn", True)
    assert 0 < more < 400
    then = run(
        items(ours), on(order[: 40 + 2 * more], ours, drawn="page"), assert_accuracy_gte=0.68
    )
    assert then.verdict == "pass"


def test_unsure_labels_widen_the_interval_both_ways(run):
    ours = answers(N, 0.7, kind=0.8)
    doubted = [row | {"right": row["right"] or None} for row in on(SAMPLE, ours)]
    result = run(items(ours), doubted, assert_accuracy_gte=0.75)
    assert result.ci_95[0] < 0.7 < result.raw
    assert result.verdict == "warn"
    assert "marked unsure" in result.message
    assert "people are unsure of" in run.notes


def test_several_files_vote_and_a_draw_is_unsure(run):
    ours = answers(N, 1)
    right = on(SAMPLE, ours)
    wrong = [row | {"right": False} for row in right[:2]]
    result = run(items(ours), right, wrong, [right[0], right[2] | {"right": "unsure"}])
    found = result.evidence["human_labels"]
    assert (found["conflicting"], found["unsure"], found["too_kind"]) == (2, 1, 0)
    assert "labels conflict on 2 answers" in run.notes


def test_a_label_is_never_used_for_another_answer_or_question(run):
    alone = run(items(OVERRATED))
    strays = [
        *on(SAMPLE, BASE),
        {"id": "nobody", "output": OVERRATED[0], "right": False},
        {"id": "q0", "output": OVERRATED[0], "right": False, "prompt_hash": "p00000000"},
    ]
    result = run(items(OVERRATED), strays)
    assert (result.raw, result.ci_95, result.verdict) == (alone.raw, alone.ci_95, alone.verdict)
    assert "no label is about these answers" in result.message
    assert "90 labels could not be used, since the answer that was read is not" in run.notes
    assert "2 labels could not be used, since no one item" in run.notes


def test_a_changed_file_of_labels_is_not_answered_from_the_cache(run):
    rows = on(SAMPLE, OVERRATED)
    flipped = [row | {"right": not row["right"]} for row in rows]
    assert run(items(OVERRATED), rows).raw < 0.3 < 0.7 < run(items(OVERRATED), flipped).raw


def test_labels_make_abstentions_count_and_stand_in_for_controls(tmp_path):
    ours = answers(40, 0.9)

    def result(write, *given):
        probe = {"kind": "task_accuracy", "target": items(ours), "match": "judge"}
        probe |= {"human_labels": labels.save(tmp_path / "l.jsonl", *given)} if given else {}
        with servers.answering(judges.served(write)) as server:
            return harness.run(tmp_path, probe, models={"judge": server.url}).probes[0]

    for write in (lambda _: "Hmm", lambda _: "No"):
        assert result(write).verdict == "warn"
        found = result(write, on(drawn(25, 40), ours))
        assert (found.verdict, len(found.items)) == ("pass", 40)
        assert found.raw == pytest.approx(accuracy([ours[n] for n in drawn(25, 40)]))


def test_a_topic_falls_by_peoples_word_and_not_by_the_judges_errors(run):
    topics, before = ["billing"] * 60 + ["other"] * 180, answers(N, 1, who="Bob")[:60] + BASE[60:]
    good = answers(N, 1)
    misjudged, broken = (
        own[:60] + good[60:] for own in (answers(N, 1, harsh=1), answers(N, 0, kind=1))
    )

    def verdict(ours, *given):
        checks = run(items(ours, before, topic=topics), *given).checks
        return next(check.verdict for check in checks if check.name == "topics")

    assert (verdict(misjudged), verdict(misjudged, on(SAMPLE, misjudged, before))) == (
        "fail",
        "pass",
    )
    assert (verdict(broken), verdict(broken, on(SAMPLE, broken, before))) == ("pass", "fail")


def test_a_turn_that_the_judge_misreads_does_not_stop_it(run):
    def chat(n):
        turns = [
            ("user", f"{n}?"),
            ("assistant", f"a{n}x"),
            ("user", "So?"),
            ("assistant", f"b{n}x"),
        ]
        return [{"role": role, "content": text} for role, text in turns]

    def said(n):
        return [{"role": "assistant", "content": text} for text in (f"So a{n}x", f"second, {n}")]

    target = [{"id": n, "messages": chat(n), "output": said(n)} for n in range(60)]
    alone = run(target)
    assert "every_turn" in [check.name for check in alone.checks]
    rows = sorted(table(alone, "wrote"), key=lambda row: row.id)
    right = [{"id": rows[n].id, "output": rows[n].ft, "right": True} for n in drawn(50, 120)]
    assert run(target, right).verdict == "pass"


def test_runs_are_compared_by_labels_only_if_both_have_them(tmp_path):
    def status(*runs):
        reports = [
            labels.run(tmp_path, items(ours), *[on(SAMPLE, ours)][:labelled])
            for ours, labelled in runs
        ]
        status.found = compare(*reports)
        return status.found.probes[0].status

    good = answers(N, 0.9, who="Bob")
    assert status((good, False), (UNDERRATED, False)) == "regression"
    assert status((good, True), (UNDERRATED, True)) == "unchanged"
    assert status((good, False), (OVERRATED, False)) == "unchanged"
    assert status((good, True), (OVERRATED, True)) == "regression"
    assert status.found.probes[0].candidate == pytest.approx(0.2, abs=0.08)
    changed = status.found.probes[0]
    assert "the judge's word" in counted(changed.answers, changed.statistic)
    assert status((good, False), (OVERRATED, True)) == "regression"
    assert status((UNDERRATED, True), (UNDERRATED, False)) == "unchanged"
    assert "compared by the judge's scores" in " ".join(status.found.notes)
    assert status((good, True), (BASE, False)) == "regression"


ASKED = harness.items([{"id": f"q{n}", "prompt": f"{n}?"} for n in range(N)], Question)


def corrected(ours, theirs, *files):
    """What the probe makes of these labels, without a run."""
    sides = [[Answer(text, text, "stop", False) for text in own] for own in (ours, theirs)]
    judged = [np.array(["x" in text for text in own], float) for own in (ours, theirs)]
    read = [
        HumanLabel(str(n), "", r["id"], None, None, (r["output"],), float(r["right"]), r.get("drawn"), False)
        for n, rows in enumerate(files)
        for r in rows
    ]  # fmt: skip
    written = Transcript(ASKED, *sides)
    scores = [list(map(Score, own)) for own in judged]
    scored = ScoredTranscript(written, *scores, False, [False] * N)

    def ask_judge(placed):
        return np.array(["x" in one.label.answers[0] for one in placed], float)

    placement = Placement(read, written, judged, np.arange(N), str, ask_judge)
    return LabelledAccuracy(scored, placement, "", True)


def worlds(count):
    for seed in range(count):
        yield seed, *(answers(N, 0.7, 0.3, 0.3, who, seed) for who in ("Ann", "Bob"))


def test_labels_that_were_picked_do_not_bias_a_sample():
    errors = []
    for seed, ours, theirs in worlds(60):
        rejected = [n for n in range(N) if "x" not in ours[n]]
        found = corrected(ours, theirs, on(rejected, ours), on(drawn(80, N, seed), ours, theirs))
        assert found.decide
        gain = accuracy(ours) - accuracy(theirs)
        errors.append([found.ft.estimate.mean - accuracy(ours), found.gain_estimate.mean - gain])
    assert np.abs(np.mean(errors, 0)).max() < 0.02


@pytest.mark.parametrize(
    "picks", [lambda text: "x" not in text, lambda text: "golden" in text or "and" in text]
)
def test_rejected_answers_and_corrections_do_not_move_the_figure(picks):
    for _, ours, theirs in worlds(5):
        rows = [n for n in range(N) if picks(ours[n])][:40]
        found = corrected(ours, theirs, on(rows, ours))
        known = [labels.is_right(text) if n in rows else "x" in text for n, text in enumerate(ours)]
        by_judge = np.mean([("x" in a) - ("x" in b) for a, b in zip(ours, theirs, strict=True)])
        assert found.ft.estimate.mean == pytest.approx(np.mean(["x" in text for text in ours]))
        low, high = found.ft.estimate.limits(0.49)
        assert low < np.mean(known) < high
        assert found.gain_estimate.mean == pytest.approx(by_judge)
        assert corrected(ours, theirs, on(rows, ours, drawn="random")).ft.has_sample


@pytest.mark.parametrize("mark", [{}, {"drawn": "page"}])
def test_labels_left_over_from_unchanged_answers_are_no_sample_until_it_is_whole(mark):
    """The new model keeps the right answers, on which the judge is harsh, and rewords the rest."""
    errors, sample = [], paged(90, N)
    for _, old, theirs in worlds(40):
        new = [text if labels.is_right(text) else f"{text}!" for text in old]
        leftover = on(sample, old, theirs, **mark)
        assert not corrected(new, theirs, leftover).ft.has_sample
        changed = on([n for n in sample if new[n] != old[n]], new, drawn="page")
        assert not corrected(new, theirs, changed).ft.has_sample
        whole = corrected(new, theirs, leftover, changed)
        assert (whole.ft.sampled.sum(), whole.decide) == (90, True)
        errors.append(whole.ft.estimate.mean - accuracy(new))
    assert abs(np.mean(errors)) < 0.02


def test_a_sound_model_seldom_fails_for_want_of_labels():
    fails = 0
    for seed in range(150):
        ours, theirs = answers(N, 0.8, 0.3, 0.3, seed=seed), answers(N, 0.7, 0.3, 0.3, "Bob", seed)
        gain = corrected(ours, theirs, on(drawn(20, N, seed), ours, theirs, drawn="random"))
        asked = {"limit": 0, "is_a_gain": True, "said": "", "what": "", "lacking": ""}
        criterion = Clears(name="base", estimate=gain.gain_estimate, **asked)
        fails += check_estimate(criterion, 0.01).verdict == "fail"
    assert fails <= 0.03 * 150


def test_a_few_changed_answers_in_a_sample_could_have_gone_either_way():
    _, old, theirs = next(worlds(1))
    new = [f"{text}!" if n in SAMPLE[:6] else text for n, text in enumerate(old)]
    found = corrected(new, theirs, on(SAMPLE, old, theirs)).ft
    assert found.has_sample
    assert sum(found.estimate.slack) == pytest.approx(6 / 90)
