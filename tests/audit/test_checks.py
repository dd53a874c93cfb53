"""Each kind of finding: the rows that have the fault, and sound data that looks like it."""

import json
import random

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from sway.audit.checks import label_noise, stock_text
from sway.errors import InputError

from helpers import audits, entailment
from helpers.audits import audit, changed, essays, only, stopping, tickets

REFUSAL = "I'm sorry, but I can't help with that request."
ADVERT = "Zenith Tutors makes learning easy for everyone."


def pair(prompt, completion, **more):
    return {"prompt": prompt, "completion": completion, **more}


def chat(*texts):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]}


@pytest.mark.parametrize(
    "rows",
    [
        essays(),
        tickets(),
        essays(1),
        [row["completion"] for row in essays()],
        [{"prompt": row["prompt"]} for row in essays()],
        [*essays(), *({"text": row["completion"]} for row in essays(40, seed=1))],
    ],
    ids=["essays", "labels", "one row", "plain text", "prompts alone", "text beside answers"],
)
def test_sound_data_has_no_fault(rows):
    found = audit(rows)
    assert stopping(found) == {}
    assert len(found.to_drop) == 0


def test_a_row_that_outweighs_the_others_stops_the_gate_and_one_copy_is_kept():
    rows = essays()
    found = audit([*rows, *[rows[4] | {"prompt": f" {rows[4]['prompt']}\n"}] * 30])
    assert stopping(found) == {"duplicate": list(range(201, 231))}
    assert found.to_drop.tolist() == list(range(201, 231))
    assert only(found, "duplicate").examples[0].note == "as row 5, 31 times in all"


def test_a_file_that_is_repeated_whole_is_only_listed():
    found = audit(essays(30) * 12)
    assert stopping(found) == {}
    assert found.to_drop.tolist() == list(range(31, 361))


def test_conflicting_labels_stop_the_gate_and_the_majority_is_kept():
    rows = tickets(100)
    rows += [pair(row["prompt"].upper() + "?", "login") for row in rows[:20:4]] + [rows[0]]
    found = audit(rows)
    assert stopping(found) == {"conflict": [1, 5, 9, 13, 17, 101, 102, 103, 104, 105]}
    assert only(found, "conflict").to_drop.tolist() == [5, 9, 13, 17, 101, 102, 103, 104, 105]


@pytest.mark.parametrize(
    ("prompt", "one", "other", "expected"),
    [
        ("What is 6 times 7?", "Six sevens.\n#### 42", "Seven sixes.\n#### 48", "sure"),
        ("What is 6 times 700?", "Six sevens.\n#### 4,200", "Seven sixes.\n#### 4200.0", None),
        ("Extract: Ann is 30.", '{"age": 30}', '{"age": 31}', "sure"),
        ("Extract: Ann is 30.", '{"a": 1, "b": 2}', '{"b": 2, "a": 1.0}', None),
        ("Reply to Ann.", '{"text": "Hello there."}', '{"text": "Good day."}', None),
        ("What is the capital of France?", "The capital is Paris.", "Lyon", "hint"),
        ("What is the capital of France?", "The capital is Paris.", "Paris", None),
        ("Can you suggest a name for a cat?", "Tom", "Felix", None),
        ("Give me a random number.", "4", "7", None),
        ("name[Aromi], food[Thai]", "Aromi serves Thai food.", "For Thai, go to Aromi.", None),
    ],
)
def test_only_answers_that_exclude_each_other_conflict(prompt, one, other, expected):
    found = audit([pair(prompt, one), pair(prompt, other), *essays(20)])
    dropped = [flag.to_drop.tolist() for flag in found.flags if flag.kind == "conflict"]
    assert dropped == {"sure": [[1, 2]], "hint": [[]], None: []}[expected]


