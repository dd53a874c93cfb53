"""Abstention, the guard, families and the baseline, on six rows that can be checked by eye."""

import numpy as np
import pytest

from sway.probes.linear_head.metrics import Predictions
from sway.probes.linear_head.rows import Example

#   id, label, baseline, tags, and the probabilities of act, ask and chat
TABLE = [
    ("a", "act", "chat", "", (0.9, 0.05, 0.05)),
    ("b", "act", "act", "", (0.5, 0.3, 0.2)),
    ("c", "ask", "ask", "question", (0.6, 0.3, 0.1)),
    ("d", "chat", "act", "negation; question", (0.8, 0.1, 0.1)),
    ("e", "chat", "act", "negation", (0.1, 0.2, 0.7)),
    ("f", "ask", None, "", (0.3, 0.4, 0.3)),
]


def predictions(guard="act", units=range(6)):
    return Predictions(
        rows=[Example(text=i, label=label, baseline=b, tags=t) for i, label, b, t, _ in TABLE],
        ids=[row[0] for row in TABLE],
        units=np.array(units),
        classes=["act", "ask", "chat"],
        probabilities=np.array([row[-1] for row in TABLE]),
        guard_class=guard,
    )


def scores(guard="act"):
    return predictions(guard).metrics([0.6, 0.85, 0.95], np.random.default_rng(0))


def values(record):
    return tuple(dict(record).values())


def test_abstention():
    low, high, none = map(values, scores().abstention)
    assert low == pytest.approx((0.6, 4, 4 / 6, 2 / 4, (1 / 2 + 0 + 2 / 3) / 3, 2))
    assert high == pytest.approx((0.85, 1, 1 / 6, 1, 1, 0))
    assert none == (0.95, 0, 0, None, None, 0)


def test_the_guard():
    found = scores()
    assert list(map(values, found.guard_sweep)) == [
        (0.6, 1 / 3, 1 / 2, 2, ["c", "d"]),
        (0.85, 1, 1 / 2, 0, []),
        (0.95, None, 0, 0, []),
    ]
    assert [(case.id, case.confidence) for case in found.guard_cases] == [("d", 0.8), ("c", 0.6)]
    assert found.guard_false_rate == 2 / 6


def test_families():
    by_tag = {tag: values(score) for tag, score in scores().by_tag.items()}
    assert by_tag == {"negation": (2, 0.5, 1), "question": (2, 0, 2)}


def test_the_baseline_is_compared_where_it_has_an_answer():
    found = scores().baseline
    assert (found.count, found.accuracy, found.head_accuracy) == (5, 2 / 5, 3 / 5)
    assert (found.fixed, found.broken, found.both_wrong) == (["a", "e"], ["c"], ["d"])
    assert (found.guard_repaired, found.guard_new, found.guard_shared) == (["e"], ["c"], ["d"])


def test_a_group_has_one_vote():
    found = predictions(units=[0, 0, 1, 1, 2, 2]).against(["nothing"] * 6)
    assert (found.mcnemar_p, found.grouped_p) == pytest.approx((2 / 2**4, 2 / 2**2))


def test_without_a_guard_its_counts_are_null_and_not_zero():
    found = scores(guard=None)
    assert (found.guard_false_rate, found.guard_sweep) == (None, [])
    assert (found.baseline.guard_new, found.by_tag["negation"].guard_false_positives) == (
        None,
        None,
    )
