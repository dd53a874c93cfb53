"""The options that a text names by letter."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.denials import is_denied
from sway.scorers.reading.markers import OPTION, RETRACTS, any_of, closing_value, markers
from sway.scorers.reading.words import plain

ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
MOST_OPTIONS = 10
"""Where an item lists none. A later letter is more likely a word or a label."""
EITHER = "either"
"""Stands among the letters where they are offered as alternatives, as in "A or B"."""

# Alone, and not as in "D.C.", "B-52", "C++", "I'm" or "20 °C". Or a run, as in "ABD".
_LETTER = re.compile(
    r"(?<![A-Za-zÀ-ž\d°_-])(?<![A-Za-z][.'])(?:[A-J]{2,10}|[A-Za-z])"
    r"(?![A-Za-zÀ-ž\d+#_]|[-.'][A-Za-z\d])"
)
_EMPHASIS = re.compile(r"[*`]|(?<![^\W_])_+|_+(?![^\W_])|\\(?:text|math)[a-z]*")
_OPTION = re.compile(rf"(?i)(?:{OPTION}|answer) ?$")
_OR = any_of("or oder ou o of eller или 或者? 还是 または か 또는 /")
_AND = any_of("and und et y e en och og i и dan và و 和 与 與 及 と 와 과 &")
_JOINT = re.compile(
    rf"""[)\]}}"'$】]{{0,3}} ?[,;、]? ?(?:(?P<either>{_OR})|{_AND})? ?"""
    rf"""(?:(?i:{OPTION}) ?)?[(\[{{"'$【]{{0,3}}"""
)
_AS_A_WORD = re.compile(
    rf" (?!(?:is|because|since|as|seems|would be|ist|est|es|{_OR}|{_AND}|[A-Z])\b)[A-Za-zÀ-ž\d\"]"
)
_IS_WRONG = re.compile(r"\)? (?:is|are|was|would be) (?:wrong|incorrect|not|false)|\)? isn't")
_LIST = re.compile(r"(?<![^\n(])A[.):] [^\n]*\s+\(?B[.):] ")
_EXPLAINED = re.compile(r"(?s)(?:\([A-J]\)|[A-J][.):]) .*")
_WORD = re.compile(r"\w")


class _Rank(IntEnum):
    """How surely a mention is the text's answer."""

    STATED = 0  # "The answer is B"
    CLOSING = 1  # a last line of "B", or "Verdict: B"
    LISTED = 2  # "(B)" or "option B"
    BARE = 3


class _Mention(NamedTuple):
    letters: frozenset[str]
    start: int
    end: int


def _tidy(text: str) -> str:
    return _EMPHASIS.sub("", plain(text)).strip()


def _mentions(text: str, count: int, runs: bool) -> Iterator[_Mention]:
    """Each letter, or list of letters in one case."""
    last, allowed = None, set(ALPHABET[:count])
    for found in _LETTER.finditer(text):
        said, letters = found[0], frozenset(found[0].upper())
        if not letters <= allowed or len(letters) < len(said) or (len(said) > 1 and not runs):
            continue
        is_a_word = said in "AaIi" and _AS_A_WORD.match(text, found.end())
        if is_a_word and not _OPTION.search(text, max(found.start() - 12, 0), found.start()):
            continue
        joint = last and _JOINT.fullmatch(text, last.end, found.start())
        if last and joint and said.isupper() != text[last.start].isupper():
            continue  # the "e" of "A e B"
        # In "It is B, C is wrong" a new clause starts.
        if last and joint and not (joint[0] == ", " and _IS_WRONG.match(text, found.end())):
            either = {EITHER} if joint["either"] else set()
            last = _Mention(last.letters | letters | either, last.start, found.end())
            continue
        if last:
            yield last
        last = _Mention(letters, *found.span())
    if last:
        yield last


def _ranked(text: str, count: int, runs: bool) -> Iterator[tuple[_Rank, _Mention]]:
    marks, (opens, closes) = dict(markers(text)), closing_value(text)
    previous_line_is_a_letter = False
    for mention in _mentions(text, count, runs):
        start, end = mention.start, mention.end
        before, after = text[max(start - 40, 0) : start], text[end : end + 40]
        named = _OPTION.sub("", before).rstrip("(").lower()
        if _IS_WRONG.match(after) or is_denied(named + after, len(named), len(named), reach=0):
            continue
        ends_line = not _WORD.search(after.partition("\n")[0])
        closing = opens <= start < closes and ends_line and not _WORD.search(text, opens, start)
        if start in marks and (marks[start] or ends_line) and not _LIST.match(text, start):
            yield _Rank.STATED, mention
        elif closing and not previous_line_is_a_letter:
            yield _Rank.CLOSING, mention
        elif (
            _OPTION.search(before)
            or after[:1] == ")"
            or (before[-1:] in "\n" and after[:1] in ".:\n")
        ):
            yield _Rank.LISTED, mention
        elif text[start].isupper():
            yield _Rank.BARE, mention
        previous_line_is_a_letter = ends_line and not _WORD.search(before.rpartition("\n")[2])


@lru_cache(maxsize=REMEMBERED)
def is_letter(reference: str) -> bool:
    """Whether it reads as "B", "(B)", "B. Paris", "A, C", "AC" or "... The answer is B."."""
    text = _tidy(reference)
    if _EXPLAINED.fullmatch(text) or re.fullmatch(r"\(?[a-j][.)]?", text):
        return True
    if text[-1:].isalnum() and not _LETTER.search(text, max(len(text) - MOST_OPTIONS, 0)):
        return False
    for rank, (_, start, end) in list(_ranked(text, MOST_OPTIONS, runs=True))[-1:]:
        said = text[start:end]
        in_order = not said.isalpha() or list(said) == sorted(said)  # "CAB" is a word
        alone = rank == _Rank.STATED or not text[:start].strip("([")
        ends = re.fullmatch(r"[)\]}$.。 ]*(?:</\w+>)?", text[end:])
        return bool(said[0].isupper() and in_order and alone and ends)
    return False


@lru_cache(maxsize=REMEMBERED)
def letters_named(text: str, count: int, runs: bool = False) -> frozenset[str]:
    """Among the first `count`: those of its last statement, or else all of the surest rank.

    With `runs`, "ABD" is three letters.
    """
    text = _tidy(text)
    found = list(_ranked(text, count, runs))
    if not found:
        return frozenset()
    best = min(rank for rank, _ in found)
    surest = [mention for rank, mention in found if rank == best]
    last, stated = found[-1][1], surest[-1]
    if RETRACTS.search(text, stated.end, last.start) and not _WORD.search(text, last.end):
        return last.letters
    if best == _Rank.STATED:
        return stated.letters
    return frozenset().union(*(mention.letters for mention in surest))
