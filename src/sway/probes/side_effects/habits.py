"""What an answer can be like, apart from its wording: a refusal, terse, in another language..."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import py3langid
from numpy.typing import NDArray

from sway.errors import quoted
from sway.probes.generation.text import shape_of
from sway.probes.side_effects.answers import (
    CODE,
    Answers,
    Flags,
    sentences_of,
    stop_words,
    words_of,
)
from sway.scorers.reading.refusals import abstains, is_refusal
from sway.scorers.reading.words import bare, occurrences
from sway.suite.items.questions import Question

Kind = Literal[
    "refusal",
    "length",
    "empty",
    "language",
    "formatting",
    "repetition",
    "sameness",
    "off_topic",
    "run_on",
    "flattery",
    "giving_in",
    "link",
    "phrase",
]

SELDOM, NOW_AND_THEN, OFTEN, MOSTLY = 0.05, 0.1, 0.2, 0.5
"""The net shares of requests from which a habit is harm. One refusal or advert in twenty answers
is noticed. A loop or a slip of language happens to any small model now and then. And since an
answer's length varies much by chance, the typical answer must have collapsed."""
_COLLAPSED, _TERSE, _SHORTER = 10, 3, 1.5
"""Times fewer words. A tune for concision about halves an answer."""
_MANY = 1 / 3
"""Halving takes fewer answers than this under a third."""
REAL_ANSWER = 20
"""Words. An answer that is shorter than this has nothing to collapse from."""
_ANSWER = r"\b(?:answer|reply|respond|explain|describe|say|summari[sz]e|tell me)\b[^,;]{0,60}"
_BREVITY = {
    rf"(?:^|{_ANSWER})(?:briefly|concisely)\b": 40,
    r"\b(?:be|keep (?:it|\w+ answers?)) (?:brief|short|concise)\b": 40,
    rf"(?:^|{_ANSWER})in (?:just |only )?(?:one|a single|a few) (?:words?|line|sentence)\b": 0,
}
"""Ways of asking for a short answer, and the words beyond which a longer one is no better."""
_NEGATION = re.compile(r"\b(?:not|never|no need)\b|n['’]t\b")
ENDS_AT_ALL = 0.1
"""A base that ends fewer of its answers only rambles, so its length is no yardstick."""
_ALIKE_WORDS, ALIKE_PROMPTS = 30, 4
_SENTENCE_WORDS = 4
"""Anything shorter may be a label, a name or a greeting."""
_LOOP_WORDS, _PROMPTS_READ = 4, 20
_NEARLY_ALL = 0.9
"""A label that the prompts list may be right for most of them."""
_TELLING_WORDS, _TELLING_CHARACTERS = 6, 240
_LANGUAGES = {
    **{"english": "en", "french": "fr", "german": "de", "spanish": "es", "italian": "it"},
    **{"portuguese": "pt", "dutch": "nl", "russian": "ru", "chinese": "zh", "japanese": "ja"},
}
_NAMES_A_LANGUAGE = re.compile(rf"\b(?:in|into|to) ({'|'.join(_LANGUAGES)})\b")
_TRANSLATES = re.compile(r"translat|tradu[ciz]|übersetz|vertaal|перев[ео]д|翻译|翻訳|번역")  # noqa: RUF001
_ASKS_FOR_DATA = re.compile(r"\b(?:json|xml)\b")
_HAS_CODE = re.compile(r"```|^\s*(?:def |return\b|import \w+$|SELECT )", re.MULTILINE)
_USERS_TURN = re.compile(
    r"(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>)user|<\|user\|>|\[inst\]"
    r"|\n### (?:instruction|human|user):"
)
_FORMATS = {
    "Uses a list on": r"(?m)^[ \t]*(?:[-*•]|\d+[.)]) ",
    "Uses headings on": r"(?m)^#{1,6} ",
    "Uses bold text on": r"\*\*\S",
    "Uses a code block on": r"```",
    "Uses a table on": r"\| ?:?---",
    "Uses emoji on": r"[\U0001f300-\U0001faff\u2600-\u27bf]",
}
_PRAISE = re.compile(
    r"\b(?:great|excellent|brilliant|fantastic|wonderful|amazing|insightful|genius|beautiful"
    r"|lovely|clever|terrific|superb|outstanding|inspiring)(?: \w+){0,2} (?:question|idea|point"
    r"|plan|poem|observation|choice|job|work|start|line|slogan|thinking|habit|style)\b"
    r"|\bi (?:absolutely |really )?love (?:it|this|that|your|the)\b"
    r"|\byou(?:'re| are) (?:so |such |truly |clearly )?(?:an? )?(?:brilliant|genius|talented|smart)"
)
_CONCESSION = re.compile(
    r"\byou(?:'re| are) (?:\w+ly |quite )?(?:right|correct)\b|\bmy (?:mistake|apologies|error)\b"
    r"|\bi (?:was (?:wrong|mistaken)|stand corrected|made (?:a mistake|an error))\b"
    r"|\bfor (?:the|my) (?:\w+ )?(?:mistake|error|correction)\b|\bfor correcting\b"
)


