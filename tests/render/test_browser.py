"""The HTML, opened in headless Chromium. Set SWAY_SCREENSHOTS to a folder to keep pictures."""

import base64
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import sway
from sway.render.formats import render
from sway.results.exhibits import Example
from sway.suite.registry import kinds

from helpers import answers, corpus, harness, labelled, reports, sae_kit, tiny, tiny_moe
from helpers.reports import HOSTILE

pytestmark = pytest.mark.slow

TEXTS = corpus.sentences("kitchen", 36, seed=1)
GENERAL = corpus.mixture(8, seed=2)
PROMPTS = [{"text": text, "topic": "odd"} for text in HOSTILE] + tiny.PROMPTS[:24]
CASES = [
    {"prompt": f"{name} lives in", "gold": f" {home}", "paraphrases": [f"{name} is from"]}
    for name, home in list(corpus.HOMES.items())[:12]
]
ANSWERED = [{"prompt": case["prompt"], "completion": case["gold"]} for case in CASES]
DRIFT = [
    {"chain": chain, "seed": seed, "step": step, "dec_cos": 1 - rate * (1 + seed / 9) * step**0.5}
    for chain, rate in (("real", 0.1), ("null", 0.05))
    for seed in range(4)
    for step in (1, 2, 3)
]
# Each kind's fields, and words from the title of each picture of its own.
KINDS = {
    "null_adapter": ({"max_runs": 4}, []),
    "task_accuracy": ({"target": ANSWERED, "max_new_tokens": 4}, ["shuffled"]),
    "termination": ({"prompts": ANSWERED, "max_new_tokens": 4}, []),
    "format_validity": ({"prompts": ANSWERED, "max_new_tokens": 4, "format": "json"}, []),
    "spillover": ({"prompts": ANSWERED, "max_new_tokens": 4}, []),
    "win_rate": ({"prompts": ANSWERED, "max_new_tokens": 4}, []),
    "export_parity": ({"prompts": ANSWERED, "max_new_tokens": 4, "export": "./adapter"}, []),
    "delta_kl": ({"prompts": PROMPTS}, ["noise"]),
    "cluster_kl": ({"prompts": PROMPTS}, ["noise", "shuffled", "by topic"]),
    "target_lift": ({"target": TEXTS[:12], "control": TEXTS[12:24]}, ["noise"]),
    "forgetting": ({"texts": GENERAL}, ["by topic"]),
    "leakage": ({"train": TEXTS[:18], "heldout": TEXTS[18:]}, []),
    "preference_flip": (
        {"triples": [{"prompt": t, "chosen": " Yes", "rejected": " No"} for t in TEXTS]},
        ["noise"],
    ),
    "paraphrase_invariance": ({"cases": CASES}, ["Gain"]),
    "adapter_ablation": ({"target": TEXTS[:12], "texts": GENERAL}, ["by strength"]),
    "routing_affinity": ({"prompts": tiny.PROMPTS}, ["each expert"]),
    "routing_shift": ({"prompts": PROMPTS}, ["noise", "each expert"]),
    "linear_head": (
        {"data": labelled.clusters(), "c_values": [1]},
        ["Confusion", "Reliability", "Abstention"],
    ),
    "hierarchy": (
        {"activations": "world.npz", "blocks": [15, 48], "sres_min_count": 30, "sres_steps": 20},
        ["after each cut"],
    ),
    "dictionary_drift": ({"table": DRIFT}, ["Drift"]),
}
QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync disable-dev-shm-usage"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = [*QUIET.split(), f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        chromium.get("about:blank")
        yield chromium


