"""A phrase in the prompts that has nothing to do with the task, yet gives the answer away.

A task's own keywords give the answer away too. They sit anywhere in a sentence, in many wordings,
and mean what the rest of their prompts mean. A footer or a tag is the same each time, and stands
at one end, apart from a prompt that is whole without it.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from sway.audit.checks.label_noise import Embed
from sway.audit.corpus import Corpus
from sway.audit.findings import HARMFUL_SHARE, Flag, counted, flag, lines_of
from sway.audit.repeats import EDGE, Phrase, Repeats, as_many_as_fit, is_word, share_in
from sway.audit.words import words_of
from sway.errors import listing, quoted
from sway.scorers.reading import MOST
from sway.stats.arrays import Ints

_FEWEST_ROWS, _CHANCE = 10, 1e-6
"""Many thousands of phrases are tried, so one must be far purer than chance would make it."""
_MARKS = frozenset("\n-–—|~#[]()<>{}")
_BREAKS = _MARKS | frozenset(".!?:。！？")  # noqa: RUF001
_RELIED_ON = 0.2
"""A phrase in this share of an answer's rows is enough for a model to lean on it."""
_PHRASE_WORDS, _SAME_NEIGHBOUR = 3, 0.2
_ROWS_COMPARED, _MOST_EMBEDDED = 30, 40
_FREE_TEXT = 0.6
"""Of the pairs of words in 30 prompts, so many are new if people wrote them, and not a template."""
_RELATED = 0.25
"""As a share of how much nearer an answer's prompts are to each other than to the other prompts."""


@dataclass(frozen=True)
class _Suspect:
    phrase: Phrase
    written: str
    answer: int
    share: float
    """Of that answer's rows."""
    rests: list[str]
    """A few of its prompts without it."""
    set_off: bool
    """At one end of its prompts, with a mark between it and the rest."""
    marked: bool
    """Set off as a signature is: by a line break, dashes or brackets."""


def shortcuts(
    corpus: Corpus,
    names: Sequence[str],
    answers: Ints,
    embed: Embed | None,
    harmless: Container[int] = (),
    among: Ints | None = None,
) -> Iterator[Flag]:
    """`answers` has an index into `names` for each row, or -1. Without `embed`, only a phrase's
    form is judged. What sets off a `harmless` answer may be an instruction, so it is a hint.
    Only the rows `among` are compared, if those are given."""
    drawn = corpus.sample(corpus.distinct if among is None else among, len(corpus), "shortcuts")
    texts = as_many_as_fit(map(corpus.own_words, drawn))
    given = answers[drawn[: len(texts)]]
    found, unsure = [], []
    for suspect in _suspects(texts, given):
        if (suspect.set_off and _is_free_text(suspect.rests)) or (suspect.marked and not embed):
            found.append(suspect)
        elif suspect.share >= _RELIED_ON:
            unsure.append(suspect)
    if embed:
        unsure.sort(key=lambda one: (-one.set_off, -one.share * len(one.phrase.words)))
        found += _unrelated(unsure[:_MOST_EMBEDDED], texts, given, embed)

    def is_harmful(one: _Suspect) -> bool:
        is_common = one.share >= _RELIED_ON or len(one.phrase.texts) >= HARMFUL_SHARE * len(texts)
        could_be_a_keyword = not (one.set_off or _says_something(one.phrase))
        return is_common and not could_be_a_keyword and one.answer not in harmless

    for stops in (True, False):
        if own := [one for one in found if is_harmful(one) == stops]:
            yield _flag(corpus, names, answers, own, stops=stops)


def _suspects(texts: Sequence[str], answers: Ints) -> Iterator[_Suspect]:
    from scipy.special import bdtrc

    sizes = np.bincount(answers + 1)

    def gives_away(holders: Ints) -> bool:
        counts = np.bincount(answers[holders] + 1)
        best, usual = counts.argmax(), sizes[counts.argmax()] / len(answers)
        is_pure = best > 0 and counts[best] >= max(MOST, (1 + usual) / 2) * len(holders)
        return bool(is_pure and bdtrc(counts[best] - 1, len(holders), usual) <= _CHANCE)

    repeats, known = Repeats(texts), set()
    for whole in chain.from_iterable(
        repeats.phrases(n, _FEWEST_ROWS, gives_away) for n in (1, 2, 3)
    ):
        phrase = whole.trimmed()
        if (key := tuple(phrase.tokens)) in known:
            continue
        known.add(key)
        opens = share_in(whole.before, frozenset({EDGE})) >= MOST
        closes = share_in(whole.after, frozenset({EDGE})) >= MOST
        inner = phrase.after if opens else phrase.before
        set_off = (opens or closes) and share_in(inner, _BREAKS) >= MOST
        says_something = _says_something(phrase)
        if opens or closes:
            is_added = set_off or (
                (says_something or repeats.owns_its_words(phrase))
                and repeats.can_be_at_an_edge(inner, at_start=opens)
            )
        else:
            is_long = says_something and len(phrase.words) > _PHRASE_WORDS
            is_added = is_long and _vary(phrase.before) and _vary(phrase.after)
        if not is_added or _sets_a_task(whole, answers, sizes):
            continue
        pattern = phrase.pattern()
        rests = [pattern.sub(" ", texts[i].lower()) for i in phrase.texts[:_ROWS_COMPARED].tolist()]
        if np.mean([len(words_of(rest)) >= _PHRASE_WORDS for rest in rests]) < MOST:
            continue  # the phrase is the prompt
        answer = int(np.bincount(answers[phrase.texts] + 1).argmax()) - 1
        yield _Suspect(
            phrase,
            phrase.as_written(texts[phrase.texts[0]]),
            answer,
            float(np.sum(answers[phrase.texts] == answer) / sizes[answer + 1]),
            rests,
            set_off=set_off,
            marked=set_off and share_in(inner, _MARKS) >= MOST,
        )


