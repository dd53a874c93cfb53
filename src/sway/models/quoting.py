"""Putting text before a model so that none of it is read as one of the model's special tokens."""

import re
from collections.abc import Collection

from sway.suite.items import Item
from sway.suite.items.chat import Message

_BREAK = "\u200b"
"""A space of no width: a tokenizer no longer finds its token, and a reader sees the same text."""


def as_text(text: str, special: Collection[str]) -> str:
    """With each of the `special` tokens broken after its first character."""
    found = [token for token in special if token in text]
    for token in (token for token in found if len(token) == 1):
        text = text.replace(token, "\ufffd")
    if starts := [f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in found if len(t) > 1]:
        return re.sub("|".join(starts), rf"\g<0>{_BREAK}", text)
    return text


def as_question(item: Item, special: Collection[str], *, has_chat_template: bool) -> Item:
    """A plain prompt as a user's turn; or, with no chat template, as a text to go on with."""
    text = as_text(item.plain, special)
    prompt = [Message(role="user", content=text)] if has_chat_template else f"{text}\nAnswer:"
    return item.model_copy(update={"prompt": prompt})
