"""The right tools, called with the right values."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

from sway.errors import InputError, did_you_mean, quoted
from sway.scorers.base import Sample, Score, Scorer
from sway.scorers.match import ONLY_FORM
from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.call_formats import Call, read_calls
from sway.scorers.reading.form import unwrapped_json
from sway.scorers.reading.json_text import is_json_structure
from sway.scorers.tools import Tool
from sway.suite.items.questions import Target

_STAGES_OF_FORM = ("parses", "valid_arguments")


class _Expected:
    """One target, read. Raises ValueError, with the cause and the fix."""

    def __init__(self, target: Target, tools: Sequence[Tool]) -> None:
        self.target = target  # held, so that its id is not used again
        self.tools = {tool.name: tool for tool in tools}
        self.answers: list[tuple[Call, ...]] = []
        for text in target.references:
            present, calls = read_calls(text)
            empty = is_json_structure(text) and not json.loads(text)
            if not calls and (present or (target.calls and not empty)):
                raise ValueError(
                    f"the reference {quoted(text)} does not parse as a tool call. "
                    'Write it as {"name": "...", "arguments": {...}}.'
                )
            for name in (call.name for call in calls if call.name not in self.tools):
                if tools:
                    raise ValueError(
                        f"the reference calls {quoted(name)}, which is not among the item's "
                        f"tools. {did_you_mean(name, self.tools, 'Call one of them')}"
                    )
                self.tools[name] = Tool({"name": name})
            self.answers.append(calls)
        self.meanings = [self.meaning(calls) for calls in self.answers]

    def meaning(self, calls: Sequence[Call]) -> Counter[Hashable]:
        return Counter(self.tools[call.name].meaning(call) for call in calls)

    def valid(self, calls: Sequence[Call]) -> bool:
        return all(self.tools[call.name].accepts(call) for call in calls)


def _tool(definition: str) -> Tool:
    try:
        tool = Tool(json.loads(definition))
        _ = tool.schema
    except ValueError as error:
        raise ValueError(f"the tool {quoted(definition, 70)}: {error}") from error
    return tool


@lru_cache(maxsize=REMEMBERED)
def _loosely(output: str) -> tuple[Call, ...]:
    """Its calls, also if their JSON is as Python writes it, with each value typed by its tool."""
    calls = read_calls(output).calls or read_calls("".join(unwrapped_json(output))).calls
    return tuple(
        call
        if call.positional or call.untyped
        else Call(call.name, {k: _as_text(v) for k, v in call.arguments.items()}, untyped=True)
        for call in calls
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


class ToolCall(Scorer):
    """Parallel calls may come in any order. If the reference makes no call, no call is right."""

    stages = ("present", "parses", "known_name", "valid_arguments", "right_values")
    reads_columns = False

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        super().__init__(items, options)
        self._tool = cache(_tool)
        self._expectations: dict[int, _Expected] = {}

    def _expected(self, target: Target) -> _Expected:
        if id(target) not in self._expectations:
            try:
                tools = [self._tool(json.dumps(tool, default=str)) for tool in target.tools]
                self._expectations[id(target)] = _Expected(target, tools)
            except ValueError as error:
                raise InputError(str(error)) from error
        return self._expectations[id(target)]

    def fault(self, item: Sample) -> str | None:
        try:
            self._expected(item.target)
        except InputError as error:
            return str(error)
        return None

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        return [self._score(sample.answer, sample.target) for sample in samples]

    def _score(self, output: str, target: Target) -> Score:
        expected, (present, calls) = self._expected(target), read_calls(output)
        if self._are_right(calls, expected) if present else () in expected.answers:
            return Score(1.0, self.read(output))
        stage = self._stage(output, target)
        reason = f"fails at: {stage.replace('_', ' ')}"
        if stage == "right_values":
            called, wanted = self.read(output), [self.read(text) for text in target.references]
            if called not in wanted:
                reason = f"it calls {called}, where the reference has {wanted[0]}"
        only_form = stage in _STAGES_OF_FORM and self._are_right(_loosely(output), expected)
        if only_form:
            reason += f"; {ONLY_FORM}"
        return Score(0.0, self.read(output), reason, stage, only_form)

    def _are_right(self, calls: Sequence[Call], expected: _Expected) -> bool:
        if not calls or any(call.name not in expected.tools for call in calls):
            return False
        meaning = expected.meaning(calls)
        # Where a reference breaks its own schema, an answer that equals it is not blamed.
        return any(
            meaning == wanted and (expected.valid(calls) or not expected.valid(answer))
            for wanted, answer in zip(expected.meanings, expected.answers, strict=True)
        )

    def _stage(self, output: str, target: Target) -> str:
        """A call where none is wanted fails at "present", as a missing one does."""
        expected, (present, calls) = self._expected(target), read_calls(output)
        if not present or not any(expected.answers):
            return "present"
        if not calls:
            return "parses"
        if any(call.name not in expected.tools for call in calls):
            return "known_name"
        return "right_values" if expected.valid(calls) else "valid_arguments"

    def read(self, text: str) -> str | None:
        present, calls = read_calls(text)
        return (", ".join(sorted(call.name for call in calls)) or None) if present else "no call"