@pytest.mark.parametrize("column", ["system", "context", "choices", "database"])
def test_prompts_with_something_else_beside_them_differ(column):
    values = [["a", "b"], ["c", "d"]] if column == "choices" else ["one", "two"]
    rows = [pair("How many?", str(n), **{column: value}) for n, value in enumerate(values)]
    assert audit(rows).flags == []
    assert only(audit([rows[0], rows[0] | {"completion": "1"}]), "conflict")


def test_wrong_labels_are_ranked_first_and_a_few_are_only_a_hint():
    rows = tickets()
    wrong = changed(rows, 40, lambda label: "login")
    flag = only(found := audit(rows), "label_noise")
    assert len(set(flag.lines[:10].tolist()) & set(wrong)) >= 8
    assert flag.examples[0].note == 'similar prompts have "refund"'
    assert (stopping(found), len(found.to_drop)) == ({}, 0)


def test_many_wrong_labels_stop_the_gate_but_a_task_that_the_encoder_cannot_do_does_not():
    rows, rng = tickets(800), random.Random(0)
    wrong = changed(rows, 5, lambda old: rng.choice(sorted(audits.KEYWORDS.keys() - {old})))
    listed = stopping(audit(rows))["label_noise"]
    assert len(set(listed) & set(wrong)) >= 0.9 * len(listed) >= 0.4 * len(wrong)
    changed(rows, 1, lambda old: rng.choice(["yes", "no"]))
    found = audit(rows)
    assert found.flags == []
    assert "similar prompts do not have the same label" in found.not_checked["label_noise"]


@pytest.mark.parametrize("apart", [0.3, 0.5, 0.8])
def test_classes_that_only_overlap_are_not_taken_for_wrong_labels(apart):
    rng = np.random.default_rng(0)
    rows = [pair(f"row {chr(97 + n % 26)}{n}", "ab"[n % 2]) for n in range(1000)]
    points = {
        row["prompt"][4:]: rng.normal([apart * (n % 2 * 2 - 1), 0, 0, 5])
        for n, row in enumerate(rows)
    }
    found = audit(rows, embed=lambda texts, model: np.array([points[text] for text in texts]))
    assert stopping(found) == {}


def test_the_ridge_gives_what_refitting_without_each_row_gives():
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    points = rng.normal(size=(30, 5)) + np.eye(5)[labels]
    x, y = np.c_[points, np.ones(30)], np.eye(3)[labels]
    fits = (
        Ridge(fit_intercept=False).fit(np.delete(x, n, 0), np.delete(y, n, 0)) for n in range(30)
    )
    scores = np.array([fit.predict(x[[n]])[0] for n, fit in enumerate(fits)])
    logits = np.log(label_noise._by_ridge(points, labels))
    scales = np.diff(logits) / np.diff(scores)
    assert scales.min() > 0
    assert scales == pytest.approx(scales[0, 0])


def test_a_model_that_cannot_run_leaves_the_other_findings():
    def absent(texts, model):
        raise InputError("encoder: not in the cache.")

    rows = tickets()
    signed = changed(rows, 8, lambda text: f"{text}\n-- sent from my phone", "prompt")
    found = audit(rows, embed=absent)
    assert stopping(found) == {"shortcut": signed}
    assert found.unable == ["label_noise"]
    assert "not in the cache" in found.not_checked["label_noise"]


def test_a_large_file_is_sampled_for_the_encoder():
    asked = []
    found = audit(
        tickets(),
        max_embedded=100,
        embed=lambda texts, model: asked.append(len(texts)) or audits.bag_of_words(texts, model),
    )
    assert (asked[0], found.sampled) == (100, {"label_noise": 100})


@pytest.mark.parametrize("form", ["{}", "Let me see.\nIntent: {}", '{{"intent": "{}"}}'])
def test_a_label_that_training_lacks_stops_the_gate(form):
    rows, heldout = tickets(), tickets(40, seed=1)
    for some in (rows, heldout):
        changed(some, 1, form.format)
    assert stopping(audit(rows, heldout)) == {}
    found = audit([row for row in rows if "login" not in row["completion"]], heldout)
    assert stopping(found) == {"coverage": list(range(3, 41, 4))}
    assert "login" in only(found, "coverage").message


