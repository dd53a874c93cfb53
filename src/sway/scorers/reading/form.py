"""What an answer says once its wrapping is taken off. It tells a fault of form from one of fact."""

import ast
import json
import re
import warnings
from functools import lru_cache

from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.json_text import parse_json, read_json
from sway.scorers.reading.markers import marked_answers
from sway.scorers.reading.words import plain

_FENCED = re.compile(r"(?s)```(?:[\w+-]*[ \t]*\n)?(.*?)(?:```|\Z)")
_INLINE = re.compile(r"`([^`\n]+)`|\*\*([^*\n]+)\*\*")
_LEAD_IN = re.compile(r"[^\n:]{1,200}:\s+")
_BRACKET = re.compile(r"[\[{]")
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}


@lru_cache(maxsize=REMEMBERED)
def unwrapped(text: str) -> tuple[str, ...]:
    """Its one piece of code, or else its last marked answer, or else its first paragraph and its
    first line after any lead-in. Of several pieces of code none is taken, since one may be right
    by luck."""
    if fenced := {block.strip("\n") for block in _FENCED.findall(text)}:
        return tuple(fenced) if len(fenced) == 1 else ()
    if marked := marked_answers(plain(text)):
        return (marked[-1].strip("*`$ "),)
    inline = {"".join(groups) for groups in _INLINE.findall(text)}
    lead_in = _LEAD_IN.match(text)
    bodies = [text.strip(), text[lead_in.end() :]] if lead_in else [text.strip()]
    starts = [body.partition(end)[0] for body in bodies for end in ("\n\n", "\n")]
    parts = [*starts, *inline] if len(inline) == 1 else starts
    return tuple(part for part in dict.fromkeys(parts) if part != text.strip())


@lru_cache(maxsize=REMEMBERED)
def unwrapped_json(text: str) -> tuple[str, ...]:
    """As strict JSON, its one value: out of a fence or prose, or as Python would write it."""
    fenced = _FENCED.findall(text)
    if len(set(fenced)) > 1:
        return ()
    text = fenced[0] if fenced else text
    if not (opening := _BRACKET.search(text)):
        return unwrapped(text) or (text,)
    last = max(text.rfind("}"), text.rfind("]")) + 1
    try:
        end = read_json(text, opening.start())[1]
    except ValueError:
        try:
            return (json.dumps(python_value(text[opening.start() : last])),)
        except ValueError:
            return ()
    return (text[opening.start() : end],) if end == last else ()


class _JsonConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_JSON_CONSTANTS[node.id]) if node.id in _JSON_CONSTANTS else node


def python_value(source: str | ast.expr) -> object:
    """The JSON value of a Python literal, or ValueError. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(source.strip(), mode="eval") if isinstance(source, str) else source
        return parse_json(json.dumps(ast.literal_eval(_JsonConstants().visit(node))))
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("not a Python literal") from error
