"""Runs recorded from the suite's model: of the prompts, or of what it writes after them."""

from dataclasses import replace
from typing import Literal

from sway.models.requests import ExpertCounts, Generate, as_written
from sway.models.routing.counts import RoutingCounts, live_runs
from sway.models.views import View
from sway.probes.base import ProbeContext
from sway.suite.items import Item, Items

Counted = Literal["prompt", "generated", "all"]


def questions(prompts: Items[Item]) -> Items[Item]:
    """Without any answers that they have."""
    rows = []
    for item in prompts:
        turns = list(item.messages or ())
        while len(turns) > 1 and turns[-1].role == "assistant":
            turns.pop()
        only = {"text": None, "messages": None, "completion": None, "train_detail": None}
        rows.append(item.model_copy(update=only | {"prompt": turns or item.prompt or item.text}))
    return Items(rows, prompts.places)


def record(
    counts: ExpertCounts, writing: Generate | None, context: ProbeContext, view: View
) -> RoutingCounts:
    """A causal model routes a token alike whether it writes it or reads it back."""
    prompts = counts.items
    if writing is not None:
        counts = replace(counts, items=as_written(prompts, context.measure(writing, view)))
    return live_runs(prompts, context.measure(counts, view))
