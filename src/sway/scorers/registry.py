"""Scorers by name: the built-in ones, and plugins in the `sway.matches` entry-point group."""

import inspect
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from sway.errors import InputError, did_you_mean, quoted
from sway.scorers.base import Scorer
from sway.scorers.function import Function, names_a_function
from sway.suite.registry import load_plugin

GROUP = "sway.matches"

_BUILT_IN = {
    "chrf": "chrf:ChrF",
    "choice": "choice:Choice",
    "code": "code:Code",
    "contains": "literal:Contains",
    "exact": "literal:Exact",
    "f1": "f1:F1",
    "grounded": "grounded:Grounded",
    "json": "json_value:Json",
    "judge": "judge:Judge",
    "math": "maths:Math",
    "meaning": "meaning:Meaning",
    "number": "number:Number",
    "regex": "regex_match:Regex",
    "similarity": "similarity:Similarity",
    "sql": "sql:Sql",
    "syntax": "syntax:Syntax",
    "tool_call": "tool_call:ToolCall",
}


@cache
def _entry_points() -> dict[str, list[EntryPoint]]:
    """A plugin cannot take a built-in name."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name, []).append(entry)
    found.pop("auto", None)
    return found | {
        name: [EntryPoint(name, f"{__package__}.{place}", GROUP)]
        for name, place in _BUILT_IN.items()
    }


def scorer_names() -> list[str]:
    return sorted(_entry_points())


def scorer_class(name: str) -> type[Scorer]:
    """Import one scorer. A broken plugin harms only the suites that use it."""
    if names_a_function(name):
        return Function
    entries = _entry_points().get(name)
    if not entries:
        hint = did_you_mean(name, ["auto", *scorer_names()], "Matches")
        raise InputError(f"unknown match {quoted(name)}. {hint}")
    loaded = load_plugin(name, entries, "match")
    if not (isinstance(loaded, type) and issubclass(loaded, Scorer)) or inspect.isabstract(loaded):
        raise InputError(
            f'"{name}" is registered as {entries[0].value}. Make that a Match with a score '
            "method, or a Scorer with score_batch."
        )
    return loaded
