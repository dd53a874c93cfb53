"""Answering `LogLikelihood` on an engine: which tokens are scored, and the columns they give."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sway.models.engines.client import Rejected
from sway.models.engines.prompts import prompt_of
from sway.models.engines.server import Scored, ScoringServer
from sway.models.recall import recall_columns
from sway.models.requests import Columns, LogLikelihood, TokenizedItem
from sway.stats.arrays import objects, shared_start
from sway.suite.items import Item
from sway.suite.models import LoadOptions

Stretch = tuple[list[int], int]
"""Token ids, and the first of them that is scored."""
_SPECIAL = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")
"""No server says which tokens are special, but they all look so."""


def stretches(server: ScoringServer, item: Item, options: LoadOptions) -> list[Stretch]:
    """One for each scored turn, in the chat as it stood when that turn was written."""
    if isinstance(item, TokenizedItem):
        return [(item.token_ids, item.answer_start)]
    whole, (turns, scored) = prompt_of(item, options), item.as_chat()
    if item.train_detail or any(turns[index].trained_parts for index in scored):
        raise Rejected('an engine scores whole turns, so it cannot follow "train_detail".')
    if isinstance(whole, str):
        given = server.tokenize(item.prompt) if isinstance(item.prompt, str) else []
        found = [_after(given, server.tokenize(whole))]
    else:
        found = []
        for index in scored:
            given = server.tokenize(replace(whole, turns=turns[:index]))
            ids = server.tokenize(replace(whole, turns=turns[: index + 1]), reply=False)
            found.append(_after(given, _through_end_of_turn(server, ids)))
    if not (found := [(ids, start) for ids, start in found if start < len(ids)]):
        raise Rejected("it has no token to score. Lengthen it or remove it.")
    return found


def _after(given: list[int], ids: list[int]) -> Stretch:
    return ids, max(1, shared_start(given, ids))


def _through_end_of_turn(server: ScoringServer, ids: list[int]) -> list[int]:
    """Without the line break that many templates put after the end token."""
    spare = len(ids) > 1 and not server.piece(ids[-1]).strip() and is_special(server, ids[-2])
    return ids[:-1] if spare else ids


def is_special(server: ScoringServer, token: int) -> bool:
    return _SPECIAL.fullmatch(server.piece(token)) is not None


def likelihood_columns(
    request: LogLikelihood,
    server: ScoringServer,
    items: Sequence[list[Stretch]],
    scores: dict[str, list[list[Scored]]],
) -> Columns:
    """`scores` holds each item's tokens under `base` and `view`."""
    ids = [np.concatenate([own[start:] for own, start in item]).astype(np.int32) for item in items]
    columns: Columns = {
        "tokens": np.array([len(own) for own in ids]),
        "token_ids": objects(ids),
        "ends": np.array([is_special(server, int(own[-1])) for own in ids]),
    }
    likeliest = {}
    for name, scored in scores.items():
        by_token = [np.array([log_prob for log_prob, _ in own], float) for own in scored]
        if not all(np.isfinite(own).all() for own in by_token):
            raise ValueError("a log-probability is missing")
        likeliest[name] = [np.array([top for _, top in own]) for own in scored]
        columns |= {f"{name}_tokens": objects(by_token), name: np.array([*map(np.sum, by_token)])}
        if request.memorisation:
            columns |= recall_columns(name, likeliest[name], [item[0][1] > 1 for item in items])
    pairs = list(zip(likeliest["base"], likeliest["view"], strict=True))
    return columns | {
        "view_likeliest": objects(likeliest["view"]),
        "repaired": np.array([(view & ~base).sum() for base, view in pairs]),
        "broken": np.array([(base & ~view).sum() for base, view in pairs]),
        "gain": (columns["view"] - columns["base"]) / columns["tokens"],
    }
