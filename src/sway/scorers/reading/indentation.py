"""The nesting of a text's lines, where indentation carries it: in Python, YAML and lists."""

import re
from functools import lru_cache
from itertools import pairwise

from sway.scorers.reading import REMEMBERED

_STRING_OR_COMMENT = re.compile(
    r"""(?s)\"\"\".*?\"\"\"|'''.*?'''|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|(?<!\S)#[^\n]*"""
)
_MAY_HAVE_CHILDREN = re.compile(r":$|^\s*(?:[-*+]|\d+\.) ")


@lru_cache(maxsize=REMEMBERED)
def _lines(text: str) -> tuple[tuple[int, bool], ...]:
    """Each statement's indent, and whether it may open a block. Within brackets, and so in the
    braces of C or JavaScript, lines go on from the one before."""
    code = _STRING_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else '""', text)
    statements: list[str] = []
    depth = 0
    for line in map(str.rstrip, code.expandtabs(4).splitlines()):
        if not line or line.lstrip().startswith("```"):
            continue
        if statements and (depth > 0 or statements[-1].endswith("\\")):
            statements[-1] += line
        else:
            statements.append(line)
        depth = max(0, depth + sum(map(line.count, "([{")) - sum(map(line.count, ")]}")))
    return tuple(
        (len(line) - len(line.lstrip()), bool(_MAY_HAVE_CHILDREN.search(line)))
        for line in statements
    )


@lru_cache(maxsize=REMEMBERED)
def has_blocks(text: str) -> bool:
    return any(opens and deeper > own for (own, opens), (deeper, _) in pairwise(_lines(text)))


@lru_cache(maxsize=REMEMBERED)
def nesting(text: str) -> tuple[int, ...]:
    """Equal for texts that nest alike, whatever the width of a level.

    The first line has often lost its own indent, so it only tells whether a block follows it.
    """
    lines = _lines(text)
    widths = sorted({indent for indent, _ in lines[1:]})
    opens = len(lines) > 1 and lines[0][1] and lines[1][0] > lines[0][0]
    return (opens, *(widths.index(indent) for indent, _ in lines[1:]))
