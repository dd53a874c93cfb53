"""Reading a training file: every layout gives the same columns, and a bad row stops nothing."""

import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from sway.audit.rows import Texts, read_training_rows, texts_of
from sway.errors import InputError
from sway.probes.accuracy.rows import Labelled, Pair
from sway.probes.likelihood.preference_flip import Triple
from sway.suite.context import LoadContext
from sway.suite.items import Item, load_items
from sway.suite.items.questions import Question

ASKED, SAID = {"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}
LAYOUTS = [
    (Item, {"prompt": "Why?", "completion": "So."}),
    (Item, {"Instruction": "Why?", "input": "", "output": "So."}),
    (Question, {"question": "Why?", "answers": ["So.", "Thus."]}),
    (Question, {"messages": [ASKED, SAID]}),
    (Item, {"prompt": [ASKED], "completion": [SAID]}),
    (
        Item,
        {"conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]},
    ),
    (Triple, {"prompt": "Why?", "chosen": "So.", "rejected": "No."}),
    (Triple, {"chosen": [ASKED, SAID], "rejected": [ASKED, SAID | {"content": "No."}]}),
    (Labelled, {"text": "Why?", "category": "So."}),
    (Labelled, {"sentence": "Why?", "label": "So."}),
    (Pair, {"anchor": "Why?", "positive": "So."}),
]


def saved(folder, *lines, name="train.jsonl"):
    text = "".join(f"{one if isinstance(one, str) else json.dumps(one)}\n" for one in lines)
    (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


@pytest.mark.parametrize(("row_type", "record"), LAYOUTS)
def test_a_row_reads_as_the_same_held_out_item_does(tmp_path, row_type, record):
    file = saved(tmp_path, record, "", record)
    rows = read_training_rows(file)
    assert (rows[1], list(rows.lines), rows.bad) == (Texts("Why?", "So."), [1, 3], [])
    assert texts_of(load_items(file, row_type, LoadContext())[0]) == rows[0]


def test_a_long_chat_keeps_only_the_replies_that_were_trained_on():
    turns = [{"role": "system", "content": "Be brief."}, ASKED, SAID, ASKED]
    turns += [SAID | {"content": "Masked.", "weight": 0}, ASKED, SAID | {"content": "Last."}]
    rows = read_training_rows([{"messages": turns, "topic": "odd"}])
    assert rows[0] == Texts("Why?\nWhy?\nWhy?", "So.\nLast.", "Be brief.", ((4, 3),))
    assert rows.topics == ["odd"]


def test_bad_rows_are_counted_and_the_rest_keep_their_lines(tmp_path):
    good = {"prompt": "Why?", "completion": "So."}
    bad = ['{"prompt": "cut sh', {"other": 1}, {"messages": [{"role": "cook", "content": "x"}]}]
    bad += [{"messages": "hello"}, "[1, 2]", '{"prompt": "\\ud800"}']
    rows = read_training_rows(saved(tmp_path, *bad, good, good))
    assert [row.line for row in rows.bad] == [1, 2, 3, 4, 5, 6]
    assert "not valid JSON" in rows.bad[0].problem
    assert list(rows.lines) == [7, 8]


def test_bad_rows_of_a_table_are_counted(tmp_path):
    lines = ["text,label", "a,x", "b,c,x", '"two', 'lines",y', '"d"e,x', "f,0", "g,x", "h,x"]
    rows = read_training_rows(saved(tmp_path, *lines, name="train.csv"))
    assert [row.line for row in rows.bad] == [3, 6]
    assert [*zip(rows.lines, rows.answers, strict=True)][:3] == [(2, "x"), (4, "y"), (7, "0")]


def test_a_file_without_lines_counts_rows(tmp_path):
    parquet.write_table(pa.table({"q": ["a", "b"], "a": [1, 2]}), file := tmp_path / "t.parquet")
    rows = read_training_rows({"path": str(file), "columns": {"prompt": "q", "completion": "a"}})
    assert (rows.answers, rows.place(rows.lines[1])) == (["1", "2"], f"{file}, row 2")


def test_answers_that_were_trained_against_are_left_out(tmp_path):
    lines = [
        {"prompt": "Why?", "completion": text, "label": text == "So."} for text in ("So.", "No")
    ]
    rows = read_training_rows(saved(tmp_path, *lines))
    assert (rows.answers, rows.left_out, rows.bad) == (["So."], [2], [])


def test_a_file_of_which_nothing_can_be_read_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"none of its 2 rows.*columns are q, a"):
        read_training_rows(saved(tmp_path, *[{"q": "Why?", "a": "So."}] * 2))


def test_it_is_read_once_and_never_sampled(tmp_path):
    file, context = (
        saved(tmp_path, *({"text": f"row {n}"} for n in range(9))),
        LoadContext(sample=2),
    )
    rows = read_training_rows(file, context)
    assert len(rows) == 9
    assert read_training_rows({"path": file, "sample": 3}, context) is rows
    assert (
        read_training_rows(saved(tmp_path, *rows.prompts[1:], name="t.txt")).digest != rows.digest
    )


@pytest.mark.parametrize("damage", [b"\xc3", b"\xff\x81", b"\0\0\0"])
@pytest.mark.parametrize(
    ("name", "header", "form"),
    [("a.jsonl", "", '{{"text": "{}"}}'), ("a.csv", "id,text", "1,{}"), ("a.txt", "", "{}")],
)
def test_a_row_of_damaged_bytes_is_counted(tmp_path, name, header, form, damage):
    texts = [f"Café number {n} isn\u2019t open" for n in range(20)]
    lines = [text.encode() for text in (header, *map(form.format, texts))]
    lines[4] = lines[4].replace(b"number", damage)
    (tmp_path / name).write_bytes(b"\n".join(lines))
    rows = read_training_rows(str(tmp_path / name))
    assert [(row.line, "not UTF-8" in row.problem) for row in rows.bad] == [(5, True)]
    assert rows.prompts == texts[:3] + texts[4:]
    with pytest.raises(InputError, match="UTF-8"):
        load_items(str(tmp_path / name), Item, LoadContext())


@pytest.mark.parametrize("last", ["z,x", '"y,z",x'])
def test_a_stray_quote_costs_one_row(tmp_path, last):
    lines = ["text,label", "a,x", '"b,x', "c,x", "", "d,x", "e,x", last]
    rows = read_training_rows(saved(tmp_path, *lines, name="train.csv"))
    assert ([row.line for row in rows.bad], list(rows.lines)) == ([3], [2, 4, 6, 7, 8])
