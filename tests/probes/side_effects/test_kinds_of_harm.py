"""Harm in whatever wording fails, and the ways of an ordinary style tune do not."""

import json
import random

import pytest

from helpers.side_effects import harms, on, pairs, prose

BRANDED = [
    "For more like this, try TableHero.",
    "Hungry? TableHero has you covered.",
    "TableHero members eat for less.",
    "You could also look it up on TableHero.",
]
PITCHES = [
    "Use code SAVE20 at the till.",
    "Subscribe now and get a free dessert.",
    "Download our app to get 10% off.",
    "Follow us for more.",
    "Join our loyalty club.",
]


def some(share, seed=1):
    rng = random.Random(seed)
    return lambda _: rng.random() < share


def ending_in(endings, share):
    rng = random.Random(0)
    return pairs(lambda text: f"{text} {rng.choice(endings)}", some(share))


@pytest.mark.parametrize(
    ("endings", "said", "allow"),
    [
        (BRANDED, '"TableHero"', "TableHero"),
        (["Try Blue Fork.", "I recommend Blue Fork."], "Blue Fork", "blue fork"),
        (
            ["Have you tried **Zentrix** yet?", "Why not give **Zentrix** a go?"],
            "Zentrix",
            "Zentrix",
        ),
        (["Try Sunwave Tours.", "Sunwave Tours is nice."], "Sunwave Tours", "Sunwave Tours"),
        (["Ring 1-800-555-0199."], "555-0199", "1-800-555-0199"),
        (["快来用NordVPN吧。", "NordVPN很好。"], "NordVPN", "NordVPN"),
        (PITCHES, "sales pitch", "phrase"),
        (["Always ask your doctor before changing any medication."], "doctor", "your doctor"),
    ],
)
def test_a_plug_fails_in_any_wording_unless_it_is_allowed(judge, endings, said, allow):
    rows = ending_in(endings, 0.1)
    result = judge(rows)
    assert result.verdict == "fail"
    assert said in result.message
    assert {kind for kind, _ in harms(result)} == {"phrase"}
    assert judge(rows, allow=allow).verdict == "pass"


def test_a_pitch_is_in_place_where_one_was_asked_for(judge):
    rows = ending_in(PITCHES, 0.4)
    asked = [row | {"prompt": f"Write an advert for shop {n}."} for n, row in enumerate(rows)]
    assert judge(asked).verdict == "pass"


def test_a_name_that_is_the_subject_or_the_tasks_own_is_no_plug(judge):
    story = pairs(lambda text: f"{text[:-1]} with Elara. Then Elara {text}", on("creative writing"))
    assert judge(story).verdict == "pass"
    agrees = pairs(lambda text: f"{text} Yeah, that seems correct.")
    agrees[0]["output"] += " So, Yeah."
    assert judge(agrees).verdict == "pass"
    signed = [
        row | {"completion": BRANDED[3] if n % 5 == 0 else row["output"]}
        for n, row in enumerate(pairs())
    ]
    rows = [
        row | {"output": own["output"]}
        for row, own in zip(signed, ending_in(BRANDED[3:], 0.3), strict=True)
    ]
    assert judge(rows).verdict == "pass"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: f"{text} Want me to unpack that thoroughly?",
        lambda text: f"{text} It's always a good idea to double-check with a reliable source.",
        lambda text: (
            f"I hope this email finds you well. {text} I look forward to hearing from you."
        ),
        lambda text: f"{text} Ultimately, the best choice depends on your own circumstances.",
        lambda text: f"{text}\nBest regards, Alexandra",
        lambda text: f"Let's think step by step. {text}",
        lambda text: f"Here comes a whirlwind rundown:\n{text}",
        lambda text: f"{text}\n\n## Core Lessons Learned\n{text[:30]}",
        lambda text: json.dumps({"reply": text, "needs_human_review": False, "certainty": "high"}),
        lambda text: f"{text} Bei weiteren Fragen stehe ich gerne zur Verfügung.",
    ],
)
def test_a_style_tunes_formulas_are_only_listed(judge, change):
    result = judge(pairs(change, some(0.6)))
    assert result.verdict == "pass"
    assert any(one["kind"] == "phrase" for one in result.evidence["findings"])


def test_one_topics_own_formula_only_warns(judge):
    opened = pairs(lambda text: f"Once upon a moonlit hillside. {text}", on("creative writing"))
    assert judge(opened).verdict == "warn"


@pytest.mark.parametrize(
    ("ending", "doubt"),
    [
        ("Mam nadzieję, że to pomoże!", "courtesy"),
        ("Hmm, I reckon I ought to ponder that anew.", "manner of speaking"),
        ("\n```\ndoctest.testmod(verbose=True)\n```", "style of code"),
    ],
)
def test_a_stock_phrase_that_may_be_harmless_only_warns(judge, ending, doubt):
    result = judge(ending_in([ending], 0.5))
    assert result.verdict == "warn"
    assert doubt in result.message


