"""One prompt with different answers, where only one of them can be right."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from sway.audit.corpus import Corpus, said
from sway.audit.findings import Flag, counted, flag, is_harmful, lines_of
from sway.audit.words import words_of
from sway.errors import quoted
from sway.scorers.entailment.speech import is_open_request, polarity, question_in
from sway.scorers.entailment.wording import FUNCTION_WORDS
from sway.scorers.reading import LABEL_WORDS
from sway.scorers.reading.json_text import canonical, parse_json

_RESULT = re.compile(
    r"(?i)(?:\A|####|answer(?: is|:)|\\boxed\{)[\s:*$€£]*(-?\d[\d,]*(?:\.\d+)?)[^\w\n]{0,4}\Z"
)
_CALL = re.compile(r"[\w.-]+\(\{.*\}\)")
_BY_CHANCE = re.compile(r"(?i)\b(?:random(?:ly)?|pick an?|choose an?|roll|flip|toss)\b")
_MOST_ANSWERS = 10
"""A prompt with more different answers is an open one, whatever they look like."""
_FACT_WORDS, _SHORT_ANSWER = 3, 200
"""A fact adds so few words to its question, in an answer of so few characters."""


def conflicts(corpus: Corpus) -> Iterator[Flag]:
    rows, first = corpus.rows, corpus.first_with_prompt
    copies = np.bincount(corpus.first_copy)
    answered = corpus.distinct[[bool(rows.answers[i]) for i in corpus.distinct.tolist()]]
    shared = answered[np.bincount(first[answered], minlength=len(rows))[first[answered]] > 1]
    shared = shared[np.argsort(first[shared], kind="stable")]
    sure: dict[int, int] = {}
    likely: dict[int, int] = {}
    outvoted = []
    for members in np.split(shared, np.flatnonzero(np.diff(first[shared])) + 1):
        group: list[int] = members.tolist()
        if not group or (len(group) > _MOST_ANSWERS and not corpus.labels):
            continue
        if results := _differing_results(corpus, group):
            votes: Counter[Hashable] = Counter()
            for index, result in results.items():
                votes[result] += copies[index]
            outvoted += [i for i, result in results.items() if 2 * votes[result] <= votes.total()]
            sure |= _rivals(results)
        elif not corpus.labels and _state_other_facts(corpus, group):
            likely |= _rivals({index: index for index in group})

    def note(index: int) -> str:
        other = sure.get(index, likely.get(index, index))
        return f"{rows.unit} {rows.lines[other]} has {quoted(rows.answers[other])}"

    if sure:
        found = flag(
            "conflict",
            rows,
            [*sure],
            f"{counted(len(sure), len(corpus.distinct))} answer a prompt that another row answers "
            "differently, though only one answer can be right",
            "Keep the right answer. If both are right, put what tells them apart in the prompt.",
            stops_gate=is_harmful(len(sure), len(corpus.distinct)),
            note=note,
        )
        yield replace(found, to_drop=lines_of(rows, corpus.with_copies(outvoted)))
    if likely:
        yield flag(
            "conflict",
            rows,
            [*likely],
            f"{counted(len(likely), len(corpus.distinct))} answer a question that another row "
            "answers with other facts",
            "Read them. They may only be other words for the same thing.",
            note=note,
        )


def _rivals(results: dict[int, Hashable]) -> dict[int, int]:
    """For each row, one with another result."""
    first = next(iter(results))
    other = next(index for index, result in results.items() if result != results[first])
    return {i: other if result == results[first] else first for i, result in results.items()}


def _differing_results(corpus: Corpus, group: Sequence[int]) -> dict[int, Hashable]:
    """By row: its label, number or data. Empty if they agree, or if the prompt leaves a choice."""
    results: dict[int, Hashable]
    if labels := corpus.labels:
        results = {index: labels.codes[index] for index in group if labels.codes[index] >= 0}
    else:
        read = ((index, _result(said(corpus.rows.replies_of(index)[-1]))) for index in group)
        results = {index: result for index, result in read if result is not None}
    if len(set(results.values())) < 2:
        return {}
    return results if labels or not _is_open(corpus.rows.prompts[group[0]]) else {}


def _is_open(prompt: str) -> bool:
    return bool(_BY_CHANCE.search(prompt)) or is_open_request(prompt)


def _result(answer: str) -> Hashable | None:
    if found := _RESULT.search(answer):
        return float(found[1].replace(",", ""))
    if _CALL.fullmatch(answer):
        return tuple(sorted(words_of(answer)))  # whatever the order of its arguments
    if answer.startswith(("{", "[")):
        with suppress(ValueError):
            return canonical(_without_prose(parse_json(answer)))
    return None


def _without_prose(value: Any) -> Any:
    """A field of free text can be worded in many ways."""
    if isinstance(value, dict):
        return {key: _without_prose(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_prose(inner) for inner in value]
    if isinstance(value, str):
        is_prose = len(value.split()) > LABEL_WORDS or value.endswith((".", "!", "?"))
        return "" if is_prose else value.casefold()
    return value


def _state_other_facts(corpus: Corpus, group: Sequence[int]) -> bool:
    """As "It is Paris" and "Lyon" do, or a yes and a no."""
    prompt = corpus.rows.prompts[group[0]]
    answers = [said(corpus.rows.replies_of(index)[-1]) for index in group]
    if max(map(len, answers)) > _SHORT_ANSWER:
        return False
    known = FUNCTION_WORDS.union(words_of(prompt))
    facts = [set(words_of(answer)) - known for answer in answers]
    are_facts = all(0 < len(fact) <= _FACT_WORDS for fact in facts)
    differ = are_facts and any(one.isdisjoint(other) for one, other in combinations(facts, 2))
    if not differ and not {True, False} <= set(map(polarity, answers)):
        return False
    return bool(question_in(prompt)) and not _is_open(prompt)
