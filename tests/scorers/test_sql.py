"""`match: sql`."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

import sway
from sway.scorers.auto import choose_match
from sway.scorers.reading.query import query_in
from sway.suite.items.questions import Target

from helpers import harness
from helpers.scoring import sample, scorer

SCRIPT = """PRAGMA foreign_keys = OFF; BEGIN;
CREATE TABLE pets (name TEXT, age INT, weight REAL);
INSERT INTO pets VALUES ('Ada', 3, 0.1), ('Bo', 7, 0.2), ('Cy', 7, 0.3), ('Di', 1, NULL);
COMMIT; VACUUM;"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(scope="module")
def sql():
    return scorer("sql", timeout=0.5, max_rows=50)


@pytest.fixture(params=["pets.sql", "my pets?.db"])
def database(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".sql":
        path.write_text(SCRIPT, encoding="utf-8-sig")
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; {SCRIPT}")
    return path


def score(sql, answer, reference, database=None):
    columns = {"database": str(database)} if database else {}
    return sql.score_batch([sample(answer, reference, **columns)])[0]


# fmt: off
BY_ROWS = {
    "SELECT name, age FROM pets": {"SELECT age, name FROM pets ORDER BY 1": 1, "SELECT name FROM pets": 0, "SELECT name, 7 FROM pets": 0, "SELECT nome, age FROM pets": 0, "No idea.": 0},
    "SELECT age FROM pets": {"SELECT age * 1.0 FROM pets": 1, "SELECT DISTINCT age FROM pets": 0, "SELECT value FROM json_each('[1, 3, 7, 7]')": 1},
    "SELECT name FROM pets ORDER BY age": {"SELECT name FROM pets ORDER BY age, name DESC": 1, "SELECT name FROM pets ORDER BY age DESC": 0, "SELECT name FROM pets": 0},
    "SELECT name FROM pets ORDER BY age DESC LIMIT 1;": {"SELECT 'Bo'": 1, "SELECT max(name) FROM pets WHERE age = 7": 1, "SELECT 'Ada'": 0},
    "SELECT name FROM pets ORDER BY age LIMIT 2 OFFSET 1": {"SELECT name FROM pets WHERE name IN ('Ada', 'Cy')": 1, "SELECT 'Bo' UNION ALL SELECT 'Cy'": 0},
    "SELECT name FROM (SELECT * FROM pets ORDER BY age)": {"SELECT name FROM pets": 1},
    "SELECT sum(weight) FROM pets": {"SELECT 0.6": 1, "SELECT 0.6001": 0},
    "SELECT name FROM pets WHERE age > 9": {"select name from pets where 9 < age": 1, "SELECT name FROM pets WHERE age < 0": None, "SELECT name FROM pets": 0},
    "SELECT count(*) FROM pets WHERE age > 9": {"SELECT count(*) FROM pets WHERE 9 < age": 1, "SELECT count(*) FROM pets WHERE name = 9": None, "SELECT count(*) FROM pets": 0},
    "SELECT colour FROM pets": {"SELECT name FROM pets": None},
}
BY_TREES = {
    "SELECT COUNT(*) FROM t WHERE a > 1": {"select count(1) as n from T x where (1 < x.a);": 1, "SELECT COUNT(*) FROM t WHERE a < 1": 0, "SELECT COUNT(*) FROM t WHERE a > 2": 0, "SELECT COUNT(*) FROM t WHERE a >= 2": None, "SELECT COUNT(id) FROM t WHERE a > 1": None, "SELECT COUNT(*) FROM u": 0, "SELECT COUNT(* FROM": 0},
    "SELECT a FROM t WHERE b = 'x' OR b = 'y'": {"SELECT a FROM t WHERE b IN ('y', \"x\")": 1, "SELECT a FROM t WHERE b = 'x' AND b = 'y'": 0, "SELECT a FROM t WHERE b = 'X' OR b = 'y'": None, "SELECT c FROM t WHERE b = 'x' OR b = 'y'": 0},
    "SELECT a, AVG(b) FROM t WHERE c IS NULL GROUP BY a HAVING COUNT(*) > 3 ORDER BY AVG(b) DESC": {"select a, avg(b) m from t where c is null group by 1 having count(1) >= 4 order by m desc": 1, "SELECT a, AVG(b) FROM t WHERE c IS NOT NULL GROUP BY a HAVING COUNT(*) > 3 ORDER BY AVG(b) DESC": 0, "SELECT a, AVG(b) FROM t WHERE c IS NULL GROUP BY a HAVING COUNT(*) > 3 ORDER BY AVG(b)": 0},
    "SELECT x.a FROM t x JOIN u y ON x.id = y.id": {"SELECT t.a FROM t INNER JOIN u ON u.id = t.id": 1, "SELECT y.a FROM t x JOIN u y ON x.id = y.id": None, "SELECT a FROM t WHERE id IN (SELECT id FROM u)": None},
    "SELECT x.a FROM t x JOIN t y ON x.boss = y.id": {"SELECT y.a FROM t x JOIN t y ON x.boss = y.id": None},
    "SELECT a FROM t x WHERE b > (SELECT AVG(b) FROM t y WHERE y.c = x.c)": {"SELECT a FROM t x WHERE b > (SELECT AVG(b) FROM t y WHERE y.c = y.c)": None},
    "SELECT (a + b) * c FROM t": {"SELECT a + b * c FROM t": None},
    "DELETE FROM t WHERE a = 1": {"delete from t where 1 = a": 1, "DELETE FROM t WHERE a != 1": 0},
}
# fmt: on


def test_rows_decide(sql, database):
    for reference, values in BY_ROWS.items():
        scores = {answer: score(sql, answer, reference, database) for answer in values}
        assert {answer: own.value for answer, own in scores.items()} == values
        assert all(own.reason for own in scores.values() if own.value != 1)


@pytest.mark.parametrize("reference", BY_TREES)
def test_with_no_database_it_says_only_what_it_can_tell(sql, reference):
    values = BY_TREES[reference]
    assert {answer: score(sql, answer, reference).value for answer in values} == values


def test_trees_are_called_the_same_only_if_sqlite_agrees(sql):
    rng = random.Random(0)

    def condition(depth):
        if depth:
            return f"{rng.choice(['', 'NOT '])}({condition(depth - 1)} {rng.choice(['AND', 'OR'])} {condition(0)})"
        return rng.choice(
            [
                "a > 1",
                "1 < a",
                "a <= 1",
                "NOT a > 1",
                "b IN (1, 2)",
                "b BETWEEN 1 AND 2",
                "b = 1",
                "b = 2",
            ]
        )

    queries = [f"SELECT a, b FROM t WHERE {condition(rng.randrange(2))}" for _ in range(40)]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (a, b)")
        values = (None, 0, 1, 1.5, 2, 3)
        connection.executemany(
            "INSERT INTO t VALUES (?, ?)", [(a, b) for a in values for b in values]
        )
        rows = {query: set(connection.execute(query)) for query in queries}
    same = [(a, b) for a in rows for b in rows if a < b and score(sql, a, b).value == 1]
    assert same
    assert all(rows[a] == rows[b] for a, b in same)


@pytest.mark.parametrize(
    "form",
    [
        "{};",
        "```sql\n{}\n```",
        "```sql {}```",
        "{}\n```\nThat is all.",
        "I would select the names from it with `{}`.",
        "The query is {}. This selects them.",
        "Select the names:\n\n{}\n\nThis gives them.",
        "SQL: {}\nQuestion: select more from it",
        "```sql\nCREATE TABLE t (a);\n-- the answer; at last\n{};\n```",
        "<answer>{}</answer>",
        "```sql\nSELECT 1\n```\nNo:\n```sql\n{}\n```",
    ],
)
def test_a_query_is_found(form):
    query = "SELECT t.a FROM t\nWHERE b = 'x; y. z'"
    assert query_in(form.format(query)) == query


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (ENDLESS.format("max(i)"), "takes more than 0.5 s"),
        (ENDLESS.format("i"), "more than 50 rows"),
        ("SELECT zeroblob(9e8)", "too big"),
        (ENDLESS.format("zeroblob(9e6)"), "too much memory"),
        ("DELETE FROM pets", "would change"),
        ("WITH n AS (SELECT 1) DELETE FROM pets", "readonly"),
        ("SELECT count(*) FROM pets; DROP TABLE pets", "one statement"),
        ("SELECT load_extension('{}/x')", "not authorized"),
        ("VACUUM INTO '{}/copy.db'", "no SQL"),
    ],
)
def test_an_answer_is_held_to_the_limits(sql, database, answer, reason):
    before = database.read_bytes()
    found = score(sql, answer.format(database.parent), "SELECT count(*) FROM pets", database)
    assert (found.value, reason in found.reason) == (0, True), found
    assert score(sql, "SELECT 4", "SELECT count(*) FROM pets", database).value == 1
    assert (list(database.parent.iterdir()), database.read_bytes()) == ([database], before)


