"""Every habit and phrase in every place, under one test, and what stands out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sway.errors import quoted
from sway.probes.side_effects.answers import Answers
from sway.probes.side_effects.habits import SELDOM, Habit
from sway.probes.side_effects.phrases import LONGEST, Phrases, doubt_about, has_content
from sway.probes.side_effects.places import Place
from sway.stats.arrays import Ints
from sway.stats.shares import mcnemar_p
from sway.stats.sign_flips import max_sign_flip_p

_TIMES_AS_COMMON, _TIMES_AS_COMMON_IF_STOCK = 2, 4
_LISTED_PHRASES = 5
"""Of those that became common, and of those that vanished. Stock phrases are all listed."""
_MOST_FOLLOWED = 1000
_TOO_RARE = SELDOM / 2
"""What differs on a smaller share of a place's prompts is neither harm nor common."""
_SEVERAL_SUBJECTS = 4


@dataclass(frozen=True)
class Change:
    habit: Habit
    place: Place
    p: float
    """It allows for all that was searched."""

    @property
    def counts(self) -> tuple[int, int]:
        """The fine-tune's answers that show it, and the base's."""
        ft, base = (self.habit.shown & self.place.rows).sum(axis=1).tolist()
        return ft, base

    @property
    def size(self) -> int:
        return int(self.place.rows.sum())

    @property
    def is_harm(self) -> bool:
        (ft, base), least = self.counts, self.habit.harm_from
        among = self.habit.among
        size = self.size if among is None else int((among & self.place.rows).sum())
        return least is not None and ft - base >= max(least * size, 1)

    def fails(self, alpha: float) -> bool:
        return self.is_harm and self.p <= alpha and not self.habit.doubt

    @property
    def rows(self) -> Ints:
        """The items that changed in its direction."""
        ft, base = self.habit.shown
        more, fewer = (ft, base) if self.counts[0] > self.counts[1] else (base, ft)
        return np.flatnonzero(more & ~fewer & self.place.rows)

    @property
    def strength(self) -> float:
        """Largest in the place to which the change is most nearly confined."""
        return (self.counts[0] - self.counts[1]) ** 2 / self.size


class _Tested(NamedTuple):
    feature: int
    place: int
    p: float


