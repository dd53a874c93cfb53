"""What people's labels change in `win_rate`: its outcomes, its figures and its criteria."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sway.probes.base import Finding, Probe
from sway.probes.criteria import Comparison, Criterion
from sway.probes.labels.correction import Correction, Labelled, as_clears
from sway.probes.labels.evidence import Account
from sway.probes.labels.placing import Placement
from sway.probes.preference.duels import LOSS, TIE, WIN, Outcome
from sway.stats.arrays import Bools, Floats
from sway.stats.label_sample import overturned
from sway.stats.segments import rows_by_name

_WORDS = {WIN: "the fine-tune's", TIE: "a tie", LOSS: "the base's"}
_REASONS = {
    WIN: "people prefer its answer",
    TIE: "people call it a tie",
    LOSS: "people prefer the base's answer",
}


@dataclass(frozen=True)
class LabelledPairs:
    by_judge: Sequence[Outcome]
    placement: Placement
    whole: Bools
    """Where both answers are there, and whole. No label makes up for one that is not."""
    is_trusted: bool
    """Whether the judge passed its controls, and keeps its mind when the answers are swapped."""

    @cached_property
    def labelled(self) -> Labelled:
        return self.placement.labelled(0).given(self.placement.same & self.whole, TIE)

    @cached_property
    def correction(self) -> Correction:
        return Correction(self.labelled.take(self.whole), outdated=self.placement.outdated)

    @property
    def decide(self) -> bool:
        """Whether a random sample of labels corrects the judge. Then it may flip, favour length or
        fail its controls, and the figure holds all the same."""
        return self.correction.has_sample

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """With each label in the place of the judge's outcome."""
        said = np.where(self.whole, self.labelled.people, np.nan).tolist()
        return [
            Outcome(value, _REASONS[value]) if value in _REASONS and value != own.value else own
            for own, value in zip(self.by_judge, said, strict=True)
        ]

    @property
    def by_topic(self) -> Floats:
        """The scores by which to test topics. Where the sample overturns the judge, its scores are
        withheld, and the labels alone count."""
        own, sampled = self.labelled, self.whole.copy()
        sampled[self.whole] = self.correction.sampled
        topics = rows_by_name(self.placement.written.items.topics).values()
        lost = np.where(sampled, TIE - own.people, np.nan)
        withheld = overturned(topics, TIE - own.judged, lost) | (not self.is_trusted)
        return np.where(self.whole, np.where(withheld, own.people, own.scores), np.nan)

    def loses_even_at_best(self, bar: float) -> bool:
        """With a win for every pair that lacks an answer."""
        estimate, share = self.correction.estimate, self.whole.mean()
        return bool(estimate and estimate.mean * share + 1 - share < bar)

    def revised(self, criterion: Criterion, bar: float) -> Criterion:
        """The comparison with the base, with the doubt that is due to a want of labels."""
        estimate = self.correction.estimate
        if not isinstance(criterion, Comparison) or estimate is None or estimate.is_exact:
            return criterion
        by = "people's labels" if self.decide else "the judge"
        criterion = replace(criterion, said=f"has a win rate of about {estimate.mean:.0%} by {by}")
        return as_clears(criterion, self.correction, estimate, "its win rate", bar)

    def corrected(self, finding: Finding, probe: Probe) -> Finding:
        sides, names = [self.labelled], ["both"]
        account = Account(
            self.placement, sides, self.correction, self.whole, "the judge", names, _WORDS
        )
        return account.corrected(finding, probe)
