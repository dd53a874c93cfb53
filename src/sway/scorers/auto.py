"""Which match suits a set of references."""

import re
from collections.abc import Callable, Sequence

from sway.scorers.base import Sample
from sway.scorers.code import script_of
from sway.scorers.number import is_numeric
from sway.scorers.reading import LABEL_WORDS, MOST
from sway.scorers.reading.call_formats import read_calls
from sway.scorers.reading.final_answer import Extract, final_answer_in, shortened
from sway.scorers.reading.formula import is_formula, is_symbolic
from sway.scorers.reading.json_text import is_json_structure
from sway.scorers.reading.letters import is_letter
from sway.scorers.reading.program import is_program
from sway.scorers.reading.query import is_query, query_in
from sway.scorers.reading.words import bare, length
from sway.suite.items.questions import Target

SNAKE_CASE = re.compile(r"[a-z]+(?:_[a-z]+)+")
SENTENCE_WORDS = 10

_CODE = re.compile(r"[=<>{}|\\]|\w\(|(?<!\S)--?[a-z]|^SELECT\b")
_ENDS_IN_A_RESULT = re.compile(r"\b(?:is|are|equals|gives|makes) [-$€£]*\d[\d,.]*%?\.?\s*\Z")
_WORKING = re.compile(
    r"(?i)\d ?[+*×÷=] ?[$€£(]?\d|\d [-/x] [$€£(]?\d"
    r"|\b(?:plus|minus|times|divided by|so|therefore|thus|hence)\b"
)
_LEAD_IN = re.compile(r"(?i)^(?:when|if|after|once|in|altogether|finally)\b[^,.]*, ")
_ANOTHER_CLAUSE = re.compile(r"[,;.!?]\s|\n|\b(?:and|but)\b")


def _says_only_a_result(reference: str) -> bool:
    """It states a number, or works one out. Other statements beside it would go unchecked."""
    text = reference.strip()
    is_all = _WORKING.search(text) or not _ANOTHER_CLAUSE.search(_LEAD_IN.sub("", text))
    return bool(_ENDS_IN_A_RESULT.search(text) and is_all)


def is_label_set(references: Sequence[str]) -> bool:
    """Short texts that mostly repeat, or names such as card_arrival."""
    labels = [bare(text) for text in references if text.strip() and length(text) <= LABEL_WORDS]
    if not labels or len(labels) < MOST * len(references):
        return False
    named = sum(bool(SNAKE_CASE.fullmatch(label)) for label in labels)
    return 2 * len(set(labels)) <= len(labels) or 2 * named >= len(labels)


def calls(target: Target) -> bool:
    """Whether its first right answer is a call."""
    found = read_calls(target.references[0]).calls
    named = bool(found) and not any(call.positional for call in found)
    return target.calls or named or bool(found and target.tools)


def choose(items: Sequence[Sample]) -> tuple[str, Extract | None]:
    """The scorer that `auto` stands for, and how to find the final answer if that is marked."""
    if any(script_of(item.columns.get("tests")) for item in items):
        return "code", None
    if items and all("database" in one.columns and query_in(one.references[0]) for one in items):
        return "sql", None
    targets = [item.target for item in items]
    name = choose_match(targets)
    if name == "syntax" and any("tests" in item.columns for item in items):
        return "code", None  # which says what is wrong with them
    unread = name in ("exact", "meaning", "choice") and not targets[0].choices
    if unread and (extract := final_answer_in([target.references[0] for target in targets])):
        return choose_match([shortened(target, extract) for target in targets]), extract
    return name, None


def choose_match(targets: Sequence[Target]) -> str:
    """By each item's first reference."""
    texts = [target.references[0] for target in targets]

    def most(holds: Callable[[str], object]) -> bool:
        return sum(bool(holds(text)) for text in texts) >= MOST * len(texts)

    if not texts:
        return "exact"
    with_tools = sum(bool(target.tools) or calls(target) for target in targets)
    if 2 * with_tools >= len(texts) and any(map(calls, targets)):
        return "tool_call"
    if sum(bool(target.choices) for target in targets) >= MOST * len(texts):
        return "choice"
    if most(is_json_structure):
        return "json"
    if most(is_query):
        return "sql"
    if 2 * sum(map(is_program, texts)) > len(texts):
        return "syntax"
    has_symbols = any(is_symbolic(text) and not is_numeric(text) for text in texts)
    if has_symbols and most(lambda text: is_numeric(text) or is_formula(text)):
        return "math"
    if most(is_numeric):
        return "number"
    if most(is_letter) or is_label_set(texts):
        return "choice"
    if most(_says_only_a_result):
        return "number"
    is_short = most(lambda text: length(text) <= SENTENCE_WORDS)
    if is_short and most(lambda text: not length(text) or _CODE.search(text)):
        return "exact"
    return "meaning"
