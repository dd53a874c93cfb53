"""How far accuracy falls under each change, whether that is clear, and the answers that broke."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sway.errors import listing, quoted
from sway.probes.base import MOST_UNMEASURED, Unmeasured
from sway.probes.criteria import Criterion, Holds
from sway.probes.generation.transcript import CLEAR_CHANGE, Conversations, Transcript
from sway.probes.robustness.changes import Change, Kind, Variant
from sway.probes.symptoms import Fault
from sway.results.exhibits import Examples, Exhibit, Table
from sway.results.record import Record
from sway.results.text import number, rounded_up
from sway.scorers.base import Score
from sway.scorers.reading.answer import Answer
from sway.scorers.scoring import values_of
from sway.stats.arrays import Floats, Ints, effective_units
from sway.stats.curtailment import LAST_LOOK, least_p, strict_tail, worst_case
from sway.stats.segments import are_counts, p_fell, rows_by_name
from sway.stats.shares import net_share_limits
from sway.suite.items import Items
from sway.suite.items.questions import Question

_LEANS = 0.05
"""A fall over the tolerance is no pass, even where it is not clearly over it, provided that it is
some fall with a p of no more than this."""
_SHORTCUT = (
    "It may have learned to answer by that text, and not by the request. Check whether the "
    "training items that have it share an answer. If so, take it out, or add it to the others."
)


class ChangeResult(Record):
    kind: Kind
    asked: str
    """How the items were asked, as in "with typos"."""
    num_items: int
    before: float
    """Accuracy on those items, as they are written."""
    after: float
    fall_ci_95: tuple[float, float] | None
    """Null for a graded match."""
    p_adjusted: float
    """For a fall of more than `tolerance`, allowing for the number of changes."""


@dataclass(frozen=True)
class Asked:
    """Answers and their scores, by the items' rows."""

    answers: Mapping[int, Answer]
    scores: Mapping[int, Score]
    worth_room: Set[int] = frozenset()
    """Those that stopped, or were right once written on. Other wordings of any other item are not
    written on, since a model that never stops would take long for nothing."""

    def values(self, rows: Sequence[int]) -> Floats:
        return values_of(self.scores[row] for row in rows)

    @property
    def accuracy(self) -> float | None:
        values = [score.value for score in self.scores.values() if score.value is not None]
        return float(np.mean(values)) if values else None

    def transcript(self, items: Items[Question]) -> Transcript:
        return Transcript(items.take(self.answers), list(self.answers.values()), None)


@dataclass(frozen=True)
class Retrial:
    """One change, and the answers with and without it."""

    change: Change
    variants: Mapping[int, Variant]
    after: Asked
    before: Asked

    @cached_property
    def rows(self) -> list[int]:
        """Those in which both answers have a score."""
        rows = list(self.variants)
        unscored = np.isnan(self.before.values(rows) - self.after.values(rows))
        return [row for row, own in zip(rows, unscored, strict=True) if not own]


@dataclass(frozen=True)
class Part:
    """The items of a change that are tested together: all, or those of one form or one topic."""

    retrial: Retrial
    how: str
    rows: list[int]

    @cached_property
    def sides(self) -> tuple[Floats, Floats]:
        return self.retrial.before.values(self.rows), self.retrial.after.values(self.rows)

    @property
    def fall(self) -> Floats:
        return self.sides[0] - self.sides[1]

    @property
    def broken(self) -> list[int]:
        return [row for row, fall in zip(self.rows, self.fall, strict=True) if fall >= CLEAR_CHANGE]

    @property
    def added(self) -> str | None:
        """The text that was put into all of its items."""
        texts = {self.retrial.variants[row].added for row in self.rows}
        return texts.pop() if len(texts) == 1 else None

    @property
    def said(self) -> str:
        (before, after), count = self.sides, len(self.rows)
        if np.isin(self.sides, (0, 1)).all():
            return (
                f"asked {self.how}, it gets {after.sum():,.0f} of {count:,} right, where it got "
                f"{before.sum():,.0f}"
            )
        now, was = number(after.mean(), 2), number(before.mean(), 2)
        return f"asked {self.how}, it scores {now} on {count:,} items, where it scored {was}"