class Search:
    def __init__(
        self,
        answers: Answers,
        places: Sequence[Place],
        units: Ints,
        alpha: float,
        split: Callable[[Habit], list[Habit]],
    ) -> None:
        """`split` sets the intended part of a habit apart."""
        self._split = split
        self._places, self._units, self._alpha = places, units, alpha
        self._fewest = math.ceil(-math.log2(alpha))
        """Fewer units than this could all lean one way by chance."""
        self._phrases = Phrases(answers, self._fewest)

    def changes(self, habits: Sequence[Habit], rng: np.random.Generator) -> list[Change]:
        """Each with a p within alpha; and harm that is so only if the search is not allowed for."""
        habits = [part for habit in habits for part in self._split(habit)]
        own = np.array([np.subtract(*habit.shown, dtype=np.float32) for habit in habits])
        differences = sparse.vstack(
            [sparse.csr_array(own), self._phrases.ft - self._phrases.base], format="csr"
        )
        family = np.concatenate(
            [
                [0 if habit.harm_from else 2 for habit in habits],
                np.where(self._phrases.lengths == LONGEST, 1, 2),
            ]
        )
        tested = self._test(differences, family, rng)
        of_habits: list[list[Change]] = [[] for _ in habits]
        for one in (one for one in tested if one.feature < len(habits)):
            of_habits[one.feature].append(
                Change(habits[one.feature], self._places[one.place], one.p)
            )
        of_phrases = [
            one._replace(feature=one.feature - len(habits))
            for one in tested
            if one.feature >= len(habits)
        ]
        found = [self._most_telling(candidates) for candidates in of_habits]
        return [*filter(None, found), *self._of_phrases(of_phrases)]

    def _test(self, differences: Any, family: Ints, rng: np.random.Generator) -> list[_Tested]:
        """Those that lean far enough to be worth a look."""
        shape = len(self._units), int(self._units.max()) + 1
        parts, features, places = [], [], []
        for index, place in enumerate(self._places):
            units = self._units[place.rows]
            fewest = max(self._fewest, _TOO_RARE * len(np.unique(units)))
            cells = np.flatnonzero(place.rows).astype(np.int32), units.astype(np.int32)
            to_units = sparse.csr_array((np.ones(len(units), np.float32), cells), shape)
            by_unit = differences @ to_units
            enough = np.flatnonzero(np.diff(by_unit.indptr) >= fewest)
            parts.append(by_unit[enough])
            features.append(enough)
            places.append(np.full(len(enough), index))
        stacked, feature, where = (
            sparse.vstack(parts, "csr"),
            *map(np.concatenate, (features, places)),
        )
        members = [np.flatnonzero(family[feature] == number) for number in range(3)]
        p = np.ones(len(feature))
        p[np.concatenate(members)] = np.concatenate(
            max_sign_flip_p([stacked[rows] for rows in members], rng, self._alpha)
        )
        squared_z = stacked.sum(axis=1) ** 2 / stacked.power(2).sum(axis=1)
        leans = (p <= self._alpha) | ((family[feature] < 2) & (squared_z >= self._fewest))
        return [_Tested(feature[row], where[row], p[row]) for row in np.flatnonzero(leans)]

    def _most_telling(self, candidates: Sequence[Change]) -> Change | None:
        """Of one habit's places: where it is clearly harm, or else may be, or else is clearest."""
        kept = [
            one
            for one in candidates
            if one.strength and (one.p <= self._alpha or self._may_be_harm(one))
        ]
        return max(
            kept,
            key=lambda one: (one.is_harm, one.p <= self._alpha, one.strength),
            default=None,
        )

    def _may_be_harm(self, change: Change) -> bool:
        rows = change.place.rows
        gain = np.subtract(*change.habit.shown, dtype=float)
        return change.is_harm and mcnemar_p(gain[rows], self._units[rows]) <= self._alpha

    def _of_phrases(self, tested: Sequence[_Tested]) -> Iterator[Change]:
        """The strongest and longest first, each under all the wording that its answers share."""
        if not tested:
            return
        members = np.array([place.rows for place in self._places], np.float32).T
        phrase, place, p = map(np.array, zip(*tested, strict=True))
        ft, base = (
            (side @ members)[phrase, place] for side in (self._phrases.ft, self._phrases.base)
        )
        size, clear = members.sum(axis=0)[place], p <= self._alpha
        may_be_stock = (ft >= _TIMES_AS_COMMON_IF_STOCK * base) & (ft - base >= SELDOM * size)
        worth_listing = clear & (np.maximum(ft, base) >= _TIMES_AS_COMMON * np.minimum(ft, base))
        order = np.lexsort((-self._phrases.lengths[phrase] * (ft - base) ** 2 / size, ~clear))
        room, followed = [_LISTED_PHRASES] * 2, 0
        for row in order[(may_be_stock | worth_listing)[order]]:
            side, where = int(base[row] > ft[row]), self._places[place[row]]
            listed = worth_listing[row] and room[side] > 0
            if not (listed or (may_be_stock[row] and followed < _MOST_FOLLOWED)):
                continue
            if (use := self._phrases.follow(phrase[row], side, where.rows)) is None:
                continue
            followed += 1
            shown = self._phrases.shown(phrase[row])
            subjects = sum(one.is_a_subject and shown[0, one.rows].any() for one in self._places)
            widespread = not 0 < subjects < _SEVERAL_SUBJECTS
            is_stock = may_be_stock[row] and self._phrases.is_stock(use, widespread=widespread)
            does = f"Says {quoted(use.text, 120)} on"
            habit = Habit("phrase", does, shown, text=use.text)
            if is_stock:
                doubt = doubt_about(use, widespread=widespread)
                habit = replace(habit, harm_from=SELDOM, doubt=doubt)
            if is_stock or (listed and has_content(use)):
                room[side] -= not is_stock
                same = np.flatnonzero(phrase == phrase[row])
                for part in self._split(habit):
                    found = [Change(part, self._places[place[one]], p[one]) for one in same]
                    yield from filter(None, [self._most_telling(found)])
