"""Rows that say the same as an earlier one. A copy is no new evidence, so it counts once."""

import re

_SPACES = re.compile(r"(?:\s|\\[nrt])+")
_BESIDE_A_MARK = re.compile(r"(?<!\w) | (?!\w)")


def without_spacing(as_json: str) -> str:
    """Only the spaces that part two words are kept, and each of those as one."""
    return _BESIDE_A_MARK.sub("", _SPACES.sub(" ", as_json))
