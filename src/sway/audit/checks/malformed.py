"""Rows that cannot be read, empty turns, what stands in for an answer, and invalid JSON."""

import re
from collections.abc import Iterator

import numpy as np

from sway.audit.corpus import Corpus, said
from sway.audit.findings import EXAMPLES, Flag, FlaggedRow, counted, flag, is_harmful
from sway.audit.rows import TrainingRows
from sway.models.loops import is_loop
from sway.scorers.reading import MOST
from sway.scorers.reading.json_text import parse_json

_NEXT_OBJECT = re.compile(r"(?<=\})\n+(?=\{)")
"""Several tool calls are often written as one object on each line."""
_FEWEST_VALID = 10
"""Fewer valid answers than this, in a file of other answers, set no format."""
PLACEHOLDER = re.compile(
    r"(?i)\W*(?:todo|tbd|fixme|placeholder|nan|null|undefined|lorem ipsum.*|\[(?:deleted|removed)\]"
    r"|object object)\W*"
)
"""Not "None" or "N/A", which many tasks ask for."""
_FAILED_CALL = re.compile(
    r"(?is)\W*[\w.]*(?:error|exception)(?: code)?[ \d\"']*[:\]-].{0,200}?(?:rate.?limit|quota"
    r"|too many requests|timed? ?out|overloaded|server error|unavailable|api.key|connection)"
)
_ROWS_FOR_PROSE, _PROSE_WORDS, _LOOP_TAIL = 500, 6, 20


def unreadable(rows: TrainingRows, *, is_training: bool = True) -> Iterator[Flag]:
    if not rows.bad:
        return
    total, lines = len(rows) + len(rows.bad), np.array([bad.line for bad in rows.bad], np.intp)
    yield Flag(
        kind="malformed",
        message=f"{counted(len(lines), total, 'rows' if is_training else 'held-out items')} "
        "cannot be read",
        next_step="Correct them or drop them. A trainer will stop there, or pass over them.",
        file=rows,
        lines=lines,
        examples=[FlaggedRow(line=line, note=problem) for line, problem in rows.bad[:EXAMPLES]],
        stops_gate=is_harmful(len(lines), total),
        to_drop=lines if is_training else lines[:0],
    )


def empty_turns(corpus: Corpus) -> Iterator[Flag]:
    """A file of prompts alone lacks nothing, and nor does plain text beside chats."""
    rows = corpus.rows
    why = dict.fromkeys(rows.with_empty_turns, "a turn is empty")
    blank = [index for index, answer in enumerate(rows.answers) if not answer.strip()]
    if not corpus.labels:
        blank = np.setdiff1d(blank, rows.plain_texts).astype(int).tolist()
    if sum(bool(answer.strip()) for answer in rows.answers) >= len(blank) / 4:
        why |= dict.fromkeys(blank, "it has no answer")
    if why:
        yield flag(
            "malformed",
            rows,
            sorted(why),
            f"{counted(len(why), len(rows))} have an empty turn, or no answer",
            "Fill them in or drop them. An empty answer teaches the model to say nothing.",
            stops_gate=is_harmful(len(why), len(rows)),
            drop=True,
            note=why.__getitem__,
        )


def non_answers(corpus: Corpus) -> Iterator[Flag]:
    """What a script leaves when it fails. Among short answers, "null" or an error may be right."""
    drawn = corpus.sample(corpus.distinct, _ROWS_FOR_PROSE, "non-answers")
    usual = np.quantile([len(corpus.rows.answers[index].split()) for index in drawn], MOST)
    if corpus.labels or usual < _PROSE_WORDS:
        return
    why: dict[int, str] = {}
    for index, reply in corpus.replies(range(len(corpus))):
        if PLACEHOLDER.fullmatch(reply):
            why[index] = "it is a placeholder"
        elif _FAILED_CALL.match(reply):
            why[index] = "it is the error of a call that failed"
        elif reply.count(reply[-_LOOP_TAIL:]) > 2 and is_loop(reply):  # the count is far quicker
            why[index] = "it repeats itself to the end"
    if why:
        stops = is_harmful(len(why), len(corpus))
        yield flag(
            "malformed",
            corpus.rows,
            [*why],
            f"{counted(len(why), len(corpus), 'answers')} are a placeholder, an error or a loop",
            "Write them again or drop them, or the model will answer so too.",
            stops_gate=stops,
            drop=stops,
            note=why.__getitem__,
        )


def invalid_json(corpus: Corpus) -> Iterator[Flag]:
    valid, replies = dict[str, int]({"{": 0, "[": 0}), 0
    errors: dict[int, tuple[str, str]] = {}
    other: list[int] = []
    for index, whole in corpus.replies(range(len(corpus))):
        text = said(whole).removeprefix("```json").removesuffix("```").strip()
        replies += bool(text)
        if text[:1] in valid:
            try:
                for value in _NEXT_OBJECT.split(text):
                    parse_json(value)
                valid[text[0]] += 1
            except ValueError as error:
                errors[index] = text[0], str(error)
        elif text and not corpus.has_tools(index):  # with tools, it may talk
            other.append(index)
    # Prose may open with a bracket too, so only what stands among more valid ones counts.
    tried = {mark: sum(own == mark for own, _ in errors.values()) for mark in valid}
    needed = {mark: max(tried[mark] / 2, min(_FEWEST_VALID, replies / 4)) for mark in valid}
    why = {i: error for i, (mark, error) in errors.items() if valid[mark] >= needed[mark]}
    if sum(valid.values()) + len(why) >= MOST * replies:
        why |= dict.fromkeys(other, "it is not JSON, or not JSON alone")
    if why:
        yield flag(
            "malformed",
            corpus.rows,
            sorted(why),
            f"{counted(len(why), len(corpus), 'answers')} are not valid JSON, unlike "
            f"{sum(valid.values()):,} others",
            "Correct them or drop them, or the model will write invalid JSON too.",
            stops_gate=is_harmful(len(why), len(corpus)),
            drop=True,
            note=why.__getitem__,
        )
