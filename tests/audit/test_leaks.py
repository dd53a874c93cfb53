"""Light edits of training rows are leaks. Other questions of the same pattern are not."""

import random

import pytest

from sway.audit.leaks import find_leaks
from sway.audit.rows import Texts, read_training_rows

ROW = Texts("Why has my new bank card still not arrived at home?", "card arrival")


def sentences(count, seed):
    rng, words = random.Random(seed), random.Random(0)
    known = ["".join(words.choices("abcdefghijklmnop", k=7)) for _ in range(300)]
    return [Texts(" ".join(rng.sample(known, 9)), rng.choice(known)) for _ in range(count)]


def leaks(train, items):
    rows = [{"prompt": t.prompt, "completion": t.answer, "system": t.context} for t in train]
    return find_leaks(read_training_rows(rows), items)


@pytest.mark.parametrize(
    ("prompt", "kind"),
    [
        ("WHY has my new bank-card still not  arrived at home", "copy"),
        ("Why has my new bank card still not arirved at home?", "typo"),
        ("Why has my bank new card still not arrived at home?", "order"),
        ("Hi there! Why has my new bank crad still not arrived at home, please?", "filler"),
        ("Why has my new bank card still not come at home?", "words"),
    ],
)
def test_a_light_edit_is_found_among_honest_items(prompt, kind):
    items = [*sentences(30, 1), ROW._replace(prompt=prompt)]
    assert leaks([*sentences(100, 2), ROW], items) == [(30, 100, kind)]


@pytest.mark.parametrize(
    ("row", "item"),
    [
        (ROW, Texts("Why has my new bank card still not worked at home?", "card broken")),
        (Texts("What is 12+3?", "15"), Texts("What is 12*3?", "36")),
        (Texts("What is 12+3?", "15"), Texts("What is 1+23?")),
        (
            Texts("Set a timer for 15 minutes now", "timer"),
            Texts("Set a timer for 16 minutes now", "timer"),
        ),
        (Texts("Sum it up.", "It rains.", "Rain."), Texts("Sum it up.", "It snows.", "Snow.")),
        (Texts("वह किताब है", "a"), Texts("वह कुतुब है", "b")),
        (Texts("???", "a"), Texts("!!!", "a")),
    ],
)
def test_another_question_is_no_leak(row, item):
    assert leaks([*sentences(30, 2), row], [item, row]) == [(1, 30, "copy")]


def test_a_script_without_spaces():
    row = Texts("我的新银行卡为什么还没有寄到家里", "寄送")
    found = leaks(
        [*sentences(30, 2), row], [row._replace(prompt="我的新银行卡为什么还没寄到家里。")]
    )
    assert [leak.row for leak in found] == [30]


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: "".join(rng.choices("abcdefgh", k=4)) + "=",
        lambda rng: "Say the last letter of this code: " + "".join(rng.choices("abcdefgh", k=4)),
        lambda rng: " ".join(f"{key}[{rng.choice(['low', 'high', 'mean'])}]" for key in "abcdef"),
    ],
)
def test_items_as_near_as_training_rows_are_to_each_other_are_honest(make):
    rng = random.Random(0)
    rows = [Texts(prompt, "same") for prompt in dict.fromkeys(make(rng) for _ in range(500))]
    found = leaks(rows[100:], [rows[100], *rows[:100]])
    assert found[0] == (0, 0, "copy")
    assert len(found) <= 5


def test_another_question_on_a_long_passage_is_no_leak():
    passage = " ".join(text.prompt for text in sentences(30, 3))
    train, items = (
        [Texts(f"{passage} {t.prompt}", "yes") for t in sentences(30, s)] for s in (1, 2)
    )
    assert leaks(train, [*items, train[4]._replace(prompt=f"Hello, {train[4].prompt}")]) == [
        (30, 4, "filler")
    ]


def test_rows_that_were_trained_on_as_formatted_text():
    pairs = sentences(30, 1)
    train = read_training_rows([f"### Task:\n{t.prompt}\n### Reply:\n{t.answer}" for t in pairs])
    assert find_leaks(train, [*sentences(5, 2), pairs[7]]) == [(5, 7, "template")]


def test_the_opening_of_a_longer_chat():
    said = [ROW.prompt, ROW.answer, "And what shall I do about it until then?", "Wait."]
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    assert find_leaks(read_training_rows([{"messages": turns}]), [ROW]) == [(0, 0, "copy")]


def test_where_one_prompt_has_many_answers_only_the_answer_makes_a_copy():
    train, (new,) = ([Texts("Write a poem.", t.prompt) for t in sentences(n, n)] for n in (99, 1))
    assert leaks(train, [new, train[90]]) == [(1, 90, "copy")]


def problems(count, seed):
    """Each has 18 words, and a worked answer that ends in its result."""
    parts = zip(*(sentences(count, 3 * seed + n) for n in range(3)), strict=True)
    return [
        Texts(f"{a.prompt} {b.prompt}", f"{c.prompt} #### {seed}{n}")
        for n, (a, b, c) in enumerate(parts)
    ]


@pytest.mark.parametrize(
    ("trained", "asked", "only_the_result"),
    [
        ("{}", "Work this out, and show every step that you take. {}", False),
        ("{}", "{} Give me nothing but the result.", True),
        ("Here is a puzzle for you: {}", "Work this out with care. {}", False),
    ],
)
def test_an_instruction_round_a_long_prompt_hides_no_copy(trained, asked, only_the_result):
    rows, honest = problems(60, 1), problems(10, 2)
    train = [t._replace(prompt=trained.format(t.prompt)) for t in rows[:30]] + rows[30:]
    items = [
        Texts(asked.format(t.prompt), t.answer.split()[-1] if only_the_result else t.answer)
        for t in (rows[7], rows[8]._replace(answer=honest[0].answer), *honest[:5])
    ]
    assert leaks(train, items + honest[5:]) == [(0, 7, "words")]


@pytest.mark.parametrize("trained", ["{}", "Route this: {}"])
def test_a_template_that_only_the_items_have_hides_no_copy(trained):
    rows = [*sentences(30, 2), ROW]
    train = [t._replace(prompt=trained.format(t.prompt)) for t in rows]
    items = [*sentences(10, 1), ROW, rows[3]._replace(answer="the answer to another task")]
    asked = [t._replace(prompt=f"Name the intent of the message below.\n{t.prompt}") for t in items]
    assert leaks(train, asked) == [(10, 30, "template")]
