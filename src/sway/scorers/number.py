"""The last number, compared as a number."""

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, NamedTuple

from sway.errors import quoted
from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.denials import is_denied
from sway.scorers.reading.markers import RETRACTS, markers, own_part
from sway.scorers.reading.words import bare, plain
from sway.suite.items.questions import Target

MAX_DIGITS = 300  # longer numbers are compared as text

_NUMBER = re.compile(
    r"""(?P<minus>(?<![A-Za-z\d)%-])-\\?[$€£¥]?)?  # not the dash of 3-4
    (?<![A-Za-z\d^])(?<!\^\{)                      # not the digit of CO2 or m^2
    (?:(?<!\d/)(?:(?P<whole>\d{1,9})\ )?(?P<over>\d{1,30})/(?P<under>[1-9]\d{0,29})(?![/.,]?\d)
      |(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)
       (?P<power>[eE][-+]?\d{1,3}(?!\d))?)
    (?P<percent>\ ?(?:\\?%|per\ ?cent\b))?""",
    re.VERBOSE,
)
_MARKED = re.compile(r"#### *([-$€£]*\.?\d[\d,./%]*) *$|\\boxed\{([^{}]*\d[^{}]*)", re.MULTILINE)
# After a marker, a number that ends its sentence, but for a unit. Otherwise the working starts.
_STATED = re.compile(
    r"""(?P<number>[-$€£¥\\]{0,3}\.?\d(?:[.,/]?\d)*+(?:\ ?\\?%)?)
    [*_`"'$)\]}】」\\]{0,6}(?:\ \\[\])])?(?:\ ?[^\W\d]{1,12})?[*_]{0,2}\ ?
    (?:[.!](?!\d)|[。।\n]|</|\Z|,?\ ?(?:because|since)\b)""",
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])(\d+),(\d{1,2})(?![\d,.])")
_SECOND_STEP = re.compile(r"\n\W*2[.)] ")
_CLOSING_ASIDE = re.compile(r"(?<=\d) \([^\W\d][^()\n]{1,80}\)\.?\Z")
_BOLD = re.compile(r"(?<=\w )\*\*[-$€£]*\d[\d,./]*%?(?: [^\W\d]+)?\*\*")
_NEARBY = 400  # characters; what comes later is about something else


class _Reading(NamedTuple):
    value: Fraction | str
    percent: bool

    def equals(self, other: "_Reading") -> bool:
        """50% is 50, and is 0.5."""
        if self.percent == other.percent or self.value == other.value:
            return self.value == other.value
        hundredths, share = (self, other) if self.percent else (other, self)
        return isinstance(share.value, Fraction) and hundredths.value == share.value * 100


def _tidy(text: str) -> str:
    text = re.sub(r"(?<=\d)(?:\{,\}|,?\\[,!]|[\u00a0\u2009\u202f])(?=\d{3})", ",", text)
    return re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", _as_fraction, plain(text))


def _as_fraction(found: re.Match[str]) -> str:
    mixed = found.string[max(found.start() - 1, 0) : found.start()].isdigit()
    fraction = f"{found[1]}/{found[2]}"
    return f" {fraction}" if mixed else fraction


def _stated(text: str) -> list[re.Match[str]]:
    found = (_STATED.match(text, start) for start, firm in markers(text) if firm)
    return [
        one
        for one in found
        if one
        and not (one["number"] == "1" and _SECOND_STEP.search(text, one.end(), one.end() + _NEARBY))
    ]


def _marked(text: str) -> str:
    """The last marked answer, unless the model takes it back."""
    signs = [(one.end(), "".join(one.groups(""))) for one in _MARKED.finditer(text)]
    for one in _stated(text)[-1:]:
        in_a_sign = any(one.start() < end for end, _ in signs)
        is_a_heading = text[: one.start()].rstrip().endswith("#")
        retracted = RETRACTS.search(text, one.end(), one.end() + _NEARBY)
        if not (in_a_sign or is_a_heading or retracted):
            return _DECIMAL_COMMA.sub(r"\1.\2", one["number"])
    return signs[-1][1] if signs else ""


def _last_number(text: str) -> re.Match[str] | None:
    """Not the 6 of "5, not 6"."""
    for found in reversed(list(_NUMBER.finditer(text))):
        if not is_denied(text, *found.span(), reach=0):
            return found
    return None


def _without_asides(text: str) -> str:
    """The numbers in "**18** after 3 steps" and "540 (to 0 decimals)" are 18 and 540."""
    text = _CLOSING_ASIDE.sub("", text.rstrip())
    last_line = text.rpartition("\n")[2]
    bold = _BOLD.findall(last_line)
    return bold[0] if len(bold) == 1 and "=" not in last_line.partition(bold[0])[2] else text


@lru_cache(maxsize=REMEMBERED)
def _read(text: str) -> _Reading | None:
    text = _tidy(text)
    if (last := _last_number(_marked(text)) or _last_number(_without_asides(text))) is None:
        return None
    digits = (last["digits"] or "").replace(",", "") + (last["power"] or "")
    if len(digits) > MAX_DIGITS:
        return _Reading(last[0], False)
    if digits:
        value = Fraction(Decimal(digits))
    else:
        value = int(last["whole"] or 0) + Fraction(int(last["over"]), int(last["under"]))
    return _Reading(-value if last["minus"] else value, bool(last["percent"]))


def is_numeric(reference: str) -> bool:
    """A number alone, or a worked solution that marks one as its answer."""
    text = _tidy(reference).strip()
    boxed = re.findall(r"\\boxed\{([^{}]*)", text)
    alone = (boxed[-1] if boxed else text).strip("\\$€£¥ ").removesuffix(".")
    if _NUMBER.fullmatch(alone):
        return True
    ends_stated = any(one.end() == len(text) for one in _stated(text))
    return not boxed and (bool(_MARKED.search(text)) or ends_stated)


class Number(Match):
    """The last number, unless one is marked as the answer by `#### 72`, `\\boxed{72}` or words."""

    expects_form = falls_back_on_text = True

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        super().__init__(items, options)
        self._own_part = cache(own_part([item.question for item in items], _read))

    def score(self, output: str, target: Target) -> float:
        said = _read(self._own_part(output))
        for reference in target.references:
            wanted = _read(reference)
            if (said and said.equals(wanted)) if wanted else bare(output) == bare(reference):
                return 1.0
        return 0.0

    def fault(self, item: Sample) -> str | None:
        for reference in item.references:
            if _read(reference) is None:
                return (
                    f"the reference {quoted(reference)} has no number. "
                    "Write it in digits, or use match: contains."
                )
        return None

    def read(self, text: str) -> str | None:
        if (reading := _read(self._own_part(text))) is None:
            return None
        if isinstance(value := reading.value, str):
            return value[:20] + "..."
        decimal = Decimal(value.numerator) / value.denominator
        return f"{decimal:f}" if decimal == value else str(value)
