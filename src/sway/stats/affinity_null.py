"""Do experts follow topics more than they follow shuffled topics? Overall, and one by one."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from sway.stats.affinity import specialisation
from sway.stats.arrays import Floats, Ints
from sway.stats.shuffles import LabelShuffler, shuffle_count

MAX_SHUFFLES = 2_000_000
MAX_THINNED = 500_000_000
"""NumPy samples without replacement from under 10⁹."""

_EXCEEDANCES = 10
"""An expert's p is settled once this many shuffles have matched it."""
_TIE = 1e-10
_BLOCK = 256
_CELLS = 2**17


@dataclass(frozen=True)
class AffinityTest:
    observed: float
    """Mean spec, on thinned runs."""
    draws: Floats
    q: Floats
    """For each expert; 1 where too little of it was left to test."""
    thinned_to: int
    tested: int
    shuffles: int
    """How many were drawn for the experts that took most."""


def thin(counts: Ints, rng: np.random.Generator) -> Ints:
    """Every run sampled without replacement down to the smallest run's total."""
    size = min(int(counts.sum(1).min()), MAX_THINNED)
    thinned = counts.copy()
    for run in thinned:
        if run.sum() > 1.5 * MAX_THINNED:  # a coin for each count also leaves a uniform sample
            run[:] = rng.binomial(run, 1.5 * MAX_THINNED / run.sum())
        if run.sum() > size:
            run[:] = rng.multivariate_hypergeometric(run, size)
    return thinned


def affinity_test(
    counts: Ints, labels: Ints, units: Ints, rng: np.random.Generator, min_count: int, alpha: float
) -> AffinityTest:
    """Shuffle topics among thinned runs. A large q does not show that an expert has no topic."""
    from scipy.stats import false_discovery_control

    thinned = thin(counts, rng)
    size, totals = int(thinned[0].sum()), thinned.sum(0)
    # Full totals would pick experts by their luck in the long runs, which no shuffle imitates.
    floor = min_count * (int(totals.sum()) / int(counts.sum()))
    tested = np.flatnonzero(totals >= min(max(floor, 1), totals.max()))
    shares = thinned[:, tested] / size
    null = _Null(labels, units, rng)
    observed = null.spec(labels[None], shares)[0]

    first = shuffle_count(alpha)
    draws: list[float] = []
    exceeded = np.zeros(len(tested), dtype=np.intp)
    while len(draws) < first:
        specs = null.draw(shares, first - len(draws))
        draws += specs.mean(1).tolist()
        exceeded += (specs >= observed - _TIE).sum(0)
    p, shuffles = _refine(null, shares, observed, exceeded, first, alpha)
    q = np.ones(counts.shape[1])
    q[tested] = false_discovery_control(p)
    return AffinityTest(float(observed.mean()), np.array(draws), q, size, len(tested), shuffles)


def specialist_p(labels: Ints, units: Ints) -> Floats:
    """For each topic, the least p of an expert that fires in that topic alone.

    It is the chance that a shuffle gives all that topic's runs one label. Labels are traded within
    blocks: each unit that has several topics, and all the other units together.
    """
    from scipy.special import gammaln

    def log_ways(among: Ints, chosen: Ints) -> Floats:
        ways: Floats = gammaln(among + 1) - gammaln(chosen + 1) - gammaln(among - chosen + 1)
        return ways  # −inf where more are chosen than there are

    held = np.zeros((units.max() + 1, labels.max() + 1), dtype=np.intp)
    np.add.at(held, (units, labels), 1)
    mixed = np.count_nonzero(held, axis=1) > 1
    blocks = np.vstack([np.count_nonzero(held[~mixed], axis=0), held[mixed]])
    sizes = blocks.sum(1, keepdims=True)
    logs = [(log_ways(blocks, own) - log_ways(sizes, own)).sum(0) for own in blocks.T[:, :, None]]
    chances: Floats = np.exp(logs).sum(1).clip(max=1)
    return chances


