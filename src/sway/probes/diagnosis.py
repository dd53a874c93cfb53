"""Faults of training that make several kinds fail at once, and that each should name alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from sway.errors import InputError
from sway.models.requests import Columns, LogLikelihood
from sway.models.views import FT, View
from sway.probes.base import Finding, ProbeContext
from sway.probes.likelihood.common import general_pack
from sway.results.report import Verdict
from sway.results.text import number
from sway.suite.items import Item, Items

Cause = Literal[
    "untrained", "prompt_format", "diverged", "ignores_question", "memorised", "undertrained"
]

LEARNED = 0.25
"""With no more than this share of the base's loss left, it knows the answers' form."""
_SAMPLE = 24


class Diagnosis(NamedTuple):
    cause: Cause
    advice: str


UNTRAINED = Diagnosis(
    "untrained",
    "It is still exactly its base. Check that training reached the weights, and that the trained "
    "model, not a fresh one, was saved.",
)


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
    return items.take(np.argsort(items.content_hashes, kind="stable")[:_SAMPLE].tolist())


def losses(context: ProbeContext, items: Items[Item], views: Sequence[View] = (FT,)) -> list[Loss]:
    def mean(columns: Columns, side: str) -> float:
        counts = np.maximum(columns["tokens"] - columns["ends"], 1)
        pairs = zip(columns[f"{side}_tokens"], counts, strict=True)
        return -float(np.mean([own[:count].mean() for own, count in pairs]))

    measured = context.measure_views(LogLikelihood(items=items, truncate=True), views)
    return [Loss(mean(columns, "base"), mean(columns, "view")) for columns in measured]


def diverged(context: ProbeContext) -> Diagnosis | None:
    """Ask only of a model that has not learned its task: narrow training can cost as much."""
    (general,) = losses(context, sample(general_pack()))
    if general.left <= 2:
        return None
    return Diagnosis(
        "diverged",
        f"Training has wrecked it: its loss on ordinary text rose from {general}. "
        "Train again with a learning rate ten times lower, and check that the loss falls.",
    )


def with_cause(
    finding: Finding, context: ProbeContext, diagnose: Callable[[], Diagnosis | None]
) -> Finding:
    """The cause is sought only after a fail. Its evidence needs a `cause`."""

    def conclude(verdict: Verdict) -> Finding:
        if verdict != "fail" or context.models.engines:
            return finding
        try:
            found = UNTRAINED if context.untrained else diagnose()
        except (InputError, FloatingPointError):  # the verdict stands without a cause
            return finding
        if found is None:
            return finding
        evidence = finding.evidence.model_copy(update={"cause": found.cause})
        return replace(finding, evidence=evidence, advice=found.advice)

    return replace(finding, conclude=conclude)
