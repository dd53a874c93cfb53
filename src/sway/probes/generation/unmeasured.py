"""Answers that are no evidence of what a model would say: missing, blank or cut off."""

from collections import Counter
from collections.abc import Sequence

from sway.errors import quoted
from sway.probes.base import Unmeasured
from sway.probes.generation.transcript import Transcript
from sway.scorers.reading.answer import Answer
from sway.scorers.reading.words import bare, fold, occurrences

_FEWEST_ALIKE = 5
"""Fewer different prompts than this may well deserve one answer."""


def is_missing(answer: Answer) -> bool:
    """Blank, unless sway itself saw the model choose to write nothing."""
    return not answer.output.strip() and not any(token >= 0 for token in answer.token_ids)


def missing_from_base(rows: Sequence[bool]) -> Unmeasured:
    return Unmeasured(
        sum(rows),
        len(rows),
        "the base's answer is missing, or was cut off before it got to one",
        'Get whole answers from the base: fill in "base_output", or raise "max_new_tokens".',
    )


def blank(answers: Sequence[Answer]) -> Unmeasured:
    return Unmeasured(
        sum(not answer.output.strip() for answer in answers),
        len(answers),
        "the answer is blank",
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