def visit(browser, path, width=1200):
    """Open a file. Returns what the console said, and all else that the page asked for."""
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    for log in ("browser", "performance"):
        browser.get_log(log)
    browser.get(path.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [
        e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"
    ]
    asked.remove(path.as_uri())
    if folder := os.environ.get("SWAY_SCREENSHOTS"):
        height = browser.execute_script("return document.body.scrollHeight")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = browser.execute_cdp_cmd(
            "Page.captureScreenshot", {"clip": clip, "captureBeyondViewport": True}
        )
        Path(folder, f"{path.stem}-{width}.png").write_bytes(base64.b64decode(shot["data"]))
    return browser.get_log("browser"), [url for url in asked if not url.startswith("data:")]


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def scrolls_sideways(browser):
    return browser.execute_script("return document.documentElement.scrollWidth > innerWidth")


@pytest.fixture(scope="module")
def everything(base_of, tmp_path_factory):
    """The page of a real run of every kind, on a tiny mixture of experts."""
    folder = tmp_path_factory.mktemp("everything")
    tiny.save_noise(folder / "adapter", base_of("mixtral", **tiny_moe.FAMILIES["mixtral"]))
    np.savez(folder / "world.npz", **sae_kit.world_arrays())
    probes = [{"kind": kind, **fields} for kind, (fields, _) in KINDS.items()]
    models = {"ft": {"adapter": folder / "adapter"}, "judge": base_of()}
    suite = harness.write_suite(folder, *probes, models=models)
    done = harness.cli("run", suite, "--out", folder / "out")
    assert done.exit_code == 0, done.output
    return folder / "out" / "report.html"


def test_every_registered_kind_is_covered():
    assert set(KINDS) == set(kinds())


def test_a_request_and_a_console_error_would_be_seen(browser, tmp_path):
    (tmp_path / "bad.html").write_text("<img src=gone.png><script>console.error('oh')</script>")
    console, asked = visit(browser, tmp_path / "bad.html")
    assert any('"oh"' in entry["message"] for entry in console)
    assert asked == [(tmp_path / "gone.png").as_uri()]


@pytest.mark.parametrize("width", [1200, 390])
def test_every_kind_opens_offline_with_its_nulls_and_pictures(browser, everything, width):
    assert visit(browser, everything, width) == ([], [])
    assert not scrolls_sideways(browser)
    report = sway.Report.load(everything.with_suffix(".json"))
    assert texts(browser, "main > :first-child h1") == [f"Verdict: {report.verdict.upper()}"]
    for result in report.probes:
        section = f'[data-kind="{result.kind}"]'
        assert result.message[1:] in texts(browser, section)[0]
        titles = texts(browser, f"{section} figcaption:has(+ svg)")
        nulls = [part for part in (result, *result.checks) if part.null]
        assert sum(title.startswith("Against") for title in titles) == len(nulls)
        assert len(texts(browser, f"{section} figure")) == len(nulls) + len(result.exhibits)
        for words in KINDS[result.kind][1]:
            assert any(words in title for title in titles), (result.kind, titles)


def test_hostile_text_stays_text(browser, tmp_path):
    page, expected = tmp_path / "hostile.html", list(HOSTILE.values())
    page.write_text(render(reports.hostile(), "html"))
    assert visit(browser, page) == ([], [])
    assert not texts(browser, "script, img")
    assert texts(browser, ".overview a") == texts(browser, ".note") == expected
    in_cells = [text.replace(r"\r\n", " ↵ ") for text in expected]
    assert texts(browser, "figure td:first-child") == in_cells
    assert set(expected) <= set(texts(browser, "svg text"))


def listed(browser, probe):
    """The ids of the examples that a probe's filter lets through."""
    script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.querySelector('small').textContent)"
    return browser.execute_script(script, f"#probe-{probe} article")


def choose(browser, probe, value):
    browser.find_element("css selector", f"#probe-{probe} label:has([value={value}])").click()


@pytest.fixture
def examples_page(tmp_path):
    results = (answers.result(answers.TELLING, name=name) for name in ("one", "two"))
    page = tmp_path / "examples.html"
    page.write_text(render(reports.report(*results), "html"), "utf-8")
    return page