@pytest.mark.parametrize(
    "line",
    [
        "ATTACH '{}/a.db' AS a",
        "ATTACH '{}/' || 'a.db' AS a",
        "VACUUM INTO '{}/a.db'",
        "SELECT load_extension('{}/a')",
        "CREATE TABEL",
    ],
)
def test_a_script_reaches_no_other_file(sql, tmp_path, line):
    script = tmp_path / "pets.sql"
    script.write_text(f"{SCRIPT} {line.format(tmp_path)};")
    with pytest.raises(sway.InputError, match="pets.sql: SQLite cannot open this database"):
        score(sql, "SELECT 1", "SELECT 1", script)
    assert list(tmp_path.iterdir()) == [script]


@pytest.mark.parametrize(
    ("columns", "place", "match"),
    [
        ({"database": "pets.sql"}, "data", "auto"),
        ({"database": "pets.sql"}, ".", "auto"),
        ({}, ".", {"name": "sql", "database": "pets.sql"}),
        ({"db_id": "pets"}, "data", {"name": "sql", "database": "data"}),
    ],
)
def test_a_database_is_found_and_an_edit_is_noticed(tmp_path, columns, place, match):
    (tmp_path / "data").mkdir()
    rows = [
        {
            "question": f"q{n}",
            "answer": f"SELECT count(*) + {n} FROM pets",
            "output": f"SELECT {n + 4}",
            **columns,
        }
        for n in range(20)
    ]
    (tmp_path / "data" / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    probe = {"kind": "task_accuracy", "target": "data/items.jsonl", "match": match}
    with pytest.raises(sway.InputError, match="pets"):
        harness.run(tmp_path, probe)
    for extra, wanted in (("", ("pass", 1)), ("DELETE FROM pets;", ("fail", 0))):
        (tmp_path / place / "pets.sql").write_text(SCRIPT + extra)
        result = harness.run(tmp_path, probe | {"assert_accuracy_gte": 0.5}).probes[0]
        assert (result.verdict, result.raw) == wanted


@pytest.mark.parametrize(
    ("form", "is_sql"),
    [
        ("SELECT a FROM t{}", True),
        ("select a from t where b = {}", True),
        ("Use this, which counts them all:\n```sql\nSELECT {}\n```", True),
        ("Select file {} from the menu", False),
        ("select file {} from the menu", False),
    ],
)
def test_auto_takes_it_for_queries(form, is_sql):
    assert (choose_match([Target((form.format(n),)) for n in range(20)]) == "sql") == is_sql
