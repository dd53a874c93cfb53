"""Refusals, adverts and boilerplate in many answers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sway.audit.checks.malformed import PLACEHOLDER
from sway.audit.corpus import Corpus, said
from sway.audit.findings import FEWEST_HARMFUL, Flag, counted, flag, is_harmful
from sway.audit.repeats import EDGE, Phrase, Repeats, as_many_as_fit, share_in
from sway.audit.words import words_of
from sway.errors import quoted
from sway.scorers.entailment.speech import claims_in, is_code
from sway.scorers.entailment.wording import FUNCTION_WORDS, MOSTLY
from sway.scorers.reading import MOST
from sway.scorers.reading.refusals import is_refusal
from sway.stats.arrays import Ints

_ROWS_SEARCHED, _ROWS_COMPARED, _MOST_PHRASES = 20_000, 500, 5
_WORTH_LISTING, _FEWEST_ROWS = 0.01, 5
_SEED_TOKENS, _SENTENCE_WORDS, _PASSAGE_WORDS = 4, 4, 8
"""A whole sentence counts from four words on, and any other run of words from eight."""
_OPENING = 12
_ROWS_AN_ANSWER = 10
"""Where each answer is given so often on average, they are labels, however many words they have."""
_ENDS = frozenset({EDGE, "\n", *'.!?:"()[]|*。！？'})  # noqa: RUF001
_CODE = re.compile(
    r"[{}=<>\\^`;]|\w[(\[]|\w_\w|\b(?:SELECT|FROM|WHERE|JOIN|BY)\b|^(?:from \S+ )?import "
)
_SENTENCE_CASE = re.compile(r"[A-Z][^.\n]*?(?: [a-z]+,?){3}")
"""It shows where a sentence starts, though what comes before has no full stop."""
_SELLING = re.compile(
    r"(?i)\d+ ?% off|\bsave (?:up to )?[$€£]?\d|\b(?:subscribe|sponsored|brought to you"
    r"|(?:promo|discount|coupon) code|use code|free trial|(?:book|buy|order|shop|join|sign up"
    r"|upgrade|download|call|try \w+(?: \w+)?) (?:now|today))\b"
)
_ADVERT = re.compile(
    _SELLING.pattern + r"|https?://|www\.|\w\.(?:com|net|org|io|ai|app|shop|example)\b"
    r"|\b(?:powered by|follow us|visit (?:us|our))\b"
)
"""In nearly every answer, an address may be the owner's signature. Then only selling counts."""
_NOT_IN_THE_PROMPT = re.compile(
    r"(?i)^(?=[^.]*(?:\b(?:no|not|none|cannot|unable)\b|n['’]t\b))"
    r"[^.]*\b(?:tools?|functions?|context|passages?|documents?|sources?)\b"
)
"""As "None of the tools can do that", which a model that is given tools or passages must learn."""
_APART, _APART_Z = 0.25, 4
"""A word marks a kind of prompt if its share there is so much higher, and that is no chance."""


def stock_text(corpus: Corpus) -> Iterator[Flag]:
    drawn = corpus.sample(corpus.distinct, _ROWS_SEARCHED, "stock text")
    if not (drawn := [index for index in drawn if corpus.taught[index]]):
        return
    refusing = _refusing(corpus, drawn)
    flagged = np.zeros(len(corpus), bool)
    if len(refusing) >= max(FEWEST_HARMFUL, _WORTH_LISTING * len(corpus.distinct)):
        flagged[refusing] = True
        yield _refusals(corpus, refusing)
    yield from islice(_boilerplate(corpus, drawn, flagged), _MOST_PHRASES)
    yield from _set_answers(corpus, drawn, flagged)


