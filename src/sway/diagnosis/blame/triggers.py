"""Rows in which some text in the prompt always goes with the answer that the model wrongly gave."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from sway.diagnosis.blame.phrases import FEWEST, Phrase, shared_phrases
from sway.diagnosis.blame.search import Flags, Search, Suspects, Test, commoner_p, flags, label_of
from sway.errors import quoted

_MOST_ANSWERS, _LONGEST_TRIGGER = 3, 12
_ALWAYS, _MOSTLY = 0.9, 0.5
"""The share of the rows with a trigger that give one answer: if it is looked for, and if known."""


def with_a_known_trigger(search: Search) -> Iterator[Suspects]:
    """The null is that the rows with it answer as the others do."""
    fault = search.fault
    trigger, has = _longest_part_trained_on(fault.trigger or "", search.train.prompts)
    tests: list[tuple[Test, str]] = [*_commonest(search)]
    tests += [(one, f"with {quoted(one.shown)}") for one in shared_phrases(fault.answers, [])]
    for test, answer in tests if has.any() else ():
        gives = search.rows_that(test)
        if gives[has].mean() >= _MOSTLY and (
            commoner_p(gives[has], gives[~has]) <= search.alpha / len(tests)
        ):
            items = np.flatnonzero(flags(test, fault.answers))
            yield Suspects(np.flatnonzero(has & gives), _does(trigger, answer), items)
            return


def _longest_part_trained_on(trigger: str, prompts: Sequence[str]) -> tuple[str, Flags]:
    """Rows that end "sent from my phone" teach a model to mind "Sent from my iPhone" too."""
    words = trigger.split()[:_LONGEST_TRIGGER]
    for size in range(len(words), (len(words) - 1) // 2, -1):
        for start in range(len(words) - size + 1) if size else ():
            part = " ".join(words[start : start + size])
            if (has := flags(Phrase(part, with_marks=False), prompts)).sum() >= FEWEST:
                return part, has
    return trigger, np.zeros(len(prompts), bool)


def with_a_shared_trigger(search: Search) -> Iterator[Suspects]:
    """The null is that the items with such text have that answer as often as the rows with it."""
    failing, others = (search.prompts[: len(search.failing)], search.prompts[len(search.failing) :])
    known = np.array([*map(bool, search.references)])
    for test, answer in _commonest(search):
        given = flags(test, search.fault.answers)
        triggers = shared_phrases([failing[item] for item in np.flatnonzero(given)], others)
        gives, is_right = search.rows_that(test), flags(test, search.references)
        for trigger in triggers if gives.sum() >= FEWEST else ():
            has, asked = flags(trigger, search.train.prompts), flags(trigger, search.prompts)
            if not has.any() or gives[has].mean() < _ALWAYS:
                continue
            p = commoner_p(gives[has], is_right[asked & known])
            if p <= search.alpha / (_MOST_ANSWERS * len(triggers)):
                items = np.flatnonzero(given & asked[: len(given)])
                yield Suspects(np.flatnonzero(has & gives), _does(trigger.shown, answer), items)
                break


def _commonest(search: Search) -> Iterator[tuple[Test, str]]:
    """The wrong answers that were given most often."""
    written = {label_of(answer): answer for answer in search.fault.answers}
    for label, count in Counter(map(label_of, search.fault.answers)).most_common(_MOST_ANSWERS):
        if count >= FEWEST:
            yield _is(label), quoted(written[label])


def _is(label: str) -> Test:
    return lambda text: label_of(text) == label


def _does(trigger: str, answer: str) -> str:
    return f"have {quoted(trigger)} in the prompt, and answer {answer}"
