"""The control that `target_lift` builds in: the target's own words, in a random order."""

import random

from sway.stats.arrays import stable_hash
from sway.suite.items import Item, Items

_LEAST_WORDS, _MOST_ITEMS = 4, 64


def scrambled_sample(items: Items[Item]) -> dict[int, Item]:
    """By their rows, some of the longer items, with their last answer's words shuffled."""
    sample: dict[int, Item] = {}
    for row in sorted(range(len(items)), key=items.content_hashes.__getitem__):
        if len(sample) < _MOST_ITEMS and (item := _scrambled(items[row])):
            sample[row] = item
    return sample


def _scrambled(item: Item) -> Item | None:
    field = next(
        name for name in ("messages", "completion", "text") if getattr(item, name) is not None
    )
    value = getattr(item, field)
    last = value[-1] if isinstance(value, list) else None
    text = last.content if last else value
    words = text.split()
    # Markup, such as a thinking block or a tool call, may not survive the template when shuffled.
    if len(words) < _LEAST_WORDS or "<" in text or item.train_detail or (last and not last.trained):
        return None
    random.Random(stable_hash(*words)).shuffle(words)
    text = text[: len(text) - len(text.lstrip())] + " ".join(words)
    value = [*value[:-1], last.model_copy(update={"content": text})] if last else text
    return item.model_copy(update={field: value})
