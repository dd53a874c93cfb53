"""What the pages say. tests/render/test_browser.py has what they do."""

import html
import re

import numpy as np
import pytest

import sway
from sway.compare.reports import compare
from sway.compare.side_by_side import side_by_side
from sway.probes.criteria import Comparison
from sway.probes.likelihood.common import likelier
from sway.render import questions
from sway.render.formats import render
from sway.render.pages import comparison
from sway.results.exhibits import Example
from sway.results.report import Check
from sway.runner.checks import check
from sway.stats.arrays import generator
from sway.stats.paired import PairedDifference
from sway.suite import registry

from helpers import answers, harness, reports


def found(pattern, page):
    return [html.unescape(text) for text in re.findall(pattern, page, re.DOTALL)]


def unfolded(page):
    """The words that show before any click."""
    shown = page.partition("<main>")[2].partition("</main>")[0]
    shown = re.sub(r'<div class="folds">.*?</section>|<details>.*', "", shown, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", shown)).split())


@pytest.mark.parametrize(
    ("category", "verdicts", "more", "headline"),
    [
        ("attribution", ["pass", "pass"], {}, "Ready to ship"),
        ("attribution", ["pass", "fail"], {}, "Do not ship it yet"),
        ("attribution", ["error", "fail"], {}, "Do not ship it yet"),
        ("attribution", ["pass", "warn"], {}, "Not shown to be ready"),
        ("attribution", ["pass", "skip"], {}, "Not shown to be ready"),
        ("attribution", ["pass", "error"], {}, "Not shown to be ready"),
        ("attribution", [], {}, "Not shown to be ready"),
        ("attribution", ["pass"], {"incomplete": True}, "Not shown to be ready (INCOMPLETE"),
        ("calibration", ["pass"], {}, "It passes, but is not shown to be ready"),
        ("structure", ["fail"], {}, "It does not pass"),
    ],
)
def test_the_page_opens_with_whether_to_ship(category, verdicts, more, headline):
    results = (reports.result(f"p{n}", v, category=category) for n, v in enumerate(verdicts))
    assert unfolded(render(reports.report(*results, **more), "html")).startswith(headline)


def test_a_gain_in_likelihood_alone_does_not_make_it_ready():
    lift, accuracy = (
        reports.result(kind, "pass", category="attribution").model_copy(update={"kind": kind})
        for kind in ("target_lift", "task_accuracy")
    )
    assert "none asks whether its answers are good" in unfolded(
        render(reports.report(lift), "html")
    )
    assert unfolded(render(reports.report(lift, accuracy), "html")).startswith("Ready to ship")


def test_statistics_are_one_click_down():
    page = render(reports.every_verdict(), "html")
    assert "Did the adapter change what the model predicts? forgot No" in unfolded(page)
    for figure in ("z = 5.6", "score 0.50", "0.123"):
        assert (figure in page, figure in unfolded(page)) == (True, False)


@pytest.mark.parametrize("kind", sorted(set(registry.kinds()) - {"null_adapter"}))
def test_every_kind_asks_for_a_yes_or_a_no(kind):
    question = registry.question_in(registry.probe_class(kind))
    assert re.fullmatch(r"(Does|Do|Did|Is|Are|Can) .*\?", question)


def test_a_yes_is_not_put_to_a_question_that_may_mean_bad_news():
    class Leaks(sway.Probe):
        """Does it leak? It should not."""

    assert registry.question_in(Leaks) == 'Does it pass the test "Does it leak?"'
    assert questions.question_of(reports.result(kind="gone")) == 'Does "moved" pass?'


@pytest.mark.parametrize(
    ("fields", "left_out", "question"),
    [
        ({}, "", "Does it answer better than its base?"),
        ({"assert_drop_lte": 0.1}, "", "Does it keep its base's accuracy?"),
        ({"assert_accuracy_gte": 0.1}, "", "Does it answer well enough?"),
        ({}, "base_output", "Does it get most answers right?"),
    ],
)
def test_the_question_is_the_one_that_the_suite_put(tmp_path, fields, left_out, question):
    items = [answers.agent_item(n) for n in range(6)]
    for item in items:
        item.pop(left_out, None)
    report = answers.judged(tmp_path, items, **fields)
    assert found("<h2>(.*?) <small>", render(report, "html")) == [question]


def test_a_judge_that_passes_its_controls_is_no_part_of_a_yes():
    controls = Check(name="controls", verdict="pass", message="")
    worse = Check(name="base", verdict="fail", message="it is worse")
    result = reports.result(verdict="fail", checks=[controls, worse])
    assert questions.answer_to(result) == ("No", ["It is worse."])


@pytest.mark.parametrize(
    ("fixed", "broken", "same", "margin", "verdict", "said"),
    [
        (40, 0, 60, 0.05, "pass", "it does better on balance, by 0.4 (99% sure it is no worse)"),
        (6, 4, 190, 0.1, "pass", "by 0.01 (99% sure it is worse by at most 0.0"),
        (6, 4, 30, 0.01, "warn", "by 0.05 but it could be worse by up to 0."),
        (4, 6, 30, 0.01, "warn", "the base's is 0.05 but could be up to 0."),
        (6, 4, 30, 0, "pass", "it does better on balance, by 0.05"),
        (0, 40, 60, 0.05, "fail", "the fall in accuracy from the base's is 0.4 (99% sure"),
    ],
)
def test_a_gain_is_never_worded_as_a_negative_fall(fixed, broken, same, margin, verdict, said):
    gain = np.repeat([1.0, -1.0, 0.0], [fixed, broken, same])
    criterion = Comparison(difference=PairedDifference(gain, np.arange(len(gain))), margin=margin)
    result = check(criterion, 0.01, generator)
    assert (result.verdict, said in result.message) == (verdict, True), result.message
    assert not re.search(r"-\d", result.message)


def test_nats_are_said_as_how_much_likelier_a_token_is():
    said = [likelier(np.log(ratio)) for ratio in (1.21, 10, 0.4)]
    assert said == ["21% likelier", "10 times as likely", "60% less likely"]


def test_what_items_share_is_in_the_page_once(tmp_path):
    page = render(answers.judged(tmp_path, map(answers.agent_item, range(30))), "html")
    assert (page.count("<article"), html.unescape(page).count(answers.SYSTEM)) == (30, 1)


def test_a_plugins_other_training_rows_are_passed_over():
    result = answers.result(answers.TELLING, evidence={"training_rows": 12})
    assert "Training rows" not in render(reports.report(result), "html")


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Of 30 items, 12 get worse, one gets better, one is only reworded, and one has no value."""
    monkeypatch.chdir(tmp_path)
    values = {"a": [0] + [1] * 29, "b": [1] * 18 + [0] * 12}
    for name, own in values.items():
        rows = [Example(id=f"{n:02}", prompt=f"q{n}", ft=f"{v}") for n, v in enumerate(own)]
        rows[1].ft = name
        result = answers.result(rows, own)
        result.exhibits[0].rows += [
            Example(id="unjudged", prompt="the same", ft="?"),
            Example(id="reused", prompt=f"only in {name}", ft="?"),
        ]
        reports.report(result).save(f"{name}.json")
    return tmp_path


def test_a_comparison_lists_every_paired_item_with_the_worse_first(runs):
    assert harness.cli("compare", "a.json", "b.json", "--html", "c.html").exit_code == 0
    page = (runs / "c.html").read_text("utf-8")
    assert unfolded(page).startswith("Worse than before")
    assert "Of 30 answers, 12 got worse and 1 got better." in unfolded(page)
    tags = ["worse"] * 12 + ["better", "differs"] + ["the rest"] * 17
    assert found('<article [^>]*data-tags="(.*?)"', page) == tags
    assert ("unjudged" in page, "reused" in page) == (True, False)
    for files, headline in (("ba", "Better than before"), ("aa", "Not shown to be worse")):
        harness.cli("compare", *(f"{name}.json" for name in files), "--html", "c.html")
        assert found("<h1>(.*?)</h1>", (runs / "c.html").read_text("utf-8")) == [headline]


def test_a_comparisons_page_replaces_no_input_and_outlives_no_failure(runs):
    for flags in (["--html", "a.json"], ["--html", "c", "--json", "c"]):
        assert harness.cli("compare", "a.json", "b.json", *flags).exit_code == 2
    assert harness.cli("compare", "a.json", "b.json", "--html", "c.html").exit_code == 0
    assert harness.cli("compare", "a.json", "gone.json", "--html", "c.html").exit_code == 2
    assert sorted(path.name for path in runs.glob("c*")) == ["c.html.earlier"]


def test_a_comparison_names_the_topic_that_fell_and_lists_no_answers_of_recipes(tmp_path):
    sides = []
    for wrong in (0, 1):  # all of one topic, and then all of the other
        items = [answers.agent_item(n) for n in range(60)]
        for n, item in enumerate(items):
            item["output"] = "no" if n % 2 == wrong else item["references"][0]
        sides.append([answers.judged(tmp_path, items)])
    compared = compare(sides[0][0], sides[1][0])
    page = comparison.render(compared, side_by_side(compared, *sides))
    assert 'It got worse on "refunds", by' in unfolded(page)
    assert side_by_side(compared, sides[0] * 3, sides[1] * 3)[0].exhibits == []
