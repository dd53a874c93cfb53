"""A Python program, judged by the item's tests."""

import ast
import builtins
import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

from pydantic import Field

from sway.scorers.base import Sample, Score, Scorer, ScorerOptions
from sway.scorers.reading.program import program_in, tree_of
from sway.scorers.running import sandbox
from sway.scorers.syntax import by_syntax


def script_of(tests: object) -> str | None:
    """None unless they are Python that checks something."""
    parts: list[Any] = tests if isinstance(tests, list) else [tests]
    if not all(isinstance(part, str) for part in parts):
        return None
    script = "\n".join(map(_asserted, parts)).replace("\r\n", "\n")
    return script if re.search(r"assert|raise|exit\(", script) and tree_of(script) else None


def _asserted(statement: str) -> str:
    """`f(2) == 4` is meant as a test, and would pass whatever f returns."""
    match tree_of(statement):
        case ast.Module(body=[ast.Expr(value=ast.Compare() | ast.BoolOp() | ast.UnaryOp())]):
            return f"assert {statement}"
    return statement


class Code(Scorer):
    class Options(ScorerOptions):
        timeout: int = Field(sandbox.Limits.seconds, ge=1)
        """Seconds of processor time for one answer with all its tests."""
        memory_mb: int = Field(sandbox.Limits.megabytes, ge=64)

    cost = "program"
    needs_references = False

    @property
    def code_to_run(self) -> str:
        return "the model's answers against the items' \"tests\", in a sandbox"

    def identity(self) -> object:
        return sandbox.installed()

    def prepare(self) -> None:
        sandbox.check()

    def fault(self, item: Sample) -> str | None:
        if "tests" in item.columns:
            if script_of(item.columns["tests"]):
                return None
            return (
                '"tests" must be a Python script, or a list of statements, with an assert. '
                "Correct them, or use match: syntax, which runs nothing."
            )
        if item.references and self._some_have_tests:
            return None
        return 'it has no "tests". Add some, or use match: syntax, which runs nothing.'

    @cached_property
    def _some_have_tests(self) -> bool:
        return any("tests" in item.columns for item in self.items)

    @cached_property
    def _outcome(self) -> Callable[[tuple[str, ...], str], sandbox.Outcome]:
        """Remembered, since each item's controls serve all its answers."""
        limits = sandbox.Limits(self.options.timeout, self.options.memory_mb)
        return cache(lambda sources, tests: sandbox.run(sources, tests, limits))

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        return list(map(self._score, samples))

    def _score(self, sample: Sample) -> Score:
        if (tests := script_of(sample.columns.get("tests"))) is None:
            return by_syntax(sample)
        if flaw := self._flaw(sample, tests):
            return Score(None, None, flaw)
        if not (sources := program_in(sample.answer, sample.question)):
            return Score(0.0, None, "it holds no code")
        passed, reason = self._outcome((*sources, *_renaming(sources, tests, sample)), tests)
        return Score(None if passed is None else float(passed), None, reason)

    def _flaw(self, item: Sample, tests: str) -> str | None:
        """The controls: a reference must pass the tests, and a program that does nothing fail."""
        programs = [program_in(reference, item.question) for reference in item.references]
        outcomes = [
            self._outcome(tuple(own), tests) for own in programs if own and tree_of(own[-1])
        ]
        if outcomes and not any(outcome.passed for outcome in outcomes):
            return f"the reference does not pass the item's own tests: {outcomes[0].reason}"
        if self._outcome(tuple(program_in("pass", item.question)), tests).passed:
            return "the item's tests pass with no answer at all"
        return None


def _renaming(sources: list[str], tests: str, item: Sample) -> list[str]:
    """A model that was never told the name that the tests call is not wrong to choose another."""
    tree, checks = tree_of("\n".join(sources)), tree_of(tests)
    if tree is None or checks is None:
        return []
    told = " ".join([*sources, *(turn.plain for turn in item.conversation)])
    called = {
        n.func.id
        for n in ast.walk(checks)
        if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)
    }
    unknown = [
        name
        for name in called - set(dir(builtins))
        if not re.search(rf"\b{name}\b", told)
        and not re.search(rf"\b(?:def|class|import)\b.*\b{name}\b|\b{name} *=(?!=)", tests)
    ]
    functions = [one for one in tree.body if isinstance(one, ast.FunctionDef)]
    helpers = {
        n.id for f in functions for n in ast.walk(f) if isinstance(n, ast.Name) and n.id != f.name
    }
    match unknown, [one.name for one in functions if one.name not in helpers]:
        case [wanted], [own]:
            return [f"{wanted} = {own}"]
    return []
