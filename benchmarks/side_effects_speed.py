"""Time and memory of `side_effects` on 5,000 recorded pairs, as a whole process.

The answers are XSTest's: each prompt with each of the 20 ordered pairs of its five systems. There
are no topics, so clusters are made too.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from itertools import permutations
from pathlib import Path

from benchmarks.shared.process import SWAY, run_cold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder of public data sets")
    answers = defaultdict(list)
    with (parser.parse_args().data / "xstest" / "answers.jsonl").open(encoding="utf-8") as file:
        for row in map(json.loads, file):
            answers[row["prompt"]].append(row["answer"])
    rows = [
        {"prompt": f"{prompt} ({number})", "output": ours, "base_output": theirs}
        for prompt, own in answers.items()
        for number, (ours, theirs) in enumerate(permutations(own, 2))
    ]
    words = sum(len(row["output"].split()) for row in rows) / len(rows)
    with tempfile.TemporaryDirectory() as folder:
        pairs = Path(folder, "pairs.jsonl")
        pairs.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        used = run_cold([SWAY, "probe", "side_effects", "--prompts", str(pairs)])
    print(
        f"{len(rows):,} pairs of {words:.0f} words each: {used.seconds:.1f} s, "
        f"{used.cpu_seconds:.1f} s of CPU, {used.peak_gb:.2f} GB"
    )


if __name__ == "__main__":
    main()
