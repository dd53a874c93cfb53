"""The winner of a sweep: the best checkpoint that passes, and those that cannot be told from it."""

from collections.abc import Mapping

import numpy as np

from sway.compare.pairing import by_run
from sway.probes.criteria import Differs
from sway.results.report import ProbeResult, Report, judged
from sway.results.winner import RANKING_KINDS, Winner
from sway.runner.family import judge_family
from sway.stats.arrays import generator
from sway.stats.selection import score_of_the_chosen

_ALPHA = 0.05


def ranking_result(report: Report) -> ProbeResult | None:
    first = {result.kind: result for result in reversed(judged(report.probes))}
    found = next((first[kind] for kind in RANKING_KINDS if kind in first), None)
    return found and found.model_copy(update={"exhibits": []})


def winner(passing: Mapping[str, ProbeResult]) -> Winner:
    """Of equals, the first wins, which is the earliest checkpoint."""
    labels, results = list(passing), list(passing.values())
    best = int(np.argmax([result.raw or 0 for result in results]))
    others = [index for index in range(len(labels)) if index != best]
    ties, corrected = [labels[index] for index in others], None
    table = by_run(results) if others else None
    if table and table.units.max() > 0:
        scores, units = table.values, table.units
        family = [
            (Differs(name=labels[i], before=scores[best], after=scores[i], units=units), _ALPHA)
            for i in others
        ]
        found = judge_family(family, lambda label: generator(labels.index(label)))
        ties = [label for label, test in zip(ties, found, strict=True) if not test.significant]
        corrected = score_of_the_chosen(scores, units, generator("winner"))
    chosen = results[best]
    return Winner(labels[best], chosen.statistic, chosen.raw or 0, len(labels), ties, corrected)
