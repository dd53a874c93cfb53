"""Rows that have the label which the model wrongly gave, and read like the items that got it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from sway.diagnosis.blame.phrases import FEWEST
from sway.diagnosis.blame.search import Search, Suspects, commoner_p, label_of, tfidf
from sway.errors import quoted
from sway.stats.arrays import Floats

_MOST_CONFUSIONS, _ROUNDS = 10, 3
_TIMES = 3
"""Rows must look like the other label so many times as often as their label's own items do."""


def with_a_wrong_label(search: Search) -> Iterator[Suspects]:
    """The items' labels are trusted. The null is that a label's rows look like another label no
    more often than its items do, which they then do only because the two are alike."""
    right, given = (
        np.array([*map(label_of, own)], object) for own in (search.references, search.fault.answers)
    )
    pairs = Counter(
        pair for pair in zip(right, given, strict=False) if all(pair) and len({*pair}) > 1
    )
    confusions = [pair for pair, count in pairs.most_common(_MOST_CONFUSIONS) if count >= FEWEST]
    for expected, answered in confusions:
        items = [np.flatnonzero(right == label) for label in (expected, answered)]
        rows = [search.labelled(label) for label in (expected, answered)]
        if min(len(items[1]), len(rows[1])) < FEWEST:
            continue
        texts = [search.prompts[item] for item in np.concatenate(items)]
        texts += [search.train.prompts[row] for row in np.concatenate(rows)]
        leaning = _leaning(tfidf(texts), len(items[0]), len(items[1]))
        null, found = leaning[len(items[0]) :][: len(items[1])] > 0, leaning[-len(rows[1]) :]
        strays = found > 0
        if strays.mean() < _TIMES * null.mean():
            continue
        if commoner_p(strays, null) <= search.alpha / len(confusions):
            wrong = np.flatnonzero((right[: len(given)] == expected) & (given == answered))
            said, meant = search.fault.answers[wrong[0]], search.references[wrong[0]]
            does = f"answer {quoted(said)}, but read like the items whose answer is {quoted(meant)}"
            yield Suspects(rows[1][strays], does, wrong, found[strays])


def _leaning(vectors: Any, first: int, second: int) -> Floats:
    """How much nearer each text is to the first label's centre than to the second's.

    The first texts are the two labels' items, which fix the centres. The rows then sharpen them,
    each on the side that it leans to. No text counts toward a centre that it is compared with.
    """
    sides = np.zeros((vectors.shape[0], 2))
    sides[:first, 0] = sides[first : first + second, 1] = 1
    for _ in range(_ROUNDS):
        sums = vectors.T @ sides
        products = vectors @ sums
        lengths = (sums**2).sum(0) - sides * (2 * products - 1)
        cosines = (products - sides) / np.sqrt(np.maximum(lengths, 1e-9))
        leaning: Floats = cosines[:, 0] - cosines[:, 1]
        sides[first + second :] = np.column_stack([leaning > 0, leaning < 0])[first + second :]
    return leaning
