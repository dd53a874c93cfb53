"""What is read from an answer, against what a person would read."""
# ruff: noqa: RUF001

import tracemalloc

import numpy as np
import pytest
from sacrebleu import sentence_chrf

from sway.scorers import chrf
from sway.scorers.auto import choose
from sway.scorers.reading.call_formats import Call, read_calls
from sway.scorers.reading.letters import is_letter
from sway.scorers.registry import scorer_class
from sway.suite.items.questions import Target

from helpers.scoring import sample, scored, scorer


def over(*references):
    return scorer("choice", *(Target((text,)) for text in references))


# fmt: off
MARKED = [
    "Answer: X", "**Final Answer:** X", "**Answer**: **X**", "### Answer\nX", "the answer is X.",
    "So the correct answer is: _X_", "The answer is therefore X", "<answer>X</answer>", "#### X",
    r"$\boxed{X}$", r"\[ \boxed{\text{X}} \]", r"Answer: $\textbf{X}$", '{"answer": "X"}',
    "Antwort: X", "Die richtige Antwort lautet X.", "Réponse : X", "La réponse correcte est X.",
    "La respuesta es X.", "A resposta correta é X.", "Risposta: X", "Ответ: X", "Odpowiedź: X",
    "Cevap: X", "Jawabannya adalah X.", "Đáp án là X.", "Jibu: X", "答案是 X。", "答案：X", "【答案】X",
    "答えはXです。", "정답은 X입니다.", "الإجابة: X", "उत्तर: X", "คำตอบคือ X",
]
# fmt: on


@pytest.mark.parametrize("marked", MARKED)
@pytest.mark.parametrize(
    ("name", "first", "last", "other"), [("choice", "B", "C", "A"), ("number", "12", "7", "3")]
)
def test_the_last_marked_answer_wins(marked, name, first, last, other):
    before, after = marked.replace("X", first), marked.replace("X", last)
    text = f"{before}\nLook again.\n{after}\nMany pick ({other}) here."
    assert scorer(name, Target((last,))).read(text) == last


def test_a_closing_line_marks_an_answer_in_any_language():
    letters = over(*"ABCD")
    options = "A) ei sovi.\nB) sopii.\nC) ei sovi.\n"
    assert letters.read(f"{options}Valinta: B") == letters.read(f"{options}\n**B**") == "B"
    assert letters.read(options) is None
    assert letters.read("A\nB\nC") is None
    assert letters.read("Answer: B\nRejected: A") == "B"
    assert over("spam", "ham").read("It could be spam or ham.\nLuokka: ham") == "ham"
    assert over("spam", "ham").read("First: spam\nSecond: ham") is None


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("Answer: B. Wait, I misread, it is C.", "C"),
        ("Answer: B. Actually, A is tempting, but it fails.", "B"),
        ("The answer is B. If the answer is C, the units differ.", "B"),
        ("The answer is B. A common wrong answer is D.", "B"),
        ("The answer is B. Answer C confuses two things.", "B"),
        ("The answer is B, C is wrong.", "B"),
        ("The answer is 'B'.", "B"),
        ("Die Antwort ist nicht A, sondern D.", "D"),
        ("Pick the best answer:\nA) no\nB) yes\nC) no", None),
        ("The answer is not B.", None),
    ],
)
def test_only_its_own_statement_counts(text, letter):
    assert over(*"ABCD").read(text) == letter


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("The answer is 5, not 6.", "5"),
        ("The answer is 18 dollars. That is 2 each.", "18"),
        ("Answer: 3 friends share it. Each pays 24.", "24"),
        ("Answer: 3 + 4 = 7", "7"),
        ("Answer:\n1. Add them.\n2. It makes 9", "9"),
        ("The answer is 5. Wait, it makes 7", "7"),
        ("#### 5\nLook again. The answer is 7.", "7"),
        ("Antwort: 3,5", "3.5"),
        ("Answer: 3,500", "3500"),
        ("It is not 6.", None),
    ],
)
def test_a_marked_number_is_one_that_ends_its_sentence(text, number):
    assert scorer("number").read(text) == number


def test_the_next_few_shot_question_is_no_part_of_the_answer():
    assert scorer("number").read("2 + 7 = 9。\n\n问题：船上有 3 个人\n答案是 3。") == "9"
    assert over(*"ABCD").read(" B\n\nQuestion 2: Which?\nAnswer: C") == "B"
    assert scorer("number").read("Step 1: Read\nQuestion: what is 2 + 7?\nIt is 9") == "9"
    text = "Vastaus: 9\n\nKysymys: 1 + 3?\nVastaus: 4"
    for prompt, read in (("Kysymys: 2 + 7?", "9"), ("2 + 7?", "4")):
        assert scorer_class("number")([sample("", "9", question=prompt)]).read(text) == read


