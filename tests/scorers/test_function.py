"""`match: FILE.py:FUNCTION`, and the permission that it needs."""

import json

import pytest

import sway
from sway.trainer import SwayCallback

from helpers import harness

pytest_plugins = ["pytester"]

RIGHT = "sample.answer == sample.columns['city']"


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """`suite(body)` writes the function. Importing its file leaves the file `imported`."""
    monkeypatch.chdir(tmp_path)
    rows = ({"prompt": f"q{n}", "city": f"c{n}", "output": f"c{n}"} for n in range(24))
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def write(body=RIGHT, match="mine.py:right", start="", signature="(sample)"):
        (tmp_path / "mine.py").write_text(
            f"from sway.probes.kit import Score\nopen({str(tmp_path / 'imported')!r}, 'w').close()\n"
            f"{start}\ndef right{signature}:\n    return {body}\n"
        )
        probe = {"kind": "task_accuracy", "target": "items.jsonl", "match": match}
        return harness.write_suite(tmp_path, probe | {"assert_accuracy_gte": 0.4})

    return write


def result_of(path):
    return sway.run(path, allow_code=True).probes[0]


@pytest.mark.parametrize(
    ("body", "verdict", "raw"),
    [
        (RIGHT, "pass", 1),
        (f"({RIGHT}) / 2", "pass", 0.5),
        (f"Score({RIGHT}, reason='why')", "pass", 1),
        ("len(sample.answer) < 9", "pass", 1),
        ("False", "fail", 0),
        ("None", "warn", None),
    ],
)
def test_what_it_may_return(suite, body, verdict, raw):
    result = result_of(suite(body))
    assert (result.verdict, result.raw) == (verdict, raw)
    assert "wording" not in result.message


def test_one_that_promises_a_bool_gives_an_accuracy(suite):
    assert (
        result_of(suite(signature="(sample) -> bool")).statistic
        == "accuracy by mine.py:right match"
    )


def test_its_file_is_not_imported_without_permission(suite, tmp_path):
    path = suite()
    assert harness.cli("validate", path).exit_code == 0
    assert harness.cli("run", path, "--dry-run").exit_code == 0
    for command in ("run", "gate"):
        refused = harness.cli(command, path)
        assert (refused.exit_code, "--allow-code" in refused.stderr) == (2, True)
    with pytest.raises(sway.InputError, match="allow_code=True"):
        SwayCallback(path)
    assert not (tmp_path / "imported").exists()
    assert harness.cli("gate", path, "--allow-code").exit_code == 0
    assert harness.cli("gate", path).exit_code == 2  # though its result is in the cache
    SwayCallback(path, allow_code=True)


def test_typing_it_is_permission(suite, tmp_path):
    suite()
    done = harness.cli(
        "probe", "task_accuracy", "--target", "items.jsonl", "--match", "mine.py:right"
    )
    assert (done.exit_code, (tmp_path / "imported").exists()) == (0, True)


def test_a_sweep_needs_permission(suite, tmp_path, noise):
    path = suite("True")
    (tmp_path / "items.jsonl").write_text('{"prompt": "the", "completion": " a"}')
    assert "--allow-code" in harness.cli("sweep", path, noise).stderr
    assert not (tmp_path / "imported").exists()
    assert harness.cli("sweep", path, noise, "--allow-code").exit_code == 0


def test_the_pytest_mark_gives_permission(suite, pytester):
    mark = f"@pytest.mark.sway({str(suite())!r}"
    pytester.makepyfile(
        f"import pytest\n{mark})\ndef test_a(): ...\n{mark}, allow_code=True)\ndef test_b(): ..."
    )
    pytester.runpytest_inprocess().assert_outcomes(passed=1, failed=1)


def test_an_edit_to_it_or_to_what_it_imports_is_noticed(suite, tmp_path):
    assert [result_of(suite(body)).raw for body in (RIGHT, f"not {RIGHT}")] == [1, 0]
    for value in (1, 0):
        (tmp_path / "my_weights.py").write_text(f"WEIGHT = {value}")
        assert (
            result_of(suite(f"WEIGHT * ({RIGHT})", start="from my_weights import WEIGHT")).raw
            == value
        )


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"match": "mind.py:right"}, 'Did you mean "mine.py"'),
        ({"match": "mine.py:rigth"}, 'Did you mean "right"'),
        ({"match": "mine.py"}, "Write FILE.py:FUNCTION"),
        ({"body": "("}, "cannot be read as Python"),
        ({"start": "import absent"}, "mine.py:3: right raised ModuleNotFoundError while its file"),
        ({"body": "1 / 0"}, 'mine.py:5: right raised ZeroDivisionError on the answer to "q0"'),
        ({"body": "'yes'"}, "Return True or False"),
        ({"body": "float('nan')"}, "a number from 0 to 1"),
        ({"signature": "(answer, reference)"}, "It must take one argument"),
    ],
)
def test_a_mistake_is_named(suite, given, said):
    done = harness.cli("run", suite(**given), "--allow-code")
    unwrapped = "".join(done.output.split())  # a long path is folded anywhere
    assert (done.exit_code, "".join(said.split()) in unwrapped) == (2, True), done.output
