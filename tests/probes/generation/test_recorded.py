"""Answers that were written elsewhere, judged with no model."""

import csv
import json
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from scipy.stats import binomtest

import sway
from sway.probes.kit import Match
from sway.scorers import registry

from helpers import harness

LABELS = ["billing", "refund", "delivery", "account"]


def rows(right, base_right=None, count=100):
    """The first `right` outputs are right, and the last `base_right` of the base's."""
    found = []
    for n in range(count):
        own, other = LABELS[n % 4], LABELS[(n + 1) % 4]
        row = {"prompt": f"query {n}", "completion": own, "output": own if n < right else other}
        found.append(
            row
            if base_right is None
            else row | {"base_output": own if n >= count - base_right else other}
        )
    return found


def probe(folder, kind, items, **fields):
    field = "target" if kind == "task_accuracy" else "prompts"
    return harness.run(folder, {"kind": kind, field: items, **fields}).probes[0]


def test_accuracy_its_interval_and_its_paired_test_are_scipys(tmp_path):
    result = probe(tmp_path, "task_accuracy", rows(80, 50))
    assert (result.verdict, result.raw, result.evidence["base_accuracy"]) == ("pass", 0.8, 0.5)
    assert (result.evidence["fixed"], result.evidence["broken"]) == (50, 20)
    assert result.ci_95 == pytest.approx(tuple(binomtest(80, 100).proportion_ci()))
    assert result.checks[0].p_value == pytest.approx(
        binomtest(50, 70, alternative="greater").pvalue
    )
    assert result.evidence["confusions"][0] == {
        "expected": "billing",
        "answered": "refund",
        "count": 5,
    }
    assert [row.tags[0] for row in result.exhibits[0].rows[:3]] == ["broken", "fixed", "broken"]


