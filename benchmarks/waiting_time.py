"""How long a user waits: for `sway check`, cold, and for a suite that has not changed.

`check` runs once, with an empty cache. Its time is also given without `side_effects` and
`robustness`, which write most of its answers. No other probe uses their work, so that is how long
the rest takes alone. The aim of 60 s is for a 135M adapter and 100 held-out items, on two cores.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.shared.demo_workload import ADAPTER
from benchmarks.shared.process import SWAY, run_in
from sway.results.report import Report, judged

MAX_CHECK_SECONDS, MAX_REPEAT_SECONDS = 60, 2
LONG_ANSWERS = ("side_effects", "robustness")


def check(adapter: Path, data: Path) -> bool:
    with tempfile.TemporaryDirectory() as home:
        saved = Path(home, "report.json")
        command = [SWAY, "check", str(adapter), "--data", str(data), "--json", str(saved)]
        usage = run_in(home, command)
        results = judged(Report.load(saved).probes)
    for result in results:
        stop = result.early_stop
        asked = f", on {stop.asked} of {stop.of} items" if stop else ""
        print(f"  {result.name}: {result.verdict} in {result.duration_s:.1f} s{asked}")
    rest = usage.seconds - sum(one.duration_s for one in results if one.kind in LONG_ANSWERS)
    print(f"sway check, cold: {usage.seconds:.1f} s, and {usage.cpu_seconds:.0f} s of CPU")
    print(f"without {' and '.join(LONG_ANSWERS)}: {rest:.1f} s")
    return rest < MAX_CHECK_SECONDS


def repeat() -> bool:
    with tempfile.TemporaryDirectory() as home:
        suite = str(ADAPTER.parents[1] / "quickstart.yaml")
        command = [SWAY, "run", suite, "--json", f"{home}/report.json"]
        first, *repeats = (run_in(home, command).seconds for _ in range(4))
    print(f"the quickstart, cold: {first:.1f} s; unchanged, slowest of three: {max(repeats):.2f} s")
    return max(repeats) < MAX_REPEAT_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter", nargs="?", type=Path, default=ADAPTER)
    parser.add_argument("--data", type=Path, default=ADAPTER.with_name("heldout.txt"))
    parser.add_argument("--only-check", action="store_true", help="leave the quickstart out")
    arguments = parser.parse_args()
    in_time = [check(arguments.adapter, arguments.data), arguments.only_check or repeat()]
    return 0 if all(in_time) else 1


if __name__ == "__main__":
    sys.exit(main())
