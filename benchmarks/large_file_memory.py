"""Time and peak memory of `sway validate` on a 1 GB JSONL: sampled, and refused as too large.

The file holds two million two-turn chats in groups of four. Each figure is from one run in a new
process, with the file in the page cache.
"""

import argparse
import json
import random
import string
import tempfile
from pathlib import Path

from benchmarks.shared.process import SWAY, run_cold

SIZE = 10**9


def write_chats(path: Path, size: int) -> int:
    """Two-turn chats of about 500 bytes, in groups of four. Returns how many."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(5000)] + ["café"]
    texts = [" ".join(rng.choices(words, k=28)) for _ in range(10_000)]
    rows = written = 0
    with path.open("wb") as file:
        while written < size:
            turns = [{"role": role, "content": rng.choice(texts)} for role in ("user", "assistant")]
            row = {"group": f"g{rows // 4}", "messages": turns}
            written += file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
            rows += 1
    return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, size, flags, code in [
            ("A small file", 10**5, [], 0),
            ("--sample 2000", SIZE, ["--sample", "2000"], 0),
            ("No sample: refused", None, [], 2),
        ]:
            if size:
                rows = write_chats(folder / "chats.jsonl", size)
            suite = {
                "models": {"base": {"base": "some/base"}, "ft": {"adapter": "some/adapter"}},
                "suite": [{"name": "learned", "kind": "target_lift", "target": "chats.jsonl"}],
            }
            (folder / "suite.yaml").write_text(json.dumps(suite))
            usage = run_cold([SWAY, "validate", str(folder / "suite.yaml"), *flags], code)
            time = f"{usage.cpu_seconds:.1f} s of CPU, {usage.seconds:.1f} s in all"
            print(f"{label} ({rows:,} rows): {time}, {usage.peak_gb:.2f} GB")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
