"""Prompts into batches. A step reads every weight whatever the batch holds, so they are large."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sway.models.hf.packing import MIN_PREFIX
from sway.models.hf.tokens import Encoded
from sway.stats.arrays import shared_start

_TOKENS_PER_ROW, _BYTES_PER_TOKEN = 4, 2**21
"""Of `batch_tokens`: how many a row takes, and the bytes of keys and values that each allows."""
_OWN_BATCH_FROM = 4096
"""Prompts that start alike get batches of their own, if sharing the start saves so many tokens."""


def rows_of_batches(
    items: Sequence[Encoded], budget: int, network: Any, batch_tokens: int, *, fewest: int
) -> list[list[int]]:
    """Indices into `items`, in at least `fewest` batches if there are that many items."""
    config = network.config.get_text_config()
    heads = getattr(config, "num_attention_heads", None) or 1
    shared_by = heads // (getattr(config, "num_key_value_heads", None) or heads)
    per_token = 2 * config.num_hidden_layers * config.hidden_size * network.dtype.itemsize
    room = batch_tokens * _BYTES_PER_TOKEN * shared_by // per_token
    most = min(max(1, batch_tokens // _TOKENS_PER_ROW), math.ceil(len(items) / fewest))
    batches: list[list[int]] = []
    for group in _by_start(items):
        even = math.ceil(len(group) / math.ceil(len(group) / most))
        batches.append([])
        for index in sorted(group, key=lambda index: len(items[index].ids)):
            rows = len(batches[-1])
            if rows and (rows == even or (rows + 1) * (len(items[index].ids) + budget) > room):
                batches.append([])
            batches[-1].append(index)
    return batches


def _by_start(items: Sequence[Encoded]) -> list[list[int]]:
    """A template's own opening is the same in every prompt, so starts are told apart after it."""
    ids = [item.ids.tolist() for item in items]
    common = shared_start(min(ids), max(ids))
    starts = [tuple(own[common : common + 4 * MIN_PREFIX]) for own in ids]
    counts = Counter(starts)
    groups: dict[object, list[int]] = {}
    for index, start in enumerate(starts):
        worth_it = len(start) * (counts[start] - 1) >= _OWN_BATCH_FROM
        groups.setdefault(start if worth_it else None, []).append(index)
    return list(groups.values())
