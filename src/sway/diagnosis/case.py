"""One verdict to explain, and the short measurements that several rules share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from sway.models.requests import Columns, LogLikelihood
from sway.models.views import FT, View
from sway.probes.base import ProbeContext
from sway.probes.criteria import SEGMENT_CHECKS
from sway.probes.symptoms import BadAnswers, Symptoms
from sway.results.report import Check, Verdict
from sway.results.text import number
from sway.suite.items import Item, Items
from sway.suite.items.questions import Question

S = TypeVar("S", bound=Symptoms, covariant=True)

SAMPLE = 24
"""Items that a rule measures. The faults that rules look for show in nearly every item."""


class Loss(NamedTuple):
    """In nats a token, without the token that ends the turn."""

    base: float
    ft: float

    @property
    def left(self) -> float:
        return self.ft / max(self.base, 1e-9)

    def __str__(self) -> str:
        return f"{number(self.base, 2)} to {number(self.ft, 2)} nats a token"


def sample(items: Items[Any]) -> Items[Any]:
    return items.take(np.argsort(items.content_hashes, kind="stable")[:SAMPLE].tolist())


@dataclass(frozen=True)
class Case(Generic[S]):
    symptoms: S
    verdict: Verdict
    checks: Sequence[Check]
    alpha: float
    context: ProbeContext

    @property
    def is_bad(self) -> bool:
        """As a whole, and not merely in doubt for want of items."""
        failed = {check.name for check in self.checks if check.verdict == "fail"}
        if self.verdict == "fail" and not failed.issubset(SEGMENT_CHECKS):
            return True
        return any(check.name == "mostly_right" for check in self.checks)

    def failed(self, *names: str) -> bool:
        return any(check.name in names and check.verdict == "fail" for check in self.checks)

    def losses(self, items: Items[Item], views: Sequence[View] = (FT,)) -> list[Loss]:
        def mean(columns: Columns, side: str) -> float:
            counts = np.maximum(columns["tokens"] - columns["ends"], 1)
            pairs = zip(columns[f"{side}_tokens"], counts, strict=True)
            return -float(np.mean([own[:count].mean() for own, count in pairs]))

        measured = self.context.measure_views(LogLikelihood(items=items, truncate=True), views)
        return [Loss(mean(columns, "base"), mean(columns, "view")) for columns in measured]

    @cached_property
    def questions(self) -> Items[Question]:
        """A sample of those that have a right answer. There may be none."""
        if not isinstance(self.symptoms, BadAnswers):
            return Items([], [])
        asked = self.symptoms.questions
        return sample(asked.take(row for row, item in enumerate(asked) if item.target.references))

    def loss_on_answers(self, *views: View) -> list[Loss]:
        answered = Items([item.answered("") for item in self.questions], self.questions.places)
        return self.losses(answered, views)
