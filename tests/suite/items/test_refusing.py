"""A bad file is refused at once, and in few words."""

import json

import openpyxl
import pytest
import yaml

import sway
from sway.suite import yaml_tree
from sway.suite.items import load
from sway.suite.items.readers import decoding, documents, workbook

from helpers import harness

ROWS = [{"prompt": f"q{n}", "completion": "- a\n- b"} for n in range(12)]
BY_TOPIC = {"law": ROWS[:6], "sql": ROWS[6:]}
COLUMNS = {key: [row[key] for row in ROWS] for key in ROWS[0]}
FILES = {
    "lines.jsonl": "\n".join(map(json.dumps, ROWS)),
    "commas.jsonl": ",\n".join(map(json.dumps, ROWS)),
    "pretty.jsonl": "".join(json.dumps(row, indent=0) for row in ROWS),
    "list.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"items": ROWS}),
    "topics.json": json.dumps(BY_TOPIC),
    "list.yaml": yaml.safe_dump(ROWS),
    "wrapped.yaml": yaml.safe_dump({"items": ROWS}, default_style="|"),
    "columns.yaml": yaml.safe_dump(COLUMNS),
    "topics.yaml": yaml.safe_dump(BY_TOPIC),
    "flow.yaml": json.dumps(ROWS),
    "book.xlsx": None,
}


@pytest.mark.parametrize("name", FILES)
def test_one_row_too_many_is_refused_before_any_is_checked(tmp_path, monkeypatch, name):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 64)
    monkeypatch.setattr(documents, "STREAM_LISTS_OVER", 100)
    if FILES[name]:
        (tmp_path / name).write_text(FILES[name])
    else:
        book = openpyxl.Workbook()
        for cells in (["My items"], list(ROWS[0]), *(list(row.values()) for row in ROWS)):
            book.active.append(cells)
        book.active["A40"].font = openpyxl.styles.Font(bold=True)  # formatted, and empty
        book.save(tmp_path / name)
    monkeypatch.setattr(load, "MAX_ITEMS", 12)
    assert len(harness.items(str(tmp_path / name))) == 12
    monkeypatch.setattr(load, "MAX_ITEMS", 11)
    monkeypatch.setattr(load, "_validate", None)
    monkeypatch.setattr(workbook, "_load", None)
    if name in ("list.yaml", "wrapped.yaml", "columns.yaml"):
        monkeypatch.setattr(yaml_tree, "parse", None)
    with pytest.raises(sway.InputError, match="over the limit of 11 items"):
        harness.items(str(tmp_path / name))


def refusal(folder, rows):
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(sway.InputError) as raised:
        harness.items(str(folder / "a.jsonl"))
    return str(raised.value).splitlines()


@pytest.mark.parametrize(
    "bad",
    [
        lambda n: {"messages": [{"role": f"speaker {n}", "content": "a"}]},
        lambda n: {"text": "a", "id": f"row {n // 2}"},
        lambda n: {"topic": str(n)},
        lambda n: {"text": {"n": n}},
    ],
)
def test_a_mistake_in_many_rows_is_told_once(tmp_path, bad):
    (line,) = refusal(tmp_path, ["fine", *map(bad, range(40))])
    assert "The same goes for lines " in line
    assert line.count("a.jsonl") <= 2


def test_each_kind_of_mistake_is_told(tmp_path):
    first, second = refusal(tmp_path, ["fine", *[{"topic": "a"}] * 4, {"text": {}}])
    assert "a.jsonl:2: " in first
    assert first.endswith("The same goes for lines 3, 4, 5.")
    assert "a.jsonl:6: " in second


def test_problems_from_any_source_are_told_once():
    long = [f"a.csv, row {n}: it has {n},000 tokens. Shorten it." for n in (1, 2, 3)]
    fields = [f'suite.yaml:{n}: unknown field "f{n}".' for n in (1, 2, 3)]
    told = str(sway.InputError(*long, *fields)).splitlines()
    assert told == [f"{long[0]} The same goes for rows 2, 3.", *fields]
