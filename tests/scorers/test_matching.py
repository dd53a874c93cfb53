import subprocess
import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import numpy as np
import pytest
from sacrebleu import sentence_chrf

from sway.errors import InputError
from sway.scorers import patterns, registry
from sway.scorers.auto import choose_match
from sway.scorers.match import Match
from sway.scorers.registry import scorer_class
from sway.suite.items.questions import Target

from helpers.scoring import sample, scored, scorer


def targets(*references):
    return [Target((text,)) for text in references]


def build(name, *references):
    return scorer(name, *targets(*references))


def score(name, output, *references):
    return scored(name, output, Target(references)).value


# fmt: off
CASES = [
    ("exact", "Paris", [" paris\n", "Paris.", '"Paris".', "**Paris**"], ["Paris, France", "Paris?", "", "Pari s"]),
    ("exact", "C", ["c"], ["C++", "C#"]),
    ("exact", "42", ["42."], ["4²", "-42", ".42"]),
    ("exact", "...", ["..."], ["", "!"]),
    ("json", '{"a": 1, "b": [true, null]}', ['{"b":[true,null],"a":1.0}\n'], ['{"a": true, "b": [true, null]}', '{"a": 1, "b": [1, null]}', '{"a": 1, "b": [null, true]}', '```json\n{"a": 1, "b": [true, null]}\n```', '{"a": 1, "b": [true, null],}', "[" * 100_000]),
    ("json", "[]", ["[ ]"], ["{}", '"[]"', "[NaN]"]),
    ("number", "1234.5", ["1,234.50", "It costs $1,234.5.", "1.2345e3", "$1{,}234.5$", "1\u202f234.5"], ["234.5", "1234", "-1234.5", "none", ""]),
    ("number", "-3", ["\u22123", "x = -3.", "-$3", "$-3", "(-3)"], ["3", "5-3", "5 - 3", "COVID-3"]),
    ("number", "4", ["3-4", "3\u20134 days", "4 m^2", "4 cm²", "4 kg of CO2", "1,2,3,4", "答案是4。", "٤", "so...4"], ["14", "4.5", "0.4", "4 then 5", "3/4"]),
    ("number", "3/4", ["0.75", ".75", "75%", "6/8.", "¾", r"\boxed{\frac{3}{4}}"], ["4", "3", "75", "3/0"]),
    ("number", "1.5", ["1 1/2", "1½", r"1\frac{1}{2}"], ["11/2"]),
    ("number", "50%", ["50", "0.5", "50 percent"], ["0.5%", "5000"]),
    ("number", "6 * 12 = 72\n#### 72", ["72", "#### 72\nQuestion 2", r"\boxed{72} in 3 steps", "#### 1. Add\nIt is 72"], ["12", "72 #### 6"]),
    ("number", "7", ["007"], ["9" * 200_000, "1e999999999", "1," * 50_000, "1/" + "3" * 9000]),
    ("choice", "B", ["B", "b", "(b)", "The answer is (B)", "B. Paris", "**B**", "A good guess is B.", "Answer: B\nA is wrong.", "B) Vitamin C.", "It is B, not C.", "答案是B", "I think B", "B. 20 °C"], ["A", "B or C", "The answer is B or C.", "A. x\nB. y", "Because", "B-52", "not B", ""]),
    ("choice", "A", ["A", "A.", "The answer is A because", "A is correct", "Option A fits", "Answer: a"], ["A cat sat.", "The answer is a city.", "Answer: A lot", "A, B"]),
    ("contains", "4", ["It is 4.", "(4)", "2+2=4", "是4个", "3, 4, 5"], ["14", "4.5", "0.4", "4,000", "-4", "3/4", "4x"]),
    ("contains", "1000", ["1,000 m"], ["21,000"]),
    ("contains", "Café", ["CAFE\u0301!", "the café's"], ["cafe", "cafés"]),
    ("contains", "New York", ["new\nyork", "_New York_"], ["New Yorker"]),
    ("contains", "北京", ["首都是北京。"], ["南京"]),
    ("contains", "四", ["是四个"], ["十四"]),
    ("contains", "서울", ["서울입니다"], ["부산"]),
    ("contains", "राम", ["वह राम है"], ["रामायण"]),
    ("regex", r"\d{3}-\d\d$", ["call 123-45\n"], ["123-456", ""]),
]
# fmt: on


