"""The training rows behind a probe's faults: found, ranked, and put into words."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np

from sway.audit.leaks import LeakFinder
from sway.audit.rows import TrainingRows
from sway.diagnosis.blame import habits, labels, omissions, triggers
from sway.diagnosis.blame.phrases import FEWEST, Phrase
from sway.diagnosis.blame.search import Flags, Search, Suspects, tfidf
from sway.errors import plural
from sway.probes.symptoms import Fault
from sway.results.exhibits import Table
from sway.results.text import excerpt
from sway.results.training import Blame, BlamedGroup, BlamedRow
from sway.stats.arrays import Ints
from sway.suite.items import Items

ARTIFACT = "training_rows.jsonl"

_NEARLY_ALL = 0.8
"""What so many of the rows do is the data's nature, and dropping them is no way to mend it."""
_OVERLAP = 0.7
"""A group with this share of its rows in another says nothing new."""
_LISTED, _IN_THE_TABLE, _IN_THE_SUMMARY, _ITEMS_A_ROW = 50, 20, 3, 10
_MOST_COMPARED, _EXCERPT, _CELL = 100, 200, 70


@dataclass(frozen=True)
class _Group:
    suspects: Suspects
    rows: Ints
    """The likeliest first."""
    items: list[list[str]]
    """For the first of those."""


@dataclass(frozen=True)
class Blamed:
    train: TrainingRows
    groups: list[_Group]
    of_the_whole: list[str]
    """What nearly every row does."""

    @property
    def summary(self) -> str:
        source = self.train.source
        if not self.groups:
            said = self.of_the_whole[:1] or [
                "The cause may lie in the training, or in what it lacks."
            ]
            return f"No rows of {source} stand out as having taught this. {said[0]}"
        said = [self._summary(group) for group in self.groups[:_IN_THE_SUMMARY]]
        if others := sum(len(group.rows) for group in self.groups[_IN_THE_SUMMARY:]):
            said.append(f"The evidence has {plural(others, 'more row')}.")
        return f"In {source}, {' '.join(said)} Read them, then mend or drop them and train again."

    def _summary(self, group: _Group) -> str:
        first = f"{self.train.unit} {self.train.lines[group.rows.min()]:,}"
        return f"{len(group.rows):,} rows, from {first}, {group.suspects.does}."

    @property
    def evidence(self) -> Blame:
        named = chain.from_iterable(zip_longest(*map(self._named, self.groups)))
        return Blame(
            training_file=self.train.source,
            training_summary=self.summary,
            training_rows=[*islice(filter(None, named), _LISTED)],
            training_groups=[
                BlamedGroup(
                    summary=self._summary(group),
                    lines=[self.train.lines[row] for row in group.rows],
                    num_items=len(group.suspects.items),
                )
                for group in self.groups
            ],
        )

    def _named(self, group: _Group) -> Iterator[BlamedRow]:
        for row, items in zip(group.rows, group.items, strict=False):
            yield BlamedRow(
                line=self.train.lines[row],
                reason=_reason(group),
                prompt=excerpt(self.train.prompts[row], _EXCERPT),
                answer=excerpt(self.train.answers[row], _EXCERPT),
                items=items,
            )

    @property
    def table(self) -> Table:
        cells = chain.from_iterable(zip_longest(*map(self._cells, self.groups)))
        return Table(
            title="Training rows that may have taught it",
            columns=[self.train.unit, "prompt", "answer"],
            rows=[*islice(filter(None, cells), _IN_THE_TABLE)],
        )

    def _cells(self, group: _Group) -> Iterator[list[str | int | float | None]]:
        train, test = self.train, group.suspects.test
        shown = test.excerpt if isinstance(test, Phrase) else excerpt
        for row in group.rows[:_IN_THE_TABLE]:
            prompt, answer = train.prompts[row], train.answers[row]
            yield [train.lines[row], excerpt(prompt, _CELL), shown(answer, _CELL)]

    @property
    def file(self) -> bytes:
        """Every row that is named, whole."""
        records = (
            {
                "line": self.train.lines[row],
                "reason": _reason(group),
                "prompt": self.train.prompts[row],
                "answer": self.train.answers[row],
            }
            for group in self.groups
            for row in group.rows
        )
        return "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in records).encode()


def _reason(group: _Group) -> str:
    return f"one of {len(group.rows):,} rows that {group.suspects.does}"


def blame(faults: Sequence[Fault], finders: Sequence[LeakFinder], alpha: float) -> Blamed:
    """In the first source of training data in which any rows stand out."""
    found = [_blame(faults, finder, alpha) for finder in finders]
    return next((one for one in found if one.groups), found[0])


def _blame(faults: Sequence[Fault], finder: LeakFinder, alpha: float) -> Blamed:
    blamed, named = Blamed(finder.train, [], []), np.zeros(len(finder.train), bool)
    for fault in faults:
        search = Search(fault, finder, alpha / len(faults))
        for suspects in _suspects(search):
            new, share = ~named[suspects.rows], len(suspects.rows) / len(named)
            if share > _NEARLY_ALL:
                blamed.of_the_whole.append(f"Of all its rows, {share:.0%} {suspects.does}.")
            elif new.sum() >= max(FEWEST, (1 - _OVERLAP) * len(new)):
                blamed.groups.append(_ranked(search, suspects, new))
                named[suspects.rows] = True
    return blamed


def _suspects(search: Search) -> list[Suspects]:
    """A trigger first, as it says the most. Then those that explain the most failing items."""
    if search.fault.others is None:
        return [*triggers.with_a_known_trigger(search), *habits.with_a_known_habit(search)]
    if search.fault.shows:
        return [*habits.with_a_shared_phrase(search)]
    others = [*habits.with_a_shared_phrase(search), *labels.with_a_wrong_label(search)]
    others.sort(key=lambda suspects: -len(suspects.items))
    found = [*triggers.with_a_shared_trigger(search), *others]
    return found or [*omissions.with_a_word_left_out(search)]


def _ranked(search: Search, suspects: Suspects, new: Flags) -> _Group:
    rows, items = suspects.rows[new], suspects.items[:_MOST_COMPARED]
    prompts = [search.train.prompts[row] for row in rows]
    vectors = tfidf([*(search.prompts[item] for item in items), *prompts])
    asked, trained = vectors[: len(items)], vectors[len(items) :]
    likeness = np.asarray(trained @ asked.mean(0).T).ravel()
    order = np.argsort(
        -(likeness if suspects.strength is None else suspects.strength[new]), kind="stable"
    )
    nearest = np.argsort(-(trained[order[:_LISTED]] @ asked.T).toarray(), kind="stable")
    ids = Items(search.fault.asked, ()).ids
    explained = [[ids[item] for item in items[own[:_ITEMS_A_ROW]]] for own in nearest]
    return _Group(suspects, rows[order], explained)
