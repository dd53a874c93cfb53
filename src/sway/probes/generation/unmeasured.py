"""Answers that are no evidence of what a model would say: missing, an error or cut off."""

import re
from collections import Counter
from collections.abc import Sequence
from http import HTTPStatus

from sway.errors import quoted
from sway.probes.base import Unmeasured
from sway.probes.generation.transcript import Transcript
from sway.scorers.reading.answer import Answer
from sway.scorers.reading.words import bare, fold, occurrences
from sway.suite.items.questions import Question

_FEWEST_ALIKE = 5
"""Fewer different prompts than this may well deserve one answer."""
_FAILURES = "|".join(
    status.phrase for status in HTTPStatus if status in (408, 429) or status >= 500
)
_ERROR = re.compile(
    r"\W*(?:[\w.]*(?:error|exception)(?: code)?(?:\W*$|\s*[:\]\"'(]|\W+\d{3}\b)"
    rf"|(?:HTTP\S* )?(?:\d{{3}}\W+)?(?:{_FAILURES})\W*(?:\d|$|[:(])|Traceback \(most recent)",
    re.IGNORECASE,
)
"""How a client or a server reports a failure, which a script then saves as the answer."""


def not_written(answers: Sequence[Answer], items: Sequence[Question]) -> list[bool]:
    """Blank or an error's text, unless sway saw the model choose that, or it may be right."""
    errors_are_answers = any(_ERROR.match(one) for item in items for one in item.target.references)

    def is_missing(text: str) -> bool:
        return not text.strip() or (not errors_are_answers and bool(_ERROR.match(text)))

    return [
        is_missing(answer.output) and not any(token >= 0 for token in answer.token_ids)
        for answer in answers
    ]


def says_nothing(written: Transcript) -> list[bool]:
    """For each of the fine-tune's answers, whether it is blank or an error's text."""
    pairs = zip(written.ft, not_written(written.ft, written.items), strict=True)
    return [missing or not answer.output.strip() for answer, missing in pairs]


def missing_from_base(rows: Sequence[bool]) -> Unmeasured:
    return Unmeasured(
        sum(rows),
        len(rows),
        "the base's answer is missing, is an error, or was cut off before it got to one",
        'Get whole answers from the base: fill in "base_output", or raise "max_new_tokens".',
    )


def blank(written: Transcript) -> Unmeasured:
    return Unmeasured(
        sum(says_nothing(written)),
        len(written.ft),
        "the answer is blank, or an error",
        "Try one prompt by hand. A model that writes nothing is asked in the wrong format, or its "
        "server is failing.",
    )


def one_text_for_all(written: Transcript) -> list[Unmeasured]:
    """Two models that give most prompts one text, which is no right answer, are not answering."""
    if written.base is None:
        return []
    pairs = zip(written.ft, written.base, strict=True)
    alike = Counter(ours.output for ours, theirs in pairs if ours.output == theirs.output)
    references = {bare(text) for item in written.items for text in item.target.references}
    for text, count in alike.most_common(1):
        # With no right answers to go by, a label may truly be that of most items.
        most = count > len(written.ft) / 2 if references else count == len(written.ft)
        is_right = any(any(occurrences(right, fold(text))) for right in references)
        if most and count >= _FEWEST_ALIKE and text.strip() and not is_right:
            advice = "Try one prompt by hand. If that text is an error, mend the server."
            return [Unmeasured(count, len(written.ft), f"both models say {quoted(text)}", advice)]
    return []
