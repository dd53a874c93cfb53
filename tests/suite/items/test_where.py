"""Keeping only some rows of a file."""

import csv
import json
import re

import pyarrow
import pyarrow.parquet
import pytest

import sway
from sway.suite.context import LoadContext
from sway.suite.items import load

from helpers import harness

ROWS = [
    {
        "text": f"text {n}",
        "Support Tier": ["Enterprise", "SMB", "Café"][n % 3],
        "stars": n % 4,
        "price": n % 2 + 0.5,
        "paid": n < 5,
        "version": ["1.1", "1.10"][n % 2],
    }
    for n in range(12)
]


def save(path, rows):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def kept(path, where, context=None, **source):
    items = harness.items({"path": path, "where": where, **source}, context=context)
    return [int(item.text.split()[1]) for item in items]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_values_match_as_people_type_them(tmp_path, suffix):
    path = save(tmp_path / f"rows{suffix}", ROWS)
    assert kept(path, {"support tier": "enterprise"}) == [0, 3, 6, 9]
    assert kept(path, {"support_tier": ["smb", "CAFE\u0301"], "paid": True}) == [1, 2, 4]
    assert kept(path, {"stars": "\uff11"}) == kept(path, {"stars": 1.0}) == [1, 5, 9]
    assert kept(path, {"paid": "no", "price": 1.5}) == [5, 7, 9, 11]
    assert kept(path, {"version": "1.10"}) == [1, 3, 5, 7, 9, 11]
    assert kept(path, {"topic": "SMB"}, columns={"topic": "Support Tier"}) == [1, 4, 7, 10]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_a_list_matches_by_any_member_and_a_dot_reaches_into_a_mapping(tmp_path, suffix):
    rows = [{"text": f"text {n}", "tags": ["a", "bc"[n]], "meta": {"Src": n}} for n in range(2)]
    path = save(tmp_path / f"rows{suffix}", rows)
    found = [kept(path, where) for where in ({"tags": "a"}, {"tags": "c"}, {"meta.src": 0})]
    assert found == [[0, 1], [1], [0]]
    assert kept(path, {"topic": "c"}, columns={"topic": "tags[-1]"}) == [1]


def test_rows_are_kept_before_they_are_counted_sampled_or_checked(tmp_path, monkeypatch):
    path = save(tmp_path / "rows.jsonl", [*ROWS, {"stars": 2, "text": ["no text"]}])
    monkeypatch.setattr(load, "MAX_ITEMS", 5)
    context = LoadContext()
    assert kept(path, {"stars": [1, 7]}, context) == [1, 5, 9]
    assert kept(path, {"stars": 3}, context) == [3, 7, 11]
    drawn = kept(path, {"stars": 1}, context, sample=2)
    assert (len(drawn), set(drawn) < {1, 5, 9}) == (2, True)
    notes = "\n".join(context.notes)
    assert '"where" keeps 3 of its 13 rows' in notes
    assert '"where" names "7", which no row has as its "stars"' in notes
    assert 'columns not used: "paid", "price", "support_tier", "version".' in notes


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ({"star": 1}, 'selects by "star", which is no column. Did you mean "stars"?'),
        ({"zzz": 1}, "Its columns: paid, price, stars, support_tier, text, version."),
        ({"stars": 9}, 'keeps no row ("stars" has "0", "1", "2", "3")'),
        ({"stars": 1, "price": 0.5}, '"3"; "price" has "0.5", "1.5")'),
        ({"stars": []}, "where"),
        ("stars == 1", "where"),
    ],
)
def test_a_filter_that_keeps_nothing_says_what_there_is(tmp_path, where, said):
    with pytest.raises((sway.InputError, ValueError), match=re.escape(said)):
        kept(save(tmp_path / "rows.jsonl", ROWS), where)


def test_a_flag_takes_it_and_another_filter_is_another_result(tmp_path):
    rows = [
        {
            "prompt": f"q{n}",
            "completion": "ab"[n % 2],
            "output": "ab"[n % 2 * (n < 20)],
            "day": n // 20,
        }
        for n in range(40)
    ]
    path, report = save(tmp_path / "rows.jsonl", rows), tmp_path / "report.json"
    for day, right in ((0, 1), (1, 0.5)):
        target = f"{{path: {path}, where: {{day: {day}}}}}"
        harness.cli("probe", "task_accuracy", "--target", target, "--json", report)
        assert sway.Report.load(report).probes[0].raw == right
