"""Overlap in words."""

from collections import Counter
from functools import lru_cache

from sway.scorers.match import Match
from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.words import bare, words
from sway.suite.items.questions import Target

_ARTICLES = ("a", "an", "the")


@lru_cache(maxsize=REMEMBERED)
def _bag(text: str) -> frozenset[tuple[str, int]]:
    """Repeats are numbered, so that sets intersect as counts do."""
    every = words(text) or [bare(text)]
    counts = Counter([word for word in every if word not in _ARTICLES] or every)
    return frozenset((word, k) for word, count in counts.items() for k in range(count))


class F1(Match):
    """Token F1, without case, punctuation or English articles. Chinese counts by character."""

    graded = reads_all = True

    def score(self, output: str, target: Target) -> float:
        said = _bag(output)
        return max(
            2 * len(said & bag) / (len(said) + len(bag)) for bag in map(_bag, target.references)
        )
