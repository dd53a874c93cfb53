"""The export's answers beside the fine-tune's, as a reader would compare them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sway.probes.criteria import Holds
from sway.probes.generation.transcript import CLEAR_CHANGE
from sway.results.exhibits import Example, Examples, Tag
from sway.results.text import number
from sway.scorers.reading.answer import Answer
from sway.scorers.reading.call_formats import read_calls
from sway.stats.arrays import Floats, Ints
from sway.stats.shares import mcnemar_p, share_limits
from sway.suite.items import Items
from sway.suite.items.questions import Question

_SMALLEST_FALL = 0.02
_DOUBTFUL_FALL = 0.1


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
    scores: tuple[Floats, Floats] | None
    """The fine-tune's and the export's, if the items have right answers."""

    @cached_property
    def same(self) -> list[bool]:
        return list(map(same_answer, self.ft, self.export))

    def _runs_on(self, one: Sequence[Answer], other: Sequence[Answer]) -> Floats:
        """Where `one` does not end, though `other` ended with room to spare."""
        return np.array(
            [
                a.finish != "stop" and b.finish == "stop" and len(b.token_ids) <= self.budget / 2
                for a, b in zip(one, other, strict=True)
            ],
            float,
        )

    def stops(self, alpha: float) -> Holds:
        lost = self._runs_on(self.export, self.ft)
        net = lost - self._runs_on(self.ft, self.export)
        should_end = self.scores or any(item.is_chat for item in self.items)
        if should_end and not any(a.finish == "stop" for a in (*self.ft, *self.export)):
            said = (
                f"no answer of the export or the fine-tune stops within {self.budget} tokens: "
                'raise "max_new_tokens", or ask the termination probe why'
            )
            return Holds(name="stops", condition=False, fails=said, otherwise="warn")
        clear = mcnemar_p(net, self.units) <= alpha
        return Holds(
            name="stops",
            condition=net.mean() <= (_SMALLEST_FALL if clear else _DOUBTFUL_FALL),
            holds="its answers stop as the fine-tune's do",
            fails=f"{lost.sum():,.0f} of the export's {len(lost):,} answers go on where the "
            "fine-tune's had ended",
            otherwise="fail" if clear else "warn",
        )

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

    def has_answers(self) -> Holds:
        return Holds(
            name="prompts",
            condition=sum(bool(answer.output.strip()) for answer in self.ft) >= len(self.ft) / 2,
            holds="the fine-tune answers the prompts",
            fails="the fine-tune writes nothing after most prompts, so little was compared: give "
            "prompts that it answers",
            otherwise="warn",
        )

    def accuracy(self, name: str, *, graded: bool, clearly_worse: bool) -> Holds:
        assert self.scores is not None
        was, now = self.scores
        if graded:
            after, before = (number(own.mean(), 2) for own in (now, was))
            said = f"scores {after} by {name}, where the fine-tune scores {before}"
        else:
            after, before = (f"{own.sum():,.0f}" for own in (now, was))
            said = f"gets {after} of {len(now):,} answers right, where the fine-tune gets {before}"
        return Holds(
            name="accuracy",
            condition=(was - now).mean() <= (_SMALLEST_FALL if clearly_worse else _DOUBTFUL_FALL),
            holds=f"the export {said}",
            fails=f"the export {said}"
            + ": add prompts to tell if that is chance" * (not clearly_worse),
            otherwise="fail" if clearly_worse else "warn",
        )

    def keeps_sure_answers(self, sure: Sequence[bool], tolerance: float, alpha: float) -> Holds:
        """Any noise can turn an answer that hung in the balance. The others should stay."""
        rows = np.flatnonzero(sure)
        changed = sum(not self.same[row] for row in rows)
        share, count = changed / max(1, len(rows)), len(np.unique(self.units[rows]))
        return Holds(
            name="sure_answers",
            condition=share <= tolerance or changed < 3,
            holds="it keeps the answers of which the fine-tune is sure",
            fails=f"the export changes {changed:,} of the {len(rows):,} answers of which the "
            "fine-tune is sure",
            otherwise="fail"
            if count and share_limits(share, count, alpha)[0] > tolerance
            else "warn",
        )

    def examples(self, name: str) -> Examples:
        """Those that the export broke lead, and those that agree come last."""
        rows, runs_on = [], self._runs_on(self.export, self.ft)
        for row, item in enumerate(self.items):
            change = self.scores[1][row] - self.scores[0][row] if self.scores else 0
            found: dict[Tag, bool] = {
                "broken": change <= -CLEAR_CHANGE,
                "did not stop": bool(runs_on[row]),
                "differs": not self.same[row],
                "fixed": change >= CLEAR_CHANGE,
            }
            rows.append(
                Example(
                    id=self.items.ids[row],
                    prompt=self.prompts[row],
                    reference=next(iter(item.target.references), None),
                    ft=self.ft[row].output,
                    export=self.export[row].output,
                    tags=[tag for tag, applies in found.items() if applies],
                )
            )
        order = ("broken", "did not stop", "differs")
        rows.sort(key=lambda example: [tag not in example.tags for tag in order])
        return Examples(title=f"What {name} wrote", rows=rows)
