"""How a held-out item differs from a training row, if it is only by light edits."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from rapidfuzz.distance import OSA, Indel

from sway.audit.rows import Texts
from sway.audit.words import words_of

Kind = Literal["copy", "typo", "order", "filler", "template", "words"]
KINDS: dict[Kind, str] = {
    "copy": "the same but for case, spacing or punctuation",
    "typo": "the same but for a typo",
    "order": "the same but for the order of its words",
    "filler": "the same but for a greeting or a filler word",
    "template": "the same but for words that all the rows, or all the items, have",
    "words": "nearer to it than training rows are to each other",
}
"""From the surest to the least sure."""

_FILLERS = re.compile(
    r"(?:(?:(?:hi|hello|hey)(?: there)?|good (?:morning|afternoon|evening)|greetings|please|pls|plz"
    r"|kindly|thanks(?: a lot| in advance)?|thank you|cheers|sorry|excuse me|quick question|um+|uh+"
    r"|erm?|hm+|oh|ok|okay|so|well|just|really|actually|basically|honestly|anyway|btw|you know) )+"
)
"""Other words, and other languages' fillers, count as changed words, which the null then judges."""
_FIGURES = re.compile(r"\d+|[+*/=<>^%&|()\[\]{}×÷−]|-(?=\s*[\d(])|(?<=\d)[.!]+(?=\d)")
_NOT_A_DIGIT = re.compile(r"\D+")

_MOST_CHANGED = 3
"""Any more words could be another question about the same passage."""
_LONG_ANSWER, _SHARE_CHANGED = 8, 0.15
"""Unless the answer is the same too, and has so many words that this is no chance."""
_LONG_PROMPT = 12
"""So many words in a row are not asked twice by chance, whatever is put round them."""
_SAME_ANSWER = 0.9
_NEAR_EACH_OTHER = 8
"""Words that trade places within so many are a slip, and no other sentence."""


@dataclass(frozen=True)
class Text:
    """A row or an item, with what comparing it needs."""

    said: Texts

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.said.prompt) or self.said.prompt.split()

    @cached_property
    def letters(self) -> str:
        return "".join(self.words)

    @cached_property
    def figures(self) -> list[str]:
        """Numbers and operators, on which a sum or a line of code turns."""
        return _FIGURES.findall(self.said.prompt)

    @cached_property
    def answer(self) -> list[str]:
        return words_of(self.said.answer) or self.said.answer.split()


class Change(NamedTuple):
    kind: Kind
    at: int
    """Where it starts among the item's words."""
    ours: Sequence[str]
    theirs: Sequence[str]

    @property
    def size(self) -> int:
        return max(len(self.ours), len(self.theirs))


def same_answer(item: Text, row: Text) -> bool | None:
    """None if either has none."""
    if not (item.answer and row.answer):
        return None
    short, long = sorted((item.answer, row.answer), key=len)
    if len(short) < _LONG_ANSWER <= len(long) - len(short) and long[-len(short) :] == short:
        return True  # a result, and a worked answer that ends in it
    alike = Indel.normalized_similarity(item.answer, row.answer) >= _SAME_ANSWER
    return alike and _digits(item.said.answer) == _digits(row.said.answer)


def light_edits(item: Text, row: Text, is_template: Callable[[str], bool]) -> list[Change] | None:
    """None if it asks something else: with other numbers, say, or another word and answer."""
    changes = [] if item.letters == row.letters else _changes(item.words, row.words, is_template)
    changed = sum(change.size for change in changes if change.kind == "words")
    kept = len(item.words) - sum(len(c.ours) for c in changes if c.kind not in ("typo", "order"))
    is_wrapped = _is_wrapped(item, changes, kept)
    is_heavy = changed >= kept or changed > max(_MOST_CHANGED, _SHARE_CHANGED * kept)
    if changes and is_heavy and not is_wrapped:
        return None
    same = same_answer(item, row)
    if changed > _MOST_CHANGED and not (same and (is_wrapped or len(item.answer) >= _LONG_ANSWER)):
        return None
    if same is False and any(change.kind in ("words", "order") for change in changes):
        return None
    alike = _has_same_figures(item, row, changes, same) and _has_same_context(item, row, same)
    return changes if alike else None


