"""Which part of each prompt a user wrote, which is the task's template, and which is boilerplate.

A prompt is read in pieces: lines, sentences, and labels that end in a colon. Pieces that recur in
many items were not written afresh. They are the template, unless only some items begin or end with
them and they read as a signature, a greeting or a disclaimer.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sway.probes.robustness.options import options_in
from sway.scorers.reading.words import length
from sway.suite.items.questions import Question

End = Literal["start", "end"]

_NEARLY_ALL = 0.9
_FEWEST_TIMES, _LEAST_SHARE = 4, 0.01
"""A piece recurs if it is in so many different prompts, and in that share of them."""
_MOST_OF_THEM = 0.8
"""Boilerplate goes on into the next piece, if this share of the prompts that have it do."""
_LONGEST_BANNER, _LONGEST_FOOTER = 6, 40
"""In words. A longer text with no sign of being boilerplate may be a passage to ask about."""
_FEWEST_WORDS = 2
"""What must be left of a message without its boilerplate."""

WORD = re.compile(r"\w+")
_PIECE = re.compile(r"\S.*?(?:[.!?:](?=\s)|[。！？：]|(?=[^\S\n]*$))", re.MULTILINE)  # noqa: RUF001
_LABEL = re.compile(r"[:：]\W*$|^</?[\w|]+>$|^#+ |^(?:```|\"\"\")")  # noqa: RUF001
INSTRUCTION = re.compile(
    r"(?i)(?:^|[.!,:] )\W*(?:please |now |then |only |just |always |do not |don't |let's )*"
    r"(?:answer|be|categori[sz]e|choose|classify|convert|decide|describe|determine|explain|extract|"
    r"generate|give|identify|keep|label|list|make|name|output|pick|provide|rate|read|reply|respond|"
    r"return|select|show|solve|summari[sz]e|tag|tell|think|translate|use|write)\b"
)
_BOILERPLATE = re.compile(
    r"(?i)\b(?:sent (?:from|via|with|using)|regards|sincerely|best wishes|cheers|thanks|thank you|"
    r"confidential|disclaimer|unsubscribe|intended recipient|this e-?mail|all rights reserved)\b"
    r"|^\W*(?:hi|hello|hey|dear|external)\b|^-- ?$"
)
_OF_THE_REQUEST = re.compile(r"(?i)[?？]|\b(?:i|me|my|we)\b|[:：]\s")  # noqa: RUF001
"""A question, a statement about the writer, or a field with its value."""


@dataclass(frozen=True)
class Message:
    """An item's last turn. Joined, its three parts are that turn as it was written."""

    head: str
    body: str
    """What the user wrote."""
    tail: str
    fixed: tuple[str, ...] = ()
    """The pieces of the body that recur, and its words that nearly every prompt has."""

    @property
    def has_fields(self) -> bool:
        """Text that was added at either end would then become part of one field."""
        return any(map(_LABEL.search, self.fixed))

    def saying(self, body: str) -> str:
        return self.head + body + self.tail


@dataclass(frozen=True)
class Boilerplate:
    end: End
    text: str
    gap: str
    """The white space that most often sets it off."""

    def is_in(self, body: str) -> bool:
        return self.text in body

    def added(self, body: str) -> str:
        return self.text + self.gap + body if self.end == "start" else body + self.gap + self.text

    def removed(self, body: str) -> str | None:
        rest = body.removeprefix(self.text) if self.end == "start" else body.removesuffix(self.text)
        return rest.strip() if rest != body and length(rest) >= _FEWEST_WORDS else None


def last_turn(item: Question) -> str:
    """Empty unless it is the user's."""
    last = item.conversation[-1]
    return last.content if last.role == "user" else ""


