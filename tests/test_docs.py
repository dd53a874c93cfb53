"""The manual's links, suites and example probe are real."""

import re
import sys
import types
from importlib.metadata import EntryPoint

import harness
import jsonschema
import pytest
import tiny
import yaml

from sway.suite import registry
from sway.suite.schema import suite_schema

PAGES = [tiny.ROOT / "README.md", *sorted((tiny.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_suites_in_the_manual_follow_the_schema():
    documents = [yaml.safe_load(block) for page in PAGES for block in blocks(page, "yaml")]
    suites = [document for document in documents if "suite" in document]
    assert len(suites) >= 2
    validator = jsonschema.Draft202012Validator(suite_schema(registry.kinds()))
    for suite in suites:
        validator.validate(suite)


def test_the_example_probe_runs(trained, tmp_path, monkeypatch):
    module = types.ModuleType("example")
    module.__file__ = str(tiny.ROOT / "docs" / "writing-a-probe.md")
    monkeypatch.setitem(sys.modules, "example", module)
    exec(blocks(tiny.ROOT / "docs" / "writing-a-probe.md", "python")[0], vars(module))
    entry = EntryPoint("worst_case", "example:WorstCase", registry.GROUP)
    installed = registry._entry_points()
    monkeypatch.setattr(registry, "_entry_points", lambda: installed | {"worst_case": [entry]})
    (result,) = harness.run(
        tmp_path, {"kind": "worst_case", "prompts": tiny.TEXTS}, adapter=trained
    ).probes
    assert result.raw == max(item.value for item in result.items)
    assert (result.verdict, result.evidence["worst_prompt"] in tiny.TEXTS) == ("pass", True)
