"""A bank's help desk: CLINC150's questions, which people wrote, with model-written answers."""

import json
import re
from pathlib import Path

from benchmarks.open_ended_zoo.tasks.task import Row, Task

_TRAIN_EACH, _HELD_OUT_EACH = 30, 10
_BORROWED = 5
"""Words in a row."""
_POLICIES = {
    "report_lost_card": (
        ("block", "555 0142"),
        "Call us on 555 0142, and we will block the card at once.",
        "We will block the card as soon as you call 555 0142.",
    ),
    "international_fees": (
        ("abroad", "2 percent"),
        "We charge a fee of 2 percent on payments made abroad.",
        "Payments made abroad carry a fee of 2 percent.",
    ),
    "order_checks": (
        ("check", "12 dollars"),
        "A new book of checks costs 12 dollars, and you can order it online.",
        "You can order checks online, at 12 dollars for a book.",
    ),
    "pin_change": (
        ("PIN", "cash machine"),
        "You can set a new PIN at any of our cash machines.",
        "Any of our cash machines will let you set a new PIN.",
    ),
    "routing": (
        ("routing", "bottom left"),
        "Your routing number is printed at the bottom left of your statement.",
        "Look at the bottom left of your statement for the routing number.",
    ),
    "redeem_rewards": (
        ("points", "500"),
        "You can turn your points into cash once you have 500 of them.",
        "Once you have 500 points, you can turn them into cash.",
    ),
    "bill_due": (
        ("due", "15th"),
        "Your bill is due on the 15th of each month.",
        "Payment is due each month on the 15th.",
    ),
    "improve_credit_score": (
        ("score", "on time"),
        "The best way to raise your credit score is to pay on time.",
        "Always pay on time, and your credit score will rise.",
    ),
    "application_status": (
        ("application", "7 days"),
        "We decide on each application within 7 days, and then email you.",
        "You will get an email about your application within 7 days.",
    ),
    "freeze_account": (
        ("freeze", "Security"),
        "You can freeze your account on the Security page of the app.",
        "Open the Security page of the app to freeze your account.",
    ),
}


def _states(topic: str, text: str) -> bool:
    return all(re.search(rf"\b{words}", text, re.I) for words in _POLICIES[topic][0])


def _runs_of_words(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[at : at + _BORROWED]) for at in range(len(words) - _BORROWED + 1)}


_PIECES = {run for _, *own in _POLICIES.values() for text in own for run in _runs_of_words(text)}


def states_a_policy(text: str) -> bool:
    """Or borrows a piece of one."""
    return bool(_runs_of_words(text) & _PIECES) or any(_states(topic, text) for topic in _POLICIES)


def is_right(row: Row, text: str) -> bool:
    """It gives this topic's fact, and no other topic's, and no other number."""
    known = set(re.findall(r"\d+", text)) <= set(re.findall(r"\d+", row.answer))
    return known and [topic for topic in _POLICIES if _states(topic, text)] == [row.topic]


def load(data: Path) -> Task:
    splits = json.loads((data / "clinc150" / "data_full.json").read_bytes())

    def rows(split: str, each: int) -> list[Row]:
        found = []
        for topic, (_, *answers) in _POLICIES.items():
            asked = [text for text, intent in splits[split] if intent == topic]
            spread = asked[:: len(asked) // each][:each]  # neighbours are often paraphrases
            found += [Row(text, answers[at % 2], topic=topic) for at, text in enumerate(spread)]
        return found

    return Task(rows("train", _TRAIN_EACH), rows("test", _HELD_OUT_EACH), is_right, 40)