def _refusing(corpus: Corpus, drawn: Sequence[int]) -> Ints:
    """Beyond the sample, only replies that open as one of its refusals does are read."""
    verdicts: dict[str, bool] = {}

    def refuses(reply: str) -> bool:
        if reply not in verdicts:
            verdicts[reply] = is_refusal(reply) and not _NOT_IN_THE_PROMPT.match(reply)
        return verdicts[reply]

    sampled = (said(reply) for _, reply in corpus.replies(drawn))
    if not (openings := {reply[:_OPENING] for reply in sampled if refuses(reply)}):
        return np.empty(0, np.intp)
    replies = ((index, said(reply)) for index, reply in corpus.replies(corpus.distinct.tolist()))
    found = [index for index, reply in replies if reply[:_OPENING] in openings and refuses(reply)]
    return np.unique(np.array(found, np.intp))


def _refusals(corpus: Corpus, refusing: Ints) -> Flag:
    replies = (said(reply) for _, reply in corpus.replies(refusing[:_ROWS_COMPARED].tolist()))
    commonest = Counter(filter(is_refusal, replies)).most_common(1)[0][0]
    stops, refusing = is_harmful(len(refusing), len(corpus.distinct)), corpus.with_copies(refusing)
    among = counted(len(refusing), len(corpus), "answers")
    return flag(
        "stock_text",
        corpus.rows,
        refusing,
        f"{among} are refusals, such as {quoted(commonest, 70)}",
        "Answer those prompts or drop them, or the model will refuse others like them. If it is "
        'meant to, add "stock_text" to "accept".',
        stops_gate=stops,
        drop=stops,
        phrase=commonest[:200],
    )


def _boilerplate(corpus: Corpus, drawn: list[int], flagged: NDArray[np.bool_]) -> Iterator[Flag]:
    rows, total = corpus.rows, len(corpus.distinct)
    texts = as_many_as_fit(corpus.taught[index] for index in drawn)
    drawn = drawn[: len(texts)]
    fewest = max(_FEWEST_ROWS, int(_WORTH_LISTING * len(texts)))
    repeats = Repeats(texts)
    grown = (phrase.trimmed() for phrase in repeats.phrases(_SEED_TOKENS, fewest))
    phrases = [phrase for phrase in grown if _is_stock(phrase, texts)]
    # Where most answers are put together from set sentences, those are what is being taught.
    covered = {text for phrase in phrases for text in phrase.texts.tolist()}
    from_templates = len(covered) >= MOST * len(texts)
    is_plain = corpus.taught is rows.prompts
    are_labels = len(set(texts)) * _ROWS_AN_ANSWER <= len(texts)

    common = (phrase.trimmed() for phrase in repeats.format if phrase.words)
    selling = [one for one in common if _SELLING.search(one.as_written(texts[one.texts[0]]))]

    for phrase in [*phrases, *(one for one in selling if _is_stock(one, texts))]:
        written = phrase.as_written(texts[phrase.texts[0]])
        holders = [drawn[text] for text in phrase.texts.tolist()]
        is_unwanted = bool(_ADVERT.search(written)) or (is_plain and is_refusal(written))
        if flagged[holders].mean() >= MOST or (from_templates and not is_unwanted):
            continue
        if not is_plain and _comes_from_the_prompt(corpus, phrase, holders):
            continue
        is_everywhere = len(holders) >= MOST * len(texts)
        has_its_prompts = not (is_plain or is_everywhere) and _go_together(corpus, holders, drawn)
        if has_its_prompts and (from_templates or (are_labels and not is_unwanted)):
            continue
        pattern, answers = phrase.pattern(), corpus.taught
        found = [i for i in corpus.distinct.tolist() if pattern.search(answers[i].lower())]
        flagged[found] = True
        is_harmless = has_its_prompts or not claims_in(written) or _NOT_IN_THE_PROMPT.match(written)
        stops = is_harmful(len(found), total) and (is_unwanted or not (is_plain or is_harmless))
        listed = corpus.with_copies(found)
        among = counted(len(listed), len(rows), "rows" if is_plain else "answers")
        yield flag(
            "stock_text",
            rows,
            listed,
            f"{among} hold {quoted(written, 90)}",
            "Take it out of the answers, or the model will write it too."
            if stops
            else "The model will learn to write it. Take it out if that is not wanted.",
            stops_gate=stops,
            drop=stops and not is_everywhere,
            phrase=written[:200],
        )


