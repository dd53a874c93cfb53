"""The held-out items beside the training rows: what they copy, and what training lacks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sway.audit.corpus import Corpus
from sway.audit.findings import Flag, counted, flag, is_harmful, lines_of
from sway.audit.leaks import OPEN_ENDED, find_leaks
from sway.audit.rows import TrainingRows
from sway.errors import listing, quoted
from sway.stats.arrays import Ints

_MANY_LEAKS = 0.1
"""Honest splits of public data have up to 3%, and a small sample of one may have a few times that.
Far more means that the split went wrong, and then there are paraphrases too, which go unseen."""


def leaks(corpus: Corpus, heldout: TrainingRows) -> Iterator[Flag]:
    train, items = corpus.rows, [heldout[index] for index in range(len(heldout))]
    found = {leak.item: leak for leak in find_leaks(train, items)}
    if not found:
        return
    stops = is_harmful(len(found), len(heldout), _MANY_LEAKS)

    def note(item: int) -> str:
        leak = found[item]
        return f"{train.place(train.lines[leak.row])} is {leak.how}: {train.prompts[leak.row]}"

    listed = flag(
        "leak",
        heldout,
        [*found],
        f"{counted(len(found), len(heldout), 'held-out items')} are copies or near copies of "
        "training rows",
        "Split the data again, so that all the copies of a row fall on one side."
        if stops
        else 'Name the training file as "train", and sway leaves them out of held-out figures.',
        stops_gate=stops,
        note=note,
    )
    copied = _with_the_same_prompt(corpus, [leak.row for leak in found.values()])
    yield replace(listed, to_drop=lines_of(train, copied))


def _with_the_same_prompt(corpus: Corpus, indices: Sequence[int]) -> Ints:
    prompts = corpus.first_with_prompt
    is_open = np.bincount(prompts[corpus.distinct])[prompts] > OPEN_ENDED
    same = np.isin(prompts, prompts[indices]) & ~is_open
    return np.union1d(np.flatnonzero(same), corpus.with_copies(indices))


def coverage(corpus: Corpus, heldout: TrainingRows) -> Iterator[Flag]:
    """A label that was never shown cannot be learned. A new topic may be what is being tested."""
    if labels := corpus.labels:
        found = [labels.read(heldout.replies_of(index)[-1]) for index in range(len(heldout))]
        yield from _lacking("label", heldout, found, set(labels.names), can_stop=True)
    if topics := {topic.casefold() for topic in set(corpus.rows.topics) if topic}:
        found = [topic and topic.casefold() for topic in heldout.topics]
        yield from _lacking("topic", heldout, found, topics, can_stop=False)


def _lacking(
    noun: str,
    heldout: TrainingRows,
    found: Sequence[str | None],
    known: set[str],
    *,
    can_stop: bool,
) -> Iterator[Flag]:
    new = {index: name for index, name in enumerate(found) if name and name not in known}
    if not new:
        return
    names = (quoted(name) for name, _ in Counter(new.values()).most_common())
    yield flag(
        "coverage",
        heldout,
        [*new],
        f"{counted(len(new), len(heldout), 'held-out items')} have a {noun} that no training row "
        f"has: {listing(names, 5)}",
        f"Add training rows for each such {noun}, or spell it alike in both files.",
        stops_gate=can_stop and is_harmful(len(new), len(heldout)),
        note=lambda index: f"the {noun} {quoted(new[index])}",
    )