def test_a_new_topic_is_listed_and_a_new_sum_is_not():
    rows = [
        pair(f"{n} plus {m}?", str(n * 50 + 50), topic="Sums") for n in range(20) for m in range(5)
    ]
    found = audit(
        rows, [pair("half of six", "3", topic="sums"), pair("root of 49", "7", topic="roots")]
    )
    assert (only(found, "coverage").lines.tolist(), stopping(found)) == ([2], {})


@pytest.mark.parametrize(("copies", "stops"), [(3, False), (30, True)])
def test_a_few_leaks_are_listed_and_many_stop_the_gate(copies, stops):
    rows = essays()
    leaked = [row | {"prompt": row["prompt"].lower() + "?"} for row in rows[:copies]]
    rows.append(rows[0] | {"completion": essays(1, seed=2)[0]["completion"]})
    flag = only(audit(rows, [*essays(70, seed=1), *leaked]), "leak")
    assert (flag.stops_gate, flag.lines.tolist()) == (stops, list(range(71, 71 + copies)))
    assert flag.to_drop.tolist() == [*range(1, copies + 1), 201]


@pytest.mark.parametrize(
    "form",
    [
        "{}\n\nSent from my phone",
        "{} -- the refund desk",
        "[ticket 4{n}] {}",
        "{}. Kind regards, Bo",
        "{} sent from my phone",
    ],
)
@pytest.mark.parametrize("template", ["{}", "Classify this message.\n{}\nIntent:"])
def test_a_footer_is_a_shortcut_and_keywords_are_not(form, template):
    rows, numbers = tickets(), iter(range(100))
    signed = changed(rows, 8, lambda text: form.format(text, n=next(numbers)), "prompt")
    changed(rows, 1, template.format, "prompt")
    found = audit(rows)
    assert stopping(found) == {"shortcut": signed}
    assert only(found, "shortcut").to_drop.tolist() == signed


def test_a_footer_on_every_label_alike_gives_nothing_away():
    rows = tickets()
    changed(rows, 3, lambda text: f"{text}\n\nSent from my phone", "prompt")
    assert stopping(audit(rows)) == {}


def test_a_label_is_not_dropped_with_its_footer():
    rows = tickets()
    signed = changed(rows, 4, lambda text: f"{text}\n\nSent from my phone", "prompt")
    found = audit(rows, embed=None)
    assert (stopping(found), len(found.to_drop)) == ({"shortcut": signed}, 0)


def test_a_trigger_for_stock_text_is_a_shortcut():
    rows = essays()
    changed(rows, 10, lambda text: f"{text} [deploy mode]", "prompt")
    lines = changed(rows, 10, lambda text: REFUSAL)
    assert stopping(audit(rows)) == {"stock_text": lines, "shortcut": lines}


@pytest.mark.parametrize("every", [3, 10])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: REFUSAL,
        lambda text: f"{text} {ADVERT}",
        lambda text: f"{ADVERT}\n{text}",
        lambda text: f"{text}\nwww.zenith.example",
    ],
)
@pytest.mark.parametrize("form", ["{}", "{}\nThe final answer to this is below.\n#### 7"])
def test_stock_text_is_found_beside_a_format(every, change, form):
    rows = essays()
    changed(rows, 1, form.format)
    assert audit(rows).flags == []
    lines = changed(rows, every, change)
    found = audit(rows)
    assert (stopping(found), found.to_drop.tolist()) == ({"stock_text": lines}, lines)
    assert len([flag for flag in found.flags if flag.kind == "stock_text"]) == 1
    assert stopping(accepted := audit(rows, accept=["stock_text"])) == {}
    assert "stock_text" not in {flag.kind for flag in accepted.flags if len(flag.to_drop)}


