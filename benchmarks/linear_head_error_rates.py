"""How often `linear_head`'s interval covers the truth, and its null passes noise and signal.

Each trial draws a data set of Gaussian clusters and runs the whole probe. The truth is the mean
macro F1 that the trial's five heads reach on 20,000 fresh rows. The threshold on macro F1 is
switched off, so that only the null stands in the way of a pass.
"""

import argparse
from dataclasses import dataclass

import numpy as np

import sway
from benchmarks.linear_head_accuracy import suite_of
from sway.probes.linear_head.fitting import Fitter
from sway.stats.classification import macro_f1


@dataclass(frozen=True)
class World:
    shares: tuple[float, ...]
    signal: float
    groups: int
    group_size: int = 1
    scale: float = 1
    """At 0.25, vectors have a length near 1, as a sentence encoder's do."""
    width: int = 16
    offset: float = 0
    """If set, all vectors share this much of one direction and have length 1, as e5's do."""

    def draw(self, groups: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        labels = rng.choice(len(self.shares), groups, p=self.shares).repeat(self.group_size)
        shared = rng.normal(size=(groups, self.width)).repeat(self.group_size, axis=0)
        noise = 0.9 * shared + 0.44 * rng.normal(size=shared.shape)
        vectors = self.scale * (self.signal * np.eye(self.width)[labels] + noise)
        if self.offset:
            vectors[:, -1] += self.offset
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors, labels


EVEN, SKEWED = (1 / 3,) * 3, (0.7, 0.22, 0.08)
WORLDS = {
    "no signal, 90 rows": World(EVEN, 0, 90),
    "no signal, 40 groups of 4": World(EVEN, 0, 40, 4),
    "no signal, a rare class, 90 rows": World((0.85, 0.15), 0, 90, scale=0.25),
    "no signal, a common offset, 400 rows": World((0.8, 0.2), 0, 400, width=32, offset=30),
    "1.25 sd, a common offset, 400 rows": World(
        (0.8, 0.2), 1.25 / 2**0.5, 400, width=32, offset=30
    ),
    "weak, 90 rows": World(EVEN, 1.2, 90),
    "middling, 40 groups of 4": World(EVEN, 2, 40, 4),
    "middling, skewed classes, 150 rows": World(SKEWED, 2, 150),
    "nearly perfect, 60 rows": World(EVEN, 4.5, 60),
}


def trial(world: World, seed: int) -> tuple[bool, bool]:
    """Whether the interval covers the truth, and whether the probe passes."""
    rng = np.random.default_rng(seed)
    features, labels = world.draw(world.groups, rng)
    rows = [
        {"text": i, "label": label, "group": i // world.group_size, "embedding": vector}
        for i, (label, vector) in enumerate(zip(labels.tolist(), features.tolist(), strict=True))
    ]
    with suite_of(rows, seed, c_values=[0.01, 1, 100], assert_macro_f1_gte=0) as suite:
        result = sway.run(suite)["head"]
    fresh, answers = world.draw(20_000 // world.group_size, rng)
    folds, scores = np.array(result.evidence["folds"]), []
    for fold, c in enumerate(result.evidence["fold_c"]):
        head = Fitter().fit(features[folds != fold], labels[folds != fold], c)
        scores.append(macro_f1(answers, head.probabilities(fresh, len(world.shares)).argmax(1)))
    low, high = result.ci_95
    return low <= np.mean(scores) <= high, result.verdict == "pass"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--only", choices=WORLDS, action="append", help="Run only this case.")
    options = parser.parse_args()
    for name in options.only or WORLDS:
        covered, passed = np.sum([trial(WORLDS[name], s) for s in range(options.trials)], axis=0)
        print(f"{name}: of {options.trials}, {covered} covered and {passed} passed", flush=True)
