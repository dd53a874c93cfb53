"""The error that users can fix themselves, and help with wording it."""

import difflib
import re
from collections.abc import Callable, Iterable

MAX_LISTED = 25
_MANY = 3
"""So many problems that read alike are taken for one mistake."""


class InputError(Exception):
    """A bad suite, data file, adapter or model. Each problem names the place, cause and fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = tuple(dict.fromkeys(problems))

    def __str__(self) -> str:
        problems = once_each(self.problems)
        lines = problems[:MAX_LISTED]
        if len(problems) > MAX_LISTED:
            lines.append(f"... and {len(problems) - MAX_LISTED:,} more.")
        return "\n".join(lines)


def without_numbers(message: str) -> str:
    """Numbers in quotes stay, since they are part of a name."""
    return re.sub(r'(".*?")|\d[\d,.]*', r"\1", message)


def once_each(problems: Iterable[str], gist: Callable[[str], str] = without_numbers) -> list[str]:
    """A mistake that is made in many places is told for the first, and the others are listed."""
    alike: dict[str, list[str]] = {}
    for problem in problems:
        _, colon, message = problem.partition(": ")
        alike.setdefault(gist(message) if colon else problem, []).append(problem)
    told = []
    for first, *others in alike.values():
        place, *places = dict.fromkeys(one.partition(": ")[0] for one in (first, *others))
        if 1 + len(places) < _MANY:
            told += [first, *others]
        else:
            told.append(f"{first} The same goes for {_named_briefly(places, beside=place)}.")
    return told


def _named_briefly(places: list[str], beside: str) -> str:
    """Places in the file that was just named need only their numbers."""
    start = beside.rstrip("0123456789")
    numbers = [place.removeprefix(start) for place in places]
    if not all(map(str.isdigit, numbers)) or not start.endswith((":", " ")):
        return listing(places)
    noun = "line" if start.endswith(":") else start.split()[-1]
    return f"{noun}s {listing(numbers, 10)}"


def did_you_mean(word: str, options: Iterable[str], noun: str = "Valid names") -> str:
    """A sentence that offers the nearest option, or lists them all if none is near."""
    choices = sorted(options)
    near = difflib.get_close_matches(word.lower(), choices, n=1)
    return f'Did you mean "{near[0]}"?' if near else f"{noun}: {listing(choices, 30)}."


def listing(names: Iterable[object], most: int = 3) -> str:
    """The first few names, and a count of the rest."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def quoted(value: object, width: int = 50) -> str:
    """A user's value, short enough for a message."""
    text = " ".join(str(value).split())
    return f'"{text if len(text) <= width else text[: width - 3] + "..."}"'


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def first_line(error: BaseException) -> str:
    """The gist of a library's exception."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". :") if lines else type(error).__name__