@pytest.mark.parametrize(("name", "reference", "right", "wrong"), CASES)
def test_scores_agree_with_a_reader(name, reference, right, wrong):
    assert [text for text in right if score(name, text, reference) != 1] == []
    assert [text[:50] for text in wrong if score(name, text, reference) != 0] == []


@pytest.mark.parametrize(
    "name", ["chrf", "choice", "contains", "exact", "f1", "json", "number", "regex", "tool_call"]
)
def test_every_match_takes_the_best_reference_and_any_text(name):
    right = '{"name": "f", "arguments": {}}' if name == "tool_call" else "12"
    target = Target((right.replace("f", "g").replace("12", "345"), right))
    assert scorer(name, target).fault(sample(target=target)) is None
    assert scored(name, right, target).value == pytest.approx(1)
    for text in ("", "\0", "\ud800", "<tool_call>", "f(" * 3000, "{" * 9000, "zzz"):
        found = scored(name, text, target)
        assert found.value == 0
        assert found.answer is None or not scorer_class(name).graded


def test_labels_are_learned_from_all_targets():
    match = build("choice", "positive", "negative", "card", "card_arrival", "yes", "no")
    assert match.read("It is Positive.") == match.read("positive, not negative") == "positive"
    assert match.read("Intent: card arrival") == match.read("card_arrival") == "card arrival"
    assert match.read("Yes, there is no doubt") == "yes"
    for unclear in ("positive or negative", "not positive", "positively", "yes or no"):
        assert match.read(unclear) is None
        assert match.score(unclear, Target(("positive",))) == 0


@pytest.mark.parametrize("reference", ["B", "Vitamin C", "B. Vitamin C"])
def test_an_option_is_named_by_letter_or_by_text(reference):
    target = Target((reference,), choices=("Iron", "Vitamin C", "Zinc"))
    match = scorer("choice", target)
    assert match.fault(sample(target=target)) is None
    assert all(match.score(text, target) for text in ("B", "It is vitamin C", "(B) Vitamin C"))
    assert not any(match.score(text, target) for text in ("C", "Iron", "Zinc or vitamin C"))
    assert "one option" in match.fault(sample(target=Target(("Gold",), choices=target.choices)))


@pytest.mark.parametrize(
    ("name", "reference", "cause"),
    [
        ("json", "{'a': 1}", "not JSON"),
        ("number", "many", "no number"),
        ("regex", "(", "not valid"),
        ("contains", " ", "empty"),
    ],
)
def test_faults_name_the_cause(name, reference, cause):
    assert cause in build(name, reference).fault(sample("", reference))


def test_equal_answers_read_the_same():
    assert build("number").read("$1,200.50") == "1200.5"
    assert build("number").read("1200") == "1200"
    assert build("number").read("2/6") == "1/3"
    assert build("json").read('{"b":1.0,"a":"é"}') == '{"a": "é", "b": 1}'


