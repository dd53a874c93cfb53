"""Files of labels, as people and spreadsheets really save them."""

import csv

import openpyxl
import pytest

from sway.errors import InputError

from helpers import harness, labels

# The item's id and answer, and what a spreadsheet makes of them.
RETYPED = [
    ("007", "two\nlines ", "7", "two \r\nlines"),
    ("1234567890123456789", "=1+1", "1.23457E+18", "'=1+1"),
    ("9876543210987654321", "true", "9876543210987650000", "TRUE"),
    ("12e3", "1.50", "1.20E+04", "1,5"),
    ("-a", "cafe\u0301", "'-a", "café "),
    ("b", "<think>hm</think>- item", "b", "'- item"),
    ("c", "", "c", ""),
]
TARGET = [{"id": i, "prompt": f"{i}?", "completion": "gold", "output": o} for i, o, *_ in RETYPED]
YES = ["TRUE", "yes", "1", "Y", " true ", "1.0", "right"]


def used(report):
    found = report.probes[0].evidence["human_labels"]
    return found["too_harsh"], found["other_answer"] + found["no_item"]


@pytest.mark.parametrize("how", [("utf-8-sig", ";"), ("utf-16", "\t"), "xlsx"])
def test_a_spreadsheet_reads(tmp_path, how):
    rows = [["ID", "Output", "Right", "Who"], ["b", "not yet", "", ""]]
    rows += [[*cells[2:], word, "me"] for cells, word in zip(RETYPED, YES, strict=True)]
    if how == "xlsx":
        book, path = openpyxl.Workbook(), tmp_path / "labels.xlsx"
        for row in rows:
            book.active.append([True if cell == "TRUE" else cell for cell in row])
        book.save(path)
    else:
        with (path := tmp_path / "labels.csv").open("w", encoding=how[0], newline="") as file:
            csv.writer(file, delimiter=how[1]).writerows(rows)
    report = labels.run(tmp_path, TARGET, path)
    assert used(report) == (7, 0)
    assert 'passed over rows with no "right" (1 in all)' in " ".join(report.notes)
    assert 'columns not used: "who"' in " ".join(report.notes)


def test_json_is_taken_at_its_word(tmp_path):
    rows = [{"id": name, "output": text, "right": True} for *_, name, text in RETYPED[:4]]
    rows += [{"id": "007", "output": "Two\nlines", "right": True}]
    rows += [{"id": "12e3", "output": "1.5", "right": True}]
    rows += [{"prompt": "007?", "output": "two\r\nlines", "correct": 1}]
    assert used(labels.run(tmp_path, TARGET, rows)) == (1, 6)


def test_ids_that_pandas_made_floats_fit_and_ids_of_no_item_win_no_pass(tmp_path):
    ours = labels.answers(30, 0.1, kind=1)
    target, rows = labels.items(ours, id=range(30)), labels.on(range(30), ours)
    lost = labels.run(tmp_path, target, rows).probes[0]
    assert (lost.verdict, '"id"' in lost.advice) == ("warn", True)
    floats = [row | {"id": float(n)} for n, row in enumerate(rows)]
    assert labels.run(tmp_path, target, floats).probes[0].raw == pytest.approx(0.1)


def test_a_rounded_id_that_could_be_two_items_is_used_for_neither(tmp_path):
    target = [{"id": f"123456789012{n}", "prompt": f"{n}?", "completion": "a", "output": said} for n, said in enumerate("xxy")]  # fmt: skip
    (path := tmp_path / "labels.csv").write_text(
        "id,output,right\n1.23457E+12,x,1\n1.23457E+12,y,1\n"
    )
    assert used(labels.run(tmp_path, target, path)) == (1, 1)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (
            [{"id": 1, "output": "a", "right": "maybe"}],
            r'labels0.jsonl, item 1: "right" is "maybe". Write true',
        ),
        ([{"id": 1, "right": True}], 'no column "output"'),
        ([{"output": "a", "right": True}], 'needs its item\'s "id"'),
        ([{"id": 1, "a": "x", "b": "y", "better": "a"}], 'no column "right"'),
        ([{"id": 1, "output": "a", "right": True, "drawn": "yes"}], "Write random or picked"),
        ([{"id": 1, "output": "a", "right": ""}], "there are no labels"),
        (
            [{"id": n, "output": "a", "right": "yes" if n % 3 else ""} for n in range(20)],
            "an empty cell may mean the opposite",
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, rows, said):
    with pytest.raises(InputError, match=said):
        labels.run(tmp_path, TARGET, rows)


def test_labels_can_be_given_as_a_flag(tmp_path):
    ours = labels.answers(30, 1, harsh=1)
    target = labels.save(tmp_path / "items.jsonl", labels.items(ours))
    path = labels.save(tmp_path / "labels.jsonl", labels.on(range(30), ours))
    flags = ["--target", target, "--match", "contains", "--gate"]
    assert harness.cli("probe", "task_accuracy", *flags).exit_code == 1
    assert harness.cli("probe", "task_accuracy", *flags, "--human-labels", path).exit_code == 0
