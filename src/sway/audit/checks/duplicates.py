"""Rows that repeat an earlier row."""

from collections.abc import Iterator

import numpy as np

from sway.audit.corpus import Corpus, firsts
from sway.audit.findings import Flag, counted, flag, is_harmful
from sway.errors import plural

_MANY_TIMES = 10
"""About so many passes over a text are enough for a model to learn it by heart."""
_OUTWEIGHS = 5
"""Times the copies of the usual row. If all rows are repeated alike, that is only more epochs."""


def duplicates(corpus: Corpus) -> Iterator[Flag]:
    rows, first = corpus.rows, corpus.first_copy
    if rows.rejected:  # one chosen answer is often set against several
        first = firsts((copy, rows.rejected.get(i)) for i, copy in enumerate(first.tolist()))
    sizes = np.bincount(first)[first]
    copies = np.flatnonzero(first != np.arange(len(rows)))
    if not len(copies):
        return
    many = max(_MANY_TIMES, _OUTWEIGHS * np.median(sizes[corpus.distinct]))
    stops = is_harmful(int(np.sum(sizes[copies] >= many)), len(rows))
    yield flag(
        "duplicate",
        rows,
        copies[np.argsort(-sizes[copies], kind="stable")],
        f"{counted(len(copies), len(rows))} repeat an earlier row; the commonest occurs "
        f"{plural(int(sizes.max()), 'time')}",
        "Keep one copy of each. A row that outweighs the others is learned by heart.",
        stops_gate=stops,
        drop=True,
        note=lambda i: f"as {rows.unit} {rows.lines[first[i]]}, {sizes[i]:,} times in all",
    )
