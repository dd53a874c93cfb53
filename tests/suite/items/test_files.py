import csv
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sway
from sway.runner.plan import plan
from sway.suite.context import LoadContext
from sway.suite.items.rows import Item, Row, unpack

from helpers import harness

ROWS = [
    {"id": "007", "text": 'Café, "crème"; 5 €', "topic": "no"},
    {"id": "2", "text": "two\nlines", "topic": "NA"},
    {"id": "3", "text": "null", "topic": "no"},
]
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


class Score(Row):
    step: int
    dec_cos: float


def table(delimiter=",", header=("id", "text", "topic")):
    out = io.StringIO()
    rows = [header, *(row.values() for row in ROWS)]
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def read(folder, name, data, row_type=Item, **mapping):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    context = LoadContext(folder=folder)
    found = harness.items({"path": name, "columns": mapping}, row_type, context)
    return [row.model_dump(exclude_none=True) for row in found], context.notes


FORMATS = {
    "a.jsonl": "\n\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
    "a.json": json.dumps(ROWS, indent=1, ensure_ascii=False),
    "wrapped.json": json.dumps({"meta": {"v": 1}, "examples": ROWS}),
    "columns.json": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "a.yaml": yaml.safe_dump(ROWS, allow_unicode=True),
    "a.csv": table(),
    "a.tsv": table("\t"),
    "semicolons.CSV": "sep=;\n" + table(";"),
    "header.csv": table(header=(" ID", "Text ", "TOPIC")),
    "blanks.csv": "\n,,\n" + table() + ",,\n\n",
    "titles.csv": "My prompts,,\nTopic,all,\n\n" + table(),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_every_format_as_people_save_it_gives_the_clean_rows(tmp_path, encoding, ending):
    for name, text in FORMATS.items():
        data = text.replace("\n", ending).encode(encoding)
        rows, notes = read(tmp_path, name, data)
        assert rows == ROWS, name
        assert any("Windows-1252" in n for n in notes) == (
            encoding == "cp1252" and not data.isascii()
        )
        assert any("2 lines above the header" in n for n in notes) == (name == "titles.csv")


def test_parquet_and_chats_in_tables(tmp_path):
    rows = [*ROWS, {"id": "4", "messages": CHAT}]
    filled = [dict.fromkeys(["text", "topic", "messages"]) | row for row in rows]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(filled), tmp_path / "a.parquet")
    assert read(tmp_path, "b.parquet", (tmp_path / "a.parquet").read_bytes())[0] == rows
    cell = json.dumps(CHAT).replace('"', '""')
    assert read(tmp_path, "a.csv", f'id,messages\n4,"{cell}"')[0] == rows[3:]


def test_lines_are_taken_as_written(tmp_path):
    lines = ["# no comment", "a, b\u2028c ", '"Quoted," she said']
    expected = [{"text": line} for line in lines]
    assert read(tmp_path, "a.txt", "\r\n\r\n".join(lines))[0] == expected
    assert read(tmp_path, "a.csv", "\n".join(["text", *lines]))[0] == expected


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"instruction": "Add", "input": "1 2", "output": 3}, {"prompt": "Add\n\n1 2", "completion": "3"}),
        ({"instruction": "Go", "input": "", "output": "No", "text": "x"}, {"prompt": "Go", "completion": "No"}),
        ({"Question": "Why?", "Answer": "So.", "source": 1}, {"prompt": "Why?", "completion": "So."}),
        ({"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]}, {"messages": CHAT}),
        ({"system": "Be", "messages": CHAT}, {"messages": [{"role": "system", "content": "Be"}, *CHAT]}),
        ({"prompt": "Say", "input": "a", "output": "b"}, {"prompt": "Say\n\na", "completion": "b"}),
        ({"instruction": "Say", "context": "a", "response": "b"}, {"prompt": "Say\n\na", "completion": "b"}),
        ({"system_prompt": "Be", "text": "Hi"}, {"prompt": [{"role": "system", "content": "Be"}, CHAT[0]]}),
        ({"messages": CHAT[:1], "completion": "Hello"}, {"prompt": CHAT[:1], "completion": "Hello"}),
        ({"prompt": str(CHAT[:1])}, {"prompt": CHAT[:1]}),
        ({"prompt": CHAT[:1], "completion": CHAT[1:]}, {"prompt": CHAT[:1], "completion": CHAT[1:]}),
    ],
)  # fmt: skip
def test_well_known_layouts_need_no_mapping(tmp_path, record, expected):
    assert read(tmp_path, "a.jsonl", json.dumps(record))[0] == [expected]


