"""How quick the report's page is with 20,000 items, in headless Chromium.

Each item is an agent's chat: a shared system prompt of 2,000 characters and 20 shared tools, a
question, a call and its result, and two answers of 80 words. The words are drawn from the README,
since only their number and length matter here. Each figure is the CPU time of the page's main
thread, layout included, so that other work on the machine changes it little.
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

import sway
from sway.probes.generation.transcript import Conversations
from sway.render.formats import render
from sway.results.exhibits import Examples
from sway.suite.items.questions import Question

ITEMS = 20_000
ROOT = Path(__file__).parents[1]
SEARCH = (
    "const box = document.querySelector('[type=search]');"
    "box.value = '{}'; box.dispatchEvent(new Event('input'))"
)
STEPS = {
    "open the list and read it all": "document.querySelector('.listing summary').click()",
    "the first search": SEARCH.format("the model"),
    "a later search": SEARCH.format("an adapter"),
    "clear the search": SEARCH.format(""),
    "choose an outcome": "document.querySelector('[value=broken]').click()",
    "the next page": "document.querySelector('.pager :last-child').click()",
    "follow a link": f"location.hash = 'probe-task_accuracy/{ITEMS - 1}'",
}


def large_report() -> sway.Report:
    rng, words = random.Random(0), (ROOT / "README.md").read_text("utf-8").split()

    def text(length: int) -> str:
        return " ".join(rng.choices(words, k=length))

    system = {"role": "system", "content": text(600)[:2000]}
    tools = [{"name": f"tool_{n}", "description": text(20)} for n in range(20)]
    chats, rows = Conversations(), []
    for n in range(ITEMS):
        call = {"function": {"name": "tool_0", "arguments": {"id": n}}}
        turns = [
            system,
            {"role": "user", "content": text(20)},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": text(10)},
            {"role": "assistant", "content": text(20)},
        ]
        item = Question(messages=turns, tools=tools, topic=f"topic {n % 30}")
        tags = [] if n % 10 else ["broken"]
        rows.append(chats.example(item, id=str(n), base=text(80), ft=text(80), tags=tags))
    report = sway.Report.load(ROOT / "tests/released/0.2.0/reports/task_accuracy.json")
    report["task_accuracy"].exhibits = [Examples(title="Answers", rows=rows, turns=chats.turns)]
    return report


def busy_seconds(browser: webdriver.Chrome) -> float:
    """Once the next frame is drawn, and nothing is being read."""
    reading = "return document.querySelector('.listing[open] noscript') !== null"
    WebDriverWait(browser, 300).until_not(lambda _: browser.execute_script(reading))
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 100))")
    metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(one["value"] for one in metrics if one["name"] == "ThreadTime")


def main() -> int:
    report, start = large_report(), time.process_time()
    page = render(report, "html").encode()
    print(f"write the page: {time.process_time() - start:.1f} s, {len(page) / 1e6:.0f} MB")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "disable-background-networking", "window-size=1200,800"):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
        (path := Path(folder, "report.html")).write_bytes(page)
        browser.set_script_timeout(300)
        browser.execute_cdp_cmd("Performance.enable", {})
        browser.get(path.as_uri())
        print(f"open the page: {(before := busy_seconds(browser)):.2f} s")
        for name, script in STEPS.items():
            browser.execute_script(script)
            now, shown = (
                busy_seconds(browser),
                browser.find_element("css selector", "[role=status]"),
            )
            print(f"{name}: {now - before:.2f} s ({shown.text})")
            before = now
    return 0


if __name__ == "__main__":
    sys.exit(main())
