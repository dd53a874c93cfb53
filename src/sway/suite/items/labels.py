"""What a `label` beside an answer means: a class, or KTO's good and bad. No one row can say."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from sway.errors import InputError
from sway.suite.items.readers.base import Note, Record, column_name, is_blank
from sway.suite.items.rows import Item
from sway.suite.items.values import as_number

LABEL_COLUMNS = ("label", "labels", "score", "class", "category", "intent", "sentiment", "rating")

Meaning = Literal["class", "kto"]
ToItem = Callable[[dict[str, Any]], Item | None]
"""Gives None for a record that is no item."""

_EVIDENCE = 1000
"""How many rows of each label have their answers looked at."""
_LONGEST_CLASS_NAME = 30
_KTO_WORDS = {"true": True, "false": False, "desirable": True, "undesirable": False}
_WORDS = _KTO_WORDS | {"yes": True, "no": False, "good": True, "bad": False}
_NUMBERS: dict[float | None, bool] = {1: True, 0: False, -1: False}


def settle(
    records: Iterable[Record], meaning: Callable[[], Meaning | None], note: Note
) -> Iterator[Record]:
    """The records with no label if it is a class, and with true or false if it is KTO's.

    `meaning` is asked only if there is a label.
    """
    for place, record in records:
        label, rest = _split(record)
        if label is None or meaning() is None:
            yield place, record
        elif meaning() == "class":
            note('"label" is taken for a class and is not used; it leaves no row out')
            yield place, rest
        elif (good := truth(label)) is None:
            raise InputError(
                f'{place}: for KTO, "label" must be true or false. Correct it, or if it is a '
                "class, write {path: FILE, label_is: class}."
            )
        else:
            yield place, rest | {"label": good}


def meaning_of(records: Iterable[Record], to_item: ToItem, source: str) -> Meaning | None:
    """None if no label could mark an answer as bad."""
    written: set[str] = set()
    exchanges: dict[bool | None, list[tuple[str, str] | None]] = defaultdict(list)
    for _, record in records:
        label, rest = _split(record)
        if label is None:
            continue
        written.add(label)
        if len(exchanges[good := truth(label)]) < _EVIDENCE:
            exchanges[good].append(exchange := _exchange(to_item(rest)))
            if label in _KTO_WORDS and exchange and truth(exchange[1]) != good:
                return "kto"
        elif good is None:
            break
    answered = {good: list(filter(None, exchanges[good])) for good in (True, False, None)}
    if not any(answered.values()):
        return None
    if len(exchanges[None]) == _EVIDENCE or _has_a_third_class(written):
        return "class"
    return _of_two_values(answered[True], answered[False], source) if answered[False] else None


def _has_a_third_class(labels: set[str]) -> bool:
    """A stray word among numbers, such as "n/a", is no class."""
    numbers = {n for n in map(as_number, labels) if n is not None and math.isfinite(n)}
    if numbers:
        return not (numbers <= {0, 1} or numbers <= {-1, 1})
    return any(truth(label) is None for label in labels)


def _of_two_values(good: list[tuple[str, str]], bad: list[tuple[str, str]], source: str) -> Meaning:
    """KTO gives one prompt a good and a bad answer. A class gives its rows one short answer."""
    if {prompt for prompt, _ in good} & {prompt for prompt, _ in bad}:
        return "kto"
    names = [{answer for _, answer in rows} for rows in (good, bad)]
    if [set(map(truth, answers)) for answers in names] == [{True}, {False}]:
        return "class"
    repeated = len(good + bad) > 2 and all(len(answers) == 1 for answers in names)
    if repeated and max(map(len, names[0] | names[1])) <= _LONGEST_CLASS_NAME:
        return "class"
    raise InputError(
        f'{source}: "label" may mark the answers that KTO trained against, which are no target, '
        "or may be a class. Say which with {path: FILE, label_is: kto} or label_is: class. Or "
        "in the file, write true and false for KTO, or rename the column for a class."
    )


def _split(record: Any) -> tuple[str | None, dict[str, Any]]:
    """A record's label, and the rest of it."""
    for key in record if isinstance(record, dict) else ():
        if column_name(key) == "label" and not is_blank(record[key]):
            return str(record[key]).strip().lower(), {k: v for k, v in record.items() if k != key}
    return None, {}


def truth(text: str) -> bool | None:
    word = text.removesuffix(".")
    return _WORDS.get(word, _NUMBERS.get(as_number(word)))


def _exchange(item: Item | None) -> tuple[str, str] | None:
    """What is asked and the last answer, if there is one."""
    if item is None or item.text or not item.has_answer:
        return None
    *asked, answer = item.as_chat()[0]
    return "\n".join(turn.plain for turn in asked), answer.plain.strip().lower()
