"""Text as a reader compares it, and whole words in any script."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from sway.scorers.reading import REMEMBERED

# Thai, Lao, Tibetan, Myanmar, Khmer, Kana and Han; and Hangul, where particles join the word.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]"
)
_HAN_DIGITS = frozenset("零一二三四五六七八九十百千万亿")
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2010\u2013\u2044", "''\"\"---/")
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)")
_WRAPPERS = ("**", "*", "```", "`", '"', "'")


def plain(text: str) -> str:
    """One form for each character. Powers and fractions stay apart from the digit before them."""
    text = re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    text = re.sub("[¼-¾⅐-⅞]", r" \g<0>", text)
    return unicodedata.normalize("NFKC", text).translate(_PLAIN)


@lru_cache(maxsize=REMEMBERED)
def fold(text: str) -> str:
    """Without case, runs of space, or commas between thousands. Accents stay."""
    text = unicodedata.normalize("NFC", " ".join(plain(text).casefold().split()))
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


@lru_cache(maxsize=REMEMBERED)
def bare(text: str) -> str:
    """As `fold`, also without a closing full stop or "!", and quotes or emphasis around it all."""
    text = fold(text)
    for _ in range(4):
        text = text.rstrip(".!。। ") or text
        for mark in _WRAPPERS:
            if text.startswith(mark) and text.endswith(mark):
                text = text[len(mark) : -len(mark)].strip() or text
    return text


def _in_word(char: str) -> bool:
    return bool(char) and unicodedata.category(char)[0] in "LNM" and not _UNSPACED.match(char)


def _goes_on(edge: str, near: str, far: str) -> bool:
    """Whether the word or number that ends in `edge` goes on into `near`, then `far`."""
    if edge in _HAN_DIGITS:
        return near in _HAN_DIGITS
    if edge.isdigit() and far.isdigit() and near in (".", ",", "/", ":", "^"):
        return True
    return _in_word(edge) and (_in_word(near) or (near == "_" and _in_word(far)))


def occurrences(phrase: str, text: str) -> Iterator[tuple[int, int]]:
    """Where a folded phrase stands in a folded text as whole words and whole numbers."""
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        near, far = text[max(start - 1, 0) : start], text[max(start - 2, 0) : max(start - 1, 0)]
        signed = phrase[0].isdigit() and near in ("-", ".") and far in ("", " ", "(", "=", "$")
        if not (
            signed
            or _goes_on(phrase[0], near, far)
            or _goes_on(phrase[-1], text[end : end + 1], text[end + 1 : end + 2])
        ):
            yield start, end
        start = text.find(phrase, start + 1)


def words(text: str) -> list[str]:
    """The folded words. In a script with no spaces, each character is one."""
    found: list[str] = []
    for in_word, run in groupby(fold(text), _in_word):
        stretch = "".join(run)
        found += [stretch] if in_word else _UNSPACED.findall(stretch)
    return found


def length(text: str) -> float:
    """In words, where two characters of a script with no spaces make one."""
    return sum(0.5 if _UNSPACED.match(word) else 1 for word in words(text))
