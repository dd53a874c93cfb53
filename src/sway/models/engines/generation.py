"""Answering `Generate` on an engine. A reply that is not whole is an error, never an answer."""

import json
from typing import Any

import numpy as np

from sway.models.engines.client import Rejected
from sway.models.engines.prompts import prompt_of
from sway.models.engines.replies import Reply
from sway.models.engines.server import ScoringServer, Server
from sway.models.loops import is_loop
from sway.models.requests import Columns, Generate, TracedGenerate, WriteOn
from sway.stats.arrays import objects, stable_hash
from sway.suite.models import LoadOptions

_FEWEST_TO_SUSPECT = 4


def write_one(
    server: Server, request: Generate, index: int, budget: int, options: LoadOptions
) -> dict[str, Any]:
    item, traced = request.items[index], isinstance(request, TracedGenerate)
    prompt = prompt_of(item, options)
    seed = stable_hash(request.seed, request.items.ids[index]) % 2**31
    scorer = server if isinstance(server, ScoringServer) else None
    try:
        reply = server.write(prompt, request, budget, seed, log_probs=traced)
    except Rejected:
        if not traced:
            raise
        reply = server.write(prompt, request, budget, seed, log_probs=False)  # it may give none
    _check_whole(reply, server, request)
    _check_room(reply, server, request, budget)
    looped = request.find_loops and is_loop(reply.text)
    row: dict[str, Any] = {
        "text": reply.text,
        "prompt_end": reply.prompt_end,
        "withheld": reply.withheld,
        "finish": "stop" if reply.stopped else "loop" if looped else "length",
        "token_ids": np.full(reply.new_tokens or server.count_tokens(reply.text), -1, np.int32),
    }
    if traced and scorer:
        scorer.remember(ids := scorer.tokenize(prompt), reply)
        row["prompt_ids"] = np.array(ids, np.int32)
    elif traced:
        row |= {"prompt_tokens": reply.prompt_tokens or 0, "pieces": json.dumps(reply.pieces)}
    return row


def _check_whole(reply: Reply, server: Server, request: Generate) -> None:
    name, count = server.client.name, reply.new_tokens
    if reply.withheld:
        server.client.events.note(f"{name} withheld answers by its content filter. They are blank.")
    # A model that has nothing to say writes one token, its end; or a stop text, which is cut.
    elif not reply.text and count != 1 and not (request.stop and count):
        raise ConnectionError(f"{name} sent an empty reply. Check the server's log, and run again")
    elif reply.lacks_text:
        raise ConnectionError(
            f"{name} sent {len(reply.text)} characters for {count} tokens, so a part of the answer "
            "is missing. Check the server's log, and run again"
        )


def _check_room(reply: Reply, server: Server, request: Generate, budget: int) -> None:
    """A server's own limit is not held against the model, unless sway's limit was already more
    than the user asked for."""
    name, count = server.client.name, reply.new_tokens
    if reply.stopped or count is None or count >= budget:
        return
    if reply.fills_the_model or isinstance(request, WriteOn):
        server.client.events.note(f"{name} ran out of context in answers, which count as cut off.")
        return
    if (reply.prompt_tokens or 0) + count + 1 >= (server.context or np.inf):
        raise ConnectionError(
            f"{name} ran out of its context of {server.context:,} tokens within an answer. Raise "
            'that ("context", for a GGUF file), or lower "max_new_tokens"'
        )
    raise ConnectionError(
        f"{name} cut an answer short, at {count:,} of the {budget:,} tokens that it was allowed. "
        'Raise the server\'s limit or context, or lower "max_new_tokens"'
    )


def written(
    rows: list[dict[str, Any]], server: Server, request: Generate, budget: int, *, served: bool
) -> Columns:
    count = len(rows)
    sent = [row["text"] for row in rows if not row.pop("withheld")]
    if served and len(sent) >= _FEWEST_TO_SUSPECT and not any(sent):
        raise ConnectionError(
            f"{server.client.name} sent {len(sent)} empty replies in a row, which may be the "
            "server's fault rather than the model's. Try a prompt by hand, and check its log"
        )
    stops: list[int] = []
    if isinstance(request, TracedGenerate) and isinstance(server, ScoringServer):
        prompt = rows[0]["prompt_ids"].tolist()
        stops = [t for t in request.tried_stops if server.piece(t) and server.stops_on(t, prompt)]
    return (
        {name: objects(row[name] for row in rows) for name in rows[0]}
        | {
            "finish": np.array([row["finish"] for row in rows], "U6"),
            "max_new_tokens": np.full(count, budget),
            "stop_tokens": np.tile(np.array(stops, int), (count, 1)),
        }
        | (
            {"prompt_tokens": np.array([r["prompt_tokens"] for r in rows])}
            if "pieces" in rows[0]
            else {}
        )
    )
