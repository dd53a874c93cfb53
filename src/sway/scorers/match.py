"""The simple form of a scorer: one answer against its references."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache

from sway.scorers.base import Sample, Score, Scorer
from sway.suite.items.questions import Target

ONLY_FORM = "right but for its form"


class Match(Scorer):
    reads_columns = False

    @abstractmethod
    def score(self, output: str, target: Target) -> float:
        """From 0 to 1. Shuffles call it on many pairs, so cache the work on each text."""

    def unwrapped(self, output: str) -> Sequence[str]:
        """What the answer might be without its wrapping, if this match counts that against it."""
        return ()

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        read, scores = cache(self.read), []
        for one in samples:
            value = self.score(one.answer, one.target)
            inside = self.unwrapped(one.answer) if value == 0 else ()
            if any(self.score(text, one.target) == 1 for text in inside):
                scores.append(Score(value, read(one.answer), ONLY_FORM, only_form=True))
            else:
                scores.append(Score(value, read(one.answer)))
        return scores
