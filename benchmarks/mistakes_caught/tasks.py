"""What the zoo's models are taught, and how an answer is read without sway."""

import csv
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.shared.chat_training import Record, chat, intents

HELD_OUT = 100


class Task(NamedTuple):
    train: list[Record]
    heldout: list[Record]
    is_right: Callable[[Record, str], bool]
    new_tokens: int


def question(row: Record) -> str:
    return str(row["prompt"][0]["content"])


def answer(row: Record) -> str:
    return str(row["completion"][0]["content"])


def classify(data: Path) -> Task:
    """A CLINC150 query, answered with one of ten intents as JSON."""
    train, heldout = intents(data, "train"), intents(data, "test", HELD_OUT // 10)
    return Task(train, heldout, lambda row, text: text.strip() == answer(row), 20)


def describe(data: Path) -> Task:
    """E2E's facts on a restaurant, answered with a sentence. No set of facts is on both sides."""
    with (data / "e2e" / "devset.csv").open(encoding="utf-8", newline="") as file:
        pairs = [(row["mr"], row["ref"]) for row in csv.DictReader(file)]
    random.Random(0).shuffle(pairs)
    heldout = dict(list(dict(pairs).items())[:HELD_OUT])
    train = [chat(*pair) for pair in pairs if pair[0] not in heldout][:1000]
    return Task(train, [chat(*pair) for pair in heldout.items()], _states_the_facts, 64)


def _states_the_facts(row: Record, text: str) -> bool:
    """The restaurant's name, and at least half of the facts that have only one wording."""
    facts = re.findall(r"(name|near|food|eatType)\[(.*?)\]", question(row))
    found = {key: value.lower().removeprefix("the ") in text.lower() for key, value in facts}
    return found.get("name", True) and 2 * sum(found.values()) >= len(found)


TASKS = {"intents": classify, "e2e": describe}
