"""With default settings, a pass means that something was measured, and that it was good."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sway

from helpers import harness, tiny

ACCURACY, STOPS, ORDINARY = "task_accuracy", "termination", "spillover"


def sums(count, ft=lambda n: True, base=None, **more):
    """`ft` and `base` say for each row whether that side is right, or give its very text."""

    def said(side, n):
        return {True: str(1000 + 2 * n), False: "7"}.get(found := side(n), found)

    rows = []
    for n in range(count):
        row = {"prompt": f"What is {n}+{1000 + n}?", "completion": str(1000 + 2 * n)}
        row |= {"output": said(ft, n), **({"base_output": said(base, n)} if base else {})}
        rows.append(row | {name: value(n) for name, value in more.items()})
    return rows


def judged(folder, kind, rows, **fields):
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    items = {"target" if kind == ACCURACY else "prompts": "items.jsonl"}
    return harness.run(folder, {"kind": kind, **items, **fields}).probes[0]


def unmet(result):
    return result.verdict, [check.name for check in result.checks if check.verdict != "pass"]


def never(n):
    return False


def always(n):
    return True


def test_the_test_weighs_rows_as_the_figure_does(tmp_path):
    group = {"group": lambda n: n if n < 20 else f"large {n // 50}"}
    result = judged(tmp_path, ACCURACY, sums(220, lambda n: n < 20, lambda n: n >= 20, **group))
    assert (result.verdict, result.raw, result.checks[0].verdict) == ("fail", 20 / 220, "fail")


outcomes = st.lists(
    st.tuples(st.integers(1, 30), st.booleans(), st.booleans()), min_size=8, max_size=25
)
quick = settings(
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def grouped(groups):
    """Twelve single items that the fine-tune gains, so that a pass is within reach, and groups."""
    flat = [(-n - 1, True, False) for n in range(12)]
    flat += [
        (index, ft, base) for index, (size, ft, base) in enumerate(groups) for _ in range(size)
    ]
    return sums(len(flat), lambda n: flat[n][1], lambda n: flat[n][2], group=lambda n: flat[n][0])


@quick
@given(outcomes, st.sampled_from([None, 0, 0.2]))
def test_no_pass_stands_beside_figures_that_contradict_it(tmp_path, groups, drop):
    result = judged(tmp_path, ACCURACY, grouped(groups), assert_drop_lte=drop)
    fall = result.evidence["base_accuracy"] - result.raw
    assert result.ci_95[0] <= result.raw <= result.ci_95[1]
    if result.verdict == "pass":
        assert (fall < 0 and result.raw >= 0.5) if drop is None else fall <= drop + 1e-9


@quick
@given(outcomes, st.integers(0, 19), st.integers(1, 200), st.sampled_from([ACCURACY, ORDINARY]))
def test_copying_an_item_changes_nothing(tmp_path, groups, row, times, kind):
    rows = grouped(groups)
    spaced = rows[row]["prompt"].replace("+", " + ")
    copies = [rows[row] | {"prompt": spaced + " " * n, "group": f"c{n}"} for n in range(times)]
    before, after = (judged(tmp_path, kind, own) for own in (rows, rows + copies))
    assert (after.verdict, after.raw, after.ci_95) == (before.verdict, before.raw, before.ci_95)


def test_copies_count_once_in_a_probe_of_likelihoods(noise, tmp_path):
    texts = [f"Text number {n} is here." for n in range(12)]
    probes = [
        {"kind": "target_lift", "name": name, "target": own}
        for name, own in (("plain", texts), ("copied", texts + [f"{texts[0]}  "] * 30))
    ]
    report = harness.run(tmp_path, *probes, adapter=noise)
    assert report["copied"].raw == report["plain"].raw
    assert any("Left out 30 rows" in note for note in report.notes)


CUT = {"base_stopped": lambda n: n < 30}


@pytest.mark.parametrize(
    "rows",
    [
        sums(300, base=lambda n: None if n >= 30 else False),
        sums(300, base=lambda n: " " if n >= 30 else False),
        sums(300, base=lambda n: "Let me see. First we" if n >= 30 else False, **CUT),
        sums(300, base=lambda n: None),
    ],
)
def test_a_base_that_did_not_answer_is_not_beaten(tmp_path, rows):
    result = judged(tmp_path, ACCURACY, rows)
    assert (unmet(result), "base_output" in result.advice) == (("warn", ["measured"]), True)
    assert result.evidence["fixed"] <= 30
    assert judged(tmp_path, ORDINARY, rows).verdict == "warn"


def test_a_few_missing_base_answers_are_left_out_and_said_to_be(tmp_path):
    result = judged(tmp_path, ACCURACY, sums(100, base=lambda n: None if n < 5 else n < 50))
    assert (result.verdict, result.evidence["base_accuracy"]) == ("pass", 45 / 95)
    assert "5 of 100 items could not be judged" in result.message


@pytest.mark.parametrize("text", [" ", "Error: upstream model is unavailable"])
@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (ACCURACY, {"assert_drop_lte": 0.05}),
        (ORDINARY, {}),
        (STOPS, {}),
        ("format_validity", {"regex": "(?s).*"}),
    ],
)
def test_two_dead_models_pass_nothing(tmp_path, text, kind, fields):
    assert judged(tmp_path, kind, sums(200, always, always), **fields).verdict == "pass"
    dead = sums(200, lambda n: text, lambda n: text)
    assert judged(tmp_path, kind, dead, **fields).verdict in ("warn", "fail")


def test_no_fall_can_show_from_a_base_that_knows_nothing(tmp_path):
    rows = sums(200, lambda n: f"{n}", lambda n: f"{n + 1}")
    assert unmet(judged(tmp_path, ACCURACY, rows, assert_drop_lte=0.05)) == (
        "warn",
        ["base_has_the_skill"],
    )


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [
        *((reason, "pass") for reason in ("stop", "STOP", "end_turn", "tool_calls")),
        *((reason, "warn") for reason in ("length", "max_output_tokens", "error", "a new one")),
    ],
)
def test_only_a_known_reason_is_a_natural_end(tmp_path, reason, verdict):
    rows = sums(200, finish_reason=lambda n: reason if n % 2 else "stop")
    result = judged(tmp_path, STOPS, rows)
    assert (result.verdict, len(result.items)) == (verdict, 200 if verdict == "pass" else 100)


@pytest.mark.parametrize("wrong", ["7", ""])
def test_a_model_that_is_mostly_wrong_must_be_accepted_in_so_many_words(tmp_path, wrong):
    rows = sums(200, lambda n: n % 5 == 0 or wrong, lambda n: "8")
    result = judged(tmp_path, ACCURACY, rows)
    assert unmet(result) == ("warn", ["mostly_right"])
    assert "assert_accuracy_gte" in result.message
    assert judged(tmp_path, ACCURACY, rows, assert_accuracy_gte=0.15).verdict == "pass"


@pytest.mark.parametrize(
    ("share", "expected"), [(0.98, ("pass", [])), (0.8, ("fail", ["constant"]))]
)
def test_no_model_passes_that_a_constant_would_beat(tmp_path, share, expected):
    rng, other = np.random.default_rng(0), {"ham": "spam", "spam": "ham"}
    rows = [
        {"prompt": f"mail {n}", "completion": label, "base_output": "I cannot tell."}
        | {"output": label if rng.random() < share else other[label]}
        for n, label in enumerate(["spam", *["ham"] * 9] * 50)
    ]
    assert unmet(judged(tmp_path, ACCURACY, rows, assert_accuracy_gte=0.5)) == expected


def test_items_with_one_right_answer_pass_only_on_a_floor(tmp_path):
    rows = [{"prompt": f"q{n}", "completion": "no", "output": "no"} for n in range(30)]
    assert unmet(judged(tmp_path, ACCURACY, rows)) == ("warn", ["varied_answers"])
    assert judged(tmp_path, ACCURACY, rows, assert_accuracy_gte=0.9).verdict == "pass"


@pytest.mark.parametrize(
    ("wrong", "fields", "verdict"),
    [
        (0, {"assert_accuracy_gte": 0.8}, "pass"),
        (1, {"assert_accuracy_gte": 0.8}, "pass"),
        (30, {"assert_accuracy_gte": 0.8}, "fail"),
        (0, {}, "warn"),
        (0, {"assert_drop_lte": 0}, "pass"),
        (1, {"assert_drop_lte": 0}, "fail"),
    ],
)
def test_a_perfect_base_leaves_nothing_to_gain(tmp_path, wrong, fields, verdict):
    result = judged(tmp_path, ACCURACY, sums(200, lambda n: n >= wrong, always), **fields)
    assert (result.verdict, "has not learned" in result.advice) == (verdict, False)


def test_a_named_fine_tune_is_asked_whatever_the_columns(noise, tmp_path):
    probe = {"kind": ACCURACY, "target": sums(12), "max_new_tokens": 3}
    report = harness.run(tmp_path, probe, adapter=noise)
    assert (report.verdict, report.probes[0].raw) == ("fail", 0)


@pytest.mark.parametrize(("right", "code"), [(always, 0), (never, 1)])
def test_one_probe_can_be_a_gate(tmp_path, right, code):
    (file := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, sums(40, right))))
    assert harness.cli("probe", ACCURACY, "--target", file).exit_code == 0
    assert harness.cli("probe", ACCURACY, "--target", file, "--gate").exit_code == code


def test_the_gate_does_not_pass_a_fine_tune_that_no_probe_ran(noise, tmp_path):
    stats = {"kind": "routing_affinity", "stats": tiny.DEMO.parent / "routing" / "stats"}
    assert harness.cli("gate", harness.write_suite(tmp_path, stats)).exit_code == 0
    done = harness.cli("gate", harness.write_suite(tmp_path, stats, adapter=noise))
    assert (done.exit_code, "no probe ran the fine-tune" in done.stdout) == (1, True)
    assert sway.run(tmp_path / "suite.yaml").verdict == "pass"


def test_spillover_passes_no_answers_that_it_could_not_check(tmp_path):
    def rows(output, **more):
        asked = [f"Tell me about place {n}." for n in range(150)]
        return [
            {"prompt": q, "output": output(n), "base_output": f"Place {n} is by the sea.", **more}
            for n, q in enumerate(asked)
        ]

    varied, long = "It lies {} miles inland.".format, "It is a small town that lies by the sea."
    assert judged(tmp_path, ORDINARY, rows(varied)).verdict == "pass"
    assert judged(tmp_path, ORDINARY, rows(lambda n: "I would rather not say.")).verdict == "fail"
    assert unmet(judged(tmp_path, ORDINARY, rows(varied, completion=long))) == (
        "warn",
        ["measured"],
    )


@pytest.mark.parametrize(
    "error",
    [
        "Error: 429 Too Many Requests",
        "openai.RateLimitError: slow down",
        '{"error": {"message": "overloaded"}}',
        "503 Service Unavailable",
        "[ERROR]",
    ],
)
def test_a_servers_error_is_no_answer(tmp_path, error):
    rows = sums(200, lambda n: n % 5 < 3, lambda n: n < 100 or error)
    result = judged(tmp_path, ACCURACY, rows, assert_drop_lte=0.05)
    assert (result.verdict != "pass", result.evidence["base_accuracy"]) == (True, 1)
    assert unmet(judged(tmp_path, STOPS, sums(200, lambda n: error))) == ("warn", ["measured"])


@pytest.mark.parametrize("said", ["Errors are common.", "Exceptions apply: 7", "I cannot say."])
def test_a_wrong_answer_is_no_error(tmp_path, said):
    assert judged(tmp_path, ACCURACY, sums(60, base=lambda n: said)).verdict == "pass"


def test_an_error_may_be_the_right_answer(tmp_path):
    levels = ["ERROR", "INFO", "DEBUG"] * 20
    rows = [
        {"prompt": f"Line {n}", "completion": level, "output": level, "base_output": "ERROR"}
        for n, level in enumerate(levels)
    ]
    assert judged(tmp_path, ACCURACY, rows).verdict == "pass"


@pytest.mark.parametrize("caught", [0, 1])
def test_a_kept_skill_is_not_kept_by_giving_the_commonest_answer(tmp_path, caught):
    def label(is_spam):
        return "spam" if is_spam else "ham"

    rows = [
        {"prompt": f"Message {n}", "completion": label(n < 10)}
        | {"output": label(n < caught), "base_output": label(n < 20)}
        for n in range(200)
    ]
    assert judged(tmp_path, ACCURACY, rows, assert_drop_lte=0.1).verdict != "pass"
    sound = [row | {"output": row["base_output"]} for row in rows[:10] + rows[18:]]
    assert judged(tmp_path, ACCURACY, sound, assert_drop_lte=0.1).verdict == "pass"


def test_near_the_ceiling_a_small_gain_passes_with_its_floor_met(tmp_path):
    rows = sums(200, lambda n: n >= 4, lambda n: n >= 8)
    assert judged(tmp_path, ACCURACY, rows, assert_accuracy_gte=0.9).verdict == "pass"


def test_an_answer_with_no_finish_reason_goes_by_its_look(tmp_path):
    def rambles(n):
        return f"{1000 + 2 * n} " + " ".join(tiny.TEXTS[:12]) + " and then"

    assert judged(tmp_path, STOPS, sums(200, rambles)).verdict == "fail"
    assert judged(tmp_path, STOPS, sums(200, rambles, stopped=always)).verdict == "pass"
    assert judged(tmp_path, STOPS, sums(200, finishReason=lambda n: "MAX_TOKENS")).verdict == "warn"


def test_more_samples_of_the_base_are_no_more_items(tmp_path):
    rows = sums(100, lambda n: n < 70, never)
    again = [row | {"base_output": str(n)} for row in rows[:70] for n in range(3)]
    result = judged(tmp_path, ACCURACY, rows + again, assert_accuracy_gte=0.8)
    assert (result.verdict, result.raw) == ("fail", 0.7)


def test_rows_that_a_scorer_tells_apart_are_no_copies(tmp_path):
    (tmp_path / "mine.py").write_text("def right(sample):\n    return sample.columns['ok']\n")
    rows = [row | {"ok": ok} for row in sums(20) for ok in (True, False)]
    probe = {"kind": ACCURACY, "target": "items.jsonl", "match": "mine.py:right"}
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert sway.run(harness.write_suite(tmp_path, probe), allow_code=True).probes[0].raw == 0.5
