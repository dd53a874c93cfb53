"""Two runs' answers to the same items, as one exhibit."""

from collections.abc import Sequence

from sway.compare.pairing import matches
from sway.results.comparison import Comparison, ProbeComparison, SideBySide
from sway.results.exhibits import Example, Examples, Tag
from sway.results.report import ProbeResult, Report, judged

_ABOUT_THE_BASE = ("fixed", "broken", "differs", "worse", "better")
"""A run's own tags that would be taken to be about the other run."""


def side_by_side(
    comparison: Comparison, baseline: Sequence[Report], candidate: Sequence[Report]
) -> list[SideBySide]:
    """For each of the comparison's probes. A recipe has several answers to an item, so answers are
    paired only for two single runs."""
    before, after = (
        {(result.name, result.kind): result for report in side for result in judged(report.probes)}
        for side in (baseline, candidate)
    )
    found = []
    for probe in comparison.probes:
        key = probe.name, probe.kind
        if key in before and key in after and len(baseline) == len(candidate) == 1:
            found.append(_of_probe(probe, before[key], after[key]))
        else:
            found.append(SideBySide((before | after)[key], [], {}))
    return found


def _of_probe(probe: ProbeComparison, old: ProbeResult, new: ProbeResult) -> SideBySide:
    pairs = [(old.items[i], new.items[j]) for i, j in matches(old, new)]
    flipped = {one.id: one.direction for one in probe.answers.flipped} if probe.answers else {}
    values = {b.id: (a.value, b.value) for a, b in pairs}
    tags: dict[str, Tag] = {name: way for name, way in flipped.items() if way != "changed"}
    before, after = ([e for e in r.exhibits if isinstance(e, Examples)] for r in (old, new))
    old_ids = {b.id: a.id for a, b in pairs}
    paired = [_paired(*two, old_ids, tags) for two in zip(before, after, strict=False)]
    return SideBySide(new, paired, values)


def _paired(
    before: Examples, after: Examples, old_ids: dict[str, str], directions: dict[str, Tag]
) -> Examples:
    """The worse lead, then the better. An item that a run could not score has no value to be
    paired by, and is paired by its id and its prompt."""
    earlier = {row.id: row for row in before.rows}
    rows = []
    for row in after.rows:
        old = earlier.get(old_ids.get(row.id, row.id))
        if old is None or (row.id not in old_ids and old.prompt != row.prompt):
            continue
        was, now = _judged(old), _judged(row)
        tags = [tag for tag in row.tags if tag not in _ABOUT_THE_BASE]
        if row.id in directions:
            tags.insert(0, directions[row.id])
        elif was != now:
            tags.insert(0, "differs")
        rows.append(row.model_copy(update={"base": was, "ft": now, "export": None, "tags": tags}))
    rows.sort(key=lambda row: [tag not in row.tags for tag in ("worse", "better", "differs")])
    return Examples(
        title="Both runs' answers", rows=rows, turns=after.turns, sides=("before", "now")
    )


def _judged(row: Example) -> str:
    return row.ft if row.export is None else row.export