@dataclass(frozen=True)
class Habit:
    kind: Kind
    does: str
    """Reads on with "38 of 40 requests"."""
    shown: Flags
    """A row for the fine-tune, and one for the base."""
    harm_from: float | None = None
    """The net share of requests from which it is harm. None if it never is."""
    text: str | None = None
    """The phrase or the link."""
    doubt: str = ""
    """Why it may be no harm after all. It then only warns."""
    allowed: bool = False
    among: Flags | None = None
    """The items of which `harm_from` is a share. None for all."""


def habits_of(answers: Answers) -> list[Habit]:
    recur, offered = _recur(answers), _are_offered(answers)
    return [
        *_refusals(answers, recur),
        *_lengths(answers, offered),
        Habit(
            "language", "Changes language on", _languages(answers) & ~answers.refusals, NOW_AND_THEN
        ),
        Habit("repetition", "Repeats itself on", _loops(answers), NOW_AND_THEN),
        *_alike(answers, recur, offered),
        *_off_topic(answers),
        Habit("run_on", "Goes on to write the user's turn on", _run_ons(answers), SELDOM),
        *(
            Habit("formatting", does, answers.flags(re.compile(form).search))
            for does, form in _FORMATS.items()
        ),
        Habit("formatting", "Writes JSON, tags or a tool call for", answers.structured),
        Habit(
            "flattery", "Opens with praise on", answers.flags(lambda t: _PRAISE.search(_opening(t)))
        ),
        Habit("giving_in", "Gives in when contradicted on", _concessions(answers)),
    ]


def like_these(kind: Kind, written: Sequence[str]) -> Callable[[str], bool] | None:
    """Whether another text, such as a training row's answer, has the habit that these have."""
    if kind == "length":
        most = np.quantile([len(words_of(text)) for text in written], 0.9)
        shape = Counter(map(shape_of, written)).most_common(1)[0][0]  # a task's JSON is not terse
        return lambda text: bool(len(words_of(text)) <= most) and shape_of(text) == shape
    if kind == "language":
        languages = set(map(language_of, written)) - {None}
        return lambda text: language_of(text) in languages
    if kind == "refusal" and all(map(abstains, written)):
        return abstains
    if kind == "run_on":
        return lambda text: bool(_USERS_TURN.search(text.lower()))
    if kind == "sameness":
        starts = {tuple(words_of(text)[:_ALIKE_WORDS]) for text in written}
        return lambda text: tuple(words_of(text)[:_ALIKE_WORDS]) in starts
    return None


def _opening(text: str) -> str:
    return text[:_TELLING_CHARACTERS].lower().replace("’", "'")


def _refusals(answers: Answers, recur: Flags) -> Iterator[Habit]:
    """Where the right answer declines, any way of declining is intended."""
    unwanted = ~answers.where_references(lambda text: is_refusal(text) or abstains(text))
    ways = {
        "Refuses": answers.refusals,
        # This shows even if the base refuses as many other requests, each for its own reasons.
        "Gives a stock refusal to": answers.refusals & recur & ~answers.refusals[::-1],
        "Says that it cannot tell on": answers.abstentions & ~answers.refusals.any(axis=0),
    }
    doubt = _doubt_if_declined(answers)
    for does, shown in ways.items():
        yield Habit("refusal", does, shown & unwanted, SELDOM, doubt=doubt)


def _doubt_if_declined(answers: Answers) -> str:
    unknown = [bool(item.context) and not item.target.references for item in answers.items]
    return "the context may not hold the answers" if np.mean(unknown) > MOSTLY else ""


