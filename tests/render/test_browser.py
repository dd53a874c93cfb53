"""The HTML, opened in headless Chromium. Set SWAY_SCREENSHOTS to a folder to keep pictures."""

import re

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import sway
from sway.render.formats import render
from sway.results.exhibits import Example, Examples, Turn
from sway.results.report import judged
from sway.suite.registry import kinds

from helpers import answers, corpus, harness, labelled, reports, sae_kit, tiny, tiny_moe
from helpers.browser import scrolls_sideways, texts, visit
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
TRAINED = [{"prompt": f"Which shelf holds box {n}?", "completion": f" {n % 3}"} for n in range(12)]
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
    "side_effects": ({"prompts": ANSWERED, "max_new_tokens": 4}, []),
    "win_rate": ({"prompts": ANSWERED, "max_new_tokens": 4}, []),
    "robustness": ({"target": ANSWERED, "max_new_tokens": 4}, []),
    "export_parity": ({"prompts": ANSWERED, "max_new_tokens": 4, "export": "./adapter"}, []),
    "delta_kl": ({"prompts": PROMPTS}, ["noise"]),
    "cluster_kl": ({"prompts": PROMPTS}, ["noise", "shuffled", "by topic"]),
    "target_lift": ({"target": TEXTS[:12], "control": TEXTS[12:24]}, ["noise"]),
    "forgetting": ({"texts": GENERAL}, ["by topic"]),
    "leakage": ({"train": corpus.sentences("kitchen", 18, seed=9), "heldout": TEXTS[18:]}, []),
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
    "data_audit": ({"train": [*TRAINED, *TRAINED], "use_models": False}, []),
    "dictionary_drift": ({"table": DRIFT}, ["Drift"]),
}


def unfold(browser):
    """Opens every fold, and waits for the script to have seen that."""
    browser.execute_script("document.querySelectorAll('details').forEach(e => e.open = true)")
    WebDriverWait(browser, 60).until(lambda _: all(texts(browser, "[role=status]")))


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
    assert texts(browser, "main > :first-child h1") == ["Do not ship it yet"]
    assert not re.search(r"\bnats\b|\bz =|\bscore \d", " ".join(texts(browser, "header, .answer")))
    unfold(browser)
    assert not scrolls_sideways(browser)
    for result in judged(report.probes):
        section = f'[data-kind="{result.kind}"]'
        assert result.message[1:] in texts(browser, section)[0]
        titles = texts(browser, f"{section} figcaption:has(+ svg)")
        nulls = [part for part in (result, *result.checks) if part.null]
        assert sum(title.startswith("Against") for title in titles) == len(nulls)
        shown = texts(browser, f"{section} :is(figure, .listing)")
        assert len(shown) == len(nulls) + len(result.exhibits)
        for words in KINDS[result.kind][1]:
            assert any(words in title for title in titles), (result.kind, titles)


def test_hostile_text_stays_text(browser, tmp_path):
    page, expected = tmp_path / "hostile.html", list(HOSTILE.values())
    page.write_text(render(reports.hostile(), "html"))
    assert visit(browser, page) == ([], [])
    assert (len(texts(browser, "script")), texts(browser, "img")) == (1, [])
    assert texts(browser, ".overview a") == texts(browser, ".note") == expected
    in_cells = [text.replace(r"\r\n", " ↵ ") for text in expected]
    assert texts(browser, "figure td:first-child") == in_cells
    assert set(expected) <= set(texts(browser, "svg text"))


def listed(browser, within=""):
    return texts(browser, f"{within} .about a")


def control(browser, selector):
    return browser.find_element("css selector", selector)


def search(browser, words):
    box = control(browser, "[type=search]")
    box.send_keys(Keys.CONTROL, "a")
    box.send_keys(words or Keys.DELETE)
    return listed(browser)


def highlighted(browser):
    script = """return [...CSS.highlights.get('found')].map(s => {
        const r = new Range(); r.setStart(s.startContainer, s.startOffset);
        r.setEnd(s.endContainer, s.endOffset); return r.toString() })"""
    return browser.execute_script(script)


def page_of(folder, *results):
    (page := folder / "page.html").write_text(render(reports.report(*results), "html"), "utf-8")
    return page


def orders(numbers):
    return sorted(f"order-{n}" for n in numbers)


@pytest.fixture(scope="module")
def agent_page(tmp_path_factory):
    """Of a real run on 45 chats, which are three pages."""
    folder = tmp_path_factory.mktemp("agent")
    (result,) = judged(answers.judged(folder, map(answers.agent_item, range(45))).probes)
    taught = {"line": 1204, "reason": "in pounds", "prompt": "How much?", "answer": "3 quid"}
    result.evidence["training_rows"] = [taught | {"items": ["order-0", "order-42"]}]
    return page_of(folder, result)


