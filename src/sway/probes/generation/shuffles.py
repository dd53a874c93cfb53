"""Nulls that need no other model: answers against other items' references, and one for all."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sway.probes.base import ProbeContext
from sway.probes.criteria import BeatsShuffles, Criterion, Holds
from sway.results.text import number
from sway.scorers.reading.answer import Answer
from sway.scorers.scoring import Scoring, values_of
from sway.stats.arrays import Floats, Ints, codes
from sway.stats.shuffles import LabelShuffler

_CONSTANTS_TRIED = 3
_OF_ITS_SCORE, _OF_THE_REST = 0.1, 0.05
"""Copying one word from the question beats the shuffles. So a graded score must also lead theirs
by this share of itself, or, where all answers are much alike, of what they leave to gain."""


def beats_shuffles(
    context: ProbeContext, scoring: Scoring, answers: Sequence[Answer], units: Ints, rows: Ints
) -> list[Criterion]:
    """One of the `rows` stands for each unit. Empty if all have the same right answer."""
    if not scoring.scorer.follows_references():
        return []
    # A chat's last turn stands for it, since its first may be the same in all.
    turns = [sum(t.role == "assistant" for t in item.conversation) for item in scoring.scorer.items]
    rows = rows[np.argsort(-np.array(turns)[rows], kind="stable")]
    rows = context.rng("blocks").permutation(rows[np.unique(units[rows], return_index=True)[1]])
    rows = rows[: scoring.budget.most_items]
    items = [scoring.scorer.items[row] for row in rows]
    labels = codes(item.references or item.question for item in items)
    if not labels.any() and len(rows) > 1:
        return []
    num_blocks = math.ceil(len(rows) / scoring.budget.block_for(len(rows)))
    blocks = np.array_split(rows, num_blocks)
    smallest_p = math.prod(  # no shuffle takes a reference out of its block
        LabelShuffler(own, np.arange(len(own))).smallest_p(named=True)
        for own in np.array_split(labels, num_blocks)
    )
    pairs = [(said, row) for block in blocks for said in block for row in block]
    values = scoring.values(
        context, [answers[said] for said, _ in pairs], [row for _, row in pairs]
    )
    cells = np.split(np.nan_to_num(values), np.cumsum([len(block) ** 2 for block in blocks])[:-1])
    tables = [own.reshape(len(block), -1) for own, block in zip(cells, blocks, strict=True)]

    ignores_the_item = all((table == table[:, :1]).all() for table in tables)
    if ignores_the_item and np.nansum(values) and not scoring.scorer.needs_references:
        return []  # such as a function that only checks an answer's length

    def draws(rng: np.random.Generator, count: int) -> Floats:
        total = np.zeros(count)
        for table in tables:
            at = np.arange(len(table))
            total += table[at, rng.permuted(np.tile(at, (count, 1)), axis=1)].sum(1)
        return total / len(rows)

    own = sum(np.trace(table) for table in tables) / len(rows)
    others = sum(table.sum() / len(table) for table in tables) / len(rows)
    criteria: list[Criterion] = [
        BeatsShuffles(
            name="shuffled_references",
            claim="its answers fit their own questions",
            against="other questions",
            method="shuffled_references",
            observed=own,
            draws=draws,
            smallest_p=smallest_p,
            more_data="more items, with different right answers",
        )
    ]
    if scoring.graded:
        criteria.append(
            Holds(
                name="depends_on_question",
                condition=own - others >= min(_OF_ITS_SCORE * own, _OF_THE_REST * (1 - others)),
                holds="its answers depend on their questions",
                fails=f"its answers hardly depend on the question: they score {number(own, 2)} "
                f"against their own references, and {number(others, 2)} against other items'",
            )
        )
    return criteria


def best_constant(context: ProbeContext, scoring: Scoring, rows: Ints) -> tuple[str, float] | None:
    """Of the commonest right answers, the one that does best on all `rows`, and its mean score."""
    if not scoring.scorer.follows_references():
        return None
    items = [scoring.scorer.items[row] for row in rows]
    counts = Counter(text for item in items for text in dict.fromkeys(item.references))
    repeated = [text for text, count in counts.most_common(_CONSTANTS_TRIED) if count > 1]

    def score(text: str) -> float:
        if scoring.scorer.cost != "text":  # any scorer accepts a reference word for word
            return counts[text] / len(items)
        scores = context.score(scoring.scorer, [item.answered(text) for item in items])
        return float(np.nan_to_num(values_of(scores)).mean())

    return max(((text, score(text)) for text in repeated), key=lambda one: one[1], default=None)