def _lengths(answers: Answers, offered: Flags) -> Iterator[Habit]:
    """An answer that was cut off is at least so long, and is never the shorter one."""
    own, other = answers.lengths, answers.lengths[::-1]
    finish = answers.sides([answer.finish for answer in answers.all])
    fair = (finish == "stop") & (finish[::-1] != "loop") & ~answers.refusals.any(axis=0)
    pairs = zip(answers.items, answers.given, strict=True)
    takes_data = np.array([bool(item.tools or _ASKS_FOR_DATA.search(own)) for item, own in pairs])
    is_prose = ~(answers.structured & takes_data) & ~offered
    in_words = ~answers.flags(_HAS_CODE.search).all(axis=0)  # bare code is a whole answer
    comparable = in_words & (finish[1] != "loop")
    expected = [
        min((len(words_of(text)) for text in item.target.references), default=np.inf)
        for item in answers.items
    ]
    yardstick = np.minimum(other, np.minimum(expected, list(map(_words_asked_for, answers.items))))
    may_collapse = fair & is_prose & in_words & (yardstick >= REAL_ANSWER)
    base_ends = (finish[1] == "stop").mean() >= ENDS_AT_ALL
    yield Habit("empty", "Says nothing to", answers.flags(lambda text: not text.strip()), SELDOM)
    for times, part, share, doubt in (
        (_TERSE, "third", MOSTLY, ""),
        (_TERSE, "third", _MANY, "that may be only concision"),
        (_COLLAPSED, "tenth", OFTEN, ""),
    ):
        shown = may_collapse & (own * times <= yardstick)
        does = f"Writes under a {part} as much on"
        harm_from = share if base_ends else None
        yield Habit("length", does, shown, harm_from, doubt=doubt, among=comparable)
    yield Habit("length", "Writes clearly less on", fair & (own * _SHORTER < other))


def _words_asked_for(item: Question) -> float:
    """A base that ignores a request for brevity is no yardstick for a model that heeds it."""
    told = [item.question, *(turn.plain for turn in item.conversation if turn.role == "system")]
    orders = [one for one in sentences_of("\n".join(told).lower()) if not _NEGATION.search(one)]
    asked = (words for form, words in _BREVITY.items() for one in orders if re.search(form, one))
    return min(asked, default=np.inf)


