"""False passes and false discoveries of `routing_affinity`. Exits 1 if either is too common.

It simulates top-4 routing over 2 layers × 32 experts, with skewed popularity and a preference of
its own for each run, but no topic structure, so every discovery is false. There are 4 topics and 20
runs of 200 tokens. In two of the cases, one topic's runs are 20 times shorter.
"""

import argparse
import sys

import numpy as np
from scipy.stats import binom

from sway.stats.affinity_null import affinity_test
from sway.stats.shuffles import shuffle_p

from helpers.tiny_moe import simulate


def errors(trials: int = 1000, alpha: float = 0.01, level: float = 0.05) -> bool:
    """With no structure, every discovery is false: the FDR is the chance of making any."""
    designs = {
        "equal runs": ([5, 5, 5, 5], 200),
        "one topic 20× shorter": ([5, 5, 5, 5], 10),
        "a small topic 20× shorter": ([3, 5, 5, 7], 10),
    }
    holds = True
    for name, (sizes, short) in designs.items():
        rng = np.random.default_rng(0)
        labels = np.repeat(np.arange(len(sizes)), sizes)
        passes = discoveries = 0
        for _trial in range(trials):
            counts = simulate(rng, labels, np.where(labels == 0, short, 200))
            test = affinity_test(counts, labels, np.arange(len(labels)), rng, 30, alpha)
            passes += shuffle_p(test.observed, test.draws) <= alpha
            discoveries += (test.q <= level).any()
        print(f"{name}: of {trials}, {passes} pass and {discoveries} have any q ≤ {level}")
        holds &= passes <= binom.isf(0.01, trials, alpha)
        holds &= discoveries <= binom.isf(0.01, trials, level)
    return bool(holds)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    sys.exit(0 if errors() else 1)
