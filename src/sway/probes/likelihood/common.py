"""What the log-likelihood probes share."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from sway.errors import plural, quoted
from sway.models.requests import LogLikelihood
from sway.probes.base import ModelProbe, ProbeContext, rows_by_topic
from sway.probes.criteria import Significant
from sway.results.exhibits import Bars
from sway.results.record import Record
from sway.results.text import excerpt, number
from sway.stats.arrays import Floats
from sway.stats.intervals import (
    Sample,
    bootstrap_mean,
    units_for_limits,
    units_to_settle,
)
from sway.stats.sequential import FUTILE_P
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items, load_items
from sway.suite.problems import Located

UNITS_TO_SEE_DISASTERS = 100
USUAL_RISE = 0.1
"""By so many nats a token a loss may rise, where the user has set no limit of their own."""

GENERAL_PACK = Path(__file__).with_name("general.json")


@cache
def general_pack() -> Items[Item]:
    return load_items(str(GENERAL_PACK), Item, LoadContext())


class TopicMean(Record):
    topic: str
    num_items: int
    mean: float


class ScoredItem(Record):
    id: str
    text: str
    value: float


class LikelihoodProbe(ModelProbe):
    @model_validator(mode="after")
    def _items_have_answers(self) -> Self:
        problems = [
            f"{place}: {quoted(row.plain)} is a prompt with no completion or assistant turn to "
            'score (a turn with "weight": 0 is context). Add one, or remove the row. For plain '
            'text, name the column "text" to score it whole; for preference pairs, write '
            "{path: FILE, columns: {completion: chosen}}."
            for _, value in self
            if isinstance(value, Items)
            for row, place in zip(value, value.places, strict=True)
            if isinstance(row, Item) and not row.has_answer
        ]
        if problems:
            raise Located(*problems)
        return self

    def likelihood(self, items: Items[Item]) -> LogLikelihood:
        return LogLikelihood(items=items, truncate=self.truncate)

    def above_zero(
        self,
        name: str,
        sample: Sample,
        context: ProbeContext,
        holds: str,
        fails: str,
        unsure: str,
        minus: Sample | None = None,
        *,
        must_be_refuted: bool = False,
    ) -> Significant:
        """The criterion that a mean over items, less that of other items, is above zero.

        It only warns, as `unsure`, where the items lean that way but are too few to tell; or, if
        it `must_be_refuted`, wherever the mean is not shown to be below zero.
        """
        units = min(len(np.unique(units)) for _, units in (sample, minus or sample))
        test = bootstrap_mean(sample, context.rng(name), self.alpha, minus)
        p, limits = test.p_above(0), test.limits(self.alpha)
        in_doubt = limits[1] >= 0 if must_be_refuted else p <= FUTILE_P
        return Significant(
            name=name,
            p=p,
            holds=holds,
            fails=f"too few items to tell whether {unsure}" if in_doubt else fails,
            otherwise="warn" if in_doubt else "fail",
            items_to_settle=units_to_settle(test.mean, limits, 0, units) if in_doubt else None,
            smallest_p=0.5**units,
            more_data=plural(units_for_limits(self.alpha) - units, "more independent item"),
        )


def likelier(gain: float) -> str:
    """A gain in nats a token, for a reader who has not met nats: "a token is ..."."""
    if (ratio := np.exp(gain)) >= 2:
        return f"{number(ratio, 2)} times as likely"
    return f"{number(100 * abs(ratio - 1), 2)}% {'likelier' if gain >= 0 else 'less likely'}"


def topic_means(items: Items[Any], values: Floats) -> list[TopicMean]:
    """From the highest mean to the lowest."""
    means = [
        TopicMean(topic=topic, num_items=len(rows), mean=values[rows].mean())
        for topic, rows in rows_by_topic(items).items()
    ]
    return sorted(means, key=lambda entry: -entry.mean)


def topic_bars(title: str, means: Sequence[TopicMean]) -> list[Bars]:
    bars = Bars(title=title, labels=[m.topic for m in means], values=[m.mean for m in means])
    return [bars] if len(means) > 1 else []


def highest(items: Items[Item], values: Floats, count: int = 10) -> list[ScoredItem]:
    return [
        ScoredItem(id=items.ids[index], text=excerpt(items[index].plain, 200), value=values[index])
        for index in np.argsort(-values, kind="stable")[:count].tolist()
    ]


def completions(rows: Items[Any], pairs: Sequence[tuple[int, Any, Any]]) -> Items[Item]:
    """An item for each (row, prompt, completion). Those of one row stay in one group."""
    return Items(
        [
            Item.model_construct(
                prompt=prompt,
                completion=completion,
                tools=rows[i].tools,
                chat_template_kwargs=rows[i].chat_template_kwargs,
                topic=rows[i].topic,
                group=str(rows.units[i]),
            )
            for i, prompt, completion in pairs
        ],
        [rows.places[i] for i, _, _ in pairs],
    )