def test_a_mapping_chooses_columns_and_a_near_miss_is_noted(tmp_path):
    data = "My Question,answer,topics\nWhy?,So.,a"
    rows, notes = read(tmp_path, "a.csv", data, text="My Question")
    assert rows == [{"text": "Why?"}]
    assert 'columns not used: "topics". Rename one to "topic"' in notes[0]
    with pytest.raises(sway.InputError, match='no column "questoin" for "text"'):
        read(tmp_path, "a.csv", data, text="questoin")


@pytest.mark.parametrize(
    ("data", "texts", "note"),
    [
        ("text,kind\na,x\nQuestion,input\nb,y", ["a", "Question", "b"], "not used"),
        ("Prompt\n\ntext,topic\na,x\nb,y", ["a", "b"], "above the header"),
        ("Question,\ntext,topic\na,x", ["a"], "above the header"),
        (",text\n0,a\n1,b", ["a", "b"], ""),
        (
            'text,kind\n"a\n| Question | Answer |\nid,topic",x',
            ["a\n| Question | Answer |\nid,topic"],
            "not used",
        ),
        ("text\nwell, question\nplain", ["well, question", "plain"], ""),
        ('text\ttopic\n"To be\tx\nplain\tx\n5"\ty', ['"To be', "plain", '5"'], "as written"),
        ('text\n"To be\nor not"', ["To be\nor not"], "quotes join"),
        (
            "text\n“CAFÉ” ou «\xa0café\xa0»".encode("cp1252"),
            ["“CAFÉ” ou «\xa0café\xa0»"],
            "Windows-1252",
        ),
    ],
)
def test_tables_that_invite_a_misreading(tmp_path, data, texts, note):
    rows, notes = read(tmp_path, "a.csv", data)
    assert [row["text"] for row in rows] == texts
    assert note in notes[0] if note else notes == []


