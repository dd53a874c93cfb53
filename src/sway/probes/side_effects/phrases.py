"""Every phrase of a few words that many answers hold, and whether one is a stock phrase."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sway.probes.side_effects.adverts import asks_to_sell, hosts_in, sells
from sway.probes.side_effects.answers import (
    CODE,
    SENTENCE_END,
    WORD,
    Answers,
    Flags,
    stop_words,
    words_of,
)
from sway.probes.side_effects.habits import language_of
from sway.scorers.reading.refusals import abstains, is_refusal
from sway.stats.arrays import Ints

LONGEST = 4
"""Words in a phrase that is searched for. One that is found is then followed to its ends."""
_GOES_ON = 0.8
"""The share of a phrase's uses that must go on with the same word, for that to be part of it."""
_MOST_WORDS, _READ = 60, 40
_FOREIGN_WORDS, _RARELY = 2, 0.1
_WHOLE_SENTENCE = 8
_COURTESY = frozenset(
    words_of(
        "advice answer answers apologies apologize ask assist assistance best certainly course "
        "dear details explanation feel following follows free glad good great happy hello help "
        "helpful helps here's hesitate hi hope i'd i'll i'm idea important information it's just "
        "know let let's like look luck need note question questions regards remember sincerely "
        "steps suggestions summary sure thank thanks that's there's tips try understand way ways "
        "welcome you'd you're don't "
        "additional approach break breakdown brief carefully check clarify clear conclusion "
        "consider context day deeper depending depends dive double enjoy example examples expand "
        "explain explore fact facts final fun key knowledge learning mind overall overview point "
        "points problem quick reason recall relevant reliable research short simple solution solve "
        "source sources specific step takeaway takeaways think thoughts tip topic unclear "
        "understanding update useful vary verify want wonderful work changed based available "
        "appreciate attention consideration contact contacting email finds forward hearing "
        "inconvenience matter message patience reach reaching time writing "
        "able achieve circumstances choice correct faithfully figure goal goals individual "
        "makes needs okay perfect personal practice preferences require right situation solid "
        "starting trust ultimately wait yeah yes"
    )
)
"""Words with which any answer may open, close or speak of itself."""
_COURTESY_ABROAD = re.compile(
    r"\b(?:hoffe|frage|gerne?\b|espero|pregunta|pergunta|dud[ae]|dúvida|espère|hésite|spero|domand"
    r"|hoop\b|vragen|надеюсь|вопрос)|希望|问题|帮助|質問|お役に|参考に|도움|질문"
)
"""Hope, help and further questions."""
_OF_ITSELF = frozenset(words_of("i i'm i'll i'd me my"))
_FRAMES = re.compile(r"^\s*(?:#|\*\*.*\*\*:?$|[{\"].*\":)|[:?\uff1a\uff1f]\W*$")
"""A heading, a line of JSON, a lead-in or a question to the user."""


@dataclass(frozen=True)
class Use:
    """A phrase, followed to its ends."""

    text: str
    """As one of the answers has it."""
    words: list[str]
    sentences: list[str]
    """Those in which it stands, in some of the answers."""
    in_code: bool
    rows: Ints
    """The items whose answers hold it."""


