"""One fault beside the training rows: what every way of blaming them reads."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.audit.leaks import LeakFinder
from sway.audit.rows import TrainingRows, texts_of
from sway.audit.words import words_of
from sway.probes.symptoms import Fault
from sway.stats.arrays import Floats, Ints

Flags = NDArray[np.bool_]
Test = Callable[[str], bool]

_NEIGHBOURS, _ROWS_READ = 10, 1000


@dataclass(frozen=True)
class Suspects:
    """Training rows that do one thing, and the failing items that this explains."""

    rows: Ints
    does: str
    """Reads on from "412 rows"."""
    items: Ints
    strength: Floats | None = None
    """By which the rows are ranked. Unset: by how like those items they are."""
    test: Test | None = None
    """What found them, if that was something in their answers."""


def label_of(answer: str) -> str:
    return " ".join(words_of(answer)) or answer.strip()


def flags(test: Test, texts: Sequence[str]) -> Flags:
    known = {text: test(text) for text in set(texts)}
    return np.fromiter(map(known.__getitem__, texts), bool, len(texts))


def commoner_p(one: Flags, other: Flags) -> float:
    """Fisher's test that flags are set more often in `one`."""
    from scipy.stats import fisher_exact

    table = [[own.sum(), (~own).sum()] for own in (one, other)]
    return float(fisher_exact(table, alternative="greater").pvalue)


def tfidf(texts: Sequence[str]) -> Any:
    """Sparse vectors of length 1. Pieces of words make other forms of a word alike."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    def terms(text: str) -> list[str]:
        words = words_of(text)
        return ["", *words, *(f"{word[:4]}-" for word in words if len(word) > 3)]

    return TfidfVectorizer(analyzer=terms, sublinear_tf=True, dtype=np.float32).fit_transform(texts)


class Search:
    """Its items are the failing ones, then the probe's others."""

    def __init__(self, fault: Fault, finder: LeakFinder, alpha: float) -> None:
        self.fault, self.alpha, self._finder = fault, alpha, finder
        self.train: TrainingRows = finder.train
        items = [*fault.asked, *(fault.others or ())]
        self.failing = np.arange(len(fault.asked))
        self.prompts = [texts_of(item).prompt for item in items]
        self.references = [next(iter(item.target.references), "") for item in items]

    def written(self, row: int) -> list[str]:
        """What a row taught the model to write: each of its replies, or all of a plain text."""
        train = self.train
        return train.replies_of(row) if train.answers[row] else [train.prompts[row]]

    def rows_that(self, test: Test) -> Flags:
        found = flags(
            test, [a or p for p, a in zip(self.train.prompts, self.train.answers, strict=True)]
        )
        for row in self.train.earlier:
            found[row] = any(map(test, self.written(row)))
        return found

    @cached_property
    def _rows_by_label(self) -> dict[str, list[int]]:
        wanted = {*map(label_of, [*self.fault.answers, *self.references])}
        labels = {answer: label_of(answer) for answer in set(self.train.answers)}
        rows = defaultdict(list)
        for row, answer in enumerate(self.train.answers):
            if labels[answer] in wanted:
                rows[labels[answer]].append(row)
        return rows

    def labelled(self, label: str) -> Ints:
        """The rows whose whole answer is this one, which an item has or was given."""
        return np.array(self._rows_by_label.get(label, []), np.intp)

    @cached_property
    def _neighbours(self) -> list[Ints]:
        return self._finder.neighbours(self.prompts, _NEIGHBOURS)

    @property
    def taught(self) -> list[str]:
        """What the rows most like the failing items say, and some from all through the file."""
        near = np.concatenate(self._neighbours[: len(self.failing)])
        parts = (near, np.arange(len(self.train)))
        rows = np.union1d(*(part[:: len(part) // _ROWS_READ + 1] for part in parts))
        return [text for row in rows for text in self.written(row)]

    def share_nearby(self, rows: Flags) -> Floats:
        """Among the rows most like each item. One more is counted, so that it is never 1."""
        return np.array([rows[near].sum() / (len(near) + 1) for near in self._neighbours])
