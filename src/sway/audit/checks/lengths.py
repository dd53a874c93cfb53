"""Rows with more tokens than the trainer keeps."""

import sys
from collections.abc import Iterator

from sway.audit.corpus import Corpus
from sway.audit.findings import Flag, counted, flag, is_harmful
from sway.errors import InputError, first_line, plural
from sway.events import Events
from sway.suite.models import Models


def too_long(
    corpus: Corpus, models: Models, max_length: int | None, events: Events
) -> Iterator[Flag]:
    from sway.models.hf.counting import TokenCounter

    counter = TokenCounter(models, events)
    rows, limit = corpus.rows, max_length or counter.context
    lengths: dict[int, int] = {}
    refused: dict[int, str] = {}
    plain = 0
    with events.task("counting tokens", len(rows)) as advance:
        for index, record in enumerate(rows.records()):
            try:
                item = rows.item_of(record)
                if counter.is_chat(item) and not counter.has_template:
                    raise InputError(
                        f"{rows.place(rows.lines[index])}: this is a chat, and the tokenizer has "
                        "no chat template. Name a model with the one that you train with."
                    )
                plain += bool(item.completion) and not counter.is_chat(item)
                if length := counter.length_over(limit or sys.maxsize, item):
                    lengths[index] = length
            except ValueError as error:
                refused[index] = first_line(error)
            advance()
    if plain and counter.has_template:
        events.note(
            f"The tokens of {plural(plain, 'row')} were counted without the chat template. If you "
            'train on them as chats, pass --chat-template, or set "chat_template: true".'
        )
    if lengths:
        whose = "max_length" if max_length else "the model's context"
        yield flag(
            "cut",
            rows,
            sorted(lengths, key=lengths.__getitem__, reverse=True),
            f"{counted(len(lengths), len(rows))} have over {limit:,} tokens, which is {whose}; "
            f"the longest has {max(lengths.values()):,}",
            "Train with a larger limit, or shorten or drop them. A row that is cut loses its end "
            "token, so the model learns not to stop.",
            stops_gate=is_harmful(len(lengths), len(rows)),
            drop=True,
            note=lambda index: f"{lengths[index]:,} tokens",
        )
    if refused:
        yield flag(
            "malformed",
            rows,
            [*refused],
            f"{counted(len(refused), len(rows))} cannot go through the chat template",
            "Correct their turns, or name the model whose template you train with.",
            stops_gate=is_harmful(len(refused), len(rows)),
            drop=True,
            note=refused.__getitem__,
        )
