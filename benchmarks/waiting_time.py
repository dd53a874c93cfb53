"""How long a user waits: for `sway check`, cold, and for a suite that has not changed."""

import argparse
import sys
import tempfile

from benchmarks.shared.demo_workload import ADAPTER
from benchmarks.shared.process import SWAY, run_cold, run_in

MAX_CHECK_SECONDS, MAX_REPEAT_SECONDS = 90, 2


def main() -> int:
    check = run_cold([SWAY, "check", str(ADAPTER)]).seconds
    print(f"sway check, cold: {check:.1f} s")
    with tempfile.TemporaryDirectory() as home:
        suite = str(ADAPTER.parents[1] / "quickstart.yaml")
        command = [SWAY, "run", suite, "--json", f"{home}/report.json"]
        first, *repeats = (run_in(home, command).seconds for _ in range(4))
    print(f"the quickstart, cold: {first:.1f} s; unchanged, slowest of three: {max(repeats):.2f} s")
    return 0 if check < MAX_CHECK_SECONDS and max(repeats) < MAX_REPEAT_SECONDS else 1


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    sys.exit(main())
