"""`sway audit` and `data_audit`, from files to reports and clean copies."""

import csv
import gzip
import json

import openpyxl
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
import yaml

import sway
from sway.audit.rows import read_training_rows
from sway.render.formats import render

from helpers import harness, tiny
from helpers.audits import changed, essays, save, tickets

REFUSAL = "I'm sorry, but I can't help with that request."


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit(*arguments, code=0):
    done = harness.cli("audit", *arguments, "--no-models")
    assert done.exit_code == code, done.output
    return " ".join(done.output.split())


def findings(*arguments):
    audit(*arguments, "--json", "report.json")
    return sway.Report.load("report.json")["data_audit"].evidence["findings"]


@pytest.fixture
def faulty(tmp_path):
    rows = essays(60)
    changed(rows, 6, lambda text: REFUSAL)
    return save(tmp_path / "train.jsonl", [*rows, rows[1]])


def test_a_fault_fails_in_every_format_and_the_clean_copy_passes(faulty, tmp_path):
    said = audit("train.jsonl", "--gate", "--clean", "clean.jsonl", "--out", "out", code=1)
    assert "Wrote 50 rows to clean.jsonl. Left out 11 (10 stock_text, 1 duplicate)" in said
    report = sway.Report.load("out/report.json")
    refusals, copies = report["data_audit"].evidence["findings"]
    assert (refusals["kind"], refusals["stops_gate"], refusals["lines"]) == (
        "stock_text",
        True,
        [*range(1, 61, 6)],
    )
    assert (copies["kind"], copies["stops_gate"], copies["lines"]) == ("duplicate", False, [61])
    for text in (said, render(report, "md"), (tmp_path / "out/report.html").read_text()):
        assert "lines 1, 7, 13" in text
        assert "Keep one copy" in text
    left_out = list(
        csv.DictReader((tmp_path / "clean.jsonl.left-out.csv").read_text().splitlines())
    )
    assert [(row["line"], row["why"]) for row in left_out[-2:]] == [
        ("55", "stock_text"),
        ("61", "duplicate"),
    ]
    assert len((tmp_path / "out/data_audit/flagged.csv").read_text().splitlines()) == 12
    audit("clean.jsonl", "--gate")
    audit("train.jsonl", "--gate", "--accept", "stock_text")


def test_the_probe_runs_in_a_suite_and_says_what_it_did_not_look_for(tmp_path):
    save(tmp_path / "train.jsonl", rows := tickets(80))
    entry = {"kind": "data_audit", "train": "train.jsonl", "embedding_model": tmp_path}
    result = harness.run(tmp_path, entry)["data_audit"]
    assert (result.verdict, result.remark) == ("pass", "not looked for: label_noise")
    result = harness.run(tmp_path, entry | {"heldout": rows[:20], "use_models": False})[
        "data_audit"
    ]
    assert (result.verdict, result.evidence["findings"][0]["kind"]) == ("fail", "leak")


def test_the_probe_takes_the_suites_training_data_and_only_the_rows_that_it_selects(tmp_path):
    rows = [{"row": row, "part": n % 2} for n, row in enumerate(essays(2) * 3)]
    (tmp_path / "train.json").write_text(json.dumps(rows))
    columns = {"prompt": "row.prompt", "completion": "row.completion"}
    train = {"path": "train.json", "where": {"part": 1}, "columns": columns}
    result = harness.run(tmp_path, {"kind": "data_audit"}, defaults={"train": train})["data_audit"]
    assert (result.evidence["rows"], result.evidence["findings"][0]["lines"]) == (3, [4, 6])


def test_answers_in_a_column_that_sway_does_not_know_are_not_passed_in_silence(tmp_path):
    save(tmp_path / "train.jsonl", [{"text": row["prompt"], "code": REFUSAL} for row in essays(9)])
    assert "If one of the columns code holds the answers" in audit("train.jsonl")
    assert findings("train.jsonl", "--column", "completion=code")[0]["count"] == 9


