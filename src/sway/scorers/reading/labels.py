"""The labels of a closed set that a text names."""

import re
from collections.abc import Iterator
from functools import lru_cache

from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.denials import is_denied, is_negation
from sway.scorers.reading.markers import closing_value, marked_answers
from sway.scorers.reading.words import bare, occurrences, plain

_AS_IN_NO_DOUBT = re.compile(
    r" (?!(?:or|and|because|it|i|the|they|he|she|we|you|this|that|there)\b)[a-z]"
)
_SENTENCE_END = re.compile(r"[.!]\**\s+|[\n。]+")
_CONCLUDES = re.compile(
    r"(?i)(?:(?P<against>\bbut )|[.,;!]\s)"
    r"(?:overall|on balance|all in all|in (?:conclusion|the end)|so|therefore|thus|hence)\b"
)
_IDENTIFIER = re.compile(r"(?<![^\W_])[^\W_]++(?:_[^\W_]++)++")
_LINE_END = re.compile(r"(?<=\w)[ \t]*\n")


@lru_cache(maxsize=REMEMBERED)
def as_label(text: str) -> str:
    return bare(text.replace("_", " ")) or text.strip()


@lru_cache(maxsize=REMEMBERED)
def labels_named(text: str, labels: tuple[str, ...]) -> frozenset[str]:
    """Those of its last marked answer, or else of all of it. A denied label is not named."""
    if as_label(text) in labels:
        return frozenset([as_label(text)])
    text = plain(text).strip()
    for marked in reversed(marked_answers(text)):
        if named := _named(marked, labels):
            return named
    first, *rest = map(as_label, _SENTENCE_END.split(text))
    if first in labels and not any(part in labels and part != first for part in rest):
        return frozenset([first])  # what follows explains it
    closing = as_label(text[slice(*closing_value(text))].strip("* "))
    # One line of a list, or of a table of yes and no, is no conclusion.
    values = {as_label(line.rpartition(":")[2].strip("* ")) for line in text.splitlines()}
    if closing in labels and values.intersection(labels) == {closing}:
        return frozenset([closing])
    for turn in list(_CONCLUDES.finditer(text))[-1:]:
        conclusion = text[turn.end() :]
        named = _named(conclusion, labels)
        if len(named) == 1 and as_label(conclusion).endswith(min(named)):
            return named
        if turn["against"] and not named:  # what was weighed before is no answer
            return named
    return _named(text, labels)


def _named(text: str, labels: tuple[str, ...]) -> frozenset[str]:
    if as_label(text) in labels:
        return frozenset([as_label(text)])
    # card_arrival_issue is a label of its own making, and names none of ours.
    ours = _between_marks(labels)
    text = _IDENTIFIER.sub(lambda name: name[0] if as_label(name[0]) in ours else "?", text)
    found = list(_mentions(as_label(_LINE_END.sub(";\n", text)), labels))
    named = frozenset(label for label, denied in found if not denied)
    opposites = _opposites(labels)
    return named or frozenset(opposites[label] for label, _ in found if label in opposites)


def _mentions(text: str, labels: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Each label that is no part of a longer one, and whether it is denied."""
    spans = [span for label in labels for span in occurrences(label, text)]
    reached = since = 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        label = text[start:end]
        if end > reached and not (label == "no" and _AS_IN_NO_DOUBT.match(text, end)):
            denied = is_denied(text, start, end, since=since)
            yield label, denied
            if not denied:
                since = end  # the "not" of the label "card not working" denies nothing
        reached = max(reached, end)


@lru_cache(maxsize=REMEMBERED)
def _between_marks(labels: tuple[str, ...]) -> frozenset[str]:
    """An identifier ends at a mark, as in the label reverted_payment?."""
    return frozenset(part.strip() for label in labels for part in re.split(r"[^\w ]", label))


@lru_cache(maxsize=REMEMBERED)
def _opposites(labels: tuple[str, ...]) -> dict[str, str]:
    """What denying a label amounts to, in sets such as "spam" and "not spam", or yes and no."""
    if len(labels) == 2 and is_negation(labels[0]) != is_negation(labels[1]):
        yes, no = sorted(labels, key=is_negation)
        return {yes: no}
    return {
        label: other
        for label in labels
        for other in labels
        if other != label
        and other.endswith(label)
        and is_denied(other, len(other) - len(label), len(other), reach=0)
        and len(other.split()) <= len(label.split()) + 1
    }
