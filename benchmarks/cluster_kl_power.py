"""How often `cluster_kl` finds a targeted adapter on few prompts, by how much it is told.

DATA holds clinc150/.
"""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.shared.clinc import TOPICS, Clinc
from benchmarks.shared.demo_workload import ADAPTER
from benchmarks.shared.steps import Steps, parser_for, table

SAMPLES, PER_TOPIC = 10, 8
MOVED = "kitchen_and_dining"
"""The demo adapter learned from cooking texts."""
VERDICTS = ("pass", "warn", "fail")


def judge_all(steps: Steps, clinc: Clinc) -> None:
    def work(folder: Path, seed: int) -> dict[str, str]:
        prompts = [
            {"text": query.text, "topic": topic}
            for topic in TOPICS
            for query in clinc.queries("test", topic, seed=seed)[:PER_TOPIC]
        ]
        told: dict[str, Any] = {
            "nothing": {"prompts": [prompt["text"] for prompt in prompts]},
            "each topic": {"prompts": prompts},
            "expect_topics": {"prompts": prompts, "expect_topics": [MOVED]},
        }
        probes = {name: {"kind": "cluster_kl", **fields} for name, fields in told.items()}
        report = steps.run(folder, ADAPTER, probes, seed=seed)
        report.save(folder / "report.json")
        return {probe.name: probe.verdict for probe in report.probes}

    for seed in range(SAMPLES):
        steps.do(f"power/{seed}", work, seed)


def summary(steps: Steps) -> str:
    counts: dict[str, Counter[str]] = {}
    for found in filter(None, (steps.result(f"power/{seed}") for seed in range(SAMPLES))):
        for told, verdict in found.items():
            counts.setdefault(told, Counter())[verdict] += 1
    rows = [[told, *(str(own[verdict]) for verdict in VERDICTS)] for told, own in counts.items()]
    return table(["`cluster_kl` is told", *VERDICTS], rows)


def main() -> int:
    arguments = parser_for(__doc__, "verdicts").parse_args()
    steps = Steps(arguments.work)
    judge_all(steps, Clinc(arguments.data))
    print(summary(steps))
    return 0


if __name__ == "__main__":
    sys.exit(main())