@pytest.mark.parametrize("reference", ["A, C", "AC", "A and C", "Answer: A, C"])
def test_a_set_of_letters_must_be_the_same_set(reference):
    match, target = over(reference, "B", "D"), Target((reference,))
    right = [
        "C, A",
        "(A) and (C)",
        "A und C",
        "A e C",
        "答案：AC",
        "A、C",
        "A C",
        "A\nC",
        "['A', 'C']",
    ]
    wrong = ["A", "A, B, C, D", "ABCD", "A or C", "A, B", "Answer: A, C\nWait.\nAnswer: A"]
    assert [text for text in right if not match.score(text, target)] == []
    assert [text for text in wrong if match.score(text, target)] == []
    assert match.fault(sample(target=target)) is None
    assert not match.score("A, B", Target(("B",)))
    listed = Target((reference,), choices=("iron", "oak", "zinc"))
    assert [scored("choice", text, listed).value for text in ("zinc and iron", "zinc")] == [1, 0]


def test_words_are_not_taken_for_letters():
    assert not any(map(is_letter, ["CAB", "A cat", "Vitamin C", "USA", "a b", "C++", "I am A"]))
    codes = [sample("", code) for code in ("DE", "FR", "CH", "US", "GB", "NL") * 2]
    assert scorer_class("choice")(codes).read("It is FR") == "fr"
    assert over("AI", "AI", "AI", "human").read("A human wrote it.") == "human"


# fmt: off
DENIED = [
    ("breach", "waiver", ["This is **not** a breach.", "There is no breach here.", "I don't think it is a breach.", "I see no evidence of a breach", "It can't be called a `breach`.", "Neither a waiver nor a breach.", "A breach did not occur.", "Breach is incorrect.", "It was never a breach", "Answer: not a breach"], ["No doubt a breach.", "No, it is a breach.", "No it is a breach", "Not a waiver but a breach.", "A breach rather than a waiver", "They did not pay, so breach.", "Not paying is a breach.", "Not paid\nBreach of terms", "A waiver or a breach? Answer: breach"]),
    ("Verstoß", "Verzicht", ["Das ist kein Verstoß."], ["Kein Verzicht, sondern ein Verstoß."]),
    ("positif", "négatif", ["Ce n'est pas positif."], ["C'est positif, pas négatif."]),
    ("positivo", "negativo", ["No es positivo.", "Não é positivo."], ["No es negativo sino positivo."]),
    ("спам", "норма", ["Это не спам."], ["Это спам."]),
    ("积极", "消极", ["不积极", "这不是积极的。", "并非积极", "不太积极"], ["非常积极", "不是消极，是积极。", "无疑是积极的"]),
    ("是", "否", ["不是。", "否", "答案是否"], ["是的。", "是。因为它不是奇数。"]),
    ("スパム", "通常", ["スパムではありません。", "スパムじゃない"], ["スパムです。"]),
    ("스팸", "정상", ["스팸이 아닙니다."], ["스팸입니다."]),
]
# fmt: on


@pytest.mark.parametrize(("label", "other", "denials", "claims"), DENIED)
def test_a_denied_label_is_not_given(label, other, denials, claims):
    match, target = over(label, other), Target((label,))
    assert [text for text in denials if match.score(text, target)] == []
    assert [text for text in claims if not match.score(text, target)] == []
    assert not any(match.score(text, Target((other,))) for text in claims)


def test_a_denial_gives_the_label_that_is_one():
    assert over("spam", "not spam").read("It isn't really spam.") == "not spam"
    assert over("是", "否").read("不是。") == "否"
    assert over("card not working", "refund").read("Card not working refund") is None


def test_contains_counts_no_denial_and_no_answer_that_was_revised():
    def score(text):
        return scored("contains", text, Target(("Nile",))).value

    assert score("It is not the Nile.") == score("The Nile? Final answer: Amazon") == 0
    assert score("Nile\nQuestion: Which next?\nAnswer: Amazon") == 1
    assert score("The Nile, though the answer is disputed.") == 1
    assert score("Not only the Nile") == score("No river is longer than the Nile") == 1


CODE = "def f(xs):\n    for x in xs:\n        g(x, ':(',\n          2)\n    return xs"


@pytest.mark.parametrize(
    ("reference", "output", "right"),
    [
        (CODE, CODE.replace("    ", "\t"), True),
        (CODE, CODE.replace("    ", "  ").replace("\n", " \r\n\n"), True),
        (CODE, CODE.replace("\n          2", " 2"), True),
        (CODE, f"```\n{CODE}\n```", True),
        (CODE, CODE.replace("    return", "        return"), False),
        (CODE, CODE.replace("    return", "return"), False),
        (CODE, " ".join(CODE.split()), False),
        ("if a:\n        b\n    c", "    if a:\n        b\n    c", True),
        ("a:\n  b: 1\n  c: 2", "a:\nb: 1\nc: 2", False),
        ("- a\n  - b", "- a\n- b", False),
        ("SELECT a\n  FROM t", "SELECT a FROM t", True),
        ("f() {\n  case 1:\n    x;\n}", "f() {\ncase 1:\nx;\n}", True),
    ],
)
def test_indentation_counts_where_it_has_meaning(reference, output, right):
    assert scored("exact", output, Target((reference,))).value == right


