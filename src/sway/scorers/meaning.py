"""Whether an answer means what a reference does."""

import regex

from sway.scorers.base import Sample, Score
from sway.scorers.entailment.facts import FactCheck, is_fact
from sway.scorers.entailment.scorer import Check, EntailmentScorer, quote
from sway.scorers.entailment.speech import (
    cue_in,
    evades,
    is_code,
    is_open_request,
    is_summary_request,
    question_in,
)
from sway.scorers.entailment.statements import StatementCheck
from sway.scorers.entailment.wording import share, tidy, words
from sway.scorers.reading.words import bare

_LEAD_IN = regex.compile(r"^(?:(?:the )?(?:final |correct )?answer(?: is:?|:)|it is|it's|it was) ")
_NUMBER = regex.compile(r"-?\d+(?:\.\d+)?")


class Meaning(EntailmentScorer):
    """Right if it says what a reference says, and contradicts nothing in it."""

    reads_columns = False

    def check(self, sample: Sample) -> Check[Score]:
        prompt, answer = tidy(sample.question), tidy(sample.answer)
        references = list(dict.fromkeys(filter(None, map(tidy, sample.references))))
        if not answer:
            return Score(0.0, reason="it is empty")
        if not references:
            return Score(None, reason="its reference is empty")
        given, expected = _plainly(answer), list(map(_plainly, references))
        if given in expected:
            return Score(1.0, reason="it is the reference")
        if all(_NUMBER.fullmatch(text) for text in (given, *expected)):
            if words(given) in map(words, expected):
                return Score(1.0, reason="it is the reference")
            return Score(0.0, reason=f"does not give {quote(references[0])}")
        if bare(answer) == bare(prompt):
            return Score(0.0, reason="only repeats the prompt")
        if all(map(is_code, references)):
            return Score(None, reason="the reference is code or data, and no sentence")
        cue = cue_in(prompt)
        if abstention := self.unreadable(cue, reference=references[0], answer=answer):
            return abstention
        if not words(answer) and all(map(words, references)):
            return Score(0.0, reason="it has no words")
        if evades(answer):
            if any(map(evades, references)):
                return Score(1.0, reason="declines to answer, as the reference does")
            return Score(0.0, reason="declines to answer")
        scores = []
        if facts := [reference for reference in references if is_fact(reference)]:
            score = yield from FactCheck(prompt, cue, facts, answer).run()
            made_up = is_open_request(prompt) and not any(share(one, prompt) for one in facts)
            if (made_up or is_summary_request(prompt)) and score.value == 0:
                score = Score(None, reason=f"{score.reason}, but may be another good answer")
            if score.value:
                return score
            scores.append(score)
        if statements := [reference for reference in references if reference not in facts]:
            check = StatementCheck(prompt, question_in(prompt), statements, answer)
            scores.append((yield from check.run()))
        return max(scores, key=lambda score: 0.5 if score.value is None else score.value)


def _plainly(text: str) -> str:
    """Without what changes no meaning in any language, or an English "The answer is"."""
    return bare(_LEAD_IN.sub("", bare(text))).removeprefix("the ")
