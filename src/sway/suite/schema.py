"""JSON Schemas for the suite and the report, generated from the models that check them."""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from sway.results.report import Report
from sway.suite.registry import probe_class
from sway.suite.spec import Envelope

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def suite_schema(kinds: Iterable[str]) -> dict[str, Any]:
    classes = {kind: _with_variants(kind) for kind in kinds}
    schema, refs = _generate(Envelope, classes, "validation")
    schema["properties"]["suite"]["items"] = {
        "type": "object",
        "required": ["name", "kind"],
        "properties": {"kind": {"enum": list(classes)}},
        "allOf": [_when(kind, ref) for kind, ref in refs.items()],
    }
    return schema


def report_schema(kinds: Iterable[str]) -> dict[str, Any]:
    evidence = {
        kind: [
            found
            for spec in _with_variants(kind)
            if hasattr(spec, "evidence_type")
            for found in (spec.evidence_type, *getattr(spec, "other_evidence_types", ()))
        ]
        for kind in kinds
    }
    schema, refs = _generate(Report, {k: v for k, v in evidence.items() if v}, "serialization")
    schema["$defs"]["ProbeResult"]["allOf"] = [
        _when(kind, {"properties": {"evidence": {"anyOf": [ref, {"maxProperties": 0}]}}})
        for kind, ref in refs.items()
    ]
    return schema


def _with_variants(kind: str) -> list[Any]:
    spec = probe_class(kind)
    return [spec, *spec.variants()]


def _generate(
    root: Any, by_kind: dict[str, list[Any]], mode: JsonSchemaMode
) -> tuple[dict[str, Any], dict[str, Any]]:
    models = dict.fromkeys([root, *(model for own in by_kind.values() for model in own)])
    refs, shared = models_json_schema([(model, mode) for model in models])
    definitions = shared["$defs"]
    schema = {"$schema": _DIALECT, **definitions.pop(root.__name__), "$defs": definitions}
    either = {kind: [refs[model, mode] for model in own] for kind, own in by_kind.items()}
    return schema, {kind: {"anyOf": own} if own[1:] else own[0] for kind, own in either.items()}


def _when(kind: str, then: dict[str, Any]) -> dict[str, Any]:
    return {"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": then}
