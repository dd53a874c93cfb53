"""`task_accuracy` on pairs, for a sentence encoder: does each anchor find its own positive?"""

from collections import Counter, defaultdict
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import ConfigDict

from sway.models.requests import Columns, Embeddings
from sway.models.views import BASE, FT
from sway.probes.accuracy.examples import examples, predictions_file
from sway.probes.accuracy.fields import Accuracy, AccuracyFields, beats_nulls
from sway.probes.accuracy.rows import Pair
from sway.probes.base import CalibratedEvidence, Finding, ProbeContext, TooLittleData, item_values
from sway.probes.criteria import Criterion
from sway.results.record import Record
from sway.stats.arrays import Ints, codes
from sway.stats.shares import limits_of_share
from sway.suite.items import Item, Items

_CHUNK = 512
_NULL_PAIRS = 256
"""Among fewer positives, any encoder finds the right one."""


class Recall(Record):
    at_1: float
    at_5: float
    at_10: float
    mrr: float
    """The mean of 1 over the right positive's rank."""


class RetrievalEvidence(CalibratedEvidence):
    num_items: int
    num_positives: int
    """How many distinct ones each anchor chooses among."""
    similarity: str
    recall: Recall
    base_recall: Recall


class _Found(NamedTuple):
    ranks: Ints
    """From 1. A tie counts against, and the anchor's other positives do not."""
    nearest: Ints
    """The row whose positive was found."""

    @property
    def recall(self) -> Recall:
        at = {f"at_{k}": np.mean(self.ranks <= k) for k in (1, 5, 10)}
        return Recall(**at, mrr=np.mean(1 / self.ranks))


class RetrievalAccuracy(AccuracyFields):
    """For items with an `anchor` and a `positive`: does a sentence encoder find each anchor's own
    positive, among those of all items?"""

    model_config = ConfigDict(title="pairs of texts")

    evidence_type: ClassVar = RetrievalEvidence
    statistic: ClassVar = "recall at 1 among the positives"

    target: Items[Pair]
    """Pairs like the training data, which were not trained on."""

    @cached_property
    def request(self) -> Embeddings:
        rows = [
            Item.model_construct(
                text=row.anchor, text_pair=row.positive, topic=row.topic, group=row.group
            )
            for row in self.target
        ]
        return Embeddings(items=Items(rows, self.target.places))

    @cached_property
    def units(self) -> Ints:
        anchors = [Item.model_construct(text=row.anchor, group=row.group) for row in self.target]
        return Items(anchors, self.target.places).units

    def measurements(self) -> tuple[Embeddings]:
        return (self.request,)

    def assess(self, context: ProbeContext) -> Finding:
        rows, positives = self.target, [row.positive for row in self.target]
        if (count := len(set(positives))) < 2:
            raise TooLittleData("every anchor has the same positive: add pairs with others")
        measured = context.measure_views(self.request, [FT, BASE])
        ft, base = (self._search(columns, np.arange(len(rows))) for columns in measured)
        right, before = ft.ranks == 1, base.ranks == 1
        gain = right * 1.0 - before
        comparison = self.more_right(right * 1.0, before * 1.0, self.units, "anchors")
        topics = self.no_topic_worse(rows, self.units, right * 1.0, before * 1.0)
        criteria: list[Criterion] = [comparison]
        if comparison.margin is None:
            criteria.append(
                beats_nulls(
                    "finds",
                    self.request,
                    lambda columns, some: np.mean(self._search(columns, some).ranks == 1),
                    gain,
                    gained=20,
                    at_least=_NULL_PAIRS,
                )
            )
        commonest, times = Counter(positives).most_common(1)[0]
        constant = commonest, times / len(rows)
        accuracy = Accuracy(right.mean(), 1 - right.mean(), before.mean(), constant)
        found, found_before = ([positives[row] for row in own.nearest] for own in (ft, base))
        return Finding(
            raw=right.mean(),
            ci_95=limits_of_share(right, self.units, 0.025),
            criteria=[*criteria, *self.good_enough(accuracy, comparison, "recall"), topics],
            remark=f"each anchor chooses among {count:,} positives",
            evidence=RetrievalEvidence(
                num_items=len(rows),
                num_positives=count,
                similarity=measured[0]["similarity"][0],
                recall=ft.recall,
                base_recall=base.recall,
            ),
            items=item_values(rows, right.astype(float)),
            exhibits=[examples(rows, positives, found, right, (found_before, before))],
            artifacts=predictions_file(
                rows, positive=positives, found=found, rank=ft.ranks.tolist()
            ),
        )

    def _search(self, columns: Columns, rows: Ints) -> _Found:
        """Among the positives of these rows."""
        from sklearn.metrics.pairwise import pairwise_distances

        pairs = [self.target[row] for row in rows.tolist()]
        wanted = codes(pair.positive for pair in pairs)
        first = np.unique(wanted, return_index=True)[1]
        place = {pairs[row].positive: index for index, row in enumerate(first)}
        fitting = defaultdict(list)
        for pair in pairs:
            fitting[pair.anchor].append(place[pair.positive])
        anchors, candidates = (
            columns["vectors"].astype(float),
            columns["pair_vectors"][first].astype(float),
        )
        ranks, nearest, measure = (
            np.empty_like(wanted),
            np.empty_like(wanted),
            columns["similarity"][0],
        )
        for start in range(0, len(pairs), _CHUNK):
            some = anchors[start : start + _CHUNK]
            apart = (
                -some @ candidates.T
                if measure == "dot"
                else pairwise_distances(some, candidates, metric=measure)
            )
            for row, distances in enumerate(apart, start):
                own, anchor = distances[wanted[row]], pairs[row].anchor
                # In pairs of paraphrases, an anchor is often another row's positive.
                distances[[*fitting[anchor], *([place[anchor]] if anchor in place else [])]] = (
                    np.inf
                )
                ranks[row] = 1 + np.count_nonzero(distances <= own)
                nearest[row] = rows[row if ranks[row] == 1 else first[distances.argmin()]]
        return _Found(ranks, nearest)
