"""Text, names and numbers as TeX can read them."""

import re
import unicodedata
from collections.abc import Iterator

from sway.results.text import lower_bound, percent_range, printable, upper_bound
from sway.stats.arrays import stable_hash

Fields = Iterator[tuple[str, str | None]]

_SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*-'`"},  # no ligatures, no \\[...]
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "×": r"\ensuremath{\times}",
    "−": r"\ensuremath{-}",
    "≤": r"\ensuremath{\leq}",
    "≥": r"\ensuremath{\geq}",
    "λ": r"\ensuremath{\lambda}",
    "σ": r"\ensuremath{\sigma}",
    "α": r"\ensuremath{\alpha}",
    "–": r"\textendash{}",
    "’": "{'}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", printable(text))))


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, marks = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and (accent := _ACCENTS.get(marks)):
        return f"\\{accent}{{{letter}}}"
    return f"\\swaychar{{{ord(character):04X}}}{{{character}}}"


def key(name: str) -> str:
    """A name as `\\sway` takes it: itself where TeX can read that, and never another's."""
    safe = re.sub(r"[^A-Za-z0-9_./ -]|(?<= ) ", "-", name)[:80]
    return safe if safe == name else f"{safe}-{stable_hash(name) % 16**6:06x}"


def math(numbers: str) -> str:
    return "\\ensuremath{" + re.sub(r"e(-\d+)", r"\\times10^{\1}", numbers) + "}"


def outward(name: str, bounds: tuple[float, float] | None) -> Fields:
    """A range and its ends, rounded so that they contain what was measured."""
    low, high = (lower_bound(bounds[0]), upper_bound(bounds[1])) if bounds else ("", "")
    if bounds and all(isinstance(end, int) for end in bounds):
        low, high = map(str, bounds)
    yield name, bounds and math(f"[{low},\\,{high}]")
    yield f"{name}.low", bounds and math(low)
    yield f"{name}.high", bounds and math(high)
    yield f"{name}.percent", bounds and escape(percent_range(bounds).replace("-", "−"))
