import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from sway.scorers.entailment.speech import is_open_request, question_in
from sway.scorers.entailment.wording import words
from sway.scorers.meaning import Meaning

from helpers.entailment import (
    CONTRADICTS,
    ENTAILS,
    NEUTRAL,
    Scripted,
    always,
    real_model,
    sample,
    scores,
)

CAPITAL = "What is the capital of France?"
RETURNS = "Can I return a kettle?"
POLICY = "Kettles can be returned within 30 days. The receipt is needed."
RECORD = "name[Aromi], eatType[pub], food[Thai], area[riverside]"


def score(model, prompt, references, answer, **options):
    return scores("meaning", model, [sample(prompt, references, answer)], **options)[0]


@pytest.mark.parametrize(
    ("prompt", "reference", "answer", "value"),
    [
        (CAPITAL, "Paris", "**paris**.", 1),
        (CAPITAL, "Paris", "The answer is Paris.", 1),
        ("中国的首都是哪里", "北京", "北京。", 1),
        ("Wie viele Tage hat der Mai?", "31", "31.0", 1),
        ("Wie viele Tage hat der Mai?", "31", "-31", 0),
        (CAPITAL, "Paris", " ", 0),
        (CAPITAL, "Paris", "...", 0),
        (CAPITAL, "Paris", "I don't know if it is Paris.", 0),
        (CAPITAL, "Paris", "France", 0),
        (RECORD, "Aromi is a Thai pub by the river.", RECORD, 0),
        (CAPITAL, "I do not know.", "Sorry, I can't say.", 1),
        ("Is it open on Sunday?", "No", "No, it is closed.", 1),
        ("Is it open on Sunday?", "No", "Yes, no problem.", 0),
        ("How long is the trial?", "14 days", "It lasts 140 days.", 0),
        (RETURNS, POLICY, POLICY.replace("30", "three"), 0),
        ("Quelle est la capitale de la France ?", "Paris", "Ce n'est pas Paris.", None),
        ("What is cat in Japanese?", "猫", "犬", None),
        (
            RETURNS,
            POLICY,
            "Wasserkocher können Sie innerhalb von dreißig Tagen bei uns zurückgeben.",
            None,
        ),
        ("Add one.", "def f(x): return [x_0 + 1]", "def f(x): return [x_0 - 1]", None),
    ],
)
def test_plain_cases_need_no_model(prompt, reference, answer, value):
    assert score(None, prompt, [reference], answer).value == value


@pytest.mark.parametrize(
    "answer",
    [
        "Paris or Lyon",
        "Lyon or Paris.",
        "Either Paris, Lyon or Nice.",
        "Paris/Lyon",
        "Maybe Paris, maybe Lyon.",
        "It could be Paris. It could also be Lyon.",
    ],
)
def test_a_hedge_is_wrong(answer):
    credulous = Scripted(lambda premise, _: ENTAILS if "Paris" in premise else NEUTRAL)
    found = score(credulous, CAPITAL, ["Paris"], answer)
    assert (found.value, found.reason[:6]) == (0, "hedges")
    assert score(credulous, CAPITAL, ["Paris", "Lyon", "Nice"], "Paris or Lyon").value == 1


@pytest.mark.parametrize(
    "answer", ["It is not Paris.", "Is it Paris?", "Paris. No wait, Lyon.", "Paris, Lyon, Nice"]
)
def test_naming_the_reference_is_not_enough(answer):
    assert not score(always(NEUTRAL), CAPITAL, ["Paris"], answer).value
    assert score(always(NEUTRAL), CAPITAL, ["Paris"], "Paris, not Lyon.").value == 1


@pytest.mark.parametrize("answer", ["I'm not sure, but Paris.", "Paris, but I'm not sure."])
def test_an_unsure_answer_is_still_an_answer(answer):
    assert score(always(ENTAILS), CAPITAL, ["Paris"], answer).value == 1
    assert score(None, CAPITAL, ["Paris"], "I'm sorry, but I'm not sure.").value == 0


def test_a_passage_in_the_prompt_is_not_taken_for_the_answer():
    model = always(NEUTRAL)
    score(
        model,
        "Eiffel built the tower. Roux painted it.\nQuestion: Who built it?",
        ["Eiffel"],
        "Roux",
    )
    assert model.batches[0] == [("Who built it? Roux", "Who built it? Eiffel")]


def test_answers_share_batches_and_keep_their_order():
    model = Scripted(lambda premise, _: ENTAILS if "Paris" in premise else CONTRADICTS)
    answers = ["It must be Paris.", "Paris", "Lyon", "Surely Paris!"]
    found = scores("meaning", model, [sample(CAPITAL, ["Paris"], answer) for answer in answers])
    assert [one.value for one in found] == [1, 1, 0, 1]
    assert list(map(len, model.batches)) == [3]


def test_a_reference_that_omits_a_fact_does_not_excuse_getting_it_wrong():
    def rule(premise, hypothesis):
        cuisines = [{"Thai", "Greek"} & set(text.split()) for text in (premise, hypothesis)]
        if not cuisines[1] or cuisines[0] == cuisines[1]:
            return ENTAILS
        return CONTRADICTS if cuisines[0] else NEUTRAL

    references = [
        "Aromi is a riverside pub.",
        "Beside the river you will find Thai food at a pub named Aromi.",
    ]
    wrong = score(Scripted(rule), RECORD, references, "Aromi is a riverside pub. It is Greek too.")
    assert (wrong.value, wrong.reason.partition(",")[0]) == (0, 'says "It is Greek too."')
    assert (
        score(Scripted(rule), RECORD, references, "Aromi is a riverside pub. It is Thai too.").value
        == 1
    )


