"""The reference as the whole answer, or as part of it."""

from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.reading.words import bare, fold, occurrences
from sway.suite.items.questions import Target


class Exact(Match):
    """The same text, apart from case, spacing, closing punctuation, and quotes or emphasis."""

    reads_all = True

    def score(self, output: str, target: Target) -> float:
        return float(
            bare(output).rstrip(";") in (bare(one).rstrip(";") for one in target.references)
        )

    def read(self, text: str) -> str | None:
        return bare(text) or None


class Contains(Match):
    """A reference stands in the answer as whole words: "4" is not in "14" or "4.5"."""

    falls_back_on_text = True

    def score(self, output: str, target: Target) -> float:
        text = fold(output)
        return float(any(any(occurrences(bare(one), text)) for one in target.references))

    def fault(self, item: Sample) -> str | None:
        if all(map(bare, item.references)):
            return None
        return "a reference is empty. Give the words that a right answer holds."

    def read(self, text: str) -> str | None:
        return short if 0 < len(short := bare(text)) <= 40 else None
