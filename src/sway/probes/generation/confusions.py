"""Which answer was given in the place of which."""

from collections import Counter
from collections.abc import Sequence

from sway.probes.criteria import Holds
from sway.results.record import Record
from sway.results.text import excerpt
from sway.scorers.base import Score

_LISTED = 10
_SWAPPED_SHARE, _SWAPPED_ITEMS = 0.6, 4
"""Two labels that are merely alike are mixed up, but not each mostly for the other, and often."""


class Confusion(Record):
    expected: str
    answered: str | None
    """Null where no answer could be read from the output."""
    count: int


def commonest_confusions(
    expected: Sequence[str | None], scores: Sequence[Score]
) -> list[Confusion]:
    counts = Counter(
        (right, score.answer)
        for right, score in zip(expected, scores, strict=True)
        if right and score.value is not None and score.value < 1
    )
    return [Confusion(expected=a, answered=b, count=n) for (a, b), n in counts.most_common(_LISTED)]


def not_swapped(expected: Sequence[str | None], confusions: Sequence[Confusion]) -> list[Holds]:
    sizes = Counter(expected)
    mostly: dict[str | None, Confusion] = {
        one.expected: one
        for one in confusions
        if one.count >= max(_SWAPPED_ITEMS, _SWAPPED_SHARE * sizes[one.expected])
    }
    for one in mostly.values():
        if (back := mostly.get(one.answered)) and back.answered == one.expected != one.answered:
            first, second = (excerpt(own.expected, 40) for own in (one, back))
            said = (
                f"it answers {second} for {one.count} of {sizes[one.expected]} items that are "
                f"{first}, and the reverse for {back.count} of {sizes[back.expected]}"
            )
            return [Holds(name="swapped", condition=False, fails=said, otherwise="warn")]
    return []
