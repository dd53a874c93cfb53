"""The page of `sway label`, in headless Chromium: from a report to a gate on the saved labels."""

import json

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import sway

from helpers import harness, judges, labels, servers
from helpers.browser import scrolls_sideways, texts, visit
from helpers.reports import HOSTILE

pytestmark = pytest.mark.slow

SHOWN = ".card:not([hidden]) .step:not([hidden]) .answer"


def page_of(report, folder, *flags, name="label.html"):
    report.save(folder / "report.json")
    done = harness.cli("label", folder / "report.json", "--out", folder / name, *flags)
    assert done.exit_code == 0, done.output
    return folder / name


def press(browser, keys):
    ActionChains(browser, duration=0).send_keys(keys).perform()


def count(browser):
    return texts(browser, "#count")[0]


def saved(browser, folder):
    (folder := folder / "downloads").mkdir()
    allowed = {"behavior": "allow", "downloadPath": str(folder)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", allowed)
    press(browser, "s")
    (path,) = WebDriverWait(browser, 30).until(lambda _: list(folder.glob("labels-*.jsonl")))
    return path, [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def test_labels_survive_a_reload_and_turn_the_gate(browser, tmp_path):
    ours, theirs = labels.answers(120, 0.95, harsh=0.7), labels.answers(120, 0.3, who="Bob")
    target = labels.items(ours, theirs)
    report = labels.run(tmp_path, target)
    assert harness.cli("gate", tmp_path / "suite.yaml").exit_code == 1
    page = page_of(report, tmp_path, "--items", 40)
    other = page_of(report, tmp_path, "--items", 39, name="other.html")

    def label(times):
        for _ in range(times):
            press(browser, "r" if labels.is_right(*texts(browser, SHOWN)) else "w")

    assert visit(browser, page) == ([], [])
    label(9)
    tenth = texts(browser, SHOWN)
    press(browser, "u")
    assert count(browser) == "10 of 80 labelled. Last: Unsure"
    press(browser, "z")
    ActionChains(browser).key_down(Keys.ALT).send_keys("w").key_up(Keys.ALT).perform()
    browser.refresh()
    assert (count(browser)[:7], texts(browser, SHOWN)) == ("9 of 80", tenth)

    first_tab = browser.current_window_handle
    browser.switch_to.new_window("tab")
    browser.get(other.as_uri())
    assert count(browser) == "0 of 78 labelled"
    press(browser, "w")
    browser.get(page.as_uri())
    label(1)
    browser.close()
    browser.switch_to.window(first_tab)
    WebDriverWait(browser, 30).until(lambda _: count(browser).startswith("10 of 80"))
    label(70)
    press(browser, "r")
    assert (count(browser)[:8], texts(browser, SHOWN)) == ("80 of 80", [])

    path, rows = saved(browser, tmp_path)
    assert [row["right"] for row in rows] == [labels.is_right(row["output"]) for row in rows]
    (result,) = labels.run(tmp_path, target, path).probes
    assert result.evidence["human_labels"]["sample"] == 40
    assert result.ci_95[0] < 0.95 < result.ci_95[1]
    assert harness.cli("gate", tmp_path / "suite.yaml").exit_code == 0


def test_hostile_text_stays_text_and_comes_back_whole(browser, tmp_path):
    shown = {text: seen.replace("\\r\\n", "\n") for text, seen in HOSTILE.items()}
    shown |= {text: text for text in ("</script><!--", '"><b x="', "x" * 3000, "  if a:\n    b")}
    target = [
        {
            "id": text,
            "messages": [{"role": "system", "content": text}, {"role": "user", "content": text}],
            "references": [f"{text}."],
            "output": text,
        }
        for text in shown
    ]
    page = page_of(labels.run(tmp_path, target), tmp_path)
    assert visit(browser, page, width=360) == ([], [])
    assert sorted(texts(browser, ".answer")) == sorted(shown.values())
    assert (texts(browser, "main :is(img, script, b[x])"), len(texts(browser, "script"))) == ([], 1)
    for _ in shown:
        assert not scrolls_sideways(browser)
        browser.find_element("css selector", "[data-label=false]").click()
    path, rows = saved(browser, tmp_path)
    assert {row["output"] for row in rows} == set(shown)
    found = labels.run(tmp_path, target, path).probes[0].evidence["human_labels"]
    assert found["labelled"] == len(shown)


def test_pairs_are_labelled_by_which_is_better(browser, tmp_path):
    items = [
        {"prompt": f"q{n}", "output": f"good {n}", "base_output": f"{'poor' if n else 'good'} {n}"}
        for n in range(15)
    ]
    probe = {"kind": "win_rate", "prompts": items, "rubric": "Prefer <b>good</b>."}
    with servers.answering(judges.served(lambda _: "A")) as server:
        models = {"judge": server.url}
        report = harness.run(tmp_path, probe, models=models)
        assert visit(browser, page_of(report, tmp_path)) == ([], [])
        assert texts(browser, ".rubric .text") == [probe["rubric"]]
        for _ in range(14):
            press(browser, "a" if "good" in texts(browser, SHOWN)[0] else "b")
        path, rows = saved(browser, tmp_path)
        assert {row["better"] for row in rows} == {"a", "b"}
        suite = harness.write_suite(tmp_path, probe | {"human_labels": path}, models=models)
        (result,) = sway.run(suite).probes
    assert (report.verdict, result.verdict) == ("warn", "pass")
    assert result.raw == pytest.approx(14.5 / 15)
