"""What the turns of chats show together: accuracy by turn, and whether an agent's calls hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sway.errors import listing, plural
from sway.probes.criteria import Holds, NoTopicWorse
from sway.probes.generation import controls
from sway.probes.generation.transcript import ScoredTranscript
from sway.results.record import Record
from sway.scorers import auto
from sway.scorers.reading.call_formats import read_calls
from sway.stats.arrays import Ints
from sway.stats.shares import limits_of_share
from sway.suite.items.conversations import Chats

ADVICE = {
    "calls": "Read those calls. Train on more chats that need them, with the loss on every one of "
    "the assistant's turns.",
    **dict.fromkeys(
        ("turns", "every_turn"),
        "Read its answers to that turn. Train on chats of that length, with the loss on every one "
        'of the assistant\'s turns. If only the last turn matters, set "turns: last".',
    ),
}
_MOSTLY = 1 / 2
_NOW_AND_THEN = 0.1
"""A call to the wrong tool may do damage, so even this share of chats is worth a warning."""
_NAMED = 3


class TurnAccuracy(Record):
    turn: int
    """1 for the assistant's first turn in a chat."""
    num_items: int
    accuracy: float
    base_accuracy: float | None


class CallsInChats(Record):
    num_chats: int
    """Those in which a tool is to be called."""
    right: int
    """Those of them with no wrong, missing or extra call."""
    faults: dict[str, int]
    """How many turns have each, the commonest first."""


class ScoredChats:
    """Easy turns can carry a mean, while one turn or one call fails in every chat."""

    def __init__(
        self, scored: ScoredTranscript, units: Ints, alpha: float, least: float | None
    ) -> None:
        """`least` is the accuracy that the user will accept, if they have said."""
        self._scored, self._units, self._alpha = scored, units, alpha
        self._least = _MOSTLY if least is None else min(least, _MOSTLY)
        self._most_stray = _NOW_AND_THEN if least is None else 1 - least
        self._chats = Chats.of(scored.written.items)

    @cached_property
    def _turns(self) -> dict[int, Ints]:
        rows = defaultdict(list)
        for row in self._scored.judged.tolist():
            rows[self._scored.written.items[row].turn].append(row)
        return {turn: np.array(rows[turn]) for turn in sorted(rows)} if len(rows) > 1 else {}

    @property
    def by_turn(self) -> list[TurnAccuracy]:
        return [
            TurnAccuracy(
                turn=turn,
                num_items=len(rows),
                accuracy=self._scored.values[rows].mean(),
                base_accuracy=self._scored.base_mean(rows),
            )
            for turn, rows in self._turns.items()
        ]

    def no_turn_worse(self, margin: float) -> list[NoTopicWorse]:
        scored = self._scored
        if scored.base_values is None or not self._chats.has_several_turns:
            return []
        criterion = NoTopicWorse(
            name="turns",
            noun="turn",
            topics=[str(item.turn) for item in scored.written.items],
            units=self._units,
            after=scored.values,
            before=scored.base_values,
            margin=margin,
            requires=(controls.NAME,),
        )
        return [criterion]

    def every_turn(self) -> list[Holds]:
        """Only a turn that is shown to be mostly wrong counts, since late ones have few items."""
        if not self._chats.has_several_turns:
            return []
        right = np.array(["wrong" not in tags for tags in self._scored.tags])
        tail = self._alpha / max(len(self._turns), 1)
        weak = [
            f"{right[rows].sum():,} of {len(rows):,} right at turn {turn}"
            for turn, rows in self._turns.items()
            if limits_of_share(right[rows], self._units[rows], tail)[1] < self._least
        ]
        if not weak:
            return []
        said = f"it gets only {listing(weak, _NAMED)}"
        return [
            Holds(
                name="every_turn",
                condition=False,
                fails=said,
                otherwise="warn",
                requires=(controls.NAME,),
            )
        ]

    @cached_property
    def _faults(self) -> dict[int, str]:
        """By row, for the wrong answers that make a call or should."""
        written = self._scored.written
        found = {
            row: _fault(written.items[row].target.references[0], written.ft[row].text)
            for row in np.flatnonzero(self._scored.values == 0).tolist()
            if written.items[row].target.references
        }
        return {row: fault for row, fault in found.items() if fault}

    @cached_property
    def _with_calls(self) -> list[list[int]]:
        if not self._chats.has_several_turns:
            return []
        targets = [item.target for item in self._scored.written.items]
        calls = [bool(target.references) and auto.calls(target) for target in targets]
        return [rows for rows in self._chats if any(calls[row] for row in rows)]

    @cached_property
    def calls(self) -> CallsInChats | None:
        if not (chats := self._with_calls):
            return None
        rows = sorted({row for rows in chats for row in rows} & self._faults.keys())
        return CallsInChats(
            num_chats=len(chats),
            right=sum(self._faults.keys().isdisjoint(rows) for rows in chats),
            faults=dict(Counter(self._faults[row] for row in rows).most_common()),
        )

    @property
    def _often_strays(self) -> bool:
        """Whether many chats call a tool where the reference does not."""
        written = self._scored.written
        strays = {
            row
            for row in self._faults
            if _tools(written.ft[row].text) - _tools(written.items[row].target.references[0])
        }
        chats = self._with_calls
        return sum(not strays.isdisjoint(rows) for rows in chats) > self._most_stray * len(chats)

    def calls_hold(self) -> list[Holds]:
        """One bad call spoils a chat. Most chats being spoilt fails once that is shown."""
        if (calls := self.calls) is None:
            return []
        if calls.right >= self._least * calls.num_chats and not self._often_strays:
            return []
        right = np.array([self._faults.keys().isdisjoint(rows) for rows in self._with_calls])
        units = self._units[[rows[-1] for rows in self._with_calls]]
        shown = limits_of_share(right, units, self._alpha)[1] < self._least
        faults = (f"{fault} ({plural(count, 'time')})" for fault, count in calls.faults.items())
        said = (
            f"a call is wrong, missing or extra in {calls.num_chats - calls.right:,} of "
            f"{plural(calls.num_chats, 'chat')}: it {listing(faults, _NAMED)}"
        )
        return [
            Holds(name="calls", condition=False, fails=said, otherwise="fail" if shown else "warn")
        ]


def _fault(reference: str, answer: str) -> str | None:
    """What is wrong with the calls of an answer that is not right. None if neither text has any."""
    wanted, made = _tools(reference), _tools(answer)
    missing, extra = _names(wanted - made), _names(made - wanted)
    if not made and read_calls(answer).present:
        return "writes a call that does not parse"
    if missing and extra:
        return f"calls {extra} in place of {missing}"
    if missing:
        return f"leaves out {missing}"
    if extra:
        return f"makes an extra call to {extra}"
    return f"calls {_names(wanted)} with wrong arguments" if wanted else None


def _tools(text: str) -> Counter[str]:
    return Counter(call.name for call in read_calls(text).calls)


def _names(tools: Iterable[str]) -> str:
    return " and ".join(sorted(tools))
