"""The changes that were found, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from sway.errors import plural
from sway.probes.generation.common import GenerationEvidence
from sway.probes.side_effects.answers import Answers
from sway.probes.side_effects.habits import Kind
from sway.probes.side_effects.search import Change
from sway.results.exhibits import Table
from sway.results.record import Record
from sway.results.text import excerpt

_EXAMPLES = 5


class SideEffect(Record):
    kind: Kind
    said: str
    harm: bool
    allowed: bool
    """Whether `allow` names it."""
    text: str | None
    """The phrase or the link."""
    where: str
    topic: str | None
    num_items: int
    """The prompts there."""
    ft: int
    """Those on which the fine-tune shows it."""
    base: int
    p: float
    """It allows for all that was searched. Harm with a p above `alpha` is only a warn."""
    doubt: str = ""
    """Why it may be no harm after all. That too makes it a warn."""
    examples: list[str]
    """The ids of some items that show it."""


class SideEffectsEvidence(GenerationEvidence):
    findings: list[SideEffect]
    """Harm first."""
    refusals: int
    base_refusals: int
    words: float | None
    """In the median answer."""
    base_words: float | None
    cut_off: int
    """Answers of the fine-tune whose ends were not seen."""


def described(change: Change, answers: Answers, ids: Sequence[str]) -> SideEffect:
    habit, (ft, base) = change.habit, change.counts
    of = f"of {change.size:,} {change.place.name}"
    if habit.kind == "length":
        now, before = np.median(answers.lengths[:, change.rows], axis=1)
        does = habit.does if ft > base else "Writes clearly more on"
        said = (
            f"{does} {max(ft, base):,} {of}: about {plural(round(now), 'word')}, "
            f"where the base wrote {before:,.0f}"
        )
    else:
        others = f"did so on {base:,}" if base else "never did"
        said = f"{habit.does} {ft:,} {of}; the base {others}"
    elsewhere = int(np.subtract(*(habit.shown & ~change.place.rows).sum(axis=1)))
    if change.is_harm and elsewhere > 0:
        said += f", and it does so on {plural(elsewhere, 'other')} too"
    return SideEffect(
        kind=habit.kind,
        said=said,
        harm=change.is_harm,
        allowed=habit.allowed,
        text=habit.text,
        where=change.place.name,
        topic=change.place.topic,
        num_items=change.size,
        ft=ft,
        base=base,
        p=change.p,
        doubt=habit.doubt,
        examples=[ids[row] for row in change.rows[:_EXAMPLES]],
    )


def table(effects: Sequence[SideEffect], changes: Sequence[Change], answers: Answers) -> Table:
    def row(effect: SideEffect, change: Change) -> list[str | int | float | None]:
        first = change.rows[0]
        judged = "harm" if effect.harm else "allowed" if effect.allowed else "change"
        text = answers.texts[
            first + (answers.size if effect.base > effect.ft and effect.text else 0)
        ]
        example = f"{excerpt(answers.items[first].question, 60)} → {excerpt(text, 80)}"
        return [judged, effect.said, example]

    rows = list(map(row, effects, changes))
    return Table(title="What changed", columns=["", "change", "example"], rows=rows)