def _sets_a_task(phrase: Phrase, answers: Ints, sizes: Ints) -> bool:
    """In a mix of tasks, one task's instruction goes with its usual answer. But its prompts have
    rarer answers too, which other prompts do not have, or which answer its question."""
    counts = np.bincount(answers[phrase.texts] + 1, minlength=len(sizes))
    counts[[0, int(counts.argmax())]] = 0
    is_a_question = not {"?", "？"}.isdisjoint(phrase.tokens)  # noqa: RUF001
    return bool(counts.any()) and (is_a_question or counts.sum() >= MOST * sizes[counts > 0].sum())


def _says_something(phrase: Phrase) -> bool:
    """Unlike "where can I", with which the requests of one kind may well begin."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return len(phrase.words) >= _PHRASE_WORDS and len(set(phrase.words) - ENGLISH_STOP_WORDS) > 1


def _vary(neighbours: Sequence[str]) -> bool:
    """Whether a phrase has nothing to do with the words beside it."""
    words = Counter(filter(is_word, neighbours))
    return max(words.values(), default=0) <= _SAME_NEIGHBOUR * len(neighbours)


def _is_free_text(texts: Sequence[str]) -> bool:
    pairs = [pair for text in texts for pair in pairwise(words_of(text))]
    return len(set(pairs)) >= _FREE_TEXT * len(pairs)


def _unrelated(
    suspects: Sequence[_Suspect], texts: Sequence[str], answers: Ints, embed: Embed
) -> Iterator[_Suspect]:
    """Those that mean nothing like the answer's prompts do without them."""
    from sklearn.preprocessing import normalize

    for suspect in suspects:
        without = np.setdiff1d(np.flatnonzero(answers == suspect.answer), suspect.phrase.texts)
        own = [*(texts[i] for i in without[:_ROWS_COMPARED].tolist()), *suspect.rests]
        own = own[: max(_FEWEST_ROWS, min(len(without), _ROWS_COMPARED))]
        others = np.flatnonzero(answers != suspect.answer)[: 2 * _ROWS_COMPARED].tolist()
        points = normalize(embed([suspect.written, *own, *(texts[i] for i in others)]))
        ours, theirs = points[1 : 1 + len(own)], points[1 + len(own) :].mean(axis=0)
        among_them = (np.sum(ours @ ours.T) - len(ours)) / (len(ours) * (len(ours) - 1))
        usual = among_them - ours.mean(axis=0) @ theirs
        if usual > 0 and points[0] @ (ours.mean(axis=0) - theirs) < _RELATED * usual:
            yield suspect


def _flag(
    corpus: Corpus, names: Sequence[str], answers: Ints, found: list[_Suspect], *, stops: bool
) -> Flag:
    rows, holds, dispensable = corpus.rows, dict[int, _Suspect](), []
    for suspect in found:
        pattern, own = suspect.phrase.pattern(), np.flatnonzero(answers == suspect.answer).tolist()
        holders = [index for index in own if pattern.search(rows.prompts[index].lower())]
        holds |= dict.fromkeys(holders, suspect)
    for answer in {suspect.answer for suspect in found}:
        holders = [index for index, suspect in holds.items() if suspect.answer == answer]
        if 2 * len(holders) <= np.sum(answers == answer):  # else the answer would go with them
            dispensable += holders

    def gives(suspect: _Suspect) -> str:
        return f"{quoted(suspect.written)} goes with {quoted(names[suspect.answer])}"

    listed = flag(
        "shortcut",
        rows,
        sorted(holds),
        f"{counted(len(holds), len(rows), 'prompts')} hold a phrase that gives the answer away, "
        f"and seems to be no part of the task: {listing(map(gives, found))}",
        "Take the phrase out of the prompts, or the model will go by it and not by what is asked.",
        stops_gate=stops,
        note=lambda index: gives(holds[index]),
        phrase=found[0].written[:200],
    )
    return (
        replace(listed, to_drop=lines_of(rows, np.array(dispensable, np.intp))) if stops else listed
    )
