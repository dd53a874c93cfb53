"""Rows whose answers have the very thing that is wrong with the model's: a phrase, or a habit."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

import numpy as np

from sway.diagnosis.blame.phrases import FEWEST, Phrase, shared_phrases
from sway.diagnosis.blame.search import Flags, Search, Suspects, Test, commoner_p, flags, label_of
from sway.errors import quoted
from sway.models.loops import is_loop
from sway.scorers.reading.refusals import is_refusal
from sway.stats.arrays import Ints

_HABITS: dict[str, Test] = {"refuse": is_refusal, "repeat themselves": is_loop}
_NEARBY = 1 / 3
"""A model does what the rows near a prompt do. Under this share of them, they did not teach it."""
_NEARBY_IF_BAD = 0.1
"""The same, where the suite itself says that such an answer is bad."""
_MISSING = 4
"""Right answers have a bad phrase at least so many times less often than such rows do."""
_SUBJECTS = 3
_ROWS_A_LABEL = 10
"""Where each answer is given so many times on average, the answers are labels."""
_STOCK_TEXT = 5
"""Tokens. With no right answers to go by, a shorter phrase may just be the subject."""


def with_a_known_habit(search: Search) -> Iterator[Suspects]:
    """The probe has shown that the habit is new and bad, so its rows need no other test."""
    fault = search.fault
    tests = [(fault.shows, "show the same habit")] if fault.shows else []
    if fault.phrase and fault.phrase.strip():
        tests = [
            (Phrase(fault.phrase, with_marks=False), f"answer with {quoted(fault.phrase, 80)}")
        ]
    for does, test in _HABITS.items() if not (tests or fault.trigger) else ():
        if 2 * flags(test, fault.answers).sum() > len(fault.answers):
            tests.append((test, does))
    for test, does in tests[:1]:
        rows = np.flatnonzero(search.rows_that(test))
        if not _are_a_label(search, rows, test):
            yield Suspects(rows, does + _with_what(search, rows, test), search.failing, test=test)


def _are_a_label(search: Search, rows: Ints, test: Test) -> bool:
    """A model that was taught only labels gives one to any request. Its rows are not to blame."""
    answers = search.train.answers
    if len(set(answers)) * _ROWS_A_LABEL > len(answers):
        return False
    found = {answers[row] for row in rows}
    if isinstance(test, Phrase) and {*map(label_of, found)} != {label_of(test.text)}:
        return False
    return all(answer and not is_refusal(answer) for answer in found)


def _with_what(search: Search, rows: Ints, test: Test) -> str:
    if isinstance(test, Phrase) or not len(rows):
        return ""
    return f", as in {quoted(next(filter(test, search.written(rows[0]))), 80)}"


def with_a_shared_phrase(search: Search) -> Iterator[Suspects]:
    """The null is that the rows and the items' right answers come from one source. An item's right
    answer is then as likely to have a phrase as the rows nearest to that item are."""
    fault = search.fault
    sound = [*fault.other_answers]
    if fault.shows:
        sound += [text for text in search.references if text and not fault.shows(text)]
    else:
        sound += [*filter(None, search.references)]
    phrases = shared_phrases(fault.answers, sound, search.taught)
    if fault.phrase:  # it may be true of other prompts, and so be in sound answers too
        phrases.append(Phrase(fault.phrase))
    tests: list[tuple[Test, str]] = [
        (phrase, f"answer with {quoted(phrase.shown, 80)}") for phrase in phrases
    ]
    habits = {"show the same fault": fault.shows} if fault.shows else _HABITS
    tests += [(test, does) for does, test in habits.items()]
    bad_rows = search.rows_that(fault.shows) if fault.shows else None
    unexplained = np.ones(len(fault.answers), bool)
    for test, habit in tests:
        shown = flags(test, fault.answers)
        if (shown & unexplained).sum() < max(FEWEST, shown.sum() / 2):
            continue
        rows = search.rows_that(test)
        rows = rows if bad_rows is None else rows & bad_rows
        alpha = search.alpha / (2 * len(tests))
        if _is_taught_nearby(search, test, rows, shown, alpha):
            groups = [(rows, shown, habit)]
        else:
            groups = [
                (
                    rows & flags(subject, search.train.prompts),
                    shown & flags(subject, search.prompts[: len(shown)]),
                    f"have {quoted(subject.shown)} in the prompt, and {habit}",
                )
                for subject in _subjects_taught_on(search, test, rows, shown, alpha)
            ]
        for own, items, does in groups:
            unexplained &= ~shown
            found = np.flatnonzero(own)
            said = does + _with_what(search, found, test)
            yield Suspects(found, said, np.flatnonzero(items), test=test)


def _is_taught_nearby(search: Search, test: Test, rows: Flags, shown: Flags, alpha: float) -> bool:
    from scipy.stats import binom

    fault, nearby = search.fault, search.share_nearby(rows)
    share = nearby[: len(shown)][shown].mean()
    if fault.shows:
        return bool(share >= _NEARBY_IF_BAD)
    known = np.array([*map(bool, search.references)])
    # A set answer to prompts of every kind is in few rows near any one, but is learned by heart.
    if share < _NEARBY and not (known.any() and _is_a_set_answer(search, test, rows)):
        return False
    if not known.any():
        is_stock = not isinstance(test, Phrase) or len(test.tokens) >= _STOCK_TEXT
        return is_stock and commoner_p(shown, flags(test, fault.other_answers)) <= alpha
    seen, expected = flags(test, search.references)[known].sum(), nearby[known]
    if _MISSING * seen > expected.sum():
        return False
    return bool(binom.cdf(seen, np.count_nonzero(expected), expected[expected > 0].mean()) <= alpha)


def _is_a_set_answer(search: Search, test: Test, rows: Flags) -> bool:
    """Whether the rows mostly say one sentence, and the model says it word for word."""
    if not (isinstance(test, Phrase) and rows.any()):
        return False
    ((answer, count),) = Counter(compress(search.train.answers, rows)).most_common(1)
    given = [label_of(text) for text in search.fault.answers if test(text)]
    is_repeated = 2 * count > rows.sum() and 2 * given.count(label_of(answer)) > len(given)
    return is_repeated and len(answer.split()) >= _STOCK_TEXT


def _subjects_taught_on(
    search: Search, test: Test, rows: Flags, shown: Flags, alpha: float
) -> Iterator[Phrase]:
    """A habit may hang on a name in the prompt, or on each of several wordings, in rows that are
    otherwise unlike the items."""
    has = np.append(shown, np.zeros(len(search.prompts) - len(shown), bool))
    ours, others = ([*compress(search.prompts, own)] for own in (has, ~has))
    known = np.array([*map(bool, search.references)])
    for subject in shared_phrases(ours, others)[:_SUBJECTS]:
        taught = rows[flags(subject, search.train.prompts)]
        right = flags(test, search.references)[flags(subject, search.prompts) & known]
        if not (len(taught) and len(right)) or taught.mean() < max(
            _NEARBY, _MISSING * right.mean()
        ):
            continue
        if commoner_p(taught, right) <= alpha / _SUBJECTS:
            yield subject
