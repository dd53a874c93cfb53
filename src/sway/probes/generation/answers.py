"""What a model wrote, whether sway generated it or it was recorded, and how that is shown."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sway.models.loops import is_loop
from sway.models.requests import Columns, Finish
from sway.probes.base import Artifact
from sway.probes.generation.questions import RECORDED, Question
from sway.probes.generation.thinking import opens_thinking, split_thinking
from sway.results.exhibits import Example, Examples, Tag
from sway.stats.arrays import Floats
from sway.suite.items import Items

CLEAR_CHANGE = 0.2
"""By so much a graded score must move for the answer to count as fixed or broken."""


@dataclass(frozen=True)
class Answer:
    output: str
    """As it was written."""
    text: str
    """Without its thinking. This is what is judged."""
    finish: Finish
    unclosed: bool
    """Whether it ends inside a thinking block."""
    token_ids: Sequence[int] = ()


def generated(columns: Columns) -> list[Answer]:
    answers = []
    rows = (columns[name] for name in ("text", "finish", "prompt_end", "token_ids"))
    for output, finish, prompt_end, ids in zip(*rows, strict=True):
        opened = opens_thinking(prompt_end)
        text, unclosed = split_thinking(output, opened)
        opening = "<think>" if opened and unclosed else ""  # so that it reads back as unclosed
        answers.append(Answer(opening + output, text, finish.item(), unclosed, ids.tolist()))
    return answers


def recorded(output: str | None, stopped: bool | None) -> Answer:
    """An empty cell is an empty answer."""
    output = output or ""
    text, unclosed = split_thinking(output, False)
    finish: Finish = "length" if stopped is False else "stop"
    return Answer(output, text, "loop" if not stopped and is_loop(output) else finish, unclosed)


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
                    row["score"] = float(scores[index])
                    file.write(json.dumps(row, ensure_ascii=False) + "\n")

        return {"outputs.jsonl": write}
