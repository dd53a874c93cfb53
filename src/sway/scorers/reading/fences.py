"""Markdown's fenced blocks of code."""

import re
from typing import NamedTuple

_FENCED = re.compile(
    r"```+(?:[ \t]*([\w+#-]*)[ \t]*\r?\n|(?:(sql|python)\s+)?)(.*?)(?:```+|\Z)", re.S
)


class Block(NamedTuple):
    language: str
    code: str


def fenced_blocks(text: str) -> list[Block]:
    """The last may lack its closing fence. If a prompt opened the first, it lacks the other."""
    before, _, after = text.partition("```")
    is_bare = before.endswith("\n") and not after.partition("\n")[0].strip()
    if text.count("```") == 1 and is_bare and not before.rstrip().endswith(":"):
        return [Block("", before), Block("", after)]
    found = _FENCED.findall(text)
    return [Block((tag or inline).lower(), code) for tag, inline, code in found if code.strip()]
