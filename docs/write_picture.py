"""Make the README's picture, docs/report.png, with Chromium. After `make demo`:

python docs/write_picture.py out/broken/report.html
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SHOW_WRONG_ANSWERS = """<script>addEventListener("load", () => {
  document.querySelector(".listing").open = true;
  document.querySelector("[name=outcome][value=wrong]").click();
})</script>"""

picture, page = Path(__file__).resolve().with_name("report.png"), Path(sys.argv[1]).resolve()
flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,900"]
with tempfile.TemporaryDirectory() as folder:
    text = page.read_text(encoding="utf-8").replace(f"{picture.parents[1]}/", "./")
    text = text.replace("Content-Security-Policy", "", 1)  # which would stop the added script
    (copy := Path(folder, page.name)).write_text(text + SHOW_WRONG_ANSWERS, encoding="utf-8")
    subprocess.run(["chromium", *flags, f"--screenshot={picture}", copy.as_uri()], check=True)
