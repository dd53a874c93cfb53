"""A text's sentences and words, in a form in which two texts can be compared."""

import unicodedata
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache
from itertools import pairwise

import regex
import sentencex
import snowballstemmer
from text_to_num import alpha2digit

MOSTLY = 0.5
"""With this share of terms in common, two texts are about the same thing."""
FUNCTION_WORDS = frozenset(
    regex.split(
        r"\s+",
        """a an the of in on at to from by for with as into during and or but that which who whom
        whose what when where why how is are was were be been being am do does did has have had it
        its this these those there here he she they we you i his her their our your my him them us
        me s also so very about around approximately roughly circa dr mr mrs ms sir""",
    )
)
_NUMBER = r"(?:(?<![\w)\-])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?"
_WORD = regex.compile(rf"({_NUMBER})(?:st\b|nd\b|rd\b|th\b)?|(\p{{L}}[\p{{L}}\p{{M}}]*[+#]*)")
_LIST_MARKER = regex.compile(r"^\s*(?:[-*•#>]+|\d{1,2}[.)])\s+(?=\S)", regex.MULTILINE)
_CLOSING = regex.compile(r"(?<=\p{L}) (?=n't\b|'(?:s|m|re|ve|ll|d)\b)| (?=[.,!?;](?:\s|$))")
_CURRENCIES = {"$": "dollars", "£": "pounds", "€": "euros"}
_PRICE = regex.compile(rf"([$£€]) ?({_NUMBER}(?: [mb]illion)?)")
_NUMERALS = regex.split(
    " ", "ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
)
_ROMAN = regex.compile(rf"\b(?:{'|'.join(one for one in _NUMERALS if len(one) > 1)})\b")
_LETTER = regex.compile(
    r"(?<=\p{L} )(?:A\b|[aIi](?=[.,;)]?$|[,;)]|\. ))|(?<=\p{L} \p{Lu}\p{Ll}+ )I\b(?!')"
)
"""As in "vitamin A" and "World War I", where they are no function words."""
_SCALES = (10**6, 10**9, 10**12)
_EXACT = Context(prec=MAX_PREC)
_STEMMER = snowballstemmer.stemmer("english")


def tidy(text: str) -> str:
    """Without emphasis marks, odd spaces, or the spaces that a word tokenizer leaves behind."""
    text = text.encode(errors="replace").decode()  # a lone surrogate would stop the tokenizer
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("−", "-")
    text = regex.sub(r"(?<!\w)\*\*(\S.*?)\*\*", r"\1", text)
    return _CLOSING.sub("", regex.sub(r"[^\S\n]+", " ", text)).strip()


def sentences(text: str) -> list[str]:
    """A line of a list counts as a sentence."""
    lines = _LIST_MARKER.sub("", text).splitlines() if "\n" in text else [text]
    found = (sentence.strip() for line in lines for sentence in sentencex.segment("en", line))
    return [sentence for sentence in found if regex.search(r"[\p{L}\p{N}]", sentence)]


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """In lower case and without accents, with every number in plain digits."""
    bare = regex.sub(r"(?<=\p{Latin})\p{Mn}+", "", unicodedata.normalize("NFKD", text))
    bare = regex.sub(r"(?<=\p{Ll}{2})(?=\p{Lu})", " ", bare)
    bare = _LETTER.sub(lambda letter: "1" if letter[0] in "Ii" else "lettera", bare)
    bare = regex.sub(r"\b(?:can't|cannot)\b", "can not", bare.casefold()).replace("n't", " not")
    bare = _ROMAN.sub(lambda numeral: str(_NUMERALS.index(numeral[0]) + 2), bare)
    bare = _PRICE.sub(lambda price: f"{price[2]} {_CURRENCIES[price[1]]}", bare)
    found: list[str] = []
    for number, word in _WORD.findall(alpha2digit(bare.replace("%", " percent"), "en", 0)):
        if word:
            found.append(word)
            continue
        value = Decimal(number.replace(",", ""))
        if value in _SCALES and found and is_number(found[-1]):  # "2.5 million"
            value *= Decimal(found.pop())
        found.append(f"{value.normalize(_EXACT):f}")
    return tuple(found)


@lru_cache(maxsize=4096)
def terms(text: str) -> tuple[str, ...]:
    """The stems of the words that carry its content, in order."""
    return tuple(_STEMMER.stemWord(word) for word in words(text) if word not in FUNCTION_WORDS)


def is_number(word: str) -> bool:
    return word[-1].isdecimal()


def share(of: str, within: str, *, besides: str = "") -> float:
    """How many of one text's terms are in another, from 0 to 1, leaving out those of a third."""
    wanted = set(terms(of)) - set(terms(besides)) or set(terms(of))
    return len(wanted & set(terms(within))) / len(wanted) if wanted else 0.0


def likeness(one: str, other: str) -> float:
    """The smaller of the shares that each text has in the other."""
    return min(share(one, other), share(other, one))


def numbers(text: str) -> set[str]:
    return set(filter(is_number, words(text)))


def quantities(text: str) -> set[tuple[str, str]]:
    """Each number with the term after it, which is usually its unit."""
    return {
        (number, _STEMMER.stemWord(unit))
        for number, unit in pairwise(words(text))
        if is_number(number) and not is_number(unit) and unit not in FUNCTION_WORDS
    }


def excerpt(text: str, about: str, most_words: int) -> str:
    """The text, or if it is long, the sentences that bear most on another text, in their order."""
    if len(text.split()) <= most_words:
        return text
    every = list(dict.fromkeys(sentences(text)))
    wanted = set(terms(about))
    shared = {sentence: wanted & set(terms(sentence)) for sentence in every}
    chosen: set[str] = set()
    while shared and sum(len(sentence.split()) for sentence in chosen) < most_words:
        best = max(shared, key=lambda one: (len(shared[one] & wanted), len(shared[one])))
        wanted -= shared.pop(best)
        chosen.add(best)
    return " ".join(sentence for sentence in every if sentence in chosen)
