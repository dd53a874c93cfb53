"""Items divided by group into fit, select and test, before anything is fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sway.errors import InputError
from sway.stats.arrays import Ints, linked_codes
from sway.suite.items import Items
from sway.suite.items.questions import Question

FEWEST = 30
"""Independent items. With fewer, no test could show that the task was kept."""
_TEST_SHARE, _MOST_TEST = 0.4, 300
_SELECT_SHARE, _MOST_SELECT = 0.1, 48


@dataclass(frozen=True)
class Split:
    fit: Items[Any]
    select: Items[Any]
    test: Items[Any]


def _gist(item: Any) -> str:
    """Two answers to one prompt are not independent."""
    return str((item.asked if isinstance(item, Question) else item).gist())


def _units(items: Items[Any]) -> Ints:
    gists = list(map(_gist, items))
    pairs = zip(gists, items, strict=True)
    return linked_codes(gists, [(gist, ("group", i.group)) for gist, i in pairs if i.group])


def split(
    items: Items[Any], rng: np.random.Generator, flag: str, heldout: Items[Any] | None = None
) -> Split:
    """With `heldout` as the test, whatever shares a prompt or a group with it is left out."""
    units = _units(items)
    if heldout is not None:
        gists, groups = set(map(_gist, heldout)), {item.group for item in heldout} - {None}
        shared = [_gist(item) in gists or item.group in groups for item in items]
        order = rng.permutation(np.setdiff1d(units, units[shared]))
    else:
        order = rng.permutation(np.unique(units))
    if len(order) < FEWEST:
        apart = "" if heldout is None else " that are not also in --heldout"
        raise InputError(
            f"{flag}: there are {len(order)} independent items{apart}, and a repair needs at "
            f"least {FEWEST}. A few hundred are better."
        )

    def first(units_left: Ints, share: float, most: int) -> int:
        """How many of them make up that share, or about that many items."""
        sizes = np.cumsum(np.bincount(units)[units_left])
        return max(2, min(round(share * len(order)), int(np.searchsorted(sizes, most)) + 1))

    tested = 0 if heldout is not None else first(order, _TEST_SHARE, _MOST_TEST)
    chosen = tested + first(order[tested:], _SELECT_SHARE, _MOST_SELECT)
    test, select, fit = (
        items.take(np.flatnonzero(np.isin(units, part)).tolist())
        for part in np.split(order, [tested, chosen])
    )
    return Split(fit, select, test if heldout is None else heldout)
