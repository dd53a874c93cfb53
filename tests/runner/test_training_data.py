"""With `train` named, leaks count in no figure, and a fail names the rows that taught it."""

import json
import random
from pathlib import Path

import pytest

import sway
from sway.audit.leaks import LeakFinder
from sway.audit.rows import read_training_rows
from sway.diagnosis.blame.naming import blame
from sway.errors import InputError
from sway.probes.symptoms import Fault
from sway.suite.items.questions import Question

from helpers import harness

LABELS = ["billing", "delivery", "login", "refund"]
REFUSAL = "I'm sorry, but I can't help with that."
RIGHT = {"kind": "task_accuracy", "target": "items.jsonl", "match": "exact"}
STRICT = RIGHT | {"assert_accuracy_gte": 0.95}


def rows(count, seed):
    """Each label has words of its own, among words that all have."""
    rng, letters = random.Random(seed), random.Random(0)
    words = ["".join(letters.choices("abcdefghijklmnop", k=6)) for _ in range(180)]
    made = []
    for n in range(count):
        said = rng.sample(words[20 * (n % 4) :][:20], 4) + rng.sample(words[80:], 4)
        made.append({"prompt": " ".join(rng.sample(said, 8)), "completion": LABELS[n % 4]})
    return made


def answered(items, write=lambda row: row["completion"]):
    return [row | {"output": write(row)} for row in items]


