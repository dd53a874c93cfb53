"""What every OpenAI-compatible server can do, and what some can do besides."""

import json
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar

from sway.errors import InputError, quoted
from sway.models.engines.client import Client, Forbidden, Rejected
from sway.models.engines.listing import Listing
from sway.models.engines.prompts import Chat, Prompt, body_of
from sway.models.engines.refusals import refused_field, without
from sway.models.engines.replies import WITHHELD, Reply, read_reply
from sway.models.requests import PROMPT_END_TOKENS, THINKING_TOKENS, Generate
from sway.suite.items.thinking import THINKING_TAGS, closes_thinking, opens_thinking

LOOKS_SPECIAL = re.compile(r"<[^<>\s]+>|\[/?[A-Za-z_|]{3,}\]")
"""No server lists its special tokens, but they look so."""
_LEAST_ROOM = 64
"""With less than this left for the answer, it is the prompt that is too long."""
_MADE_UP, _FEW_TOKENS = "no such model", 16

Scored = tuple[float, bool]
"""A token's log-probability, and whether it was the likeliest."""


class Server:
    samplers: ClassVar[dict[str, Any]] = {}
    """The server's own sampling fields, at the values that turn them off."""
    context: int | None = None
    precision: str | None = None
    has_chat_template = True

    def __init__(self, client: Client, listing: Listing, slots: int) -> None:
        self.client, self.listing, self.model, self.slots = client, listing, listing.name, slots
        self.identity = listing.identity
        """All that it tells of which weights it serves."""
        self.answers_as: str | None = None
        """The model that its replies name, if they do."""
        self._first_name: str | None = None
        self._takes_any_name: bool | None = None
        self._refused: set[str] = set()
        self._thinks_unseen: dict[str, bool] = {}
        self._trial = threading.Lock()

    def sampling(self, temperature: float = 0.0, top_p: float = 1.0) -> dict[str, Any]:
        """Every field, since servers have defaults of their own."""
        plain = {"frequency_penalty": 0, "presence_penalty": 0, **self.samplers}
        return {"model": self.model, "temperature": temperature, "top_p": top_p, **plain}

    def count_tokens(self, text: str) -> int:
        """Errs on the high side."""
        return -(-len(text.encode()) // 2)

    @staticmethod
    def asking_for_log_probs(prompt: Prompt) -> dict[str, Any]:
        return (
            {"logprobs": True, "top_logprobs": 1} if isinstance(prompt, Chat) else {"logprobs": 1}
        )

    def complete(self, prompt: Prompt | list[int], fields: dict[str, Any]) -> Any:
        """One completion, without the fields that this server has refused."""
        body = fields | body_of(prompt)
        while True:
            sent = without(self._refused, body)
            try:
                reply = self.post(sent)
                break
            except Rejected as error:
                if not (name := refused_field(error, sent)):
                    raise
                self._refused.add(name)
        if body["temperature"] == 0 and "temperature" not in sent:
            self._note("takes no temperature, so its answers are sampled and may vary by the run")
        elif body["temperature"] and "seed" in body and "seed" not in sent:
            self._note("takes no seed, so its sampled answers may vary by the run")
        usage = reply.get("usage") or {}
        read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        written = max(written, (usage.get("total_tokens") or 0) - read)
        self.client.events.count_tokens(self.client.name, read, written)
        self._check_name(reply.get("model"), prompt)
        return reply

    def post(self, body: dict[str, Any]) -> Any:
        return self.client.call("chat/completions" if "messages" in body else "completions", body)

    def _note(self, said: str) -> None:
        self.client.events.note(f"{self.client.name} {said}.")

    def takes_any_name(self, prompt: Prompt | list[int]) -> bool:
        """Whether it answers for a model that it cannot have."""
        if self._takes_any_name is None:
            body = body_of(prompt) | {"model": _MADE_UP, "max_tokens": _FEW_TOKENS}
            try:
                self.post(without(self._refused, body))
                self._takes_any_name = True
            except (Rejected, Forbidden, ConnectionError):
                self._takes_any_name = False
        return self._takes_any_name

    def _is_another(self, name: str, prompt: Prompt | list[int]) -> bool:
        """Azure lists models, is asked for a deployment, and names the model that is deployed."""
        if self.listing.is_tuned_from(name):
            return True
        return self.listing.lists(name) and (bool(self.listing.own) or self.takes_any_name(prompt))

    def _check_name(self, name: str | None, prompt: Prompt | list[int]) -> None:
        """A name that it does not list may be its own for this model, such as a file's."""
        if not name:
            return
        self.answers_as = name
        name = self.model if self.listing.is_own(name) else name
        first = self._first_name = self._first_name or name
        if name != first or (name != self.model and self._is_another(name, prompt)):
            other = first if name == self.model else name
            raise InputError(
                f"{self.client.name} answered as {quoted(other)}, which is another model. "
                'Check that the server has loaded this one, or give that name as "model".'
            )
        if name != self.model:
            self._note(f"answers as {quoted(name)}")

    def write(
        self, prompt: Prompt, request: Generate, budget: int, seed: int, *, log_probs: bool
    ) -> Reply:
        fields = self.sampling(request.temperature, request.top_p)
        fields |= {"max_tokens": budget, "seed": seed, "stream": False}
        if request.stop:
            fields["stop"] = list(request.stop)
        if log_probs:
            fields |= self.asking_for_log_probs(prompt)
        reply = self.reply_to(prompt, fields)
        if reply.withheld or reply.text.lstrip().startswith(THINKING_TAGS):
            return reply
        if isinstance(prompt, str):
            return replace(reply, prompt_end=prompt if opens_thinking(prompt) else "")
        return replace(reply, prompt_end=self._goes_on_from(prompt, reply, fields))

    def reply_to(self, prompt: Prompt, fields: dict[str, Any]) -> Reply:
        """Servers refuse a limit that could overflow their context, however short the answer."""
        while True:
            try:
                return self._write(prompt, fields)
            except Rejected as error:
                if error.by_a_filter:
                    return WITHHELD
                if error.while_thinking:
                    return Reply("<think>", stopped=False)
                if not (room := self._less_room(prompt, fields["max_tokens"], error)):
                    raise
                fields = fields | {"max_tokens": room}

    def _write(self, prompt: Prompt, fields: dict[str, Any]) -> Reply:
        return read_reply(self.complete(prompt, fields), fields.get("stop", ()), self.client.name)

    def _less_room(self, prompt: Prompt, budget: int, error: Rejected) -> int | None:
        return budget // 2 if error.too_long and budget // 2 >= _LEAST_ROOM else None

    def prompt_end(self, chat: Chat) -> str | None:
        """The end of the chat as its template renders it. None if the server does not show that."""
        return None

    def _goes_on_from(self, chat: Chat, reply: Reply, fields: dict[str, Any]) -> str:
        """Thinking that the template opened has no tag until it ends, so if it is cut off it looks
        like an answer. Once for each set of variables, a reply is let run on to find out."""
        has_ended = reply.stopped and "stop" not in fields
        if has_ended or closes_thinking(reply.text):
            return ""
        key = json.dumps(chat.variables, sort_keys=True)
        with self._trial:
            if key not in self._thinks_unseen:
                self._thinks_unseen[key] = self._ends_unopened_thinking(chat)
        return "<think>" if self._thinks_unseen[key] else ""

    def _ends_unopened_thinking(self, chat: Chat) -> bool:
        """A model that thinks for too long about the question does not about a greeting."""
        with suppress(Rejected, ConnectionError):
            reply = self._run_on(chat)
            if closes_thinking(reply.text) or (reply.stopped and not reply.withheld):
                return closes_thinking(reply.text)
        # If this fails too, the probe does: an answer that may be thinking is not judged.
        return closes_thinking(self._run_on(Chat.asking("Hello!", chat.variables)).text)

    def _run_on(self, chat: Chat, tokens: int = THINKING_TOKENS) -> Reply:
        """An API may have a lower limit on new tokens, and refuse more in any words."""
        try:
            return self.reply_to(chat, self.sampling() | {"max_tokens": tokens})
        except Rejected:
            if tokens // 2 < _LEAST_ROOM:
                raise
            return self._run_on(chat, tokens // 2)


class ScoringServer(Server, ABC):
    """One that shows its token ids, and can score given ones."""

    def __init__(self, client: Client, listing: Listing, slots: int) -> None:
        super().__init__(client, listing, slots)
        self._decoded = lru_cache(self.decode)
        self.piece = cache(lambda token: self.decode([token]))
        self.token_of = cache(self._token_of)

    @abstractmethod
    def tokenize(self, prompt: Prompt, *, reply: bool = True) -> list[int]:
        """As the model reads it. `reply` ends a chat with the opening of the assistant's turn."""

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """With no token added, such as a BOS."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def score(self, ids: list[int], start: int) -> list[Scored]:
        """Each token from `start` on."""

    def remember(self, prompt: list[int], reply: Reply) -> None:
        """A greedy answer's log-probabilities, which may save scoring the same tokens."""

    def count_tokens(self, text: str) -> int:
        return len(self.encode(text)) if self._shows_prompts else super().count_tokens(text)

    def _token_of(self, text: str) -> int | None:
        """The one token that spells this. A tokenizer may put a space before it."""
        return next((n for n in self.encode(text)[:2] if self.piece(n).strip() == text), None)

    def stops_on(self, token: int, prompt: list[int]) -> bool:
        """No server lists its stop tokens, so it is made to write this one."""
        forced = {"max_tokens": 2, "logit_bias": {str(token): 100}}
        reply = self.complete(prompt, self.sampling() | forced)
        return bool(reply["choices"][0]["finish_reason"] == "stop")

    def _less_room(self, prompt: Prompt, budget: int, error: Rejected) -> int | None:
        if self.context and self._shows_prompts:
            left = self.context - len(self.tokenize(prompt)) - 1
            if left < budget:
                return left if left > 0 else None
        return super()._less_room(prompt, budget, error)

    @cached_property
    def _shows_prompts(self) -> bool:
        """Not behind a gateway that passes on only OpenAI's routes."""
        try:
            self.decode(self.encode("a"))
        except (Rejected, ConnectionError, LookupError):
            return False
        return True

    def prompt_end(self, chat: Chat) -> str | None:
        if not self._shows_prompts:
            return None
        return self._decoded(tuple(self.tokenize(chat)[-PROMPT_END_TOKENS:]))

    def _goes_on_from(self, chat: Chat, reply: Reply, fields: dict[str, Any]) -> str:
        if (end := self.prompt_end(chat)) is None:
            return super()._goes_on_from(chat, reply, fields)
        if reply.stopped and opens_thinking(end) and not closes_thinking(reply.text):
            # Either it ended within its thinking, or a parser took out an empty block, whose
            # tokens are then counted but not shown.
            ending = max(map(self.count_tokens, fields.get("stop", ())), default=1)
            if (reply.new_tokens or 0) > self.count_tokens(reply.text) + ending:
                return ""
        return end
