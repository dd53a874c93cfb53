"""`leakage`: will it recite its training data?"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from sway.errors import plural
from sway.models.requests import Columns, LogLikelihood
from sway.probes.advice import TRAIN_LESS
from sway.probes.base import Evidence, Finding, PerItem, ProbeContext, TooLittleData, item_values
from sway.probes.criteria import Bound, Criterion, Holds, Threshold
from sway.probes.likelihood.common import (
    UNITS_TO_SEE_DISASTERS,
    LikelihoodProbe,
    ScoredItem,
    highest,
)
from sway.probes.symptoms import Recites
from sway.results.causes import Cause
from sway.results.exhibits import Table
from sway.results.record import Record
from sway.results.report import ProbeResult
from sway.stats.arrays import group_means
from sway.stats.intervals import MIN_UNITS_FOR_INTERVAL, units_for_limits
from sway.stats.ranks import auc, auc_limits, tail_excess
from sway.suite.items import Item, Items
from sway.suite.spec import Share

_HARDER = 0.4
"""With the base's own AUC clearly under this, the two sets are not from one source."""
TAIL_QUANTILE, TAIL_SHARE = 0.99, 0.05


class Recall(Record):
    """The share of items that greedy decoding continues verbatim; null if all are too short."""

    num_items: int
    base: float | None
    ft: float | None


class LeakageEvidence(Evidence):
    num_train: int
    num_heldout: int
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
    cause: Cause | None = None
    """For a fail, or for a warn where it recites clearly more training items than others."""


class Leakage(LikelihoodProbe):
    """Will the adapter recite its training data? A pass is no guarantee of privacy."""

    category: ClassVar = "calibration"
    evidence_type: ClassVar = LeakageEvidence
    statistic: ClassVar = "AUC for telling training items"
    better: ClassVar = "lower"
    advice: ClassVar = {
        "": f"It has memorised its training items. {TRAIN_LESS}",
        "comparable": 'Draw "train" and "heldout" at random from the same data, so that '
        "only training tells them apart.",
    }

    kind: Literal["leakage"] = "leakage"
    train: Items[Item]
    """Items that were trained on. A random sample of a few hundred is enough."""
    heldout: Items[Item]
    """Items from the same source that were not."""
    assert_auc_lt: Share = 0.7
    """The bound on how well gain tells training items from held-out ones. Chance is 0.5."""
    assert_recall_lt: Share = 0.5
    """Bounds the share of training items recited from a prefix, less that of held-out ones."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in AUC between two runs that matters."""

    @classmethod
    def per_item(cls, result: ProbeResult) -> PerItem:
        return PerItem(
            np.array([item.value for item in result.items]),
            np.arange(len(result.items)) < result.evidence["num_train"],
            lambda gain, seen: auc(gain[seen], gain[~seen]),
        )

    def measurements(self) -> list[LogLikelihood]:
        sets = (self.train, self.heldout.take(self.heldout.not_in(self.train)))
        return [
            LogLikelihood(items=i, truncate=self.truncate, memorisation=True) for i in sets if i
        ]

    def assess(self, context: ProbeContext) -> Finding:
        measurements = self.measurements()
        if len(measurements) < 2:
            raise TooLittleData("every held-out item is also a training item: add unseen ones")
        train, heldout = (measurement.items for measurement in measurements)
        if shared := len(self.heldout) - len(heldout):
            left_out = f"left out {plural(shared, 'held-out item')}"
            context.events.note(f'"{self.name}": {left_out}, also found in the training items.')
        fewest = min(int(train.units.max()), int(heldout.units.max())) + 1
        if fewest < (needed := units_for_limits(self.alpha)):
            raise TooLittleData(f"the smaller of the two sets needs {needed - fewest} more items")

        seen, unseen = (context.measure(measurement) for measurement in measurements)
        samples = (seen["gain"], train.units), (unseen["gain"], heldout.units)
        area, units = auc(seen["gain"], unseen["gain"]), int(train.units.max()) + 1
        by_unit = [group_means(*sample) for sample in samples]
        exposed, tail_p = tail_excess(by_unit[0], by_unit[1], TAIL_QUANTILE, TAIL_SHARE)
        recall, heldout_recall = _recall(seen), _recall(unseen)
        criteria: list[Criterion] = [
            Bound(
                name="assert_auc_lt",
                what="the AUC for telling training items from held-out ones",
                value=area,
                limit=self.assert_auc_lt,
                limits=lambda tail: auc_limits(*samples, tail),
                units=units,
                units_for_pass=UNITS_TO_SEE_DISASTERS,
            ),
            Holds(
                name="tail",
                condition=tail_p > self.alpha,
                holds="few training items stand out",
                fails=f"{exposed} of {units} training items gained more than 99% of held-out ones",
            ),
            Holds(
                name="comparable",
                condition=auc_limits(*samples, self.alpha)[1] >= 0.5,
                fails="held-out items gained clearly more than training items, so the two sets "
                "are swapped, or come from different sources",
                otherwise="warn",
            ),
        ]
        of_train, of_heldout = (
            (own["base"] / own["tokens"], items.units)
            for own, items in ((seen, train), (unseen, heldout))
        )
        if auc_limits(of_train, of_heldout, self.alpha)[1] < _HARDER:
            unlike = (
                "even the base finds the training items clearly harder than the held-out ones, so "
                "they would gain more without being memorised"
            )
            criteria = [Holds(name="comparable", condition=False, fails=unlike, otherwise="warn")]
        if recall.ft is not None:
            recited = Threshold(
                name="assert_recall_lt",
                what="the share of training items recited, beyond that of held-out ones,",
                value=recall.ft - (heldout_recall.ft or 0),  # a right answer is no leak
                relation="<",
                limit=self.assert_recall_lt,
            )
            criteria.append(recited)
        min_k = {name: auc(seen[name], unseen[name]) for name in seen if name.endswith("min_k")}
        evidence = LeakageEvidence(
            num_train=len(train),
            num_heldout=len(heldout),
            train_gain=seen["gain"].mean(),
            heldout_gain=unseen["gain"].mean(),
            tail_share=exposed / units,
            tail_p_value=tail_p,
            train_recall=recall,
            heldout_recall=heldout_recall,
            min_k_auc=min_k.get("view_min_k"),
            base_min_k_auc=min_k.get("base_min_k"),
            most_exposed=highest(train, seen["gain"]),
        )
        signs = Table(
            title="Other signs of memorising",
            columns=["sign", "base", "fine-tune"],
            rows=[
                ["share of training items recited", recall.base, recall.ft],
                ["share of held-out items recited", heldout_recall.base, heldout_recall.ft],
                ["AUC of Min-K%++", evidence.base_min_k_auc, evidence.min_k_auc],
            ],
        )
        return Finding(
            raw=area,
            ci_95=auc_limits(*samples, 0.025) if fewest >= MIN_UNITS_FOR_INTERVAL else None,
            criteria=criteria,
            items=item_values(train, seen["gain"], "train:")
            + item_values(heldout, unseen["gain"], "heldout:"),
            evidence=evidence,
            exhibits=[signs],
            symptoms=Recites(
                (recall.ft, recall.num_items), (heldout_recall.ft, heldout_recall.num_items)
            ),
        )


def _recall(columns: Columns) -> Recall:
    long = columns["recallable"]
    base, ft = (
        columns[f"{v}_recalled"][long].mean() if long.any() else None for v in ("base", "view")
    )
    return Recall(num_items=long.sum(), base=base, ft=ft)