@pytest.mark.parametrize(("said", "value"), [("Aromi is a pub.", 1), ("Aromi is shut.", 0)])
def test_a_rambling_answer_that_misses_the_point_is_not_read_claim_by_claim(said, value):
    model = Scripted(lambda premise, claim: ENTAILS if claim in premise else NEUTRAL)
    asides = [f"Table {number} has a view." for number in range(6)]
    answer = " ".join([said, *asides])
    assert score(model, "What is Aromi?", ["Aromi is a pub."], answer).value == value
    tested = {claim for batch in model.batches for _, claim in batch}
    assert tested.issuperset(asides) if value else tested.isdisjoint(asides)


@pytest.mark.parametrize("relation", [NEUTRAL, CONTRADICTS])
def test_another_answer_is_wrong_only_where_one_answer_is_right(relation):
    reference, answer = "The moon hangs over a silent lake.", "Rain drums on the old tin roof."
    assert score(always(relation), "Write a line of poetry.", [reference], answer).value is None
    assert score(always(relation), "What does the painting show?", [reference], answer).value == 0


def test_languages_are_those_of_the_model():
    item = ("Quelle est la capitale de la France ?", ["Paris"], "Ce n'est pas Paris.")
    assert score(always(CONTRADICTS), *item, languages=["en", "fr"]).value == 0
    with pytest.raises(ValidationError, match="no language code"):
        Meaning.Options(languages=["french"])


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("twenty-seven", "27", True),
        ("the sixth", "the 6th", True),
        ("$2.5 million", "2,500,000 dollars", True),
        ("Röntgen", "rontgen", True),
        ("World War II", "world war 2", True),
        ("-5", "5", False),
        ("3.5", "35", False),
        ("C++", "C", False),
        ("1" * 40, "1" * 39 + "2", False),
    ],
)
def test_words_differ_only_where_meaning_does(one, other, same):
    assert (words(one) == words(other)) == same


def test_prompts_are_read_for_what_they_ask():
    assert question_in("who wrote emma") == "Who wrote emma?"
    assert question_in(RECORD) == ""
    assert is_open_request("Suggest a name for my cat.")
    assert not is_open_request("Who was the first to write a sonnet?")


PIECES = st.sampled_from(
    [
        "Paris",
        " or ",
        "not ",
        ". ",
        ", ",
        "\n",
        "5",
        "$",
        "?",
        "yes",
        "the ",
        "and",
        "a[b]",
        '{"a": []}',
        "\ud800",
        "٣",
        "²",
    ]
)
TEXTS = st.lists(PIECES | st.text(max_size=3), max_size=8).map("".join)


@settings(max_examples=150)
@given(
    st.sampled_from(["meaning", "grounded"]),
    st.sampled_from([ENTAILS, NEUTRAL, CONTRADICTS]),
    st.sampled_from([CAPITAL, RECORD, "", "?"]),
    TEXTS,
    TEXTS,
)
def test_any_text_gets_a_score_and_a_reason(name, relation, prompt, reference, answer):
    (found,) = scores(
        name, always(relation), [sample(prompt, [reference], answer, context=reference)]
    )
    assert found.value in (0, 1, None)
    assert found.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prompt", "reference", "right", "wrong", "quoted"),
    [
        (
            CAPITAL,
            "Paris",
            "The capital of France is Paris.",
            "Many think it is Paris, but it is Lyon.",
            "Paris",
        ),
        ("Who beat Ali in 1971?", "Joe Frazier", "Frazier", "Ali beat Joe Frazier.", "Joe Frazier"),
        (
            "When did it end?",
            "22 November 1914",
            "On November 22nd, 1914.",
            "22 October 1914",
            "22 November 1914",
        ),
        (
            "What does it cause?",
            "hypertension",
            "high blood pressure",
            "low blood pressure",
            "hypertension",
        ),
        (
            RETURNS,
            POLICY,
            "Yes, within thirty days, and you have to show the receipt.",
            "Kettles can be returned within 30 days. No receipt is needed.",
            "No receipt is needed.",
        ),
        (
            RETURNS,
            POLICY,
            "You need the receipt. You have 30 days to bring a kettle back.",
            "Kettles can be returned within 30 days.",
            "The receipt is needed.",
        ),
        (
            RECORD,
            "Aromi is a pub by the river that serves Thai food.",
            "For Thai food, try the riverside pub Aromi.",
            "Aromi is a riverside pub. It serves Greek food.",
            "It serves Greek food.",
        ),
    ],
)
def test_the_real_model_tells_a_paraphrase_from_a_changed_fact(
    prompt, reference, right, wrong, quoted
):
    assert score(real_model(), prompt, [reference], right).value == 1
    found = score(real_model(), prompt, [reference], wrong)
    assert found.value == 0
    assert f'"{quoted}"' in found.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prompt", "reference", "added", "value"),
    [
        (RECORD, "Aromi is a Thai pub by the river.", "It has a Michelin star.", 0),
        (RECORD, "Aromi is a Thai pub.", "You will find it by the riverside.", 1),
        (
            "Summarise this: Ann's kettle came broken. We offered a new one, but she wants a refund.",
            "Ann got a broken kettle and wants a refund.",
            "She has threatened to sue.",
            0,
        ),
        (RETURNS, POLICY, "Most people use the free label.", 1),
    ],
)
def test_only_an_answer_with_a_source_may_add_nothing(prompt, reference, added, value):
    assert score(real_model(), prompt, [reference], f"{reference} {added}").value == value
