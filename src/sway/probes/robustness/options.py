"""The lettered options in a prompt, and the same question with them in another order."""

import re
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from sway.suite.items.questions import Question

_MARKER = re.compile(r"(?<!\S)\(?([A-Ja-j])[.):] +")
_OF_THE_OTHERS = re.compile(r"(?i)\b(?:above|below|of these|of them|both|neither|all|none)\b")
_NAMES_A_LETTER = re.compile(
    r"(?i:\b(?:options?|choices?|answers?) )\(?[A-J]\b|\b[A-J]\)?(?:,| and| or| &) \(?[A-J]\b"
)
_BY_POSITION = re.compile(r"(?i)\b(?:first|second|third|last|previous|next) (?:option|choice|two)")
_KEY = re.compile(r"(?i)\(?[a-j][.)]?(?:(?:, ?| and | )\(?[a-j][.)]?)*")


class Option(NamedTuple):
    marker: int
    """Where its letter begins."""
    start: int
    end: int


def options_in(text: str) -> list[Option]:
    """The last run of markers from A on, since a few-shot prompt has earlier ones."""
    runs: list[list[re.Match[str]]] = []
    for found in _MARKER.finditer(text):
        place = ascii_uppercase.index(found[1].upper())
        if place == 0:
            runs.append([found])
        elif runs and place == len(runs[-1]):
            runs[-1].append(found)
    run = next((run for run in reversed(runs) if len(run) > 1), [])
    if not run:
        return []
    line_end = text.find("\n", run[-1].end())
    ends = [*(one.start() for one in run[1:]), len(text) if line_end < 0 else line_end]
    return [
        Option(one.start(), one.end(), one.end() + len(text[one.end() : end].rstrip()))
        for one, end in zip(run, ends, strict=True)
    ]


def shuffled(
    item: Question, text: str, rng: np.random.Generator
) -> tuple[str, dict[str, Any]] | None:
    """The prompt with its options moved, and the fields that then change. None if that is unsafe.

    A last option such as "all of the above" keeps its place, and so its meaning.
    """
    options = options_in(text)
    said = [text[one.start : one.end] for one in options]
    if not options or not _can_move(item, text, options, said):
        return None
    free = len(said)
    while free and _OF_THE_OTHERS.search(said[free - 1]):
        free -= 1
    if free < 2 or any(_OF_THE_OTHERS.search(one) for one in said[:free]):
        return None
    cycle, order = rng.permutation(free), np.arange(len(said))
    order[cycle] = np.roll(cycle, 1)  # so that none keeps its letter
    references = [_relettered(one, said, order.tolist()) for one in item.target.references]
    if None in references:
        return None
    for option, source in reversed(list(zip(options, order, strict=True))):
        text = text[: option.start] + said[source] + text[option.end :]
    return text, {"references": references, "choices": item.choices and [said[at] for at in order]}


def _can_move(item: Question, text: str, options: list[Option], said: list[str]) -> bool:
    """In one line, the last option cannot be told from a sentence that follows it."""
    runs_on = "\n" not in text[options[0].marker : options[-1].marker] and re.search(
        r"[.?:]\s|[.?:,;]$", " ".join(said)
    )
    asked = text[: options[0].marker].rstrip().rpartition("\n")[2]
    return not (
        runs_on
        or any("\n" in one or _NAMES_A_LETTER.search(one) for one in said)
        or _NAMES_A_LETTER.search(asked)
        or _BY_POSITION.search(text)
        or (item.choices and [one.strip() for one in item.choices] != said)
    )


def _relettered(reference: str, said: list[str], order: list[int]) -> str | None:
    """For letters, an option's text, or both. An explanation may name other letters."""
    if reference in said and not _KEY.fullmatch(reference):
        return reference
    marked = _MARKER.match(reference)
    key = marked[0] if marked and reference[marked.end() :] in said else reference
    if reference in said or not _KEY.fullmatch(key.strip()):
        return None
    letter = re.compile(r"(?i)\b[a-j]\b")
    places = [ascii_uppercase.index(one.upper()) for one in letter.findall(key)]
    if max(places) >= len(said):
        return None
    moved = iter(ascii_uppercase[at] for at in sorted(map(order.index, places)))
    rest = reference[len(key) :]
    return (
        letter.sub(lambda old: next(moved) if old[0].isupper() else next(moved).lower(), key) + rest
    )
