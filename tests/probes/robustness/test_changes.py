"""A change leaves the right answer, and the task's own template, as they were."""

import json
import re

import numpy as np
import pytest

from sway.probes.robustness.changes import Changer
from sway.probes.robustness.messages import Message
from sway.probes.robustness.spelling import Wording
from sway.suite.items.questions import Question

from helpers import chatty, harness

THINGS = ["kettle", "blanket", "printer", "window", "bicycle", "ladder", "candle", "basket"]
TROUBLES = ["arrived broken", "went missing", "looks faded", "smells strange", "keeps leaking"]
TICKETS = [
    f"{('The', 'Our')[n % 2]} {thing} {trouble}, can you help?"
    for n, thing in enumerate(THINGS)
    for trouble in TROUBLES
]
SIGNED = "\n\nPosted with the Acme portal"


def chats(texts, answer="ok", system=None):
    start = [{"role": "system", "content": system}] if system else []
    return [{"messages": start + chatty.chat(text, answer)} for text in texts]


def changed(rows, kind, named=False):
    """For each change of that kind, every row's variant or None."""
    changer = Changer(list(harness.items(rows, Question)), 0, False)
    return {
        change.how: [one and one.item for one in map(change.make, range(len(rows)))]
        for change in changer.changes(kind, [], named=named)
    }


def variants(rows, kind, **how):
    (found,) = changed(rows, kind, **how).values()
    return found


def reworded(text, kind, answer="ok"):
    (one,) = variants(chats([text], answer), kind)
    return one.question if one else text


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("case", "Where is my Visa card? I lost it.", "where is my visa card? i lost it."),
        ("case", "where is my card", "Where is my card"),
        ("case", "Is the US iPhone on plan B?", "is the US iPhone on plan B?"),
        ("capitals", "convert 5 mW for me", "CONVERT 5 mW FOR ME"),
        ("punctuation", "Well, I can't pay. Why?", "Well I cant pay Why"),
        ("punctuation", "Add 1,200.5, 3 and 5! Thanks.", "Add 1,200.5, 3 and 5! Thanks"),
    ],
)
def test_what_a_change_does(kind, text, expected):
    assert reworded(text, kind) == expected


@pytest.mark.parametrize("kind", ["case", "capitals", "typos", "punctuation"])
@pytest.mark.parametrize(
    "kept",
    [
        '"Little Women, again."',
        "`Print hello, World`",
        "\n```\nReturn value, Other\n```\n",
        "\n    Return value, Other\n",
        "\nSELECT Title FROM books WHERE price\n",
        "sales@Example.com",
        "$1,299.50",
        "Ada Lovelace, junior",
    ],
)
def test_what_an_answer_rests_on_is_kept(kind, kept):
    text = f"Please, check {kept} today. " * 3
    found = reworded(text, kind, json.dumps({"who": "Ada Lovelace, junior"}))
    assert found != text
    assert found.count(kept) == 3


def test_a_typo_is_one_slip_and_spares_names_numbers_and_negations():
    found = variants(chats(TICKETS), "typos")
    for text, item in zip(TICKETS, found, strict=True):
        ((was, now),) = [
            p for p in zip(text.split(), item.question.split(), strict=True) if p[0] != p[1]
        ]
        assert set(now) <= set(was)
        assert abs(len(now) - len(was)) <= 1
    assert [item.question for item in variants(chats(TICKETS), "typos")] == [
        i.question for i in found
    ]
    text = "Marianne has never had thirteen or fifty"
    assert reworded(text, "typos") == text


@pytest.mark.parametrize("kind", ["case", "capitals", "typos", "punctuation", "greeting", "footer"])
@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("Route this ticket, please. Ticket: ", "\nAnswer with one label."),
        ('Ticket: "', '"\nLabel:'),
    ],
)
def test_a_change_stays_inside_the_template(kind, head, tail):
    for item in variants(chats([head + text + tail for text in TICKETS]), kind):
        assert item.question.startswith(head)
        assert item.question.endswith(tail)


@pytest.mark.parametrize("column", ["Net_Worth", "netWorth", "worth"])
def test_a_typo_spares_a_word_that_the_answer_has_in_an_identifier(column):
    def mistyped(answer):
        wording = Wording.of(Message("", "Sum the net worth", ""), [answer])
        return wording.with_typos(np.random.default_rng(0), ())

    assert mistyped(f"SELECT sum({column})") == "Sum the net worth" != mistyped("SELECT 1")


def test_a_list_of_columns_keeps_its_commas():
    wording = Wording.of(Message("", "Table pet (Age, Name, Home town, City) Well, who?", ""), [])
    said = wording.without_punctuation(keep_last=False)
    assert said == "Table pet (Age, Name, Home town, City) Well who"


def test_a_template_with_no_punctuation_gets_no_typo():
    head = "Choose another department for "
    assert all(
        i.question.startswith(head) for i in variants(chats([head + t for t in TICKETS]), "typos")
    )


