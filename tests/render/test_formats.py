"""Each text format, read back by a parser that sway does not share."""

import csv
import io
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sway.render import latex, markdown
from sway.render.formats import render
from sway.results.exhibits import Table
from sway.results.text import printable

from helpers import reports
from helpers.reports import HOSTILE

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def displayed(text):
    page = GITHUB.render(text).replace("<details open>", "<details>")
    return ElementTree.fromstring(f"<body>{page}</body>")


def cells(table):
    return [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]


@pytest.mark.parametrize("name", ["terminal", "md", "junit", "csv", "latex"])
def test_no_control_character_gets_through_and_a_stopped_run_says_so(name):
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", render(reports.hostile(), name))
    stopped, whole = (render(reports.every_verdict(incomplete=b), name) for b in (True, False))
    mark = ",true," if name == "csv" else "incomplete"
    assert (mark in stopped.lower(), mark in whole.lower()) == (True, False)


def test_the_terminal_reads_no_markup():
    shown = render(reports.hostile(), "terminal")
    assert all(f"note   {text}\n" in shown for text in HOSTILE.values())


def test_a_message_that_starts_with_a_symbol_keeps_it():
    assert "λ = 1 helps." in render(reports.report(reports.result(message="λ = 1 helps")), "md")


def test_markdown_leads_with_the_verdict_and_rounds_outward():
    page = displayed(render(reports.every_verdict(), "md"))
    assert page[0].text.endswith("sway: ERROR")
    _, first, *rest = cells(page.find("table"))
    assert first[1:] == ["moved_far", "0.123", "0.0999 to 0.151", "5.6", "1.3e-7", "It is a pass."]
    assert [row[1] for row in rest] == ["forgot", "warn", "skip", "error"]


def test_hostile_text_stays_text_in_markdown():
    source = render(reports.hostile(pictures=False), "md")
    page, expected = displayed(source), list(HOSTILE.values())
    assert not {e.tag for e in page.iter()} & {"script", "img", "a", "em", "code", "s", "ol"}
    assert [row[1] for row in cells(page.find("table"))[1:]] == expected
    assert [e.text for e in page.iterfind("details/summary/b")] == expected
    in_cells = [text.replace(r"\r\n", " ↵ ") for text in expected]
    assert [row[0] for t in page.iterfind("details/table") for row in cells(t)[1:]] == in_cells
    assert not re.search(r"@name|www\.a|:x:|#1\b", source)  # GitHub would link or notify


@given(st.text(st.sampled_from(" \\`*_[]()<>|~$&#;!-+=.:/@1aw\n"), min_size=1).filter(str.strip))
def test_any_text_survives_markdown_in_a_cell_and_in_a_list(text):
    escaped = markdown.escape(text)
    page = displayed(f"| a |\n|---|\n| {escaped} |\n\n- {escaped}\n")
    found = [page.find("table/tbody/tr/td"), page.find("ul/li")]
    assert [(e.text.strip(), len(e)) for e in found] == [(printable(text).strip(), 0)] * 2


def test_long_markdown_fits_a_comment_and_keeps_the_failures():
    long = [Table(title="t", columns=["a"], rows=[["word " * 40]] * 20)]
    results = [
        reports.result(f"p{i}", "pass" if i < 39 else "fail", exhibits=long) for i in range(40)
    ]
    source = render(reports.report(*results), "md")
    page = displayed(source)
    assert len(source) < 65_536
    assert len(cells(page.find("table"))) == 41
    assert [e.text for e in page.iterfind("details/summary/b")] == ["p39"]
    assert "And 8 more" in source
    assert "left out for length" in source


def test_junit_fails_where_the_gate_would():
    suite = ElementTree.fromstring(render(reports.every_verdict(), "junit").encode())[0]
    assert {case.get("name"): case[0].tag for case in suite.iter("testcase")} == {
        "moved_far": "system-out",
        "forgot": "failure",
        "warn": "failure",
        "skip": "skipped",
        "error": "error",
    }
    assert [suite.get(n) for n in ("tests", "failures", "errors", "skipped")] == list("5211")


def test_hostile_text_stays_text_in_junit():
    cases = ElementTree.fromstring(render(reports.hostile(), "junit").encode()).iter("testcase")
    found = [(case.get("name"), case[0].get("message")) for case in cases]
    assert found == [(text, f"on {text}") for text in HOSTILE.values()]


def test_csv_keeps_numbers_in_full():
    first, second, *rest = csv.DictReader(io.StringIO(render(reports.every_verdict(), "csv")))
    keys = ("raw", "ci_95_low", "ci_95_high", "p_value", "null_observed", "null_max", "null_draws")
    assert [float(first[k]) for k in keys] == [
        0.123456,
        0.09999,
        0.15001,
        1.201e-7,
        0.12,
        0.0031,
        4,
    ]
    assert (second["raw"], second["ci_95_low"], len(rest)) == ("-0.5", "", 3)


def test_csv_holds_no_formula():
    rows = list(csv.DictReader(io.StringIO(render(reports.hostile(), "csv"))))
    guarded = {"=1+1", "-2+3", "@name www.a.test :x:"}
    assert [row["name"] for row in rows] == ["'" * (t in guarded) + t for t in HOSTILE.values()]
    assert not any(value.startswith(tuple("=+-@")) for row in rows for value in row.values())


def test_latex_rounds_bounds_outward():
    source = render(reports.every_verdict(), "latex")
    found = dict(re.findall(r"\\swayset\{moved_far\}\{(.*?)\}\{\\ensuremath\{(.*)\}\}%", source))
    expected = {
        "raw": "0.123",
        "ci_95": r"[0.0999,\,0.151]",
        "ci_95.low": "0.0999",
        "z_score": "5.67",
        "p_value": r"1.3\times10^{-7}",
        "evidence.loss": "1.23",
        "evidence.gain_upper": "0.124",
        "evidence.cells.0.real_range": r"[-0.124,\,2]",
    }
    assert {name: found[name] for name in expected} == expected


