import json

import pytest

from sway.errors import InputError
from sway.scorers import patterns
from sway.suite.items.questions import Target

from helpers.scoring import sample, scored, scorer

WEATHER = {
    "name": "get.weather",
    "parameters": {
        "type": "dict",
        "properties": {
            "zip": {"type": "string"},
            "days": {"type": "float"},
            "unit": {"type": "string", "enum": ["c", "f"], "default": "c"},
            "hours": {"type": "tuple", "items": {"type": "integer"}},
            "rain": {"type": "boolean", "default": "false"},
            "type": {"type": "any"},
        },
        "required": ["zip"],
    },
}
TOOLS = (WEATHER, {"type": "function", "function": {"name": "now"}})
ARGS = '{"zip": "75001", "days": 2}'
CALL = f'{{"name": "get.weather", "arguments": {ARGS}}}'
NOW = '{"name": "now", "arguments": {}}'
FORMATS = [
    CALL,
    f"Sure:\n```json\n[{CALL}]\n```",
    json.dumps({"tool_calls": [{"function": {"name": "get.weather", "arguments": ARGS}}]}),
    f"Let me see.\n<tool_call>\n{CALL}\n</tool_call>",
    "<tool_call>\n<function=get.weather>\n<parameter=zip>\n75001\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>get.weather\n<arg_key>zip</arg_key>\n<arg_value>75001</arg_value><arg_key>days</arg_key><arg_value>2</arg_value></tool_call>",
    '<x:invoke name="get.weather">\n<x:parameter name="zip" string="true">75001</x:parameter><x:parameter name="days">2</x:parameter></x:invoke>',
    f"[TOOL_CALLS] [{CALL}]</s>",
    f"[TOOL_CALLS]get.weather[ARGS]{ARGS}",
    f"<|python_tag|>{CALL.replace('arguments', 'parameters')}<|eom_id|>",
    f"<function=get.weather>{ARGS}</function>",
    "[get.weather(zip='75001', days=2.0, rain=false)]",
    'get.weather("75001", days=2)',
    "```tool_code\nget.weather(zip='75001', days=2)\n```",
    "<|tool_call_start|>[get.weather(zip='75001', days=2)]<|tool_call_end|>",
    f"<|channel|>commentary to=functions.get.weather <|constrain|>json<|message|>{ARGS}<|call|>",
    f" to=functions.get.weather<|channel|>commentary json<|message|>{ARGS}",
    '<|tool_call>call:get.weather{days:2,zip:<|"|>75001<|"|>}<tool_call|>',
    f"<\uff5ctool▁call▁begin\uff5c>function<\uff5ctool▁sep\uff5c>get.weather\n```json\n{ARGS}\n```<\uff5ctool▁call▁end\uff5c>",
]


def stage(output, reference=f"[{CALL}]", tools=TOOLS, calls=True):
    target = Target((reference,), tools, calls)
    found = scored("tool_call", output, target)
    assert found.value == (found.stage is None)
    return found.stage


def call(**arguments):
    return json.dumps({"name": "get.weather", "arguments": {"zip": "75001", "days": 2} | arguments})


@pytest.mark.parametrize("text", FORMATS)
def test_each_format_is_read_as_output_and_as_reference(text):
    assert stage(text) is None
    assert stage(CALL, text, calls=False) is None
    assert stage(text.replace("75001", "75002")) == "right_values"
    assert stage(text.replace("get.weather", "get.wether")) == "known_name"
    assert stage(text, "[]") == "present"


@pytest.mark.parametrize("text", FORMATS)
def test_a_call_cut_short_is_never_right(text):
    for end in range(text.index("75001") + 5):
        assert stage(text[:end]) is not None


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("It is sunny.", "present"),
        ('{"name": "Bob"}', "present"),
        (CALL[:-1], "parses"),
        (CALL + "}", "parses"),
        (CALL.replace('"', "'"), "parses"),
        (CALL.replace("2", "NaN"), "parses"),
        ("<tool_call></tool_call>", "parses"),
        ("get.weather(zip=open('x'))", "parses"),
        (call(days="2"), "valid_arguments"),
        (call(days=True), "valid_arguments"),
        (call(unit="C"), "valid_arguments"),
        (call(hours=["a"]), "valid_arguments"),
        (call(invented=1), "valid_arguments"),
        ("get.weather(days=2)", "valid_arguments"),
        (call(unit="f"), "right_values"),
        (call(type=[1]), "right_values"),
        (NOW, "right_values"),
        (CALL + CALL, "right_values"),
        (call(unit="c", rain=False, days=2.0), None),
    ],
)
def test_where_an_output_falls_off(output, expected):
    assert stage(output) == expected


def test_defaults_and_case_do_not_matter():
    assert stage(CALL, call(unit="c")) is None
    assert stage(CALL, call(unit="f")) == "right_values"
    assert stage(call(zip="sw1a"), call(zip="SW1A")) is None


def test_parallel_calls_in_any_order():
    both = f"[{CALL}, {NOW}]"
    assert stage(f"<tool_call>{NOW}</tool_call>\n<tool_call>{CALL}</tool_call>", both) is None
    assert stage("[now(), get.weather(zip='75001', days=2)]", both) is None
    assert stage(CALL, both) == "right_values"


@pytest.mark.parametrize(
    "text", ["I cannot.", "now() is no help.", "f(x) = x^2", "[]", "```python\nprint(1)\n```"]
)
def test_no_call_is_right_when_the_reference_makes_none(text):
    assert stage(text, "[]") is None
    assert stage(text, "Sorry, no tool fits.", calls=False) is None


def test_without_tools_the_references_give_the_names():
    assert stage(CALL, tools=()) is None
    assert stage(NOW, tools=()) == "known_name"


def test_a_reference_that_breaks_its_schema_can_still_be_matched():
    assert stage(call(days="two"), call(days="two")) is None


@pytest.mark.parametrize(
    ("reference", "tool", "cause"),
    [
        (CALL[:-1], WEATHER, "does not parse"),
        (NOW, WEATHER, "not among the item's tools"),
        (NOW, {}, "no name"),
        (NOW, {"name": "now", "parameters": {"type": "thing"}}, "not valid"),
        (NOW, {"name": "now", "parameters": {"$ref": "other.json"}}, "nothing is fetched"),
    ],
)
def test_faults_name_the_cause(reference, tool, cause):
    target = Target((reference,), (tool,), calls=True)
    assert cause in scorer("tool_call", target).fault(sample(target=target))


def test_a_tools_pattern_cannot_hang(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT", 0.05)
    tool = {"name": "f", "parameters": {"properties": {"x": {"pattern": "^(a|aa)+$"}}}}
    with pytest.raises(InputError, match="did not finish"):
        stage(f"f(x='{'a' * 80}!')", "f(x='a')", (tool,), calls=False)


def test_a_call_to_another_tool_is_named_as_such():
    target = Target((f"[{CALL}]",), TOOLS, True)
    said = [scored("tool_call", text, target).reason for text in (NOW, call(unit="f"))]
    assert said == ["it calls now, where the reference has get.weather", "fails at: right values"]