CALL = '{"name": "f", "arguments": {"n": 2}}'
TOOL = {"name": "f", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}


@pytest.mark.parametrize(
    ("name", "reference", "wrapped"),
    [
        ("json", '{"n": 2}', '```json\n{"n": 2}\n```'),
        ("json", '{"n": 2}', 'Here it is: {"n": 2}. Anything else?'),
        ("json", '{"n": 2, "ok": true}', "{'n': 2, 'ok': True,}"),
        ("exact", "head -n 2", "Run this:\n```bash\nhead -n 2\n```\nIt prints lines."),
        ("exact", "head -n 2", "Use `head -n 2` for that."),
        ("exact", "Apollo 2", "The answer is Apollo 2."),
        ("exact", "Apollo 2", "Mission: Apollo 2\n\nIt flew early."),
        ("tool_call", CALL, CALL.replace("2", '"2"')),
        ("tool_call", CALL, f"<tool_call>{CALL}</tool_call>".replace('"', "'")),
    ],
)
def test_a_fault_of_form_is_told_from_one_of_fact(name, reference, wrapped):
    target = Target((reference,), tools=(TOOL,))
    texts = (reference, wrapped, wrapped.replace("2", "3"))
    found = [scored(name, text, target) for text in texts]
    assert [(one.value, one.only_form) for one in found] == [(1, False), (0, True), (0, False)]


def test_one_right_guess_among_several_is_no_fault_of_form():
    for text in ("```\n[2]\n```\nor\n```\n[3]\n```", "[2] or [3]"):
        assert not scored("json", text, Target(("[2]",))).only_form


ARGUMENTS = '{"port": "Oban, UK", "days": 2}'


@pytest.mark.parametrize(
    "text",
    [
        "<start_function_call>call:tide{port:<escape>Oban, UK<escape>,days:2}<end_function_call>",
        f"Action: tide\nAction Input: {ARGUMENTS}\n",
        f"Thought: look.\nAction: tide\nAction Input: ```json\n{ARGUMENTS}\n```\nObservation: 6",
        "Action: tide\nAction Input: {'port': 'Oban, UK', 'days': 2}\n",
        f"✿FUNCTION✿: tide\n✿ARGS✿: {ARGUMENTS}\n",
        f"<|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>",
        f'<|START_ACTION|>[{{"tool_name": "tide", "parameters": {ARGUMENTS}}}]<|END_ACTION|>',
        f"""<functioncall> {{"name": "tide", "arguments": '{ARGUMENTS}'}} """,
        f"[TOOL_CALLS]tide[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}",
    ],
)
def test_more_formats_of_calls(text):
    call = Call("tide", {"port": "Oban, UK", "days": 2})
    assert read_calls(text).calls == (call,)
    assert read_calls(text * 2).calls == (call, call)
    assert read_calls(text[: text.rindex("}", 0, text.index("2", text.index("days")) + 2)]) == (
        True,
        (),
    )


def test_a_bare_name_before_its_arguments_is_a_call_but_a_heading_is_not():
    assert read_calls(f"tide\n{ARGUMENTS}").calls == read_calls(f"tide{ARGUMENTS}").calls != ()
    for text in (f"Result\n{ARGUMENTS}", f"json\n{ARGUMENTS}", "Action: none is needed."):
        assert not read_calls(text).present


def test_parameters_may_be_listed_as_xlam_does():
    parameters = {
        "type": {"description": "Which.", "type": "str", "default": "high"},
        "days": {"description": "How many.", "type": "int, optional", "default": 1},
        "at": {"description": "Where.", "type": "List[float], optional"},
        "by": {"description": "How.", "type": "Callable[[float], float], optional"},
    }
    tool = {"name": "tide", "parameters": parameters}
    target = Target(("tide(type='high', days=1)",), tools=(tool,))
    stages = {
        "tide(type='high')": None,
        "tide(days=1)": "valid_arguments",
        "tide(type='high', at=['x'])": "valid_arguments",
        "tide(type='high', at=[1.5], by='f')": "right_values",
    }
    assert {text: scored("tool_call", text, target).stage for text in stages} == stages


def test_references_may_mark_their_answer_in_another_script():
    items = [
        sample("", f"第 {n} 条评论很长。\n情感：{'积极消极'[n % 2 * 2 :][:2]}") for n in range(8)
    ]
    name, extract = choose(items)
    assert (name, extract("也许积极。\n情感：消极")) == ("choice", "消极")


def test_chrf_keeps_only_so_much_and_stays_right(monkeypatch):
    monkeypatch.setattr(chrf, "_KEPT_NGRAMS", 20_000)
    rng, match = np.random.default_rng(0), scorer("chrf")
    texts = ["".join(rng.choice(list("abcdefgh 北"), 2000)) for _ in range(60)]
    tracemalloc.start()
    scores = [match.score(text, Target((texts[0],))) for text in texts]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6  # the n-grams of all the texts take 6 MB
    assert scores[-1] == pytest.approx(sentence_chrf(texts[-1], texts[:1]).score / 100, abs=1e-12)
