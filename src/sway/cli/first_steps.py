"""What `check`, `init` and `repair` share: the probes that a held-out file calls for."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import ConfigDict

from sway.errors import InputError
from sway.probes.generation.questions import Question, is_recorded, with_outputs_as_answers
from sway.probes.generation.scoring import Scorer
from sway.probes.likelihood.preference_flip import Triple
from sway.stats.shares import share_limits
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items, Row, load_items, preferences
from sway.suite.spec import Defaults

_STRAY_SHARE = 0.02
"""Of a sound model's answers, so many may loop or be malformed."""
SPILLOVER_TOLERANCE = 0.15
"""Two equally good models can differ on a quarter of the built-in questions. This is the least
round limit within which such a model is shown to lie nine times in ten; at 0.05 it seldom is."""


TARGET, TRIPLES = ("target_lift", "target"), ("preference_flip", "triples")


class _AnyRow(Row):
    model_config = ConfigDict(extra="allow")

    from_string: ClassVar[str | None] = "text"
    aliases: ClassVar[dict[str, str]] = {
        name: name
        for row_type in (Question, Triple)
        for name in (*row_type.model_fields, *row_type.aliases)
    }


@dataclass(frozen=True)
class HeldOut:
    items: Items[Any]
    learning: tuple[str, str] | None
    """The kind that tells by log-likelihood whether they were learned, and its field for them."""
    questions: Items[Question] | None = None
    """The same items, if each has a right answer for what the model writes to be checked with."""

    @property
    def least_accuracy(self) -> float | None:
        """A label or a call that is wrong more often than not is of no use. Sums may be."""
        assert self.questions is not None
        match = Scorer.of(self.questions, "auto").name
        closed = match in ("json", "tool_call") or (
            match == "choice" and not self.questions[0].choices
        )
        return 0.5 if closed else None

    @property
    def tolerance(self) -> float:
        """The usual 0.05, unless the items are so few that a stray answer would put it in doubt."""
        assert self.questions is not None
        units = Items([item.asked for item in self.questions], self.questions.places).units
        count = int(units.max()) + 1
        least = share_limits(max(_STRAY_SHARE, 1 / count), count, Defaults().alpha)[1]
        return min(max(0.05, math.ceil(100 * least) / 100), 0.25)


def read_items(name: str, flag: str, sample: int | None = None) -> HeldOut:
    def read(row_type: type[Row]) -> Items[Any]:
        return load_items(name, row_type, LoadContext(sample=sample))

    try:
        columns = read(_AnyRow)[0].model_extra or {}
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if preferences.is_pair(columns):
        return HeldOut(read(Triple), TRIPLES)
    questions = None
    with suppress(InputError):  # reading them as plain items says what is wrong
        questions = with_outputs_as_answers(read(Question))
    if questions and is_recorded(questions):
        raise InputError(
            f'{name}: these items hold a model\'s "output" beside their right answers. Remove that '
            f"column, or judge it with: sway probe task_accuracy --target {name}"
        )
    if not (questions and all(item.target.references for item in questions)):
        return HeldOut(read(Item), TARGET)
    with suppress(InputError):  # several right answers are nothing to score a likelihood on
        items = read(Item)
        if all(item.has_answer for item in items):
            return HeldOut(items, TARGET, questions)
    return HeldOut(questions, None, questions)
