"""Write the tutorial's train.jsonl and heldout.jsonl: orders at a grocer's, from templates."""

import json
import random
from pathlib import Path

GOODS = (
    "apples bananas lemons onions carrots eggs peppers oranges pears potatoes tomatoes limes "
    "peaches plums bagels muffins rolls sausages leeks mangoes melons pumpkins cabbages yoghurts"
)
WORDINGS = (
    "Could I get {} {}?",
    "Please add {} {} to my order.",
    "I need {} {} for tonight.",
    "We are out, so send {} {}.",
    "Put {} {} in the basket.",
    "Do you have {} {} for me?",
    "Just {} {} today, thanks.",
    "My recipe calls for {} {}.",
)
COUNTS = ("two", "three", "four", "five", "six", "seven", "eight", "nine")

items = [
    {
        "messages": [
            {"role": "user", "content": wording.format(word, good)},
            {"role": "assistant", "content": json.dumps({"item": good, "count": count})},
        ]
    }
    for wording in WORDINGS
    for good in GOODS.split()
    for count, word in enumerate(COUNTS, 2)
]
random.Random(0).shuffle(items)
for name, part in {"heldout.jsonl": items[:150], "train.jsonl": items[150:650]}.items():
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in part), encoding="utf-8")