@pytest.mark.parametrize("width", [1200, 390])
def test_answers_are_whole_and_each_probe_has_its_own_filter(browser, tmp_path, width):
    page = page_of(tmp_path, *(answers.result(answers.TELLING, name=n) for n in ("one", "two")))
    assert visit(browser, page, width) == ([], [])
    unfold(browser)
    assert not scrolls_sideways(browser)
    assert browser.execute_script(
        "return [...document.querySelectorAll('.text')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    labels = [label.strip() for label in texts(browser, "#probe-one .outcomes label")]
    assert labels == ["all 5", "fixed 1", "broken 2", "wrong 1", "did not stop 1", "the rest 1"]
    cells = texts(browser, "#probe-one .answers .text")
    assert cells[:2] == ['{\n\t"intent": "card_arrival"\n}', answers.LOOP]
    assert cells[2:4] == ["(only white space)", "(empty)"]
    base, tuned = (e.rect for e in browser.find_elements("css selector", ".answers > div")[:2])
    assert (base["y"] == tuned["y"]) == (width > 700)
    control(browser, "#probe-two [value=fixed]").click()
    for value, ids in {"broken": "ad", "did not stop": "a", "the rest": "e", "": "abcde"}.items():
        control(browser, f"#probe-one [name=outcome][value='{value}']").click()
        assert (listed(browser, "#probe-one"), listed(browser, "#probe-two")) == (list(ids), ["c"])


def test_search_and_filters_combine_over_every_page(browser, agent_page):
    visit(browser, agent_page)
    unfold(browser)
    assert sorted(search(browser, "ORDER  4")) == orders([4, 40, 41, 42, 43, 44])
    assert highlighted(browser) == ["order 4"] * 6
    Select(control(browser, "select")).select_by_visible_text("delivery (23)")
    assert sorted(listed(browser)) == orders([4, 40, 42, 44])
    control(browser, "[value=broken]").click()
    assert (listed(browser), texts(browser, ".outcomes span")[0]) == (["order-42"], "4")
    assert search(browser, "cost 42 pounds") == ["order-42"]
    assert highlighted(browser) == ["cost 42 pounds"]  # across the start of a marked difference
    assert sorted(search(browser, "never guess")) == orders(range(0, 45, 6))  # the system prompt
    assert sorted(search(browser, "quid")) == orders([0, 42])  # a training row
    assert search(browser, 'get_order({"id": 6})') == ["order-6"]
    assert search(browser, "fine-tune") == search(browser, ".*") == []  # a label, and a pattern
    assert texts(browser, "[role=status]") == ["No item matches."]
    assert browser.get_log("browser") == []


def test_a_link_opens_its_item_whole_whatever_the_filters(browser, agent_page):
    browser.get("about:blank")
    browser.get(f"{agent_page.as_uri()}#probe-right/order-44")
    assert texts(browser, "[role=status]") == ["41–45 of 45"]
    assert browser.switch_to.active_element.get_attribute("id") == "probe-right/order-44"
    assert answers.SYSTEM in texts(browser, ".linked .text")
    assert search(browser, "order 7 ") == ["order-7"]
    browser.get(f"{agent_page.as_uri()}#probe-right/order-42")
    WebDriverWait(browser, 60).until(lambda _: listed(browser, ".linked") == ["order-42"])
    roles = ["tools", "context", "system", "user", "assistant", "user", "assistant", "tool"]
    assert texts(browser, ".linked .turn > b") == roles
    assert texts(browser, ".linked .taught .text") == ["in pounds", "How much?", "3 quid"]
    assert browser.execute_script(
        "const box = document.querySelector('.linked').getBoundingClientRect();"
        "return box.top >= 0 && box.top < innerHeight / 2"
    )


def test_the_page_works_by_keyboard(browser, agent_page):
    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()

    visit(browser, agent_page)
    press(Keys.TAB, Keys.TAB, Keys.ENTER, Keys.TAB, "order 1", Keys.ENTER, Keys.TAB, "r")
    press(Keys.TAB, Keys.TAB, Keys.RIGHT, Keys.RIGHT, Keys.RIGHT)
    assert listed(browser) == ["order-15"]  # of those about refunds, the wrong one
    browser.refresh()
    unfold(browser)
    seen = listed(browser)
    for status in ("21–40 of 45", "41–45 of 45"):
        control(browser, "button[value='1']").send_keys(Keys.ENTER)
        assert browser.switch_to.active_element.text == status
        seen += listed(browser)
    assert sorted(seen) == orders(range(45))


def test_without_scripts_every_item_can_be_read(browser, agent_page):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        visit(browser, agent_page)
        control(browser, ".listing summary").click()
        assert sorted(listed(browser)) == orders(range(45))
        assert control(browser, "noscript article").is_displayed()
        assert not control(browser, "form").is_displayed()
        control(browser, ".repeat[href*=turn]").click()
        assert texts(browser, ":target .text") == [answers.SYSTEM]
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_differences_are_marked_and_spacing_is_kept(browser, tmp_path):
    lines = [f"This is sentence {n}.\n" for n in range(600)]
    cases = [  # two answers, and what is marked in the one and then in the other
        ("It is in the old town.", "It is in a new big town.", ["the old", "a new big"]),
        ("if x:\n  y = 1", "if x:\n    y = 2", ["  ", "1", "    ", "2"]),
        ("我喜欢猫", "我喜欢狗", ["猫", "狗"]),
        ("the same", "the same", []),
        ("".join(lines[:-1]), "".join(lines[1:]), [lines[0], lines[-1]]),
    ]
    rows = [Example(id=str(n), prompt="p", base=a, ft=b) for n, (a, b, _) in enumerate(cases)]
    visit(browser, page_of(tmp_path, answers.result(rows)))
    unfold(browser)
    for n, (base, tuned, marked) in enumerate(cases):
        item = f'[id="probe-answers/{n}"]'
        assert texts(browser, f"{item} .answers .text") == [base, tuned]
        assert texts(browser, f"{item} mark") == marked
    assert control(browser, ".code").value_of_css_property("white-space") == "pre-wrap"


def test_the_page_is_dark_where_the_reader_wants_that(browser, agent_page):
    def is_light(name):
        colour = control(browser, "body").value_of_css_property(name)
        return int(re.search(r"\d+", colour)[0]) > 128

    visit(browser, agent_page)
    for scheme in ("dark", "light"):
        wish = {"name": "prefers-color-scheme", "value": scheme}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [wish]})
        assert is_light("background-color") == (scheme == "light") != is_light("color")