def test_one_sound_row_among_broken_ones_keeps_its_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": oops}\n{"text":  "Sound."}\n')
    audit("a.jsonl", "--clean", "b.jsonl")
    assert (tmp_path / "b.jsonl").read_text() == '{"text":  "Sound."}\n'


def test_the_report_stays_small(tmp_path):
    save(tmp_path / "train.jsonl", essays(20) + essays(1) * 5000)
    (found,) = findings("train.jsonl")
    assert (found["count"], len(found["lines"])) == (5000, 1000)
    assert (tmp_path / "report.json").stat().st_size < 50_000


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_kept_lines_keep_their_bytes(tmp_path, ending, encoding):
    kept = [
        '{"prompt":  "Un café?", "completion": "Oui.", "x": 1.50}',
        '{"completion":"No.","prompt":"Tea \\u00e9?"}',
    ]
    lines = [
        '{"prompt": "Empty?", "completion": ""}',
        kept[0],
        "",
        '{"prompt": "broken',
        kept[0],
        kept[1],
    ]
    (tmp_path / "a.jsonl").write_bytes(before := ending.join(lines).encode(encoding))
    audit("a.jsonl", "--clean", "b.jsonl")
    assert (tmp_path / "b.jsonl").read_bytes() == ending.join([kept[0], "", kept[1]]).encode(
        encoding
    )
    assert (tmp_path / "a.jsonl").read_bytes() == before


def as_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["A title"], rows[0], *(row.values() for row in rows)]
        )


def as_workbook(path, rows):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("rows")
    for cells in (rows[0], *(row.values() for row in rows)):
        sheet.append(list(cells))
    book.save(path)


WRITERS = {
    "list.json": lambda path, rows: path.write_text(json.dumps(rows, indent=2)),
    "wrapped.json": lambda path, rows: path.write_text(json.dumps({"version": 2, "data": rows})),
    "columns.json": lambda path, rows: path.write_text(
        json.dumps({k: [r[k] for r in rows] for k in rows[0]})
    ),
    "a.jsonl.gz": lambda path, rows: path.write_bytes(
        gzip.compress("\n".join(map(json.dumps, rows)).encode())
    ),
    "a.yaml": lambda path, rows: path.write_text(yaml.safe_dump({"items": rows, "version": 2})),
    "a.csv": as_csv,
    "a.xlsx": as_workbook,
    "a.parquet": lambda path, rows: pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(rows), path
    ),
    "a.arrow": lambda path, rows: pyarrow.feather.write_feather(
        pyarrow.Table.from_pylist(rows), path
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_copy_is_what_the_same_program_would_have_written(tmp_path, name):
    one, two, three = (
        {"instruction": row["prompt"], "output": row["completion"].replace(". ", ".\n"), "by": "no"}
        for row in essays(3)
    )
    WRITERS[name](tmp_path / name, [one, two, one, two, three])
    WRITERS[name](tmp_path / f"expected-{name}", [one, two, three])
    audit(name, "--clean", f"clean-{name}")
    audit(name, "--clean", "clean.jsonl")
    copy, expected = (read_training_rows(f"{start}-{name}") for start in ("clean", "expected"))
    assert [*copy.reread()] == [*expected.reread()]
    assert [*map(json.loads, (tmp_path / "clean.jsonl").read_text().splitlines())] == [
        one,
        two,
        three,
    ]
    if name.endswith((".json", ".yaml", ".csv")):
        assert (tmp_path / f"clean-{name}").read_text().strip() == (
            tmp_path / f"expected-{name}"
        ).read_text().strip()


@pytest.mark.parametrize(
    ("out", "said"),
    [
        ("train.jsonl", "one of the inputs"),
        ("soft.jsonl", "one of the inputs"),
        ("hard.jsonl", "one of the inputs"),
        ("heldout.jsonl", "one of the inputs"),
        ("dangling.jsonl", "already exists"),
        ("old.jsonl", "already exists"),
        ("listed.jsonl", "listed.jsonl.left-out.csv: this already exists"),
        ("report.jsonl", "a report would be written here too"),
        ("clean.csv", "must end in .jsonl"),
    ],
)
def test_nothing_is_overwritten(faulty, tmp_path, out, said):
    (tmp_path / "soft.jsonl").symlink_to(faulty)
    (tmp_path / "hard.jsonl").hardlink_to(faulty)
    (tmp_path / "dangling.jsonl").symlink_to("nowhere")
    for name in ("old.jsonl", "heldout.jsonl", "listed.jsonl.left-out.csv"):
        save(tmp_path / name, essays(2, seed=1))
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.exists()}
    assert said in audit(
        faulty, "--heldout", "heldout.jsonl", "--clean", out, "--json", "report.jsonl", code=2
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.exists()} == before


