"""The turns of a chat may be of several kinds, such as a call and then a sentence. Each kind has
its own scorer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from sway.models.identity import code_of
from sway.scorers import auto
from sway.scorers.base import Cost, Sample, Score, Scorer
from sway.scorers.reading.call_formats import read_calls
from sway.scorers.reading.final_answer import Extract
from sway.scorers.tool_call import ToolCall
from sway.suite.items.conversations import Chats

CALLS, LAST = "tool_call", "last"
_WORDS = ("choice", "exact", "meaning")
"""Which of these suits a text shows only beside the other texts."""


class Part(NamedTuple):
    rows: list[int]
    scorer: Scorer
    final_answer: Extract


def kinds_of_turn(items: Sequence[Sample]) -> dict[str, list[int]]:
    """The rows of each kind: `CALLS`; `LAST`, the other last turns and those that have the same
    right answers; and the rest by their form. Empty unless a chat has several turns."""
    chats = Chats.of(items)
    if not chats.has_several_turns:
        return {}
    calls = [bool(item.references) and auto.calls(item.target) for item in items]
    last = {item.references for item, own in zip(items, chats.is_last, strict=True) if own}
    kinds, has_calls = defaultdict(list), any(calls)
    for row, item in enumerate(items):
        alone = chats.is_last[row] and chats.previous[row] is None
        if calls[row] or (alone and item.target.tools and item.references and has_calls):
            kinds[CALLS].append(row)
        elif item.references in last:
            kinds[LAST].append(row)
        else:
            form = auto.choose_match([item.target])
            kinds["words" if form in _WORDS else form].append(row)
    return kinds


class ByTurn(Scorer):
    """A call is a wrong answer to any turn that makes none."""

    batch_size = 2**30
    """Each part divides its own work."""

    def __init__(self, parts: Sequence[Part], *, has_calls: bool) -> None:
        """The first part is that of the scorer that the suite names, if it names one."""
        found = {
            row: (item, part)
            for part in parts
            for row, item in zip(part.rows, part.scorer.items, strict=True)
        }
        super().__init__([found[row][0] for row in sorted(found)])
        self._scorers = scorers = [part.scorer for part in parts]
        self._parts = {id(item.target): part for item, part in found.values()}
        self._readers = {item.references[:1]: part.scorer for item, part in found.values()}
        self._calls = Part([], ToolCall([]), str) if has_calls else None
        vars(self).update(
            Options=scorers[0].Options,
            cost=max((one.cost for one in scorers), key=get_args(Cost).index),
            stages=tuple(dict.fromkeys(stage for one in scorers for stage in one.stages)),
            graded=any(one.graded for one in scorers),
            reads_columns=any(one.reads_columns for one in scorers),
            asks_the_judge=any(one.asks_the_judge for one in scorers),
            needs_references=all(one.needs_references for one in scorers),
            reads_all=all(one.reads_all for one in scorers),
        )

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        batches: dict[Scorer, dict[int, Sample]] = defaultdict(dict)
        for row, sample in enumerate(samples):
            part = self._part(sample)
            if self._calls and _tries_a_call(sample):
                part = self._calls
            batches[part.scorer][row] = sample.answered(part.final_answer(sample.answer))
        scores: dict[int, Score] = {}
        for scorer, batch in batches.items():
            found = cast(Any, self.context).score(scorer, list(batch.values()))
            scores.update(zip(batch, found, strict=True))
        return [scores[row] for row in range(len(samples))]

    def _part(self, sample: Sample) -> Part:
        return self._parts[id(sample.target)]

    def fault(self, item: Sample) -> str | None:
        scorer = self._part(item).scorer
        return None if scorer.falls_back_on_text else scorer.fault(item)

    @property
    def code_to_run(self) -> str | None:
        return " and ".join(filter(None, (one.code_to_run for one in self._scorers))) or None

    def prepare(self) -> None:
        for scorer in self._scorers:
            scorer.prepare()

    def right_answer(self, item: Sample) -> str | None:
        """Controls test only the parts that run a model."""
        scorer = self._part(item).scorer
        return scorer.right_answer(item) if scorer.cost == "model" else None

    def follows_references(self) -> bool:
        return all(scorer.follows_references() for scorer in self._scorers)

    def contrary(self) -> Scorer | None:
        return next(filter(None, (scorer.contrary() for scorer in self._scorers)), None)

    def is_repeatable(self) -> bool:
        """Each part keeps its own scores."""
        return False

    def read(self, text: str) -> str | None:
        scorer = self._readers.get((text,))
        return scorer.read(text) if scorer else None

    def files(self, item: Sample) -> Sequence[Path]:
        return self._part(item).scorer.files(item)

    def identity(self) -> object:
        for scorer in self._scorers:
            scorer.context = self.context
        return [(code_of(type(scorer)), scorer.identity()) for scorer in self._scorers]


def _tries_a_call(sample: Sample) -> bool:
    present, calls = read_calls(sample.answer)
    as_target = replace(sample.target, references=(sample.answer,), calls=False)
    return present and (not calls or auto.calls(as_target))
