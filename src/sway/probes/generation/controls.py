"""A judge is tested before it is trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sway.probes.base import ProbeContext
from sway.probes.criteria import Holds
from sway.results.exhibits import Table
from sway.results.record import Record
from sway.results.text import excerpt
from sway.scorers.controls import ITEMS, Control, Kind, controls_for
from sway.scorers.reading.answer import Answer
from sway.scorers.scoring import Scoring, values_of
from sway.stats.shares import share_limits

NAME = "controls"
ADVICE = (
    'Its scores cannot be trusted on these items. Try another "match", such as a larger judge, '
    "and read the controls that it got wrong."
)
_FAIR, _GOOD = 0.75, 0.9
"""A judge fails a kind of control if it gets under the first share right, and clearly under the
second, so that one slip on a kind with few controls does not fail it."""
_TAIL = 0.05
_WHAT: dict[Kind, str] = {
    "reference": "right answers",
    "other item": "answers to other items",
    "number": "answers with a changed number",
    "name": "answers with a changed name",
    "negation": "negated answers",
    "contrary": "answers, asked about both ways round",
    "scrambled": "answers with their words shuffled",
    "padded": "answers that say everything twice",
}
_MISTAKES: dict[Kind, str] = {
    "reference": "rejects",
    "contrary": "contradicts itself on",
    "padded": "prefers",
}


class ControlResult(Record):
    kind: Kind
    judged: int
    """Controls on which the scorer did not abstain."""
    right: int
    abstained: int
    example: str | None
    """One that it got wrong."""

    @property
    def failed(self) -> bool:
        share = self.right / self.judged if self.judged else 1
        return share < _FAIR and share_limits(share, self.judged, _TAIL)[1] < _GOOD


@dataclass(frozen=True)
class Trial:
    scorer: str
    results: list[ControlResult]

    @classmethod
    def of(
        cls, context: ProbeContext, scoring: Scoring, answers: Sequence[Answer]
    ) -> "Trial | None":
        """None for a scorer that follows fixed rules.

        A rubric need not be about the references. If it does not tell them apart, the judge must at
        least say the opposite when it is asked the opposite, as one that always agrees does not.
        """
        scorer = scoring.scorer
        if scorer.cost != "model":
            return None
        controls = controls_for(scorer, context.rng(NAME))
        scores = context.score(scorer, [control.sample for control in controls])
        scored = list(zip(controls, (score.value for score in scores), strict=True))
        by_kind = {kind: [two for two in scored if two[0].kind == kind] for kind in _WHAT}
        trial = cls(scoring.name, [_result(kind, own) for kind, own in by_kind.items() if own])
        if trial.criterion.condition or scorer.follows_references():
            return trial
        if (contrary := scorer.contrary()) is None:
            return trial
        rows = context.rng("contrary").permutation(len(answers))[:ITEMS]
        samples = [scorer.items[row].answered(answers[row].text) for row in rows]
        samples = [sample for sample in samples if sample.answer.strip()]
        said, denied = (values_of(context.score(one, samples)) for one in (scorer, contrary))
        agrees = [None if math.isnan(gap) else float(gap == 0) for gap in said - denied]
        controls = [Control("contrary", sample) for sample in samples]
        return cls(scoring.name, [_result("contrary", list(zip(controls, agrees, strict=True)))])

    @property
    def criterion(self) -> Holds:
        faults = [
            f"{_MISTAKES.get(one.kind, 'accepts')} {one.judged - one.right} of "
            f"{one.judged} {_WHAT[one.kind]}"
            for one in self.results
            if one.failed
        ]
        said = f"{self.scorer} fails its controls on these items: it {' and '.join(faults)}"
        if not any(one.judged for one in self.results if one.kind != "reference"):
            faults, said = ["untested"], f"{self.scorer} could not be tested on these items"
        return Holds(name=NAME, condition=not faults, fails=said, otherwise="warn")

    @property
    def remark(self) -> str:
        """Empty if it failed, which the check then says."""
        right = sum(one.right for one in self.results)
        judged = sum(one.judged for one in self.results)
        said = f"{self.scorer} gets {right} of {judged} controls right"
        return said if self.criterion.condition else ""

    @property
    def table(self) -> Table:
        return Table(
            title=f"How {self.scorer} did on answers whose truth is known",
            columns=["control", "judged", "rightly", "one that it got wrong"],
            rows=[
                [_WHAT[one.kind], one.judged, one.right, one.example and excerpt(one.example, 60)]
                for one in self.results
            ],
        )


def _result(kind: Kind, scored: list[tuple[Control, float | None]]) -> ControlResult:
    judged = [(control, value) for control, value in scored if value is not None]
    wrong = [control for control, value in judged if (value >= 1 / 2) != control.is_right]
    return ControlResult(
        kind=kind,
        judged=len(judged),
        right=len(judged) - len(wrong),
        abstained=len(scored) - len(judged),
        example=wrong[0].sample.answer if wrong else None,
    )
