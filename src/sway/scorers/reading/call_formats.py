"""Tool calls, read from the formats that models write. Nothing is mended or run."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.form import python_value
from sway.scorers.reading.json_text import is_json_structure, parse_json, read_json


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]
    positional: tuple[Any, ...] = ()
    untyped: bool = False
    """The format writes every value as text, so that only the tool's schema gives its type."""


class Reading(NamedTuple):
    present: bool
    """The text tries to call a tool."""
    calls: tuple[Call, ...] = ()
    """Empty if it does not, or if any call fails to parse."""


_NAME = r"[\w.-]+"
_OPENER = re.compile(
    r"<tool_call>|<\|tool_call>|<\|tool_call_start\|>|<function_calls>|<\|python_tag\|>"
    r"|\[TOOL_CALLS\]|<\uff5ctool▁call▁begin\uff5c>|\bto=functions\."
    r"|<start_function_call>|<\|tool_call_begin\|>|<\|START_ACTION\|>|<TOOLCALL>|<functioncall>"
)
_CLOSER = re.compile(
    r"</tool_call>|<tool_call\|>|</function_calls>|</s>|<\uff5ctool▁call▁end\uff5c>"
    r"|<\|(?:tool_call_end|call|eom_id|eot_id|im_end|start|END_ACTION)\|>"
    r"|<end_function_call>|</TOOLCALL>|</functioncall>"
)
# What stands between a name and its JSON arguments in the formats of Mistral, gpt-oss, DeepSeek
# and Kimi.
_NAMED = re.compile(
    rf"(?:function<\uff5ctool▁sep\uff5c>|functions\.(?={_NAME}:\d))?({_NAME})\s*"
    r"(?:(?:\[CALL_ID\]\w+)?\[ARGS\]|:\d+\s*<\|tool_call_argument_begin\|>|json"
    r"|[^{]{0,80}<\|message\|>|<\uff5ctool▁sep\uff5c>|```json)?\s*(?=\{)"
)
# ReAct's two lines, which LLaMA-Factory and ms-swift write by default, and Qwen-Agent's.
_ACTION = re.compile(
    rf"(?:\bAction|✿FUNCTION✿)\**:\** *`?({_NAME})`?\s+\**(?:Action Input|✿ARGS✿)\**:\**\s*"
)
_AFTER_ACTION = re.compile(r"\n\W*(?:Observation|Thought|Final Answer|RESULT)\W*:")
# A name, then its arguments: GLM-4's format, and Mistral's when special tokens are skipped.
_BARE_NAMED = re.compile(r"([a-z][\w.-]*+)(?:(?=\{\")|\n(?=\{))")
_INVOKE = re.compile(rf'<[^<>/]{{0,12}}invoke name="({_NAME})">')
_FENCE = re.compile(r"```[a-z_]*+\s*+(.*?)(?:```|\Z)", re.DOTALL)
_JSON_START = re.compile(r"(?:\[\s*)?\{\s*[\"']")
_NAME_KEY = re.compile(r"[\"']name[\"']\s*:")
_ARGUMENTS_KEY = re.compile(r"[\"'](?:arguments|parameters|args)[\"']\s*:")
_PYTHONIC = re.compile(r"\[?\s*[A-Za-z_][\w.]*\((\s*(?:\w+\s*=|\)))?")


@lru_cache(maxsize=REMEMBERED)
def read_calls(text: str) -> Reading:
    text = text.strip()
    _, *marked = _OPENER.split(text)
    _, *invoked = _INVOKE.split(text)
    _, *actions = _ACTION.split(text)
    try:
        if actions and not marked:
            return Reading(True, tuple(map(_action_call, actions[::2], actions[1::2])))
        if invoked:
            return Reading(True, tuple(map(_invoked_call, invoked[::2], invoked[1::2])))
        if marked or "<function=" in text:
            bodies = [_CLOSER.split(part)[0].strip() for part in marked or [text]]
            return Reading(True, tuple(call for body in bodies for call in _marked(body)))
        calls = tuple(_unmarked(text))
    except ValueError:
        return Reading(True)
    return Reading(bool(calls), calls)


def _marked(body: str) -> list[Call]:
    """What follows a tag that announces a call, which must then be one."""
    if quoted := re.fullmatch(r"(?s)(\{.*\"arguments\":\s*)'(\{.*\})'(\s*\})", body):  # Glaive
        body = "".join(quoted.groups())
    if _JSON_START.match(body):
        calls = list(_json_calls(body, announced=True))
    elif body.startswith("call:"):
        calls = [_gemma_call(body)]
    elif "<function=" in body:
        calls = [_xml_call(part) for part in body.split("<function=")[1:]]
    elif named := _NAMED.match(body):
        calls = [_call(named[1], body[named.end() :].removesuffix("```"))]
    elif named := re.match(rf"({_NAME})\s*(?=<arg_key>|$)", body):  # GLM
        pair = r"<arg_key>([^<]*)</arg_key>\s*<arg_value>(.*?)</arg_value>"
        calls = [Call(named[1], _pairs(pair, body[named.end() :]), untyped=True)]
    elif fenced := _FENCE.match(body):
        calls = list(_json_calls(fenced[1], announced=True))
    else:
        calls = _python_calls(body)
    if not calls:
        raise ValueError("no call follows the tag")
    return calls