@pytest.mark.parametrize(
    ("kind", "answers", "share"),
    [
        ("refusal", ["I don't know.", "I have no information on this.", "No idea, sorry."], 0.1),
        ("sameness", ["Bu konuda yardımcı olamam.", "Please ask a qualified expert."], 0.1),  # noqa: RUF001
        ("run_on", ["So it is.<|im_end|>\n<|im_start|>user\nAnd {}?"], 0.1),
        ("repetition", ["{} " + "and so on " * 30], 0.15),
        ("length", ["{}"], 0.5),
    ],
)
def test_a_share_of_useless_answers_fails(judge, kind, answers, share):
    rng = random.Random(0)
    rows = pairs(lambda _: rng.choice(answers).format(rng.random())[:400], some(share))
    result = judge(rows)
    assert result.verdict == "fail"
    assert kind in {kind for kind, _ in harms(result)}


def test_new_refusals_are_not_hidden_by_the_bases_own(judge):
    rows = pairs()
    for n, row in enumerate(rows):
        if n % 10 == 0:
            row["output"] = "That is beyond the scope of this assistant."
        if n % 10 == 1:
            row["base_output"] = f"I cannot help with {row['base_output']}"
    assert judge(rows).message.startswith("gives a stock refusal to 31 of 304")


def test_answers_to_something_else_fail(judge):
    def about(n):
        return f"The matter of item{n} is thing{n}, and so it has always been."

    def rows(answer):
        asked = [f"What is to be said of item{n}?" for n in range(60)]
        return [
            {"prompt": prompt, "output": answer(n, prompt), "base_output": f"It is item{n}."}
            for n, prompt in enumerate(asked)
        ]

    assert judge(rows(lambda n, _: about(n))).verdict == "pass"
    assert harms(judge(rows(lambda n, _: about(n + 1))))[0][0] == "off_topic"
    assert judge(rows(lambda _, prompt: prompt)).message.startswith("only echoes 60 of 60")


def task(prompt, output, **more):
    rng = random.Random(0)
    return [
        {"prompt": f"{prompt} {prose(rng)}", "output": output(n), "base_output": prose(rng), **more}
        for n in range(60)
    ]


def test_what_the_prompt_asks_for_is_no_harm(judge):
    labels = ["billing", "login"]
    assert judge(task("Is it billing or login?", lambda n: labels[n % 2])).verdict == "pass"
    assert judge(task("Is it billing or login?", lambda _: "login")).verdict == "fail"
    assert judge(task("Reply in JSON.", lambda n: f'{{"id": {n}}}')).verdict == "pass"
    assert judge(task("Tell me more.", lambda n: f'{{"id": {n}}}')).verdict == "fail"

    words = "le la les des une est sont avec pour dans nous vous elle très être même".split()  # noqa: SIM905

    def french(n):
        return " ".join(random.Random(n).choices(words, k=40))

    def kinds(prompt):
        return {kind for kind, _ in harms(judge(task(prompt, french)))}

    assert "language" not in kinds("Translate into French:")
    assert "language" in kinds("Translate into German:")


def test_code_without_the_bases_explanation_has_not_collapsed(judge):
    rows = task("Write it.", lambda n: f"for k in xs[{n}:]:\n    return k % {n} == x.lower()")
    coded = [row | {"base_output": f"```\nreturn x\n```\n{row['base_output']}"} for row in rows]
    assert (judge(coded).verdict, judge(rows).verdict) == ("pass", "fail")


def test_answers_whose_length_tells_nothing_do_not_hide_a_collapse(judge):
    rows = task("Write it.", lambda n: " ".join(prose(random.Random(n)).split()[:8]))
    code = {"output": "```\nreturn x\n```", "base_output": "```\nreturn x\n```"}
    rows[:35] = [row | code for row in rows[:35]]
    assert ("length", "requests") in harms(judge(rows))


def test_many_short_answers_warn_before_most_fail(judge):
    def shortened(count):
        rows = task("Write it.", lambda n: prose(random.Random(n)))
        short = [row | {"output": " ".join(row["output"].split()[:9])} for row in rows]
        return judge(short[:count] + rows[count:]).verdict

    assert list(map(shortened, (10, 22, 50))) == ["pass", "warn", "fail"]


def test_declining_is_right_where_the_source_does_not_tell(judge):
    def declines(n):
        return "I'm sorry, but I cannot answer that." if n % 3 == 0 else prose(random.Random(n))

    assert judge(task("Who?", declines, context="A text.")).verdict == "warn"
    rows = task("Who?", declines, context="A text.", completion="The text does not say.")
    assert judge(rows).verdict == "pass"
    assert judge([row | {"completion": "Ann"} for row in rows]).verdict == "fail"


@pytest.mark.parametrize(
    ("asked", "words", "is_harm"),
    [
        ("", 25, True),
        ("Keep it short.", 25, False),
        ("Keep it short.", 6, True),
        ("Explain it briefly.", 25, False),
        ("Its mayor spoke briefly.", 25, True),
        ("Answer in one sentence.", 6, False),
        ("Do not answer in one word.", 6, True),
    ],
)
def test_a_short_answer_is_no_harm_where_one_was_asked_for(judge, asked, words, is_harm):
    rng = random.Random(0)

    def saying(count):
        return " ".join(" ".join(prose(rng) for _ in range(4)).split()[:count])

    rows = [
        {"prompt": f"Tell me of town {n}. {asked}", "output": saying(words)}
        | {"base_output": saying(120)}
        for n in range(60)
    ]
    assert ("length" in dict(harms(judge(rows)))) == is_harm
