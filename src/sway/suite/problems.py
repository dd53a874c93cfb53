"""Pydantic's validation errors, reworded to name the line, the value and the fix."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from sway.errors import InputError, did_you_mean, quoted
from sway.suite.yaml_tree import Map, Seq

_EXPECTED = {
    "model_type": "a mapping of fields",
    "model_attributes_type": "a mapping of fields",
    "dict_type": "a mapping",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "text",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number, such as 0.5",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


class Located(ValueError):
    """Raised by a validator whose problems already name their own file and line."""


def explain(
    error: ValidationError, model: type[BaseModel], data: Any, place: str, subject: str = ""
) -> Iterator[str]:
    """One message for each problem. `place` is a file if `data` has lines, or else a place."""
    for problem in error.errors(include_url=False):
        cause = problem.get("ctx", {}).get("error")
        if isinstance(cause, Located):
            yield from cause.args
            continue
        line, path = _follow(data, problem["loc"])
        where = f"{place}:{line}" if line else place
        yield ": ".join(part for part in (where, subject, _word(problem, model, path)) if part)


def _word(problem: Mapping[str, Any], model: type[BaseModel], path: list[str]) -> str:
    kind, value, context = problem["type"], problem["input"], problem.get("ctx", {})
    field = f'"{".".join(path)}"' if path else "the value"
    if kind == "extra_forbidden":
        owner = _model_at(model, problem["loc"][:-1])
        return f"unknown field {field}. {did_you_mean(path[-1], owner.model_fields, 'Fields')}"
    if kind == "missing":
        return f'"{".".join([*path, str(problem["loc"][-1])])}" is missing. Add it.'
    if kind == "value_error":
        return f"{field}: {context['error']}" if path else str(context["error"])
    if kind in ("too_short", "string_too_short") and not str(value or "").strip():
        return f"{field} is empty. Fill it in."
    if kind == "literal_error":
        expected = context["expected"].replace("'", "")
    else:
        expected = _EXPECTED.get(kind) or problem["msg"].removeprefix("Input should be ")
    if expected == problem["msg"]:
        return f"{field}: {expected[0].lower()}{expected[1:]}."
    found = {dict: "a mapping", list: "a list"}
    shown = next((word for type_, word in found.items() if isinstance(value, type_)), quoted(value))
    return f"{field} must be {expected}, not {shown}."


def _follow(data: Any, loc: tuple[int | str, ...]) -> tuple[int | None, list[str]]:
    """Walk the data along an error's location: the last line seen, and the keys that exist."""
    line = data.line if isinstance(data, Map | Seq) else None
    path = []
    for key in loc:
        if (isinstance(data, dict) and key in data) or (
            isinstance(data, list) and isinstance(key, int) and key < len(data)
        ):
            line = getattr(data, "lines", {}).get(key, line)
            path.append(str(key + 1) if isinstance(key, int) else key)
            data = data[key]  # type: ignore[index]
    return line, path


def _model_at(model: type[BaseModel], loc: tuple[int | str, ...]) -> type[BaseModel]:
    for key in loc:
        if isinstance(key, str) and key in model.model_fields:
            model = _model_in(model.model_fields[key].annotation) or model
    return model


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


@contextmanager
def located() -> Iterator[None]:
    """Let a validator report a reader's refusal, which already names its file."""
    try:
        yield
    except InputError as error:
        raise Located(*error.problems) from None
