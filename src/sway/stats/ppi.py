"""What people would say of all the items, from a judge's scores and labels on a random sample.

The estimate is that of prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi
and Zrnic, 2023). Its limits are score limits, as Wilson's are for a share, since a normal interval
shrinks to nothing when a few labels all agree with the judge.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sway.stats.arrays import Bools, Floats, Ints, effective_units


@dataclass(frozen=True)
class Spread:
    """How far a mean of scores may lie from that of all that they were drawn from."""

    variance: float
    third_moment: float
    size: int
    """How many scores the moments are from."""
    count: float
    """So many independent scores would be as sure."""

    @classmethod
    def of(cls, values: Floats, count: float, weights: Floats | None = None) -> "Spread":
        if not len(values):
            return cls(0, 0, 0, count)
        deviations = values - np.average(values, weights=weights)
        second, third = (float(np.average(deviations**power, weights=weights)) for power in (2, 3))
        return cls(second, third, len(values), count)

    def reach(self, tail: float, sign: int) -> float:
        """Downward for a `sign` of −1. The variance is that at the limit, to which the skew points.

        One whole error on that side is added to the skew, and no limit is nearer than that for a
        kind of error that was never seen. The variance is itself estimated, hence Student's t.
        """
        from scipy.special import stdtrit

        skew = (sign * self.third_moment * self.size + 1) / (self.variance * self.size + 1)
        steep = 1 + self.count / float(stdtrit(max(self.size - 2, 1), tail)) ** 2
        return max(skew + math.sqrt(skew**2 + 4 * steep * self.variance), 2) / (2 * steep)


@dataclass(frozen=True)
class LabelNoise:
    """The doubt that comes of labelling only some of the items."""

    errors: Spread
    """Of the sample's labels about what the judge's scores predict, as if items were endless."""
    among: int
    """How many items the sample was drawn from."""
    share: float
    """Their share of all the items."""

    def reach(self, tail: float, sign: int) -> float:
        unlabelled = 1 - self.errors.size / self.among
        if unlabelled <= 0:
            return 0.0
        finite = replace(self.errors, count=self.errors.count / unlabelled)
        return self.share * finite.reach(tail, sign)

    def with_more(self, items: int) -> "LabelNoise":
        grown = replace(self.errors, size=self.errors.size + items, count=self.errors.count + items)
        return replace(self, errors=grown)


@dataclass(frozen=True)
class Estimate:
    mean: float
    within: tuple[float, float]
    """The least and the most that an item can score."""
    per_item: Floats
    """A term for each item. Their mean is the estimate, and they vary as much as it does."""
    units: Ints
    of_items: Spread
    """The doubt that would be left if every item were labelled, and a unit's all went one way."""
    of_labels: LabelNoise | None = None
    trust: float = 1.0
    """PPI++'s λ: the weight of the judge's scores on the unlabelled items."""
    slack: tuple[float, float] = (0.0, 0.0)
    """How much lower and how much higher it may be for reasons that are not chance."""

    @property
    def is_exact(self) -> bool:
        """Whether it is simply the mean of these items' scores."""
        return self.of_labels is None and not any(self.slack)

    def reaching(self, other: float) -> "Estimate":
        """With enough slack to take in another figure that may be the true one."""
        gap = round(other - self.mean, 12)
        return replace(self, slack=(max(self.slack[0], -gap), max(self.slack[1], gap)))

    def as_units_vary(self) -> "Estimate":
        """With a unit's items taken to go together only as far as they are seen to, as a paired
        test takes them. No two terms share a label's noise, so it drops out of their products."""
        own, deviations = self.of_items, self.per_item - self.per_item.mean()
        sums = np.bincount(np.unique(self.units, return_inverse=True)[1], deviations)
        if len(sums) in (1, len(deviations)) or not own.variance:
            return self
        shared = sums @ sums * len(sums) / (len(sums) - 1) - deviations @ deviations
        design_effect = 1 + max(float(shared), 0) / (len(deviations) * own.variance)
        count = max(len(deviations) / design_effect, own.count)
        return replace(self, of_items=replace(own, count=count, size=min(own.size, len(sums))))

    def limits(self, tail: float, *, these_items: bool = False) -> tuple[float, float]:
        """For items like these, or for `these_items` alone. Each is wrong with chance `tail`."""

        def reach(sign: int) -> float:
            labels = self.of_labels.reach(tail, sign) if self.of_labels else 0.0
            return math.hypot(labels, 0.0 if these_items else self.of_items.reach(tail, sign))

        low, high = self.mean - reach(-1) - self.slack[0], self.mean + reach(1) + self.slack[1]
        return max(low, self.within[0]), min(high, self.within[1])

    def items_to_label(self, is_settled: Callable[["Estimate"], bool]) -> int | None:
        """About how many more would settle it, if the estimate stays. None if all would not."""
        noise = self.of_labels

        def would_settle(more: int) -> bool:
            return is_settled(replace(self, of_labels=noise and noise.with_more(more)))

        left = noise.among - noise.errors.size if noise else 0
        more = bisect_left(range(left + 1), True, key=would_settle)
        return more if more <= left else None