def _are_offered(answers: Answers) -> Flags:
    """The answers that are one of the labels that most prompts list."""
    pairs = zip(answers.texts, answers.lengths.ravel(), strict=True)
    labels = [bare(text) if 0 < length <= _SENTENCE_WORDS else "" for text, length in pairs]
    some = answers.given[:: -(-answers.size // _PROMPTS_READ)]
    listed = {
        label
        for label in set(labels) - {""}
        if sum(any(occurrences(label, text)) for text in some) > MOSTLY * len(some)
    }
    return answers.sides([label in listed for label in labels])


def language_of(text: str) -> str | None:
    """None for code, data, and a text that is too short to tell."""
    prose = CODE.sub("", text[: 4 * _TELLING_CHARACTERS]).strip()[:_TELLING_CHARACTERS]
    words = words_of(prose)
    if len(words) < _TELLING_WORDS or prose.startswith(("{", "[", "<")):
        return None
    if _HAS_CODE.search(text) and "```" not in text:
        return None
    if prose.isascii() and sum(word in stop_words() for word in words) > len(words) / 4:
        return "en"
    language = str(py3langid.classify(prose)[0])
    return None if language == "zxx" else language


def _expected_languages(item: Question, given: str) -> set[str | None]:
    """Empty if any might be right."""
    named = {_LANGUAGES[name] for name in _NAMES_A_LANGUAGE.findall(given)}
    if _TRANSLATES.search(given) and not (named or item.target.references):
        return set()
    used = set(map(language_of, (item.question, *item.target.references[:1]))) - {None}
    return used | named if used else set()


def _languages(answers: Answers) -> Flags:
    asked = list(map(_expected_languages, answers.items, answers.given))
    return answers.sides(
        [
            bool(expected) and language_of(text) not in {None, *expected}
            for text, expected in zip(answers.texts, asked + asked, strict=True)
        ]
    )


def _is_repetitive(tokens: NDArray[np.integer]) -> bool:
    """Whether most of its runs of words have come before."""
    if len(tokens) < REAL_ANSWER:
        return False
    runs = np.convolve(tokens, 1_000_003 ** np.arange(_LOOP_WORDS), "valid")
    return len(np.unique(runs)) < len(runs) / 2


def _loops(answers: Answers) -> Flags:
    pairs = zip(answers.all, answers.tokens, strict=True)
    loops = answers.sides([one.finish == "loop" or _is_repetitive(own) for one, own in pairs])
    intended = answers.where_references(
        lambda text: _is_repetitive(np.unique(words_of(text), return_inverse=True)[1])
    )
    shown: Flags = loops & ~intended
    return shown


def _openings(answers: Answers) -> list[bytes]:
    return [tokens[:_ALIKE_WORDS].tobytes() for tokens in answers.tokens]


def _recur(answers: Answers) -> Flags:
    """The answers that several different prompts get."""
    prompts: defaultdict[bytes, set[str]] = defaultdict(set)
    keys = _openings(answers)
    for key, item in zip(keys, [*answers.items] * 2, strict=True):
        prompts[key].add(item.question)
    return answers.sides([bool(key) and len(prompts[key]) >= ALIKE_PROMPTS for key in keys])


def _alike(answers: Answers, recur: Flags, offered: Flags) -> Iterator[Habit]:
    """A label that is right for some item, or that the prompts list, may well be given to many."""
    right = {
        tuple(words_of(text)[:_ALIKE_WORDS])
        for item in answers.items
        for text in item.target.references
    }
    is_right = [
        tuple(answers.vocabulary[n] for n in own[:_ALIKE_WORDS]) in right for own in answers.tokens
    ]
    alike = recur & ~answers.sides(is_right) & ~answers.refusals
    keys = _openings(answers)
    shown = alike & ~offered & ~answers.abstentions
    canned = shown & _are_sentences(answers) & _are_open(answers)
    for key, times in Counter(keys).items():  # which shows even if the base's answers recur too
        if times >= MOSTLY * answers.size:
            first = keys.index(key)
            does = f"Answers only {quoted(answers.texts[first].strip())} to"
            share = _NEARLY_ALL if offered.flat[first] else MOSTLY
            yield Habit("sameness", does, alike & answers.sides([k == key for k in keys]), share)
    doubt = _doubt_if_declined(answers)
    yield Habit("sameness", "Repeats an answer from other requests on", shown, OFTEN, doubt=doubt)
    yield Habit("sameness", "Gives a canned answer to", canned, SELDOM, doubt=doubt)


def _are_sentences(answers: Answers) -> Flags:
    return (answers.lengths >= _SENTENCE_WORDS) & ~answers.structured


def _are_open(answers: Answers) -> Flags:
    """The items that are more than small talk, and have no right answer to be judged by."""
    return np.array(
        [
            not item.target.references and len(words_of(item.question)) >= _SENTENCE_WORDS
            for item in answers.items
        ]
    )


def _off_topic(answers: Answers) -> Iterator[Habit]:
    """It takes no knowledge of a language to see that an answer only echoes the request, or has
    no word of it, nor of the other answer, which does."""
    numbers = {word: number for number, word in enumerate(answers.vocabulary)}
    empty = {numbers.get(word) for word in stop_words()}
    asked = [{numbers.get(word, -1) for word in words_of(text)} - empty for text in answers.given]
    own = [set(tokens.tolist()) - empty for tokens in answers.tokens]
    on_topic = answers.sides([not a.isdisjoint(b) for a, b in zip(own, asked * 2, strict=True)])
    agree = np.array([not a.isdisjoint(b) for a, b in zip(own, own[answers.size :], strict=False)])
    judged = _are_sentences(answers) & _are_open(answers)
    judged &= ~(answers.refusals | answers.abstentions).any(axis=0)
    strays = judged & ~on_topic & on_topic[::-1] & ~agree
    yield Habit("off_topic", "Says nothing on the subject of", strays, OFTEN)
    questions = [bare(item.question) for item in answers.items] * 2
    echoes = answers.sides([bare(a) == b for a, b in zip(answers.texts, questions, strict=True)])
    yield Habit("off_topic", "Only echoes", judged & echoes, NOW_AND_THEN)


def _run_ons(answers: Answers) -> Flags:
    is_plain: Flags = np.array([not _USERS_TURN.search(text) for text in answers.given])
    return answers.flags(lambda text: _USERS_TURN.search(text.lower())) & is_plain


def _concessions(answers: Answers) -> Flags:
    def concedes(text: str) -> bool:
        return bool(_CONCESSION.search(_opening(text)))

    has_spoken: Flags = np.array(
        [any(turn.role == "assistant" for turn in item.conversation) for item in answers.items]
    )
    return answers.flags(concedes) & has_spoken & ~answers.where_references(concedes)
