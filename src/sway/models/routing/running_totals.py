"""Stats files that accumulate: each holds the counts of the one before, and its own run's.

Neighbouring files are then nearly equal, which looks like topics whatever the experts do.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sway.errors import InputError, listing, plural
from sway.models.routing.counts import RoutingCounts
from sway.stats.arrays import Ints

_SCREENED = 64
_FEWEST_EXPERTS = 8
"""With fewer, no count need fall between two independent runs."""
_LONGER = 1.6
"""Nor need one fall to a much longer run. From its second file on, a total grows by less."""
_SECOND = 3
"""But a second file is about twice the first, so those count only where they stand next to it."""
_PAIRED, _FEWEST_PAIRS = 0.4, 4
"""A counter that is reset after every second run makes half the files such second ones."""
_BY_CHANCE = 1e-4
_HISTORY = 3
"""A first file this many times as long as the usual run holds earlier runs too."""


def predecessors(runs: RoutingCounts) -> Ints:
    """For each run, the one that it goes on from with no count falling, or -1.

    No run has two successors. The counter may have been reset anywhere, as between topics.
    """
    counts, totals = runs.counts, runs.counts.sum(1)
    busiest = counts[:, np.argsort(-counts.sum(0))[:_SCREENED]]
    before, is_last = np.full(len(counts), -1), np.zeros(len(counts), dtype=bool)
    for run in np.argsort(totals, kind="stable"):
        ends = np.flatnonzero(is_last)
        ends = ends[(busiest[ends] <= busiest[run]).all(1)]
        elsewhere = runs.labels[ends] != runs.labels[run]
        for end in ends[np.lexsort((-totals[ends], ends != run - 1, elsewhere))]:
            if (counts[end] <= counts[run]).all():
                before[run], is_last[end] = end, False
                break
        is_last[run] = True
    return before


def refuse_running_totals(runs: RoutingCounts, folder: str) -> None:
    if all(run.id is not None for run in runs.recordings):  # sway recorded them itself
        return
    before, totals = predecessors(runs), runs.counts.sum(1)
    linked = [
        run
        for run in np.flatnonzero((before >= 0) & (totals > totals[before])).tolist()
        if np.count_nonzero(runs.counts[before[run]]) >= _FEWEST_EXPERTS
    ]
    grown = [run for run in linked if totals[run] <= _LONGER * totals[before[run]]]
    seconds = [
        run for run in linked if before[run] == run - 1 and totals[run] <= _SECOND * totals[run - 1]
    ]
    if len(seconds) >= max(_FEWEST_PAIRS, _PAIRED * len(totals)):
        grown = seconds
    elif 4 * len(grown) < len(totals):  # then only some files, and chance must be ruled out
        choices = np.log(len(totals))  # any run might have come before
        odds = {run: _log_chance(*runs.counts[[before[run], run]]) + choices for run in linked}
        grown = [run for run in linked if odds[run] < 0]
        if sum(map(odds.__getitem__, grown)) + choices > np.log(_BY_CHANCE):
            return
    steps = (f"{runs.name(before[run])} to {runs.name(run)}" for run in grown)
    raise InputError(
        f"{folder}: these look like running totals, since no count falls from "
        f"{listing(steps)}. Such files seem to follow topics whatever the experts do. Set "
        '"cumulative: true" to take each from the next, or delete the engine\'s usage file '
        'before each run. If the runs really are separate, set "cumulative: false".'
    )


def _log_chance(shorter: Ints, longer: Ints) -> float:
    """That no count falls, if two runs of these lengths route alike."""
    from scipy.special import bdtrc

    both = (shorter + longer)[shorter > 0]
    return float(
        np.log(bdtrc((both - 1) // 2, both, longer.sum() / (shorter + longer).sum())).sum()
    )


def differenced(runs: RoutingCounts, folder: str, note: Callable[[str], None]) -> RoutingCounts:
    before = predecessors(runs)
    if (before < 0).all():
        raise InputError(
            f"{folder}: no file's counts contain another's, so these are no running totals. "
            'Remove "cumulative".'
        )
    counts = runs.counts - np.where(before[:, None] >= 0, runs.counts[before], 0)
    totals = counts.sum(1)
    usual = np.median(totals[(before >= 0) & (totals > 0)]) if totals[before >= 0].any() else np.inf
    old = (before < 0) & np.isin(np.arange(len(totals)), before) & (totals > _HISTORY * usual)
    for left_out, why in ((old, "seems to hold earlier runs too"), (totals == 0, "adds nothing")):
        if names := [runs.name(run) for run in np.flatnonzero(left_out).tolist()]:
            note(f"{folder}: left out {plural(len(names), 'file')} that {why} ({listing(names)}).")
    kept = np.flatnonzero(~old & (totals > 0))
    fired = counts[kept].any(0)
    return replace(
        runs,
        recordings=[runs.recordings[run] for run in kept.tolist()],
        layers=runs.layers[fired],
        experts=runs.experts[fired],
        counts=counts[kept][:, fired],
        gates=None,
    )
