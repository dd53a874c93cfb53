"""Runs with people's labels, put on one footing. A judge's errors cancel between two runs only if
both are corrected, or neither is."""

from collections.abc import Sequence

import numpy as np

from sway.results.labels import CORRECTED, labels_of
from sway.results.report import ItemValue, ProbeResult
from sway.stats.arrays import Floats
from sway.stats.label_sample import overturned
from sway.stats.segments import rows_by_name


def is_corrected(result: ProbeResult) -> bool:
    return result.statistic.endswith(CORRECTED)


def on_one_footing(results: Sequence[ProbeResult]) -> list[ProbeResult]:
    """An item keeps its label only if it has one in every run. Unless a sample corrects every run,
    each is the plain mean of what its items then score."""
    labels = list(map(labels_of, results))
    in_all = set.intersection(*(set(own.ids if own else ()) for own in labels))
    all_corrected, footed = all(map(is_corrected, results)), []
    for result, own in zip(results, labels, strict=True):
        if own is None or not result.items:
            footed.append(result)
            continue
        items = []
        for item in result.items:
            value = item.value if item.id in in_all else own.judge_scores.get(item.id, item.value)
            if value is not None or all_corrected:
                items.append(item if value is None else item.model_copy(update={"value": value}))
        plain = {
            "raw": float(np.mean([item.value for item in items])) if items else None,
            "statistic": result.statistic.removesuffix(CORRECTED),
        }
        footed.append(
            result.model_copy(update={"items": items, **({} if all_corrected else plain)})
        )
    return footed


def terms_of(result: ProbeResult) -> Floats | None:
    """For a corrected result: one for each item, whose mean is `raw`."""
    labels = labels_of(result)
    return np.array(labels.terms) if labels and is_corrected(result) else None


def scores_by_topic(
    results: Sequence[ProbeResult], items: Sequence[tuple[ItemValue, ItemValue]]
) -> tuple[Floats, Floats]:
    """Of two corrected runs. They are NaN where the labels overturn the judge's word on a topic."""
    values, judged, labelled = [], [], np.ones(len(items), bool)
    for labels, side in zip(map(labels_of, results), zip(*items, strict=True), strict=True):
        assert labels is not None
        values.append(np.array([item.value for item in side]))
        judged.append(np.array([labels.judge_scores.get(i.id, i.value) for i in side], float))
        labelled &= np.isin([item.id for item in side], labels.ids)
    topics = rows_by_name(new.topic or old.topic for old, new in items).values()
    by_judge, by_people = judged[0] - judged[1], np.where(labelled, values[0] - values[1], np.nan)
    withheld = overturned(topics, by_judge, by_people) | (np.isnan(by_judge) & ~labelled)
    return values[0], np.where(withheld, np.nan, values[1])