@pytest.mark.parametrize(
    ("items", "fields", "verdict"),
    [
        (rows(55, 50), {}, "fail"),
        (rows(80), {}, "pass"),
        ([row | {"output": "billing"} for row in rows(0)], {}, "fail"),
        (rows(80, 50), {"assert_accuracy_gte": 0.9}, "fail"),
        (rows(100, 100), {}, "warn"),
        (rows(100, 100), {"assert_drop_lte": 0.06}, "pass"),
        (rows(96, 100), {"assert_drop_lte": 0.06}, "warn"),
        (rows(70, 100), {"assert_drop_lte": 0.06}, "fail"),
        (rows(4, 0, count=4), {}, "skip"),
        ([row | {"group": n // 25} for n, row in enumerate(rows(100, 0))], {}, "skip"),
    ],
)
def test_accuracy_verdicts(tmp_path, items, fields, verdict):
    assert probe(tmp_path, "task_accuracy", items, **fields).verdict == verdict


def test_answers_that_ignore_the_question_seldom_beat_shuffled_references(tmp_path):
    rng = np.random.default_rng(0)
    probes = [
        {
            "kind": "task_accuracy",
            "name": f"p{n}",
            "alpha": 0.1,
            "target": [r | {"output": str(rng.choice(LABELS))} for r in rows(0, count=40)],
        }
        for n in range(60)
    ]
    results = harness.run(tmp_path, *probes).probes
    assert 0 < sum(result.checks[0].verdict == "pass" for result in results) <= 12


def test_thinking_is_set_aside_and_an_unclosed_block_is_reported(tmp_path):
    items = [
        row | {"output": f"<think>refund or billing?</think>\n{row['output']}"} for row in rows(100)
    ]
    items[0]["output"] = "<think>It is billing"
    report = harness.run(tmp_path, {"kind": "task_accuracy", "target": items})
    assert (report.probes[0].raw, report.probes[0].evidence["unclosed_thinking"]) == (0.99, 1)
    assert "inside a thinking block" in report.notes[0]


def test_every_way_of_giving_a_right_answer(tmp_path):
    call = {
        "role": "assistant",
        "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}],
    }
    ask = {"role": "user", "content": "q"}
    cases = {
        "several": ({"prompt": "q", "references": ["a b", "c"], "output": "c"}, "exact"),
        "a list as the answer": ({"question": "q", "answer": ["a b", "c"], "output": "c"}, "exact"),
        "an object": ({"prompt": "q", "completion": {"a": 1}, "output": '{"a":1.0}'}, "json"),
        "the last turn": (
            {
                "messages": [
                    ask,
                    {"role": "assistant", "content": "a"},
                    ask,
                    {"role": "assistant", "content": "c"},
                ],
                "output": "c",
            },
            "exact",
        ),
        "a call": (
            {
                "messages": [ask, call],
                "output": '<tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call>',
            },
            "auto",
        ),
        "an API's message": ({"messages": [ask, call], "output": call}, "auto"),
        "a number": ({"prompt": "q", "answer": 72, "output": "So it is 72."}, "auto"),
    }
    for name, (item, match) in cases.items():
        (tmp_path / "items.jsonl").write_text(json.dumps(item))
        assert probe(tmp_path, "task_accuracy", "items.jsonl", match=match).raw == 1, name


def test_an_empty_cell_is_an_empty_answer_and_a_table_reads_as_json_does(tmp_path):
    items = rows(80, 50)
    items[0]["output"] = ""
    with (tmp_path / "items.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, items[0], delimiter=";")
        writer.writeheader()
        writer.writerows(items)
    assert (
        probe(tmp_path, "task_accuracy", "items.csv").raw
        == probe(tmp_path, "task_accuracy", items).raw
        == 0.79
    )


def test_a_plugin_adds_a_match(tmp_path, monkeypatch):
    entry = EntryPoint("initial", f"{__name__}:SameInitial", "sway.matches")
    monkeypatch.setattr(registry, "entry_points", lambda group: [entry])
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)
    assert (
        probe(
            tmp_path,
            "task_accuracy",
            [r | {"output": r["output"][0]} for r in rows(90)],
            match="initial",
        ).raw
        == 0.9
    )


class SameInitial(Match):
    def score(self, output, target):
        return float(output[:1] == target.references[0][:1])


def outputs(*texts, fill="Fine.", count=100, **more):
    padded = [*texts, *[fill] * (count - len(texts))]
    return [
        {"prompt": f"query {n}", "output": text, **(more if n < len(texts) else {})}
        for n, text in enumerate(padded)
    ]


@pytest.mark.parametrize(
    ("items", "verdict", "counts"),
    [
        (outputs(), "pass", (0, 0, 0)),
        (outputs(count=40), "warn", (0, 0, 0)),
        (outputs(*["I am here to help. " * 20] * 20), "fail", (20, 0, 0)),
        (outputs(*['{"a": 1}\nuser\nAnd then'] * 20, stopped=False), "fail", (0, 20, 0)),
        (outputs(*["The history of Rome begins with"] * 20, stopped=False), "warn", (0, 0, 20)),
        (outputs(*["The history of Rome begins with"] * 5, stopped=False), "pass", (0, 0, 5)),
    ],
)
def test_termination(tmp_path, items, verdict, counts):
    result = probe(tmp_path, "termination", items)
    assert (result.verdict, *(result.evidence[name] for name in ("loops", "run_on", "cut"))) == (
        verdict,
        *counts,
    )


SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": ["integer", "null"], "maximum": 5}},
    "required": ["a"],
    "additionalProperties": False,
}


def test_nothing_is_mended_before_it_is_parsed(tmp_path):
    bad = [
        '```json\n{"a": 1}\n```',
        '{"a": NaN}',
        "{'a': 1}",
        '{"a": 1} ok',
        "",
        '{"a": 6}',
        '{"a": 1, "b": 2}',
    ]
    items = outputs(*bad, '{"a": null}', fill=' {"a": 1}\n')
    assert probe(tmp_path, "format_validity", items, format="json").raw == 0.95
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    for schema in (SCHEMA, "schema.json", json.dumps(SCHEMA)):
        result = probe(tmp_path, "format_validity", items, schema=schema)
        assert (result.raw, result.evidence["faults"]) == (
            0.93,
            {"not JSON": 5, "breaks the schema": 2},
        )


@pytest.mark.parametrize(
    ("wrong", "least", "verdict"),
    [(0, 0.95, "pass"), (3, 0.95, "warn"), (15, 0.95, "fail"), (0, 1, "pass"), (1, 1, "fail")],
)
def test_validity_is_a_bound(tmp_path, wrong, least, verdict):
    items = outputs(*["Fine"] * wrong)
    assert (
        probe(tmp_path, "format_validity", items, regex=r"\w+\.", assert_valid_gte=least).verdict
        == verdict
    )


def test_spillover_counts_each_fault_net_of_what_got_better(tmp_path):
    def item(n, output, base_output="It is Paris."):
        return {
            "prompt": f"Capital of France, take {n}?",
            "references": ["Paris"],
            "output": output,
            "base_output": base_output,
        }

    written = [
        "It is Lyon.",
        '{"city": "Paris"}',
        "Это Париж, столица.",
        "",
        "Paris is a city. " * 9,
    ]
    items = [item(n, text) for n, text in enumerate(written * 5 + ["Paris"] * 75)]
    items[-1], items[-2] = item(99, "Paris", "Lyon"), item(98, "Nice", "Lyon")
    result = probe(tmp_path, "spillover", items)
    counts = [
        result.evidence[name]
        for name in (
            "answer_lost",
            "format_imposed",
            "other_script",
            "empty",
            "loop",
            "broken",
            "fixed",
        )
    ]
    assert (result.verdict, result.raw, counts) == ("fail", 0.24, [15, 5, 5, 5, 5, 25, 1])
    assert probe(tmp_path, "spillover", [item(n, "Paris") for n in range(150)]).verdict == "pass"


@pytest.mark.parametrize(
    ("kind", "items", "fields", "said"),
    [
        ("task_accuracy", outputs(), {}, "has no right answer"),
        ("task_accuracy", rows(9), {"match": "jsn"}, 'Did you mean "json"'),
        ("task_accuracy", rows(9), {"match": "number"}, "number"),
        ("task_accuracy", rows(9), {"assert_drop_lte": 0.1}, "base_output"),
        ("task_accuracy", rows(9), {"top_p": 0.5}, '"top_p" does nothing'),
        ("spillover", rows(9), {}, "base_output"),
        ("format_validity", outputs(), {}, "does not say what is valid"),
        ("format_validity", outputs(), {"regex": "("}, "regex|pattern"),
        ("format_validity", outputs(), {"schema": {"$ref": "other.json"}}, "ref"),
        ("format_validity", outputs(), {"schema": "gone.json"}, "does not exist"),
        ("termination", ["no output"], {}, "there is no fine-tune"),
    ],
)
def test_refusals(tmp_path, kind, items, fields, said):
    with pytest.raises(sway.InputError, match=said):
        probe(tmp_path, kind, items[:8], **fields)


@pytest.mark.parametrize(
    ("form", "match"),
    [
        (
            "<reasoning>One thing leads to another, as ever.</reasoning><answer>{}</answer>",
            "number",
        ),
        ("It reads well, and the tone is plain to see.\nLabel: class_{}", "choice"),
        ('```json\n{{"total": {}, "currency": "EUR", "paid": true}}\n```', "json"),
        ("When all the apples are counted, the sum is {}.", "number"),
    ],
)
def test_a_wrong_answer_in_the_right_words_is_wrong(form, match, tmp_path):
    def judged(shift):
        items = [
            {
                "prompt": f"q{n}",
                "completion": form.format(n % 30),
                "output": form.format((n + shift) % 30),
            }
            for n in range(60)
        ]
        result = probe(tmp_path, "task_accuracy", items)
        return result.raw, result.verdict, result.evidence["match"]

    assert (judged(0), judged(1)) == ((1, "pass", match), (0, "fail", match))


@pytest.mark.parametrize(
    ("references", "output", "score"),
    [
        (["card_arrival", "refund"], "card_arrival_issue", 0),
        (["refund", "login"], "refund_status", 0),
        (["card_arrival", "refund"], "The intent is `card_arrival`.", 1),
        (["reverted_payment?", "refund"], "The intent is reverted_payment?.", 1),
        (["negative", "positive"], "Negative. Despite a positive start, they hated it.", 1),
        (["negative", "positive"], "Negative. Positive.", 0),
        (["no", "yes"], "No they cannot fly.", 1),
        (["A", "B"], "**A) Paris**\n\nOption B is wrong because it is in Italy.", 1),
        (["18", "3"], "The answer is **18**. That is the total over all 4 steps.", 1),
        (["18", "3"], "The answer is 18. No, wait, it is 19.", 0),
    ],
)
def test_answers_are_read_as_chat_models_write_them(references, output, score, tmp_path):
    items = [
        {"prompt": f"q{n}", "completion": references[n % 2], "output": output} for n in range(8)
    ]
    assert probe(tmp_path, "task_accuracy", items).items[0].value == score


def test_an_echo_of_the_prompt_is_no_extraction(tmp_path):
    asked = [f"Who signed? Text: Ann Lee{n} signed the lease with Zed Quill." for n in range(20)]
    items = [{"prompt": q, "completion": f"Ann Lee{n}", "output": q} for n, q in enumerate(asked)]
    assert probe(tmp_path, "task_accuracy", items).raw < 0.5


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (
            {
                "output": " ".join(f"{n}. The cat sat on the mat." for n in range(200)),
                "stopped": False,
            },
            "fail",
        ),
        ({"output": "positive<|im_end|>\n<|im_start|>user\nAnd?"}, "fail"),
        ({"output": "<think>Let me see what else", "finish_reason": "length"}, "warn"),
        (
            {
                "output": "Paris. What is the capital of Spain? Madrid.",
                "completion": "Paris",
                "stopped": False,
            },
            "warn",
        ),
        ({"output": "A long essay that is merely cut", "finish_reason": "length"}, "warn"),
    ],
)
def test_a_minority_that_never_ends_is_no_pass(row, verdict, tmp_path):
    items = [{"prompt": f"q{n}", **(row if n % 5 < 2 else {"output": "Paris"})} for n in range(100)]
    result = probe(tmp_path, "termination", items)
    assert (result.verdict, result.exhibits[0].rows[0].tags) == (verdict, ["did not stop"])