def _is_wrapped(item: Text, changes: list[Change], kept: int) -> bool:
    """Whether they differ by an instruction at the start or the end. If each has words of its own
    there, those may be two questions on one passage, which only a long answer rules out."""
    added = [change for change in changes if change.kind == "words"]
    at_the_ends = all(c.at == 0 or c.at + len(c.ours) == len(item.words) for c in added)
    on_one_side = not any(c.ours for c in added) or not any(c.theirs for c in added)
    is_one_question = on_one_side or len(item.answer) >= _LONG_ANSWER
    return bool(added) and at_the_ends and is_one_question and kept >= _LONG_PROMPT


def _has_same_figures(item: Text, row: Text, changes: list[Change], same: bool | None) -> bool:
    """With the same answer, some may have gone with the punctuation. A template adds its own."""
    kinds = {change.kind for change in changes}
    reworded = (change for change in changes if change.kind not in ("template", "order"))
    if any(_digits("".join(c.ours)) != _digits("".join(c.theirs)) for c in reworded):
        return False
    if item.figures == row.figures:
        return True
    ours, theirs = (Counter("".join(text.figures)) for text in (item, row))
    return bool(same or "template" in kinds) and (ours <= theirs or theirs <= ours)


def _has_same_context(item: Text, row: Text, same: bool | None) -> bool:
    """Two system prompts may hold two passages, about which one short question is asked."""
    ours, theirs = item.said.context, row.said.context
    if not (ours and theirs) or ours == theirs:
        return True
    if same is False:
        return False
    alike = Indel.normalized_similarity(words_of(ours), words_of(theirs)) >= _SAME_ANSWER
    return alike or bool(same and len(item.words + item.answer) >= _LONG_ANSWER)


def _digits(text: str) -> str:
    return _NOT_A_DIGIT.sub("", text)


def _changes(
    ours: list[str], theirs: list[str], is_template: Callable[[str], bool]
) -> list[Change]:
    spans: list[tuple[int, int, int, int]] = []
    for tag, start, end, their_start, their_end in Indel.opcodes(ours, theirs).as_list():
        if tag != "equal":
            if spans and spans[-1][1] == start:  # words taken out, and others put in their place
                start, _, their_start, _ = spans.pop()
            spans.append((start, end, their_start, their_end))
    first, last = spans[0][0], spans[-1][1]
    if len(ours) == len(theirs) and _are_swapped(ours[first:last], theirs[first : spans[-1][3]]):
        return [Change("order", first, ours[first:last], theirs[first:last])]
    pairs = ((start, ours[start:end], theirs[since:until]) for start, end, since, until in spans)
    return [
        Change(_kind(one, other, is_template), at, one, other)
        for at, one, other in pairs
        if "".join(one) != "".join(other)
    ]


def _are_swapped(ours: list[str], theirs: list[str]) -> bool:
    """Two runs of words side by side. Two values that trade places in a record are not."""
    cuts = range(1, len(ours)) if len(ours) <= _NEAR_EACH_OTHER else ()
    return any(ours[cut:] + ours[:cut] == theirs for cut in cuts)


def _kind(ours: list[str], theirs: list[str], is_template: Callable[[str], bool]) -> Kind:
    if all(not words or _FILLERS.fullmatch(" ".join(words) + " ") for words in (ours, theirs)):
        return "filler"
    if not (ours and theirs):
        return "template" if all(map(is_template, ours + theirs)) else "words"
    one, other = "".join(ours), "".join(theirs)
    is_typo = OSA.distance(one, other, score_cutoff=1) == 1 and max(len(one), len(other)) > 1
    return "typo" if is_typo else "words"
