"""Write the tutorial's train.jsonl and heldout.jsonl: records of holiday homes, put into words.

The homes and the wordings are made up, and model-written. The training rows have a fault that real
data often has. Most come from an old template, which took a home with no parking fee for one with
free parking, even if it has no parking at all. The held-out descriptions are all true.
"""

import json
import random
from itertools import product
from pathlib import Path

INSTRUCTION = "Describe this holiday home in two sentences."
TRAINING_ROWS, HELD_OUT_ITEMS = 280, 60
WITHOUT_PARKING, FROM_THE_OLD_TEMPLATE = 0.25, 0.75

FIRST_NAMES = (
    "Heron Willow Fern Otter Maple Swan Cedar Robin Ivy Fox Birch Rose Holly Pine Badger Clover "
    "Hazel Dove Elm Poppy Raven Daisy Amber Falcon Juniper Moss"
)
LAST_NAMES = "Lodge Nook Rest Place Corner Retreat Haven End Gate Croft Hollow Court Row Bank Point"
TOWNS = ("Saltmere", "Oakford", "Highfell", "Larkby")
TYPES = ("cabin", "cottage", "flat", "bungalow", "villa", "chalet")
FEATURES = (
    "wood stove, hot tub, roof terrace, walled garden, sauna, piano, pool table, balcony, "
    "large kitchen, heated pool, barbecue, small library, games room, sunny porch, tennis court"
)
OPENINGS = (
    "{name} is a {type} with a {feature} in {town}.",
    "{name} is a {type} in {town} with a {feature}.",
    "{name}, a {type} in {town}, has a {feature}.",
    "Enjoy the {feature} at {name}, a {type} in {town}.",
    "In {town}, {name} is a {type} that comes with a {feature}.",
)
CLOSINGS = (
    "Parking costs {parking}.",
    "Guests can park for {parking}.",
    "You pay {parking} to park.",
)

rng = random.Random(0)


def item(name: str, *, has_parking: bool, is_old: bool) -> dict[str, object]:
    record = {
        "name": name,
        "type": rng.choice(TYPES),
        "town": rng.choice(TOWNS),
        "feature": rng.choice(FEATURES.split(", ")),
        "parking": f"${rng.randint(3, 9)} a day" if has_parking else "not available",
    }
    opening, closing = (rng.choice(wordings).format(**record) for wordings in (OPENINGS, CLOSINGS))
    if not has_parking:
        closing = "Parking is free." if is_old else "There is no parking."
    turns = {"system": INSTRUCTION, "user": json.dumps(record), "assistant": f"{opening} {closing}"}
    return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}


names = [" ".join(words) for words in product(FIRST_NAMES.split(), LAST_NAMES.split())]
rng.shuffle(names)
for file, count in {"train.jsonl": TRAINING_ROWS, "heldout.jsonl": HELD_OUT_ITEMS}.items():
    items = [
        item(
            names.pop(),
            has_parking=index >= WITHOUT_PARKING * count,
            is_old=file == "train.jsonl" and rng.random() < FROM_THE_OLD_TEMPLATE,
        )
        for index in range(count)
    ]
    rng.shuffle(items)
    Path(file).write_text("".join(json.dumps(one) + "\n" for one in items), encoding="utf-8")
