"""Whether an answer is valid as written."""

from collections.abc import Iterable
from typing import Any

from sway.errors import first_line, quoted
from sway.scorers.patterns import compile_pattern, matches
from sway.scorers.reading import MOST
from sway.scorers.reading.json_text import is_json_structure, parse_json
from sway.scorers.schemas import Schema


class Validator:
    """All that is given must hold. Raises ValueError for a schema or regex that cannot be used."""

    def __init__(self, schema: Any = None, regex: str | None = None, json: bool = False) -> None:
        self._schema = None if schema is None else Schema(schema)
        self._json = json or schema is not None
        self._regex = regex
        if regex is not None:
            compile_pattern(regex)

    def fault(self, text: str) -> tuple[str, str] | None:
        """A fixed category and a detail. Space around the answer is no fault."""
        if not self._json and not text.strip():  # whatever the pattern, nothing was answered
            return "does not match", "it is empty"
        if self._json:
            try:
                value = parse_json(text)
            except ValueError as error:
                return "not JSON", _why_not_json(text, error)
            if self._schema and (detail := self._schema.fault(value)):
                return "breaks the schema", detail
        if self._regex is not None and not any(
            matches(self._regex, one, whole=True) for one in {text, text.strip()}
        ):
            return "does not match", f"the whole answer must match {quoted(self._regex)}"
        return None


def _why_not_json(text: str, error: ValueError) -> str:
    if not text.strip():
        return "it is empty"
    return "it is inside a code fence" if text.lstrip().startswith("```") else first_line(error)


def infer_schema(references: Iterable[str]) -> dict[str, Any] | None:
    """Types, and as required the keys that are always there. None unless most are JSON."""
    from genson import SchemaBuilder  # type: ignore[import-untyped]

    texts = list(references)
    values = [parse_json(text) for text in texts if is_json_structure(text)]
    if not values or len(values) < MOST * len(texts):
        return None
    builder = SchemaBuilder(schema_uri=None)
    for value in values:
        builder.add_object(value)
    schema: dict[str, Any] = builder.to_schema()
    return schema
