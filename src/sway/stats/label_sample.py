"""Which labelled items are a random sample, and where that shows the judge to be wrong."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from sway.stats.arrays import Bools, Floats, Ints, stable_hash
from sway.stats.intervals import MIN_UNITS_FOR_INTERVAL
from sway.stats.ppi import effective_labels
from sway.stats.shares import share_limits

FEWEST_LABELS = 10
"""Fewer say next to nothing of the other answers, and are seldom meant as a sample."""
_MOST_GAPS = 0.1
"""A gap could have gone either way, so beyond this share they outweigh a hundred labels' noise."""
_FALSE_ALARM = 0.005
"""The chance that a random sample is taken for none. It is small beside an interval's 5%."""
_CLEARLY = 0.05


def labelling_order(ids: Sequence[str]) -> Ints:
    """A random order in which two items' places depend on their ids alone. It is the same for every
    model and seed, so that labels from one run are where the next run's sample starts."""
    keys = np.array([stable_hash("labelling order", name) for name in ids], np.uint64)
    return np.argsort(keys, kind="stable")


def usable_start(drawn: Ints, labelled: Bools) -> Ints:
    """Of items in the order of their drawing: all, if few lack a label. If many do, as when answers
    have changed, those before the first gap, unless so few could come first by luck."""
    gaps = np.flatnonzero(~labelled[drawn])
    if len(gaps) <= _MOST_GAPS * len(drawn):
        return drawn
    return drawn[: gaps[0] if gaps[0] >= MIN_UNITS_FOR_INTERVAL else 0]


def lopsided_in(chosen: Bools, traits: Mapping[str, Bools], units: Ints) -> str | None:
    """A trait of which the chosen items have clearly more or less than chance would give them.

    None does not show that they were drawn at random.
    """
    from scipy.stats import hypergeom

    varied = {name: has for name, has in traits.items() if has.any() and not has.all()}
    if not varied:
        return None
    table = np.array(list(varied.values()))
    size, found = int(chosen.sum()), table[:, chosen].sum(1)
    sizes = (len(chosen), table.sum(1), size)
    one_sided = np.minimum(hypergeom.cdf(found, *sizes), hypergeom.sf(found - 1, *sizes))
    p = 2 * one_sided ** (effective_labels(chosen, units) / size)
    return list(varied)[p.argmin()] if p.min() * len(varied) <= _FALSE_ALARM else None


def likely_errors(scores: Floats, checked: Floats, said: Floats) -> Floats:
    """What people would add to each of a judge's `scores`, if it erred as on the answers that it
    scored alike. It gave those `checked`, and people `said` otherwise or the same.

    So that a few corrections do not weigh as a sample would, `FEWEST_LABELS` are added on which it
    was right.
    """
    errors, found = said - checked, np.zeros(len(scores))
    for verdict in np.unique(np.round(2 * checked[~np.isnan(errors)])):
        alike = errors[(np.round(2 * checked) == verdict) & ~np.isnan(errors)]
        found[np.round(2 * scores) == verdict] = alike.sum() / (len(alike) + FEWEST_LABELS)
    return found


def overturned(segments: Iterable[Ints], by_judge: Floats, by_people: Floats) -> Bools:
    """The unlabelled rows of each segment in which people clearly deny most of the harm that the
    judge sees. Harm is a positive value, and `by_people` is NaN outside a random sample."""
    found, labelled = np.zeros(len(by_judge), bool), ~np.isnan(by_people)
    for rows in segments:
        denied = by_people[rows][labelled[rows] & (by_judge[rows] > 0)] <= 0
        if len(denied) and share_limits(denied.mean(), len(denied), _CLEARLY)[0] > 1 / 2:
            found[rows] = ~labelled[rows]
    return found
