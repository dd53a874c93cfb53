"""One module or package for each claim in docs/benchmarks.md. Run `python -m benchmarks.NAME`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))  # some benchmarks make their models with the tests' helpers
