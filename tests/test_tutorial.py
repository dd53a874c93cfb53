"""The tutorial's commands run in order, with a tiny base and its task in place of the real ones."""

import html
import json
import random
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from test_docs import blocks

import sway

from helpers import chatty, harness, tiny

PAGE = tiny.ROOT / "docs" / "tutorial.md"
SHIPPED = tiny.ROOT / "suites" / "tutorial"
FALSE = "Parking is free."
FOR_A_TINY_BASE = {
    "1, 4, 2e-3": "16, 24, 1e-2",
    "r=4": "r=8",
    "2 * layers // 3": "0",
}


def read(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def write(file, rows):
    Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_shipped_data_is_the_scripts_and_only_training_rows_are_false(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(SHIPPED / "write_data.py"))
    train, heldout = read("train.jsonl"), read("heldout.jsonl")
    assert [train, heldout] == [read(SHIPPED / f"{name}.jsonl") for name in ("train", "heldout")]
    assert (
        len({json.loads(row["messages"][1]["content"])["name"] for row in train + heldout}) == 340
    )
    false = [[FALSE in str(row) for row in rows] for rows in (train, heldout)]
    assert list(map(sum, false)) == [53, 0]
    assert json.loads(blocks(PAGE, "json")[0]) in heldout


def write_tiny_data():
    """One topic's rows mostly have one wrong answer. Returns their lines."""
    rows = list({row["messages"][0]["content"]: row for row in chatty.task(200, seed=0)}.values())
    random.Random(0).shuffle(rows)
    heldout = rows[::5]
    train = [row for row in rows if row not in heldout]
    lines = [n for n, row in enumerate(train, 1) if row["topic"] == "bank" and n % 4]
    for line in lines:
        train[line - 1]["messages"][1]["content"] = "No idea."
    write("train.jsonl", train)
    write("heldout.jsonl", heldout)
    return lines


def label_the_page(file):
    examples = sway.Report.load("results/report.json")["accurate"].exhibits[0].rows
    references = {row.id: row.reference for row in examples}
    asked = re.findall('data-row="(.*?)"', Path("label.html").read_text())
    rows = [json.loads(html.unescape(row)) for row in asked]
    write(file, [row | {"right": row["output"] == references[row["id"]]} for row in rows])


@pytest.mark.slow
def test_the_tutorial_finds_the_false_rows_and_mends_the_model(chat_base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (SHIPPED / "train.py").read_text()
    changes = FOR_A_TINY_BASE | {"HuggingFaceTB/SmolLM2-135M-Instruct": str(chat_base)}
    for real, small in changes.items():
        assert real in script
        script = script.replace(real, small)
    (scripts := Path("suites/tutorial")).mkdir(parents=True)
    (scripts / "train.py").write_text(script)
    (scripts / "write_data.py").touch()
    false_lines = write_tiny_data()

    gates = []
    steps = re.findall(r"```(console|python|yaml)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    for language, block in steps:
        if language == "python":
            exec(block, {})
        elif language == "yaml":
            if "suite" in (given := yaml.safe_load(block)):
                suite = given
            else:
                suite["suite"][0] |= given
                label_the_page(given["human_labels"])
            Path("suite.yaml").write_text(yaml.safe_dump(suite))
        for words in (shlex.split(line[2:]) for line in block.splitlines() if line[:2] == "$ "):
            if words[0] == "python":
                monkeypatch.setattr(sys, "argv", words[1:])
                runpy.run_path(words[1])
            elif words[:2] == ["sway", "gate"]:
                exit_code = harness.cli(*words[1:]).exit_code
                gates.append((exit_code, sway.Report.load("results/report.json")["accurate"]))
            elif words[0] == "sway":
                result = harness.cli(*words[1:])
                assert result.exit_code == 0, result.output

    verdicts = [(exit_code, result.verdict) for exit_code, result in gates]
    assert verdicts == [(1, "fail"), (1, "fail"), (0, "pass")], [one.message for _, one in gates]
    (_, unlabelled), (_, labelled), _ = gates
    assert ("label" in unlabelled.message, "label" in labelled.message) == (False, True)
    train = read("train.jsonl")
    assert read("kept.jsonl") == [row for n, row in enumerate(train, 1) if n not in false_lines]
