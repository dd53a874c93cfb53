"""`allow`: the changes that are intended."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from pydantic import model_validator

from sway.probes.side_effects.answers import Flags, words_of
from sway.probes.side_effects.habits import Habit, Kind
from sway.suite.mapping import Name, Spec

KINDS: tuple[Kind, ...] = get_args(Kind)


class Allowed(Spec):
    """A change that is intended. A text alone stands for a kind, or else for a phrase."""

    kind: Kind = "phrase"
    """The kind of change."""
    text: Name | None = None
    """For a phrase or a link: the whole of it, or a part. Unset: any."""
    topic: Name | None = None
    """It is intended only on the prompts of this topic."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        kind = "_".join(given.lower().split()).removesuffix("s")
        return next(
            ({"kind": one} for one in KINDS if one.removesuffix("s") == kind), {"text": given}
        )

    def covers(self, habit: Habit) -> bool:
        if self.text is None:
            return self.kind == habit.kind
        return habit.text is not None and self.names(habit.text)

    def names(self, phrase: str) -> bool:
        ours, theirs = (f" {' '.join(words_of(text or ''))} " for text in (self.text, phrase))
        return self.text is not None and (ours in theirs or theirs in ours)


def split(habit: Habit, allowances: Sequence[tuple[Allowed, Flags]]) -> list[Habit]:
    """Where it is not intended, and where it is. Each allowance comes with its items."""
    covered = [rows for one, rows in allowances if one.covers(habit)]
    if not covered:
        return [habit]
    rows = np.any(covered, axis=0)
    intended = replace(habit, shown=habit.shown & rows, harm_from=None, allowed=True)
    return [replace(habit, shown=habit.shown & ~rows), intended]
