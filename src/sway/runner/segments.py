"""Which topics clearly got worse, and which topics or labels are almost never right."""

from collections import Counter

import numpy as np

from sway.errors import plural, quoted
from sway.probes.criteria import NoLabelMissed, NoTopicMissed, NoTopicWorse
from sway.results.comparison import WorseTopic
from sway.results.text import number
from sway.stats.arrays import Floats, Ints, effective_units
from sway.stats.intervals import units_for_limits
from sway.stats.segments import COLLAPSE, LIKELY, are_counts, p_fell, p_under, rows_by_name

_ALMOST_NEVER = 0.1
"""A label or a topic that is right no more often than this is as good as lost."""
_OF_THE_OTHERS = 0.5
"""It must also be clearly under this share of the other labels' accuracy. On a hard task, some
label or other is seldom right by chance."""
_SELDOM = 1 / 3
"""One that is right no more often than this is worth a warning."""


def topics_of(criterion: NoTopicWorse) -> dict[str, Ints]:
    """The measured rows of each. Empty with fewer than two, since one topic is the whole."""
    measured = ~np.isnan(criterion.fall)
    rows = {name: own[measured[own]] for name, own in rows_by_name(criterion.topics).items()}
    rows = {name: own for name, own in rows.items() if len(own)}
    return rows if len(rows) > 1 else {}


def worse_topics(criterion: NoTopicWorse, alpha: float) -> list[WorseTopic]:
    """The clearest first."""
    if not (topics := topics_of(criterion)):
        return []
    fall = np.nan_to_num(criterion.fall)
    p_values = p_fell(fall, criterion.units, list(topics.values()), criterion.margin)
    worse = [
        WorseTopic(
            topic=name,
            num_items=len(rows),
            worse_by=fall[rows].mean(),
            p_adjusted=p,
            message=f"{criterion.noun} {quoted(name)} {_how_it_moved(criterion, rows)}",
        )
        for (name, rows), p in zip(topics.items(), p_values, strict=True)
        if p <= alpha
    ]
    return sorted(worse, key=lambda topic: (topic.p_adjusted, -topic.worse_by))


def collapsed_topics(criterion: NoTopicWorse) -> list[WorseTopic]:
    """Those that likely lost most of their right answers."""
    if not are_counts(np.nan_to_num(criterion.fall)):
        return []
    return [topic for topic in worse_topics(criterion, LIKELY) if topic.worse_by >= COLLAPSE]


def _how_it_moved(criterion: NoTopicWorse, rows: Ints) -> str:
    fall, count, what = criterion.fall[rows], len(rows), criterion.what
    if criterion.before is None:
        if not are_counts(fall):
            return f"got worse by {number(fall.mean(), 2)} {what}".strip()
        worse, better = np.sum(fall > 0), np.sum(fall < 0)
        return f"got worse on {worse:,} of {count:,} {what or 'items'}, and better on {better:,}"
    sides = criterion.before[rows], criterion.after[rows]
    verb = "fell" if criterion.better == "higher" else "rose"
    if np.isin(sides, (0, 1)).all():
        was, now = (f"{side.sum():,.0f} of {count:,}" for side in sides)
        return f"{verb} from {was} to {now} {what}".strip()
    was, now = (number(side.mean()) for side in sides)
    return " ".join(
        filter(None, [f"{verb} from {was} to {now}", what, f"on {plural(count, 'item')}"])
    )


def weak_labels(criterion: NoLabelMissed, alpha: float) -> list[str]:
    return missed_labels(criterion, alpha, _SELDOM)


def missed_labels(criterion: NoLabelMissed, alpha: float, most: float = _ALMOST_NEVER) -> list[str]:
    """A clause for each that is right in at `most` that share, the clearest first."""
    behind = _behind(criterion, rows_by_name(criterion.labels, unnamed=None), _OF_THE_OTHERS, alpha)
    return [
        _how_it_is_missed(criterion, label, rows)
        for label, rows in behind
        if criterion.right[rows].mean() <= most and _is_lost(criterion.base, rows)
    ]


def weak_topics(criterion: NoTopicMissed, alpha: float) -> list[str]:
    """Those with too few items to show how far behind they are."""
    return missed_topics(criterion, alpha, of_the_others=1)


def missed_topics(
    criterion: NoTopicMissed, alpha: float, of_the_others: float = _OF_THE_OTHERS
) -> list[str]:
    """A clause for each, the clearest first. It takes enough items to show it mostly wrong."""
    right, units = criterion.right, criterion.units
    return [
        f"the topic {quoted(topic)} is right in {right[rows].sum():,.0f} of {len(rows):,} items, "
        f"and the others in {np.nanmean(np.delete(right, rows)):.0%}"
        for topic, rows in _behind(criterion, rows_by_name(criterion.topics), of_the_others, alpha)
        if right[rows].sum() <= max(1, _ALMOST_NEVER * len(rows))  # one may be right by luck
        and effective_units(units[rows]) >= units_for_limits(alpha)
    ]


def _behind(
    criterion: NoLabelMissed | NoTopicMissed, segments: dict[str, Ints], share: float, alpha: float
) -> list[tuple[str, Ints]]:
    """The judged rows of those that are clearly under `share` of the others' accuracy."""
    right = criterion.right
    judged = ~np.isnan(right)
    segments = {name: own[judged[own]] for name, own in segments.items() if judged[own].any()}
    if len(segments) < 2:
        return []
    hits, count = right[judged].sum(), judged.sum()
    limits = [share * (hits - right[own].sum()) / (count - len(own)) for own in segments.values()]
    p_values = p_under(right, criterion.units, list(segments.values()), limits)
    return [
        (name, segments[name])
        for p, name in sorted(zip(p_values, segments, strict=True))
        if p <= alpha
    ]


def _is_lost(base: Floats | None, rows: Ints) -> bool:
    return base is None or float(np.nansum(base[rows])) > len(rows) / 2


def _how_it_is_missed(criterion: NoLabelMissed, label: str, rows: Ints) -> str:
    right = criterion.right[rows]
    said = f"the label {quoted(label)} is right in {right.sum():,.0f} of {len(rows):,} items"
    instead, times = Counter(criterion.answers[row] for row in rows[right < 1]).most_common(1)[0]
    if instead in (None, label):
        return said
    return f"{said} (it answers {quoted(instead)} in {times:,})"
