import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sway.errors import InputError
from sway.probes.generation.validity import Validator, infer_schema
from sway.scorers import patterns, schemas
from sway.scorers.reading.json_text import parse_json

SLOW, BAIT = "^(a|aa)+$", "a" * 80 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    "text",
    ["", "NaN", "[-Infinity]", "1e999", "{'a': 1}", "[1,]", "{} {}", "```json\n{}\n```", '"a\nb"'],
)
def test_nothing_is_mended(text):
    assert Validator(json=True).fault(text)[0] == "not JSON"
    assert Validator(json=True).fault(f" {json.dumps(text)}\n") is None


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_invalid(depth):
    assert Validator(schema={"items": {"$ref": "#"}}).fault("[" * 100 + "]" * 100) is None
    with pytest.raises(ValueError, match="nested"):
        parse_json("[" * depth + "]" * depth)


def test_a_schema_says_where_it_is_broken():
    validator = Validator(
        schema={
            "properties": {"n": {"$ref": "#/$defs/n"}, "$ref": {"pattern": r"^\p{Lu}"}},
            "patternProperties": {"^x": {"type": "null"}},
            "additionalProperties": False,
            "$defs": {"n": {"type": "integer"}},
        }
    )
    assert validator.fault('{"n": 1, "x1": null, "$ref": "É"}') is None
    assert validator.fault('{"n": "1"}')[1].startswith("at $.n:")
    for text in ('{"x1": 1}', '{"y": 1}', '{"$ref": "é"}'):
        assert validator.fault(text)[0] == "breaks the schema"
    assert Validator(schema={}).fault("no")[0] == "not JSON"


def test_a_regex_matches_the_whole_answer():
    validator = Validator(regex="yes|no")
    assert validator.fault("no\n") is None
    assert validator.fault("yes sir")[0] == "does not match"


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("schema.json", "not a mapping"),
        ({"type": "text"}, r"not valid at \$.type"),
        ({"properties": {"a": {"pattern": "("}}}, "regex"),
        ({"$ref": "#/$defs/absent"}, "points to nothing"),
        ({"$ref": "#/x", "x": {"items": {"$ref": "other.json"}}}, "nothing is fetched"),
        ({"$ref": "#/required", "required": ["a"]}, "not valid"),
        ({"$ref": "#"}, "without end"),
        ({"anyOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"not": {"$ref": "#"}}}}, "without end"),
        ({"patternProperties": {"a": {}}, "unevaluatedProperties": False}, "time limit"),
    ],
)
def test_unusable_schemas_are_refused(schema, cause):
    with pytest.raises(ValueError, match=cause):
        Validator(schema=schema)


def test_a_file_that_exists_is_not_read(tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    with pytest.raises(ValueError, match="nothing is fetched"):
        Validator(schema={"$ref": path.as_uri()})


@pytest.mark.parametrize(
    "pattern",
    [
        "a{999999999}",
        "((a{999}){999}){999}",
        "(?x)a{99 999 999}",
        "(" * 30 + "a" + ")+" * 30,
        "(" * 5000 + ")" * 5000,
    ],
    ids=range(5),
)
def test_patterns_that_are_slow_to_compile_are_refused(pattern):
    Validator(regex=r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}[({]{64}.{0,100000}")
    with pytest.raises(ValueError, match="the regex"):
        Validator(regex=pattern)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"regex": SLOW}, BAIT),
        ({"schema": {"pattern": SLOW}}, f'"{BAIT}"'),
        (
            {"schema": {"additionalProperties": {}, "patternProperties": {SLOW: {}}}},
            f'{{"{BAIT}": 1}}',
        ),
        ({"schema": {"$schema": DRAFT_7, "pattern": SLOW, "items": {"$ref": "#"}}}, f'["{BAIT}"]'),
        ({"schema": {"items": {"$schema": DRAFT_7, "pattern": SLOW}}}, f'["{BAIT}"]'),
    ],
)
def test_a_slow_pattern_is_an_error_in_any_thread(monkeypatch, fields, text):
    monkeypatch.setattr(patterns, "TIMEOUT", 0.05)
    with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match=r"a\|aa"):
        pool.submit(Validator(**fields).fault, text).result()


def test_refs_that_multiply_cannot_hang(monkeypatch):
    monkeypatch.setattr(schemas, "TIMEOUT", 0.05)
    parts = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    with pytest.raises(InputError, match="took more than"):
        Validator(schema={"$ref": "#/$defs/0", "$defs": parts | {"40": {}}}).fault("1")


def test_an_inferred_schema_fixes_types_but_not_values():
    references = ['{"intent": "a", "n": 1}', '{"intent": "b"}'] * 3
    schema = infer_schema([*references, "oops"])
    assert "$schema" not in schema
    validator = Validator(schema=schema)
    assert not any(map(validator.fault, [*references, '{"intent": "new", "n": 7}']))
    assert all(map(validator.fault, ['{"n": 1}', '{"intent": 1}', "[]"]))
    assert infer_schema(["1", "two", "{}"]) is infer_schema([]) is None