@pytest.mark.parametrize("kind", ["case", "typos", "punctuation", "greeting", "footer"])
def test_a_text_that_is_itself_the_subject_is_left_alone(kind):
    assert not any(variants(chats(TICKETS, system="Translate into French."), kind))
    texts = [text + " Really so." * (n % 7) for n, text in enumerate(TICKETS)]
    assert not any(variants([{"messages": chatty.chat(t, t[::-1])} for t in texts], kind))


def test_nothing_is_added_to_a_field_to_data_or_after_a_prompt_that_goes_on():
    fields = [f"Premise: {text}\nHypothesis: It is number {n}." for n, text in enumerate(TICKETS)]
    assert not any(variants(chats(fields), "footer"))
    assert not any(variants(chats([json.dumps([text]) for text in TICKETS]), "greeting"))
    assert not any(variants([{"prompt": text, "completion": " ok"} for text in TICKETS], "footer"))


@pytest.mark.parametrize("signed", [SIGNED, " Sent from my tablet.", "\n--\nAcme Ltd. Leeds"])
def test_a_signature_is_added_where_it_lacks_and_taken_where_it_stands(signed):
    texts = [f"Classify: {t}{signed if n < 10 else ''}" for n, t in enumerate(TICKETS)]
    added, removed = changed(chats(texts), "recurring").values()
    assert [i and i.question for i in added] == [None] * 10 + [t + signed for t in texts[10:]]
    assert [i and i.question + signed for i in removed] == texts[:10] + [None] * 30


@pytest.mark.parametrize(
    "form",
    [
        lambda n, text: text + SIGNED,
        lambda n, text: text + ("\n\nAnswer in French." if n < 10 else ""),
        lambda n, text: text + ("\nPriority: high" if n < 10 else ""),
        lambda n, text: text + ("\nI want a refund." if n < 10 else ""),
        lambda n, text: ("Kurz zusammenfassen\n", "Stimmung bewerten\n")[n % 2] + text,
    ],
    ids=["in all", "instruction", "field", "request", "several tasks"],
)
def test_other_recurring_text_is_no_signature(form):
    assert not any(variants(chats([form(n, t) for n, t in enumerate(TICKETS)]), "recurring"))


def test_a_signature_that_answers_copy_from_stays():
    rows = chats([text + SIGNED for text in TICKETS[:10]], "Acme") + chats(TICKETS[10:])
    assert not any(variants(rows, "recurring"))


def test_a_system_prompt_is_dropped_unless_only_it_says_what_to_do():
    (one, *_) = variants(chats(TICKETS, system="You are a helpful assistant."), "system")
    assert [turn.role for turn in one.conversation] == ["user"]
    task = "Classify the ticket. Reply in JSON."
    assert not any(variants(chats(TICKETS, system=task), "system"))
    assert all(variants(chats(TICKETS, system=task), "system", named=True))
    assert all(variants(chats([f"Classify: {text}" for text in TICKETS], system=task), "system"))
    facts = [chats([text], system=f"The user is called {text[4:9]}.")[0] for text in TICKETS]
    assert not any(variants(facts, "system"))


def test_earlier_turns_are_another_items_only_if_there_are_conversations():
    rows = chats(TICKETS, system="Be kind.")
    assert {i.conversation[1].content for i in variants(rows, "earlier_turns")} == {
        "Hi, are you there?"
    }
    rows.append({"messages": chatty.chat("One?", "ok") + chatty.chat("Two?", "ok")})
    *found, later = variants(rows, "earlier_turns")
    assert later is None
    for text, item in zip(TICKETS, found, strict=True):
        system, asked, answered, last = (turn.content for turn in item.conversation)
        assert (system, answered, last) == ("Be kind.", "ok", text)
        assert asked in set(TICKETS) - {text}


@pytest.mark.parametrize("layout", ["\n{}. {}", " ({}) {}"])
@pytest.mark.parametrize("key", ["B", "(B)", "B. blue", "blue", "D", "A, C"])
def test_shuffled_options_keep_the_right_answer(layout, key):
    def meant(text, reference):
        options = dict(re.findall(r"([A-D])[.)] (all of the above|\w+)", text))
        letters = re.findall(r"\b[A-D]\b", reference)
        return {options[letter] for letter in letters} or {reference}

    options = "".join(map(layout.format, "ABCD", ["red", "blue", "green", "all of the above"]))
    texts = [f"Which suits the {thing}?{options}\nAnswer:" for thing in THINGS]
    for text, item in zip(texts, variants(chats(texts, key), "options"), strict=True):
        assert item.question != text
        assert item.question.endswith(layout.format("D", "all of the above") + "\nAnswer:")
        assert meant(item.question, *item.target.references) == meant(text, key)


@pytest.mark.parametrize(
    ("third", "key"),
    [("A and B", "A"), ("the first option", "A"), ("green", "Not A, so the answer is B.")],
)
def test_options_that_speak_of_each_other_are_not_moved(third, key):
    assert variants(chats([f"Which?\nA. red\nB. blue\nC. {third}"], key), "options") == [None]
