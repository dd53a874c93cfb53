"""Prompts into batches. A step reads every weight whatever the batch holds, so they are large."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from sway.models.hf.causal.generation.decoder import Room
from sway.models.hf.packing import MIN_PREFIX
from sway.models.hf.tokens import Encoded
from sway.models.memory import free_bytes
from sway.stats.arrays import shared_start

_TOKENS_PER_ROW, _BYTES_PER_TOKEN = 4, 2**21
"""Of `batch_tokens`: how many a row takes, and the bytes of keys and values that each allows."""
_MOST_ROWS = 1024
"""Written at once. With more, a step takes as much longer as it has more rows."""
_SHARE_OF_FREE = 0.7
"""For keys and values on a GPU. The rest is for a pass's activations and logits."""
_FILLINGS = 4
"""A batch for sway's decoder fills its room so many times. A run that is killed loses one batch."""
_OWN_BATCH_FROM = 4096
"""Prompts that start alike get batches of their own, if sharing the start saves so many tokens."""


def room_for(network: Any, device: torch.device, batch_tokens: int) -> Room:
    """On a GPU, as things stand now. A batch does not depend on that, so ranks agree on theirs."""
    size, free = batch_tokens * _BYTES_PER_TOKEN, free_bytes(device)
    if free is not None:
        size = min(size, int(_SHARE_OF_FREE * free))
    rows = min(max(1, batch_tokens // _TOKENS_PER_ROW), _MOST_ROWS)
    return Room(rows, size // _bytes_per_token(network), batch_tokens)


def rows_of_batches(
    items: Sequence[Encoded],
    budget: int,
    network: Any,
    batch_tokens: int,
    *,
    fewest: int,
    refills: bool = False,
) -> list[list[int]]:
    """Indices into `items`, in at least `fewest` batches if there are that many items.

    Without `refills`, all of a batch's rows are written at once, so all must fit.
    """
    room = batch_tokens * _BYTES_PER_TOKEN // _bytes_per_token(network)
    most = min(max(1, batch_tokens // _TOKENS_PER_ROW), math.ceil(len(items) / fewest))
    if refills:
        room *= _FILLINGS
    else:
        most = min(most, _MOST_ROWS)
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


def _bytes_per_token(network: Any) -> int:
    """Of keys and values, in all layers."""
    config = network.config.get_text_config()
    heads = getattr(config, "num_attention_heads", None) or 1
    widths = [getattr(config, name, None) for name in ("qk_head_dim", "head_dim")]
    width = next(filter(None, widths), config.hidden_size // heads)
    stored = getattr(config, "num_key_value_heads", None) or heads
    return int(2 * config.num_hidden_layers * stored * width * network.dtype.itemsize)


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
