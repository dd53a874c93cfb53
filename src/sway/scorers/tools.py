"""A tool's definition: which arguments are valid, and which are the same."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any

from sway.scorers.reading.call_formats import Call
from sway.scorers.reading.form import python_value
from sway.scorers.reading.json_text import canonical, parse_json
from sway.scorers.schemas import Schema

_TYPES = {
    **dict.fromkeys(["dict", "object"], "object"),
    **dict.fromkeys(["list", "tuple", "set", "array"], "array"),
    **dict.fromkeys(["float", "double", "number"], "number"),
    **dict.fromkeys(["int", "integer"], "integer"),
    **dict.fromkeys(["str", "string"], "string"),
    **dict.fromkeys(["bool", "boolean"], "boolean"),
}
_PARAMETER_KEYS = ("parameters", "input_schema", "parameter_definitions")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_PARTS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


class Tool:
    """Raises ValueError for a definition with no name. `schema` does for bad parameters."""

    def __init__(self, definition: dict[str, Any]) -> None:
        inner = definition.get("function")
        fields = inner if isinstance(inner, dict) else definition
        if not isinstance(fields.get("name"), str):
            raise ValueError('it has no name. Give it "name" and "parameters".')
        self.name: str = fields["name"]
        given: Any = next(filter(None, map(fields.get, _PARAMETER_KEYS)), {})
        self.parameters = _standard(_from_signature(given) if _is_signature(given) else given)

    @cached_property
    def schema(self) -> Schema:
        """An argument that the tool does not list is invalid, unless its schema allows others."""
        listed = _properties(self.parameters) and not {"$ref", *_PARTS} & set(self.parameters)
        closed = {**self.parameters, "additionalProperties": False} if listed else self.parameters
        return Schema(closed)

    def arguments(self, call: Call) -> dict[str, Any]:
        """By name, and with the types that the format left out."""
        properties = _properties(self.parameters)
        if call.untyped:
            return {key: _typed(text, properties.get(key)) for key, text in call.arguments.items()}
        names = [name for name in properties if name not in call.arguments]
        names += map(str, range(len(call.positional)))
        return dict(zip(names, call.positional, strict=False)) | call.arguments

    def accepts(self, call: Call) -> bool:
        return self.schema.fault(self.arguments(call)) is None

    def meaning(self, call: Call) -> Hashable:
        """Equal for calls that differ only in defaults, or in the case of text."""
        return self.name, canonical(_essential(self.arguments(call), self.parameters))


def _properties(schema: Any) -> dict[str, Any]:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def _is_signature(parameters: Any) -> bool:
    """Whether each name leads straight to its type or description, as in xLAM, with no schema
    round them. In a schema, "type" is text and "properties" has no type of its own."""
    return (
        isinstance(parameters, dict)
        and bool(parameters)
        and all(
            isinstance(one, dict) and isinstance(one.get("type", one.get("description")), str)
            for one in parameters.values()
        )
    )


def _from_signature(parameters: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A type such as "int, optional" says what may be left out. A "default" does not, since xLAM
    also gives one as an example of what is required."""
    properties, required = {}, []
    for name, fields in parameters.items():
        written = fields.get("type", "")
        rest = {key: value for key, value in fields.items() if key != "type"}
        properties[name] = _python_type(written) | rest
        if fields.get("required", not re.search("(?i)optional|default|none", written)) is True:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def _python_type(written: str) -> dict[str, Any]:
    """The schema of an annotation such as List[int]. One that JSON lacks allows any value."""
    found = re.match(r"\s*(?:typing\.)?(\w+)(?:\[(.*)\])?\s*(?:,|$)", written)
    name, inner = (found[1].lower(), found[2]) if found else ("", None)
    if name not in _TYPES:
        return {}
    if name == "list" and inner:
        return {"type": "array", "items": _python_type(inner)}
    return {"type": _TYPES[name]}


def _standard(schema: Any) -> Any:
    """As JSON Schema, where the types were Python's or BFCL's."""
    if isinstance(schema, list):
        return [_standard(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    schema = schema | {key: _standard(schema[key]) for key in _PARTS if key in schema}
    for key in _MAPS:
        if isinstance(schema.get(key), dict):
            parts = schema[key].items()
            schema[key] = {name: _standard(part) for name, part in parts if part is not None}
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    if "type" in schema:
        given = schema.pop("type")
        names = [str(name).lower() for name in (given if isinstance(given, list) else [given])]
        if schema.get("nullable") is True:
            names.append("null")
        if "any" not in names:
            types = list(dict.fromkeys(_TYPES.get(name, name) for name in names))
            schema["type"] = types[0] if len(types) == 1 else types
    return schema


def _types(schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return []
    own = schema.get("type", [])
    options = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return ([own] if isinstance(own, str) else own) + [t for one in options for t in _types(one)]


def _typed(text: str, schema: Any) -> Any:
    """The value of a text, written as JSON or as Python prints it, unless text is wanted."""
    types = _types(schema)
    if "string" in types and not ("null" in types and text in ("null", "None")):
        return text
    try:
        return parse_json(text)
    except ValueError:
        try:
            return python_value(text)
        except ValueError:
            return text


def _essential(value: Any, schema: Any) -> Any:
    """Without the case of text, and without optional members that hold their default."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, str):
        return value.strip().casefold()
    if isinstance(value, list):
        return [_essential(one, schema.get("items")) for one in value]
    if not isinstance(value, dict):
        return value
    properties, required = _properties(schema), schema.get("required", ())
    members = {key: _essential(one, properties.get(key)) for key, one in value.items()}
    return {
        key: one
        for key, one in members.items()
        if key in required
        or key not in properties
        or canonical(one) != canonical(_default(properties[key]))
    }


def _default(schema: Any) -> Any:
    default = schema.get("default") if isinstance(schema, dict) else None
    return _essential(_typed(default, schema) if isinstance(default, str) else default, schema)
