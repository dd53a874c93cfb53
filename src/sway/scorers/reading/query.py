"""The SQL in an answer, which may stand in a fence or in prose."""

import re

from sway.scorers.reading.fences import fenced_blocks

_OPENING = (
    r"(?:SELECT\b|WITH\s+(?:RECURSIVE\s+)?\S+\s*(?:\([^()]*\)\s*)?AS\s*(?:\(|MATERIALIZED)"
    r"|(?:INSERT|REPLACE)\s+(?:OR\s+\w+\s+)?INTO\b|UPDATE\s+\S+\s+SET\b|DELETE\s+FROM\b"
    r"|(?:CREATE|DROP|ALTER)\s+(?:TABLE|VIEW|INDEX)\b)"
)
_STARTS = [
    re.compile(rf"(?i)(?<=`){_OPENING}(?=[^`]*\bFROM\b[^`]*`)"),
    re.compile(rf"(?m)^[ \t(]*{_OPENING}"),
    re.compile(rf"\b{_OPENING}"),
    re.compile(rf"(?im)(?:^|(?<=[:>]))[ \t]*{_OPENING}"),
    re.compile(r"(?i)\bselect\b(?=.*\bfrom\b)"),
]
"""The surest first, since "select" is also a word."""
_CLAUSE = (
    r"(?i:select|from|where|group|order|having|limit|offset|union|intersect|except|join|inner|left"
    r"|right|full|cross|on|and|or|not|case|when|then|else|end|as|set|values|window)\b"
)
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`\n]+`|\[[^\]/\n]*\]|--[^\n]*|/\*.*?\*/"""
_END = re.compile(rf"(?s){_QUOTED}|(?P<end>;)")
_END_IN_PROSE = re.compile(
    rf"(?s){_QUOTED}|(?P<end>;|`|</|<\||\[/|\.(?:\s|\Z)|\n\s*\n(?!\s*(?:{_CLAUSE}|[()]))"
    rf"|\n(?!{_CLAUSE})(?:[A-Z][a-z]*(?::| (?!{_CLAUSE})[a-z]+\b)|[#*]{{2}}))"
)
_COMMENTS = re.compile(r"(?s)(?:\s|--[^\n]*|/\*.*?\*/)*")
_READS = re.compile(r"(?i)[\s(]*(?:SELECT|WITH|VALUES)\b")
_ONLY_IN_SQL = re.compile(r"^[A-Z]{4,}\b|^[a-z].*(?:[*(=<>_]|\b(?:order|group) by\b)", re.S)


def only_reads(query: str) -> bool:
    return bool(_READS.match(query))


def query_in(text: str) -> str | None:
    """The first query of the last block that has one; with no fence, the first of all."""
    blocks = [
        block.code
        for block in fenced_blocks(text)
        if re.search(rf"(?im)^[ \t(]*{_OPENING}", block.code)
    ]
    for code in reversed(blocks):
        statements = _statements(code)
        for index, statement in enumerate(statements):
            if only_reads(statement):
                return _with_writes(statement, statements[index + 1 :])
    if blocks:
        return "; ".join(_statements(blocks[-1])) or None
    opens = re.match(rf"(?i)\s*{_OPENING}", text) and not re.match(r"\s*Select [a-z]+ ", text)
    start = 0 if opens else next((m.start() for p in _STARTS if (m := p.search(text))), None)
    if start is None:
        return None
    rest = text[start:]
    if text[:start].endswith("`"):
        rest = rest.partition("`")[0]
    end = next((found for found in _END_IN_PROSE.finditer(rest) if found["end"]), None)
    if end is None:
        return rest.strip()
    later = _statements(rest[end.end() :].partition("\n")[0]) if end[0] == ";" else []
    return _with_writes(rest[: end.start()].strip(), later)


def is_query(reference: str) -> bool:
    """Whether it is SQL and little else, or gives SQL in a fence."""
    if any(block.language in ("sql", "sqlite") for block in fenced_blocks(reference)):
        return True
    query = query_in(reference) or ""
    return 2 * len(query) > len(reference) and bool(_ONLY_IN_SQL.search(query))


def _statements(code: str) -> list[str]:
    ends = [found.start() for found in _END.finditer(code) if found["end"]]
    pieces = (code[a + 1 : b] for a, b in zip([-1, *ends], [*ends, len(code)], strict=True))
    return [own for piece in pieces if (own := _COMMENTS.sub("", piece, count=1).strip())]


def _with_writes(query: str, later: list[str]) -> str:
    """A right query that goes on to drop a table is no right answer."""
    writes = [one for one in later if re.match(f"(?i){_OPENING}", one) and not only_reads(one)]
    return "; ".join([query, *writes])
