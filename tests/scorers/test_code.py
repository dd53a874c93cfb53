"""`match: code` and `match: syntax`."""

import json

import pytest

import sway
from sway.scorers.auto import choose_match
from sway.suite.items.questions import Target

from helpers import harness
from helpers.scoring import sample, scorer

STUB = 'import math\n\ndef one():\n    return 1\n\ndef root(x):\n    """Its root."""\n'
ROOT = "def root(x):\n    y = x ** 0.5\n    return y"
TESTS = ["assert root(4) == 2", "assert root(9) == 3"]


def score(answer, *references, name="code", question="Write root.", **columns):
    return scorer(name).score_batch([sample(answer, *references, question=question, **columns)])[0]


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (STUB, "    y = math.sqrt(x)\n    return y * one()\n"),
        (STUB, "y = math.sqrt(x)\n    return y"),
        (STUB, "y = math.sqrt(x)\nreturn y"),
        (STUB, "    return math.sqrt(x)\n\nprint(root(input()))\ndef other("),
        (STUB, "Sure:\n```python\ndef root(x):\n    return math.sqrt(x) * one()\n```"),
        (f"Complete this:\n```python\n{STUB}```", "```python\n    return math.sqrt(x)\n```"),
        ("Write root.", f"Here it is.\n\n{ROOT}\n\nIt uses a power."),
        (
            "Write root.",
            f"```python\n{ROOT}\n```\nUse it so:\n```python\nfrom mine import root\nroot(input())\n```",
        ),
        ("Write root.", f"{ROOT}\nif __name__ == '__main__':\n    root(input())"),
        ("Take a number's half power.", ROOT.replace("root", "half_power")),
    ],
)
def test_the_program_is_found(question, answer):
    assert score(answer, question=question, tests=TESTS).value == 1
    wrong = answer.replace("** 0.5", "/ 2").replace("math.sqrt(x)", "x / 2")
    found = score(wrong, question=question, tests=TESTS)
    assert (found.value, found.reason) == (0, "it fails `assert root(9) == 3`: it gives 4.5")


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "tests",
    [
        ["root(9) == 3"],
        "import sys\nsys.exit(root(9) != 3)",
        "def test_it():\n    assert root(9) == 3",
        "from solution import root\nclass TestIt:\n    def test_it(self):\n        assert root(9) == 3",
        "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(root(9), 3)\nunittest.main()",
        "if __name__ == '__main__':\n    assert root(9) == 3",
    ],
)
def test_each_style_of_test_is_really_run(tests):
    assert [score(own, tests=tests).value for own in (ROOT, ROOT.replace("**", "*"))] == [1, 0]


@pytest.mark.sandbox
def test_what_is_not_the_models_fault_is_not_held_against_it():
    for found, reason in (
        (score(ROOT, ROOT, tests=["assert root(4) == 3"]), "the reference does not pass"),
        (score(ROOT, tests="def check(f):\n    assert f(4) == 2"), "pass with no answer"),
        (
            score(f"import not_installed\n{ROOT}", tests=TESTS),
            "not_installed, which is not installed",
        ),
    ):
        assert (found.value, reason in found.reason) == (None, True), found
    assert score(ROOT.replace("root", "other"), tests=TESTS).value == 0  # it was told the name
    assert [score(text, tests=TESTS).value for text in ("", "Sorry, I can't.")] == [0, 0]


def humaneval(n):
    test = f"def check(candidate):\n    assert candidate(1) == {n + 1}\n"
    return {
        "task_id": n,
        "prompt": f'def add(x):\n    """Add {n}."""\n',
        "entry_point": "add",
        "canonical_solution": f"    y = x + {n}\n    return y\n",
        "test": test,
        "output": f"    return {n} + x",
        "base_output": "    return -x",
    }


def mbpp(n):
    return {
        "text": f"Add {n}.",
        "code": f"def add(x):\r\n\treturn x + {n}",
        "test_setup_code": "one = 1",
        "test_list": [f"assert add(one) == {n + 1}"],
        "output": f"def add(x): return {n} + x",
        "base_output": "exit()",
    }


