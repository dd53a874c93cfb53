"""The Python in an answer, which may stand in fences or prose, or continue the prompt."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

from sway.scorers.reading.fences import fenced_blocks

_PYTHON = ("", "python", "python3", "py")
_NOT_PROGRAMS = ("", "json", "text", "txt", "plaintext", "markdown", "md", "csv", "yaml", "xml")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_STATEMENTS = (*_DEFINITIONS, *_IMPORTS, ast.For, ast.While, ast.If, ast.With, ast.Try, ast.Return)
_OPENING = re.compile(r"(?m)^(?:(?:async )?def \w|class \w+[(:]|import \w|from \S+ import |@\w)")
_UNINDENTED = re.compile(r"\n(?=\S)")
_TRIES_IT = re.compile(r"\n(?:print\(|assert |if __name__|check\()")
_ENDS_LIKE_C = re.compile(r"(?m)(?:[{}]|[^\s,][;])[ \t]*$")
_MOST_CUTS = 40
"""How many unindented lines are tried as the end of a program that runs on into prose."""


def tree_of(source: str) -> ast.Module | None:
    """None unless it compiles. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def program_in(answer: str, prompt: str) -> list[str]:
    """The sources to run in turn: what the prompt defines, if anything, and then the answer."""
    code, stub = _code_in(answer), _stub_in(prompt)
    if not code.strip():
        return []
    if stub is None:
        return [_alone(code)]
    opened = re.findall(r"(?m)^[ \t]*(?:async )?def (\w+)", stub)[-1]
    given = f"{stub.rstrip()}\n{_indent_after(stub)}pass\n"
    starts_anew = re.compile(rf"(?m)^(?:[ \t]*(?:async )?def {opened}\(|{opened} *=)")
    if starts_anew.search(code) and not _goes_on(code) and tree_of(_alone(code)):
        return [given, _alone(code)]
    for start in _continuations(stub, code):
        whole = _TRIES_IT.split(start[len(stub.rstrip()) :], maxsplit=1)[0]
        if found := _longest(stub.rstrip(), whole):
            return [found]
    return [given, _alone(code)]


def is_program(reference: str) -> bool:
    """Whether it is mostly code, in any language."""
    blocks = [b.code for b in fenced_blocks(reference) if b.language not in _NOT_PROGRAMS]
    code = "\n".join(blocks) or _code_in(reference)
    if blocks or is_python(code):
        return 3 * len(code) > len(reference)
    lines = [line for line in code.splitlines() if line.strip()]
    return "(" in code and "{" in code and 2 * len(_ENDS_LIKE_C.findall(code)) > len(lines)


def is_python(code: str) -> bool:
    """More than a word or a sum, which would also compile. It may be a function's body."""
    forms = (textwrap.dedent(code), f"def f():\n    {code.strip()}")
    tree = next(filter(None, map(tree_of, forms)), None)
    if tree is None:
        return False
    body = tree.body if tree_of(forms[0]) else tree.body[0].body  # type: ignore[attr-defined]
    assigns = len(body) > 1 and any(isinstance(one, ast.Assign) for one in body) and "(" in code
    has_signs = re.search(r"[(:=\[]", code)  # "return policy" is a label
    return bool(has_signs) and (assigns or any(isinstance(one, _STATEMENTS) for one in body))


def _code_in(answer: str) -> str:
    """The blocks that define something, without those that only show its use."""
    answer = answer.replace("\r\n", "\n")
    blocks = [block.code for block in fenced_blocks(answer) if block.language in _PYTHON]
    if not blocks or tree_of(answer):
        return answer
    bodies = [(tree_of(textwrap.dedent(code)) or ast.Module([], [])).body for code in blocks]
    defining = [
        textwrap.dedent(code)
        for code, body in zip(blocks, bodies, strict=True)
        if any(isinstance(one, _DEFINITIONS) for one in body)
        or (body and all(isinstance(one, _IMPORTS) for one in body))
        or (not body and _OPENING.search(code))
    ]
    return blocks[0] if len(blocks) == 1 or not defining else "\n".join(defining)


def _alone(code: str) -> str:
    """Without the prose before and after it."""
    if tree_of(whole := textwrap.dedent(code)) or tree_of(whole := code.lstrip()):
        return whole
    start = _OPENING.search(whole)
    return (start and _longest("", whole[start.start() :])) or whole


def _longest(start: str, rest: str) -> str | None:
    """The most of `rest` that compiles after `start`. Only unindented lines can end it."""
    cuts = [found.start() for found in _UNINDENTED.finditer(rest)][:_MOST_CUTS]
    for end in (len(rest), *reversed(cuts)):
        if rest[:end].strip() and tree_of(start + rest[:end]):
            is_cut_short = re.match(r"\n(?:return|else|elif|for|while|if)\b", rest[end:])
            return None if is_cut_short else start + rest[:end]
    return None


def _stub_in(prompt: str) -> str | None:
    """Code in the prompt whose last function has no body yet."""
    start = _OPENING.search(prompt)
    found = [block.code for block in reversed(fenced_blocks(prompt))]
    for code in (prompt, *found, prompt[start.start() :] if start else ""):
        if tree := code.strip() and tree_of(f"{code.rstrip()}\n{_indent_after(code)}pass"):
            functions = [n for n in ast.walk(tree) if isinstance(n, _DEFINITIONS[:2])]
            last = max(functions, key=lambda function: function.lineno, default=None)
            if last is None or last.end_lineno != tree.body[-1].end_lineno:
                continue
            if all(isinstance(one, (ast.Expr, ast.Pass, *_IMPORTS)) for one in last.body):
                return code
    return None


def _goes_on(code: str) -> bool:
    """Whether it starts inside a function."""
    return code.lstrip("\n")[0].isspace() and not tree_of(textwrap.dedent(code))


def _indent_after(code: str) -> str:
    last = code.rstrip().rpartition("\n")[2]
    indent = last[: len(last) - len(last.lstrip())]
    return f"{indent}    " if last.endswith(":") else indent


def _continuations(stub: str, code: str) -> Iterator[str]:
    """As written; with the first line's indent, which is often stripped; or all indented."""
    start, indent, code = f"{stub.rstrip()}\n", _indent_after(stub), code.lstrip("\n")
    if code[0].isspace():
        yield start + code
    yield start + indent + code.lstrip()
    yield start + textwrap.indent(textwrap.dedent(code), indent)
