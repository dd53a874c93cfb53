"""Held-out items that are copies, or near copies, of training rows. No model is needed.

An index of words finds each item's neighbours, and `edits` says how it differs from them. Other
case, a typo or a greeting makes a copy. Other words may not: people often ask alike, and templates
differ in nothing else. So that is judged against a null: how near training rows are to each other.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sway.audit.edits import KINDS, Change, Kind, Text, light_edits, same_answer
from sway.audit.rows import Texts, TrainingRows
from sway.audit.words import WordIndex, template_of, words_of
from sway.stats.arrays import Floats, Ints, generator

_NEIGHBOURS = 8
_ROWS_A_PROMPT, OPEN_ENDED = 64, 50
"""So many rows with one prompt are compared. If they hold over so many answers, the prompt is like
"Write a poem", and only its answer can make an item a copy."""
_TEMPLATE_SHARE, _ROWS_TO_SEE_A_TEMPLATE = 0.95, 20
_ITEMS_TO_SEE_A_TEMPLATE = 10
_SLOT = 3
"""Where so many neighbours each have another word in one place, that is a slot of a template."""
_KNOWN_WORD = 10
"""A word in so many rows is no name or code, so one that no row has beside it is its typo."""
_STOCK_PHRASE, _EVERYDAY = 5, 0.01
"""Fewer words than this, with a filler that such a share of the rows use, are often two people's
own: "call my mother" and "please call my mother"."""
_NULL_ROWS = 2000
_FALSE_ALARMS = 0.01
"""The share of honest items that may be taken for copies with changed words."""
_EXCESS, _EXCESS_P = 2, 1e-3
"""Items less near than that are leaks too if there are clearly so many times more of them than
the null gives, since most of them then are."""


class Leak(NamedTuple):
    item: int
    """Its index among the held-out items."""
    row: int
    """The index of the training row that it copies."""
    kind: Kind

    @property
    def how(self) -> str:
        return KINDS[self.kind]


class _Match(NamedTuple):
    nearness: float
    """Infinite for what is a copy whatever the null says."""
    row: int
    kind: Kind


def find_leaks(train: TrainingRows, items: Sequence[Texts]) -> list[Leak]:
    """In the order of the items. For several sets of them, keep one `LeakFinder`."""
    return LeakFinder(train).find(items)


class LeakFinder:
    def __init__(self, train: TrainingRows) -> None:
        self.train = train
        self._openings = [(row, *ends) for row, own in train.earlier.items() for ends in own]
        """A chat's first exchanges are entries too, after those of the whole rows."""
        prompts, wholes = array("q"), array("q")

        def entries() -> Iterator[list[str]]:
            for entry in range(len(train) + len(self._openings)):
                said = self._said(entry)
                words = words_of(said.prompt) or said.prompt.split()
                prompts.append(hash("".join(words)))
                wholes.append(hash(said[:3]))
                yield words

        self._index = WordIndex(entries())
        self._prompts, self._wholes = _Groups(prompts), _Groups(wholes)
        self._found: dict[tuple[Texts, ...], list[Leak]] = {}
        self._has_plain_text = not all(train.answers)

    def find(self, items: Sequence[Texts]) -> list[Leak]:
        if (key := tuple(items)) not in self._found:  # several probes often share their items
            self._found[key] = self._find(key)
        return self._found[key]

    def _find(self, items: Sequence[Texts]) -> list[Leak]:
        whole = [
            (index, Text(form)) for index, item in enumerate(items) for form in self._forms(item)
        ]
        asked = [*whole, *self._without_their_template(items)]
        best: dict[int, _Match] = {}
        for place, found in enumerate(self._matches([text for _, text in asked])):
            (index, text), matches = asked[place], found
            if place >= len(whole):  # the template may set another task, so answers must agree
                matches = [
                    m._replace(kind="template" if m.kind == "copy" else m.kind)
                    for m in found
                    if same_answer(text, Text(self.train[m.row]))
                ]
            if matches := [*matches, *filter(None, [best.get(index)])]:
                best[index] = max(matches, key=lambda m: (m.nearness, -[*KINDS].index(m.kind)))
        unsure = np.array([m.nearness for m in best.values() if m.nearness < math.inf])
        others = len(items) - len(best) + len(unsure)
        least = _least_nearness(unsure, others, self._null) if len(unsure) else math.inf
        return [Leak(index, m.row, m.kind) for index, m in best.items() if m.nearness >= least]

    def neighbours(self, prompts: Sequence[str], most: int) -> list[Ints]:
        """For each prompt, the training rows that are most like it."""
        found = self._index.nearest([*map(words_of, prompts)], most)
        return [np.array([*map(self._row, entries)], np.intp) for entries in found]

    def _forms(self, item: Texts) -> list[Texts]:
        """Plain text that was trained on may hold a prompt together with its answer."""
        if item.answer and self._has_plain_text:
            return [item, Texts(f"{item.prompt} {item.answer}")]
        return [item]

    def _without_their_template(self, items: Sequence[Texts]) -> list[tuple[int, Text]]:
        """Where the items have an instruction that the training rows lack."""
        if len(items) < _ITEMS_TO_SEE_A_TEMPLATE:
            return []
        start, end = template_of([item.prompt for item in items])
        if all(map(self._is_template, words_of(f"{start} {end}"))):
            return []
        bare = (item.prompt.removeprefix(start).removesuffix(end) for item in items)
        return [
            (index, Text(items[index]._replace(prompt=prompt)))
            for index, prompt in enumerate(bare)
            if prompt.strip() and prompt != items[index].prompt
        ]

    def _said(self, entry: int) -> Texts:
        if entry < len(self.train):
            return self.train[entry]
        row, asked, answered = self._openings[entry - len(self.train)]
        whole = self.train[row]
        return Texts(whole.prompt[:asked], whole.answer[:answered], whole.context)

    def _row(self, entry: int) -> int:
        return entry if entry < len(self.train) else self._openings[entry - len(self.train)][0]

    @cached_property
    def _null(self) -> Floats:
        """How near a sample of the distinct training rows are to others, but for their copies."""
        distinct = np.flatnonzero(self._prompts.is_first)
        drawn = generator("leaks").permutation(distinct)[:_NULL_ROWS]
        found = self._matches([Text(self._said(entry)) for entry in drawn.tolist()], copies=False)
        return np.array(
            [max((m.nearness for m in own if m.kind == "words"), default=0.0) for own in found]
        )

    def _matches(self, texts: Sequence[Text], *, copies: bool = True) -> Iterator[list[_Match]]:
        queries = [text.words for text in texts]
        nearest = self._index.nearest(queries, _NEIGHBOURS + (not copies), self._prompts.is_first)
        for text, entries in zip(texts, nearest, strict=True):
            own = hash(text.letters)
            if copies and (found := self._copy(text)):
                yield [found]
                continue
            keys = [key for key in self._prompts.keys[entries].tolist() if key != own]
            edited = [*filter(None, (self._edited(text, key) for key in keys))]
            yield [self._judged(text, *one, keys, len(edited)) for one in edited]

    def _copy(self, text: Text) -> _Match | None:
        for entry in self._wholes.members(hash(text.said[:3])):
            if self._said(entry)[:3] == text.said[:3]:
                return _Match(math.inf, self._row(entry), "copy")
        found = self._edited(text, hash(text.letters))
        return _Match(math.inf, self._row(found[0]), "copy") if found and not found[1] else None

    def _edited(self, text: Text, key: int) -> tuple[int, list[Change]] | None:
        """Of the entries with one prompt, the first of which `text` is a light edit."""
        rows = {entry: Text(self._said(entry)) for entry in self._prompts.members(key)}
        if len(rows) > 1:
            agreeing = {entry: row for entry, row in rows.items() if same_answer(text, row)}
            is_open = len({row.said.answer for row in rows.values()}) > OPEN_ENDED
            distinct = {
                (row.said.prompt, row.said.context): (e, row) for e, row in reversed(rows.items())
            }
            rows = agreeing if is_open else agreeing | dict(reversed(distinct.values()))
        for entry, row in rows.items():
            if (changes := light_edits(text, row, self._is_template)) is not None:
                return entry, changes
        return None

    def _is_template(self, word: str) -> bool:
        size = len(self._index)
        return (
            size >= _ROWS_TO_SEE_A_TEMPLATE
            and self._index.texts_with(word) >= _TEMPLATE_SHARE * size
        )

    def _judged(
        self, text: Text, entry: int, changes: list[Change], neighbours: list[int], rivals: int
    ) -> _Match:
        row = Text(self._said(entry))
        differs = same_answer(text, row) is False
        doubtful = [c for c in changes if not self._is_slight(text, c, neighbours)]
        if not doubtful:
            kind = [*KINDS][max(([*KINDS].index(change.kind) for change in changes), default=0)]
            return _Match(math.inf, self._row(entry), kind)
        if differs and any(change.kind != "filler" for change in doubtful):
            return _Match(0.0, self._row(entry), "words")
        # Rare words in common are seldom chance. Nor is a rare word that changes no answer.
        added = {word for change in doubtful if not change.theirs for word in change.ours}
        telling = sorted({*text.words} & {*row.words} | added)
        counts = [max(self._index.texts_with(word), 1) for word in telling]
        rarity = float(np.log((len(self._index) + 1) / np.array(counts)).sum())
        changed = sum(change.size if change.kind == "words" else 1 for change in doubtful)
        crowd = rivals if any(change.theirs for change in doubtful) else 1
        return _Match(rarity / changed / crowd, self._row(entry), "words")

    def _is_slight(self, text: Text, change: Change, neighbours: list[int]) -> bool:
        if change.kind == "typo":
            return self._is_typo(text, change, neighbours)
        if change.kind == "filler" and len(text.words) - len(change.ours) < _STOCK_PHRASE:
            counts = map(self._index.texts_with, [*change.ours, *change.theirs])
            return min(counts) < _EVERYDAY * len(self._index)
        return change.kind != "words"

    def _is_typo(self, text: Text, change: Change, neighbours: list[int]) -> bool:
        """One letter also parts "cat" from "car", and one name or code from the next."""
        ours, theirs = (min(map(self._index.texts_with, w)) for w in (change.ours, change.theirs))
        if ours > 0 and theirs > 1:
            return False
        if max(ours, theirs) >= _KNOWN_WORD:
            return True
        before, after = text.words[: change.at], text.words[change.at + len(change.ours) :]
        if not (before or after):
            return False
        others = (Text(self._said(self._prompts.members(key)[0])).words for key in neighbours)
        fitting = sum(
            words[: len(before)] == before and words[len(before) + len(change.theirs) :] == after
            for words in others
        )
        return fitting < _SLOT


