"""From a probe's criteria to checks, with the nulls drawn that take real work."""

from collections.abc import Sequence

from sway.models.views import NULL
from sway.probes.criteria import (
    BeatsCostlyNull,
    BeatsNullAdapters,
    Criterion,
    NoLabelMissed,
    NoTopicMissed,
    NoTopicWorse,
    Threshold,
)
from sway.results.report import Check, Null, worst
from sway.results.text import lower_bound, null_name, number
from sway.runner import checks
from sway.runner.calibration import Calibrated, calibrate
from sway.runner.checks import outcome_of
from sway.runner.context import RunContext
from sway.runner.null_adapter import NullAdapter
from sway.stats.sequential import SequentialResult, sequential_test
from sway.suite.spec import ProbeSpec

_SECOND_SHARE = 0.2
_EARLY_SHARE = 0.1
_PLAIN_EFFECT = 3
"""In deviations of the items' effects, as when nine answers in ten are fixed. With less, few items
would often fall short, and their work would be lost."""


class Judge:
    """Judges the criteria of one probe."""

    def __init__(self, probe: ProbeSpec, null_spec: NullAdapter, context: RunContext) -> None:
        self._probe = probe
        self._null_spec = null_spec
        self._context = context
        self.calibrating = null_spec.calibrates(probe.kind) and context.supports(NULL)
        self.uncalibrated = False
        """Whether null adapters were called for, and not drawn."""
        self.z_by_rank: dict[str, float | None] = {}

    def check_all(self, criteria: Sequence[Criterion]) -> list[Check]:
        found: list[Check] = []
        for criterion in criteria:
            if any(one.name in criterion.requires and one.verdict != "pass" for one in found):
                continue
            if check := self._check(criterion):
                found.append(check)
        return found

    def _check(self, criterion: Criterion) -> Check | None:
        """None if the criterion does not apply."""
        match criterion:
            case BeatsNullAdapters():
                return self._null_adapters(criterion)
            case BeatsCostlyNull():
                return self._costly_null(criterion)
            case NoTopicWorse():
                return checks.check_topics(criterion, self._probe.alpha)
            case NoLabelMissed():
                return checks.check_labels(criterion, self._probe.alpha)
            case NoTopicMissed():
                return checks.check_missed_topics(criterion, self._probe.alpha)
            case Threshold(fallback=True) if self.calibrating:
                return None
        return checks.check(criterion, self._probe.alpha, self._context.rng)

    def _null_adapters(self, criterion: BeatsNullAdapters) -> Check | None:
        self.uncalibrated = not self.calibrating
        if self._context.untrained:
            message = "untrained: the fine-tune's change to the weights is exactly zero"
            if self._context.provenance.new_head:
                message = "only its new head is trained: the rest is exactly its base"
            return outcome_of(criterion, criterion.otherwise, message)
        if not self._context.supports(NULL):
            self._context.events.note(
                "An engine has no null adapters, and nor has a pair of separate models, so noise "
                'of the fine-tune\'s size was not ruled out. The verdicts marked "uncalibrated" '
                "rest on their other tests."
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
        found = self._on_few_items(criterion, share) or calibrate(
            criterion, self._probe, self._null_spec, self._context, share
        )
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

    def _on_few_items(self, criterion: BeatsNullAdapters, share: float) -> Calibrated | None:
        """A pass so plain that more items could not undo it. Anything less is left to them."""
        spec, effect = self._null_spec, criterion.per_item
        few = spec.max_prompts // 2
        is_plain = effect.mean() >= _PLAIN_EFFECT * effect.std() and criterion.min_items <= few
        needs_more = criterion.strata is not None or criterion.min_ratio or spec.rank_multipliers
        if not (spec.stop_early and is_plain and 0 < few < len(effect)) or needs_more:
            return None
        first_look = spec.model_copy(update={"max_prompts": few, "max_runs": spec.looks[0]})
        found = calibrate(criterion, self._probe, first_look, self._context, share * _EARLY_SHARE)
        return found if found.test.passed else None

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
        return outcome_of(
            criterion, test.passed, message, z_score=test.z, p_value=test.p, null=null
        )
