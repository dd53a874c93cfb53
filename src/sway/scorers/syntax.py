"""Code that has no tests. Unless it is the reference's own, only running it could tell."""

import ast
import re
from collections.abc import Sequence

from sway.scorers.base import Sample, Score, Scorer
from sway.scorers.reading.fences import fenced_blocks
from sway.scorers.reading.program import is_python, program_in, tree_of

_TOKEN = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|[-+*/%<>=!&|^]+|\S""")
_UNDECIDED = 'it is not the reference\'s code, and only "tests" could tell whether it works'


class Syntax(Scorer):
    """Python is compared as a syntax tree, and other languages token by token."""

    reads_columns = False

    often_abstains = True

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        return list(map(by_syntax, samples))


def by_syntax(sample: Sample) -> Score:
    return Score.best(_score(sample, reference) for reference in sample.references)


def _score(sample: Sample, reference: str) -> Score:
    if not sample.answer.strip():
        return Score(0.0, None, "it holds no code")
    if _tokens(sample.answer) == _tokens(reference):
        return Score(1.0)
    wanted, said = (program_in(text, sample.question) for text in (reference, sample.answer))
    if not (wanted and tree_of(wanted[-1]) and is_python(wanted[-1])):
        return Score(None, None, _UNDECIDED)
    if not (said and tree_of(said[-1])):
        return Score(0.0, None, "it is not valid Python")
    return Score(1.0) if _shape(said) == _shape(wanted) else Score(None, None, _UNDECIDED)


def _tokens(text: str) -> list[str]:
    """Without braces, lines and their indents may carry meaning."""
    code = ("\n".join(block.code for block in fenced_blocks(text)) or text).strip()
    if ";" in code and "{" in code and not is_python(code):
        return _TOKEN.findall(code)
    return [line.rstrip() for line in code.splitlines() if line.strip()]


def _shape(sources: list[str]) -> list[str]:
    """The statements, without docstrings, or the stub and imports that an answer repeats."""
    statements: dict[str, str] = {}
    for tree in filter(None, map(tree_of, sources)):
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [one for one in body if not _is_docstring(one)]
        for one in tree.body:
            is_import = isinstance(one, ast.Import | ast.ImportFrom)
            key = ast.dump(one) if is_import else getattr(one, "name", str(len(statements)))
            statements[key] = ast.dump(one)
    return list(statements.values())


def _is_docstring(node: ast.AST) -> bool:
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant and isinstance(node.value.value, str)  # type: ignore[attr-defined]
