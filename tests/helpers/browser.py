"""Reading a page in a browser. Set SWAY_SCREENSHOTS to a folder to keep pictures."""

import base64
import json
import os
from pathlib import Path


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
