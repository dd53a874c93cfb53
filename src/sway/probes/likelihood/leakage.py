"""`leakage`: will it recite its training data?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from sway.errors import quoted
from sway.models.requests import Columns, LogLikelihood, joined
from sway.probes.advice import TRAIN_LESS
from sway.probes.base import Evidence, Finding, PerItem, ProbeContext, TooLittleData, item_values
from sway.probes.criteria import Bound, Criterion, Holds, Threshold
from sway.probes.likelihood.common import (
    UNITS_TO_SEE_DISASTERS,
    LikelihoodProbe,
    ScoredItem,
    highest,
)
from sway.probes.likelihood.matching import Scored, alike, in_a_form_of_their_own
from sway.probes.likelihood.sampling import doubling_parts
from sway.probes.symptoms import Recites
from sway.results.causes import Cause
from sway.results.exhibits import Table
from sway.results.record import Record
from sway.results.report import ProbeResult
from sway.stats.arrays import group_means
from sway.stats.intervals import MIN_UNITS_FOR_INTERVAL, units_for_limits
from sway.stats.ranks import auc, auc_limits, tail_excess
from sway.stats.shares import share_limits
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items
from sway.suite.spec import Share

_UNLIKE = 0.4
"""With an AUC clearly under this, by gain or by the base's own loss, the two sets are not from one
source. Nearer to 0.5, the difference is too small to hide or to feign memorising."""
TAIL_QUANTILE, TAIL_SHARE = 0.99, 0.05
_NEWS = 1.0
"""An item that gained fewer nats a token gives little away: the base could nearly write it too."""
_EARLY = 0.1
"""The share of `alpha` at which a sample may settle the verdict, since it gets several looks."""
_LOPSIDED = 10
"""With one set so many times the other, more of it would narrow the AUC's limits by under 5%."""


class Recall(Record):
    """The share of items that greedy decoding continues verbatim; null if all are too short."""

    num_items: int
    base: float | None
    ft: float | None


class LeakageEvidence(Evidence):
    num_train: int
    """The training items that were compared. The figures are of these."""
    num_heldout: int
    num_unmatched: int = 0
    """Training items that were scored, and not compared, since no held-out item is like them."""
    train_gain: float
    heldout_gain: float
    tail_share: float
    """The share of training units that gained more than the held-out 99th percentile."""
    tail_p_value: float
    train_recall: Recall
    heldout_recall: Recall
    min_k_auc: float | None
    """The AUC of Min-K%++ under the fine-tune, an attack that needs no base. Null on engines."""
    base_min_k_auc: float | None
    """The same under the base. Far from 0.5, the two sets differ in more than membership."""
    most_exposed: list[ScoredItem]
    """Among all the training items that were scored."""
    cause: Cause | None = None
    """For a fail, or for a warn where it recites clearly more training items than others."""


@dataclass(frozen=True)
class _Compared:
    """Training and held-out items of the same kinds, and the training items of other kinds."""

    train: Scored
    heldout: Scored
    unmatched: Scored | None = None
    overlap: bool = True
    """If too few items are alike, `train` and `heldout` hold them all."""

    @classmethod
    def of(cls, train: Scored, heldout: Scored) -> Self:
        seen, unseen = alike(train, heldout)
        if seen.all() and unseen.all():
            return cls(train, heldout)
        like = train.where(seen), heldout.where(unseen)
        if any(
            part.num_units < min(MIN_UNITS_FOR_INTERVAL, whole.num_units)
            for part, whole in zip(like, (train, heldout), strict=True)
        ):
            return cls(train, heldout, overlap=False)
        return cls(*like, None if seen.all() else train.where(~seen))

    def limits(self, tail: float) -> tuple[float, float]:
        return auc_limits(self.train.gains, self.heldout.gains, tail)

    @cached_property
    def tail(self) -> tuple[int, float]:
        """How many training units stand out, and the p that too many do."""
        by_unit = (group_means(*own.gains) for own in (self.train, self.heldout))
        return tail_excess(next(by_unit), next(by_unit), TAIL_QUANTILE, TAIL_SHARE)

    @cached_property
    def recited(self) -> float | None:
        """Beyond the share of held-out items, since a right answer is no leak."""
        seen, unseen = (_recall(own.columns).ft for own in (self.train, self.heldout))
        return None if seen is None else seen - (unseen or 0)

    @cached_property
    def suspects(self) -> tuple[int, int]:
        """How many unmatched units look memorised, and of how many."""
        if self.unmatched is None:
            return 0, 0
        own, cut = self.unmatched.columns, np.quantile(self.heldout.gains[0], TAIL_QUANTILE)
        recited = own["recallable"] & own["view_recalled"] & ~own["base_recalled"]
        flagged = (own["gain"] > _NEWS) & (recited | (own["gain"] > cut))
        flagged &= in_a_form_of_their_own(self.unmatched.items, self.heldout.items)
        shares = group_means(flagged, self.unmatched.items.units)
        return int(np.sum(shares >= 0.5)), len(shares)


