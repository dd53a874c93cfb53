"""A result as a plain question and its answer. To each question, "yes" is good news."""

import re
from contextlib import suppress

from sway.errors import InputError
from sway.render.summary import sentence
from sway.results.report import ProbeResult, Report
from sway.suite.registry import probe_class, question_in

WORDS = {"pass": "Yes", "fail": "No", "warn": "Unclear", "skip": "Unknown", "error": "Unknown"}
_SENTENCE_END = re.compile(r"(?<=[a-z)\"]\.) (?=[A-Z])")


def question_of(result: ProbeResult) -> str:
    """A report that does not record it gets its kind's, if that is installed."""
    question = result.question
    with suppress(InputError):
        question = question or question_in(probe_class(result.kind))
    return question or f'Does "{result.name}" pass?'


def answer_to(result: ProbeResult) -> tuple[str, list[str]]:
    """In a word, and in a few sentences."""
    word = WORDS[result.verdict]
    checks = [check for check in result.checks if check.message]
    deciding = [check for check in checks if check.verdict == result.verdict]
    if not deciding:
        return word, [sentence(result.message)]
    shown = deciding if result.verdict == "fail" else deciding[:1]
    if checks[0].verdict == "pass" != result.verdict:
        shown.insert(0, checks[0])  # which answers the question as it is put
        word = "Partly" if result.verdict == "fail" else word
    details = [*(check.finding or check.message for check in shown), result.remark]
    return word, [sentence(detail) for detail in details if detail]


def asks_about_learning(report: Report) -> bool:
    return any(result.category in ("attribution", "structure") for result in report.probes)


class Advice:
    """One fault often fails several probes, which then advise the same."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def new_in(self, result: ProbeResult) -> str:
        sentences = [one for one in _SENTENCE_END.split(result.advice) if one not in self._given]
        self._given.update(sentences)
        return " ".join(sentences)