def plain_mean(scores: Floats, units: Ints, within: tuple[float, float] = (0, 1)) -> Estimate:
    """Of scores that are taken as they stand."""
    spread = Spread.of(scores, effective_units(units))
    return Estimate(float(scores.mean()), within, scores, units, spread)


def corrected_mean(
    judged: Floats,
    labels: Floats,
    sampled: Bools,
    known: Bools,
    units: Ints,
    within: tuple[float, float] = (0, 1),
) -> Estimate:
    """`labels` are read where they are `sampled` at random, and where they are `known`.

    The known items may have been chosen in any way that does not depend on the sample. They count
    for themselves, and the sample speaks for the others.
    """
    rest, sampled = ~known, sampled & ~known
    size, among = int(sampled.sum()), int(rest.sum())
    if size == among:
        return plain_mean(labels, units, within)
    if not size:
        unchecked = LabelNoise(Spread(0, 0, 0, 0), among, among / len(judged))
        as_judged = plain_mean(np.where(known, labels, judged), units, within)
        return replace(as_judged, of_labels=unchecked)
    seen, said = judged[sampled], labels[sampled]
    slope = min(max(_slope(seen, said, judged[rest]), 0), among / (among - size))
    predicted = said.mean() + slope * (judged - seen.mean())
    errors = said - predicted[sampled]
    terms = np.where(known, labels, predicted)
    terms[sampled] += errors * among / size
    mean = float(np.clip(terms.mean(), *within))

    if np.ptp(seen):  # a label weighs more where the sample is short of scores like its own
        gap = judged[rest].mean() - seen.mean()
        errors = errors * (1 + gap * (seen - seen.mean()) / seen.var())
    errors = errors * math.sqrt(size / max(size - 2, 1))  # for the two numbers that were fitted
    count = effective_labels(sampled[rest], units[rest])
    stands_for = np.where(known, 1, among / size)[known | sampled]
    return Estimate(
        mean=mean,
        within=within,
        per_item=terms + mean - terms.mean(),
        units=units,
        of_items=Spread.of(labels[known | sampled], effective_units(units), stands_for),
        of_labels=LabelNoise(Spread.of(errors, count), among, among / len(judged)),
        trust=slope * (among - size) / among,
    )


def _slope(seen: Floats, said: Floats, judged: Floats) -> float:
    """Of the labels on the judge's scores. If the sample has one score only, it is the slope that
    leaves the judge's other scores most nearly as they are."""
    if np.ptp(seen):
        return float((seen - seen.mean()) @ said / (len(seen) * seen.var()))
    away = judged - seen[0]
    return float(away @ (judged - said.mean()) / (away @ away)) if away.any() else 0.0


def effective_labels(sampled: Bools, units: Ints) -> float:
    """So many labels drawn one by one would be as sure, even if a unit's items all go one way.

    A sample that reaches every unit has missed none, so there its items count in full.
    """
    reached = len(np.unique(units[sampled])) / len(np.unique(units))
    return 1 / (reached / int(sampled.sum()) + (1 - reached) / effective_units(units[sampled]))