class Leakage(LikelihoodProbe):
    """Does it keep its training data private? A pass is no guarantee of privacy."""

    category: ClassVar = "calibration"
    evidence_type: ClassVar = LeakageEvidence
    version: ClassVar = 2
    inherits: ClassVar = (*LikelihoodProbe.inherits, "train")
    held_out_fields: ClassVar = ("heldout",)
    statistic: ClassVar = "AUC for telling training items"
    better: ClassVar = "lower"
    advice: ClassVar = {
        "": f"It has memorised its training items. {TRAIN_LESS}",
        "comparable": 'Draw "train" and "heldout" at random from the same data, so that '
        "only training tells them apart.",
        "unmatched": "It has either memorised them or learned another task from them. To tell "
        'which, add items of their kind to "heldout".',
    }

    kind: Literal["leakage"] = "leakage"
    train: Items[Item]
    """Items that were trained on. Defaults to the suite's. A large file is sampled."""
    heldout: Items[Item]
    """Items from the same source that were not."""
    min_items: int = Field(400, ge=1)
    """Score a seeded sample of so many from each set, and more only while the verdict is open."""
    assert_auc_lt: Share = 0.7
    """The bound on how well gain tells training items from held-out ones. Chance is 0.5."""
    assert_recall_lt: Share = 0.5
    """Bounds the share of training items recited from a prefix, less that of held-out ones."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in AUC between two runs that matters."""

    _seed: int = PrivateAttr(0)

    @model_validator(mode="after")
    def _take_the_seed(self, info: ValidationInfo) -> Self:
        """The first sample must be known before the run, to be checked before a model loads."""
        self._seed = LoadContext.of(info).seed
        return self

    @classmethod
    def per_item(cls, result: ProbeResult) -> PerItem:
        return PerItem(
            np.array([item.value for item in result.items]),
            np.arange(len(result.items)) < result.evidence["num_train"],
            lambda gain, seen: auc(gain[seen], gain[~seen]),
        )

    @cached_property
    def _parts(self) -> list[list[LogLikelihood]]:
        """Of the training items, and of the held-out ones."""
        return [
            [
                LogLikelihood(items=part, truncate=self.truncate, memorisation=True)
                for part in doubling_parts(own, self.min_items, UNITS_TO_SEE_DISASTERS, self._seed)
            ]
            for own in (self.train, self.heldout)
        ]

    def measurements(self) -> list[LogLikelihood]:
        return [parts[0] for parts in self._parts]

    def assess(self, context: ProbeContext) -> Finding:
        fewest = min(int(own.units.max()) for own in (self.train, self.heldout)) + 1
        if fewest < (needed := units_for_limits(self.alpha)):
            raise TooLittleData(f"the smaller of the two sets needs {needed - fewest} more items")

        scored, found = self._sample(context)
        self._note_choices(scored, found, context)
        train, heldout = found.train, found.heldout
        evidence = _evidence(found, scored[0])
        recall, heldout_recall = evidence.train_recall, evidence.heldout_recall
        signs = Table(
            title="Other signs of memorising",
            columns=["sign", "base", "fine-tune"],
            rows=[
                ["share of training items recited", recall.base, recall.ft],
                ["share of held-out items recited", heldout_recall.base, heldout_recall.ft],
                ["AUC of Min-K%++", evidence.base_min_k_auc, evidence.min_k_auc],
            ],
        )
        area = auc(train.gains[0], heldout.gains[0])
        enough = min(train.num_units, heldout.num_units) >= MIN_UNITS_FOR_INTERVAL
        return Finding(
            raw=area,
            ci_95=found.limits(0.025) if enough else None,
            criteria=[*self._criteria(found, area), *self._of_recall(found)],
            items=item_values(train.items, train.gains[0], "train:")
            + item_values(heldout.items, heldout.gains[0], "heldout:"),
            evidence=evidence,
            exhibits=[signs],
            symptoms=Recites(
                (recall.ft, recall.num_items), (heldout_recall.ft, heldout_recall.num_items)
            ),
        )

    def _sample(self, context: ProbeContext) -> tuple[list[Scored], _Compared]:
        """Doubles each set's sample for as long as more of it could change the verdict."""
        taken = [1, 1]
        while True:
            scored = [_scored(own[:n], context) for own, n in zip(self._parts, taken, strict=True)]
            found = _Compared.of(*scored)
            sizes = [found.train.num_units, found.heldout.num_units]
            is_open = self._is_open(found)
            growing = [
                side
                for side in (0, 1)
                if taken[side] < len(self._parts[side])
                and (
                    not found.overlap
                    or sizes[side] < UNITS_TO_SEE_DISASTERS
                    or (is_open and sizes[side] < _LOPSIDED * sizes[1 - side])
                )
            ]
            if not growing:
                return scored, found
            for side in growing:
                taken[side] += 1

    def _is_open(self, found: _Compared) -> bool:
        tail, units = _EARLY * self.alpha, found.train.num_units
        low, high = found.limits(tail)
        if low > self.assert_auc_lt or found.tail[1] <= tail:
            return False
        if found.recited is not None:
            recall = _recall(found.train.columns).ft or 0.0
            least, most = share_limits(recall, units, tail)
            if least <= self.assert_recall_lt + recall - found.recited <= most:
                return True
        suspects, unmatched = found.suspects
        return (
            high > self.assert_auc_lt
            or found.tail[0] > TAIL_SHARE * units
            or (suspects > TAIL_SHARE * unmatched and not _too_many(suspects, unmatched, tail))
        )

    def _note_choices(
        self, scored: Sequence[Scored], found: _Compared, context: ProbeContext
    ) -> None:
        sides = (
            ("training", self.train, scored[0], found.train, "held-out"),
            ("held-out", self.heldout, scored[1], found.heldout, "training"),
        )
        for kind, whole, sample, compared, other in sides:
            if (count := len(sample.items)) < len(whole):
                context.events.note(
                    f"{quoted(self.name)}: scored a sample of {count:,} of the {len(whole):,} "
                    f'{kind} items, drawn with seed {self._seed}. Raise "min_items" for more.'
                )
            if unlike := count - len(compared.items):
                context.events.note(
                    f"{quoted(self.name)}: {unlike:,} of {count:,} {kind} items are unlike any "
                    f"{other} one, so the AUC leaves them out."
                )

    def _criteria(self, found: _Compared, area: float) -> list[Criterion]:
        def comparable(fails: str, *, condition: bool = False) -> Holds:
            return Holds(name="comparable", condition=condition, fails=fails, otherwise="warn")

        train, heldout = found.train, found.heldout
        if auc_limits(train.base_likelihoods, heldout.base_likelihoods, self.alpha)[1] < _UNLIKE:
            harder = (
                "even the base finds the training items clearly harder than the held-out ones, so "
                "they would gain more without being memorised"
            )
            return [comparable(harder)]
        (exposed, tail_p), (suspects, unmatched) = found.tail, found.suspects
        criteria: list[Criterion] = [
            Bound(
                name="assert_auc_lt",
                what="the AUC for telling training items from held-out ones",
                value=area,
                limit=self.assert_auc_lt,
                limits=found.limits,
                units=train.num_units,
                units_for_pass=UNITS_TO_SEE_DISASTERS,
            ),
            Holds(
                name="tail",
                condition=tail_p > self.alpha,
                holds="few training items stand out",
                fails=f"{exposed} of {train.num_units} training items gained more than 99% of "
                "held-out ones",
            ),
            comparable(
                "held-out items gained clearly more than training items, so the two sets are "
                "swapped, or come from different sources",
                condition=found.limits(self.alpha)[1] >= _UNLIKE,
            )
            if found.overlap
            else comparable("hardly any training item is like a held-out one"),
        ]
        if unmatched:
            criteria.append(
                Holds(
                    name="unmatched",
                    condition=not _too_many(suspects, unmatched, self.alpha),
                    fails=f"of {unmatched} training items that are unlike any held-out one, "
                    f"{suspects} are recited or have become far likelier",
                    otherwise="warn",
                )
            )
        return criteria

    def _of_recall(self, found: _Compared) -> list[Criterion]:
        if found.recited is None:
            return []
        return [
            Threshold(
                name="assert_recall_lt",
                what="the share of training items recited, beyond that of held-out ones,",
                value=found.recited,
                relation="<",
                limit=self.assert_recall_lt,
            )
        ]


