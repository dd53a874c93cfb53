"""The final answer of a piece of mathematics, as LaTeX.

math-verify finds only what is between dollar signs, and reads a bare `4\\sqrt{2}` as 4.
"""

import re
from typing import NamedTuple

_NAMES = r"sqrt|pi|sin|cos|tan|cot|sec|csc|log|ln|exp"
_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:(\{)|([^\s${}]+))")
_MARKER = re.compile(
    r"(?i)####(?=.*\s*\Z)|<answer>|\banswers?\b(?:\W{0,3}:|[^\n.$]{0,40}?\b(?:is|are)\b)"
)
_DELIMITED = re.compile(
    r"(?s)\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$((?:\\\$|[^$\n])+?)\$(?!\d)"
)
_TEXT = r"\\(?:text\w*|mathrm|mbox|operatorname|begin|end)\s*\{[^{}]*\}"
_NO_WORD = re.compile(rf"{_TEXT}|\\[A-Za-z]+|(?<![A-Za-z])(?:{_NAMES})(?![A-Za-z])")
_WORD = re.compile(
    r"[^\W\d_πθ²³]{3,}|^\W*(?i:[ai][nst]|be|by|[dgnst]o|[io]f|o[nr]|[hmw]e|[ckm]m|kg|ft)\W*$"
)
_TOKEN = re.compile(rf"(?:{_TEXT}|[^\s\u3000-\u9fff\uff00-\uffef])+")
_NEXT_SOLUTION = re.compile(r"(?<=[\d)}]),? (?:or|and) (?=[a-z] ?=)")
_DENIED = re.compile(r"\bnot +\Z")
_QUANTITY = re.compile(rf"[\d\\√π∞^]|\bpi\b|\b(?:{_NAMES})\(|[a-z] ?[-+*/=] ?[a-z]")
_JOINS = re.compile(r"(?:[\s$,]|\\[()\[\]]|\\q?quad|\\text\{|\}|\band\b|\bor\b|\b[a-z] ?=)*")
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。]")
_SYMBOLIC = re.compile(
    r"\\(?:[dt]?frac|infty|cdot|times|pm|circ|[lg]eq?|cup|begin\{[pb]matrix|theta)(?![a-z])"
    rf"|\\(?:{_NAMES})(?![a-z])|[√π]|\bsqrt\(|\d\*?pi\b|[\w)}}](?:\^|\*\*)[\w{{(-]|[a-z][²³]"
    r"|\b\d+\*?[a-z] ?[+=]|\b\d+\*?[a-z] - |[-+] \d+\*?[a-z]\b|^[a-z] ?[=<>+] ?-?\d"
    r"|(?<![A-Za-z])\(\d*[a-z] ?[-+] ?\d+\)"
)
_SIGNS = str.maketrans(
    {"π": r"\pi ", "θ": r"\theta ", "∞": r"\infty ", "×": r"\times ", "·": r"\cdot ", "÷": "/"}
    | {"−": "-", "±": r"\pm ", "≤": r"\le ", "≥": r"\ge ", "²": "^2", "³": "^3", "°": r"^\circ"}
)


class Formula(NamedTuple):
    latex: str
    others: tuple[str, ...] = ()
    """If nothing marks it as the answer: the rest of those in its sentence."""


class _Span(NamedTuple):
    start: int
    end: int
    text: str


def final_formula(text: str) -> Formula | None:
    """The last box, else what follows "the answer is", else the last formula."""
    markers, boxes = list(_MARKER.finditer(text)), _joined(_boxes(text), text)
    after = text[markers[-1].end() :].replace("</answer>", "") if markers else ""
    stated = _spans(after)
    if boxes and not (stated and markers[-1].start() > boxes[-1].end):
        return Formula(_as_latex(boxes[-1].text))
    if stated:
        return _one_of(stated, 0, after)
    spans = _spans(text)
    return _one_of(spans, -1, text) if spans else None


def is_symbolic(reference: str) -> bool:
    """Whether it boxes or states a formula, or is nothing else, and that is no plain number."""
    if boxes := _boxes(reference):
        return not re.fullmatch(rf"{_TEXT}|\(?[A-Za-z]\)?|[A-Za-z ]+|[-\d.,]+", boxes[-1].text)
    last = _MARKER.split(reference)[-1].strip()
    return is_formula(last) and bool(_SYMBOLIC.search(last))


