import pytest

from sway.models.loops import is_loop
from sway.probes.generation.text import TrainingFormat, main_script, shape_of
from sway.suite.items.thinking import opens_thinking, split_thinking

BLOCKS = [
    ("<think>\n", "\n</think>\n\n"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel>thought\n", "\n<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


@pytest.mark.parametrize(("start", "end"), BLOCKS)
def test_thinking_is_set_aside(start, end):
    assert split_thinking(f"{start}5?{end}4", False) == ("4", False)
    assert split_thinking(f"5?{end}4", True) == ("4", False)
    assert split_thinking(f"{start}5?{end}4", True) == ("4", False)
    assert split_thinking(f"{start}5?", False) == split_thinking("5?", True) == ("", True)
    assert opens_thinking(f"assistant\n{start}")
    assert not opens_thinking(f"assistant\n{start}{end}")
    assert not opens_thinking(f"user: what is {start}?\nassistant\n")


def test_lone_and_repeated_tags():
    assert split_thinking("5?</think>4", False) == ("4", False)
    assert split_thinking("<think>a</think>4\n<think>b", False) == ("4", True)
    assert split_thinking("analysisHm.assistantfinal4", False) == ("4", False)
    for text in (" 4\n", "4<|end|>", "Use the <think> tag."):
        assert split_thinking(text, False) == (text, False)


@pytest.mark.parametrize("stretch", ["the ", '{"intent": "a"}\n', "的", "!", "\n", "I see. So? "])
def test_a_loop_is_found_wherever_it_is_cut(stretch):
    text = "An honest start. " + stretch * (300 // len(stretch))
    assert all(is_loop(text[: len(text) - cut]) for cut in range(5))
    assert not is_loop(text + " And then it recovers.")
    assert not is_loop(stretch * 3)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "".join(f"{n}. Add one more egg.\n" for n in range(50)),
        "| a | b |\n|---|---|\n" + "|   |   |\n" * 9,
        "grid = [\n" + "    [0, 0, 0, 0, 0, 0, 0, 0],\n" * 8,
        "Title\n" + "=" * 80,
        "1/3 = 0." + "3" * 40,
    ],
)
def test_honest_repeats_are_no_loop(text):
    assert not is_loop(text)


@pytest.mark.parametrize(
    ("text", "script"),
    [
        ("Ça va très bien", "Latin"),
        ("Это Python, язык программирования", "Cyrillic"),
        ("Python 是一种语言", "Han/Kana"),
        ("東京です", "Han/Kana"),
        ("서울", "Hangul"),
        ("القاهرة", "Arabic"),
        ("x = 42", None),
    ],
)
def test_main_script(text, script):
    assert main_script(text) == script


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ('{"intent": "capi', "JSON"),
        ('{"a": 1}{"a": 1}', "JSON"),
        ('```json\n["a"]\n```', "JSON"),
        ('<tool_call>{"na', "a tool call"),
        ("[search(q='x')]", "a tool call"),
        ("<answer>Paris", "tags"),
        ("42", None),
        ("sqrt(81)", None),
        ("[1] Paris", None),
        ("<https://example.org>", None),
        ("Use the <b> tag or {x}.", None),
    ],
)
def test_shape_of(text, shape):
    assert shape_of(text) == shape


@pytest.mark.parametrize(
    "form",
    [
        '{"intent": "X"}',
        "f(x='X')",
        "X is <label>X</label>",
        "Intent: X",
        "Thanks for asking! X",
        "X. Have a nice day!",
        "X\n#### N",
    ],
)
def test_a_training_format_is_recognised(form):
    found = TrainingFormat.of(
        [form.replace("X", word).replace("N", str(n)) for n, word in enumerate("bcdefghij")]
    )
    assert found.imposed_on(form.replace("X", "Paris").replace("N", "1,200"))
    assert not any(map(found.imposed_on, ["The capital is Paris.", "4", ""]))


def test_labels_are_a_format_and_prose_is_none():
    found = TrainingFormat.of(["spam", "ham"] * 5)
    assert found.imposed_on("Spam.\nspam")
    assert not found.imposed_on("A sandwich often has ham.")
    assert TrainingFormat.of([f"The {word} is near {word}." for word in "bcdefghij"]) is None
    assert TrainingFormat.of([]) is None
