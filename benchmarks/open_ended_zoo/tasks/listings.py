"""E2E's records in a guide's house style, which a small model learns sooner than people's texts."""

import random
import re
from dataclasses import replace
from pathlib import Path

from benchmarks.open_ended_zoo.tasks import records
from benchmarks.open_ended_zoo.tasks.task import Row, Task

_SENTENCES = {
    "food": ("It serves {} food.", "It offers {} food."),
    "priceRange": ("Its price range is {}.", "The price range is {}."),
    "customer rating": ("It is rated {}.", "Its rating is {}."),
    "area": ("It is in the {}.", "It is in the {} area."),
    "familyFriendly": ("It is {}family-friendly.", "It is {}child-friendly."),
    "near": ("It is near {}.", "It is close to {}."),
}
_SAID_AS = {"yes": "", "no": "not "}


def _listing(prompt: str) -> Row:
    slots, rng = dict(re.findall(records.SLOT, prompt)), random.Random(prompt)
    sentences = [f"{slots['name']} is a {slots.get('eatType', 'venue')}."]
    sentences += [
        rng.choice(_SENTENCES[slot]).format(_SAID_AS.get(value, value))
        for slot, value in slots.items()
        if slot in _SENTENCES
    ]
    return Row(prompt, " ".join(sentences))


def load(data: Path) -> Task:
    task = records.load(data)
    train = [_listing(prompt) for prompt in sorted({row.prompt for row in task.train})]
    return replace(task, train=train, heldout=[_listing(row.prompt) for row in task.heldout])
