"""The export's answers beside the fine-tune's, as a reader would compare them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sway.probes.base import USUAL_TOLERANCE, Unmeasured
from sway.probes.criteria import Comparison, Criterion, Holds, NotClearlyOver, NoTopicWorse
from sway.probes.generation.transcript import CLEAR_CHANGE, Conversations, Transcript
from sway.probes.generation.unmeasured import one_text_for_all
from sway.results.exhibits import Examples, Tag
from sway.results.text import number
from sway.scorers.reading.answer import Answer
from sway.scorers.reading.call_formats import read_calls
from sway.stats.arrays import Floats, Ints
from sway.stats.paired import PairedDifference
from sway.suite.items import Items
from sway.suite.items.questions import Question

_SMALLEST_FALL = 0.02
"""Any rounding turns a few near ties, so no smaller fall counts, however many prompts show it."""
_DOUBTFUL_FALL = 0.1
"""A larger fall is too large to pass, even where the prompts are too few to rule out chance."""
_STRAY_ANSWERS = 2
"""Among a handful of sure answers, so many can turn in a sound export."""
_OTHER_PROMPTS = "Give prompts like those of the training data, without their answers' text."


class Scores(NamedTuple):
    ft: Floats
    export: Floats
    scorer: str
    graded: bool


def same_answer(ours: Answer, theirs: Answer) -> bool:
    """A server spells tool calls its own way, and only sway ends a loop early."""
    if (calls := read_calls(ours.text).calls) and calls == read_calls(theirs.text).calls:
        return True
    one, other = ("".join(a.output.split()).rstrip("\ufffd") for a in (ours, theirs))
    if ours.finish != "stop" and theirs.finish != "stop":
        return one.startswith(other) or other.startswith(one)
    return one == other and ours.finish == theirs.finish


@dataclass(frozen=True)
class Agreement:
    items: Items[Question]
    prompts: Sequence[str]
    """As they were asked, for display."""
    units: Ints
    ft: Sequence[Answer]
    export: Sequence[Answer]
    budget: int
    scores: Scores | None
    """If the items have right answers."""

    @cached_property
    def same(self) -> list[bool]:
        return list(map(same_answer, self.ft, self.export))

    @cached_property
    def compared(self) -> Ints:
        """The rows in which either wrote something. Two blanks agree, and show nothing."""
        pairs = zip(self.ft, self.export, strict=True)
        return np.flatnonzero([bool(a.output.strip() or b.output.strip()) for a, b in pairs])

    @cached_property
    def scored(self) -> Ints:
        """Those of them in which the scorer abstained on neither."""
        if self.scores is None:
            return np.arange(0)
        return self.compared[~np.isnan(self.scores.export - self.scores.ft)[self.compared]]

    def unmeasured(self) -> list[Unmeasured]:
        total = len(self.ft)
        blank = Unmeasured(total - len(self.compared), total, "both wrote nothing", _OTHER_PROMPTS)
        alike = one_text_for_all(Transcript(self.items, list(self.ft), list(self.export)))
        return [blank, *(replace(one, advice=_OTHER_PROMPTS) for one in alike)]

    def _runs_on(self, one: Sequence[Answer], other: Sequence[Answer]) -> Floats:
        """Where `one` does not end, though `other` ended with room to spare."""
        return np.array(
            [
                a.finish != "stop" and b.finish == "stop" and len(b.token_ids) <= self.budget / 2
                for a, b in zip(one, other, strict=True)
            ],
            float,
        )

    def _not_clearly_worse(self, name: str, gain: PairedDifference, said: str) -> Comparison:
        return Comparison(
            name=name,
            difference=gain,
            said=said,
            margin=_SMALLEST_FALL,
            margin_if_chance=_DOUBTFUL_FALL,
        )

    def stops(self) -> Criterion:
        should_end = self.scores or any(item.is_chat for item in self.items)
        if should_end and not any(a.finish == "stop" for a in (*self.ft, *self.export)):
            said = (
                f"no answer of the export or the fine-tune stops within {self.budget} tokens: "
                'raise "max_new_tokens", or ask the termination probe why'
            )
            return Holds(name="stops", condition=False, fails=said, otherwise="warn")
        lost, said = self._runs_on(self.export, self.ft), "its answers stop as the fine-tune's do"
        if lost.any():
            said = (
                f"{lost.sum():,.0f} of the export's {len(lost):,} answers go on where the "
                "fine-tune's had ended"
            )
        net = self._runs_on(self.ft, self.export) - lost
        gain = PairedDifference(net[self.compared], self.units[self.compared])
        return self._not_clearly_worse("stops", gain, said)

    @property
    def ends_early(self) -> bool:
        """Whether most answers that differ are the fine-tune's, stopped short."""
        pairs = [
            (a, b) for a, b, same in zip(self.ft, self.export, self.same, strict=True) if not same
        ]
        early = sum(
            b.finish == "stop" and a.output.strip().startswith(b.output.strip()) for a, b in pairs
        )
        return early > len(pairs) / 2

    def accuracy(self) -> Comparison | None:
        if self.scores is None or not len(self.scored):
            return None
        scorer, graded = self.scores.scorer, self.scores.graded
        was, now = self.scores.ft[self.scored], self.scores.export[self.scored]
        if graded:
            after, before = (number(own.mean(), 2) for own in (now, was))
            said = f"scores {after} by {scorer}, where the fine-tune scores {before}"
        else:
            after, before = (f"{own.sum():,.0f}" for own in (now, was))
            said = f"gets {after} of {len(now):,} answers right, where the fine-tune gets {before}"
        gain = PairedDifference(now - was, self.units[self.scored], graded)
        return self._not_clearly_worse("accuracy", gain, f"the export {said}")

    def topics(self) -> NoTopicWorse | None:
        if self.scores is None:
            return None
        return NoTopicWorse(
            topics=[self.items.topics[row] for row in self.scored],
            units=self.units[self.scored],
            before=self.scores.ft[self.scored],
            after=self.scores.export[self.scored],
            margin=USUAL_TOLERANCE,
            what="in the export",
        )

    def keeps_sure_answers(self, sure: Sequence[bool], tolerance: float) -> NotClearlyOver:
        """Any noise can turn an answer that hung in the balance. The others should stay."""
        rows = np.intersect1d(np.flatnonzero(sure), self.compared)
        changed = 1 - np.array(self.same, float)[rows]
        return NotClearlyOver(
            name="sure_answers",
            faults=changed,
            units=self.units[rows],
            limit=tolerance,
            forgiven=_STRAY_ANSWERS,
            holds="it keeps the answers of which the fine-tune is sure",
            fails=f"the export changes {changed.sum():,.0f} of the {len(rows):,} answers of which "
            "the fine-tune is sure",
        )

    def examples(self, name: str) -> Examples:
        """Those that the export broke lead, and those that agree come last."""
        rows, chats, runs_on = [], Conversations(), self._runs_on(self.export, self.ft)
        for row, item in enumerate(self.items):
            change = self.scores.export[row] - self.scores.ft[row] if self.scores else 0
            found: dict[Tag, bool] = {
                "broken": change <= -CLEAR_CHANGE,
                "did not stop": bool(runs_on[row]),
                "differs": not self.same[row],
                "fixed": change >= CLEAR_CHANGE,
            }
            example = chats.example(
                item,
                id=self.items.ids[row],
                ft=self.ft[row].output,
                export=self.export[row].output,
                tags=[tag for tag, applies in found.items() if applies],
            )
            if isinstance(item.asked.prompt, str):  # of a plain text, only the opening is asked
                example.prompt = self.prompts[row]
            rows.append(example)
        order = ("broken", "did not stop", "differs")
        rows.sort(key=lambda example: [tag not in example.tags for tag in order])
        return Examples(title=f"What {name} wrote", rows=rows, turns=chats.turns)
