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
_REFUSES_SAMPLING = re.compile(r"max_tokens|temperature|top_p|_penalty")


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
        self._gives_log_probs: bool | None = None
        self._takes_sampling = True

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
        if isinstance(request, Decide) and self._gives_log_probs is not False:
            if likeliest := self._likeliest(chat, request.top):
                self._gives_log_probs = True
                return _Said(likeliest)
            said = self._written(chat)  # which raises if it was the question that was refused
            self._gives_log_probs = bool(self._gives_log_probs)
            return said
        return self._written(chat)

    def _likeliest(self, chat: Chat, count: int) -> list[tuple[str, float]]:
        """Empty if the server refuses or ignores this request, or the model thinks first."""
        asked = {"max_tokens": 1, "logprobs": True, "top_logprobs": count}
        try:
            reply = self._call(chat, self._server.sampling() | asked)
        except Rejected as error:
            if _TOO_LONG.search(str(error)):
                raise
            return []
        (choice,) = reply["choices"]
        tokens = (choice.get("logprobs") or {}).get("content")
        if not tokens or as_written(choice["message"], "length").startswith("<think>"):
            return []
        return [(one["token"], one["logprob"]) for one in tokens[0].get("top_logprobs") or ()]

    def _written(self, chat: Chat) -> _Said:
        reply = self._whole_reply(chat)
        (choice,), usage = reply["choices"], reply.get("usage") or {}
        cut_off = is_at_a_limit(choice["finish_reason"])
        text = as_written(choice["message"], "length" if cut_off else "stop")
        declined = choice["finish_reason"] == "content_filter" or choice["message"].get("refusal")
        if not (text or cut_off or declined or usage.get("completion_tokens")):
            raise ConnectionError(
                f"{self._server.client.name} sent an empty reply. Check its log, and run again"
            )
        return _Said(text=text, ended=not cut_off)

    def _whole_reply(self, chat: Chat) -> Any:
        """OpenAI's reasoning models refuse a temperature, and have another name for the limit."""
        if self._takes_sampling:
            try:
                return self._call(chat, self._server.sampling() | {"max_tokens": THINKING_TOKENS})
            except Rejected as error:
                if _TOO_LONG.search(str(error)) or not _REFUSES_SAMPLING.search(str(error)):
                    raise
                self._takes_sampling = False
        bare = {"model": self._server.model, "max_completion_tokens": THINKING_TOKENS}
        return self._call(chat, bare)

    def _call(self, chat: Chat, fields: dict[str, Any]) -> Any:
        return self._server.client.call("chat/completions", fields | chat.body)
