"""For try-install: the scorers, packs and pages of an installed sway, and its missing extras.

It writes in the working folder, and takes its tiny models from the tests' helpers.
"""

import json
import sys
from pathlib import Path

import sway

from helpers import harness, judges, tiny

assert Path(sway.__file__).is_relative_to(sys.prefix), sway.__file__


def command(*arguments, exit_code=0):
    result = harness.cli(*arguments)
    assert result.exit_code == exit_code, (arguments, result.output)
    return " ".join(result.output.split())


def run(name, *probes, **top):
    command("run", harness.write_suite(".", *probes, **top), "--out", name, "--allow-code")
    return sway.Report.load(f"{name}/report.json")


def recorded(item, right, wrong):
    """Twelve items, of which every fourth is answered wrongly. Each has its number for a #."""
    rows = [item | {"output": right if n % 4 else wrong} for n in range(12)]
    return [json.loads(json.dumps(row).replace("#", str(n))) for n, row in enumerate(rows, 11)]


Path("pets.sql").write_text(
    "CREATE TABLE pets (age INT);" + "".join(f"INSERT INTO pets VALUES ({n});" for n in range(40))
)
FACT = "Room # has a view of the harbour."
PROSE = recorded(
    {"prompt": "What can I see from room #?", "completion": FACT, "context": FACT},
    "You can see the harbour from room #.",
    "Room # has no view of the harbour.",
)
ANSWERS = {
    "meaning": PROSE,
    "grounded": PROSE,
    "math": recorded(
        {"prompt": "Half the root of #?", "completion": r"\frac{\sqrt{#}}{2}"},
        r"\boxed{\sqrt{#/4}}",
        r"\boxed{\sqrt{#}}",
    ),
    "sql": recorded(
        {
            "prompt": "How many pets are over #?",
            "completion": "SELECT count(*) FROM pets WHERE age > #",
            "database": "pets.sql",
        },
        "SELECT count(age) FROM pets WHERE NOT age <= #",
        "SELECT count(*) FROM pets",
    ),
    "code": recorded(
        {"prompt": "Write add(x), which adds #.", "tests": ["assert add(1) == # + 1"]},
        "def add(x):\n    return x + #",
        "def add(x):\n    return x",
    ),
}
ACCURATE = {"kind": "task_accuracy", "assert_accuracy_gte": 0.5}
scored = run(
    "scorers",
    *({**ACCURATE, "name": name, "match": name, "target": rows} for name, rows in ANSWERS.items()),
)
accuracies = {result.name: result.raw for result in scored.probes}
assert accuracies == dict.fromkeys(ANSWERS, 0.75), accuracies

base = judges.save("tiny")
judged = run(
    "judge", {**ACCURATE, "match": "judge", "target": PROSE}, models={"judge": {"base": "./tiny"}}
)
assert judged.probes[0].evidence["abstained"] == 0, judged.probes[0].message

tiny.save_noise(Path("noise"), base.resolve())
packs = run(
    "packs",
    {"kind": "forgetting", "truncate": True},
    {"kind": "spillover", "max_new_tokens": 1},
    {"kind": "side_effects", "max_new_tokens": 1},
    adapter="./noise",
)
assert all(result.items for result in packs.probes), [result.message for result in packs.probes]

command("label", "scorers/report.json", "--out", "label.html")
command("history", "scorers", "--html", "history.html")
for page in ("scorers/report.html", "label.html"):
    assert "Room 11 has no view of the harbour." in Path(page).read_text(encoding="utf-8"), page
assert "grounded" in Path("history.html").read_text(encoding="utf-8")

rows = [{"prompt": text[:20], "completion": text} for text in tiny.COOKING]
Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows + rows[:1] * 20))
assert "duplicate stops" in command("audit", "rows.jsonl", "--no-models", "--gate", exit_code=1)

Path("model.gguf").touch()
for extra, arguments in {
    "engines": ["./noise", "--export", "model.gguf"],
    "datasets": ["./noise", "--data", "owner/set"],
    "quantize": ["./noise", "--quantize", "4bit"],
}.items():
    said = command("check", *arguments, exit_code=2)
    assert f"pip install 'sway-probes[{extra}]'" in said, said
print("The scorers, packs and pages work, and each missing extra is named")