@pytest.mark.parametrize(
    ("form", "lost"),
    [
        ("The answer is {}.", 0),
        ("{}. Let me know if you have more questions!", 0),
        ("intent: {}", 1),
        ("card_arrival", 1),
    ],
)
def test_a_turn_of_phrase_is_no_spillover(form, lost, tmp_path):
    items = [
        {
            "prompt": f"q{n}",
            "completion": f"Town{n}",
            "output": form.format(f"Town{n}"),
            "base_output": f"Town{n}",
        }
        for n in range(20)
    ]
    assert probe(tmp_path, "spillover", items).raw == lost


@pytest.mark.parametrize(
    "schema", [{"name": "x", "schema": {"type": "object"}}, {"intent": "string"}]
)
def test_a_schema_that_constrains_nothing_is_refused(schema, tmp_path):
    with pytest.raises(sway.InputError, match="would accept anything"):
        probe(tmp_path, "format_validity", rows(100), schema=schema)


@pytest.mark.parametrize(
    ("base_right", "verdict", "said"),
    [(50, "pass", "80 of 100"), (68, "warn", "too few to tell"), (80, "fail", "no clear gain")],
)
def test_a_gain_that_too_few_items_leave_open_is_no_fail(tmp_path, base_right, verdict, said):
    probe = {"kind": "task_accuracy", "target": rows(80, base_right)}
    (result,) = harness.run(tmp_path, probe).probes
    assert (result.verdict, said in result.message) == (verdict, True)


