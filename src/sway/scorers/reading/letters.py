"""The options that a text names by letter."""

import re
from functools import lru_cache

from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.words import plain

ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

# Alone, and not as in "D.C.", "B-52", "C++", "I'm" or "20 °C".
_LETTER = re.compile(
    r"(?<![A-Za-zÀ-ž\d°'_-])(?<![A-Za-z]\.)[A-Za-z](?![A-Za-zÀ-ž\d+#_]|[-.'][A-Za-z\d])"
)
_STATED = re.compile(
    r"(?i)(?:\b(?:answer|(?:correct|best|right) (?:option|choice))(?: is| would be)?[:\s]*"
    r"(?:option |choice )?|答案是?:? ?|\\boxed\{(?:\\text\{)?)[(\[\"]?$"
)
_OPTION = re.compile(r"(?i)\b(?:option|choice) $")
_NOT = re.compile(r"(?i)(?:\bnot|n't) (?:option )?\(?$")
_AS_A_WORD = re.compile(r" (?!(?:is|or|and|because|since|as|seems|would be)\b)[\w\"]")
_IS_WRONG = re.compile(r"\)? (?:is|was|would be) (?:wrong|incorrect|not|false)|\)? isn't")
_LIST = re.compile(r"(?i)[)\]]? ?(?:,|/|&|,? ?or|,? ?and) ?(?:option )?[(\[]?")
_REFERENCE = re.compile(
    r"(?s)\(?[A-Ja-j][.)]?|(?:\([A-J]\)|[A-J][.):]) .*|.*\b[Aa]nswer(?: is)?:? \(?[A-J]\)?\.?"
)


def is_letter(reference: str) -> bool:
    """Whether it reads as "B", "(B)", "B. Paris" or "... The answer is B."."""
    return bool(_REFERENCE.fullmatch(reference.strip()))


@lru_cache(maxsize=REMEMBERED)
def letters_named(text: str, count: int) -> frozenset[str]:
    """Among the first `count`. "The answer is B" outranks "(C)", which outranks a bare "D"."""
    text = re.sub("[*`]", "", plain(text)).strip()
    ranks: tuple[set[str], ...] = (set(), set(), set())
    previous: tuple[int, int] | None = None
    for found in _LETTER.finditer(text):
        letter, start, end = found[0], found.start(), found.end()
        before, after = text[max(start - 40, 0) : start], text[end : end + 20]
        option = _OPTION.search(before)
        if letter.upper() not in ALPHABET[:count] or _NOT.search(before) or _IS_WRONG.match(after):
            continue
        if letter in "AaIi" and _AS_A_WORD.match(after) and not option:
            continue
        if previous and _LIST.fullmatch(text, previous[0], start):
            rank = previous[1]
        elif _STATED.search(before):
            rank = 0
        elif option or after[:1] == ")" or (before[-1:] in "\n" and after[:1] in ".:\n"):
            rank = 1
        elif letter.isupper():
            rank = 2
        else:
            continue
        ranks[rank].add(letter.upper())
        previous = end, rank
    return frozenset(next(filter(None, ranks), ()))
