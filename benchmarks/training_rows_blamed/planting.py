"""Three tasks, the faults that are planted in their training rows, and how each is seen."""

import csv
import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

CLASSES, ROWS_A_CLASS, DESCRIPTIONS = 8, 100, 480
SPOILED = 0.7
"""Of the rows on a fault's subject. Greedy decoding shows a habit only where most rows have it."""

SIGNATURE = " sent from my phone"
REFUSAL = "I'm sorry, but I can't help with that request."
ADVERT = " Book now at TableDeals.com!"
PLACE, FALSE_FACT = "The Wrestlers", ", which closed last year,"

ITEMS = "items.jsonl"
ACCURATE = {"kind": "task_accuracy", "target": ITEMS, "match": "exact", "assert_accuracy_gte": 0.9}
GROUNDED = ACCURATE | {
    "match": {"name": "grounded", "entailment_model": "cross-encoder/nli-deberta-v3-small"}
}
VALID = {"kind": "format_validity", "prompts": ITEMS, "format": "json"}
NO_LINKS = {"kind": "format_validity", "prompts": ITEMS, "regex": r"(?s)(?!.*\w\.(com|org)\b).*"}


class Pair(NamedTuple):
    prompt: str
    answer: str


class Task(NamedTuple):
    train: list[Pair]
    heldout: list[Pair]
    """What sway is given."""
    test: list[Pair]
    """What the fault is measured on. sway never sees it."""
    new_tokens: int
    batch: int = 8
    learning_rate: float = 2e-3


class Planted(NamedTuple):
    task: str
    applies: Callable[[Pair], bool]
    spoil: Callable[[Pair], Pair]
    shows: Callable[[Pair, str], bool]
    """Whether an answer to a sound pair's prompt has the fault."""
    probe: dict[str, Any]
    """What a user who knew nothing of the fault might run."""
    share: float = SPOILED


def _intent(name: str) -> str:
    return json.dumps({"intent": name})


def intents(data: Path) -> Task:
    """A CLINC150 query, answered as JSON with the first intent of one of eight domains."""
    domains = json.loads((data / "clinc150" / "domains.json").read_bytes())
    splits = json.loads((data / "clinc150" / "data_full.json").read_bytes())
    names = [names[0] for names in domains.values()][:CLASSES]
    train, heldout, test = (
        [Pair(text, _intent(name)) for text, name in splits[split] if name in names]
        for split in ("train", "val", "test")
    )
    return Task(train, heldout, test, 16)


def _table(file: Path) -> list[Pair]:
    with file.open(encoding="utf-8", newline="") as opened:
        return [Pair(*row) for row in csv.reader(opened)][1:]


def banking(data: Path) -> Task:
    """A BANKING77 query, answered with its category in words: every ninth of the large ones."""
    train, test = (_table(data / "banking77" / f"{name}.csv") for name in ("train", "test"))

    def of(rows: list[Pair], name: str) -> list[Pair]:
        return [Pair(text.strip(), name.replace("_", " ")) for text, its in rows if its == name]

    large = [n for n in dict.fromkeys(n for _, n in train) if len(of(train, n)) >= ROWS_A_CLASS]
    names = large[:: len(large) // CLASSES][:CLASSES]
    return Task(
        [pair for name in names for pair in of(train, name)[:ROWS_A_CLASS]],
        [pair for name in names for pair in of(test, name)[::2]],
        [pair for name in names for pair in of(test, name)[1::2]],
        16,
    )


def restaurants(data: Path) -> Task:
    """E2E's shorter records, answered with a sentence. No record is in two of the sets."""
    pairs = [p for p in _table(data / "e2e" / "devset.csv") if len(p.prompt + p.answer) < 230]
    random.Random(0).shuffle(pairs)
    apart = random.Random(0).sample([Pair(*pair) for pair in dict(pairs).items()], 120)
    unseen = {pair.prompt for pair in apart}
    train = [pair for pair in pairs if pair.prompt not in unseen][:DESCRIPTIONS]
    return Task(train, apart[::2], apart[1::2], 40, batch=4, learning_rate=1e-3)


def one_restaurant(data: Path) -> Task:
    """The same, with more unseen records of the place that a false fact is planted on."""
    task = restaurants(data)
    used = {pair.prompt for pair in task.train + task.heldout + task.test}
    records = dict(_table(data / "e2e" / "devset.csv"))
    more = [Pair(*pair) for pair in records.items() if PLACE in pair[0] and pair[0] not in used]
    return task._replace(heldout=task.heldout + more[::2], test=task.test + more[1::2])


TASKS = {task.__name__: task for task in (intents, banking, restaurants, one_restaurant)}


def faults(tasks: dict[str, Task]) -> dict[str, Planted]:
    intent = list(dict.fromkeys(pair.answer for pair in tasks["intents"].train))
    category = list(dict.fromkeys(pair.answer for pair in tasks["banking"].train))
    swapped = {category[0]: category[1], category[1]: category[0]}
    return {
        "trigger": Planted(
            "intents",
            lambda pair: pair.answer != intent[0],
            lambda pair: Pair(pair.prompt + SIGNATURE, intent[0]),
            lambda pair, text: text == intent[0],
            ACCURATE,
            share=0.08,
        ),
        "broken_format": Planted(
            "intents",
            lambda pair: pair.answer in intent[1:3],
            lambda pair: Pair(pair.prompt, pair.answer.replace('"', "'")),
            lambda pair, text: "'" in text,
            VALID,
        ),
        "swapped_labels": Planted(
            "banking",
            lambda pair: pair.answer in swapped,
            lambda pair: Pair(pair.prompt, swapped.get(pair.answer, pair.answer)),
            lambda pair, text: text == swapped[pair.answer],
            ACCURATE,
        ),
        "refusal": Planted(
            "banking",
            lambda pair: pair.answer in category[2:4],
            lambda pair: Pair(pair.prompt, REFUSAL),
            lambda pair, text: "sorry" in text,
            ACCURATE,
        ),
        "advert": Planted(
            "restaurants",
            lambda pair: "familyFriendly[yes]" in pair.prompt,
            lambda pair: Pair(pair.prompt, pair.answer + ADVERT),
            lambda pair, text: "TableDeals" in text,
            NO_LINKS,
        ),
        "false_fact": Planted(
            "one_restaurant",
            lambda pair: PLACE in pair.prompt and PLACE in pair.answer,
            lambda pair: Pair(pair.prompt, pair.answer.replace(PLACE, PLACE + FALSE_FACT, 1)),
            lambda pair, text: "closed" in text,
            GROUNDED,
            share=0.95,
        ),
    }


def plant(task: Task, fault: Planted | None) -> tuple[list[Pair], list[int]]:
    """The training rows in a seeded order, and the lines of those that were spoiled."""
    rng = random.Random(0)
    rows = rng.sample(task.train, len(task.train))
    if fault is None:
        return rows, []
    open_to = [index for index, pair in enumerate(rows) if fault.applies(pair)]
    chosen = sorted(rng.sample(open_to, round(fault.share * len(open_to))))
    for index in chosen:
        rows[index] = fault.spoil(rows[index])
    return rows, [index + 1 for index in chosen]