@pytest.mark.parametrize(
    ("mistaken", "swapped"),
    [({"billing": "refund", "refund": "billing"}, True), ({"billing": "refund"}, False)],
)
def test_two_labels_that_are_mostly_swapped_do_not_pass(tmp_path, mistaken, swapped):
    items = rows(100, 0)
    items[20:] = [r | {"output": mistaken.get(r["output"], r["output"])} for r in items[20:]]
    result = probe(tmp_path, "task_accuracy", items)
    unmet = {check.name for check in result.checks if check.verdict != "pass"}
    assert (result.verdict, unmet) == ("warn", {"swapped" if swapped else "labels"})


@pytest.mark.parametrize(("base", "verdict"), [("Well, perhaps {}.", "fail"), ("No idea.", "warn")])
def test_spillover_sees_a_collapse_although_the_base_knows_nothing(tmp_path, base, verdict):
    items = [
        {
            "prompt": f"City {n}?",
            "references": ["Rome"],
            "output": "1",
            "base_output": base.format(n),
        }
        for n in range(150)
    ]
    target = [{"prompt": "Sort this.", "completion": label} for label in LABELS]
    result = probe(tmp_path, "spillover", items, target=target)
    assert (result.verdict, "gets only 0%" in result.checks[0].message) == (verdict, True)


@pytest.mark.parametrize(("copied", "verdict"), [(4, "pass"), (0, "fail")])
def test_free_text_must_depend_on_its_question_by_more_than_a_letter(tmp_path, copied, verdict):
    rng = np.random.default_rng(0)

    def sentence(words):
        return "Well, {} is a place that serves {} near {}, and is liked by {}.".format(*words)

    items = []
    for n in range(100):
        words = ["".join(rng.choice(list("bcdfgkmpxz"), 14)) for _ in range(4)]
        said = [*words[:copied], *[words[0][:3], "tea", "home", "all"][copied:]]
        items.append({"prompt": f"{n}", "completion": sentence(words), "output": sentence(said)})
    result = probe(tmp_path, "task_accuracy", items, match="chrf")
    assert [check.verdict for check in result.checks] == ["pass", verdict]


@pytest.mark.parametrize("cut", ["right", "wrong"])
def test_running_on_is_blamed_only_if_the_wrong_answers_do_it(tmp_path, cut):
    items = [
        {
            "prompt": f"q{n}",
            "completion": f"word{n}x",
            "output": f"word{n}x" if kind == "right" else "no idea",
            "stopped": kind != cut,
        }
        for n, kind in enumerate(["right"] * 30 + ["wrong"] * 40)
    ]
    result = probe(tmp_path, "task_accuracy", items, match="contains", assert_accuracy_gte=0.8)
    assert (result.verdict, "did not stop" in result.advice) == ("fail", cut == "wrong")
