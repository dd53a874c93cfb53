"""How often sway's verdicts are right: trained adapters, noise adapters, and intervals.

    python benchmarks/verdicts.py DATA --peer .venv-peer/bin/sway

DATA holds clinc150/data_full.json and clinc150/domains.json. Finished steps are kept in --work, so
a stopped run resumes, and several copies can run at once. Empty it after any change to the code.
Exits 1 unless the false passes and the coverage are all measured and meet their targets.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from truth import coverage, known, noise, power
from truth.clinc import Clinc
from truth.steps import Steps


def main() -> int:
    stages = {
        "train": known.train_all,
        "known": known.judge_all,
        "power": power.judge_all,
        "noise": noise.judge_all,
        "coverage": coverage.measure_all,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("build/verdicts"))
    parser.add_argument("--peer", help="dlm-sway's own `sway` command")
    parser.add_argument("--stages", nargs="*", choices=stages, default=list(stages))
    parser.add_argument("--probes", nargs="*", default=(), help="judge noise with these only")
    arguments = parser.parse_args()
    stages["noise"] = partial(noise.judge_all, only=arguments.probes)

    steps, clinc = Steps(arguments.work), Clinc(arguments.data)
    for stage in arguments.stages:
        stages[stage](steps, clinc)
    if arguments.peer:
        known.ask_peer(steps, clinc, arguments.peer)
        noise.ask_peer(steps, clinc, arguments.peer)

    (false_passes, rare), (intervals, cover) = noise.summary(steps), coverage.summary(steps)
    print(known.summary(steps), power.summary(steps), false_passes, intervals, sep="\n")
    return 0 if rare and cover else 1


if __name__ == "__main__":
    sys.exit(main())