def test_hostile_items_stay_text_on_every_page_and_in_links(browser, tmp_path):
    breaking_out = ["</noscript><img src=x>", "</script><!--", '" onfocus="alert(1)', "%2F/#"]
    given = [*HOSTILE, *breaking_out]
    shown = [*answers.hostile_as_shown("\n"), *breaking_out]
    turns = [Turn(role=t, text=t * 60, name=t, thinking=t, calls=[t]) for t in given]
    rows = [
        Example(id=t, prompt=t, before=[n], topic=t, reference=t, base=t, ft=f"{t} x", note=t)
        for n, t in [*enumerate(given)] * 3
    ]
    result = answers.result([], name=given[-1])
    result.exhibits = [Examples(title=given[0], rows=rows, turns=turns)]
    assert visit(browser, page_of(tmp_path, result)) == ([], [])
    unfold(browser)
    read = []
    for _ in range(3):
        read += texts(browser, ".answers > :first-child .text")
        assert (len(texts(browser, "script")), texts(browser, "img, [onfocus]")) == (1, [])
        assert not texts(browser, ".text :not(mark)")
        assert "\u202e" not in texts(browser, "main")[0]
        control(browser, "button[value='1']").click()
    assert read == shown * 3
    assert search(browser, breaking_out[0]) == [breaking_out[0]] * 3
    browser.get(browser.find_elements("css selector", ".about a")[-1].get_attribute("href"))
    WebDriverWait(browser, 60).until(lambda _: listed(browser, ".linked") == breaking_out[:1])
    assert browser.get_log("browser") == []


def test_no_script_runs_but_the_pages_own(browser, agent_page, tmp_path):
    added = "<script>document.title = 'ran'</script></main>"
    page = tmp_path / "added.html"
    page.write_text(agent_page.read_text("utf-8").replace("</main>", added), "utf-8")
    (said,), _ = visit(browser, page)
    assert ("Content Security Policy" in said["message"], browser.title != "ran") == (True, True)
    assert control(browser, "form").get_attribute("hidden") is None


def test_of_a_long_list_only_one_page_is_in_the_document(browser, tmp_path):
    rows = [Example(id=str(n), prompt=f"question {n}", base="no", ft="yes") for n in range(2000)]
    for row in rows[499::500]:
        row.tags = ["invalid"]
    assert visit(browser, page_of(tmp_path, answers.result(rows))) == ([], [])
    unfold(browser)
    assert (len(listed(browser)), texts(browser, "[role=status]")) == (20, ["1–20 of 2,000"])
    control(browser, "[value=invalid]").click()
    assert listed(browser) == ["499", "999", "1499", "1999"]


def test_a_comparison_is_the_same_page(browser, tmp_path):
    for name, broken in (("a", ()), ("b", range(1, 45, 3))):
        items = [answers.agent_item(n) for n in range(45)]
        for n in broken:
            items[n]["output"] = "It cost nothing."
        answers.judged(tmp_path, items).save(tmp_path / f"{name}.json")
    page = tmp_path / "compared.html"
    harness.cli("compare", tmp_path / "a.json", tmp_path / "b.json", "--html", page)
    assert visit(browser, page, 390) == ([], [])
    unfold(browser)
    assert not scrolls_sideways(browser)
    control(browser, "[value=worse]").click()
    assert sorted(listed(browser)) == orders(range(1, 45, 3))
    assert search(browser, "order 43") == ["order-43"]
    assert texts(browser, ".answers b, .answers mark") == ["before", "343", "now", "nothing"]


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