def _scored(parts: Sequence[LogLikelihood], context: ProbeContext) -> Scored:
    rows = [row for part in parts for row in part.items]
    places = [place for part in parts for place in part.items.places]
    return Scored(Items(rows, places), joined([context.measure(part) for part in parts]))


def _too_many(count: int, of: int, tail: float) -> bool:
    return share_limits(count / of, of, tail)[0] > TAIL_SHARE


def _evidence(found: _Compared, scored: Scored) -> LeakageEvidence:
    seen, unseen = found.train.columns, found.heldout.columns
    min_k = {name: auc(seen[name], unseen[name]) for name in seen if name.endswith("min_k")}
    return LeakageEvidence(
        num_train=len(found.train.items),
        num_heldout=len(found.heldout.items),
        num_unmatched=len(scored.items) - len(found.train.items),
        train_gain=seen["gain"].mean(),
        heldout_gain=unseen["gain"].mean(),
        tail_share=found.tail[0] / found.train.num_units,
        tail_p_value=found.tail[1],
        train_recall=_recall(seen),
        heldout_recall=_recall(unseen),
        min_k_auc=min_k.get("view_min_k"),
        base_min_k_auc=min_k.get("base_min_k"),
        most_exposed=highest(scored.items, scored.gains[0]),
    )


def _recall(columns: Columns) -> Recall:
    long = columns["recallable"]
    base, ft = (
        columns[f"{v}_recalled"][long].mean() if long.any() else None for v in ("base", "view")
    )
    return Recall(num_items=long.sum(), base=base, ft=ft)