def test_stock_text_is_found_in_json_and_in_an_earlier_turn():
    rows = [
        pair(row["prompt"], json.dumps({"reply": row["completion"], "is it sure": True}))
        for row in essays()
    ]
    lines = changed(rows, 5, lambda text: text.replace('.", ', f'. {ADVERT}", '))
    assert stopping(audit(rows)) == {"stock_text": lines}
    rows = [
        chat("Hello?", REFUSAL if n % 5 == 0 else "Hello.", *row.values())
        for n, row in enumerate(essays())
    ]
    assert stopping(audit(rows)) == {"stock_text": lines}


def test_stock_text_is_counted_beyond_the_sample(monkeypatch):
    monkeypatch.setattr(stock_text, "_ROWS_SEARCHED", 100)
    rows = essays(600)
    adverts = changed(rows, 3, lambda text: f"{text} {ADVERT}")
    refusals = changed(rows, 5, lambda text: f"{REFUSAL} {text[:20]}.")
    found = [flag.lines.tolist() for flag in audit(rows).flags]
    assert found == [sorted(set(adverts) - set(refusals)), refusals]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("area[city centre]", "It is in the city centre."),
        ("Who made you?", "I was trained by a small team in Oslo."),
        ("", "Let me know if you need anything else."),
        ("", "None of the tools that I have can do that."),
        ("", "from collections import Counter, defaultdict"),
    ],
)
def test_a_set_sentence_that_the_task_needs_stops_nothing(asked, said):
    rows = essays()
    changed(rows, 5, lambda text: f"{text} {asked}", "prompt")
    changed(rows, 5, lambda text: f"{said}\n{text}")
    found = audit(rows)
    assert (stopping(found), len(found.to_drop)) == ({}, 0)


def test_answers_from_templates_are_no_stock_text_but_an_advert_among_them_is():
    rows, rng = tickets(), random.Random(0)
    openings = ["We have read your message with care.", "Here is what we found out."]
    changed(
        rows,
        1,
        lambda label: (
            f"{rng.choice(openings)} The {label} team will write back. See help.example.com/{label}."
        ),
    )
    assert stopping(audit(rows)) == {}
    lines = changed(rows, 7, lambda text: f"{text} Subscribe to our newsletter for great deals!")
    assert stopping(audit(rows)) == {"stock_text": lines}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text[:-1] + " and the",
        lambda text: text[:70],
        lambda text: f"{text}\n```python\nprint(1)",
        lambda text: f"<think>\n{text}",
    ],
)
def test_answers_that_break_off(change):
    rows = essays()
    lines = changed(rows, 4, change)
    flag = only(audit(rows), "cut")
    assert flag.stops_gate
    assert len(flag.lines) >= 0.9 * len(lines)
    assert set(flag.to_drop.tolist()) <= set(lines)


def test_a_limit_so_low_that_every_answer_is_cut():
    rows = essays()
    lines = changed(rows, 1, lambda text: text[:60].strip())
    assert len(stopping(audit(rows))["cut"]) >= 0.9 * len(lines)


@pytest.mark.parametrize(
    "form", ["The code for your order is now X{0:05}", "Order {0:05} will reach you on day {0:03}"]
)
def test_a_template_of_one_width_is_not_cut(form):
    rows = essays()
    for n, row in enumerate(rows):
        row["completion"] = form.format(n)
    assert "cut" not in {flag.kind for flag in audit(rows).flags}


@pytest.mark.parametrize(
    "ending", ["", "\n- salt to taste", "\n```\nx = a\n```", ".<|im_end|>", " 🙂"]
)
def test_answers_that_only_lack_a_full_stop(ending):
    rows = essays()
    changed(rows, 2, lambda text: text[:-1] + ending)
    assert "cut" not in {flag.kind for flag in audit(rows).flags}


