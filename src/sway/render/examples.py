"""What a model wrote, in the words and at the length that every format shows it."""

import re

from sway.results.exhibits import Example, Examples, Turn
from sway.results.text import printable

MOST = 3
"""How many examples a short format shows."""
BREAK = "↵"

_HEAD, _TAIL = 110, 50
_SLACK = 30
"""A cut must save more than its mark takes."""
_WORD = 12
_NEWLINE = re.compile(r"\r?\n")


def labels(exhibit: Examples) -> tuple[str, ...]:
    return ("earlier", "prompt", "then", "reference", *exhibit.sides, "export")


def texts_of(exhibit: Examples, row: Example) -> dict[str, str]:
    """The texts that a row has, by their labels. Of earlier turns, only the user's and the
    assistant's are given: a system prompt would be the same in every row."""
    earlier = [exhibit.turns[place] for place in row.before]
    texts = (
        _in_lines([turn for turn in earlier if turn.role in ("user", "assistant")]),
        row.prompt if row.prompt or not row.after else None,
        _in_lines([exhibit.turns[place] for place in row.after]),
        row.reference,
        row.base,
        row.ft,
        row.export,
    )
    named = zip(labels(exhibit), texts, strict=True)
    return {label: text for label, text in named if text is not None}


def _in_lines(turns: list[Turn]) -> str | None:
    said = (" ".join(filter(None, (f"{turn.role}:", turn.text, *turn.calls))) for turn in turns)
    return "\n".join(said) or None


def finding(example: Example) -> str:
    return ": ".join(filter(None, (", ".join(example.tags), example.note)))


def placeholder(text: str) -> str | None:
    """What stands for a text that would show as nothing."""
    if text.strip():
        return None
    return "(only white space)" if text else "(empty)"


def rest(count: int) -> str:
    return f"{count:,} more in the HTML and JSON reports"


def shortened(text: str) -> list[tuple[str, bool]]:
    """A text as one short paragraph: its pieces, and whether each is sway's own mark.

    Both ends are kept, since a final answer, a loop and a prompt's question come last.
    """
    if blank := placeholder(text):
        return [(blank, True)]
    if len(text) <= _HEAD + _TAIL + _SLACK:
        return _inline(text)
    head, tail = text[:_HEAD], text[-_TAIL:]
    if (space := head.rfind(" ", -_WORD)) >= 0:
        head = head[:space]
    tail = tail[tail.find(" ", 0, _WORD) + 1 :]
    mark = f" [... {len(text) - len(head) - len(tail):,} characters ...] "
    return [*_inline(head), (mark, True), *_inline(tail)]


def _inline(text: str) -> list[tuple[str, bool]]:
    pieces = []
    for line in _NEWLINE.split(text):
        pieces += [(printable(re.sub(r"[ \t]+", " ", line)), False), (BREAK, True)]
    return [piece for piece in pieces[:-1] if piece[0]]


def whole(text: str) -> str:
    """`printable`, but with its line breaks and tabs kept."""
    lines = _NEWLINE.split(text)
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
