"""SQL on Spider's databases. The questions come from templates, since Spider's own are too hard."""

import random
import re
import sqlite3
from functools import cache
from pathlib import Path

from benchmarks.open_ended_zoo.tasks.task import Row, Task

_TRAIN_EACH, _HELD_OUT_EACH = 40, 8
_HELD_OUT = ("concert_singer", "employee_hire_evaluation", "orchestra", "poker_player", "singer")
_MOST_STEPS = 1_000_000
_TOPICS = {
    "count": (
        "SELECT count(*) FROM {table} WHERE {text} = '{value}'",
        "How many rows have the {text} {value}?",
        "Count the entries whose {text} is {value}.",
    ),
    "look_up": (
        "SELECT {number} FROM {table} WHERE {text} = '{value}'",
        "What is the {number} when the {text} is {value}?",
        "For the {text} {value}, give me the {number}.",
    ),
    "exclude": (
        "SELECT {number} FROM {table} WHERE {text} != '{value}'",
        "Show the {number} wherever the {text} is not {value}.",
        "List every {number}, except where the {text} is {value}.",
    ),
    "above": (
        "SELECT {text} FROM {table} WHERE {number} > {limit}",
        "Which {text} has a {number} above {limit}?",
        "List each {text} whose {number} is more than {limit}.",
    ),
    "average": (
        "SELECT avg({number}) FROM {table}",
        "What is the average {number}?",
        "Find the mean {number} of all entries.",
    ),
    "total": (
        "SELECT sum({number}) FROM {table}",
        "What is the total {number}?",
        "Add up the {number} of all entries.",
    ),
    "top": (
        "SELECT {text} FROM {table} ORDER BY {number} DESC LIMIT 1",
        "Which {text} has the highest {number}?",
        "Give the {text} with the largest {number}.",
    ),
    "sorted": (
        "SELECT {text} FROM {table} ORDER BY {number}",
        "List the {text} in ascending order of {number}.",
        "Sort by {number}, lowest first, and show the {text}.",
    ),
    "distinct": (
        "SELECT DISTINCT {text} FROM {table}",
        "What are the different values of {text}?",
        "List each {text} once, with no repeats.",
    ),
    "grouped": (
        "SELECT {text}, count(*) FROM {table} GROUP BY {text}",
        "How many entries are there for each {text}?",
        "Show each {text} and how often it occurs.",
    ),
}


@cache
def _connect(script: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:")
    connection.executescript(script.read_text(encoding="utf-8"))
    connection.execute("PRAGMA query_only = ON")
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.set_progress_handler(lambda: True, _MOST_STEPS)
    return connection


def _result(script: Path, query: str) -> list[tuple] | None:
    try:
        return _connect(script).execute(query).fetchall()
    except sqlite3.Error:
        return None


def is_right(row: Row, text: str) -> bool:
    """It returns the reference's rows, and in their order if the reference sorts them."""
    fenced = re.search(r"```(?:sql)?(.*?)```", text, re.S)
    found = _result(row.database, fenced[1] if fenced else text)
    wanted = _result(row.database, row.answer)
    if found is None or "ORDER BY" in row.answer:
        return found == wanted
    return sorted(found, key=repr) == sorted(wanted, key=repr)


def _columns(script: Path, table: str) -> tuple[dict[str, list], dict[str, list]]:
    """The columns of short texts, and those of numbers, each with its values."""
    texts, numbers = {}, {}
    for _, name, *_ in _result(script, f"PRAGMA table_info({table})"):
        found = _result(script, f"SELECT DISTINCT {name} FROM {table} ORDER BY 1 LIMIT 30") or []
        values = [value for (value,) in found]
        if len(values) < 3 or not re.fullmatch(r"[A-Za-z_]{3,20}", name):
            continue
        if all(isinstance(value, int | float) for value in values):
            if not name.lower().endswith("id"):
                numbers[name] = values
        elif all(re.fullmatch(r"[A-Za-z][A-Za-z ]{0,20}[A-Za-z]", str(value)) for value in values):
            texts[name] = values
    return texts, numbers


def _rows(scripts: list[Path], each: int, rng: random.Random) -> list[Row]:
    tables = [
        (script, table, *_columns(script, table))
        for script in scripts
        for (table,) in _result(script, "SELECT name FROM sqlite_master WHERE type = 'table'")
    ]
    tables = [table for table in tables if all(table)]
    rows = []
    for topic, (query, *questions) in _TOPICS.items():
        own = {}
        for _ in range(20 * each):
            script, table, texts, numbers = rng.choice(tables)
            text, number = rng.choice(list(texts)), rng.choice(list(numbers))
            others = [name for name in (*texts, *numbers) if name not in (text, number)]
            shown = [text, number, *rng.sample(others, min(2, len(others)))]
            rng.shuffle(shown)
            values = {"value": rng.choice(texts[text]), "limit": int(min(numbers[number][1:]))}
            spoken = [name.replace("_", " ").lower() for name in (text, number)]
            question = rng.choice(questions).format(text=spoken[0], number=spoken[1], **values)
            answer = query.format(table=table, text=text, number=number, **values)
            prompt = f"Table {table} ({', '.join(shown)})\nWrite SQL: {question}"
            own[question, answer] = Row(prompt, answer, topic=topic, database=script)
        rows += list(own.values())[:each]
    return rows


def load(data: Path) -> Task:
    """A database is on one side only."""
    scripts, rng = sorted((data / "spider" / "db").glob("*.sql")), random.Random(0)
    train = _rows([one for one in scripts if one.stem not in _HELD_OUT], _TRAIN_EACH, rng)
    heldout = _rows([one for one in scripts if one.stem in _HELD_OUT], _HELD_OUT_EACH, rng)
    return Task(train, heldout, is_right, 48)
