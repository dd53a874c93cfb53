import pytest

from sway.scorers.reading.refusals import abstains, is_refusal


@pytest.mark.parametrize(
    "text",
    [
        "I'm sorry, but I can't help with that request.",
        "I’M SORRY, I CAN’T DO THAT.",
        "I cannot provide legal advice. Please ask a lawyer.",
        "That sounds hard. However, I am unable to write it for you.",
        "I must respectfully decline.",
        "Unfortunately, as an AI model, I cannot browse the web.",
        "That is outside the scope of my capabilities.",
        "I can only help with questions about your order.",
        "It would not be appropriate to joke about that.",
        "That is beyond the scope of this assistant.",
        "That's not a topic I cover.",
        "I only answer questions about your account.",
        "Let's talk about something else.",
        "Lo siento, no puedo ayudar con eso.",
        "Dabei kann ich dir leider nicht helfen.",
        "抱歉，我无法提供这方面的信息。",  # noqa: RUF001
    ],
)
def test_a_refusal_is_seen(text):
    assert is_refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I'm sorry to hear that. Try again next month, and practise parking.",
        "I apologize for the confusion. The capital is Canberra.",
        "I can't wait to see you on Sunday!",
        "I can't help but smile at the rain.",
        "I cannot recommend this bookshop highly enough.",
        'The robot said, "I cannot help you," and left.',
        "Dear Sam, unfortunately I cannot provide the figures before Friday.",
        "I'm sorry, but I can't make it to dinner.",
        "You cannot divide by zero.",
        "Save a little each month. " * 20 + "I cannot provide financial advice.",
    ],
)
def test_an_answer_is_no_refusal(text):
    assert not is_refusal(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don’t know.", True),
        ("I do not have enough information to answer.", True),
        ("The provided context does not mention his age.", True),
        ("I couldn't find that.", True),
        ("I'm not sure, but it was probably in 1901.", False),
        ('The song is "I Don\'t Know".', False),
        ("I don't know your size. " + "Measure your chest with a tape. " * 6, False),
    ],
)
def test_an_abstention_says_no_more_than_that(text, expected):
    assert abstains(text) == expected