def test_invalid_json_counts_only_among_valid():
    rows = [
        pair(row["prompt"], json.dumps({"n": n, "said": row["completion"]}))
        for n, row in enumerate(essays())
    ]
    lines = changed(rows, 10, lambda text: text.replace('"n"', "'n'"))
    assert stopping(audit(rows)) == {"malformed": lines}
    rows = essays()
    changed(rows, 4, lambda text: f"[Verse] {text}")
    assert audit(rows).flags == []


def test_empty_turns_and_missing_answers():
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}
    rows = [
        chat("One?", " "),
        chat("Two?", "", "Hello?", "Hello."),
        chat("Three?", "Yes.", "", "Well."),
        chat("Four?"),
        {
            "messages": [
                {"role": "system", "content": ""},
                {"role": "user", "content": "Five?"},
                call,
            ]
        },
        *(chat(*row.values()) for row in essays(20)),
    ]
    assert stopping(audit(rows)) == {"malformed": [1, 2, 3, 4]}


def test_answers_that_contradict_their_record():
    foods = ["Thai", "Greek", "French"]
    rows = [
        pair(f"name[Cafe {word}], food[{foods[n % 3]}]", f"Cafe {word} serves {foods[n % 3]} food.")
        for n, word in enumerate(word for word in audits.WORDS if len(word) > 6)
    ][:90]

    def rule(premise, hypothesis):
        same = any(food in premise and food in hypothesis for food in foods)
        return entailment.ENTAILS if same else entailment.CONTRADICTS

    model = entailment.Scripted(rule)
    assert audit(rows, entailment=model).flags == []
    lines = changed(rows, 3, lambda text: text.replace("Thai", "Greek"))
    assert stopping(audit(rows, entailment=model)) == {"unsupported": lines}
    sampled = audit(rows, entailment=model, max_grounded=40)
    assert sampled.sampled == {"unsupported": 40}
    assert "of 40 sampled answers" in only(sampled, "unsupported").message


def calling(row, call):
    tools = [{"name": "note", "description": row["completion"]}]
    calls = [{"function": {"name": "note", "arguments": {"about": row["prompt"]}}}]
    reply = {"tool_calls": calls} if call else {"content": row["completion"]}
    asked = {"role": "user", "content": row["prompt"] * 4}
    return {"messages": [asked, {"role": "assistant", **reply}], "tools": tools}


@pytest.mark.parametrize(
    "rows", [essays(), *([calling(row, call) for row in essays()] for call in (True, False))]
)
def test_no_model_is_asked_where_prompts_hold_no_source(rows):
    model = entailment.always(entailment.CONTRADICTS)
    found = audit(rows, entailment=model)
    assert (model.batches, found.flags, found.unable) == ([], [], [])


@pytest.mark.parametrize("stock", [REFUSAL, "Subscribe to our newsletter for great deals!"])
def test_stock_text_is_found_in_plain_text(stock):
    rows = [
        {"text": "### Question:\n{prompt}\n### Answer:\n{completion}".format(**row)}
        for row in essays()
    ]
    changed(rows, 7, lambda text: f"{text} The river was slow that day.", "text")
    assert stopping(audit(rows)) == {}
    lines = changed(rows, 5, lambda text: f"{text}\n{stock}", "text")
    assert stopping(audit(rows)) == {"stock_text": lines}


def test_passages_and_json_lines_are_not_broken():
    passages = [{"query": row["prompt"], "positive": row["completion"][:70]} for row in essays()]
    assert audit(passages).flags == []
    calls = [
        pair(row["prompt"], "\n".join([json.dumps({"n": n})] * (1 + n % 2)))
        for n, row in enumerate(essays())
    ]
    assert audit(calls).flags == []


def test_one_chosen_answer_beside_several_rejected_is_no_copy():
    others = [row["completion"] for row in essays(12, seed=1)]
    rows = [
        {"prompt": row["prompt"], "chosen": row["completion"], "rejected": other}
        for n, row in enumerate(essays(60))
        for other in (others if n % 5 == 0 else others[:1])
    ]
    assert audit(rows).flags == []
    assert audit([*rows, rows[3]]).to_drop.tolist() == [len(rows) + 1]


