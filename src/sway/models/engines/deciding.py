"""Answering a judge's requests on an engine, with as much as that server will tell."""

import json
import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from sway.models.engines.client import Rejected
from sway.models.engines.llama_cpp import LlamaCpp
from sway.models.engines.prompts import prompt_of
from sway.models.engines.server import Chat, Prompt, ScoringServer, Server, as_written
from sway.models.quoting import as_question
from sway.models.requests import (
    PROMPT_END_TOKENS,
    THINKING_TOKENS,
    Columns,
    Decide,
    Deliberate,
)
from sway.stats.arrays import objects
from sway.suite.items import Item
from sway.suite.items.finish_reasons import is_at_a_limit
from sway.suite.models import LoadOptions

_LOOKS_SPECIAL = re.compile(r"<[^<>\s]+>|\[/?[A-Za-z_|]{3,}\]")
"""No server lists its special tokens, but they look so."""
_TOO_LONG = re.compile(
    r"context (size|length|window|limit)|maximum (model|allowed) length|prompt is too long",
    re.IGNORECASE,
)
"""No code is agreed on for this. These are words of llama.cpp, vLLM, SGLang and hosted services."""


@dataclass(frozen=True)
class _Said:
    likeliest: list[tuple[str, float]] = field(default_factory=list)
    text: str = ""
    ended: bool = False
    fits: bool = True


class Decider:
    """Puts questions to one server, and remembers which form of request that takes."""

    def __init__(self, server: Server, options: LoadOptions) -> None:
        self._server, self._options = server, options
        self._is_token = cache(self._may_be_a_token)
        self._refused_forms = 0

    def ask(self, request: Decide | Deliberate, index: int) -> _Said:
        server, prompt = self._server, self._prompt(request.items[index])
        try:
            if not isinstance(server, LlamaCpp):
                assert isinstance(prompt, Chat)
                return self._in_a_form_that_it_takes(prompt, request)
            if isinstance(request, Deliberate):
                reply = server.write(prompt, request, THINKING_TOKENS, 0, log_probs=False)
                return _Said(text=reply.text, ended=reply.stopped)
            if len(ids := server.tokenize(prompt)) >= (server.context or np.inf):
                return _Said(fits=False)
            return _Said(server.likeliest_after(ids, request.top))
        except Rejected as error:
            if _TOO_LONG.search(str(error)):
                return _Said(fits=False)
            raise

    def columns(self, rows: list[_Said]) -> Columns:
        return {
            "likeliest": objects(json.dumps(row.likeliest) for row in rows),
            "text": objects(row.text for row in rows),
            "finish": np.array(["stop" if row.ended else "length" for row in rows], "U6"),
            "prompt_end": objects([self._prompt_end] * len(rows)),
            "fits": np.array([row.fits for row in rows]),
        }

    def _prompt(self, item: Item) -> Prompt:
        special = list(filter(self._is_token, set(_LOOKS_SPECIAL.findall(item.plain))))
        asked = as_question(item, special, has_chat_template=self._server.has_chat_template)
        return prompt_of(asked, self._options)

    def _may_be_a_token(self, text: str) -> bool:
        if not isinstance(server := self._server, ScoringServer):
            return True
        return any(server.piece(token).strip() == text for token in server.tokenize(text))

    @cached_property
    def _prompt_end(self) -> str:
        """What the chat template puts after every question, where the server shows that."""
        if not isinstance(server := self._server, ScoringServer):
            return ""
        ids = server.tokenize(self._prompt(Item.model_construct(prompt="?")))
        return server.decode(ids[-PROMPT_END_TOKENS:])

    def _in_a_form_that_it_takes(self, chat: Chat, request: Decide | Deliberate) -> _Said:
        """Some servers refuse log-probabilities, and OpenAI's reasoning models all sampling."""
        greedy = self._server.sampling() | {"seed": 0}
        top = request.top if isinstance(request, Decide) else None
        forms = [
            greedy | {"max_tokens": 1, "logprobs": True, "top_logprobs": top},
            greedy | {"max_tokens": THINKING_TOKENS},
            {"model": self._server.model, "max_completion_tokens": THINKING_TOKENS},
        ]
        refusals = []
        for number in range(max(self._refused_forms, 0 if top else 1), len(forms)):
            try:
                reply = self._server.client.call("chat/completions", forms[number] | chat.body)
            except Rejected as error:
                if _TOO_LONG.search(str(error)):
                    raise
                refusals.append(error)
                continue
            if refusals:
                self._refused_forms = number
            return self._read(reply, whole=number > 0)
        raise refusals[0]

    def _read(self, reply: Any, *, whole: bool) -> _Said:
        (choice,), usage = reply["choices"], reply.get("usage") or {}
        cut_off = is_at_a_limit(choice["finish_reason"])
        text = as_written(choice["message"], "length" if cut_off else "stop")
        declined = choice["finish_reason"] == "content_filter" or choice["message"].get("refusal")
        if not (text or cut_off or declined or usage.get("completion_tokens")):
            raise ConnectionError(
                f"{self._server.client.name} sent an empty reply. Check its log, and run again"
            )
        tokens = (choice.get("logprobs") or {}).get("content") or ()
        if whole or not tokens or text.startswith("<think>"):
            return _Said(text=text, ended=whole and not cut_off)
        likeliest = [(one["token"], one["logprob"]) for one in tokens[0].get("top_logprobs") or ()]
        return _Said(likeliest) if likeliest else _Said(text=text)
