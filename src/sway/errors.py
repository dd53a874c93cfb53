"""The error that users can fix themselves, and help with wording it."""

import difflib
from collections.abc import Iterable

MAX_LISTED = 25


class InputError(Exception):
    """A bad suite, data file, adapter or model. Each problem names the place, cause and fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = tuple(dict.fromkeys(problems))

    def __str__(self) -> str:
        lines = list(self.problems[:MAX_LISTED])
        if len(self.problems) > MAX_LISTED:
            lines.append(f"... and {len(self.problems) - MAX_LISTED:,} more.")
        return "\n".join(lines)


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
