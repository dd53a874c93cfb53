"""The ways in which a statistic can be judged. Probes state them; the runner applies them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sway.models.requests import Columns, Request
from sway.stats.arrays import Floats, Ints
from sway.stats.paired import PairedDifference
from sway.stats.ppi import Estimate
from sway.stats.scales import Scale

SEGMENT_CHECKS = ("topics", "target_topics", "labels", "turns", "missed_topics", "repeated_claim")
"""The checks that find a fault in a part of the items, and say nothing of the whole."""


@dataclass(frozen=True, kw_only=True)
class Criterion:
    name: str
    """Names the check in the report. For a threshold, the field that sets it."""
    requires: tuple[str, ...] = ()
    """Earlier criteria, by name. If one of them did not pass, this one is left out."""


@dataclass(frozen=True, kw_only=True)
class BeatsNullAdapters(Criterion):
    """The statistic lies above that of the same adapter with its signs scrambled."""

    name: str = "null_adapters"
    claim: str
    """Reads on with "more than noise of the same size"."""
    measurement: Request
    statistic: Callable[[Columns, Ints], float]
    """From one view's results on some of the items, and the indices of those items."""
    per_item: Floats
    """The real adapter's effect on every item, to tell whether a subset stands for them all."""
    observed: Callable[[Ints], float] | None = None
    """The fine-tune's statistic on some items, if that is known without `measurement`."""
    scale: Scale | Callable[[int], Scale]
    """The scale, or a function of how many units the null runs on."""
    min_ratio: float | None = None
    strata: Ints | None = None
    """A label for each item. The null then runs on at least eight items of each."""
    statistic_name: str | None = None
    """What `statistic` is, if it is not the probe's `raw`."""
    rows_per_item: int = 1
    """How many of the measurement's items stand for one of the user's."""
    min_items: int = 0
    """The null runs on at least this many, where fewer could not show the effect."""
    max_items: int | None = None
    """And on about so many at most, where each is dear."""
    balanced: bool = False
    """Whether those added to reach `min_items` are chosen to give the statistic a typical value."""
    otherwise: Literal["fail", "warn"] = "fail"
    warns_if_near: bool = False
    """Whether a result that lies above the null, but not clearly, is only a warn."""
    or_else: "BeatsNullAdapters | None" = None
    """A second way to pass, tried if this fails. It gets a fifth of `alpha`, and this the rest."""


@dataclass(frozen=True, kw_only=True)
class BeatsCostlyNull(Criterion):
    """The statistic lies above a null that takes real work to draw, such as a refit."""

    claim: str
    against: str
    """The message reads "<claim> more than <against>"."""
    method: str
    observed: float
    draw: Callable[[np.random.Generator], float]
    scale: Scale
    min_ratio: float | None = None


@dataclass(frozen=True, kw_only=True)
class BeatsShuffles(Criterion):
    """The statistic lies above what shuffled labels give."""

    name: str = "label_shuffle"
    claim: str
    """The message reads "<claim> more than <against>"."""
    observed: float
    draws: Callable[[np.random.Generator, int], Floats]
    """At least as many draws as asked for."""
    smallest_p: float = 0.0
    """The least p that these labels allow. Above `alpha`, the verdict is `skip`."""
    more_data: str = ""
    """What would then be needed."""
    against: str = "with shuffled labels"
    method: str = "label_shuffle"
    warns_if_near: bool = False
    """Whether a result that lies above the shuffles, but not clearly, is only a warn."""


@dataclass(frozen=True, kw_only=True)
class Significant(Criterion):
    """A test with its own p-value, such as an exact one."""

    p: float
    holds: str
    fails: str
    otherwise: Literal["fail", "warn"] = "fail"
    warns_if_near: bool = False
    """Whether items that lean that way, but are too few to tell, are only a warn."""
    smallest_p: float = 0.0
    more_data: str = ""
    items_to_settle: int | None = None
    """If it warns for lack of items: about how many in all would do."""


@dataclass(frozen=True, kw_only=True)
class Comparison(Criterion):
    """Better than a baseline on the same items; or, with a `margin`, no worse than it by that."""

    name: str = "base"
    difference: PairedDifference
    said: str = ""
    """Both sides' figures, as in "gets 80 of 100 answers right, where the base gets 50"."""
    margin: float | None = None
    what: str = "the fall in accuracy from the base's"
    """What `margin` bounds."""
    margin_if_chance: float | None = None
    """With this, it need only be not clearly worse. A fall over `margin` then fails if it is
    significant; one that could be chance passes up to this, and warns beyond."""


