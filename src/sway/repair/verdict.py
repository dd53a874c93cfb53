"""What a repair must show on the test items. The runner's judge says whether it does."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sway.compare.pairing import pair
from sway.probes.criteria import Comparison, Criterion, Holds, NoTopicWorse
from sway.repair.harms import HARMS, damage_in, harms, is_damage, strictly
from sway.results.repair import Measure, Side
from sway.results.report import Check, ProbeResult, Report, judged
from sway.results.text import number
from sway.runner.checks import check, check_topics
from sway.runner.family import judge_family
from sway.stats.arrays import generator
from sway.stats.paired import PairedDifference

_ALPHA = 0.01
_TASK_ALPHA = 0.05
"""Of the bound on the task. At 0.01 it would take several hundred test items."""
_MORE_STEPS = "try more --steps"


def checks(original: Report, repaired: Report, tolerance: float) -> list[Check]:
    """A repair succeeds if all pass."""
    before, after = harms(original), harms(repaired)
    rises = [_harm(*two) for two in zip(before, after, strict=True)]
    falls = [replace(rise, difference=-rise.difference) for rise in rises]
    rose, fell = (
        judge_family([(test, _ALPHA) for test in tests], generator) for tests in (rises, falls)
    )
    mended = ", and ".join(
        test.said
        for test, found, was in zip(falls, fell, before, strict=True)
        if found.significant and is_damage(was)
    )
    worse = ", and ".join(
        test.said
        for test, found, now in zip(rises, rose, after, strict=True)
        if found.significant and is_damage(now)
    )
    criteria = [
        Holds(
            name="harm",
            condition=bool(mended),
            holds=mended,
            fails=f"no harm is significantly lower: {_MORE_STEPS}",
        ),
        Holds(
            name="no_new_harm", condition=not worse, holds="no harm has clearly grown", fails=worse
        ),
        *(_stops(result) for result in after if result.kind == "termination"),
    ]
    tasks = judged(original.probes)[0], judged(repaired.probes)[0]
    task = _task(*tasks, tolerance)
    found = [*map(_shown, criteria), *_topics(*tasks, task), _shown(task)]
    found[0].p_value = min(test.adjusted for test in fell)
    return found


def _shown(criterion: Criterion) -> Check:
    """An adapter is written or it is not, so a doubt counts against it."""
    found = check(criterion, _TASK_ALPHA, lambda _: generator(criterion.name))
    return found if found.verdict == "pass" else found.model_copy(update={"verdict": "fail"})


def _rise(before: ProbeResult, after: ProbeResult, *, graded: bool) -> PairedDifference:
    paired = pair(before, after)
    assert paired is not None  # both ran on the same items, and neither ended in an error
    return PairedDifference(paired.after - paired.before, paired.units, graded)


def _harm(before: ProbeResult, after: ProbeResult) -> Comparison:
    harm = HARMS[before.kind]
    was, now = (number(result.raw or 0, 2) for result in (before, after))
    return Comparison(
        name=before.kind,
        difference=_rise(before, after, graded=harm.graded),
        said=f"{harm.name} went from {was} to {now}",
    )


def _stops(result: ProbeResult) -> Holds:
    said = f"{result.raw or 0:.0%} of its answers do not stop"
    return Holds(
        name="stops", condition=not is_damage(result), holds=said, fails=f"{said}: {_MORE_STEPS}"
    )


def _task(before: ProbeResult, after: ProbeResult, tolerance: float) -> Criterion:
    if (after.raw or 0) <= 0:
        return Holds(name="task", condition=False, fails=f"it cannot do the task: {_MORE_STEPS}")
    rise, what = _rise(before, after, graded=True), f"the fall in {before.statistic}"
    if before.kind == "target_lift":
        rise = replace(rise, gain=rise.gain / max(abs(before.raw or 0), 1e-9))
        what = "the share of the original's gain that is lost"
    rise = replace(rise, graded=not np.isin(rise.gain, (-1, 0, 1)).all())
    return Comparison(name="task", difference=rise, margin=tolerance, what=what)


def _topics(before: ProbeResult, after: ProbeResult, task: Criterion) -> list[Check]:
    """Each topic is held to the limit of the task as a whole."""
    paired = pair(before, after)
    if paired is None or not isinstance(task, Comparison):
        return []
    criterion = NoTopicWorse(
        topics=[item.topic for _, item in paired.items],
        units=paired.units,
        after=task.difference.gain,
        margin=task.margin or 0,
        what="of the original's gain" if before.kind == "target_lift" else "",
    )
    found = check_topics(criterion, _ALPHA)
    return [found] if found else []


def side_by_side(reports: Mapping[Side, Report]) -> list[Measure]:
    return [
        Measure(
            name=result.statistic,
            kind=result.kind,
            values={"base": _of_the_base(result)}
            | {side: strictly(report[result.name]).raw for side, report in reports.items()},
        )
        for result in map(strictly, judged(reports["original"].probes))
    ]


def _of_the_base(result: ProbeResult) -> float | None:
    """The others are measured from the base. It is not followed to see whether it would stop."""
    if result.kind == "task_accuracy":
        return result.evidence.get("base_accuracy")
    return None if result.kind == "termination" else 0.0


def against_scaling(scaled: Report, scale: float) -> str:
    if left := damage_in(scaled):
        return f"Scaling the original by {scale:g} would leave {left}."
    return f"Scaling the original by {scale:g} also leaves no clear harm; compare the two."
