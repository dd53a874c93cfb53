"""How an answer ended. One that was cut off runs on only if something shows that it is not long."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from sway.models.loops import is_loop
from sway.models.requests import DEFAULT_NEW_TOKENS
from sway.probes.symptoms import EndTokenFacts
from sway.scorers.reading.answer import Answer
from sway.suite.items.questions import Question

Ending = Literal["stops", "loops", "runs on", "is cut off"]
Follow = Callable[[Sequence[int], int], list[Answer]]
"""Writes the answers in some rows again, with room for so many tokens."""

RARELY = 0.1
"""A model that knows its end token stops more often than this, even under a tight budget."""
OVERLONG = 2
"""Times the longest right answer. The default budget allows as much for a wordier one."""
RAMBLING_CHARACTERS = 200
"""About three sentences. A shorter text may be one whole answer that is wordier than a label."""
FOLLOWED = 8
"""Answers that are written on, to see whether those that were cut off would ever end."""
SELDOM = 0.25
"""With twice the room, answers that are merely long would end more often than this."""
COUNTING_CHARACTERS = 1000
"""An honest list of like lines that differ only in a number is seldom longer."""
LAST_CHARACTERS, FEWEST_WORDS = 300, 3
"""The end of such a list must hold words, since a run of bare numbers may be what was asked for."""

_NAMED: dict[str, Ending] = {"stop": "stops", "loop": "loops", "length": "is cut off"}
_NEXT_TURN = re.compile(
    r"(?:<\|(?:im_end|eot_id|end|endoftext)\|>|<end_of_turn>)\s*"
    r"(?:<\|(?:im_start|start_header_id|user|assistant)\|>|<start_of_turn>)"
)
"""Recorded text may show a turn's end, and then the next turn."""


def classify(
    answers: Sequence[Answer],
    items: Sequence[Question],
    end: EndTokenFacts,
    follow: Follow | None,
    *,
    negligible: float = 0,
    find_loops: bool,
) -> list[Ending]:
    """`follow` is None for answers that cannot be written on, which go by their text alone.
    Doubt about no more than the `negligible` share of the answers is left as it is."""
    answers = list(map(_as_it_looks, answers, items))
    endings = [_NAMED[answer.finish] for answer in answers]
    suspect = follow is None or (rarely_stops(endings) if end.unlikely is None else end.unlikely)
    doubtful = []
    for row, (answer, item) in enumerate(zip(answers, items, strict=True)):
        cut = answer.finish == "length" and not answer.unclosed
        if _passes_its_end(answer, end) or (suspect and cut and goes_past_its_answer(answer, item)):
            endings[row] = "runs on"
        elif answer.finish == "length" and find_loops and _counts_on(answer):
            endings[row] = "loops"
        elif cut and follow is None:
            if is_overlong(answer, item) and len(answer.output) > RAMBLING_CHARACTERS:
                endings[row] = "runs on"
        elif cut and (is_overlong(answer, item) or (suspect and not item.written_answers)):
            doubtful.append(row)
    if follow and len(doubtful) > negligible * len(answers):
        room = max(DEFAULT_NEW_TOKENS, *(2 * len(answers[row].token_ids) for row in doubtful))
        followed = follow(doubtful[:: math.ceil(len(doubtful) / FOLLOWED)], room)
        loops = 2 * sum(answer.finish == "loop" for answer in followed) > len(followed)
        if np.mean([answer.finish == "stop" for answer in followed]) < SELDOM and (
            suspect or loops
        ):
            for row in doubtful:
                endings[row] = "loops" if loops else "runs on"
    return endings


def _as_it_looks(answer: Answer, item: Question) -> Answer:
    """With no finish reason, a long text that breaks off in a sentence is taken to be cut off."""
    text = answer.output.rstrip()
    is_long = len(text) > RAMBLING_CHARACTERS and (
        is_overlong(answer, item) or not item.written_answers
    )
    breaks_off = is_long and (text[-1].isalpha() or text[-1] == ",")
    if answer.stop_assumed and answer.finish == "stop" and breaks_off:
        return replace(answer, finish="length")
    return answer


def rarely_stops(endings: Sequence[Ending]) -> bool:
    return endings.count("stops") < RARELY * len(endings)


def is_overlong(answer: Answer, item: Question) -> bool:
    return len(answer.output) > OVERLONG * max(map(len, item.written_answers), default=math.inf)


def goes_past_its_answer(answer: Answer, item: Question) -> bool:
    """Whether it starts with a whole answer, right or not, and has more after that."""
    text = answer.text.strip()
    with contextlib.suppress(ValueError, RecursionError):
        value, length = json.JSONDecoder().raw_decode(text)
        if isinstance(value, dict):
            return length < len(text)
    rests = (
        (right, text.removeprefix(right))
        for right in item.target.references
        if text.startswith(right)
    )
    return any(
        rest and right and (rest[0] == "\n" or not right[-1].isalnum()) for right, rest in rests
    )


def _passes_its_end(answer: Answer, end: EndTokenFacts) -> bool:
    return end.ignored_id in answer.token_ids[:-1] or bool(_NEXT_TURN.search(answer.text))


def _counts_on(answer: Answer) -> bool:
    """Whether it repeats one sentence many times, with only a number changed."""
    text = re.sub(r"\d+", "0", answer.output)
    words = set(re.findall(r"[^\W\d]+", text[-LAST_CHARACTERS:]))
    return len(text) > COUNTING_CHARACTERS and len(words) >= FEWEST_WORDS and is_loop(text)
