"""Answering a judge's requests on an engine, with as much as that server will tell."""

import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sway.models.engines.client import Rejected
from sway.models.engines.llama_cpp import LlamaCpp
from sway.models.engines.prompts import Chat, Prompt, prompt_of
from sway.models.engines.replies import as_written
from sway.models.engines.server import LOOKS_SPECIAL, ScoringServer, Server
from sway.models.quoting import as_question
from sway.models.requests import Columns, Decide, Deliberate
from sway.stats.arrays import objects
from sway.suite.items import Item
from sway.suite.models import LoadOptions


@dataclass(frozen=True)
class _Said:
    likeliest: list[tuple[str, float]] = field(default_factory=list)
    text: str = ""
    ended: bool = False
    fits: bool = True
    prompt_end: str = ""


class Decider:
    """Puts questions to one server, and remembers whether that gives log-probabilities."""

    def __init__(self, server: Server, options: LoadOptions) -> None:
        self._server, self._options = server, options
        self._gives_log_probs: bool | None = None

    def ask(self, request: Decide | Deliberate, index: int) -> _Said:
        server, prompt = self._server, self._prompt(request.items[index])
        try:
            if isinstance(request, Deliberate):
                return self._written(prompt, request)
            if isinstance(server, LlamaCpp):
                if len(ids := server.tokenize(prompt)) >= (server.context or np.inf):
                    return _Said(fits=False)
                return _Said(server.likeliest_after(ids, request.top), prompt_end=self._prompt_end)
            if self._gives_log_probs is not False and (top := self._likeliest(prompt, request.top)):
                self._gives_log_probs = True
                return _Said(top, prompt_end=self._prompt_end)
            # This raises if it was the question that was refused.
            said = self._written(prompt, Deliberate(items=request.items))
            self._gives_log_probs = bool(self._gives_log_probs)
            return said
        except Rejected as error:
            if error.too_long:
                return _Said(fits=False)
            raise

    def columns(self, rows: list[_Said]) -> Columns:
        return {
            "likeliest": objects(json.dumps(row.likeliest) for row in rows),
            "text": objects(row.text for row in rows),
            "finish": np.array(["stop" if row.ended else "length" for row in rows], "U6"),
            "prompt_end": objects(row.prompt_end for row in rows),
            "fits": np.array([row.fits for row in rows]),
        }

    def _prompt(self, item: Item) -> Prompt:
        special = list(filter(self._may_be_a_token, set(LOOKS_SPECIAL.findall(item.plain))))
        asked = as_question(item, special, has_chat_template=self._server.has_chat_template)
        return prompt_of(asked, self._options)

    def _may_be_a_token(self, text: str) -> bool:
        server = self._server
        return not isinstance(server, ScoringServer) or server.token_of(text) is not None

    @cached_property
    def _prompt_end(self) -> str:
        """What the chat template puts after every question, where the server shows that."""
        prompt = self._prompt(Item.model_construct(prompt="?"))
        return (isinstance(prompt, Chat) and self._server.prompt_end(prompt)) or ""

    def _likeliest(self, prompt: Prompt, count: int) -> list[tuple[str, float]]:
        """Empty if the server refuses or ignores this request, or the model thinks first."""
        asked = {"max_tokens": 1, "logprobs": True, "top_logprobs": count}
        try:
            reply = self._server.complete(prompt, self._server.sampling() | asked)
        except Rejected as error:
            if error.too_long:
                raise
            return []
        (choice,) = reply["choices"]
        tokens = (choice.get("logprobs") or {}).get("content")
        if not tokens or as_written(choice["message"], cut_off=True).startswith("<think>"):
            return []
        return [(one["token"], one["logprob"]) for one in tokens[0].get("top_logprobs") or ()]

    def _written(self, prompt: Prompt, request: Deliberate) -> _Said:
        budget = request.budget(self._server.count_tokens)
        reply = self._server.write(prompt, request, budget, 0, log_probs=False)
        if reply.stopped and not (reply.text or reply.withheld or reply.new_tokens):
            raise ConnectionError(
                f"{self._server.client.name} sent an empty reply. Check its log, and run again"
            )
        return _Said(text=reply.text, ended=reply.stopped, prompt_end=reply.prompt_end)
