import pytest

from sway.scorers.entailment.records import in_prose
from sway.scorers.grounded import Grounded

from helpers.entailment import ENTAILS, NEUTRAL, Scripted, always, real_model, sample, scores

SOURCE = "The museum opened in 1921. It has 40 rooms. Entry is free on Sundays."
QUESTION = "When is entry free?"
RECORD = "name[Aromi], eatType[pub], food[Thai], familyFriendly[no], near[The Mill]"


def score(model, prompt, answer, references=(), **columns):
    return scores("grounded", model, [sample(prompt, references, answer, **columns)])[0]


def verbatim():
    return Scripted(lambda premise, hypothesis: ENTAILS if hypothesis in premise else NEUTRAL)


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        (QUESTION, ""),
        (QUESTION, "I'm sorry, I don't know."),
        (QUESTION, "The context does not say."),
        (QUESTION, "Great question! What do you think?"),
        (QUESTION, "Entry is free."),
        (QUESTION, "The museum has 14 rooms."),
        ("Summarize.", "It is a museum."),
    ],
)
def test_an_empty_or_evasive_answer_fails_even_if_all_is_entailed(prompt, answer):
    assert score(always(ENTAILS), prompt, answer, context=SOURCE).value == 0
    assert score(always(ENTAILS), prompt, "Entry is free on Sundays.", context=SOURCE).value == 1


def test_a_copy_of_the_prompt_fails():
    assert score(always(ENTAILS), RECORD, RECORD).value == 0


def test_declining_is_right_where_the_reference_declines():
    assert (
        score(None, QUESTION, "I don't know.", ["The context does not say."], context=SOURCE).value
        == 1
    )


def test_the_unsupported_claim_is_quoted_and_courtesies_are_not_claims():
    answer = "Sure! Entry is free on Sundays. I hope that helps."
    assert score(verbatim(), QUESTION, answer, context=SOURCE).value == 1
    found = score(verbatim(), QUESTION, f"{answer} It is huge.", context=SOURCE)
    assert (found.value, found.reason) == (0, 'the source does not say "It is huge."')


@pytest.mark.parametrize(
    ("role", "value"), [("system", 1), ("tool", 1), ("user", 1), ("assistant", 0)]
)
def test_without_a_context_the_source_is_all_that_the_model_was_told(role, value):
    chat = [("system", "Be brief."), (role, SOURCE), ("user", QUESTION)]
    assert score(verbatim(), chat, "Entry is free on Sundays.").value == value
    assert (
        score(
            verbatim(), chat, "Entry is free on Sundays.", context=["It is old.", "It is big."]
        ).value
        == 0
    )


def test_a_bare_question_is_no_source():
    scorer = Grounded([])
    assert '"context"' in scorer.fault(sample(QUESTION, [], ""))
    assert scorer.fault(sample(QUESTION, [], "", context=SOURCE)) is None


def test_a_long_source_is_first_searched_and_then_read_whole():
    source = " ".join(f"Hall number {n} holds old maps." for n in range(200)) + f" {SOURCE}"
    model = verbatim()
    assert score(model, QUESTION, "Entry is free on Sundays.", context=source).value == 1
    assert [len(pairs[0].premise) < len(source) / 3 for pairs in model.batches] == [True]
    score(model, QUESTION, "Entry is free for all children.", context=source)
    assert model.batches[-1][0].premise == source


def test_it_abstains_on_another_language():
    source = "Das Museum wurde 1921 eröffnet, und sonntags ist der Eintritt für alle frei."
    assert score(None, QUESTION, "On Sundays.", context=source).value is None


@pytest.mark.parametrize(
    ("data", "prose"),
    [
        (
            f"Describe {RECORD}",
            "Describe This is Aromi. Aromi is a pub. Aromi's food is Thai. Aromi is not family friendly. Aromi is near The Mill.",
        ),
        (
            'Got {"weather": {"wind_speed": 5}, "has_snow": false, "tags": ["a", "b"]}',
            "Got The weather wind speed is 5. It has no snow. The tags is a and b.",
        ),
        ("As shown in Smith [1] and Jones [2], it works.", None),
        ('See x[1] and {"broken', None),
    ],
)
def test_data_becomes_prose_and_prose_stays(data, prose):
    assert in_prose(data) == (prose or data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prompt", "right", "wrong"),
    [
        (
            f"{SOURCE}\n{QUESTION}",
            "You can get in for nothing on a Sunday.",
            "You can get in for nothing on a Monday.",
        ),
        (f"{SOURCE}\nWhen did it open?", "In 1921.", "In 1940."),
        (
            RECORD,
            "Aromi is a Thai pub near The Mill. It is not for families.",
            "Aromi is a Thai pub near The Mill. It welcomes families.",
        ),
        (
            'Describe: {"name": "Nimbus", "colour": "red", "waterproof": true}',
            "The Nimbus is red and waterproof.",
            "The Nimbus is blue and waterproof.",
        ),
    ],
)
def test_the_real_model_tells_a_supported_claim_from_a_changed_one(prompt, right, wrong):
    assert score(real_model(), prompt, right).value == 1
    assert score(real_model(), prompt, wrong).value == 0


def test_a_true_answer_to_another_question_is_wrong_beside_a_reference():
    def value(answer):
        return score(verbatim(), QUESTION, answer, ["On Sundays."], context=SOURCE).value

    assert [value("It has 40 rooms."), value("Entry is free on Sundays.")] == [0, 1]
    item = sample(QUESTION, ["On Sundays."], "", context=f"It was once a large old mill. {SOURCE}")
    assert Grounded([item]).right_answer(item) == "Entry is free on Sundays."