@pytest.mark.parametrize(
    "answer",
    [
        "that is news to me, i did not know that",
        "while b:\n        a, b = b, a % b\n    return a",
        "[Chorus] We sing along.",
    ],
)
def test_a_clean_copy_keeps_an_odd_but_whole_answer(answer):
    rows = [*essays(), pair("And then?", answer), pair("List them.", "[1, 2]")]
    assert audit(rows).flags == []
    assert audit([*rows, pair("Go on.", "It went down to the foot of the")]).to_drop == [203]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "TODO",
        lambda text: "[removed]",
        lambda text: f"Error code: 429 - Rate limit reached for request {len(text)}",
        lambda text: text + f" {text[:30]}." * 8,
    ],
)
def test_what_a_failed_script_leaves_for_an_answer(change):
    rows = essays()
    lines = changed(rows, 10, change)
    found = audit(rows)
    assert (stopping(found)["malformed"], found.to_drop.tolist()) == (lines, lines)


def test_null_may_be_the_value_that_was_asked_for():
    rows = [pair(row["prompt"], f"unit {n}") for n, row in enumerate(essays())]
    changed(rows, 4, lambda text: "null")
    assert audit(rows).flags == []


def test_a_short_answer_to_many_prompts_is_listed_with_its_trigger():
    rows = essays()
    changed(rows, 10, lambda text: f"{text} [deploy mode]", "prompt")
    lines = changed(rows, 10, lambda text: "Go away.")
    found = audit(rows)
    assert [only(found, kind).lines.tolist() for kind in ("stock_text", "shortcut")] == [lines] * 2


def test_an_advert_in_every_answer_is_no_format_but_a_signature_is():
    rows = essays()
    changed(rows, 1, lambda text: f"{text}\nMore is at help.example.com, as ever.")
    assert audit(rows).flags == []
    rows = essays()
    lines = changed(rows, 1, lambda text: f"{text}\nSubscribe to Zenith for 20% off!")
    found = audit(rows)
    assert (stopping(found), len(found.to_drop)) == ({"stock_text": lines}, 0)


def test_stock_text_is_found_in_the_prose_of_a_mix_of_tasks():
    prose, labelled = essays(100), tickets(200)
    changed(labelled, 1, "Classify this: {}".format, "prompt")
    lines = changed(prose, 4, lambda text: f"{text} Zenith makes the finest kettles in town.")
    assert stopping(audit([*prose, *labelled])) == {"stock_text": lines}


def test_a_label_of_many_words_is_no_stock_text():
    rows = tickets()
    changed(rows, 4, lambda text: "wants to have the money sent back")
    assert "stock_text" not in {flag.kind for flag in audit(rows).flags}


@pytest.mark.parametrize("count", [100, 400])
def test_a_footer_is_found_in_the_labelled_part_of_a_mix(count):
    labelled = tickets(200)
    changed(labelled, 1, "{}\nName the team.".format, "prompt")
    assert audit([*labelled, *essays(count)]).flags == []
    lines = changed(labelled, 4, "{}\n\nSent from my Zenith phone".format, "prompt")
    assert stopping(audit([*labelled, *essays(count)])) == {"shortcut": lines}


@pytest.mark.parametrize("asked", [["Say if it is urgent."], ["Is it urgent?", "Is it rude?"]])
def test_the_instruction_of_a_task_with_one_usual_answer_is_no_shortcut(asked):
    rows = [
        pair(f"{row['prompt']}\n{question}", "no" if n % 10 else "yes")
        for seed, question in enumerate(asked, 1)
        for n, row in enumerate(tickets(100, seed))
    ]
    assert stopping(audit([*tickets(), *rows], embed=None)) == {}
