"""The built-in ordinary questions."""

from functools import cache
from pathlib import Path

from sway.suite.context import LoadContext
from sway.suite.items import Items, load_items
from sway.suite.items.questions import Question

QUESTION_PACK = Path(__file__).with_name("questions.json")


@cache
def question_pack() -> Items[Question]:
    return load_items(str(QUESTION_PACK), Question, LoadContext())
