"""The tutorial's commands run in order, with a tiny base and its task in place of the real ones."""

import csv
import runpy
import shlex

import pytest
import yaml
from test_docs import blocks

import sway

from helpers import chatty, harness, tiny

pytestmark = pytest.mark.slow
PAGE = tiny.ROOT / "docs" / "tutorial.md"


def test_the_tutorial_finds_the_fault_and_ships(chat_base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (tiny.ROOT / "suites/tutorial/train.py").read_text()
    script = script.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(chat_base))
    for folder in ("tutorial", "router"):
        (tmp_path / "suites" / folder).mkdir(parents=True)
    (tmp_path / "suites/tutorial/train.py").write_text(
        script.replace("60, 8, 2e-3", "300, 16, 1e-2")
    )
    rows = {row["messages"][0]["content"]: row["topic"] for row in chatty.task(300, seed=0)}
    with (tmp_path / "suites/router/examples.csv").open("w", newline="") as file:
        table = [(*row, f"g{number}") for number, row in enumerate(rows.items())]
        csv.writer(file).writerows([("text", "label", "group"), *table])

    said = []
    for block in blocks(PAGE, "(?:console|python)"):
        if not block.startswith("$ "):
            exec(block, {})
        for words in (shlex.split(line[2:]) for line in block.splitlines() if line[:2] == "$ "):
            if words[0] == "python":
                runpy.run_path(str(tmp_path / words[1]))
            elif words[0] == "sway":
                said.append(result := harness.cli(*words[1:]))
                assert result.exit_code in ((0, 1) if words[1] == "repair" else (0,)), result.output
    first, _, exported, *_ = (" ".join(result.stdout.split()) for result in said)
    assert "Does it still answer ordinary questions? No." in first
    assert "Is the export still the same model? Yes." in exported
    assert sway.Report.load("results/report.json")["accurate"].verdict == "pass"
    (workflow,) = map(yaml.safe_load, blocks(PAGE, "yaml"))
    assert f"$ {workflow[0]['run']}" in PAGE.read_text()
