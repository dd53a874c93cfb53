"""An item as one row: the encoder's tokens, a place for the decoder's start, and the answer's.

So a position predicts the token after it, as in a causal model, and the same readers serve.
"""

import re
from typing import Any

import numpy as np

from sway.models.hf.causal.reader import Reader
from sway.models.hf.tokens import UNREAD_PAIR, Encoded, ItemTokenizer, Tokens
from sway.models.requests import LogLikelihood, TokenizedItem
from sway.suite.items import Item

_HALVED = "the encoder reads the first half of a plain text, and the rest is scored"
_UNKNOWN = "the answer has characters that the tokenizer lacks, which the model can never write"


def parts_of(item: Encoded) -> tuple[Any, Any]:
    """The encoder's tokens, and the answer's."""
    return item.ids[item.segments == 0], item.ids[item.segments == 1][1:]


def encode_item(words: ItemTokenizer, reader: Reader[Any], item: Item) -> tuple[Encoded, list[str]]:
    notes = [] if item.text_pair is None else [UNREAD_PAIR]
    if isinstance(item, TokenizedItem):
        prompt, answer = item.token_ids[: item.answer_start], item.token_ids[item.answer_start :]
    else:
        asked, said = _texts(words, item)
        if said is None and isinstance(reader.request, LogLikelihood):
            asked, said = _halves(asked)
            notes.append(_HALVED)
        limit, truncate = words.limits.context, reader.request.truncate
        found, cut = words.framed([asked], limit, truncate=truncate)
        prompt, answer = found["input_ids"], []
        if said is not None:
            answer = words.tokenizer(text_target=said, verbose=False)["input_ids"]
            if words.tokenizer.unk_token_id in answer:
                notes.append(_UNKNOWN)
        if limit and len(answer) >= limit:
            if not truncate:
                raise ValueError(f'its answer has over {limit - 1:,} tokens. Set "truncate: true".')
            answer, cut = answer[: limit - 1], [*cut, "only the start of the answer is scored"]
        notes += cut
    ids = np.array([*prompt, words.tokenizer.pad_token_id or 0, *answer], np.int32)
    place = np.arange(len(ids)) - len(prompt)
    tokens = Tokens(ids, place > 0 if answer else None, place > 0, ids < words.limits.shared)
    wanted = reader.positions_in(tokens)
    return Encoded(ids, wanted[wanted >= len(prompt)], (place >= 0).astype(np.int8)), notes


def _texts(words: ItemTokenizer, item: Item) -> tuple[str, str | None]:
    if not words.is_chat(item):
        asked, said = item.text or item.prompt, item.completion
        return str(asked), None if said is None else str(said)
    turns, scored = item.as_chat()
    last = scored[-1] if scored else len(turns)
    before = item.model_copy(
        update={"text": None, "messages": None, "prompt": turns[:last], "completion": None}
    )
    return words.template.render(before).text, turns[last].content if scored else None


def _halves(text: str) -> tuple[str, str]:
    spaces = [found.start() for found in re.finditer(r"\s+", text)]
    middle = spaces[len(spaces) // 2] if spaces else len(text) // 2
    return text[:middle], text[middle:].lstrip()