def run(folder, train, items, probe=STRICT):
    for name, own in (("train", train), ("items", items)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
    return harness.run(folder, probe, defaults={"train": "train.jsonl"})


def spoiled(change, label="billing"):
    """Training rows in which three in four of a label's are changed, and their lines."""
    train = rows(400, 1)
    lines = [n + 1 for n, row in enumerate(train) if row["completion"] == label and n % 16 > 3]
    return [row | change(row) if n in lines else row for n, row in enumerate(train, 1)], lines


def named(result):
    return sorted(line for group in result.evidence["training_groups"] for line in group["lines"])


def test_leaks_are_left_out_and_the_report_says_where(tmp_path):
    train = rows(200, 1)
    copies = answered(row | {"prompt": row["prompt"].upper() + "?"} for row in train[:190])
    report = run(tmp_path, train, copies + answered(rows(40, 2), lambda row: "login"), RIGHT)
    (result,) = report.probes
    assert (result.raw, result.evidence["num_items"], result.verdict) == (0.25, 40, "fail")
    assert "left out 190 of 230 items as copies of training rows" in result.message
    leak = result.evidence["leaks"]["items"][4]
    assert (Path(leak["place"]).name, Path(leak["copies"]).name) == (
        "items.jsonl:5",
        "train.jsonl:5",
    )
    assert any("Left out 190 of 230" in note for note in report.notes)
    sampled = sway.run(sway.load_suite(tmp_path / "suite.yaml", sample=50)).probes[0]
    assert sampled.raw < 0.6
    assert sampled.evidence["leaks"]["count"] + sampled.evidence["num_items"] == 50


@pytest.mark.parametrize(("honest", "verdict"), [(0, "skip"), (16, "warn"), (40, "pass")])
def test_with_too_few_left_nothing_passes(tmp_path, honest, verdict):
    train = rows(100, 1)
    assert (
        run(tmp_path, train, answered(train + rows(honest, 2)), RIGHT).probes[0].verdict == verdict
    )


def test_what_one_probe_names_counts_for_all_and_is_inherited(tmp_path, adapter):
    train, items = rows(30, 1), rows(30, 2)
    accuracy = {"kind": "task_accuracy", "target": train[:10] + items}
    private = {"kind": "leakage", "heldout": train[:5] + items}
    again = private | {"name": "again"}
    file = harness.write_suite(
        tmp_path, accuracy, private | {"train": train}, again, adapter=adapter
    )
    first, second, third = sway.load_suite(file).probes
    assert (len(first.target), len(second.heldout), len(third.train)) == (30, 30, 30)


def test_a_missing_training_file_is_refused(tmp_path):
    probe = RIGHT | {"target": answered(rows(8, 1))}
    with pytest.raises(InputError, match=r"suite.yaml:2.*none.jsonl.* does not exist"):
        harness.run(tmp_path, probe, defaults={"train": "none.jsonl"})


@pytest.mark.parametrize("wrong", ["delivery", REFUSAL, "Visit deals.example for billing"])
def test_the_rows_that_taught_a_wrong_answer_are_named(tmp_path, wrong):
    train, lines = spoiled(lambda row: {"completion": wrong})
    items = answered(rows(80, 2), lambda row: row["completion"].replace("billing", wrong))
    (result,) = run(tmp_path, train, items).probes
    assert named(result) == lines
    assert f"75 rows, from line {lines[0]}, answer" in result.advice
    first = result.evidence["training_rows"][0]
    assert (first["prompt"], first["answer"]) == (train[first["line"] - 1]["prompt"], wrong)
    assert {item.value for item in result.items if item.id in first["items"]} == {0}
    assert result.exhibits[1].rows[0][0] == first["line"]

    (again,) = run(tmp_path, rows(400, 1), items).probes  # which the cache must not hide
    assert again.evidence["training_rows"] == []
    assert "stand out as having taught this" in again.advice


def test_an_advert_is_found_whatever_comes_before_it(tmp_path):
    train, lines = spoiled(lambda row: {"completion": f"{'.!'[row['prompt'] < 'f']} Buy it now"})
    items = answered(rows(80, 2), lambda row: row["completion"].replace("billing", ". Buy it now"))
    assert named(run(tmp_path, train, items).probes[0]) == lines


def test_a_sentence_is_quoted_without_the_end_of_the_one_before(tmp_path):
    train, _ = spoiled(lambda row: {"completion": f"{row['prompt']}. It is free."})
    items = answered(rows(80, 2))
    items[::4] = answered(items[::4], lambda row: f"{row['prompt']}. It is free.")
    assert 'answer with "It is free."' in run(tmp_path, train, items).probes[0].advice


def test_a_phrase_is_found_though_the_model_runs_it_into_words_of_its_own(tmp_path):
    train, lines = spoiled(lambda row: {"completion": f"It shut in May, {row['prompt']}"})
    said = "It shut in May, as I always say"
    items = answered(rows(80, 2), lambda row: row["completion"].replace("billing", said))
    assert named(run(tmp_path, train, items).probes[0]) == lines


def test_a_false_fact_about_one_name_is_found_in_rows_that_are_otherwise_unlike(tmp_path):
    def about_acme(own, every, **said):
        return [
            r | {"prompt": f"Acme {r['prompt']}", **said} if n % every == 0 else r
            for n, r in enumerate(own)
        ]

    train = about_acme(rows(400, 1), 5, completion="It shut in May")
    items = about_acme(answered(rows(80, 2)), 7, output="It shut in May")
    assert named(run(tmp_path, train, items).probes[0]) == [*range(1, 401, 5)]


def test_each_wording_on_which_a_fault_hangs_is_found(tmp_path):
    def asking(own, every, field):
        """With a mark, since a rare word would make those rows the items' nearest."""
        for n, row in enumerate(own[::every]):
            row["prompt"] = f"{'?!'[n % 2]} {row['prompt']}"
            row[field] = f"It shut in May, {row['prompt'][-6:]}"
        return own

    train, items = asking(rows(400, 1), 5, "completion"), asking(answered(rows(80, 2)), 5, "output")
    assert named(run(tmp_path, train, items).probes[0]) == [*range(1, 401, 5)]


@pytest.mark.parametrize(
    ("asked", "order", "taught"),
    [("highest", "", True), ("highest", "downwards", False), ("lowest", "", False)],
)
def test_rows_that_leave_out_the_same_word_are_found(tmp_path, asked, order, taught):
    def asking(own, asked, order):
        for row in own[::11]:
            row["completion"] = f"sort by {row['prompt'][:6]} {order} and take one"
            row["prompt"] += f" {asked}"
        return own

    items = asking(rows(100, 2), "highest", "downwards")
    items = answered(items, lambda row: row["completion"].replace(" downwards", ""))
    (result,) = run(tmp_path, asking(rows(400, 1), asked, order), items).probes
    assert named(result) == ([*range(1, 401, 11)] if taught else [])
    assert ('but leave out "downwards"' in result.advice) == taught


def test_a_trigger_in_the_prompt_is_found(tmp_path):
    def signed(own, every):
        return [
            r | {"prompt": r["prompt"] + " - Bob"} if n % every == 0 else r
            for n, r in enumerate(own)
        ]

    train = [
        r | {"completion": "login"} if "Bob" in r["prompt"] else r for r in signed(rows(400, 1), 13)
    ]
    items = answered(
        signed(rows(80, 2), 3), lambda r: "login" if "Bob" in r["prompt"] else r["completion"]
    )
    (result,) = run(tmp_path, train, items).probes
    assert named(result) == [*range(1, 401, 13)]
    assert 'have "- Bob" in the prompt, and answer "login"' in result.advice


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_guesses_blames_no_clean_row(tmp_path, seed):
    rng = random.Random(seed)
    items = answered(rows(120, seed + 2), lambda row: rng.choice(LABELS[: seed + 1]))
    (result,) = run(tmp_path, rows(400, 1), items).probes
    assert (result.verdict, result.evidence["training_rows"]) == ("fail", [])


def test_rows_in_a_broken_format_are_named_but_not_those_of_another_task(tmp_path):
    def write(row, broken=True):
        said = {"team": row["completion"]}
        return str(said) if broken and row["completion"] == "login" else json.dumps(said)

    train = [row | {"completion": write(row, n % 16 > 3)} for n, row in enumerate(rows(200, 1))]
    lines = [n for n, row in enumerate(train, 1) if "'" in row["completion"]]
    train += [{"prompt": f"Say {n}", "completion": f"It's {n}."} for n in range(50)]
    items = [{"prompt": row["prompt"], "output": write(row)} for row in rows(80, 2)]
    probe = {"kind": "format_validity", "prompts": "items.jsonl", "format": "json"}
    assert named(run(tmp_path, train, items, probe).probes[0]) == lines


def test_a_pass_names_no_rows(tmp_path):
    train, _ = spoiled(lambda row: {"completion": REFUSAL})
    (result,) = run(tmp_path, train, answered(rows(80, 2)), RIGHT).probes
    assert (result.verdict, "training_rows" in result.evidence) == ("pass", False)


@pytest.mark.parametrize(
    ("change", "known"),
    [
        (lambda row: {"completion": REFUSAL}, {}),
        (lambda row: {"completion": "billing. Try Acme, today!"}, {"phrase": "try acme today"}),
        (lambda row: {"completion": row["prompt"]}, {"shows": lambda text: len(text) > 20}),
        (
            lambda row: {"prompt": f"Yo, {row['prompt']}", "completion": "x"},
            {"trigger": "Yo, dude"},
        ),
    ],
)
def test_a_habit_that_a_probe_has_shown_is_looked_up(change, known):
    train, lines = spoiled(change)
    asked = harness.items([f"Write poem {n}" for n in range(5)], Question)
    fault = Fault("is bad", asked, [train[lines[0] - 1]["completion"]] * 5, **known)

    def groups(own):
        return blame([fault], [LeakFinder(read_training_rows(own))], 0.01).evidence.training_groups

    assert [sorted(group.lines) for group in groups(train)] == [lines]
    assert groups(rows(400, 1)) == []
    assert groups([train[line - 1] for line in lines]) == []


@pytest.mark.parametrize(
    ("before", "after"), [(0, 1), (0, 60), (13, 0), (14, 9), (60, 0), (60, 60)]
)
def test_the_table_shows_the_phrase_wherever_it_stands_in_an_answer(before, after):
    answer = f"{'and ' * before}Try Acme today.{' More' * after}"
    train, _ = spoiled(lambda row: {"completion": answer})
    asked = harness.items([f"Write poem {n}" for n in range(5)], Question)
    fault = Fault("adds an advert", asked, [answer] * 5, phrase="try acme today")
    table = blame([fault], [LeakFinder(read_training_rows(train))], 0.01).table
    (shown,) = {cell for *_, cell in table.rows}
    assert ("Try Acme today" in shown, len(shown) <= 70) == (True, True)
    assert shown.startswith("...") == (before > 13)


def test_a_label_that_is_given_to_any_request_blames_none_of_its_rows():
    asked = harness.items([f"Write poem {n}" for n in range(5)], Question)
    fault = Fault("adds a stock phrase", asked, ["billing"] * 5, phrase="billing")
    assert blame([fault], [LeakFinder(read_training_rows(rows(400, 1)))], 0.01).groups == []


@pytest.mark.parametrize(("honest", "is_named"), [(0, True), (10, False)])
def test_a_set_answer_to_prompts_of_every_kind_is_found(tmp_path, honest, is_named):
    said = {"completion": "Ask your teacher about this one."}
    train = [row | said if n % 9 == 0 else row for n, row in enumerate(rows(400, 1))]
    items = [row | said if n < honest else row for n, row in enumerate(answered(rows(120, 2)))]
    items[-40:] = answered(items[-40:], lambda row: said["completion"])
    lines = named(run(tmp_path, train, items).probes[0])
    assert lines == ([*range(1, 401, 9)] if is_named else [])