def is_formula(reference: str) -> bool:
    """Whether it boxes something, or has no words."""
    last = _NEXT_SOLUTION.sub(", ", _MARKER.split(reference)[-1].strip())
    return bool(_BOX.search(reference) or (last and not any(map(_is_word, _TOKEN.findall(last)))))


def _is_word(token: str) -> bool:
    is_product = re.search(r"\d[a-z]{3}\b|[a-z]\^", token)
    return not is_product and bool(_WORD.search(_NO_WORD.sub("0", token)))


def _one_of(spans: list[_Span], index: int, text: str) -> Formula:
    chosen = spans[index]
    others = [
        _as_latex(span.text)
        for span in spans
        if span is not chosen
        and not _SENTENCE_END.search(text, min(span.end, chosen.end), max(span.start, chosen.start))
    ]
    return Formula(_as_latex(chosen.text), tuple(others))


def _closing(text: str, start: int, pair: str) -> int | None:
    """Where the bracket that was opened just before `start` closes."""
    depth = 1
    for found in re.compile(rf"\\[{{}}]|[{re.escape(pair)}]").finditer(text, start):
        depth += (found[0] == pair[0]) - (found[0] == pair[1])
        if not depth:
            return found.start()
    return None


def _boxes(text: str) -> list[_Span]:
    boxes = []
    for box in _BOX.finditer(text):
        if box[2]:
            boxes.append(_Span(box.start(), box.end(), box[2]))
        elif (end := _closing(text, box.end(), "{}")) and text[box.end() : end].strip():
            boxes.append(_Span(box.start(), end + 1, text[box.end() : end].strip()))
    return boxes


def _spans(text: str) -> list[_Span]:
    """What is between delimiters, and each run of tokens that are not words."""
    spans, at = [], 0
    for found in _DELIMITED.finditer(text):
        spans += _runs(text, at, found.start())
        spans.append(_Span(found.start(), found.end(), "".join(filter(None, found.groups()))))
        at = found.end()
    spans += _runs(text, at, len(text))
    given = [one for one in spans if not _DENIED.search(text, max(one.start - 8, 0), one.start)]
    return _joined(given, text)


def _runs(text: str, start: int, end: int) -> list[_Span]:
    runs: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(text, start, end):
        if _is_word(token[0]):
            runs.append([])
        elif runs[-1] and _SENTENCE_END.search(text, runs[-1][-1].end() - 1, token.start()):
            runs.append([token])
        else:
            runs[-1].append(token)
    spans = []
    for run in filter(None, runs):
        said = text[run[0].start() : run[-1].end()].rstrip("*`.,;: ").lstrip("*`:=, ")
        if _QUANTITY.search(said):
            spans.append(_Span(run[0].start(), run[0].start() + len(said), said))
    return spans


def _joined(spans: list[_Span], text: str) -> list[_Span]:
    """Formulas that stand in a list are one answer, so "3 or 5" is not 5."""
    joined: list[_Span] = []
    for span in spans:
        between = text[joined[-1].end : span.start] if joined else ""
        if re.search(",|and|or", between) and _JOINS.fullmatch(between):
            last = joined.pop()
            both = last.text if last.text == span.text else f"{last.text}, {span.text}"
            joined.append(_Span(last.start, span.end, both))
        else:
            joined.append(span)
    return joined


def _as_latex(text: str) -> str:
    """From Unicode's signs, and from the notation of programs."""
    text = re.sub(r"√\s*([\d.]+|[a-z])", r"√(\1)", text).replace("√", r"\sqrt")
    text = re.sub(rf"(?<![A-Za-z\\{{])({_NAMES})(?![A-Za-z])", r"\\\1 ", text)
    text = text.replace("**", "^").translate(_SIGNS)
    text = re.sub(r"\^(-?\d{2,}|-\d)", r"^{\1}", text)
    while (found := re.search(r"(\\sqrt|\^)\s*\(", text)) and (
        end := _closing(text, found.end(), "()")
    ):
        text = f"{text[: found.start()]}{found[1]}{{{text[found.end() : end]}}}{text[end + 1 :]}"
    exact, *rounded = re.split(r"≈|\\approx", text)
    return (rounded[0] if rounded and not _QUANTITY.search(exact) else exact).strip()
