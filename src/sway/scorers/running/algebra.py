"""math-verify, for a `Worker`, which keeps the time."""

import logging
from functools import lru_cache
from typing import Any

from latex2sympy2_extended.math_normalization import NormalizationConfig
from math_verify import LatexExtractionConfig, parse, verify

logging.getLogger("math_verify").setLevel(logging.ERROR)  # it warns that its own alarm is off

_DECIMALS = 6
"""math-verify rounds decimals to so many places before it compares them."""


@lru_cache(maxsize=1024)
def _parsed(latex: str, units: bool) -> list[Any]:
    """The expression, if it can be read, and then its tidied text."""
    tidying = NormalizationConfig(
        basic_latex=True, units=units, malformed_operators=True, nits=True, boxed="all"
    )
    found: list[Any] = parse(
        rf"\boxed{{{' '.join(latex.split())}}}",
        [LatexExtractionConfig(boxed_match_priority=0, normalization_config=tidying)],
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    return found


def equal(reference: str, answer: str, units: bool) -> bool | None:
    """None if one of them cannot be read. `units` drops those that follow a quantity."""
    wanted, said = _parsed(reference, units), _parsed(answer, units)
    decimals = _DECIMALS + max(map(_leading_zeros, wanted), default=0)
    if verify(wanted, said, decimals, timeout_seconds=None, raise_on_error=True):
        return True
    are_read = all(any(not isinstance(one, str) for one in found) for found in (wanted, said))
    return False if are_read else None


def _leading_zeros(value: Any) -> int:
    """Without as many more places, all small numbers would round to the same 0."""
    if not (getattr(value, "is_number", False) and value.is_real and value.is_nonzero):
        return 0
    size = abs(value.evalf())
    return len(str(int(1 / size))) - 1 if size < 1 else 0


equal(r"\sqrt{4}", "2", units=True)  # the first call builds tables, which no answer should pay for
