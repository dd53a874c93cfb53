"""Whether an answer keeps to what its source says."""

import json
from functools import cached_property
from typing import Any

from sway.models.entailment import Pair, Relation
from sway.scorers.base import Sample, Score
from sway.scorers.entailment.records import in_prose
from sway.scorers.entailment.scorer import CONCEIVABLE, LIKELY, Check, EntailmentScorer, quote
from sway.scorers.entailment.speech import claims_in, evades, offers_answers, polarity, question_in
from sway.scorers.entailment.wording import (
    MOSTLY,
    excerpt,
    quantities,
    sentences,
    share,
    terms,
    tidy,
)
from sway.scorers.reading.words import bare

_PREMISE_WORDS = 250
"""About what the model reads at once. Of a longer source it first gets the likeliest sentences."""
_LEAST_TERMS = 3
"""Of the source's, in a description or a summary: fewer can hardly do more than name it."""
_SOURCES_COMPARED = 8
_FRAGMENT_WORDS = 4
"""So short an answer claims nothing until it is read with its question."""
_CONTRADICTS, _OTHER_NUMBER = "the source contradicts", "the source has another number than"


class Grounded(EntailmentScorer):
    """Right if it claims something, and the item's context, or else its prompt, supports it all."""

    needs_references = False

    def fault(self, item: Sample) -> str | None:
        if terms(_source(item)):
            return None
        return 'it has nothing to be grounded in. Give it a "context", or put that in its prompt.'

    def right_answer(self, item: Sample) -> str | None:
        """The source's sentence nearest to a reference, or else its fullest. One that other items
        share is an instruction."""
        own = [one for one in sentences(_source(item)) if not self._is_shared(one)]
        own.sort(key=lambda sentence: len(set(terms(sentence))), reverse=True)
        return max(own, key=lambda one: share(" ".join(item.references), one), default=None)

    def _is_shared(self, sentence: str) -> bool:
        return len(self._some_sources) > 1 and all(sentence in one for one in self._some_sources)

    @cached_property
    def _some_sources(self) -> set[str]:
        return set(map(_source, self.items[:: max(1, len(self.items) // _SOURCES_COMPARED)]))

    def check(self, sample: Sample) -> Check[Score]:
        answer, source = tidy(in_prose(sample.answer)), _source(sample)
        question = question_in(tidy(sample.question))
        if not answer:
            return Score(0.0, reason="it is empty")
        if bare(sample.answer) == bare(sample.question):
            return Score(0.0, reason="only repeats the prompt")
        if abstention := self.unreadable(question, source=source, answer=answer):
            return abstention
        if evades(answer) and any(map(evades, sample.references)):
            return Score(1.0, reason="declines to answer, as the reference does")
        claims = list(dict.fromkeys(claims_in(answer)))
        if not claims and polarity(answer) is not None and not evades(answer):
            return Score(None, reason="cannot check a bare yes or no")
        if not claims:
            return Score(0.0, reason="it claims nothing")
        asked = " ".join([question, *sample.references])
        if question and sample.references and set(terms(answer)).isdisjoint(terms(asked)):
            return Score(0.0, reason="it is about something else than the question and its answer")
        for claim in sorted(claims, key=lambda claim: share(claim, source)):
            if _has_other_quantity(claim, f"{source} {question}"):
                return _false(claim, _OTHER_NUMBER)
            fragment = len(claims) == 1 and len(claim.split()) <= _FRAGMENT_WORDS
            relation = yield from _support(source, f"{question} {claim}" if fragment else claim)
            if relation.contradiction > LIKELY:
                return _false(claim, _CONTRADICTS)
            in_new_words = share(claim, source) < MOSTLY  # then the model has to be sure
            if relation.entailment <= (1 - CONCEIVABLE if in_new_words else LIKELY):
                return _false(claim, "the source does not say")
        if _is_empty_talk(answer, question, source):
            return Score(0.0, reason="it says next to nothing from the source")
        return Score(1.0, reason="the source supports each claim")


def _false(claim: str, why: str) -> Score:
    return Score(0.0, reason=f"{why} {quote(claim)}", false_claim=claim)


def contradicts(score: Score) -> bool:
    """Whether an answer goes against its source, and does not merely go beyond it."""
    return score.reason.startswith((_CONTRADICTS, _OTHER_NUMBER))


def _support(source: str, claim: str) -> Check[Relation]:
    likeliest = excerpt(source, claim, _PREMISE_WORDS)
    (relation,) = yield [Pair(likeliest, claim.strip())]
    if likeliest != source and relation.neutral > LIKELY:
        (relation,) = yield [Pair(source, claim.strip())]
    return relation


def _is_empty_talk(answer: str, question: str, source: str) -> bool:
    """True, but no answer: as "Aromi is a place" is, or a question turned into a statement."""
    taken = set(terms(answer)) & set(terms(source))
    if not question:
        return len(taken) < min(_LEAST_TERMS, MOSTLY * len(set(terms(source))))
    return not (taken if offers_answers(question) else taken - set(terms(question)))


def _has_other_quantity(claim: str, source: str) -> bool:
    """The model can overlook a changed number."""
    known = quantities(source)
    units = {unit for _, unit in known}
    return any(unit in units and not share(n, source) for n, unit in quantities(claim) - known)


def _source(sample: Sample) -> str:
    """A model's own earlier turns are no evidence, and nor is the question that it was asked."""
    if (context := sample.columns.get("context")) not in (None, "", []):
        return tidy(in_prose(_as_text(context)))
    turns = [turn.plain for turn in sample.conversation if turn.role != "assistant"]
    text = tidy("\n".join(map(in_prose, turns)))
    question = question_in(tidy(sample.question)).rstrip("?").casefold()
    if not question:
        return text
    return " ".join(one for one in sentences(text) if question not in one.casefold())


def _as_text(context: Any) -> str:
    if isinstance(context, list):
        return "\n".join(map(_as_text, context))
    return context if isinstance(context, str) else json.dumps(context, default=str)
