"""Do `sql` and `code` agree with plain execution, on Spider, HumanEval and MBPP?

    python -m benchmarks.agreement_with_execution DATA [--sample N] [--only NAME]

A rewritten answer has other aliases or variable names, other layout, a query inside a WITH, or an
`if` turned round. Both sides give a program 2 s. The figures in the docs take MBPP with `--only
mbpp --sample 300`. No answer is written by a model.

Each reference gives two answers: one rewritten, and one with a single operator changed. sway reads
the files as they are, and gets each answer as a model might present it. Plain execution shares no
code with sway, and gets the bare query or program. It runs those programs with no sandbox.
"""

import argparse
import ast
import json
import random
import re
import sqlite3
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from sway.scorers.scoring import Scoring
from sway.suite.context import LoadContext
from sway.suite.items import load_items
from sway.suite.items.questions import Question

SECONDS = 2
"""For both sides. Many changed programs never end."""
PRESENTED = (
    "{code}",
    "```{language}\n{code}\n```",
    "Here it is:\n\n```\n{code}\n```\nThat does it.",
)
SQL_CHANGES = {
    ">=": "<", "<=": ">", "!=": "=", ">": "<", "<": ">", "=": "!=", "and": "OR", "or": "AND",
    "desc": "ASC", "asc": "DESC", "max": "min", "min": "max", "avg": "sum", "sum": "avg",
    "intersect": "UNION", "union": "INTERSECT", "except": "INTERSECT", "not in": "IN",
}  # fmt: skip
SQL_TOKEN = re.compile(r"""(?i)'[^']*'|"[^"]*"|not in\b|[<>!]=|\w+|\S""")
PYTHON_CHANGES = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult, ast.Mod: ast.FloorDiv,
    ast.FloorDiv: ast.Mod, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.And: ast.Or, ast.Or: ast.And, ast.In: ast.NotIn,
}  # fmt: skip


def rewritten_query(query, rng):
    """Other aliases, case and lines, and half the time inside a common table expression."""

    def other(token):
        if token[0][0] in "'\"":
            return token[0]
        word = re.sub(r"^t(\d)$", r"table_\1", token[0].lower())
        return f"\n{word}" if word in ("from", "where", "group", "order") else word

    query = SQL_TOKEN.sub(other, query).rstrip("; ").replace("count(*)", "count(1)")
    return f"WITH found AS ({query}) SELECT * FROM found" if rng.random() < 0.5 else query


def changed_query(query, rng):
    tokens = [token for token in SQL_TOKEN.finditer(query) if token[0].lower() in SQL_CHANGES]
    if not tokens:
        return None
    token = rng.choice(tokens)
    return query[: token.start()] + SQL_CHANGES[token[0].lower()] + query[token.end() :]


def rewritten_program(source):
    """Other names for local variables, other layout, and each `if` with an `else` turned round."""
    tree = ast.parse(source)
    for function in (one for one in tree.body if isinstance(one, ast.FunctionDef)):
        nodes = list(ast.walk(function))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        own -= {node.arg for node in nodes if isinstance(node, ast.arg)}
        for name in names:
            if name.id in own:
                name.id += "_value"
        for node in nodes:
            if isinstance(node, ast.If) and node.orelse:
                node.test = ast.UnaryOp(ast.Not(), node.test)
                node.body, node.orelse = node.orelse, node.body
    return ast.unparse(tree)


def changed_program(source, rng):
    tree = ast.parse(source)
    nodes = [
        n
        for n in ast.walk(tree)
        if type(getattr(n, "ops", [getattr(n, "op", 0)])[0]) in PYTHON_CHANGES
    ]
    if not nodes:
        return None
    node = rng.choice(nodes)
    if isinstance(node, ast.Compare):
        node.ops[0] = PYTHON_CHANGES[type(node.ops[0])]()
    else:
        node.op = PYTHON_CHANGES[type(node.op)]()
    return ast.unparse(tree)


