"""Answers that contradict the source or record in their own prompt."""

from collections.abc import Iterator

from sway.audit.corpus import Corpus, said
from sway.audit.findings import Flag, NotChecked, counted, flag
from sway.audit.words import words_of
from sway.scorers.auto import choose_match
from sway.scorers.base import Sample
from sway.scorers.entailment.records import in_prose
from sway.scorers.entailment.speech import is_code, is_open_request, is_summary_request
from sway.scorers.entailment.wording import FUNCTION_WORDS, MOSTLY
from sway.scorers.grounded import Grounded, contradicts
from sway.scorers.scoring import ScoringContext
from sway.stats.shares import share_limits
from sway.suite.items.chat import Message
from sway.suite.items.questions import Target

_ROWS_LOOKED_AT = 200
_WITH_A_SOURCE = 0.5
"""In a mixture with fewer, such rows are mostly edits and rewrites, which may change the facts."""
_SOURCE_WORDS = 20
_CLEARLY_MANY, _TAIL = 0.1, 0.05
"""The scorer also finds a contradiction in some answers that people accept."""


def rows_with_sources(corpus: Corpus, most: int) -> list[int]:
    """Up to `most` of them, drawn at random. It takes no model."""
    drawn = corpus.sample(corpus.distinct, max(_ROWS_LOOKED_AT, 4 * most), "unsupported")
    head = drawn[:_ROWS_LOOKED_AT]
    found = [] if corpus.labels else [index for index in head if _has_a_source(corpus, index)]
    if len(found) < _WITH_A_SOURCE * len(head):
        raise NotChecked("the answers are not drawn from a source or a record in the prompts")
    if choose_match([Target((_answer(corpus, index),)) for index in found]) != "meaning":
        raise NotChecked("the answers are not prose")
    found += [index for index in drawn[len(head) :] if _has_a_source(corpus, index)]
    return found[:most]


def unsupported(
    corpus: Corpus, indices: list[int], context: ScoringContext, model: str
) -> Iterator[Flag]:
    samples = [_sample(corpus, index) for index in indices]
    scores = context.score(Grounded(samples, Grounded.Options(entailment_model=model)), samples)
    judged = sum(score.value is not None for score in scores)
    if 2 * judged < len(scores):
        reason = next(score.reason for score in scores if score.value is None)
        raise NotChecked(f"most answers could not be judged: {reason}")
    why = {i: score.reason for i, score in zip(indices, scores, strict=True) if contradicts(score)}
    if not why:
        return
    stops = share_limits(len(why) / judged, judged, _TAIL)[0] >= _CLEARLY_MANY
    is_sample = len(indices) < len(corpus.distinct)
    rest = ' To find them all, raise "max_grounded".' if is_sample else ""
    yield flag(
        "unsupported",
        corpus.rows,
        sorted(why),
        f"{counted(len(why), judged, 'sampled answers' if is_sample else 'answers')} seem to "
        "contradict their own prompt or context",
        f"Check that each answer is beside its own source, and correct or drop the others.{rest}"
        if stops
        else "Read them: the scorer also doubts some sound answers.",
        stops_gate=stops,
        drop=stops,
        note=why.__getitem__,
    )


def _answer(corpus: Corpus, index: int) -> str:
    return said(corpus.rows.replies_of(index)[-1])


def _has_a_source(corpus: Corpus, index: int) -> bool:
    """A context, a record, or a passage from which the answer takes most of its words.
    A request to rewrite the passage, or to make something up, leaves it free."""
    rows, answer = corpus.rows, _answer(corpus, index)
    terms = set(words_of(answer)) - FUNCTION_WORDS
    if not terms or is_code(answer):  # as a tool call is
        return False
    if index in rows.beside or in_prose(rows.prompts[index]) != rows.prompts[index]:
        return True
    given = words_of(f"{corpus.system_prompt(index)} {corpus.own_words(index)}")
    if len(given) < _SOURCE_WORDS or len(terms.intersection(given)) < MOSTLY * len(terms):
        return False
    return is_summary_request(rows.prompts[index]) or not is_open_request(rows.prompts[index])


def _sample(corpus: Corpus, index: int) -> Sample:
    rows = corpus.rows
    turns = (("system", corpus.system_prompt(index)), ("user", rows.prompts[index]))
    conversation = tuple(Message(role=role, content=text) for role, text in turns if text)
    columns = {"context": rows.beside.get(index)}
    return Sample(conversation, Target(()), columns, _answer(corpus, index))