def messages_of(items: Sequence[Question]) -> list[Message]:
    texts = list(map(last_turn, items))
    distinct = set(filter(None, texts))
    counts = Counter(piece for text in distinct for piece in set(_PIECE.findall(text)))
    in_all = {piece for piece, n in counts.items() if n >= max(2, _NEARLY_ALL * len(distinct))}
    recurring = in_all | {piece for piece, n in counts.items() if n >= _often(len(distinct))}
    template = in_all | {piece for piece in recurring if _instructs(piece)}
    counts = Counter(word for text in distinct for word in set(WORD.findall(text)))
    words = {word for word, n in counts.items() if n >= max(2, _NEARLY_ALL * len(distinct))}
    messages = [_framed(text, template, recurring | words) for text in texts]
    in_quotes = [bool(re.fullmatch(r'(?s)["“].+["”]', one.body)) for one in messages]
    if sum(in_quotes) < _NEARLY_ALL * len(messages):
        return messages
    return [
        replace(one, head=one.head + one.body[0], body=one.body[1:-1], tail=one.body[-1] + one.tail)
        if own
        else one
        for one, own in zip(messages, in_quotes, strict=True)
    ]


def _often(prompts: int) -> float:
    return max(_FEWEST_TIMES, _LEAST_SHARE * prompts)


def _instructs(piece: str) -> bool:
    return bool(_LABEL.search(piece) or INSTRUCTION.search(piece)) and not _BOILERPLATE.search(
        piece
    )


def _framed(text: str, template: set[str], recurring: set[str]) -> Message:
    """The options of a multiple-choice question, and all after them, are in the tail."""
    options = options_in(text)
    pieces = list(_PIECE.finditer(text, 0, options[0].marker if options else len(text)))
    own = [at for at, piece in enumerate(pieces) if piece[0] not in template]
    if not own:
        return Message(text, "", "")
    inside = pieces[own[0] : own[-1] + 1]
    start, end = inside[0].start(), inside[-1].end()
    parts = {*(piece[0] for piece in inside), *WORD.findall(text, start, end)}
    fixed = tuple(sorted(parts & recurring))
    return Message(text[:start], text[start:end], text[end:], fixed)


def boilerplate_of(messages: Sequence[Message]) -> list[Boilerplate]:
    """Texts with which some of the messages begin or end, the commonest first."""
    bodies = sorted({message.body for message in messages} - {""})
    found = [*_at_one_end(bodies, "end"), *_at_one_end(bodies, "start")]
    return [text for text, _ in sorted(found, key=lambda one: -one[1])]


def _at_one_end(bodies: Sequence[str], end: End) -> list[tuple[Boilerplate, int]]:
    by_outermost: dict[str, list[list[Boilerplate]]] = {}
    for body in bodies:
        if ends := _ends(body, end):
            by_outermost.setdefault(ends[0].text, []).append(ends)
    groups = [own for own in by_outermost.values() if len(own) >= _often(len(bodies))]
    # Where nearly every prompt has one of several, those are the templates of several tasks.
    are_templates = sum(map(len, groups)) >= _NEARLY_ALL * len(bodies)
    found = []
    for group in groups:
        counts = Counter(one.text for ends in group for one in ends)
        text = max((one for one in counts if counts[one] >= _MOST_OF_THEM * len(group)), key=len)
        forms = Counter(one for ends in group for one in ends if one.text == text)
        usual = forms.most_common(1)[0][0]
        if _BOILERPLATE.search(text) or (not are_templates and _stands_apart(usual)):
            found.append((usual, counts[text]))
    return found


def _ends(body: str, end: End) -> list[Boilerplate]:
    """Ever more of its pieces, from that end, but never all."""
    pieces = list(_PIECE.finditer(body))
    cuts = [(one.end(), after.start()) for one, after in zip(pieces, pieces[1:], strict=False)]  # noqa: RUF007
    if end == "start":
        return [Boilerplate(end, body[:left], body[left:right]) for left, right in cuts]
    return [Boilerplate(end, body[right:], body[left:right]) for left, right in reversed(cuts)]


def _stands_apart(found: Boilerplate) -> bool:
    """On lines of its own, short, and no part of the request."""
    longest = _LONGEST_BANNER if found.end == "start" else _LONGEST_FOOTER
    is_short = length(found.text) <= longest
    return "\n" in found.gap and is_short and not _OF_THE_REQUEST.search(found.text)
