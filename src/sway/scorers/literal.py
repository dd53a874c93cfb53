"""The reference as the whole answer, or as part of it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.reading.denials import is_denied
from sway.scorers.reading.form import unwrapped
from sway.scorers.reading.indentation import has_blocks, nesting
from sway.scorers.reading.markers import from_last_answer, own_part
from sway.scorers.reading.words import bare, fold, occurrences
from sway.suite.items.questions import Target

_ARTICLE = 1
"""In free text a negation is taken to reach over one word only, as in "not the Nile"."""


class Exact(Match):
    """The same text, apart from case, spacing, closing punctuation, and quotes or emphasis.

    Where the reference has indented blocks, as Python does, the lines must nest in the same way.
    """

    reads_all = True

    def score(self, output: str, target: Target) -> float:
        said = bare(output).rstrip(";")
        return float(
            any(
                said == bare(one).rstrip(";")
                and (not has_blocks(one) or nesting(output) == nesting(one))
                for one in target.references
            )
        )

    def unwrapped(self, output: str) -> Sequence[str]:
        return unwrapped(output)

    def read(self, text: str) -> str | None:
        return bare(text) or None


class Contains(Match):
    """A reference stands in the answer as whole words, undenied: "4" is not in "14" or "4.5"."""

    falls_back_on_text = True

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        super().__init__(items, options)
        own = own_part([item.question for item in items], str.strip)
        self._said = cache(lambda output: fold(from_last_answer(own(output))))

    def score(self, output: str, target: Target) -> float:
        text = self._said(output)
        wanted = (bare(self._said(one)) for one in target.references)
        spans = (span for one in wanted for span in occurrences(one, text))
        return float(any(not is_denied(text, *span, reach=_ARTICLE) for span in spans))

    def fault(self, item: Sample) -> str | None:
        if all(map(bare, item.references)):
            return None
        return "a reference is empty. Give the words that a right answer holds."

    def read(self, text: str) -> str | None:
        return short if 0 < len(short := bare(text)) <= 40 else None
