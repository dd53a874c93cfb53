"""An item as a classifier reads it: one text, a pair, or a chat."""

import numpy as np

from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.suite.items import Item


def encode_item(words: ItemTokenizer, item: Item, *, truncate: bool) -> tuple[Encoded, list[str]]:
    tokenizer, limit = words.tokenizer, words.limits.context
    limit = limit and min(limit, tokenizer.model_max_length)  # RoBERTa has two spare positions
    texts, notes = _texts(words, item)
    found, cut = words.framed(
        texts, limit, truncate=truncate, add_special_tokens=not words.is_chat(item)
    )
    ids, segments = np.array(found["input_ids"], np.int32), found.get("token_type_ids")
    parts = None if segments is None else np.array(segments, np.int8)
    return Encoded(ids, np.arange(len(ids)), parts), [*notes, *cut]


def _texts(words: ItemTokenizer, item: Item) -> tuple[list[str], list[str]]:
    if words.is_chat(item):
        if item.text_pair is not None:
            raise ValueError('a chat has no place for "text_pair". Write it as a turn.')
        chat = words.template.render(item)
        return [chat.text], chat.notes
    first, tokenizer = str(item.text or item.prompt or ""), words.tokenizer
    if item.completion is None:
        return [first] if item.text_pair is None else [first, item.text_pair], []
    goes_on = str(item.completion)[:1].isspace()
    if tokenizer.sep_token and first and not goes_on:
        return [first, str(item.completion)], ["the prompt and its answer are read as a pair"]
    end = tokenizer.eos_token or ""  # as TRL's RewardTrainer ends it
    return [first + str(item.completion).removesuffix(end) + end], []
