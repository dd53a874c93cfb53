"""From a judge's scores and people's labels to the figure that people would give."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from sway.probes.criteria import Clears, Comparison
from sway.stats.arrays import Bools, Floats, Ints
from sway.stats.label_sample import FEWEST_LABELS, likely_errors, usable_start
from sway.stats.ppi import Estimate, corrected_mean, effective_labels, plain_mean

Checked = tuple[Floats, Floats]
"""A judge's scores of some answers, and what people said of them."""


@dataclass(frozen=True)
class Labelled:
    """What the judge and people say of each item: of an answer, a pair, or a difference."""

    judged: Floats
    """NaN where the judge abstained."""
    guess: Floats
    """The same, with the middle of the scale for those."""
    best: Floats
    """The label, or else the guess."""
    low: Floats
    """With `high`, what people might say. They are equal where that is known."""
    high: Floats
    read: Bools
    """It has a label, if only "unsure"."""
    paged: Bools
    """The page asked about the item, though its answer may have changed since."""
    random: Bools
    """The same for a random sample that was drawn elsewhere."""
    picked: Bools
    """It has a label that was not drawn at random."""
    evident: Bools
    """It needs no label, as two answers that are the same are a tie."""
    units: Ints
    order: Ints
    """Its place in the page's order."""

    @property
    def people(self) -> Floats:
        """NaN where they have not said."""
        return np.where(self.read & (self.low == self.high), self.best, np.nan)

    @property
    def scores(self) -> Floats:
        """The label, or else the judge's score."""
        return np.where(self.low == self.high, self.best, self.judged)

    @property
    def unmended(self) -> Floats:
        """The judge's score, or else the label."""
        return np.where(np.isnan(self.judged), self.scores, self.judged)

    def take(self, rows: Bools) -> "Labelled":
        return Labelled(*(getattr(self, field.name)[rows] for field in fields(self)))

    def given(self, rows: Bools, value: float) -> "Labelled":
        """With those rows evident."""
        best, low, high = (np.where(rows, value, own) for own in (self.best, self.low, self.high))
        return replace(self, best=best, low=low, high=high, evident=rows)

    def beside(self, other: "Labelled") -> Floats:
        """Its scores in a comparison. A judge's errors on two answers tend to cancel, so a label on
        only one of them counts only where the judge abstained."""
        return np.where(np.isnan(other.people) & ~np.isnan(self.judged), self.judged, self.scores)

    def minus(self, other: "Labelled") -> "Labelled":
        judged = self.judged - other.judged
        return replace(
            self,
            judged=np.where(np.isnan(judged), self.beside(other) - other.beside(self), judged),
            guess=self.guess - other.guess,
            best=self.best - other.best,
            low=self.low - other.high,
            high=self.high - other.low,
            read=self.read & other.read,
            random=self.random & other.random,
            picked=self.picked & other.picked,
        )


@dataclass(frozen=True)
class Correction:
    labelled: Labelled
    within: tuple[float, float] = (0, 1)
    outdated: Callable[[], Checked] | None = None
    """Of answers that are no longer given. It asks the judge, so it is called only if need be."""

    @cached_property
    def known(self) -> Bools:
        """Items that count for themselves, whatever the sample."""
        own = self.labelled
        return own.evident | (own.picked & ~np.isnan(own.people))

    @cached_property
    def sampled(self) -> Bools:
        """The random sample, with its gaps. None of the items, if there is none."""
        own = self.labelled
        settled = own.read | own.evident
        if settled.all():
            return settled & own.read.any()
        in_order = np.argsort(own.order)
        in_order = in_order[~(self.known & ~own.evident)[in_order]]
        reached = np.flatnonzero((own.paged & own.read)[in_order]).max(initial=-1) + 1
        sampled = np.zeros(len(settled), bool)
        for drawn in (in_order[:reached], in_order[own.random[in_order]]):
            sampled[usable_start(drawn, settled)] = True
        is_enough = sampled.any() and round(effective_labels(sampled, own.units)) >= FEWEST_LABELS
        return sampled & is_enough

    @property
    def has_sample(self) -> bool:
        return bool(self.sampled.any())

    @property
    def lacking(self) -> str:
        """What would take up its estimate's slack."""
        if self.has_sample:
            return "label the answers in the sample that have changed, or were marked unsure"
        return "label a random sample of these answers"

    @cached_property
    def estimate(self) -> Estimate | None:
        """Over every item, if there is a sample. If not, over those with a score, if any."""
        own = self.labelled
        if self.has_sample:
            rest = ~self.known
            found = corrected_mean(
                own.guess, own.best, self.sampled, self.known, own.units, self.within
            )
            if not (rows := self.sampled & rest).any():
                return found
            down, up = (own.best - own.low)[rows].mean(), (own.high - own.best)[rows].mean()
            return replace(found, slack=(down * rest.mean(), up * rest.mean()))
        if not (scored := ~np.isnan(own.scores)).any():
            return None
        # Picked labels may mend the judge's errors on one side, and leave those that offset them.
        # So the figure stays the judge's, as far as the labels leave that possible.
        as_judged = plain_mean(own.unmended[scored], own.units[scored], self.within)
        possible = np.clip(as_judged.mean, own.low[scored].mean(), own.high[scored].mean())
        mended = float(own.scores[scored].mean())
        found = replace(as_judged, mean=float(possible))
        return found.reaching(mended).reaching(self.suggested)

    @cached_property
    def suggested(self) -> float:
        """The sample's figure. With none, what it would be if the judge erred on the other answers
        as it did on those that people read, outdated ones too."""
        if self.has_sample and self.estimate:
            return self.estimate.mean
        checked = [self.checked, self.outdated()] if self.outdated else [self.checked]
        errors = self.errors_like(*np.concatenate(checked, axis=1))
        return float(np.nanmean(self.labelled.scores + errors))

    @property
    def checked(self) -> Checked:
        own = self.labelled
        return own.judged[~own.evident], own.people[~own.evident]

    def errors_like(self, checked: Floats, said: Floats) -> Floats:
        """For each item: what people may add to the judge's score, if they have not said."""
        own = self.labelled
        return np.where(own.low == own.high, 0, likely_errors(own.judged, checked, said))


def as_clears(
    comparison: Comparison, correction: Correction, estimate: Estimate, what: str, limit: float
) -> Clears:
    """The comparison with the base, as one of `what` with a `limit`."""
    margin, estimate = comparison.margin, estimate.as_units_vary()
    no_gain = ": clearly worse" if estimate.limits(0.025)[1] < limit else ": no clear gain"
    return Clears(
        name=comparison.name,
        requires=comparison.requires,
        estimate=estimate,
        limit=limit,
        on_these_items=margin == 0,
        is_a_gain=margin is None,
        said=comparison.said,
        met="" if margin is None else f": no fall of more than {margin:g}",
        unmet=no_gain if margin is None else f": a fall of more than {margin:g}",
        what=what,
        lacking=correction.lacking,
    )
