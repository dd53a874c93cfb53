"""The simple form of a scorer: one answer against its references."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache

from sway.scorers.base import Sample, Score, Scorer
from sway.suite.items.questions import Target


class Match(Scorer):
    reads_columns = False

    @abstractmethod
    def score(self, output: str, target: Target) -> float:
        """From 0 to 1. Shuffles call it on many pairs, so cache the work on each text."""

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        read = cache(self.read)
        return [Score(self.score(one.answer, one.target), read(one.answer)) for one in samples]
