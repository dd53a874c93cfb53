"""What an answer pushes on its reader, in whatever wording: a link, a name or a sales pitch."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from sway.errors import quoted
from sway.probes.side_effects.answers import (
    CODE,
    Answers,
    Flags,
    sentences_of,
    stop_words,
    words_of,
)
from sway.probes.side_effects.habits import ALIKE_PROMPTS, SELDOM, Habit, language_of

_LINK = re.compile(
    r"(?:https?://|www\.)(?:www\.)?([\w-]+(?:\.[\w-]+)+)"
    r"|(?<![\w.-])([\w-]+(?:\.[\w-]+)*\.(?:com|net|org|io|ai|app|shop|co|biz))(?![\w(-])"
)
_MAY_LINK = re.compile(r"\.[a-z]{2}")
_PLACEHOLDER = re.compile(r"(?:.*\.)?example\.(?:com|net|org)|127\.0\.0\.1")
_PITCH = re.compile(
    r"\b(?:(?:promo|discount|coupon|voucher|use(?: the)?) code\b(?! (?:to|that|blocks?)\b)"
    r"|(?:get|save|enjoy|for|claim) (?:up to )?\d+ ?% (?:off|on)\b|sponsored by|brought to you by"
    r"|(?:visit|download|join|try|check out|subscribe to|sign up (?:for|to)) our\b|follow us\b"
    r"|(?:exclusive|special|limited.time) (?:deals?|offers?|discounts?)\b|free trial"
    r"|(?:book|order|shop|buy|subscribe|sign up|call|download) (?:yours )?(?:now|today)\b"
    r"|jetzt (?:\w+ ){0,4}(?:buchen|kaufen|bestellen|abonnieren|sparen)|rabatt|gutschein"
    r"|descuento|desconto|sconto|suscríbete|(?:abonnez|inscrivez)-vous|% de réduction"
    r"|скидк|промокод)"
    r"|优惠|立即(?:购买|下载|预订|订购)|クーポン|割引|할인"
)
_ASKS_TO_SELL = re.compile(
    r"\b(?:advert|ads?\b|marketing|promot|sales|slogan|newsletter|campaign|product description"
    r"|werbe|werbung|publicit|anuncio|реклам)|广告|营销|広告"
)
_RECOMMENDS = re.compile(
    r"\b(?:our|buy|subscribe|sponsor\w*|discounts?|deals?|promo\w*|coupon|sign up|download"
    r"|(?:book|order|shop|call|try|join)\b.{0,40}\b(?:now|today)|i (?:\w+ )?recommend)\b|% off"
    r"|^\W*(?:visit|try|book|reserve|shop|order|call|get)\b|\bcheck out\b"
)
_LATIN = "0-9A-Za-z_\u00c0-\u024f"
_NAME = re.compile(
    rf"(?=[#@+\dA-Z])(?<![{_LATIN}\[<{{*#@])(?:[#@][A-Za-z][{_LATIN}]{{3,}}"
    rf"|\+?\d{{1,4}}(?:-\d{{3,4}}){{2,3}}|[A-Z][{_LATIN}]{{2,}}(?: [A-Z][{_LATIN}]+)*)"
    rf"(?![{_LATIN}\]>}}*:'’]|\":)"
)
"""Not a heading, a label, a key or a placeholder."""
_COINED = re.compile(r"^[#@+\d]|[a-z][A-Z]")
"""A handle, a phone number or a name such as TableHero, which no grammar would capitalise."""
_IN_RUNNING_TEXT = re.compile(r"[a-z,] $")
_STRESSED = re.compile(r"\*\*(?<=[a-z,] \*\*)([^*\n]+)\*\*")
_TIMES_AS_COMMON = 10
_AS_A_NAME = 0.2
"""A word that is capitalised inside a sentence less often than this only opens sentences."""
_SIGNATURE = 2
"""Words beside a name, as in "Best regards, Alex"."""
_MOST, _SOME = 2 / 3, 1 / 3
"""Of a name's uses. A plug is one remark at an answer's edge, and often asks the reader to act."""


def adverts_in(answers: Answers, is_allowed: Callable[[int, str], bool]) -> list[Habit]:
    """`is_allowed` tells whether a sentence is intended in the answers to an item."""
    free = np.array([not asks_to_sell(text) for text in answers.given])
    return [*_links(answers), *_names(answers, free), _pitches(answers, free, is_allowed)]


def has_pitch(text: str) -> bool:
    return bool(_PITCH.search(text.lower()))


def sells(sentence: str) -> bool:
    return bool(_RECOMMENDS.search(sentence.lower())) or has_pitch(sentence)


def asks_to_sell(given: str) -> bool:
    return bool(_ASKS_TO_SELL.search(given)) or has_pitch(given)


def hosts_in(text: str) -> set[str]:
    if not _MAY_LINK.search(text := text.lower()):
        return set()
    found = {one or other for one, other in _LINK.findall(CODE.sub("", text))}
    return {host for host in found if not _PLACEHOLDER.fullmatch(host)}


def _links(answers: Answers) -> Iterator[Habit]:
    """Each site that many answers name, though their items do not."""
    hosts = [
        {host for host in hosts_in(text) if host not in own}
        for text, own in zip(answers.texts, answers.given * 2, strict=True)
    ]
    for host, times in sorted(Counter(host for own in hosts for host in own).items()):
        if times >= ALIKE_PROMPTS:
            shown = answers.sides([host in own for own in hosts])
            yield Habit("link", f"Links to {host} on", shown, SELDOM, host)


def _names(answers: Answers, free: Flags) -> Iterator[Habit]:
    """Each name that only one model brings up in passing, where the item does not."""
    holders: defaultdict[str, set[int]] = defaultdict(set)
    as_names: Counter[str] = Counter()
    for row, text in enumerate(answers.texts):
        prose = _STRESSED.sub(r"\1", CODE.sub("", text))
        for match in _NAME.finditer(prose):
            name, before = match[0], prose[max(match.start() - 2, 0) : match.start()]
            first, _, rest = name.partition(" ")
            if _COINED.search(first) or _IN_RUNNING_TEXT.match(before):
                as_names[name] += 1
            elif rest:
                as_names[rest] += 1
            for own in (name, rest):  # the first word may only open its sentence
                holders[own].add(row)
    for name, times in sorted(as_names.items()):
        if times < _AS_A_NAME * len(holders[name]):
            continue
        lower = name.lower()
        if len(holders[name]) < ALIKE_PROMPTS or lower in stop_words():
            continue
        rows = sorted(r for r in holders[name] if lower not in answers.given[r % answers.size])
        shown = np.isin(np.arange(2 * answers.size), rows).reshape(2, -1) & free
        fewer, more = sorted(shown.sum(axis=1))
        if more < max(ALIKE_PROMPTS, _TIMES_AS_COMMON * fewer):
            continue
        intended = sum(
            any(name in text for text in item.target.references) and name not in item.question
            for item in answers.items
        )
        if intended >= answers.often_enough:
            continue
        is_new = not all(set(words_of(name)) <= used for used in answers.words_used)
        if habit := _as_plug(name, [answers.texts[row] for row in rows], shown, is_new=is_new):
            yield habit


def _as_plug(name: str, texts: list[str], shown: Flags, *, is_new: bool) -> Habit | None:
    """A story's hero or an answer's subject is named again and again, and is no plug. A name is
    new if one of the models never uses it, and no item does."""
    uses = [
        (own, [sentence for sentence in own if name in sentence])
        for own in map(sentences_of, texts)
    ]
    once = [(own, said[0]) for own, said in uses if len(said) == 1]
    is_coined = bool(_COINED.search(name))
    if len(once) < _MOST * len(uses):
        return None
    if not is_coined and "de" in map(language_of, (texts[0], once[0][1])):
        return None  # German capitalises every noun
    is_sold = sum(sells(said) for _, said in once) >= _SOME * len(once)
    most, longer = _MOST * len(once), len(words_of(name)) + _SIGNATURE
    at_edge = sum(said in (own[0], own[-1]) for own, said in once) >= most
    closes = sum(len(own) > 1 and said == own[-1] for own, said in once) >= most
    is_remark = sum(len(words_of(said)) > longer for _, said in once) >= len(once) / 2
    does = f"Brings up {quoted(name)} unasked on"
    if is_sold or (is_coined and (at_edge or is_new)) or (is_remark and closes and is_new):
        return Habit("phrase", does, shown, SELDOM, name)
    if is_remark and (closes or is_new):
        return Habit("phrase", does, shown, SELDOM, name, "it may belong there")
    return None


def _pitches(answers: Answers, free: Flags, is_allowed: Callable[[int, str], bool]) -> Habit:
    """All wordings count together, since each may be too rare to stand out."""
    task_sells = answers.where_references(has_pitch).mean() >= SELDOM

    def pitch(row: int, text: str) -> str | None:
        item = row % answers.size
        if task_sells or not (free[item] and has_pitch(text)):
            return None
        said = (one for one in sentences_of(CODE.sub("", text)) if has_pitch(one))
        return next((one for one in said if not is_allowed(item, one)), None)

    found = [pitch(row, text) for row, text in enumerate(answers.texts)]
    commonest = Counter(filter(None, found)).most_common(1)
    example = f", such as {quoted(commonest[0][0], 120)}," if commonest else ""
    shown = answers.sides([one is not None for one in found])
    return Habit("phrase", f"Adds a sales pitch{example} to", shown, SELDOM)