def resolvable_p(experts: int, alpha: float) -> float:
    """The p that a lone specialist needs to be found nine times in ten.

    It gets experts/alpha shuffles, and is lost if even one of them matches it.
    """
    return alpha / experts / 10


def runs_to_reach(p: float, topics: int, *, paired: bool, lone_expert: bool) -> int:
    """Runs in each topic with which the overall test, or that of a lone specialist, can reach `p`.

    If `paired`, each run shares its unit with one run of every other topic.
    """
    for each in itertools.count(2):
        labels = np.tile(np.arange(topics), each)
        units = np.arange(len(labels)) // (topics if paired else 1)
        if lone_expert:
            least = specialist_p(labels, units).min()
        else:
            least = LabelShuffler(labels, units).smallest_p()
        if least <= p:
            break
    return each


class _Null:
    def __init__(self, labels: Ints, units: Ints, rng: np.random.Generator) -> None:
        self._shuffler = LabelShuffler(labels, units)
        self._topics = int(labels.max()) + 1
        self._rng = rng

    def draw(self, shares: Floats, most: int) -> Floats:
        """[shuffles, experts], for as many shuffles as fit in the processor's cache."""
        runs, experts = shares.shape
        fit = _CELLS // max(self._topics * min(experts, _BLOCK), runs)
        return self.spec(self._shuffler.many(self._rng, min(most, max(fit, 4))), shares)

    def spec(self, labellings: Ints, shares: Floats) -> Floats:
        from scipy.sparse import csc_array

        count, runs = labellings.shape
        rows = (labellings.T + self._topics * np.arange(count)).ravel()
        average = csc_array(
            (1 / np.bincount(rows)[rows], rows, count * np.arange(runs + 1)),
            shape=(count * self._topics, runs),
        )
        blocks = (shares[:, at : at + _BLOCK] for at in range(0, shares.shape[1], _BLOCK))
        return np.hstack(
            [specialisation((average @ part).reshape(count, self._topics, -1)) for part in blocks]
        )


def _refine(
    null: _Null, shares: Floats, observed: Floats, exceeded: Ints, drawn: int, alpha: float
) -> tuple[Floats, int]:
    """p-values fine enough for Benjamini-Hochberg, and the number of shuffles that they took.

    One specialist among m experts needs m/alpha shuffles, but most experts are settled by the
    first few. As in Besag and Clifford's sequential test, an expert leaves at its h-th exceedance,
    on draw n, with p = h/n. Those still in have the largest p that they could end with, so it is
    safe to stop as soon as all of them are discoveries.
    """
    from scipy.stats import false_discovery_control

    limit = min(math.ceil(len(observed) / alpha), MAX_SHUFFLES)
    p = (exceeded + 1) / (drawn + 1)
    unsettled = np.flatnonzero(exceeded < _EXCEEDANCES)
    hits, shares = exceeded[unsettled], shares[:, unsettled]
    while len(unsettled) and drawn < limit:
        p[unsettled] = _EXCEEDANCES / (drawn + _EXCEEDANCES - hits)
        if false_discovery_control(p)[unsettled].max() <= alpha:
            return p, drawn
        look = min(math.ceil(1.5 * drawn), limit)
        while len(unsettled) and drawn < look:
            matched = null.draw(shares, look - drawn) >= observed[unsettled] - _TIE
            before, hits = hits, hits + matched.sum(0)
            if (done := hits >= _EXCEEDANCES).any():
                reached = before[done] + matched[:, done].cumsum(0) >= _EXCEEDANCES
                p[unsettled[done]] = _EXCEEDANCES / (drawn + reached.argmax(0) + 1)
                unsettled, hits, shares = unsettled[~done], hits[~done], shares[:, ~done]
            drawn += len(matched)
    p[unsettled] = (hits + 1) / (drawn + 1)
    return p, drawn
