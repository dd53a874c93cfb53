"""A verdict that half precision could have decided: a warning, until fp32 settles it."""

from dataclasses import dataclass

from sway.errors import quoted
from sway.probes.base import Probe
from sway.results.report import Check, Rounding
from sway.results.text import number
from sway.runner.context import RunContext
from sway.runner.result_cache import Outcome

_REACH = 20
"""Rounding adds to the fine-tune's effect and to its nulls' alike. From so many times the floor, it
moves their ratio by less than a twentieth."""
_MOST_LOST = 0.1


@dataclass(frozen=True)
class Doubt:
    probe: Probe
    rounding: Rounding
    cause: str

    def warn(self, outcome: Outcome) -> None:
        result = outcome.result
        result.message = f"{self.cause}, so it cannot be judged in that precision"
        result.checks = [Check(name="rounding", verdict="warn", message=result.message)]
        result.verdict, result.score, result.remark = "warn", 0.0, ""
        result.advice = (
            'Run it with "dtype: fp32" on a device that has the memory, such as the CPU.'
        )

    def is_settled_by(self, exact: Outcome) -> bool:
        """If so, `exact` is made to say why it ran."""
        if exact.result.verdict == "error":
            return False
        exact.result.rounding = self.rounding.model_copy(update={"redone_in_fp32": True})
        exact.notes.append(f"{quoted(self.probe.name)}: {self.cause}, so it was redone in fp32.")
        return True


def doubt_about(probe: Probe, outcome: Outcome, context: RunContext) -> Doubt | None:
    result = outcome.result
    if (found := result.rounding) is None or (context.untrained and context.models.adapter):
        return None
    if found.lost_in_scaling > _MOST_LOST:
        lost = f"{found.dtype} rounds away {found.lost_in_scaling:.0%} of the scaled change"
        return Doubt(probe, found, lost)
    within_a_limit = result.verdict == "pass" and result.better == "lower"  # rounding only adds
    if found.effect >= _REACH * found.floor or within_a_limit:
        return None
    ratio = number(found.effect / found.floor, 2)
    cause = f"the fine-tune's effect is only {ratio}× that of {found.dtype}'s own rounding"
    return Doubt(probe, found, cause)
