import json
import math

import pytest

import sway
from sway.suite.items.readers import decoding, documents, json_values

from helpers import harness

VALUES = [{"a": [True, None, -1.5e10], "b": 'é\\"' * 40}, 12345.678, "text", [], {"c": "😀"}] * 3


@pytest.fixture(params=[7, 100, 9999])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", request.param)

    def with_reader(reader, text):
        (tmp_path / "a.json").write_text(text, encoding="utf-8")
        return list(reader(tmp_path / "a.json", print))

    return with_reader


def test_each_value_comes_with_the_line_that_it_starts_on(read):
    lines = "\n".join(map(json.dumps, VALUES))
    assert read(json_values.read_values, lines) == list(enumerate(VALUES, 1))
    mixed = '1 2,\n\n{"a": 3} {\n "b": "x\ny"\n}\n[\n4]'
    expected = [(1, 1), (1, 2), (3, {"a": 3}), (3, {"b": "x\ny"}), (7, [4])]
    assert read(json_values.read_values, mixed) == expected
    with pytest.raises(sway.InputError, match=r'a.json:16: not valid JSON.* at "oops}"'):
        read(json_values.read_values, f'{lines}\n{{"a": oops}}\n{lines}')
    with pytest.raises(
        sway.InputError, match=r"a.json:3: not valid JSON in the record from line 2"
    ):
        read(json_values.read_values, '1\n{"a":\noops}')


@pytest.mark.parametrize(
    "odd", [1, math.inf, 10**30, "half \ud83d", "\ud83dA", "\ude00"], ids=ascii
)
def test_a_streamed_list_holds_what_json_reads(read, odd):
    values = [*VALUES, odd, *VALUES]
    assert read(json_values.read_elements, json.dumps(values, indent=2)) == values


@pytest.mark.parametrize("text", ["[1,\n2", "[1\n2]", "[1, 2]\n3", "[1,\n, 2]", "[1]\n[2]"])
def test_a_broken_list_is_refused_with_its_line(read, text):
    with pytest.raises(sway.InputError, match="a.json:2: not valid JSON"):
        read(json_values.read_elements, text)


def test_a_repeated_key_in_a_streamed_list_is_refused(read):
    with pytest.raises(sway.InputError, match='"a" occurs twice'):
        read(json_values.read_elements, '[{"a": 1}, {"a": 1, "a": 2}]')


def test_a_long_list_is_streamed_to_the_same_items(tmp_path):
    texts = [f"{i} {'word ' * 200}." for i in range(1500)]
    (tmp_path / "a.json").write_text(json.dumps([{"text": text} for text in texts], indent=1))
    assert (tmp_path / "a.json").stat().st_size > 1.4 * documents.STREAM_LISTS_OVER
    items = harness.items(str(tmp_path / "a.json"))
    assert [item.text for item in items] == texts
    assert items.places[-1].endswith("a.json, item 1500")
