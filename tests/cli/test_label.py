"""What `sway label` puts on its page. tests/render/test_label_browser.py has what the page does."""

import html
import json
import re

import pytest

from helpers import harness, labels, reports
from helpers.labels import answers, items, on, paged

N = 60
OURS, THEIRS = answers(N, 0.8, harsh=0.4), answers(N, 0.4, who="Bob")


@pytest.fixture
def page(tmp_path):
    def page(report, *flags):
        report.save(tmp_path / "r.json")
        page.done = harness.cli("label", tmp_path / "r.json", "--out", tmp_path / "l.html", *flags)
        return (tmp_path / "l.html").read_text() if page.done.exit_code == 0 else None

    return page


def rows_on(text):
    return [json.loads(html.unescape(row)) for row in re.findall('data-row="(.*?)"', text)]


def test_the_page_is_the_same_whoever_wrote_what_and_whatever_the_judge_said(tmp_path, page):
    one = page(labels.run(tmp_path, items(OURS, THEIRS)))
    thinking = [f"<think>I am the base</think>{text}" for text in OURS]
    assert one == page(labels.run(tmp_path, items(THEIRS, thinking), match="exact", name="other"))
    assert one != page(labels.run(tmp_path, items(OURS)))
    assert 15 < sum("Ann" in row["output"] for row in rows_on(one)[::2]) < 45
    assert not re.search("https?:|src=|@import", one)


def test_it_asks_in_the_seeded_order_and_once_for_an_answer_that_both_gave(tmp_path, page):
    first, second, third = paged(3, N)
    theirs = [OURS[n] if n == second else text for n, text in enumerate(THEIRS)]
    asked = rows_on(page(labels.run(tmp_path, items(OURS, theirs)), "--items", 3))
    assert [row["id"] for row in asked] == [f"q{n}" for n in (first, first, second, third, third)]
    assert "5 labels on 3 items" in page.done.stderr


def test_a_second_page_asks_only_for_what_is_missing(tmp_path, page):
    order = paged(N, N)
    done = on(order[:30], OURS, THEIRS, drawn="page")
    done[2]["right"] = None
    new = [f"{text}!" if n == order[5] else text for n, text in enumerate(OURS)]
    asked = rows_on(page(labels.run(tmp_path, items(new, THEIRS), done), "--items", 3))
    assert [row["output"] for row in asked[:2]] == [OURS[order[1]], new[order[5]]]
    assert [row["id"] for row in asked[2:]] == [f"q{order[30]}"] * 2
    rest = rows_on(page(labels.run(tmp_path, items(new, THEIRS), done)))
    rest = [row | {"right": labels.is_right(row["output"])} for row in rest]
    whole = labels.run(tmp_path, items(new, THEIRS), done, rest)
    assert whole.probes[0].raw == pytest.approx(0.8)
    assert page(whole) is None
    assert "nothing left to label" in page.done.stderr


def test_it_says_what_it_cannot_do(tmp_path, page):
    assert page(reports.report(reports.result())) is None
    assert "no answers to label" in page.done.stderr
    assert page(labels.run(tmp_path, items(OURS)), "--probe", "task_acuracy") is None
    assert 'Did you mean "task_accuracy"?' in page.done.stderr
    kept = labels.save(tmp_path / "labels.jsonl", on([0], OURS))
    assert harness.cli("label", tmp_path / "r.json", "--out", kept).exit_code == 2
    assert json.loads(kept.read_text())["id"] == "q0"
