"""Labels that the labels of similar prompts contradict, the least likely first."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.audit.corpus import Corpus, Labels
from sway.audit.findings import Flag, NotChecked, counted, flag
from sway.errors import quoted
from sway.stats.arrays import Floats, Ints, group_means
from sway.stats.shares import share_limits

Embed = Callable[[Sequence[str]], NDArray[np.float32]]

FEWEST_ROWS = 40
_ROWS_A_LABEL = 5
"""With fewer, a label's rows are no evidence against each other."""
_NEIGHBOURS, _TEMPERATURE = 20, 0.1
_ROWS_AT_ONCE = 1000
_WIDESPREAD = 0.1
"""Of the clearest cases. Data sets that people labelled well have up to about 0.03 there."""
_LEVEL = 0.15
"""Wrong labels are as common among the next clearest cases, whereas the errors on a task that is
only hard climb toward chance. They may go this share of the way."""
_LIKELIER, _TAIL = 5, 0.05


def label_noise(
    corpus: Corpus, labels: Labels, usable: Ints, embed: Embed, most: int
) -> Iterator[Flag]:
    """Of the `usable` rows, up to `most` are read."""
    drawn = np.sort(np.array(corpus.sample(usable, most, "label noise"), np.intp))
    drawn = drawn[np.bincount(labels.codes[drawn])[labels.codes[drawn]] >= _ROWS_A_LABEL]
    present, given = np.unique(labels.codes[drawn], return_inverse=True)
    if len(drawn) < FEWEST_ROWS or len(present) < 2:
        raise NotChecked(f"it takes {FEWEST_ROWS} rows, and {_ROWS_A_LABEL} for each label")
    chances = label_chances(embed([corpus.own_words(index) for index in drawn.tolist()]), given)
    likeliest, own = chances.argmax(axis=1), chances[np.arange(len(given)), given]
    floor, next_floor, count = _disagreement(chances, given)
    chance = 1 - np.bincount(given).max() / len(given)
    is_level = next_floor - floor <= _LEVEL * (chance - floor)
    if floor > (2 / 3 if is_level else 1 / 2) * chance:
        raise NotChecked("similar prompts do not have the same label here, even in clear cases")
    widespread = is_level and share_limits(floor, count, _TAIL)[0] >= _WIDESPREAD

    # Confident learning (Northcutt et al., 2021): another label counts once it is as likely as it
    # usually is on its own rows. That alone would miss about half, so a far likelier one does too.
    is_sure = chances.max(axis=1) >= group_means(own, given)[likeliest]
    is_unlikely = own * _LIKELIER <= chances.max(axis=1)
    doubted = np.flatnonzero((likeliest != given) & (is_sure | is_unlikely))
    if not len(doubted):
        return
    doubted = doubted[np.argsort(own[doubted], kind="stable")]
    instead = dict(zip(drawn[doubted].tolist(), present[likeliest[doubted]].tolist(), strict=True))
    noun = "rows" if len(usable) <= most else "sampled rows"
    message = (
        f"{counted(len(doubted), len(drawn), noun)} have a label that similar prompts contradict"
    )
    yield flag(
        "label_noise",
        corpus.rows,
        [*instead],
        f"{message}, as do {floor:.0%} of even the clearest cases" if widespread else message,
        "Find out how the labels went wrong, and label these rows again."
        if widespread
        else "Read them from the top, where most are wrong, and correct those that are.",
        stops_gate=widespread,
        drop=widespread,
        note=lambda index: f"similar prompts have {quoted(labels.names[instead[index]])}",
    )


def label_chances(embeddings: NDArray[Any], labels: Ints) -> Floats:
    """For each row, how likely each label is by the other rows alone. Neighbours see small
    clusters and a linear model sees broad trends, and their mean ranks better than either."""
    from sklearn.preprocessing import normalize

    points = normalize(embeddings)
    return (_by_neighbours(points, labels) + _by_ridge(points, labels)) / 2


def _by_neighbours(points: NDArray[Any], labels: Ints) -> Floats:
    from scipy.special import softmax

    chances, count = np.zeros((len(points), labels.max() + 1)), min(_NEIGHBOURS, len(points) - 1)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(points)))
        cosines = points[rows] @ points.T
        cosines[rows - start, rows] = -np.inf
        nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
        weights = softmax(np.take_along_axis(cosines, nearest, axis=1) / _TEMPERATURE, axis=1)
        np.add.at(chances, (rows[:, None], labels[nearest]), weights)
    return chances


def _by_ridge(points: NDArray[Any], labels: Ints) -> Floats:
    """Ridge regression gives its leave-one-out predictions without a refit."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax, softmax

    x, y = np.c_[points, np.ones(len(points))], np.eye(labels.max() + 1)[labels]
    solved = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T)
    leverage = np.einsum("ij,ji->i", x, solved)[:, None]
    scores = (x @ (solved @ y) - leverage * y) / (1 - leverage)

    def loss(scale: float) -> float:
        return -float(log_softmax(scale * scores, axis=1)[np.arange(len(y)), labels].mean())

    fit = minimize_scalar(loss, bounds=(0, 50), method="bounded", options={"xatol": 0.1})
    chances: Floats = softmax(fit.x * scores, axis=1)
    return chances


def _disagreement(chances: Floats, labels: Ints) -> tuple[float, float, int]:
    """How often the likeliest label is not the given one in the clearest quarter of the rows, and
    in the next; and how many rows a quarter has."""
    second, first = np.partition(chances, -2, axis=1)[:, -2:].T
    differs = (chances.argmax(axis=1) != labels)[np.argsort(second - first, kind="stable")]
    clearest, following, *_ = np.array_split(differs, 4)
    return float(clearest.mean()), float(following.mean()), len(clearest)
