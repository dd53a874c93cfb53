"""A user's JSON Schema, applied so that it fetches nothing and cannot hang a run."""

import graphlib
import json
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

from sway.errors import InputError, first_line, listing, quoted
from sway.scorers.patterns import compile_pattern, matches

TIMEOUT = 5.0  # seconds of this thread's work, for one value

_REFS = ("$ref", "$dynamicRef", "$recursiveRef")
_ON_THE_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_deadline: ContextVar[float] = ContextVar("deadline")


class Schema:
    """Raises ValueError, with the cause and the fix, for a schema that cannot be applied."""

    def __init__(self, schema: Any) -> None:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        if not isinstance(schema, dict | bool):
            raise ValueError('the schema is not a mapping. Write one such as {"type": "object"}.')
        try:
            schema = json.loads(json.dumps(schema, allow_nan=False))
            draft = validators.validator_for(schema, default=Draft202012Validator)
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"the schema cannot be read: {first_line(error)}. "
                "Use only JSON values in it, and put dates in quotes."
            ) from error
        if isinstance(schema, dict) and schema and not schema.keys() & draft.VALIDATORS.keys():
            inner = next(
                (key for key in ("schema", "json_schema", "parameters") if key in schema), None
            )
            raise ValueError(
                f"the schema would accept anything, since {listing(map(quoted, schema))} constrain "
                + (
                    f'nothing. Give only what stands under "{inner}".'
                    if inner
                    else 'nothing. Write one such as {"type": "object", "required": ["name"]}.'
                )
            )
        _prepare(schema, draft)
        self._validator = _guarded(draft)(schema, registry=Registry())

    def fault(self, value: Any) -> str | None:
        """Where and how the value breaks the schema."""
        from jsonschema.exceptions import best_match

        _deadline.set(time.thread_time() + TIMEOUT)
        try:
            error = best_match(self._validator.iter_errors(value))
        except (RecursionError, OverflowError):
            return "it is too deep or too large to check"
        return None if error is None else f"at {error.json_path}: {error.message[:200]}"


def _prepare(schema: Any, draft: Any) -> None:
    """Check every part that validation can reach, following `$ref` as it would."""
    from referencing import Registry
    from referencing.jsonschema import specification_with

    _check(schema, draft)
    dialect = specification_with(draft.ID_OF(draft.META_SCHEMA))
    todo = [(schema, Registry().resolver_with_root(dialect.create_resource(schema)))]
    leads_to: dict[int, list[int]] = {}
    keywords: set[str] = set()
    while todo:
        node, resolver = todo.pop()
        if not isinstance(node, dict) or id(node) in leads_to:
            continue
        node.pop("$schema", None)  # it would switch back to a validator with no guards
        keywords.update(node)
        leads_to[id(node)] = [id(part) for part in _applied_in_place(node)]
        for pattern in (node.get("pattern", ""), *node.get("patternProperties", ())):
            compile_pattern(pattern)
        for ref in (node[key] for key in _REFS if key in node):
            found = _resolve(ref, resolver)
            if id(found.contents) not in leads_to:
                _check(found.contents, draft)
            leads_to[id(node)].append(id(found.contents))
            todo.append((found.contents, found.resolver))
        for part in (*dialect.subresources_of(node), *_applied_in_place(node)):
            if isinstance(part, dict):
                todo.append((part, resolver.in_subresource(dialect.create_resource(part))))
    if {"patternProperties", "unevaluatedProperties"} <= keywords:
        raise ValueError(
            "the schema has both patternProperties and unevaluatedProperties, whose patterns "
            "cannot be given a time limit. Use additionalProperties instead."
        )
    try:
        graphlib.TopologicalSorter(leads_to).prepare()
    except graphlib.CycleError:
        raise ValueError(
            "the schema has a $ref that leads back to itself without end. "
            "A schema may refer to itself only under a keyword such as properties or items."
        ) from None


def _check(schema: Any, draft: Any) -> None:
    from jsonschema import SchemaError

    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise ValueError(
            f"the schema is not valid at {error.json_path}: {error.message[:200]}. "
            "Correct it there."
        ) from error
    except RecursionError:
        raise ValueError("the schema is nested too deeply. Move parts into $defs.") from None


def _resolve(ref: Any, resolver: Any) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        return resolver.lookup(ref)
    except (Unresolvable, ValueError, TypeError, AttributeError):
        raise ValueError(
            f"the $ref {quoted(ref, 80)} points to nothing inside the schema, and nothing is "
            'fetched. Copy that part into $defs, and refer to it as "#/$defs/name".'
        ) from None


def _applied_in_place(node: dict[str, Any]) -> Iterator[Any]:
    for key in _ON_THE_SAME_VALUE:
        part = node.get(key, [])
        yield from part if isinstance(part, list) else [part]
    for key in ("dependentSchemas", "dependencies"):
        if isinstance(node.get(key), dict):
            yield from node[key].values()


@cache
def _guarded(draft: Any) -> Any:
    """The draft's validator with a time limit. Its own keywords use `re`, which has none."""
    from jsonschema import validators

    keywords = {
        **draft.VALIDATORS,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    extend: Callable[..., Any] = validators.extend
    return extend(draft, {name: _timed(keyword) for name, keyword in keywords.items()})


def _timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        if time.thread_time() > _deadline.get():
            raise InputError(
                f"the schema took more than {TIMEOUT:g} s on one answer. "
                "Simplify it: look for anyOf, oneOf or allOf nested through $ref."
            )
        return keyword(*arguments)

    return timed


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"{quoted(value)} does not match {quoted(pattern)}")


def _pattern_properties(validator: Any, parts: Any, value: Any, schema: Any) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        for pattern, part in parts.items():
            if matches(pattern, key):
                yield from validator.descend(value[key], part, path=key, schema_path=pattern)


def _additional_properties(validator: Any, part: Any, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    extra = [
        key
        for key in (value if isinstance(value, dict) else ())
        if key not in schema.get("properties", ())
        and not any(matches(pattern, key) for pattern in schema.get("patternProperties", ()))
    ]
    if part is False and extra:
        yield ValidationError(f"the schema does not allow {listing(map(quoted, extra))}")
        return
    for key in extra:
        yield from validator.descend(value[key], part, path=key)
