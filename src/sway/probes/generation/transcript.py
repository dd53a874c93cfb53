"""Both models' answers to the same items, as a report shows and saves them."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.probes.base import Artifact
from sway.results.exhibits import Example, Examples, Tag, Turn
from sway.scorers.base import Score
from sway.scorers.reading.answer import Answer
from sway.scorers.scoring import values_of
from sway.stats.arrays import Floats, Ints
from sway.stats.segments import rows_by_name
from sway.suite.items import Items
from sway.suite.items.questions import RECORDED, Question
from sway.suite.items.rows import Message

CLEAR_CHANGE = 0.2
"""By so much a graded score must move for the answer to count as fixed or broken."""


class Conversations:
    """Makes the rows of one `Examples`, and keeps each of their `turns` once."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._places: dict[tuple[str, ...], int] = {}

    def example(self, item: Question, history: Sequence[Message] = (), **fields: Any) -> Example:
        """`fields` are those that the item cannot give: `id`, the answers, `tags` and `note`.
        `history` is what the fine-tune was given, if that held its own earlier answers."""
        chat = list(history) or item.conversation
        asked = max((n for n, turn in enumerate(chat) if turn.role == "user"), default=None)
        before, after = ([], chat) if asked is None else (chat[:asked], chat[asked + 1 :])
        references = list(dict.fromkeys(item.target.references))
        return Example(
            prompt="" if asked is None else chat[asked].content,
            before=self._kept([*_beside_the_chat(item), *map(_turn, before)]),
            after=self._kept(map(_turn, after)),
            topic=item.topic,
            group=item.group,
            reference=next(iter(references), None),
            other_references=references[1:],
            **fields,
        )

    def _kept(self, turns: Iterable[Turn]) -> list[int]:
        places = []
        for turn in turns:
            key = (turn.role, turn.text, turn.name, turn.thinking, *turn.calls)
            if key not in self._places:
                self._places[key] = len(self.turns)
                self.turns.append(turn)
            places.append(self._places[key])
        return places


def _beside_the_chat(item: Question) -> Iterable[Turn]:
    """Its tools, and its context unless the chat quotes that."""
    if item.tools:
        tools = [tool.get("function", tool) for tool in item.tools]
        names = [tool.get("name") or tool.get("type") for tool in tools if isinstance(tool, dict)]
        text = "\n".join(map(_as_text, tools))
        yield Turn(role="tools", name=", ".join(map(str, filter(None, names))), text=text)
    if item.context and not any(item.context in turn.content for turn in item.conversation):
        yield Turn(role="context", text=item.context)


def _turn(message: Message) -> Turn:
    return Turn(
        role=message.role,
        text=message.content,
        name=str(getattr(message, "name", None) or ""),
        thinking=message.reasoning,
        calls=[f"{call['name']}({_as_text(call['arguments'])})" for call in message.calls],
    )


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


@dataclass(frozen=True)
class Transcript:
    items: Items[Question]
    ft: list[Answer]
    base: list[Answer] | None

    def examples(
        self,
        tags: Sequence[list[Tag]],
        notes: Sequence[str],
        first: Sequence[Tag],
        by_gravity: Sequence[int] | None = None,
    ) -> Examples:
        """Those with the tags `first` lead, the kinds in turn, so that a few show each kind.
        Each kind is in the order `by_gravity`, or else in that of the items."""
        rows, rank, chats = [], [], Conversations()
        seen = dict.fromkeys(first, 0)
        for index in by_gravity or range(len(self.ft)):
            item, answer, own = self.items[index], self.ft[index], list(tags[index])
            if answer.finish != "stop" and "did not stop" not in own:
                own.append("did not stop")
            kind = next((tag for tag in first if tag in tags[index]), None)
            rank.append((seen[kind], first.index(kind)) if kind else (len(self.ft), index))
            if kind:
                seen[kind] += 1
            rows.append(
                chats.example(
                    item,
                    answer.history,
                    id=self.items.ids[index],
                    base=self.base[index].output if self.base else None,
                    ft=answer.output,
                    tags=own,
                    note=notes[index] or ("its thinking never ends" if answer.unclosed else ""),
                )
            )
        order = sorted(range(len(rows)), key=rank.__getitem__)
        return Examples(title="What it wrote", rows=[rows[n] for n in order], turns=chats.turns)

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

    @property
    def by_gravity(self) -> list[int]:
        """The rows: those of the worst topics first, and there the commonest false claims."""
        topics, claims = self.written.items.topics, Counter(score.false_claim for score in self.ft)
        scores = np.nan_to_num(self.values, nan=1)
        # One right answer is added to each, so that a topic of one wrong item does not lead.
        means = {
            topic: (scores[rows].sum() + 1) / (len(rows) + 1)
            for topic, rows in rows_by_name(topics).items()
        }

        def gravity(row: int) -> tuple[float, int]:
            claim = self.ft[row].false_claim
            return means.get(topics[row] or "", 1), -claims[claim] if claim else 0

        return sorted(range(len(self.ft)), key=gravity)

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
