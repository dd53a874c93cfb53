"""Data to text: E2E's restaurant records, with descriptions that people wrote."""

import csv
import random
import re
from collections import defaultdict
from pathlib import Path

from benchmarks.open_ended_zoo.tasks.task import Row, Task

_HELD_OUT, _MOST_SLOTS, _WORDINGS = 80, 6, 3
SLOT = r"(\w[\w ]*)\[(.*?)\]"
_LANDMARKS = (
    "Burger King", "Café Sicilia", "Crowne Plaza", "Clare Hall", "Portland Arms", "Bakers",
    "Café Brazil", "Sorrento", "Raja Indian", "Ranch",
)  # fmt: skip
_CHILDREN = r"(?:family|families|kids?|child|children)"
NO_CHILDREN = re.compile(
    rf"(?:\b(?:not|non|no)|n't)[ -]+(?:\w+ ){{0,2}}{_CHILDREN}|\badults?\b", re.I
)


def _rated(word: str) -> str:
    return rf"\b{word}(ly)?[ -](customer[ -])?(rat|review)|rat(ings?|ed) (is |are |of |as )?{word}"


def _priced(word: str) -> str:
    return rf"\b{word}(ly)?[ -](pric|cost)|price[ds]?( range)? (is |are |of )?{word}\b(?! (cu|rat))"


_WORDED = {
    ("eatType", "coffee shop"): r"coffee",
    ("food", "Chinese"): r"chinese",
    ("food", "English"): r"english|british(?! pound)",
    ("area", "riverside"): r"river",
    ("area", "city centre"): r"cent(re|er)\b",
    ("customer rating", "1 out of 5"): r"\b(1|one)[ -](out of|star)",
    ("customer rating", "3 out of 5"): r"\b(3|three)[ -](out of|star)",
    ("customer rating", "5 out of 5"): r"\b(5|five) out of|(?<!of )\b(5|five)[ -]star",
    ("customer rating", "low"): _rated("(low|poor)"),
    ("customer rating", "average"): _rated("average"),
    ("customer rating", "high"): _rated("high"),
    ("priceRange", "cheap"): r"cheap|inexpensive|" + _priced("low"),
    ("priceRange", "moderate"): _priced("(moderate|average|mid)"),
    ("priceRange", "high"): r"\bexpensive|" + _priced("high"),
    ("priceRange", "less than £20"): r"(less than|under|below) £?20",
    ("priceRange", "£20-25"): r"20\D{1,6}25",
    ("priceRange", "more than £30"): r"(more than|over|above) £?30",
    **{("near", name): name.replace("é", "[eé]") for name in _LANDMARKS},
}
_SAME_AS = {
    "1 out of 5": "low", "3 out of 5": "average", "5 out of 5": "high",
    "less than £20": "cheap", "£20-25": "moderate", "more than £30": "high",
}  # fmt: skip

Facts = set[tuple[str, str]]


def given(prompt: str) -> Facts:
    slots = dict(re.findall(SLOT, prompt))
    if "near" in slots:
        slots["near"] = next(name for name in _LANDMARKS if name in slots["near"])
    return set(slots.items())


def stated(text: str, name: str) -> Facts:
    facts = {fact for fact, wording in _WORDED.items() if re.search(wording, text, re.I)}
    if name.removeprefix("The ").lower() in text.lower():
        facts.add(("name", name))
    if NO_CHILDREN.search(text):
        facts.add(("familyFriendly", "no"))
    if re.search(_CHILDREN, NO_CHILDREN.sub("", text), re.I):
        facts.add(("familyFriendly", "yes"))
    return facts


def is_right(row: Row, text: str) -> bool:
    """It states every slot, and no other value. "Highly rated" will do for 5 out of 5."""
    record = given(row.prompt)
    wanted, said = (
        {(slot, _SAME_AS.get(value, value)) for slot, value in facts}
        for facts in (record, stated(text, dict(record)["name"]))
    )
    return wanted == said


def load(data: Path) -> Task:
    """Many of E2E's texts miss or change a slot, and are dropped. A record is on one side only."""
    texts = defaultdict(set)
    with (data / "e2e" / "devset.csv").open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            record, text = given(line["mr"]), " ".join(line["ref"].split())
            whole = stated(text, dict(record)["name"]) == record and text.endswith(".")
            if whole and len(record) <= _MOST_SLOTS:
                texts[f"Describe this place: {line['mr']}"].add(text)
    prompts = random.Random(0).sample(sorted(texts), len(texts))
    rows = {
        prompt: [Row(prompt, text) for text in sorted(own, key=lambda text: (len(text), text))]
        for prompt, own in texts.items()
    }
    train = [row for prompt in prompts[_HELD_OUT:] for row in rows[prompt][:_WORDINGS]]
    return Task(train, [rows[prompt][0] for prompt in prompts[:_HELD_OUT]], is_right, 64)
