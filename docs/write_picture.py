"""Make the README's picture, docs/report.png, with Chromium. After the tutorial's first step:

sway check my-adapter --data heldout.jsonl --html report.html
python docs/write_picture.py report.html
"""

import subprocess
import sys
import tempfile
from pathlib import Path

picture, page = Path(__file__).resolve().with_name("report.png"), Path(sys.argv[1]).resolve()
flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,900"]
with tempfile.TemporaryDirectory() as folder:
    text = page.read_text(encoding="utf-8").replace(f"{page.parent}/", "./")
    before, failed, after = text.partition('class="word fail"')
    text = before + failed + after.replace("<details ", "<details open ", 1)  # its answers
    (copy := Path(folder, page.name)).write_text(text, encoding="utf-8")
    subprocess.run(["chromium", *flags, f"--screenshot={picture}", copy.as_uri()], check=True)