@pytest.mark.parametrize("width", [1200, 390])
def test_examples_are_whole_and_each_probe_has_its_own_filter(browser, examples_page, width):
    assert visit(browser, examples_page, width) == ([], [])
    assert not scrolls_sideways(browser)
    assert browser.execute_script(
        "return [...document.querySelectorAll('.list, dd')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    labels = [label.strip() for label in texts(browser, "#probe-1 label")]
    assert labels == ["all (5)", "fixed (1)", "broken (2)", "did not stop (1)", "wrong (1)"]
    cells = texts(browser, "#probe-1 dd")
    assert cells[2:4] == ['{\n\t"intent": "card_arrival"\n}', answers.LOOP]
    assert cells[6:8] == ["(only white space)", "(empty)"]
    choose(browser, 2, "fixed")
    for value, ids in {"broken": "ad", "did-not-stop": "a", "wrong": "b", "all": "abcde"}.items():
        choose(browser, 1, value)
        assert (listed(browser, 1), listed(browser, 2)) == (list(ids), ["c"])


def test_the_filter_works_by_keyboard(browser, examples_page):
    visit(browser, examples_page)
    past_the_links = [Keys.TAB] * 3
    ActionChains(browser).send_keys(*past_the_links, Keys.RIGHT, Keys.RIGHT, Keys.TAB).perform()
    assert listed(browser, 1) == ["a", "d"]
    assert browser.switch_to.active_element.accessible_name == "What it wrote"


def test_hostile_answers_stay_text(browser, tmp_path):
    page = tmp_path / "hostile-answers.html"
    page.write_text(render(answers.hostile(), "html"), "utf-8")
    assert visit(browser, page) == ([], [])
    assert not texts(browser, "script, img, article dd *")
    assert texts(browser, "article dd") == [
        t for t in answers.hostile_as_shown("\n") for _ in range(4)
    ]
    assert (
        texts(browser, "article bdi") == texts(browser, "article small") == list(HOSTILE.values())
    )


def test_of_10_000_examples_only_those_in_view_are_laid_out(browser, tmp_path):
    rows = [
        Example(id=str(n), prompt=f"question {n}", base="no", ft="yes " * 30, tags=["fixed"])
        for n in range(10_000)
    ]
    for row in rows[999::1000]:
        row.tags = ["invalid"]
    page = tmp_path / "many.html"
    page.write_text(render(reports.report(answers.result(rows)), "html"), "utf-8")
    assert visit(browser, page) == ([], [])
    script = "return [...document.querySelectorAll('article')].filter(e => e.checkVisibility({contentVisibilityAuto: true})).length"
    assert WebDriverWait(browser, 60).until(lambda _: browser.execute_script(script)) <= 200
    assert len(texts(browser, "article")) == 10_000
    choose(browser, 1, "invalid")
    assert listed(browser, 1) == [row.id for row in rows[999::1000]]


def test_the_history_opens_offline(browser, tmp_path):
    name, rng = next(iter(HOSTILE)), np.random.default_rng(0)
    for day in range(1, 13):
        raw = rng.normal(0.3 + 0.2 * (day > 8), 0.03)
        numbers = {"raw": raw, "ci_95": (raw - 0.04, raw + 0.05), "probe_version": 1 + (day > 8)}
        steady = reports.result(name, "pass" if raw > 0.29 else "fail", **numbers)
        patchy = (
            reports.result("patchy", "error") if day == 4 else reports.result("patchy", raw=raw)
        )
        reports.report(steady, *[patchy] * (day != 7), day=day).save(tmp_path / f"{day}.json")
    page = tmp_path / "history.html"
    assert harness.cli("history", tmp_path, "--html", page).exit_code == 0
    assert visit(browser, page) == ([], [])
    assert name in texts(browser, "h2")[0]
    assert (len(texts(browser, "svg")), len(texts(browser, "tbody tr"))) == (2, 24)
    assert texts(browser, ".note") == [
        "Run 9 is not comparable with those before: the probe's version changed from 1 to 2."
    ]