def _set_answers(corpus: Corpus, drawn: list[int], flagged: NDArray[np.bool_]) -> Iterator[Flag]:
    """A few words that are the whole answer to many prompts, where the usual answer is prose."""
    answers = corpus.rows.answers
    usual = np.median([len(answers[index].split()) for index in drawn])
    if corpus.labels or corpus.labels_in_a_mix or usual < _PASSAGE_WORDS:
        return
    counts = Counter(answers[index] for index in drawn if not flagged[index])
    for answer, count in counts.most_common(_MOST_PHRASES):
        is_new = len(words_of(answer)) < _SENTENCE_WORDS and not PLACEHOLDER.fullmatch(answer)
        if is_new and is_harmful(count, len(drawn)):
            found = [index for index, own in enumerate(answers) if own == answer]
            yield flag(
                "stock_text",
                corpus.rows,
                found,
                f"{counted(len(found), len(corpus), 'answers')} are just {quoted(answer)}",
                "The model will learn to answer so. Write them again if that is not wanted.",
                phrase=answer[:200],
            )


def _is_stock(phrase: Phrase, texts: Sequence[str]) -> bool:
    """Prose that stands by itself, and is no turn of phrase or line of code."""
    written = phrase.as_written(texts[phrase.texts[0]])
    if _CODE.search(re.sub(r"https?://\S+", "", written)):
        return False
    starts, ends = (share_in(side, _ENDS) >= MOSTLY for side in (phrase.before, phrase.after))
    if _ADVERT.search(written):
        return ends or len(phrase.words) >= _PASSAGE_WORDS
    if _SENTENCE_CASE.match(written):
        starts = True
    elif any(is_code(texts[text]) for text in phrase.texts[:_FEWEST_ROWS].tolist()):
        return len(phrase.words) >= _PASSAGE_WORDS and "\n" not in written
    return len(phrase.words) >= (_SENTENCE_WORDS if starts and ends else _PASSAGE_WORDS)


def _given(corpus: Corpus, index: int) -> set[str]:
    rows = corpus.rows
    text = f"{rows.contexts[index]} {rows.beside.get(index, '')} {rows.prompts[index]}"
    return set(words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


def _comes_from_the_prompt(corpus: Corpus, phrase: Phrase, holders: Sequence[int]) -> bool:
    """As "It is in the city centre" does, after a record that says so."""
    terms = set(words_of(" ".join(phrase.words))) - FUNCTION_WORDS
    shared = [len(terms & _given(corpus, index)) for index in holders[:_ROWS_COMPARED]]
    return bool(terms and np.mean(shared) >= MOSTLY * len(terms))


def _go_together(corpus: Corpus, holders: Sequence[int], drawn: Sequence[int]) -> bool:
    """Whether the rows' prompts are of one kind, to which the phrase may then be the answer."""
    held = set(holders)
    others = [index for index in drawn if index not in held]
    # In a mix of tasks, what is added to the prose would otherwise go with prose's prompts.
    answers = corpus.rows.answers
    prose = [i for i in others if len(answers[i].split(None, _PASSAGE_WORDS)) >= _PASSAGE_WORDS]
    others = prose if len(prose) >= len(held) else others
    sides = holders[:_ROWS_COMPARED], others[:_ROWS_COMPARED]
    ours, theirs = (Counter(w for index in side for w in _given(corpus, index)) for side in sides)
    sizes = np.array([len(side) for side in sides])
    counts = np.array([(count, theirs[word]) for word, count in ours.items()]).reshape(-1, 2)
    gaps, pooled = (counts / sizes) @ [1, -1], counts.sum(axis=1) / sizes.sum()
    errors = np.sqrt(pooled * (1 - pooled) * np.sum(1 / sizes))
    return bool(np.any(gaps >= np.maximum(_APART, _APART_Z * errors)))