class _Groups:
    """Entries by a hash, in a few bytes each."""

    def __init__(self, keys: "array[int]") -> None:
        self.keys = np.asarray(keys)
        self._order = np.argsort(self.keys, kind="stable")
        self._sorted = self.keys[self._order]
        self.is_first = np.ones(len(keys), bool)
        self.is_first[self._order[1:]] = self._sorted[1:] != self._sorted[:-1]

    def members(self, key: int) -> list[int]:
        first, last = self._sorted.searchsorted(key), self._sorted.searchsorted(key, "right")
        members: list[int] = self._order[first:last][:_ROWS_A_PROMPT].tolist()
        return members


def _least_nearness(found: Floats, items: int, null: Floats) -> float:
    """The lowest nearness that honest items seldom reach, or reach far less often than these."""
    from scipy.stats import binom

    levels = np.unique(found[found > 0])
    reached = len(found) - np.searchsorted(np.sort(found), levels)
    honest = len(null) - np.searchsorted(np.sort(null), levels)
    expected = np.minimum(_EXCESS * (honest + 1) / (len(null) + 1), 1)
    excess = binom.sf(reached - 1, items, expected) <= _EXCESS_P
    return float(levels[(honest <= _FALSE_ALARMS * len(null)) | excess].min(initial=math.inf))