def test_a_slow_regex_is_an_error_not_a_score(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT", 0.05)
    with pytest.raises(InputError, match="did not finish"):
        score("regex", "a" * 80 + "!", "^(a|aa)+$")


def test_f1_counts_tokens():
    assert score("f1", "The red, red fox!", "a red fox") == pytest.approx(0.8)
    assert score("f1", "北京市", "北京") == pytest.approx(0.8)
    assert score("f1", "a", "the") == 0


def test_chrf_is_sacrebleus():
    rng = np.random.default_rng(0)
    for _ in range(200):
        said, *wanted = ("".join(rng.choice(list("abA 北"), rng.integers(25))) for _ in range(3))
        expected = sentence_chrf(said, wanted).score / 100
        assert score("chrf", said, *wanted) == pytest.approx(expected)


def test_similarity_embeds_once_and_is_clipped():
    vectors, batches = {"up": [0, 2], "down": [0, -1], "slant": [4, 3]}, []

    def embed(texts, model):
        batches.append(texts)
        return np.array([vectors[text] for text in texts])

    similarity = scorer("similarity")
    similarity.context = SimpleNamespace(embed=embed)
    scores = similarity.score_batch([sample(text, "up") for text in vectors])
    assert [score.value for score in scores] == pytest.approx([1, 0, 0.6])
    assert len(batches) == 1


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("tool_call", '<tool_call>{"name": "f", "arguments": {"x": N}}</tool_call>'),
        ("json", '{"name": "N"}'),
        ("number", "$N.50"),
        ("number", "First 1 + 1 = 2.\n#### N"),
        ("number", r"So it is $\boxed{N}$."),
        ("choice", "(B)"),
        ("choice", "very positive"),
        ("exact", "ls -l dirN"),
        ("meaning", "Apollo N"),
        ("meaning", "on the left bank of river N"),
        ("meaning", "There is a place in the city centre that serves N kinds of food."),
        ("meaning", "市中心有一家餐厅，供应N种食物，价格不贵，也欢迎带孩子的家庭。"),  # noqa: RUF001
    ],
)
def test_auto_is_not_swayed_by_a_few_odd_references(name, form):
    usual = [form.replace("N", str(n)) for n in range(30)]
    assert choose_match(targets(*usual, "", "n/a", "{}", "f(x=1)")) == name


def test_auto_follows_the_items_own_fields():
    assert choose_match([Target(("[]",), calls=True), Target(("Sorry.",))]) == "tool_call"
    assert choose_match([Target(("7",), choices=("7", "8"))]) == "choice"


class Always(Match):
    def score(self, output, target):
        return 1.0


def test_a_broken_plugin_harms_only_its_users(monkeypatch):
    places = {"always": "plugin:Always", "broken": "absent:X", "odd": "json:loads", "f1": "a:B"}
    entries = [EntryPoint(name, place, registry.GROUP) for name, place in places.items()]
    monkeypatch.setitem(sys.modules, "plugin", sys.modules[__name__])
    monkeypatch.setattr(registry, "entry_points", lambda group: entries)
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)
    assert score("always", "x", "y") == score("f1", "x", "x") == 1
    for name, cause in [("broken", "failed to import"), ("odd", "Match"), ("numbr", '"number"')]:
        with pytest.raises(InputError, match=cause):
            scorer_class(name)


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, sway.probes.generation.text, sway.probes.generation.validity;"
        "assert not {'sacrebleu', 'jsonschema', 'regex', 'genson'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("Your balance is ${}.", "number"),
        ("She has 3 boxes of 4, so the total is {}.", "number"),
        ("Your transfer was declined. Your balance is ${}.", "meaning"),
        ("The founder is Alice Meyer and the founding year is 19{}.", "meaning"),
        ("(x+1)(x+{})", "math"),
        ("x = 1 or x = {}", "math"),
    ],
)
def test_a_number_decides_only_where_the_reference_says_nothing_else(form, name):
    assert choose_match(targets(*map(form.format, range(10, 30)))) == name


@pytest.mark.parametrize(
    ("answer", "read"),
    [
        ("This could look negative, but the end settles it. Overall, it is positive.", "positive"),
        ("Unlike a negative review, it praises. So it is positive.", "positive"),
        ("It has some positive words, but overall I would call it mixed.", None),
        ("It is positive, so buy it.", "positive"),
        ("It is positive, but only just.", "positive"),
        ("Hard to say, so it is negative or positive.", None),
    ],
)
def test_a_label_that_is_only_weighed_is_not_given(answer, read):
    assert scorer("choice", *targets("positive", "negative")).read(answer) == read


@pytest.mark.parametrize(
    ("answer", "read"),
    [
        ("The result is 540 (rounded to 0 decimals).", "540"),
        ("So it comes to **18** after all 3 steps.", "18"),
        ("She has **3** boxes, and 3 * 4 = 12", "12"),
        ("**3.** Then she has 18", "18"),
    ],
)
def test_a_number_in_an_aside_is_not_the_answer(answer, read):
    assert scorer("number", *targets("1")).read(answer) == read
