"""Print docs/reference.md, from the same specs that check a suite. `make schemas` runs this."""

import json
from collections.abc import Iterator
from typing import Any

from sway.suite import registry
from sway.suite.schema import suite_schema
from sway.suite.spec import ProbeSpec

Schema = dict[str, Any]

INTRODUCTION = """\
# Suite reference

Every field, generated from the specs by `make schemas`. [Suites](suites.md) explains how they fit
together. *Items* are an inline list, the name of a file or a data set, or an
[ItemSource](#itemsource)."""

_TYPES = {"string": "text", "boolean": "true or false", "object": "mapping"}
_LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_HEADINGS = {"ModelsSpec": "Models", "ModelSpec": "Model"}


def kind_of(field: Schema) -> str:
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        name = _HEADINGS.get(name, name)
        return f"[{name}](#{name.lower()})"
    if values := field.get("enum") or [*filter(None, [field.get("const")])]:
        return ", ".join(f"`{value}`" for value in values)
    if options := [
        option
        for option in field.get("anyOf", field.get("oneOf", ()))
        if option.get("type") != "null"
    ]:
        if any(option.get("$ref", "").endswith("/ItemSource") for option in options):
            rows = next(option["items"] for option in options if "items" in option)
            return f"items: {kind_of(rows)}"
        return " or ".join(dict.fromkeys(map(kind_of, options)))
    if field.get("type") == "array":
        return f"list of {kind_of(field['items'])}"
    limits = [f"{sign} {field[key]:.10g}" for key, sign in _LIMITS.items() if key in field]
    name = field.get("type", "anything")
    return " ".join([_TYPES.get(name, name), ", ".join(limits)]).strip()


def section(title: str, model: Schema, leave_out: Schema | None = None) -> Iterator[str]:
    """A heading and a table of fields, without those that are just as in `leave_out`."""
    rows = ["| Field | Takes | Default | Meaning |", "|---|---|---|---|"]
    for name, field in model["properties"].items():
        if leave_out is None or (name != "kind" and field != leave_out.get(name)):
            default = field.get("default")
            shown = "" if default in (None, []) else f"`{json.dumps(default).strip(chr(34))}`"
            shown = "required" if name in model.get("required", ()) else shown
            meaning = " ".join(field.get("description", "").split())
            rows.append(f"| `{name}` | {kind_of(field)} | {shown} | {meaning} |")
    yield title
    if description := model.get("description"):
        yield description
    yield "\n".join(rows)


def reference() -> str:
    kinds = registry.kinds()
    schema = suite_schema(kinds)
    models, common = dict(schema["$defs"]), ProbeSpec.model_json_schema()
    parts = [INTRODUCTION, *section("## The file", {**schema, "description": None})]
    for name in ("ModelsSpec", "ModelSpec", "Defaults"):
        parts += section(f"### {_HEADINGS.get(name, name)}", models.pop(name))
    for name in ("ItemSource", "Engine"):
        parts += section(f"### {name}", models.pop(name))
    parts += section("## Every probe", {**common, "description": None})
    for kind in kinds:
        main = registry.probe_class(kind)
        for spec in (main, *main.variants()):
            model = models.pop(spec.__name__)
            model["properties"] = {
                n: f for n, f in model["properties"].items() if n not in spec.idle
            }
            title = f"### `{kind}`" if spec is main else f"#### `{kind}`: {model['title']}"
            parts += section(title, model, common["properties"])
    parts.append("## Rows of items")
    for name, model in models.items():
        parts += section(f"### {name}", model)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
