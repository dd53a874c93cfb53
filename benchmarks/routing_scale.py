"""Time and memory of `routing_affinity` at 76 layers × 256 experts. Exits 1 if over the target.

It times the whole process on stats files of 5 topics, with 195 planted specialists or with one. A
single one takes the most shuffles, and six runs a topic are too few to find it.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.shared.routing import from_stats

from helpers.tiny_moe import write_stats

LAYERS, EXPERTS, TOPICS = 76, 256, 5


def scale(scratch: Path) -> bool:
    """Every expert is busy enough to test. A lone specialist takes the most shuffles."""
    rng = np.random.default_rng(0)
    popularity = rng.lognormal(0, 0.5, LAYERS * EXPERTS)
    measured = []
    for every, runs in itertools.product((100, len(popularity)), (30, 300)):
        planted = np.arange(0, len(popularity), every)
        labels = np.arange(runs) % TOPICS
        counts = []
        for label in labels:
            weights = popularity * rng.lognormal(0, 0.3, len(popularity))
            weights[planted[label::TOPICS]] *= 8
            tokens = rng.integers(500, 1500)
            counts.append(rng.multinomial(tokens * LAYERS * 8, weights / weights.sum()))
        folder = write_stats(scratch / f"{every}-{runs}", counts, labels, EXPERTS)
        result, seconds, peak = from_stats(folder, scratch)
        experts = result.evidence["experts"]
        found = {e["layer"] * EXPERTS + e["expert"] for e in experts if e["q_value"] <= 0.01}
        print(
            f"{runs} runs: {seconds:.1f} s, {peak:.2f} GB, {result.verdict}; "
            f"{len(result.null.draws)} shuffles, and {result.evidence['num_shuffles']:,} for q; "
            f"found {len(found & set(planted))} of {len(planted)} planted experts "
            f"and {len(found - set(planted))} others"
        )
        measured.append(np.array([seconds, peak]))
    small, large = np.array(measured[::2]), np.array(measured[1::2])
    return bool((small < [10, 1]).all() and (large <= 10 * small).all())


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if scale(Path(folder)) else 1)
