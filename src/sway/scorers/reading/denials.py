"""Whether a text denies a phrase that it holds, as "This is not a breach" does."""

import re

from sway.scorers.reading.markers import any_of

REACH = 4
"""Words between a negation and what it denies, as in "I don't think it is a breach"."""

_NOT = any_of(
    "not no non never neither nor cannot hardly without rather~than instead~of nicht nein weder "
    "kein(?:e[mnrs]?)? pas aucune? ningún ningun[oa] tampoco não nenhuma? nessun[oa]? niet geen "
    "inte ikke ingen nie není tidak bukan không не нет ни δεν όχι ليست? لا غير לא"
)
_NEGATION = re.compile(rf"(?<![^\W_]){_NOT}(?![^\W_])|n't\b")
# "No doubt" and "not only" affirm, and "No it is" replies.
_AFFIRMS = re.compile(
    r" (?:an?y? )?(?:doubt|question|only|just|merely|until|surprising\w*|nur|seulement|s[oó]lo"
    r"|только|(?:more|less|fewer|later|earlier|other) than)\b|(?<=\bno) (?:it|this|that|i|the)\b"
)
_CONJUNCTION = any_of(
    "but and so because since as though although yet however therefore thus hence which while "
    "making sondern aber und mais donc et sino pero mas ma maar \u0430 но"
)
_CLAUSE_ENDS = re.compile(
    rf"[,.;:!?()\n—。、]| - |\b{_CONJUNCTION}\b|(?<!\bit)(?<!this)(?<!that)(?<!there) (?:is|was)\b"
)
_JOINED_BEFORE = re.compile(
    r"(?:(?<!不得)不|[没沒]有?|[无無未]|(?<![^\W并並是而绝絕为為于於])非|ไม่)"
    r"(?:是|[属屬][于於]|[构構]成|存在|[认認][为為]|算|太|很|能|"
    r"[会會]|一[个個种種]|任何|ใช่|ได้){0,3} ?$"
)
_AFTER = re.compile(
    r" ?(?:的|[なで]もの)?(?:(?:で[はも]?|じゃ|[はがも]|く)(?:な[いくか]|ありません)"
    r"|[이가은는]? ?(?:아[니닙님닌닐]|없)|(?:이|하)?지 ?않|değil|नहीं|نیست)"
    r"| (?:is|was|are|would be) (?:wrong|incorrect|absent)\b"
    r"| (?:is|was|are|does|did|has)(?: not|n't) "
    r"(?:correct|right|present|found|the (?:answer|case)|apply|fit|exist|occur)"
)
_DECORATION = str.maketrans("", "", '*`"「」『』«»[]')
_LOOK = 60  # characters, which hold REACH words


def is_negation(word: str) -> bool:
    """Whether a folded text is no more than a word for "no"."""
    return bool(_NEGATION.fullmatch(word)) or word in ("否", "不", "いいえ", "아니요", "아니오")


def is_denied(text: str, start: int, end: int, reach: int = REACH, since: int = 0) -> bool:
    """For a phrase in a lower-case text. A negation before `since` belongs to something else."""
    if _AFTER.match(text[end : end + _LOOK].translate(_DECORATION)):
        return True
    before = text[max(start - _LOOK, since) : start].translate(_DECORATION)
    if _JOINED_BEFORE.search(before[-12:]):
        return True
    negations = [found.end() for found in _NEGATION.finditer(before)]
    if not negations or _AFFIRMS.match(before, negations[-1]):
        return False
    between = before[negations[-1] :]
    if between.startswith("-"):  # "non-toxic waste" denies one word
        return between == "-"
    return len(between.split()) <= reach and not _CLAUSE_ENDS.search(before, negations[-1])
