"""From a probe's criteria to checks, each with a verdict and a plain clause. Written once."""

import math
import operator
from functools import singledispatchmethod
from typing import Any

import numpy as np

from sway.errors import plural
from sway.probes.criteria import (
    BeatsCostlyNull,
    BeatsNullAdapters,
    BeatsShuffles,
    Bound,
    Criterion,
    Holds,
    Significant,
    Threshold,
)
from sway.results.report import Check, Null, Verdict, worst
from sway.results.text import interval, lower_bound, null_name, number, upper_bound
from sway.runner.calibration import calibrate
from sway.runner.context import RunContext
from sway.runner.null_adapter import NullAdapter
from sway.stats.intervals import units_for_limits, units_to_settle
from sway.stats.scales import LINEAR
from sway.stats.sequential import FUTILE_P, SequentialResult, sequential_test, z_score
from sway.stats.shuffles import shuffle_count, shuffle_p
from sway.suite.spec import ProbeSpec

_SECOND_SHARE = 0.2
_RELATIONS = {
    ">=": (operator.ge, "at least", "under"),
    "<=": (operator.le, "at most", "over"),
    "<": (operator.lt, "under", "not under"),
}


class Judge:
    """Judges the criteria of one probe."""

    def __init__(self, probe: ProbeSpec, null_spec: NullAdapter, context: RunContext) -> None:
        self._probe = probe
        self._null_spec = null_spec
        self._context = context
        self.calibrating = null_spec.calibrates(probe.kind) and not context.models.engines
        self.z_by_rank: dict[str, float | None] = {}

    @singledispatchmethod
    def check(self, criterion: Criterion) -> Check | None:
        """None if the criterion does not apply."""
        raise TypeError(f"{type(criterion).__name__} is not a criterion that sway can judge")

    @check.register
    def _null_adapters(self, criterion: BeatsNullAdapters) -> Check | None:
        if self._context.untrained:
            message = "untrained: the fine-tune's change to the weights is exactly zero"
            if self._context.provenance.new_head:
                message = "only its new head is trained: the rest is exactly its base"
            return _check(criterion, criterion.otherwise, message)
        if self._context.models.engines:
            self._context.events.note(
                "An engine has no null adapters, so noise of the fine-tune's size was not ruled "
                'out. The verdicts marked "uncalibrated" rest on their other tests.'
            )
        if not self.calibrating:
            return None
        if criterion.or_else is None:
            return self._against_adapters(criterion, 1.0)
        first = self._against_adapters(criterion, 1 - _SECOND_SHARE)
        if first.verdict == "pass":
            return first
        of_first, self.z_by_rank = self.z_by_rank, {}
        second = self._against_adapters(criterion.or_else, _SECOND_SHARE)
        if worst([first.verdict, second.verdict]) != second.verdict:
            return second
        self.z_by_rank = of_first
        return first

    def _against_adapters(self, criterion: BeatsNullAdapters, share: float) -> Check:
        found = calibrate(criterion, self._probe, self._null_spec, self._context, share)
        self.z_by_rank = self.z_by_rank or found.z_by_rank
        method = "matched_adapters" if self._null_spec.init_scale is None else "gaussian_adapters"
        check = self._sequential(
            criterion,
            null_name(method),
            found.test,
            Null(
                method=method,
                scale=found.scale.name,
                draws=found.test.draws.tolist(),
                observed=found.test.observed,
                num_items=found.num_items // criterion.rows_per_item,
                statistic=criterion.statistic_name,
            ),
        )
        if found.test.passed:
            return check
        unproven = found.test.shortfall in ("not_significant", "beaten")
        near = criterion.warns_if_near and unproven and (found.test.z or 0) > 1
        return check.model_copy(update={"verdict": "warn" if near else criterion.otherwise})

    @check.register
    def _costly_null(self, criterion: BeatsCostlyNull) -> Check:
        def draw(draws: range) -> list[float]:
            values = []
            with self._context.events.task(f"null: {criterion.against}", len(draws)) as advance:
                for index in draws:
                    values.append(criterion.draw(self._context.rng(f"{criterion.method} {index}")))
                    advance()
            return values

        test = sequential_test(
            criterion.observed,
            draw,
            criterion.scale,
            alpha=self._probe.alpha,
            min_z=self._probe.assert_z_gte,
            min_ratio=criterion.min_ratio,
        )
        null = Null(
            method=criterion.method,
            scale=criterion.scale.name,
            draws=test.draws.tolist(),
            observed=test.observed,
        )
        return self._sequential(criterion, criterion.against, test, null)

    def _sequential(
        self,
        criterion: BeatsNullAdapters | BeatsCostlyNull,
        against: str,
        test: SequentialResult,
        null: Null,
    ) -> Check:
        claim, floor = criterion.claim, criterion.min_ratio
        times = f"{number(test.ratio, 2)}× " if floor else ""
        clearly = "no more" if (test.z or 0) <= 1 else "not clearly more"
        message = {
            None: f"{claim} {times}more than {against}",
            "identical": f"{claim} exactly as much as {against}",
            "not_significant": f"{claim} {clearly} than {against}",
            "low_z": f"{claim} more than {against}, but z is under {self._probe.assert_z_gte:g}",
            "beaten": f"{claim} less than one of the draws of {against}",
            "small_effect": f"{claim} only {lower_bound(test.ratio, 2)}× as much as {against}, "
            f"where a pass needs {floor}×",
        }[test.shortfall]
        return _check(criterion, test.passed, message, z_score=test.z, p_value=test.p, null=null)

    @check.register
    def _shuffles(self, criterion: BeatsShuffles) -> Check:
        alpha = self._probe.alpha
        if criterion.smallest_p > alpha:
            return self._out_of_reach(criterion)
        draws = criterion.draws(self._context.rng(criterion.name), shuffle_count(alpha))
        p = shuffle_p(criterion.observed, draws)
        how = "more" if p <= alpha else "not clearly more" if p <= FUTILE_P else "no more"
        message = f"{criterion.claim} {how} than {criterion.against}"
        null = Null(
            method=criterion.method,
            scale="linear",
            draws=draws.tolist(),
            observed=criterion.observed,
        )
        varies = np.ptp(draws) > 1e-12 * np.abs(draws).max()
        z = z_score(criterion.observed, draws, LINEAR) if varies else None  # only a description
        near = criterion.warns_if_near and alpha < p <= FUTILE_P
        verdict: Verdict | bool = "warn" if near else p <= alpha
        return _check(criterion, verdict, message, z_score=z, p_value=p, null=null)

    @check.register
    def _significant(self, criterion: Significant) -> Check:
        if criterion.smallest_p > self._probe.alpha:
            return self._out_of_reach(criterion)
        if criterion.p <= self._probe.alpha:
            return _check(criterion, "pass", criterion.holds, p_value=criterion.p)
        found = {"p_value": criterion.p, "items_to_settle": criterion.items_to_settle}
        if criterion.warns_if_near and criterion.p <= FUTILE_P:
            unsure = f"{criterion.fails}, but these items are too few to tell: add more"
            return _check(criterion, "warn", unsure, **found)
        return _check(criterion, criterion.otherwise, criterion.fails, **found)

    def _out_of_reach(self, criterion: BeatsShuffles | Significant) -> Check:
        least = f"too little data: p cannot go below {number(criterion.smallest_p, 2)}"
        needs = f"reaching {self._probe.alpha:g} needs {criterion.more_data}"
        return _check(criterion, "skip", f"{least}, and {needs}")

    @check.register
    def _threshold(self, criterion: Threshold) -> Check | None:
        if criterion.fallback and self.calibrating:
            return None
        if not math.isfinite(criterion.value):
            raise FloatingPointError(f"{criterion.what} is not finite")
        compare, met, missed = _RELATIONS[criterion.relation]
        holds = compare(criterion.value, criterion.limit)
        digits = 6 if number(criterion.value) == number(criterion.limit) else 3
        value = number(criterion.value, digits)
        finding = f"{criterion.what} is {value}, {met if holds else missed} {criterion.limit:g}"
        return _check(criterion, holds, f"{finding} ({criterion.name})", finding=finding)

    @check.register
    def _bound(self, criterion: Bound) -> Check:
        alpha, units = self._probe.alpha, criterion.units
        stated = f"{criterion.what} is {number(criterion.value)}"
        limit = f"the limit of {criterion.limit:g}"
        verdict: Verdict
        finding, more = None, None
        sure = f"{100 * (1 - alpha):g}% sure"
        if units < (needed := units_for_limits(alpha)):
            message = (
                f"too little data to bound {criterion.what}: add {plural(needed - units, 'item')}"
            )
            return _check(criterion, "skip", message)
        low, high = criterion.limits(alpha)
        if low > criterion.limit:
            verdict, message = (
                "fail",
                f"{stated} ({sure} it is at least {lower_bound(low)}), over {limit}",
            )
        elif not high <= criterion.limit:
            finite = math.isfinite(low) and math.isfinite(high)
            spread = f"could be {interval((low, high))}" if finite else "rests on a few items"
            verdict, finding = "warn", f"{stated} but {spread}, so {limit} is in doubt"
            message = f"{finding}: add items to settle it"
            more = max(
                units_to_settle(criterion.value, (low, high), criterion.limit, units),
                criterion.units_for_pass,
            )
        elif units < criterion.units_for_pass:
            verdict, more = "warn", criterion.units_for_pass
            message = (
                f"{stated}, within {limit}, but {units} items can miss a rare disaster: "
                f"add {criterion.units_for_pass - units} more"
            )
        else:
            verdict, message = (
                "pass",
                f"{stated} ({sure} it is at most {upper_bound(high)}), within {limit}",
            )
        return _check(criterion, verdict, message, finding=finding, items_to_settle=more)

    @check.register
    def _holds(self, criterion: Holds) -> Check:
        if criterion.condition:
            return _check(criterion, "pass", criterion.holds)
        more = criterion.items_to_settle if criterion.otherwise == "warn" else None
        return _check(criterion, criterion.otherwise, criterion.fails, items_to_settle=more)


def _check(criterion: Criterion, outcome: Verdict | bool, message: str, **more: Any) -> Check:
    verdict = outcome if isinstance(outcome, str) else "pass" if outcome else "fail"
    return Check(name=criterion.name, verdict=verdict, message=message, **more)
