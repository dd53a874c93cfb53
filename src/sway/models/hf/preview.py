"""Items as the model will read them, worked out without its weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from sway.models.devices import quiet
from sway.models.hf import pretrained
from sway.models.hf.chat.alignment import shared_length
from sway.models.hf.dry_run import dry_fit, encode_all
from sway.models.hf.files import ModelFiles
from sway.models.hf.tasks import model_type_for
from sway.models.hf.tokenizer import load_tokenizer
from sway.models.hf.tokens import Encoded
from sway.models.protocol import ItemPreview, Preview
from sway.models.requests import Request
from sway.suite.models import LoadOptions


def preview(
    files: ModelFiles, options: LoadOptions, requests: Sequence[Request], count: int
) -> list[Preview]:
    """Every item is checked, and the first `count` rows of each request are shown."""
    task = model_type_for(files)
    with quiet(), torch.no_grad():
        config = pretrained.read_config(files.base, options)
        vocabulary = dry_fit(files, config, options).vocabulary
        tokenizer = load_tokenizer(files, config, options).tokenizer
        item_tokenizer = encode_all(task, tokenizer, config, vocabulary, options, requests)
    previews = []
    for request in requests:
        encoded, remarks = task.encode(item_tokenizer, request)
        shift = int(task.predicts(request))
        shown = [
            _item(tokenizer, request.items.places[index], encoded[index], shift)
            for index in range(_items_of_rows(request, count))
        ]
        previews.append(Preview(shown, remarks.notes))
    return previews


def _items_of_rows(request: Request, count: int) -> int:
    """A probe may make several items of one row, such as both answers of a pair."""
    rows: set[object] = set()
    for index, (item, place) in enumerate(zip(request.items, request.items.places, strict=True)):
        rows.add(index if item.group is None else (place, item.group))
        if len(rows) > count:
            return index
    return len(request.items)


def _item(tokenizer: Any, place: str, item: Encoded, shift: int) -> ItemPreview:
    def decode(count: int) -> str:
        return str(tokenizer.decode(item.ids[:count], clean_up_tokenization_spaces=False))

    length = len(item.ids)
    scored = np.isin(np.arange(length + 1), item.positions + shift)
    edges = [0, *(np.flatnonzero(np.diff(scored[:length])) + 1).tolist(), length]
    # A run of tokens decoded alone may lose its first space, or half of a character.
    text = decode(length)
    at = {edge: shared_length(decode(edge), text) for edge in edges}
    runs = [(text[at[start] : at[end]], bool(scored[start])) for start, end in pairwise(edges)]
    return ItemPreview(place, runs, length, int(scored.sum()), bool(scored[length]))
