"""References that reason first, and then mark their answer. Only that answer is compared.

Compared as wholes, a wrong answer after the usual reasoning would score nearly in full.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sway.scorers.reading import LABEL_WORDS, MOST
from sway.scorers.reading.json_text import is_json_structure
from sway.scorers.reading.letters import is_letter
from sway.scorers.reading.words import length
from sway.suite.items.questions import Target

Extract = Callable[[str], str]

_TAGGED = re.compile(r"(?is)<(answer|final_answer|solution|label)>((?:(?!<\1>).)*?)</\1>")
_FENCED = re.compile(r"(?is)```(?:json)?\s*([\[{](?:(?!```).)*)```")
_COLON = r"\** ?[:\uff1a]\** *"
_LAST_FIELD = re.compile(
    rf"(?:[\n。]|[.!?] )[*# ]*((?![a-z])[^\W\d_][^\n\d:.,*\uff1a]{{0,19}}?[^\s\d:.,*\uff1a])"
    rf"{_COLON}([^\n:\uff1a]+)\Z"
)


def _last(pattern: re.Pattern[str]) -> Extract:
    def extract(text: str) -> str:
        found = list(pattern.finditer(text))
        return found[-1].groups()[-1].strip() if found else text

    return extract


def final_answer_in(references: Sequence[str]) -> Extract | None:
    """How to find it, if most references mark one. A text with no mark is given whole."""
    enough = max(1, MOST * len(references))
    if sum(map(is_letter, references)) >= enough:
        return None  # a letter is found under any marker, and not only the references' own
    if sum(bool(_TAGGED.search(text)) for text in references) >= enough:
        return _last(_TAGGED)
    fenced = _last(_FENCED)
    if sum(fenced(t) != t and is_json_structure(fenced(t)) for t in references) >= enough:
        return fenced
    fields = (_LAST_FIELD.search(text.strip()) for text in references)
    names = Counter(found[1] for found in fields if found and length(found[2]) <= LABEL_WORDS)
    for name, count in names.most_common(1):
        if count >= enough:
            return _last(re.compile(rf"(?i)(?<![a-z]){re.escape(name)}{_COLON}([^\n]+)"))
    return None


def shortened(target: Target, extract: Extract) -> Target:
    return replace(target, references=tuple(map(extract, target.references)))
