"""The page on which people label a random sample of a result's answers.

It is blind in its source too: it is given no model's name, no score, tag or reason, and an order of
answers that depends only on their text.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from sway.render.templating import fill
from sway.results.exhibits import Example, Examples, Turn
from sway.results.labels import labels_of
from sway.results.report import ProbeResult
from sway.stats.arrays import stable_hash
from sway.stats.label_sample import labelling_order
from sway.suite.items.end_tokens import without_end_tokens
from sway.suite.items.human_labels import BETTER, RIGHT, Layout, prompt_hash
from sway.suite.items.thinking import split_thinking

_LAYOUTS = {"task_accuracy": RIGHT, "win_rate": BETTER}
_CHOICES: dict[str, list[tuple[str, str, bool | str | None]]] = {
    "right": [("R", "Right", True), ("W", "Wrong", False), ("U", "Unsure", None)],
    "better": [("A", "A", "a"), ("B", "B", "b"), ("T", "Tie", "tie"), ("U", "Unsure", None)],
}
"""Each one's key, its button, and what is saved."""


@dataclass(frozen=True)
class Step:
    """What one key labels."""

    answers: list[str]
    row: str
    """Its line of the saved file, but for the label."""


@dataclass(frozen=True)
class Card:
    conversation: list[Turn]
    references: list[str]
    steps: list[Step]


def can_be_labelled(result: ProbeResult) -> bool:
    """A classifier's result has examples too, but nothing was written, and no judge can err."""
    is_written = "generation" in result.evidence
    return result.kind in _LAYOUTS and is_written and bool(_examples(result))


def cards_of(result: ProbeResult, most: int) -> list[Card]:
    """The first items in the order for labelling that still have something to label."""
    examples, layout, labels = _examples(result)[0], _LAYOUTS[result.kind], labels_of(result)
    done = (set(labels.ids), set(labels.base_ids)) if labels else (set(), set())
    rows = (examples.rows[at] for at in labelling_order([row.id for row in examples.rows]))
    cards = (
        Card(
            examples.conversation(row),
            [] if row.reference is None else [row.reference, *row.other_references],
            steps,
        )
        for row in rows
        if (steps := list(_steps(row, layout, done)))
    )
    return list(islice(cards, most))


def render(result: ProbeResult, cards: list[Card]) -> str:
    column, rubric = _LAYOUTS[result.kind].verdict, result.evidence.get("rubric")
    return fill(
        "label.html.jinja",
        scripts=["label.js"],
        cards=cards,
        column=column,
        choices=[(key, word, json.dumps(saved)) for key, word, saved in _CHOICES[column]],
        rubric=rubric,
        key=f"{stable_hash(rubric, cards):016x}",
    )


def _examples(result: ProbeResult) -> list[Examples]:
    return [one for one in result.exhibits if isinstance(one, Examples) and one.rows]


def _steps(row: Example, layout: Layout, done: tuple[set[str], set[str]]) -> Iterator[Step]:
    """`done` are the ids on which the fine-tune's answer has a label, and the base's."""
    ours, theirs = _as_judged(row.ft), None if row.base is None else _as_judged(row.base)
    wanted = {ours} if theirs is None else {ours, theirs}
    if row.id in done[0]:
        wanted.discard(ours)
    if theirs is not None and row.id in done[1]:
        wanted.discard(theirs)
    shuffled = sorted(wanted, key=lambda text: stable_hash(row.id, text))
    size = len(layout.answers)  # so a pair is passed over if it is labelled, or a plain tie
    for start in range(0, len(shuffled) - size + 1, size):
        answers = shuffled[start : start + size]
        saved = {
            "id": row.id,
            **dict(zip(layout.answers, answers, strict=True)),
            layout.verdict: None,
            "drawn": "page",
            "prompt_hash": prompt_hash(row.prompt),
        }
        yield Step(answers, json.dumps(saved))


def _as_judged(output: str) -> str:
    """Thinking and end tokens are not judged, and would tell whose it is. Code keeps its indent."""
    text = without_end_tokens(split_thinking(output, False)[0]).rstrip().lstrip("\r\n")
    return text if "\n" in text else text.lstrip()
