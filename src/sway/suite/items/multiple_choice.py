"""What only a whole file can tell of multiple-choice questions: whether a number is an option's
text or its position, and whether the prompts show the options."""

import json
import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from sway.errors import InputError
from sway.suite.items.values import as_number

_NUMBERS = re.compile(r"\[?\d{1,2}(?: ?[,; ] ?\d{1,2})*\]?")
_LETTERS = re.compile(r"[A-Z](?:(?:[,; ]|and)*[A-Z])*")
_SHOWN = 0.5
"""The share of prompts that hold all their options, above which that is no accident."""


class Choices(NamedTuple):
    """One question that lists its options."""

    place: str
    prompt: str | None
    """None for a chat, which is sent as it is."""
    options: Sequence[str]
    key: str
    """What the file gives as the right answer."""
    listed: bool
    """Whether that is in `references`, and not in `completion`."""


def settle(questions: Sequence[Choices], note: Callable[[str], None]) -> list[dict[str, Any]]:
    """The fields to set in each, so that its answer is a letter which the model can know."""
    updates: list[dict[str, Any]] = [{} for _ in questions]
    first = _first_position(questions)
    if first is not None:
        note(f"each number that is a right answer is read as an option's index, from {first}")
        for one, update in zip(questions, updates, strict=True):
            if numbers := _numbers(one):
                letters = ", ".join(ascii_uppercase[n - first] for n in numbers)
                update |= {"references": [letters]} if one.listed else {"completion": letters}
                update["choice_labels"] = [str(n + first) for n in range(len(one.options))]
    keyed = sum(
        bool(update) or (_is_letters(one) and one.key not in one.options)
        for one, update in zip(questions, updates, strict=True)
    )
    plain = [(one, new) for one, new in zip(questions, updates, strict=True) if one.prompt]
    shown = sum(all(option in str(one.prompt) for option in one.options) for one, _ in plain)
    if plain and 2 * keyed > len(questions) and shown <= _SHOWN * len(plain):
        note(
            'each prompt is followed by its lettered options and "Answer:"; if the model was '
            "trained on other wording, write the options into the prompt"
        )
        for one, update in plain:
            update["prompt"] = with_options(str(one.prompt), one.options)
    return updates


def with_options(prompt: str, options: Sequence[str]) -> str:
    return "\n".join([prompt, *map("{}. {}".format, ascii_uppercase, options), "Answer:"])


def _numbers(question: Choices) -> list[int]:
    if len(question.options) > len(ascii_uppercase):
        return []
    if _NUMBERS.fullmatch(question.key):
        return list(map(int, re.findall(r"\d+", question.key)))
    value = as_number(question.key) if question.key[:1].isdigit() else None  # as in 2.0
    return [int(value)] if value is not None and value in range(len(question.options) + 1) else []


def _is_letters(question: Choices) -> bool:
    key = question.key.strip("().")
    key = key.upper() if len(key) == 1 else key
    allowed = set(ascii_uppercase[: len(question.options)])
    return bool(_LETTERS.fullmatch(key)) and set(re.findall("[A-Z]", key)) <= allowed


def _first_position(questions: Sequence[Choices]) -> int | None:
    """0 or 1, by which fits every item. None if the numbers are the options' own texts."""
    numbered = [one for one in questions if _numbers(one)]
    worded = [one for one in questions if one.key and not _numbers(one) and not _is_letters(one)]
    if len(numbered) <= len(worded):
        return None
    misfits = {
        first: [
            one
            for one in numbered
            if not all(first <= number < first + len(one.options) for number in _numbers(one))
        ]
        for first in (0, 1)
    }
    fitting = [first for first in misfits if not misfits[first]]
    are_texts = [one.key in one.options for one in numbered]
    if all(are_texts):
        if any(one.key in one.options for one in worded) or _is_a_scale(numbered):
            return None
        for one in numbered:
            if other := {one.options[_numbers(one)[0] - first] for first in fitting} - {one.key}:
                raise InputError(
                    f'{one.place}: the right answer {one.key} may be the option "{one.key}", or '
                    f'the index of the option "{min(other)}", and no other item tells which. '
                    "Write each right answer as its option's letter."
                )
        return None
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise InputError(
            f"{numbered[0].place}: the right answer {numbered[0].key} is an option's index, but no "
            "item tells whether they are counted from 0 or from 1. Write each right answer as its "
            "option's letter, or use more items."
        )
    if 2 * sum(are_texts) > len(numbered):
        return None  # texts, of which a few are mistyped and will be reported as such
    (zero, *_), (one, *_) = misfits.values()
    raise InputError(
        f"{zero.place}: the right answer {zero.key} is no index from 0 into "
        f"{json.dumps(zero.options, ensure_ascii=False)}, and {one.key} at {one.place} is none "
        "from 1. Correct it, or write each right answer as its option's letter."
    )


def _is_a_scale(questions: Sequence[Choices]) -> bool:
    """The same rising numbers for every item, such as ratings from 1 to 5."""
    options = questions[0].options
    if any(one.options != options for one in questions) or not all(map(str.isdecimal, options)):
        return False
    return list(options) == sorted(options, key=int)
