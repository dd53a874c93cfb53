"""Comparing like with like, where one set of items mixes in a kind that the other lacks.

Items are described only by their tokens and by the base, so memorising cannot sway the choice.
"""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from sway.audit.rows import texts_of
from sway.audit.words import words_of
from sway.models.requests import Columns, joined
from sway.stats.arrays import Floats, group_means
from sway.stats.intervals import Sample
from sway.suite.items import Item, Items

Mask = NDArray[np.bool_]

_BY_CHANCE = 0.005
"""How often a unit may be found unlike the other set, where both come from one source."""
_LEAST_SHARE, _LEAST_UNITS = 0.05, 7
"""Fewer unlike units than either are strays, which move no AUC much, and not a kind of item."""


@dataclass(frozen=True)
class Scored:
    """Items, with the columns of `LogLikelihood`."""

    items: Items[Item]
    columns: Columns

    @property
    def num_units(self) -> int:
        return len(np.unique(self.items.units))

    @property
    def gains(self) -> Sample:
        return self.columns["gain"], self.items.units

    @property
    def base_likelihoods(self) -> Sample:
        return self.columns["base"] / self.columns["tokens"], self.items.units

    def where(self, wanted: Mask) -> "Scored":
        columns = {name: values[wanted] for name, values in self.columns.items()}
        return Scored(self.items.take(np.flatnonzero(wanted).tolist()), columns)


def alike(one: Scored, other: Scored) -> tuple[Mask, Mask]:
    """For each set, which items are of a kind that the other has too.

    A unit is not, if its nearest neighbours among both sets' units are all from its own set.
    """
    from scipy.stats import rankdata

    described = np.split(_described(joined([one.columns, other.columns])), [len(one.items)])
    by_unit = [
        np.column_stack([group_means(feature, own.items.units) for feature in features.T])
        for features, own in zip(described, (one, other), strict=True)
    ]
    points = rankdata(np.concatenate(by_unit), axis=0)
    first = np.arange(len(points)) < one.num_units
    return (
        _near_others(points, first)[one.items.units],
        _near_others(points, ~first)[other.items.units],
    )


def in_a_form_of_their_own(items: Items[Item], others: Items[Item]) -> Mask:
    """Whether each answer differs from all the others' in more than the words of its prompt.

    One that does not, such as a query over its prompt's columns, comes out word for word in any
    model that has learned the task.
    """
    usual = set(map(_form, others))
    return np.array([_form(item) not in usual for item in items])


def _form(item: Item) -> tuple[str, ...]:
    """Its answer's words, with a blank for each run of those that its prompt has."""
    texts = texts_of(item)
    asked = set(words_of(texts.prompt)) if texts.answer else set()
    words = ("" if word in asked else word for word in words_of(texts.answer or texts.prompt))
    return tuple(word for word, _ in groupby(words))


def _described(columns: Columns) -> Floats:
    """Each item's loss under the base, its length, and how usual its tokens are in both sets."""
    holders = np.bincount(np.concatenate([np.unique(ids) for ids in columns["token_ids"]]))
    usual = [holders[ids].mean() for ids in columns["token_ids"]]
    return np.column_stack([columns["base"] / columns["tokens"], columns["tokens"], usual])


def _near_others(points: Floats, own: Mask) -> Mask:
    from scipy.spatial import KDTree

    count = math.ceil(math.log(_BY_CHANCE) / math.log(own.mean()))
    to_other = KDTree(points[~own]).query(points[own])[0]
    to_own = KDTree(points[own]).query(points[own], [count + 1])[0][:, 0]  # the first is itself
    near: Mask = to_other <= to_own
    if np.sum(~near) < max(_LEAST_UNITS, _LEAST_SHARE * len(near)):
        return np.ones_like(near)
    return near
