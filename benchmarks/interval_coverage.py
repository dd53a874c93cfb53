"""How often `ci_95` holds the true mean, for samples of real per-item values.

A population is one adapter's values on 1,000 queries from all ten domains, or for `forgetting` on
the general pack. One domain in ten was trained on, so a targeted adapter's values are very skewed.

DATA holds clinc150/. Exits 1 unless all is measured and meets its target.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.shared.clinc import Clinc
from benchmarks.shared.known_recipes import adapter_of, train_all
from benchmarks.shared.steps import Steps, parser_for, table
from sway.stats.intervals import mean_interval

ADAPTERS, SIZES, SAMPLES, POPULATION = (
    ("targeted", "blunt", "overtrained"),
    (20, 40, 100),
    1000,
    1000,
)
LEAST_AT_100 = 0.92


def measure_all(steps: Steps, clinc: Clinc) -> None:
    def values(folder: Path, adapter: Path) -> dict[str, Any]:
        queries = clinc.queries("test", *clinc.domains)[:POPULATION]
        prompts = [query.opening for query in queries]
        probes = {
            "null_adapter": {"enabled": False},
            "delta_kl": {"prompts": prompts},
            "target_lift": {"target": [query.text for query in queries]},
            "forgetting": {},
        }
        results = steps.run(folder, adapter, probes).probes
        return {p.kind: [item.value for item in p.items] for p in results if p.items}

    def coverage(_: Path, populations: dict[str, Any]) -> dict[str, Any]:
        return {
            kind: [_coverage(np.array(population), size) for size in SIZES]
            for kind, population in populations.items()
        }

    for name in ADAPTERS:
        if adapter := adapter_of(steps, "pythia", name):
            steps.do(f"population/{name}", values, adapter)
        if populations := steps.result(f"population/{name}"):
            steps.do(f"coverage/{name}", coverage, populations)


def _coverage(population: Any, size: int) -> tuple[int, int]:
    """How many intervals held the population's mean, and how many samples were given one."""
    rng, units = np.random.default_rng(size), np.arange(size)
    found = [mean_interval(rng.choice(population, size), units, rng) for _ in range(SAMPLES)]
    given = [interval for interval in found if interval]
    return sum(bool(low <= population.mean() <= high) for low, high in given), len(given)


def summary(steps: Steps) -> tuple[str, bool]:
    results = {name: steps.result(f"coverage/{name}") or {} for name in ADAPTERS}
    rows, met = [], all(results.values())
    for name, by_kind in results.items():
        for kind, counts in by_kind.items():
            rows.append([f"`{kind}`", name, *(_cell(*pair) for pair in counts)])
            met = met and counts[-1][0] >= LEAST_AT_100 * counts[-1][1] > 0
    return table(["Probe", "Adapter", *(f"{size} items" for size in SIZES)], sorted(rows)), met


def _cell(held: int, given: int) -> str:
    if not given:
        return "none given"
    return f"{held / given:.1%}" + (f" of the {given} given" if given < SAMPLES else "")


def main() -> int:
    arguments = parser_for(__doc__, "verdicts").parse_args()
    steps, clinc = Steps(arguments.work), Clinc(arguments.data)
    train_all(steps, clinc, ["pythia"], ADAPTERS)
    measure_all(steps, clinc)
    found, met = summary(steps)
    print(found)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
