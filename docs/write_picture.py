"""Make the README's picture, docs/report.png, with Chromium. After the tutorial's first step:

sway check my-adapter --data heldout.jsonl --html report.html
python docs/write_picture.py report.html
"""

import subprocess
import sys
from pathlib import Path

picture, page = Path(__file__).resolve().with_name("report.png"), Path(sys.argv[1]).resolve()
flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,760"]
subprocess.run(["chromium", *flags, f"--screenshot={picture}", page.as_uri()], check=True)
