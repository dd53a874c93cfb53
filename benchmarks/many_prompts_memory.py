"""Memory and time for 2,000 and for 20,000 prompts, on a tiny model with 150,000 tokens.

Ten times the prompts must peak under 1.2 times the memory, in about ten times the time or less.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.shared.process import SWAY, run_cold
from benchmarks.shared.wide_model import VOCABULARY, make_in_a_child

SIZES = (2_000, 20_000)
MAX_MEMORY_RATIO, MAX_TIME_RATIO = 1.2, 11


def main() -> int:
    rng, usage, probe_seconds = random.Random(0), [], []
    with tempfile.TemporaryDirectory() as folder:
        make_in_a_child(folder)
        prompts, report = Path(folder, "prompts.txt"), Path(folder, "report.json")
        for size in SIZES:
            lines = (rng.choices(range(VOCABULARY), k=rng.randint(5, 15)) for _ in range(size))
            prompts.write_text("\n".join(" ".join(f"w{i}" for i in line) for line in lines))
            flags = ["--adapter", f"{folder}/adapter", "--prompts", str(prompts)]
            usage.append(run_cold([SWAY, "probe", "delta_kl", *flags, "--json", str(report)]))
            probe_seconds.append(json.loads(report.read_text())["probes"][0]["duration_s"])
            print(
                f"{size:,} prompts: {usage[-1].peak_gb:.2f} GB, {usage[-1].seconds:.1f} s "
                f"({probe_seconds[-1]:.1f} s in the probe)"
            )
    memory, time = usage[1].peak_gb / usage[0].peak_gb, probe_seconds[1] / probe_seconds[0]
    print(f"memory {memory:.2f} times, time in the probe {time:.1f} times")
    return 0 if memory < MAX_MEMORY_RATIO and time <= MAX_TIME_RATIO else 1


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    sys.exit(main())
