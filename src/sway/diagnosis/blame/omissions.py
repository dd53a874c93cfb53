"""Rows that leave out the very word that the model's wrong answers leave out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from sway.audit.words import WORD, words_of
from sway.diagnosis.blame.phrases import FEWEST, Phrase, shared_phrases
from sway.diagnosis.blame.search import Search, Suspects, commoner_p, flags
from sway.errors import quoted
from sway.stats.arrays import Ints

_MOST_WORDS, _MOST_PHRASES = 3, 3
_ALWAYS = 0.9
"""The share of the right answers with a phrase that must have the word too."""


def with_a_word_left_out(search: Search) -> Iterator[Suspects]:
    """The wrong answers share a phrase with which, in right answers, that word always goes. The
    null is that it does so as often in the rows that ask the same."""
    answers = search.fault.answers
    lacked = [_lacked(*pair) for pair in zip(search.references, answers, strict=False)]
    for word, count in Counter(word for own in lacked for word in own).most_common(_MOST_WORDS):
        if count < FEWEST:
            return
        items = np.flatnonzero([word in own for own in lacked])
        bad, wanted = [answers[item] for item in items.tolist()], Phrase(word)
        for phrase in shared_phrases(bad, search.fault.other_answers)[:_MOST_PHRASES]:
            right = flags(wanted, search.references)[flags(phrase, search.references)]
            if len(right) < FEWEST or right.mean() < _ALWAYS:
                continue
            rows, have_it = search.rows_that(phrase), search.rows_that(wanted)
            rows[rows] = _ask_the_same(search, items, [*compress(search.train.prompts, rows)])
            if commoner_p(right, have_it[rows]) <= search.alpha / (_MOST_WORDS * _MOST_PHRASES):
                does = f"answer with {quoted(phrase.shown, 80)}, but leave out {quoted(word)}"
                yield Suspects(np.flatnonzero(rows & ~have_it), does, items, test=phrase)
                break


def _ask_the_same(search: Search, items: Ints, prompts: Sequence[str]) -> list[bool]:
    """Whether each has all the words that set one of those items apart. A row that asks for the
    lowest rightly lacks the word that the highest needs."""
    words = [set(words_of(text)) for text in search.prompts]
    ours = Counter(word for item in items for word in words[item])
    everywhere = Counter(word for own in words for word in own)
    telling = {word for word, count in ours.items() if count >= max(FEWEST, everywhere[word] / 2)}
    cues = [cue for item in items if (cue := words[item] & telling)]
    return [any(cue <= own for cue in cues) for own in map(set, map(words_of, prompts))]


def _lacked(reference: str, answer: str) -> list[str]:
    said = set(WORD.findall(answer.lower()))
    return [word for word in dict.fromkeys(WORD.findall(reference)) if word.lower() not in said]