@dataclass(frozen=True, kw_only=True)
class NoTopicWorse(Criterion):
    """No topic is clearly worse than before by more than `margin`, allowing for how many there
    are. It is left out if the items have fewer than two topics."""

    name: str = "topics"
    topics: Sequence[str | None]
    units: Ints
    after: Floats
    """Each item's value. NaN, here or in `before`, leaves an item out."""
    before: Floats | None = None
    """None if `after` is already the change."""
    margin: float
    better: Literal["higher", "lower"] = "higher"
    what: str = ""
    """Follows the figures, as "answers that stop" follows "fell from 40 of 40 to 10 of 40"."""
    noun: str = "topic"
    """What each of `topics` is called, if the items are divided in another way."""

    @cached_property
    def fall(self) -> Floats:
        change = self.after if self.before is None else self.after - self.before
        return -change if self.better == "higher" else change


@dataclass(frozen=True, kw_only=True)
class NoLabelMissed(Criterion):
    """No label is almost never right, and clearly far behind the others, allowing for how many
    there are. It is left out unless one is."""

    name: str = "labels"
    labels: Sequence[str | None]
    """Each item's right answer, if that can be named."""
    answers: Sequence[str | None]
    right: Floats
    """1 or 0 for each item. NaN leaves it out."""
    units: Ints
    base: Floats | None = None
    """`right` for the base, if only a label that the base mostly gets right is to count."""


@dataclass(frozen=True, kw_only=True)
class NoTopicMissed(Criterion):
    """No topic is almost never right, and clearly behind the others, whatever the base did there.
    It is left out unless one is."""

    name: str = "missed_topics"
    topics: Sequence[str | None]
    right: Floats
    """1 or 0 for each item. NaN leaves it out."""
    units: Ints


@dataclass(frozen=True, kw_only=True)
class Differs(Criterion):
    """Two runs differ on the same items, either way. It is judged as one of a family."""

    before: NDArray[Any]
    after: NDArray[Any]
    units: Ints
    statistic: Callable[[NDArray[Any]], float] | None = None
    """None for a mean."""
    inflation: float = 1.0
    """How many times the statistic's variance may exceed that of independent units."""


@dataclass(frozen=True, kw_only=True)
class Bias:
    """Something that may have pushed an estimate. Where that could decide, it is a warn."""

    name: str
    """Of that warning's check."""
    push: float
    """The most by which it has raised the estimate, or if negative, lowered it."""
    trusted: bool
    """Whether `push` can be relied on. If not, nothing is decided."""
    said: str


@dataclass(frozen=True, kw_only=True)
class Near(Criterion):
    """Within `margin` of `target`: pass if both limits are, fail if both lie out on one side."""

    what: str
    value: float
    target: float
    margin: float
    limits: Callable[[float], tuple[float, float]]
    """One-sided lower and upper confidence limits, from the chance that each is wrong."""
    units: int
    bias: Bias | None = None
    or_else: "Near | None" = None
    """Another estimate of the same thing, which passes in its place if it can."""


@dataclass(frozen=True, kw_only=True)
class NotClearlyOver(Criterion):
    """A share of faults that passes up to `limit`. Over it, it fails if that is clear, or warns."""

    faults: Floats
    """1 or 0 for each item. There may be none."""
    units: Ints
    limit: float
    forgiven: int = 0
    """So many faults pass, however few the items."""
    holds: str
    fails: str


@dataclass(frozen=True, kw_only=True)
class Threshold(Criterion):
    what: str
    value: float
    relation: Literal[">=", "<=", "<"] = ">="
    limit: float
    fallback: bool = False
    """Applies only when null adapters are not drawn."""


@dataclass(frozen=True, kw_only=True)
class Bound(Criterion):
    """No worse than `limit`: pass if the upper limit is within it, fail if the lower is over."""

    what: str
    value: float
    limit: float
    limits: Callable[[float], tuple[float, float]]
    """One-sided lower and upper confidence limits, from the chance that each is wrong."""
    units: int
    units_for_pass: int = 0
    """With fewer units, rare disasters go unseen, and a pass becomes a warn."""
    if_better: str = ""
    """What to say in the place of a `value` under 0, where that is a gain."""


@dataclass(frozen=True, kw_only=True)
class Clears(Criterion):
    """An estimate from people's labels is at least `limit`: pass if its lower limit is, fail if
    its upper is not, and else warn, with the labels that would settle it."""

    estimate: Estimate
    limit: float
    on_these_items: bool = False
    """Whether the claim is about these items alone, as a `Threshold`'s is."""
    is_a_gain: bool = False
    """If so, it also fails where no more labels could be hoped to show it."""
    said: str
    met: str = ""
    """Follows `said` in a pass, as `unmet` does in a fail."""
    unmet: str = ""
    what: str
    """Reads on with "could be 0.4 to 0.6"."""
    lacking: str
    """What to do if it is the estimate's slack that leaves it open."""


@dataclass(frozen=True, kw_only=True)
class Holds(Criterion):
    """A plain condition."""

    condition: bool
    holds: str = ""
    fails: str
    otherwise: Literal["fail", "warn", "skip"] = "fail"
    only_warns_if: Criterion | None = None
    """If this passes, an unmet condition is only a warn."""
    items_to_settle: int | None = None
    """If it warns for lack of items: about how many in all would do."""
