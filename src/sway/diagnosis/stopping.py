"""Tests for why answers do not end."""

import math

from sway.diagnosis.case import Case
from sway.probes.symptoms import EndTokenFacts, UnendedAnswers
from sway.results.text import number

LOSS_LEFT_IF_TAUGHT = 0.75
"""Even a token that the base never learned sheds more than a quarter of its loss once it is in the
labels: it then shares the probability only with the other unused tokens."""

Unended = Case[UnendedAnswers]


def _was_never_taught(end: EndTokenFacts) -> bool:
    return end.ft is not None and end.base is not None and end.ft < LOSS_LEFT_IF_TAUGHT * end.base


def _mostly_loops(seen: UnendedAnswers) -> bool:
    return seen.loops > seen.run_on


def row_out_of_reach(case: Unended) -> str | None:
    end = case.symptoms.end
    if not end.untrained or end.unlikely is False or _was_never_taught(end):
        return None
    said = (
        f"The base never learned the token {end.text}, and the fine-tune does not change its row "
        "of the output layer, so it can hardly be told from other unused tokens."
    )
    if end.ignored_id is not None:
        said += f" Generation does not stop on it either: add {end.text} to eos_token_id."
    return said


def not_in_stop_list(case: Unended) -> str | None:
    end = case.symptoms.end
    if end.ignored_id is None:
        return None
    return f"Its turns end with {end.text}, but generation does not stop on that token."


def end_not_learned(case: Unended) -> str | None:
    """Without right answers to measure the token after, it goes by how the answers look."""
    seen, end = case.symptoms, case.symptoms.end
    answers_first = 2 * seen.answered_first > seen.loops + seen.run_on
    looks_so = seen.rarely_stops and (answers_first or not _mostly_loops(seen))
    if not end.text or not (looks_so if end.unlikely is None else end.unlikely):
        return None
    said = f"It has not learned to end an answer with {end.text}"
    if end.ft is not None and end.base is not None and not end.untrained:
        ft, base = (number(math.exp(value), 2) for value in (end.ft, end.base))
        said += f" (its chance after a right answer is {ft}; the base's is {base})"
    return f"{said}."


def end_not_learned_by_either(case: Unended) -> str | None:
    return end_not_learned(case) if case.symptoms.end.untrained else None


def end_not_learned_nor_lost(case: Unended) -> str | None:
    end = case.symptoms.end
    kept = end.ft is not None and end.base is not None and end.ft >= end.base
    return end_not_learned(case) if kept else None


def loops(case: Unended) -> str | None:
    if not _mostly_loops(seen := case.symptoms):
        return None
    base = f" ({seen.base_loops:,} of the base's do)" if seen.base_loops else ""
    return f"It repeats itself before it reaches an end{base}."