def _unmarked(text: str) -> list[Call]:
    """Here a call must be told from prose, code and other JSON."""
    if start := _PYTHONIC.match(text):
        try:
            return _python_calls(_CLOSER.split(text)[0])
        except ValueError:
            if start[0].endswith("="):
                raise
    if calls := list(_json_calls(text, announced=False)):
        return calls
    if text.startswith("call:") and text.endswith("}"):  # Gemma's, with its tags skipped
        return [_gemma_call(text)]
    named = _BARE_NAMED.match(text)
    if named and named[1] != "json" and is_json_structure(arguments := text[named.end() :]):
        return [_call(named[1], arguments)]
    for block in _FENCE.findall(text):
        if (start := _PYTHONIC.match(block)) and start[1]:
            calls += _python_calls(block.strip())
    return calls


def _call(name: Any, arguments: Any) -> Call:
    if isinstance(arguments, str):
        arguments = parse_json(arguments or "{}")
    if not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise ValueError("a call needs a name, and arguments that are an object")
    return Call(name, arguments or {})


def _json_calls(text: str, announced: bool) -> Iterator[Call]:
    end = 0
    while start := _JSON_START.search(text, end):
        try:
            value, end = read_json(text, start.start())
        except ValueError:
            rest = text[start.start() :]
            if announced or (_NAME_KEY.search(rest) and _ARGUMENTS_KEY.search(rest)):
                raise
            return
        calls = list(_calls_in(value, announced))
        if calls and text[end : end + 20].lstrip()[:1] in ("}", "]"):
            raise ValueError("a bracket too many")
        yield from calls


def _calls_in(value: Any, announced: bool) -> Iterator[Call]:
    if isinstance(value, list):
        for one in value:
            yield from _calls_in(one, announced)
        return
    fields = value if isinstance(value, dict) else {}
    for wrapper in ("tool_calls", "function_call", "function"):
        if isinstance(fields.get(wrapper), dict | list):
            yield from _calls_in(fields[wrapper], announced)
            return
    keys = [key for key in ("arguments", "parameters", "args") if key in fields]
    name = fields.get("name", fields.get("tool_name"))  # the second is Cohere's
    if announced or (keys and name is not None):
        yield _call(name, fields[keys[0]] if keys else None)


def _pairs(pattern: str, text: str) -> dict[str, Any]:
    """The keys and values of tags that must make up all the text."""
    pair, found, end = re.compile(rf"\s*{pattern}", re.DOTALL), {}, 0
    while one := pair.match(text, end):
        found[one[1].strip()], end = one[2], one.end()
    if text[end:].strip():
        raise ValueError("a tag is not closed")
    return found


def _xml_call(part: str) -> Call:
    """Qwen3-Coder's <function=f><parameter=x>..., or Llama's <function=f>{...}."""
    name, _, rest = part.partition(">")
    body, closed, _ = rest.partition("</function>")
    if not closed:
        raise ValueError("a tag is not closed")
    if body.lstrip().startswith("{"):
        return _call(name, body)
    return Call(name, _pairs(r"<parameter=([^>]*)>\n?(.*?)\n?</parameter>", body), untyped=True)


def _invoked_call(name: str, rest: str) -> Call:
    """<invoke name="f"><parameter name="x">..., with any prefix on the tags, as in DeepSeek V4."""
    body, *after = re.split(r"</[^<>]{0,12}invoke>", rest)
    if not after:
        raise ValueError("a tag is not closed")
    pair = r'<[^<>]{0,12}parameter name="([^"]*)"[^<>]*>(.*?)</[^<>]{0,12}parameter>'
    return Call(name, _pairs(pair, body), untyped=True)


def _action_call(name: str, rest: str) -> Call:
    """Its input is JSON, or a mapping as Python prints it."""
    rest = _AFTER_ACTION.split(rest)[0].strip()
    if fenced := _FENCE.match(rest):
        rest = fenced[1]
    try:
        arguments = read_json(rest, 0)[0]
    except ValueError:
        arguments = python_value(rest)
    return _call(name, arguments)


def _gemma_call(body: str) -> Call:
    """Gemma 4's call:f{x:1,y:<|"|>text<|"|>}. FunctionGemma quotes with <escape>."""
    name, brace, rest = body.removeprefix("call:").partition("{")
    parts = re.split(r'<\|"\|>|<escape>', brace + rest)
    if not brace or len(parts) % 2 == 0:
        raise ValueError("the arguments are cut short")
    parts[::2] = [re.sub(r"(?<=[{,])\s*([^{}\[\],:]+):", r'"\1":', part) for part in parts[::2]]
    parts[1::2] = map(repr, parts[1::2])
    return _call(name.strip(), python_value("".join(parts)))


def _python_calls(text: str) -> list[Call]:
    """[f(x=1), g(y=2)], or a call on each line. Arguments must be literals."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
        nodes = [line.value if isinstance(line, ast.Expr) else line for line in statements]
        return [_python_call(one) for node in nodes for one in getattr(node, "elts", [node])]
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("not a Python call") from error


def _python_call(node: ast.AST) -> Call:
    if not isinstance(node, ast.Call) or not re.fullmatch(_NAME, name := ast.unparse(node.func)):
        raise ValueError("not a call")
    arguments = {one.arg: python_value(one.value) for one in node.keywords if one.arg}
    if len(arguments) < len(node.keywords):
        raise ValueError("an argument is repeated or has no name")
    return Call(name, arguments, tuple(map(python_value, node.args)))