@dataclass(frozen=True)
class Falls:
    items: Items[Question]
    units: Ints
    retrials: Sequence[Retrial]
    tolerance: float
    alpha: float

    @cached_property
    def wholes(self) -> list[Part]:
        """One for each change, the largest fall first."""
        parts = [Part(one, one.change.how, one.rows) for one in self.retrials if one.rows]
        return sorted(parts, key=lambda part: -part.fall.mean())

    def _forms(self) -> Iterator[Part]:
        """A collapse under one footer of three would be a mild fall over all."""
        for whole in self.wholes:
            own = whole.retrial
            forms = rows_by_name(own.variants[row].added for row in whole.rows)
            for text, places in forms.items() if len(forms) > 1 else ():
                how = f"with the {own.change.kind} {quoted(text, 70)}"
                yield Part(own, how, [whole.rows[at] for at in places])

    def _topics(self) -> Iterator[Part]:
        for whole in self.wholes:
            topics = rows_by_name(self.items[row].topic for row in whole.rows)
            for topic, places in topics.items() if len(topics) > 1 else ():
                how = f"{whole.how} about the topic {quoted(topic)}"
                yield Part(whole.retrial, how, [whole.rows[at] for at in places])

    def _p_values(self, parts: Sequence[Part], margin: float) -> list[float]:
        """Allowing for how many there are."""
        if not parts:
            return []
        fall = np.concatenate([part.fall for part in parts])
        units = np.concatenate([self.units[part.rows] for part in parts])
        places = np.split(np.arange(len(fall)), np.cumsum([len(part.rows) for part in parts])[:-1])
        return p_fell(fall, units, places, margin)

    @cached_property
    def _tested(self) -> list[tuple[Part, float]]:
        """The wholes come first. Topics are a family of their own, so that many hide no change."""
        families = [*self.wholes, *self._forms()], list(self._topics())
        return [
            tested
            for parts in families
            for tested in zip(parts, self._p_values(parts, self.tolerance), strict=True)
        ]

    @cached_property
    def clear(self) -> list[Part]:
        """For each change under which it clearly falls, the part that shows that best."""
        best: dict[int, Part] = {}
        for part, p in sorted(self._tested, key=lambda one: one[1]):
            if p <= self.alpha:
                best.setdefault(id(part.retrial), part)
        return list(best.values())

    @property
    def surely_fails(self) -> bool:
        """If these are the items of the last look: whether all would fail it too."""
        return any(p <= strict_tail(self.alpha, LAST_LOOK) for _, p in self._tested)

    def surely_holds(self, own: Retrial, variants: Mapping[int, Variant]) -> bool:
        """Whether a change would pass on all of its `variants`, were the rest at their worst."""
        fall = dict(zip(own.rows, Part(own, "", own.rows).fall, strict=True))
        if not (fall and are_counts(np.array(list(fall.values())))):
            return False

        def so_far(rows: Sequence[int]) -> tuple[Floats, int]:
            known = np.array([fall[row] for row in rows if row in fall])
            return known, len(known) + sum(row not in own.variants for row in rows)

        rows = list(variants)
        unscored = np.array([row not in fall for row in own.variants], float)
        skill = min(np.nanmean(own.before.values(some)) for some in (rows, own.rows))
        segments = (
            so_far([rows[at] for at in places])
            for names in ([variants[row].added for row in rows], self.items.take(rows).topics)
            for places in rows_by_name(names).values()
        )
        return bool(
            skill > self.tolerance
            and worst_case(unscored, len(rows)).mean() <= MOST_UNMEASURED
            and worst_case(*so_far(rows)).mean() <= self.tolerance
            and all(least_p(*one, self.tolerance) > self.alpha for one in segments if one[1])
        )

    def criteria(self) -> list[Criterion]:
        if not self.wholes:
            return []
        worst, count = self.wholes[0], len(self.wholes)
        changes = f"any of {count} changes" if count > 1 else "its one change"
        holds = f"accuracy does not clearly fall by more than {self.tolerance:g} under {changes}"
        if worst.fall.mean() > 0:
            holds += f"; at worst, {worst.said}"
        within = Holds(
            name="tolerance",
            condition=not self.clear,
            holds=holds,
            fails="; ".join(part.said for part in self.clear[:3]),
        )
        return [within, *self._doubts()]

    def _doubts(self) -> Iterator[Holds]:
        best = max(part.sides[0].mean() for part in self.wholes)
        if best <= self.tolerance:
            said = f"its accuracy is only {number(best, 2)} as it is, so no fall could show"
            yield Holds(name="has_the_skill", condition=False, fails=said, otherwise="warn")
        over = [
            part.said
            for part in self.wholes
            if not part.retrial.change.may_not_arise
            and part.fall.mean() > self.tolerance
            and self._p_values([part], 0)[0] <= _LEANS
        ]
        if over and not self.clear:
            said = f"{listing(over, 1)}, but these items are too few to tell: add more"
            yield Holds(name="in_doubt", condition=False, fails=said, otherwise="warn")

    @property
    def advice(self) -> str:
        is_shortcut = self.clear and self.clear[0].retrial.change.kind == "recurring"
        return _SHORTCUT if is_shortcut else ""

    def unmeasured(self, match: str) -> Unmeasured:
        """Over all changes; or of one, if most of its answers have no score."""
        counts = [(len(one.variants) - len(one.rows), len(one.variants)) for one in self.retrials]
        count, of = max(counts, key=lambda one: one[0] / one[1])
        if count <= of / 2:
            count, of = map(sum, zip(*counts, strict=True))
        advice = 'Read those answers, and choose a "match" that can judge them.'
        return Unmeasured(count, of, f"{match} could not tell", advice)

    def by_item(self) -> Floats:
        """Each item's mean score over its changes. NaN if it has none."""
        sums, counts = np.zeros((2, len(self.items)))
        for part in self.wholes:
            sums[part.rows] += part.sides[1]
            counts[part.rows] += 1
        return np.where(counts, sums / np.maximum(counts, 1), np.nan)

    @cached_property
    def results(self) -> list[ChangeResult]:
        return [
            ChangeResult(
                kind=part.retrial.change.kind,
                asked=part.how,
                num_items=len(part.rows),
                before=part.sides[0].mean(),
                after=part.sides[1].mean(),
                fall_ci_95=net_share_limits(
                    part.fall, effective_units(self.units[part.rows]), 0.025
                )
                if are_counts(part.fall)
                else None,
                p_adjusted=p,
            )
            for part, p in self._tested[: len(self.wholes)]
        ]

    def faults(self) -> list[Fault]:
        return [
            Fault(
                what=f"answers wrongly when asked {part.how}",
                asked=[part.retrial.variants[row].item for row in part.broken],
                answers=[part.retrial.after.answers[row].text for row in part.broken],
                trigger=part.added,
            )
            for part in self.clear
            if part.broken
        ]

    def exhibits(self, left_out: Mapping[str, str]) -> list[Exhibit]:
        tables = [
            Table(
                title="Accuracy under each change",
                columns=["asked", "items", "as written", "changed", "fall", "adjusted p"],
                rows=[
                    [
                        *(one.asked, one.num_items, one.before, one.after),
                        *(one.before - one.after, rounded_up(one.p_adjusted)),
                    ]
                    for one in self.results
                ],
            ),
            Table(
                title="Changes that do not apply",
                columns=["not asked", "since"],
                rows=[[how, why] for how, why in left_out.items()],
            ),
        ]
        found: list[Table | Examples] = [self._examples(), *tables]
        return [one for one in found if one.rows]

    def _examples(self) -> Examples:
        """Each item that broke, once, under the worst change that broke it."""
        chats, rows = Conversations(), {}
        for part in [*self.clear, *self.wholes]:
            own = part.retrial
            for row in part.broken:
                if row not in rows:
                    rows[row] = chats.example(
                        own.variants[row].item,
                        id=self.items.ids[row],
                        base=own.before.answers[row].output,
                        ft=own.after.answers[row].output,
                        tags=["broken"],
                        note=f"asked {own.change.how}",
                    )
        return Examples(
            title="Answers that a change broke",
            rows=list(rows.values()),
            turns=chats.turns,
            sides=("as written", "changed"),
        )
