"""The last number, compared as a number."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from sway.errors import quoted
from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.reading import REMEMBERED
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
_STATED = re.compile(r"(?i)\banswer(?: is)?:? *[-$€£]*\d[\d,./%]*\s*$")
_CONCLUDED = re.compile(
    r"(?is)\banswer(?: is|:)[: *]*([-$€£]*\d[\d,./%]*+)\**(?:\.?\n|\. |(?<=\.) )"
    r"(?!.{0,400}?\b(?:answer|wait|actually|correction|no,))"
)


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


@lru_cache(maxsize=REMEMBERED)
def _read(text: str) -> _Reading | None:
    text = _tidy(text)
    marked = ["".join(groups) for groups in _MARKED.findall(text)] or _CONCLUDED.findall(text)
    numbers = list(_NUMBER.finditer("".join(marked[-1:]))) or list(_NUMBER.finditer(text))
    if not numbers:
        return None
    last = numbers[-1]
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
    return not boxed and bool(_MARKED.search(text) or _STATED.search(text))


class Number(Match):
    """The last number, unless one is marked as the answer by `#### 72`, `\\boxed{72}` or words."""

    expects_form = falls_back_on_text = True

    def score(self, output: str, target: Target) -> float:
        said = _read(output)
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
        if (reading := _read(text)) is None:
            return None
        if isinstance(value := reading.value, str):
            return value[:20] + "..."
        decimal = Decimal(value.numerator) / value.denominator
        return f"{decimal:f}" if decimal == value else str(value)