def test_latex_escapes_text_and_keeps_names_apart():
    assert latex.escape("5% \\x{é}\n") == r"5\% \textbackslash{}x\{\'{e}\}\textbackslash{}n"
    assert len({latex.key(name) for name in ("a-b", "a%b", "a#b", "a b", "a  b")}) == 5


@pytest.fixture
def typeset(tmp_path):
    if not shutil.which("pdflatex") and not os.environ.get("CI"):
        pytest.skip("needs pdflatex")
    (tmp_path / "a.tex").write_text(render(reports.every_verdict(), "latex"))
    (tmp_path / "b.tex").write_text(render(reports.hostile(), "latex"))

    def run(body):
        inputs = r"\input{a}\def\swayprefix{b/}\input{b}"
        paper = rf"\documentclass{{article}}{inputs}\begin{{document}}{body}\end{{document}}"
        (tmp_path / "paper.tex").write_text(paper)
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")

    return run


def test_latex_compiles_with_two_reports_and_hostile_text(typeset):
    table = (
        r"\begin{tabular}{llrrrr}\swayheader\hline\swayrows\hline\sway{b/}{rows}\hline\end{tabular}"
    )
    messages = "".join(rf"\par\sway{{b/{latex.key(text)}}}{{message}}" for text in HOSTILE)
    done = typeset(table + messages + r"\typeout{<\sway{forgot}{verdict}>}$\sway{moved_far}{raw}$")
    assert (done.returncode, "<fail>" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize("quote", [r"\sway{forgot}{ci_95}", r"\sway{nobody}{raw}"])
def test_latex_refuses_a_number_that_the_report_lacks(typeset, quote):
    done = typeset(quote)
    assert (done.returncode, "Package sway Error" in done.stdout) == (1, True)


@pytest.mark.parametrize(("z", "shown"), [(2.96, "2.9"), (-2.96, "-2.9"), (2.3, "2.3")])
def test_z_is_never_rounded_up_to_its_floor(z, shown):
    report = reports.report(reports.result(z_score=z))
    assert f"z = {shown}" in render(report, "terminal")
    assert f"| {shown} |" in render(report, "md")


def test_a_null_plot_of_another_statistic_names_it():
    report = reports.report(reports.result(raw=0.5, null=reports.null(statistic="gain in margin")))
    assert "Shown: gain in margin." in render(report, "html")


def drift_report(layers=4, steps=7):
    cells = [
        {"layer": 6 * layer, "step": step, "null_share": 0.5 + step / 100, "gap_ratio": None}
        | {"real_range": [0.01 * step + 1e-6, 0.12341]}
        for layer in range(layers)
        for step in range(1, steps + 1)
    ]
    fidelity = {"nmse": 0.025314, "loss_recovered": 0.98765, "dead_share": 0.11111}
    evidence = {"cells": cells, "fidelity": fidelity, "null_share_band": [0.8576, 0.9321]}
    evidence |= {"smallest_p": 0.012389, "n_real_range": [1001, 1234]}
    return reports.report(reports.result(name="d", evidence=evidence))


def test_latex_rounds_worst_cases_and_bands_outward_and_names_every_cell():
    source = render(drift_report(), "latex")
    found = dict(re.findall(r"\\swayset\{d\}\{evidence\.(.*?)\}\{(.*)\}%", source))
    expected = {
        "fidelity.nmse": "0.0254",
        "fidelity.loss_recovered": "0.987",
        "fidelity.dead_share": "0.112",
        "smallest_p": "0.0123",
        "null_share_band": r"[0.857,\,0.933]",
        "n_real_range": r"[1001,\,1234]",
        "cells.layer-18.step-7.null_share": "0.57",
        "cells.27.null_share": "0.57",
    }
    assert {k: found[k] for k in expected} == {
        k: rf"\ensuremath{{{v}}}" for k, v in expected.items()
    }
    assert found["null_share_band.percent"] == r"85\textendash{}94\%"
    assert found["cells.layer-0.step-1.null_share.percent"] == r"\ensuremath{51}\%"


def test_latex_sets_a_list_of_the_evidence_as_a_table(typeset, tmp_path):
    (tmp_path / "a.tex").write_text(render(drift_report(), "latex"))
    table = r"\swaytable{d}{evidence.cells}{layer, step,null_share.percent,gap_ratio}"
    shown = r"\showboxbreadth=9999\showboxdepth=99\tracingoutput=1\tracingonline=1"
    done = typeset(rf"{shown}\begin{{tabular}}{{rrrr}}\hline{table}\hline\end{{tabular}}")
    assert done.returncode == 0, done.stdout
    glyphs = "".join(re.findall(r"\\OT1/cmr/m/n/10 (\S)", done.stdout))
    rows = [f"{6 * layer}{step}{50 + step}%{{" for layer in range(4) for step in range(1, 8)]
    assert glyphs.startswith("".join(rows))  # "{" is where the font keeps its dash
    mistyped = typeset(r"\begin{tabular}{r}\swaytable{d}{evidence.cells}{stpe}\end{tabular}")
    assert "Package sway Error" in mistyped.stdout


def test_latex_says_what_is_too_long_for_tex_and_still_compiles(typeset, tmp_path):
    source = render(drift_report(layers=1000, steps=30), "latex")
    assert re.search(r"evidence.cells has 30,000 rows, and the first [\d,]+ are here", source)
    (tmp_path / "a.tex").write_text(source)
    assert typeset(r"\sway{d}{evidence.cells.layer-6.step-30.real_range}").returncode == 0
