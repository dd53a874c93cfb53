"""The manual's links, commands, suites and examples are real."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import types
from importlib.metadata import EntryPoint
from itertools import pairwise

import jsonschema
import peft
import pytest
import yaml
from released import surface

import sway
from sway.compare.reports import compare
from sway.suite import registry
from sway.suite.schema import suite_schema

from helpers import exports, harness, tiny, tiny_moe

DOCS = tiny.ROOT / "docs"
PAGES = [tiny.ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def leads_somewhere(target, anchor):
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", [*PAGES, tiny.ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert leads_somewhere(page.parent / file if file else page, anchor), (file, anchor)


def test_pages_that_code_and_suites_name_exist():
    files = [tiny.ROOT / "Makefile"] + [
        file
        for folder in ("src", "suites", "benchmarks", "tests")
        for file in (tiny.ROOT / folder).rglob("*")
        if file.suffix in (".py", ".yaml", ".jinja", ".html", ".js")
    ]
    named = {
        (file.name, page, anchor)
        for file in files
        for page, anchor in re.findall(r"(?<![\w/])docs/([\w-]+\.md)#?([\w-]*)", file.read_text())
    }
    assert named
    assert [one for one in named if not leads_somewhere(DOCS / one[1], one[2])] == []


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text())
    assert set(linked) == {page.name for page in PAGES[1:]}


def test_the_manual_still_shows_the_names_that_the_last_release_did():
    last = max((tiny.ROOT / "tests" / "released").glob("*/surface.json"))
    shown = json.loads(last.read_text())
    assert surface.broken_promises(shown, surface.documented(shown, DOCS)) == []


def test_each_row_of_the_benchmarks_names_its_code():
    page = (DOCS / "benchmarks.md").read_text()
    names = re.findall(r"\| `([\w.]+)(?: --[^`]*)?` \|$", page, re.MULTILINE)
    assert names
    for name in names:
        path = tiny.ROOT.joinpath("benchmarks", *name.split("."))
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), name


def test_suites_in_the_manual_follow_the_schema():
    documents = [yaml.safe_load(block) for page in PAGES for block in blocks(page, "yaml")]
    suites = [
        document for document in documents if isinstance(document, dict) and "suite" in document
    ]
    assert len(suites) >= 2
    validator = jsonschema.Draft202012Validator(suite_schema(registry.kinds()))
    for suite in suites:
        validator.validate(suite)


def test_the_reference_is_current():
    written = runpy.run_path(str(DOCS / "write_reference.py"))["reference"]()
    assert (DOCS / "reference.md").read_text() == written, "run `make schemas`"


@pytest.fixture
def readers_folder(trained, base_of, tmp_path, monkeypatch):
    """The files that the manual's commands name, with tiny models behind them."""
    monkeypatch.chdir(tmp_path)
    for name in ("my-adapter", "runs/current/checkpoint-1", "runs/current/checkpoint-2"):
        shutil.copytree(trained, name)
    shutil.copytree(tiny.ROOT / "suites", "suites")
    shutil.copytree(base_of("mixtral", **tiny_moe.FAMILIES["mixtral"]), "MODEL")
    exports.merge(
        "merged", peft.PeftConfig.from_pretrained(trained).base_model_name_or_path, trained
    )
    tiny.save_noise(tmp_path / "ADAPTER", tmp_path / "MODEL")
    topics = {"cooking": tiny.COOKING, "other": tiny.OTHER}
    rows = [
        {"text": text, "topic": topic} for topic, texts in topics.items() for text in texts[:10]
    ]
    for name in ("heldout", "topics", "prompts"):
        lines = map(json.dumps, rows[:10] if name == "heldout" else rows)
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    recorded = [{"prompt": text, "completion": "yes", "output": "no"} for text in tiny.OTHER]
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, recorded)))
    moved = {"name": "moved", "kind": "delta_kl", "prompts": tiny.TEXTS}
    return harness.write_suite(tmp_path, moved, adapter=trained)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_commands_in_the_manual_run(page, readers_folder):
    for words in commands(page):
        if words[0] == "make":
            subprocess.run([*words, "--dry-run"], cwd=tiny.ROOT, check=True, capture_output=True)
            continue
        arguments = words[words.index("sway") + 1 :]  # torchrun itself is tested with the ranks
        if arguments[0] == "init":
            readers_folder.unlink()
        elif arguments[0] == "history":
            harness.cli("run", readers_folder, "--out", arguments[1])
        result = harness.cli(*arguments)
        assert result.exit_code in ((0, 1) if arguments[0] == "gate" else (0,)), result.output
        outputs = [b for a, b in pairwise(words) if a in ("--json", "--html", "--out")]
        assert all((readers_folder.parent / name).exists() for name in outputs), words


def test_commands_and_flags_named_in_prose_exist():
    named = {
        text for page in PAGES for text in re.findall(r"`sway ([a-z][^`]*)`", page.read_text())
    }
    assert len(named) > 20
    for text in named:
        words = text.split()
        kind = [words[1].replace("KIND", "delta_kl")] if words[0] == "probe" and words[1:] else []
        result = harness.cli(words[0], *kind, "--help")
        assert result.exit_code == 0, text
        assert all(flag in result.output for flag in re.findall(r"--[a-z-]+", text)), text


def test_the_python_example_runs(readers_folder, capsys):
    shutil.copy(readers_folder, "suites/quickstart.yaml")
    exec(blocks(DOCS / "commands.md", "python")[0], {})
    saved = sway.Report.load("report.json")
    assert capsys.readouterr().out.split() == ["pass", str(saved["moved"].raw)]


def test_the_example_probe_runs(trained, tmp_path, monkeypatch):
    module = types.ModuleType("example")
    module.__file__ = str(DOCS / "writing-a-probe.md")
    monkeypatch.setitem(sys.modules, "example", module)
    exec(blocks(DOCS / "writing-a-probe.md", "python")[0], vars(module))
    entry = EntryPoint("worst_case", "example:WorstCase", registry.GROUP)
    installed = registry._entry_points()
    monkeypatch.setattr(registry, "_entry_points", lambda: installed | {"worst_case": [entry]})
    report = harness.run(tmp_path, {"kind": "worst_case", "prompts": tiny.TEXTS}, adapter=trained)
    (result,) = report.probes
    assert compare(report, report).probes[0].candidate == result.raw
    assert result.raw == max(item.value for item in result.items)
    assert (result.verdict, result.evidence["worst_prompt"] in tiny.TEXTS) == ("pass", True)