def test_rows_over_the_limit_are_counted_under_the_chat_template(base, tmp_path):
    chats = [
        [
            {"role": "user", "content": row["prompt"]},
            {"role": "assistant", "content": row["completion"]},
        ]
        for row in essays(20)
    ]
    save(tmp_path / "train.jsonl", [{"messages": chat} for chat in chats])
    lengths = [
        len(tiny.tokenizer().apply_chat_template(chat, return_dict=True)["input_ids"])
        for chat in chats
    ]
    limit = sorted(lengths)[10]
    (found,) = findings("train.jsonl", "--base", base, "--max-length", limit)
    assert (found["kind"], found["stops_gate"]) == ("cut", True)
    assert sorted(found["lines"]) == [line for line, n in enumerate(lengths, 1) if n > limit]
    assert found["examples"][0]["note"] == f"{max(lengths)} tokens"
    assert findings("train.jsonl", "--base", base) == []
    save(tmp_path / "plain.jsonl", essays(20))
    assert (
        findings("plain.jsonl", "--base", base, "--max-length", limit, "--chat-template")[0][
            "lines"
        ]
        == found["lines"]
    )
    entry = {"kind": "data_audit", "train": "train.jsonl", "max_length": limit}
    result = harness.run(tmp_path, entry, models={"base": {"base": base}})["data_audit"]
    assert result.evidence["findings"][0]["lines"] == found["lines"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--max-length", "9"], "Also pass --base"),
        (["--accept", "stock"], "stock_text"),
        (["--column", "prompt"], "as in prompt=question"),
        (["--column", "prompt=mr"], 'there is no column "mr"'),
        (["--heldout", "nowhere.jsonl"], "does not exist"),
    ],
)
def test_bad_arguments_name_the_fix(faulty, arguments, said):
    assert said in audit(faulty, *arguments, code=2)


@pytest.mark.slow
def test_the_real_encoder_tells_a_footer_from_a_sentence_of_the_task(tmp_path):
    things = [
        "lamp",
        "sofa",
        "kettle",
        "jacket",
        "phone case",
        "bicycle",
        "desk",
        "mirror",
        "rug",
        "tent",
    ]
    forms = {
        "refund": [
            "The {} broke {}. I want my money back.",
            "Please refund the {} that I bought {}.",
        ],
        "shipping": [
            "I ordered a {} {}. It has not arrived yet.",
            "Where is the {} that was sent {}?",
        ],
    }
    rows = [
        {"text": form.format(thing, day), "label": label}
        for thing in things
        for day in ("on Monday", "last week", "in May")
        for label in forms
        for form in forms[label]
    ]

    def verdict():
        return harness.run(tmp_path, {"kind": "data_audit", "train": rows})["data_audit"]

    assert verdict().verdict == "pass"
    for row in [row for row in rows if row["label"] == "refund"][::3]:
        row["text"] += " Greetings from sunny Lisbon."
    (found,) = verdict().evidence["findings"]
    assert (found["kind"], found["count"], found["phrase"]) == (
        "shortcut",
        20,
        "Greetings from sunny Lisbon",
    )