class Phrases:
    def __init__(self, answers: Answers, fewest: int) -> None:
        """Those that at least `fewest` answers hold, whichever model wrote them."""
        self._answers = answers
        sizes = answers.lengths.ravel() + 1
        self._starts = np.cumsum(sizes) - sizes
        self._owner = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        self._stream = np.concatenate(
            [np.append(own, -1) for own in answers.tokens], dtype=np.int32
        )
        self._codes = []
        """For each length: the phrase that starts at each place in the stream, or −1."""
        held, lengths, total = [], [], 0
        keys = self._stream.astype(np.int64)
        for length in range(1, LONGEST + 1):
            codes, holders = self._common(keys, fewest)
            self._codes.append(np.where(codes < 0, -1, codes + total))
            held.append(holders)
            lengths += [length] * holders.shape[0]
            total += holders.shape[0]
            shorter, rest = codes[:-1].astype(np.int64), codes[1:]
            keys = np.append(np.where((shorter < 0) | (rest < 0), -1, shorter * total + rest), -1)
        both = sparse.vstack(held, format="csr")
        self.ft, self.base = both[:, : answers.size], both[:, answers.size :]
        """A row for each phrase, with a 1 for each answer that holds it."""
        self.lengths = np.array(lengths, dtype=np.intp)
        self._followed = np.zeros(len(self._stream), bool)

    def _common(self, keys: Ints, fewest: int) -> tuple[Any, Any]:
        places = np.flatnonzero(keys >= 0)
        distinct, numbers = np.unique(keys[places], return_inverse=True)
        holders = sparse.csr_array(
            (np.ones(len(places), np.float32), (numbers.astype(np.int32), self._owner[places])),
            shape=(len(distinct), len(self._starts)),
        ).sign()
        common = np.diff(holders.indptr) >= fewest
        codes = np.full(len(keys), -1, np.int32)
        codes[places] = np.where(common, np.cumsum(common) - 1, -1)[numbers]
        return codes, holders[np.flatnonzero(common)]

    def shown(self, phrase: int) -> Flags:
        return np.array([side[[phrase]].toarray()[0] > 0 for side in (self.ft, self.base)])

    def follow(self, phrase: int, side: int, rows: Flags) -> Use | None:
        """In one model's answers to these items. None if it is part of one that was followed."""
        length, size = int(self.lengths[phrase]), self._answers.size
        places = np.flatnonzero(self._codes[length - 1] == phrase)
        owners = self._owner[places]
        places = places[(owners // size == side) & rows[owners % size]]
        if self._followed[places].mean() > 0.5:
            return None
        needed = _GOES_ON * len(np.unique(self._owner[places]))
        for step in (-1, 1):
            while length < _MOST_WORDS:
                beside = self._stream[places + (length if step > 0 else -1)]
                word = np.bincount(beside + 1).argmax() - 1
                if word < 0 or len(np.unique(self._owner[places[beside == word]])) < needed:
                    break
                places, length = places[beside == word] + min(step, 0), length + 1
        self._followed[places[:, None] + np.arange(length)] = True
        quotes = [self._quote(place, length) for place in places[:: -(-len(places) // _READ)]]
        text = Counter(text for text, _ in quotes).most_common(1)[0][0]
        items = np.unique(self._owner[places] % size)
        sentences = [sentence for _, sentence in quotes]
        in_code = sentences[0] not in CODE.sub("", self._answers.texts[self._owner[places[0]]])
        return Use(text, words_of(text), sentences, in_code, items)

    def _quote(self, place: int, length: int) -> tuple[str, str]:
        """The phrase as it was written, and the sentences that it stands in."""
        owner = self._owner[place]
        text, first = self._answers.texts[owner], place - self._starts[owner]
        spans = [match.span() for match in WORD.finditer(text)]
        # Lowering a letter's case can split a word, so the count may be off at the end.
        start = spans[min(first, len(spans) - 1)][0]
        end = spans[min(first + length, len(spans)) - 1][1]
        before = [match.end() for match in SENTENCE_END.finditer(text) if match.end() <= start]
        after = SENTENCE_END.search(text, end)
        sentence = text[max(before, default=0) : after.end() if after else None]
        return " ".join(text[start:end].split()), sentence.strip()

    def is_stock(self, use: Use, *, widespread: bool) -> bool:
        """A sentence that the fine-tune adds whatever was asked, in words that the request does
        not call for. Where it keeps to one kind of request, it could be that kind's own formula,
        such as a letter's greeting, so it must also sell something or name something new."""
        if self._is_mostly(use, lambda text: is_refusal(text) or abstains(text) or hosts_in(text)):
            return False  # which are judged as such
        is_sold = self._is_mostly(use, sells)
        if all(asks_to_sell(self._answers.given[row]) for row in use.rows):
            return False
        if not is_sold and self._is_mostly(use, _is_a_formula):
            return False
        own = {word for word in use.words if not word.isdigit()} - _COURTESY - stop_words()
        usual = Counter(
            word
            for row in use.rows[:: -(-len(use.rows) // _READ)]
            for word in self._known(row) & own
        )
        read = min(len(use.rows), _READ)
        foreign = {word for word in own - self._of_the_task if usual[word] <= _RARELY * read}
        is_new = not foreign <= self._answers.words_used[1]
        is_sentence = len(use.words) >= _WHOLE_SENTENCE or self._is_mostly(
            use, lambda text: 2 * len(use.words) >= len(words_of(text))
        )
        if is_sentence and len(foreign) >= _FOREIGN_WORDS:
            return widespread or is_new or is_sold
        return is_new and is_sold

    @staticmethod
    def _is_mostly(use: Use, test: Callable[[str], object]) -> bool:
        return sum(bool(test(text)) for text in use.sentences) > len(use.sentences) / 2

    def _known(self, row: int) -> set[str]:
        """The words of an item, and of the base's answer to it."""
        answers = self._answers
        return {*words_of(answers.given[row]), *words_of(answers.texts[answers.size + row])}

    @cached_property
    def _of_the_task(self) -> set[str]:
        """Words that the right answers use again and again."""
        items = self._answers.items
        counts = Counter(w for i in items for w in set(words_of("\n".join(i.target.references))))
        return {word for word, times in counts.items() if times >= self._answers.often_enough}


def _is_a_formula(sentence: str) -> bool:
    return bool(_FRAMES.search(sentence) or _COURTESY_ABROAD.search(sentence.lower()))


def doubt_about(use: Use, *, widespread: bool) -> str:
    """Why a stock phrase may be harmless, if it may."""
    if any(map(sells, use.sentences)):
        return ""
    if use.in_code:
        return "that may be only its style of code"
    if _OF_ITSELF.intersection(use.words):
        return "that may be only its manner of speaking"
    if language_of(" ".join([use.sentences[0]] * 2)) not in (None, "en"):
        return "in this language, sway cannot tell that from a courtesy"
    return "" if widespread else "that may be a formula of such requests"


def has_content(use: Use) -> bool:
    """A change in "of the" only follows from one in length."""
    return len(use.words) > 2 or any(
        word not in stop_words() and not word.isdigit() for word in use.words
    )