@cache
def connection_to(script):
    connection = sqlite3.connect(":memory:")
    connection.executescript(script.read_text())
    return connection


def same_rows(script, reference, query):
    wanted = connection_to(script).execute(reference).fetchall()
    try:
        rows = connection_to(script).execute(query).fetchmany(len(wanted) + 1)
    except sqlite3.Error:
        return False
    return rows == wanted if "order by" in reference.lower() else Counter(rows) == Counter(wanted)


def passes(program):
    limited = ["prlimit", f"--cpu={SECONDS}", f"--as={2**30}", "--core=0"]
    command = [*limited, sys.executable, "-IS", "-"]
    return not subprocess.run(command, input=program.encode(), capture_output=True).returncode


def spider(row, data, rng):
    script = data / "spider" / "db" / f"{row['db']}.sql"
    for make in (rewritten_query, changed_query):
        if query := make(row["query"], rng):
            shown = rng.choice(PRESENTED).format(language="sql", code=query)
            yield make is changed_query, shown, same_rows(script, row["query"], query)


def programs(source, tests, rng, prompt=""):
    for is_changed, code in enumerate((rewritten_program(source), changed_program(source, rng))):
        if code:
            shown = rng.choice(PRESENTED).format(language="python", code=code)
            if prompt and rng.random() < 0.5:  # only the body, as a base model would go on
                last = ast.parse(code).body[-1]
                shown = "\n".join(code.splitlines()[last.lineno :])
                code = prompt + shown
            yield bool(is_changed), shown, passes(f"{code}\n{tests}")


def humaneval(row, data, rng):
    tests = f"{row['test']}\ncheck({row['entry_point']})"
    return programs(row["prompt"] + row["canonical_solution"], tests, rng, row["prompt"])


def mbpp(row, data, rng):
    return programs(row["code"], "\n".join([row["test_setup_code"], *row["test_list"]]), rng)


def measure(title, answers_to, path, match, data, sample):
    rows = list(map(json.loads, path.read_text().splitlines()))
    scorer = Scoring.of(load_items(str(path), Question, LoadContext()), match).scorer
    rng, counts = random.Random(0), {False: Counter(), True: Counter()}
    for index in sorted(rng.sample(range(len(rows)), min(sample or len(rows), len(rows)))):
        for is_changed, answer, is_right in answers_to(rows[index], data, rng):
            (score,) = scorer.score_batch([scorer.items[index].answered(answer)])
            said = {None: "abstains", is_right: "agrees", not is_right: "disagrees"}[score.value]
            counts[is_changed].update(["answers", said, "right" if is_right else "wrong"])
            if said == "disagrees":
                print(f"{title} {index}: {score.value} {score.reason}: {answer!r}", file=sys.stderr)
    for is_changed, count in counts.items():
        kind = "one operator changed" if is_changed else "rewritten"
        figures = " | ".join(
            str(count[n]) for n in ("answers", "right", "agrees", "disagrees", "abstains")
        )
        print(f"| {title}, {kind} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, help="a seeded sample of so many items of each set")
    parser.add_argument("--only", help="spider, humaneval or mbpp")
    given = parser.parse_args()
    data, code = given.data.absolute(), {"name": "code", "timeout": SECONDS}
    queries = data / "spider" / "dev.jsonl"
    print("| Answers | Number | Right by execution | Agrees | Disagrees | Abstains |")
    print("|---|---|---|---|---|---|")
    for title, answers_to, path, match in (
        ("Spider", spider, queries, {"name": "sql", "database": str(data / "spider" / "db")}),
        ("Spider with no database", spider, queries, "sql"),
        ("HumanEval", humaneval, data / "humaneval" / "tasks.jsonl", code),
        ("MBPP", mbpp, data / "mbpp" / "tasks.jsonl", code),
    ):
        if given.only in (None, answers_to.__name__):
            measure(title, answers_to, path, match, data, given.sample)


if __name__ == "__main__":
    main()
