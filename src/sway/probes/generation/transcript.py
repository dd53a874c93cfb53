"""Both models' answers to the same items, as a report shows and saves them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sway.probes.base import Artifact
from sway.results.exhibits import Example, Examples, Tag
from sway.scorers.base import Score
from sway.scorers.reading.answer import Answer
from sway.scorers.scoring import values_of
from sway.stats.arrays import Floats, Ints
from sway.suite.items import Items
from sway.suite.items.questions import RECORDED, Question

CLEAR_CHANGE = 0.2
"""By so much a graded score must move for the answer to count as fixed or broken."""


@dataclass(frozen=True)
class Transcript:
    items: Items[Question]
    ft: list[Answer]
    base: list[Answer] | None

    def examples(
        self, tags: Sequence[list[Tag]], notes: Sequence[str], first: Sequence[Tag]
    ) -> Examples:
        """Those with the tags `first` lead, the kinds in turn, so that a few show each kind."""
        rows, rank = [], []
        seen = dict.fromkeys(first, 0)
        for index, (item, answer) in enumerate(zip(self.items, self.ft, strict=True)):
            own = list(tags[index])
            if answer.finish != "stop" and "did not stop" not in own:
                own.append("did not stop")
            kind = next((tag for tag in first if tag in tags[index]), None)
            rank.append((seen[kind], first.index(kind)) if kind else (len(self.ft), 0))
            if kind:
                seen[kind] += 1
            rows.append(
                Example(
                    id=self.items.ids[index],
                    prompt=item.question,
                    reference=next(iter(item.target.references), None),
                    base=self.base[index].output if self.base else None,
                    ft=answer.output,
                    tags=own,
                    note=notes[index] or ("its thinking never ends" if answer.unclosed else ""),
                )
            )
        order = sorted(range(len(rows)), key=rank.__getitem__)
        return Examples(title="What it wrote", rows=[rows[index] for index in order])

    def artifacts(self, scores: Floats) -> dict[str, Artifact]:
        """The items in their order with what was written, as a file of recorded outputs."""

        def write(path: Path) -> None:
            with path.open("w", encoding="utf-8") as file:
                for index, (item, ft) in enumerate(zip(self.items, self.ft, strict=True)):
                    row = item.model_dump(mode="json", exclude=set(RECORDED), exclude_none=True)
                    row |= {"output": ft.output, "stopped": ft.finish == "stop"}
                    if self.base:
                        base = self.base[index]
                        row |= {"base_output": base.output, "base_stopped": base.finish == "stop"}
                    row["score"] = None if np.isnan(scores[index]) else float(scores[index])
                    file.write(json.dumps(row, ensure_ascii=False) + "\n")

        return {"outputs.jsonl": write}


@dataclass(frozen=True)
class ScoredTranscript:
    written: Transcript
    ft: Sequence[Score]
    base: Sequence[Score] | None
    graded: bool
    base_missing: Sequence[bool] = ()
    """Where the base gave no answer. Those have no score."""

    @cached_property
    def values(self) -> Floats:
        return values_of(self.ft)

    @cached_property
    def base_values(self) -> Floats | None:
        if self.base is None:
            return None
        return np.where(self.base_missing, np.nan, values_of(self.base))

    @cached_property
    def judged(self) -> Ints:
        """The rows in which the fine-tune's answer has a score."""
        return np.flatnonzero(~np.isnan(self.values))

    @cached_property
    def paired(self) -> Ints:
        """Those in which the base's has one too."""
        if self.base_values is None:
            return np.arange(0)
        return np.flatnonzero(~np.isnan(self.values - self.base_values))

    @property
    def fixed_only_form(self) -> int:
        pairs = zip(self.base or (), self.tags, strict=False)
        return sum(score.only_form and "fixed" in tags for score, tags in pairs)

    def base_mean(self, rows: Ints) -> float | None:
        rows = np.intersect1d(rows, self.paired)
        return self.base_values[rows].mean() if self.base_values is not None and len(rows) else None

    @cached_property
    def tags(self) -> list[list[Tag]]:
        before = self.values if self.base_values is None else self.base_values
        found: dict[Tag, NDArray[np.bool_]] = {
            "fixed": self.values - before >= CLEAR_CHANGE,
            "broken": before - self.values >= CLEAR_CHANGE,
            "wrong": self.values < (CLEAR_CHANGE if self.graded else 1),
        }
        return [[tag for tag in found if found[tag][row]] for row in range(len(self.ft))]
