"""The tutorial's commands run in order, with a tiny base and its task in place of the real ones."""

import json
import runpy
import shlex
from pathlib import Path

import pytest
import yaml
from test_docs import blocks

import sway

from helpers import chatty, harness, tiny

pytestmark = pytest.mark.slow
PAGE = tiny.ROOT / "docs" / "tutorial.md"
FILES = ("train.jsonl", "heldout.jsonl")


def test_the_tutorial_holds_out_items_that_it_does_not_train_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(tiny.ROOT / "suites/tutorial/write_data.py"))
    train, heldout = (set(Path(name).read_text().splitlines()) for name in FILES)
    assert (len(train), len(heldout), train & heldout) == (500, 150, set())
    assert blocks(PAGE, "json")[0].strip() in heldout


def test_the_tutorial_finds_the_fault_and_ships(chat_base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (tiny.ROOT / "suites/tutorial/train.py").read_text()
    script = script.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(chat_base))
    (scripts := tmp_path / "suites/tutorial").mkdir(parents=True)
    (scripts / "train.py").write_text(script.replace("30, 8, 2e-3", "300, 16, 1e-2"))
    (scripts / "write_data.py").touch()
    rows = list({row["messages"][0]["content"]: row for row in chatty.task(300, seed=0)}.values())
    heldout = rows[::3]
    for name, part in zip(FILES, ([r for r in rows if r not in heldout], heldout), strict=True):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in part))

    said = []
    for block in blocks(PAGE, "(?:console|python)"):
        if not block.startswith("$ "):
            exec(block, {})
        for words in (shlex.split(line[2:]) for line in block.splitlines() if line[:2] == "$ "):
            if words[0] == "python":
                runpy.run_path(str(tmp_path / words[1]))
            elif words[0] == "sway":
                said.append(result := harness.cli(*words[1:]))
                assert result.exit_code == (words[1] == "gate"), result.output
    first, _, exported, *_ = (" ".join(result.stdout.split()) for result in said)
    assert "Does it still answer ordinary questions? No." in first
    assert "Is the export still the same model? Yes." in exported
    unmet = {
        one.name: [check.name for check in one.checks if check.verdict != "pass"]
        for one in sway.Report.load("results/report.json").probes
        if one.verdict not in ("pass", "skip")
    }
    # A tiny model knows none of the built-in questions, and no way of asking but its own.
    assert unmet == {
        "ordinary": ["base_has_the_skill"],
        "robust": ["tolerance"],
        "habits": ["sameness"],
    }
    (workflow,) = map(yaml.safe_load, blocks(PAGE, "yaml"))
    assert f"$ {workflow[0]['run']}" in PAGE.read_text()