def test_decimal_commas_in_numeric_columns(tmp_path):
    rows, _ = read(tmp_path, "a.csv", "id;Step;Dec Cos\n1,5;1;0,985\nb;2;1,000\n", Score)
    assert [(row["id"], row["dec_cos"]) for row in rows] == [("1,5", 0.985), ("b", 1.0)]
    with pytest.raises(sway.InputError, match=r"a.csv:2: .* decimals or thousands"):
        read(tmp_path, "a.csv", "step;dec_cos\n1,000;0.5\n", Score)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "text,topic\nfine,a\nwell, then,b", "a.csv:3: 3 cells under a header of 2"),
        ("a.csv", 'text,topic\n"open,a\nnext,b', "a.csv:2: a quote opens"),
        ("a.csv", "text,topic\nfine,a\n,b", 'a.csv:3: it has no "text"'),
        ("a.csv", "text,Text\na,b", 'two columns are named "text"'),
        ("a.csv", "Hello there,a\nGoodbye,b", "found no header row"),
        ("a.csv", "text\n", "no items"),
        ("a.csv", b"PK\x03\x04", "a spreadsheet"),
        ("a.xlsx", "", "not a readable Excel workbook"),
        ("a.csv", "```csv\ntext\na\n```", "Markdown code fence"),
        ("a.yaml", "- text:\xa0a\n  id: b", "no-break space"),
        ("a.docx", "", 'from a ".docx" file'),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "occurs twice"),
        ("a.jsonl", '{"utterance": "a"}\n{"utterance": "b"}', "Its columns are utterance"),
        ("a.jsonl", '{"messages": [{"role": "narrator", "content": "a"}]}', "is no role"),
        ("a.json", '{"train": ["a"], "test": ["b"]}', "several lists"),
        ("a.json", '{"instruction": "Be brief", "examples": ["a", "b"]}', "could be one item"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.txt", "é\n".encode() + "é".encode("cp1252"), "a.txt:2: this line is not UTF-8"),
        ("a.txt", "Привет, мир".encode("cp1251"), "neither UTF-8 nor Windows-1252"),
        ("a.parquet", "text", "not a readable Parquet file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_place(tmp_path, name, data, message):
    with pytest.raises(sway.InputError, match=message):
        read(tmp_path, name, data)


def test_a_numpy_list_in_a_cell_is_not_read_as_one_string():
    assert (unpack("['a', 'b']"), unpack("['a' 'b']")) == (["a", "b"], "['a' 'b']")


def test_groups_and_repeated_texts_are_one_unit():
    rows = ["a", {"text": "b", "group": "g"}, {"text": "c", "group": "g"}, "c", "a", "d"]
    found = harness.items(rows)
    assert found.units.tolist() == [0, 1, 1, 1, 0, 2]
    assert len(set(found.ids)) == 6


seeded = settings(
    max_examples=300,
    suppress_health_check=list(HealthCheck),
)
WORDS = st.sampled_from(
    [
        *("text", "prompt", "completion", "messages", "role", "content", "id", "system", "user"),
        *("path", "columns", "base", "ft", "adapter", "alpha", "seed", "a.txt", "instruction", ""),
    ]
)
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


def loads_or_is_refused(load):
    try:
        assert len(load())
    except sway.InputError as error:
        assert all(error.problems)  # noqa: PT017 - either outcome is right


@seeded
@given(
    st.sampled_from(sorted(FORMATS)), st.integers(0, 150), st.integers(0, 9), st.binary(max_size=6)
)
def test_damaged_item_files_never_end_in_a_traceback(tmp_path, name, at, cut, junk):
    data = FORMATS[name].encode()
    loads_or_is_refused(lambda: read(tmp_path, name, data[:at] + junk + data[at + cut :])[0])


@seeded
@given(st.sampled_from(["a.json", "a.yaml"]), TREES)
def test_any_tree_as_items_never_ends_in_a_traceback(tmp_path, name, tree):
    dump = json.dumps if name == "a.json" else yaml.safe_dump
    loads_or_is_refused(lambda: read(tmp_path, name, dump(tree))[0])


@seeded
@given(st.data(), TREES, st.text("[]{}:&*-!\n\t'\"#<|%", max_size=2))
def test_any_suite_never_ends_in_a_traceback(tmp_path, data, tree, junk):
    kind = data.draw(st.sampled_from(sway.suite.registry.kinds()))
    fields = sorted(sway.suite.registry.probe_class(kind).model_fields)
    suite = {"models": {"ft": {"adapter": "a"}}, "suite": [{"name": "p", "kind": kind}]}
    if "prompts" in fields:
        suite["suite"][0]["prompts"] = ["a"]
    holder, keys = data.draw(
        st.sampled_from(
            [
                (suite, ["version", "models", "defaults", "suite"]),
                (suite["models"]["ft"], ["base", "adapter", "dtype", "device"]),
                *[(suite["suite"][0], fields)] * 3,
            ]
        )
    )
    holder[data.draw(st.sampled_from(keys))] = tree
    text = yaml.safe_dump(suite)
    at = data.draw(st.integers(0, len(text)))
    (tmp_path / "suite.yaml").write_text(text[:at] + junk + text[at:])
    loads_or_is_refused(lambda: [plan(sway.load_suite(tmp_path / "suite.yaml"))])


@pytest.mark.parametrize("name", ["a.json", "a.yaml", None])
def test_a_mapping_gives_each_topics_texts(tmp_path, name):
    written = {"_comment": "two topics", "law": ["a", {"text": "b", "group": "g"}], "sql": ["c"]}
    if name:
        (tmp_path / name).write_text(json.dumps(written))
    found = harness.items(str(tmp_path / name) if name else written)
    assert [(i.topic, i.text) for i in found] == [("law", "a"), ("law", "b"), ("sql", "c")]
