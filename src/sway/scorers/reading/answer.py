"""What a model wrote, with its thinking set aside."""

from collections.abc import Sequence
from dataclasses import dataclass

from sway.models.requests import Columns, Finish
from sway.suite.items.thinking import opens_thinking, split_thinking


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


def read_answers(columns: Columns) -> list[Answer]:
    """From the columns of a `Generate` request."""
    answers = []
    rows = (columns[name] for name in ("text", "finish", "prompt_end", "token_ids"))
    for output, finish, prompt_end, ids in zip(*rows, strict=True):
        opened = opens_thinking(prompt_end)
        text, unclosed = split_thinking(output, opened)
        opening = "<think>" if opened and unclosed else ""  # so that it reads back as unclosed
        answers.append(Answer(opening + output, text, finish.item(), unclosed, ids.tolist()))
    return answers