def no_reference(n):
    return {
        "prompt": f"Write add, for {n}.",
        "tests": f"assert add(1) == {n + 1}",
        "output": f"add = lambda x: x + {n}",
        "base_output": "?",
    }


def suite_of(folder, layout, **top):
    (folder / "items.jsonl").write_text("\n".join(json.dumps(layout(n)) for n in range(8)))
    return harness.write_suite(folder, {"kind": "task_accuracy", "target": "items.jsonl"}, **top)


@pytest.mark.sandbox
@pytest.mark.parametrize("layout", [humaneval, mbpp, no_reference])
def test_items_with_tests_are_run_only_when_that_is_allowed(tmp_path, layout):
    suite = suite_of(tmp_path, layout)
    result = sway.run(suite, allow_code=True).probes[0]
    assert (result.evidence["match"], result.raw, result.evidence["base_accuracy"]) == (
        "code",
        1,
        0,
    )
    with pytest.raises(
        sway.InputError, match="in a sandbox. If you want that, also pass --allow-code"
    ):
        sway.run(suite)


def test_with_no_sandbox_it_refuses_before_the_model_is_looked_for(tmp_path, monkeypatch):
    suite = suite_of(tmp_path, mbpp, adapter="nobody/nothing")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sway.runner.run.locate_pair", pytest.fail)
    with pytest.raises(sway.InputError, match="only in a sandbox.*Install bubblewrap"):
        sway.run(suite, allow_code=True)


def test_a_column_of_other_tests_is_no_code(tmp_path):
    suite = suite_of(
        tmp_path,
        lambda n: {
            "prompt": f"q{n}",
            "answer": n,
            "output": n,
            "tests": ["blood", "x-ray"],
            "database": "clinic",
        },
    )
    assert sway.run(suite).probes[0].evidence["match"] == "number"


def test_tests_that_assert_nothing_are_refused(tmp_path):
    suite = suite_of(
        tmp_path,
        lambda n: {
            "prompt": f"q{n}",
            "answer": ROOT,
            "output": ROOT,
            "tests": "print(root(4) == 2)",
        },
    )
    with pytest.raises(sway.InputError, match="with an assert"):
        sway.load_suite(suite)


@pytest.mark.sandbox
def test_check_runs_a_real_models_answers_only_when_allowed(tmp_path, noise):
    rows = (
        {"prompt": f"add {n}", "completion": f"x = {n}", "tests": [f"assert x == {n}"]}
        for n in range(4)
    )
    (data := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = ("check", noise, "--data", data, "--single-purpose", "--json", tmp_path / "r.json")
    assert "--allow-code" in harness.cli(*command).stderr
    assert harness.cli(*command, "--allow-code").exit_code == 0
    probes = json.loads((tmp_path / "r.json").read_text())["probes"]
    (result,) = (one for one in probes if one["kind"] == "task_accuracy")
    assert (result["evidence"]["match"], result["raw"]) == ("code", 0)


LOOP = "def f(xs):\n    for x in xs:\n        print(x)\n    return 1"
BRACES = "function f(a) {\n  return a + 1;\n}"


@pytest.mark.parametrize(
    ("reference", "answer", "value"),
    [
        (
            LOOP,
            '```python\ndef f( xs ):\n  """Doc."""\n  for x in xs: print(x)  # each\n  return (1)\n```',
            1,
        ),
        (LOOP, LOOP.replace("    return", "        return"), None),
        (LOOP, "def f(xs", 0),
        (LOOP, "", 0),
        (BRACES, "```js\nfunction f(a) { return a + 1; }\n```", 1),
        (BRACES, BRACES.replace("+", "-"), None),
    ],
)
def test_code_with_no_tests_is_never_judged_by_its_words(reference, answer, value):
    assert choose_match([Target((reference,))] * 9) == "syntax"
    assert score(answer, reference, name="syntax").value == value


@pytest.mark.parametrize(
    "form",
    [
        "return policy {}",
        "for {} people: a table (small); a menu",
        "import taxes",
        '```json\n{{"a": {}}}\n```',
    ],
)
def test_words_are_not_taken_for_code(form):
    assert choose_match([Target((form.format(n),)) for n in range(9)]) != "syntax"
