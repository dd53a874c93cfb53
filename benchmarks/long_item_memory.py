"""Peak memory for one long completion, on a tiny model with 150,000 tokens.

Every length must stay under 1.5 GB.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.shared.process import SWAY, run_cold
from benchmarks.shared.wide_model import VOCABULARY, make_in_a_child

LENGTHS, MAX_PEAK_GB = (1_000, 4_000, 8_000), 1.5
PROBES = {"delta_kl": "--prompts", "target_lift": "--target"}


def main() -> int:
    rng, peaks = random.Random(0), []

    def row(length: int) -> str:
        words = [f"w{i}" for i in rng.choices(range(VOCABULARY), k=5 + length)]
        return json.dumps({"prompt": " ".join(words[:5]), "completion": " " + " ".join(words[5:])})

    with tempfile.TemporaryDirectory() as folder:
        make_in_a_child(folder)
        items, report = Path(folder, "items.jsonl"), Path(folder, "report.json")
        for length in LENGTHS:
            items.write_text("\n".join(map(row, [length, *[10] * 15])))
            for kind, flag in PROBES.items():
                flags = ["--adapter", f"{folder}/adapter", flag, str(items), "--json", str(report)]
                used = run_cold([SWAY, "probe", kind, *flags])
                (result,) = json.loads(report.read_text())["probes"]
                assert result["raw"] is not None, result["message"]
                print(f"{kind}, {length:,} tokens: {used.peak_gb:.2f} GB, {used.seconds:.0f} s")
                peaks.append(used.peak_gb)
    return 0 if max(peaks) < MAX_PEAK_GB else 1


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    sys.exit(main())
