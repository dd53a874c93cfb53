"""llama.cpp's server. It scores no prompt, so each token is forced, at one request a token."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, ClassVar

from sway.models.engines.client import Client
from sway.models.engines.listing import Listing
from sway.models.engines.prompts import Chat, Prompt
from sway.models.engines.replies import Reply, read_reply
from sway.models.engines.server import LOOKS_SPECIAL, Scored, ScoringServer
from sway.models.hf.causal.generation.messages import is_marker
from sway.stats.arrays import shared_start
from sway.suite.items.thinking import THINKING_TAGS

_NOT_TEXT = "Failed to parse input"
_FLOOR = -100.0
"""Probabilities are single floats, and one that underflows is reported as about −3e38."""


class LlamaCpp(ScoringServer):
    samplers: ClassVar = {
        "top_k": 0, "min_p": 0, "typical_p": 1, "top_n_sigma": -1, "repeat_penalty": 1,
        "dry_multiplier": 0, "xtc_probability": 0, "mirostat": 0, "dynatemp_range": 0,
        "ignore_eos": False, "reasoning_format": "none",
    }  # fmt: skip

    def __init__(self, client: Client, listing: Listing, slots: int) -> None:
        own, meta = client.call("/props"), listing.own["meta"]
        super().__init__(client, listing, min(slots, own["total_slots"]))
        self._template = own.get("chat_template") or ""
        loaded = own.get("model_path"), self._template, client.call("/lora-adapters")
        self.identity = (listing.identity, loaded)
        self.context, self._vocabulary = (
            own["default_generation_settings"]["n_ctx"],
            meta["n_vocab"],
        )
        if (bits := 8 * meta["size"] / meta["n_params"]) < 15:
            self.precision = f"{bits:.1f} bits a weight"
        else:
            self.precision = "f32" if bits > 31 else "f16"
        self._any_letter = self.encode("a")[-1]
        self._written: dict[tuple[int, ...], Reply] = {}
        self._free: SimpleQueue[int] = SimpleQueue()
        for slot in range(self.slots):
            self._free.put(slot)

    def tokenize(self, prompt: Prompt, *, reply: bool = True) -> list[int]:
        if isinstance(prompt, Chat):
            body = prompt.body | {"add_generation_prompt": reply}
            prompt = self.client.call("/apply-template", body)["prompt"]
        return list(
            self.client.call("/tokenize", {"content": prompt, "add_special": True})["tokens"]
        )

    def encode(self, text: str) -> list[int]:
        return list(self.client.call("/tokenize", {"content": text})["tokens"])

    def decode(self, ids: Sequence[int]) -> str:
        known = [int(token) for token in ids if token < self._vocabulary]
        return str(self.client.call("/detokenize", {"tokens": known})["content"])

    def _write(self, prompt: Prompt, fields: dict[str, Any]) -> Reply:
        try:
            return read_reply(self._whole(prompt, fields), fields.get("stop", ()), self.client.name)
        except ConnectionError as error:
            if _NOT_TEXT not in str(error) or fields["temperature"]:
                raise
        ids = self.tokenize(prompt)
        return self._write_by_token(ids, fields.get("stop", ()), fields["max_tokens"])

    def _whole(self, prompt: Prompt, fields: dict[str, Any]) -> Any:
        """It writes only the special tokens that it is told to preserve. Its chat route takes
        those from the template, so a chat that needs others is sent as its token ids."""
        stops = [tag for stop in fields.get("stop", ()) for tag in LOOKS_SPECIAL.findall(stop)]
        unknown = [tag for tag in THINKING_TAGS if tag not in self._template]
        needed = [tag for tag in (*stops, *unknown) if self.token_of(tag) is not None]
        if isinstance(prompt, Chat) and not needed:
            return self.complete(prompt, fields)
        markers = sorted(filter(is_marker, set(LOOKS_SPECIAL.findall(self._template))))
        fields = fields | {"preserved_tokens": [*needed, *markers]}
        if "logprobs" in fields:
            fields["logprobs"] = 1
        return self.complete(self.tokenize(prompt) if isinstance(prompt, Chat) else prompt, fields)

    def _write_by_token(self, prompt: list[int], stops: Sequence[str], budget: int) -> Reply:
        """A broken model may write bytes that are no text, which the server will not send."""
        new: list[int] = []
        text, stopped = "", False
        with self._slot() as slot:
            while len(new) < budget and not stopped:
                top = self._likeliest(prompt + new, 1, slot)[0]
                new.append(top["id"])
                if not top["bytes"] and self.stops_on(top["id"], prompt):
                    return Reply(text, True, len(prompt), len(new))
                text = self.decode(new)
                if ends := [text.index(stop) for stop in stops if stop in text]:
                    text, stopped = text[: min(ends)], True
        return Reply(text, stopped, len(prompt), len(new))

    @contextmanager
    def _slot(self) -> Iterator[int]:
        """One serves a whole item, so that each request adds one token to what it holds."""
        slot = self._free.get()
        try:
            yield slot
        finally:
            self._free.put(slot)

    def _likeliest(self, before: list[int], count: int, slot: int) -> Any:
        return self._forced(before, self._any_letter, count, slot)["top_logprobs"]

    def likeliest_after(self, prompt: list[int], count: int) -> list[tuple[str, float]]:
        """The text and log-probability of each of the likeliest next tokens."""
        with self._slot() as slot:
            return [(one["token"], one["logprob"]) for one in self._likeliest(prompt, count, slot)]

    def remember(self, prompt: list[int], reply: Reply) -> None:
        if len(reply.ids) == reply.new_tokens:  # it leaves out parts of characters
            self._written[tuple(prompt)] = reply

    def score(self, ids: list[int], start: int) -> list[Scored]:
        known: list[Scored] = []
        if reply := self._written.get(tuple(ids[:start])):
            same = reply.pieces[: shared_start(reply.ids, ids[start:])]
            known = [(log_prob, True) for _, log_prob in same]
        with self._slot() as slot:
            rest = range(start + len(known), len(ids))
            return known + [self._next(ids[:at], ids[at], slot) for at in rest]

    def _next(self, before: list[int], token: int, slot: int) -> Scored:
        if "\ufffd" not in self.piece(token):
            found = self._forced(before, token, 1, slot)
            return max(found["logprob"], _FLOOR), found["top_logprobs"][0]["id"] == token
        # It will not write a part of a character, so that is looked up among the others.
        for count in (64, 2048, self._vocabulary):
            top = self._likeliest(before, count, slot)
            for found in top:
                if found["id"] == token:
                    return max(found["logprob"], _FLOOR), found is top[0]
        return _FLOOR, False

    def _forced(self, before: list[int], token: int, count: int, slot: int) -> Any:
        """The log-probabilities that come back are from before the bias."""
        body = self.sampling() | {
            "prompt": before,
            "logit_bias": [[token, 1000]],
            "n_predict": 1,
            "stop": ["\0\0"],  # with none, the server's own apply
            "n_probs": count,
            "post_sampling_probs": False,
            "id_slot": slot,
            "cache_prompt": True,
            "response_fields": ["completion_probabilities"],
        }
        (found,) = self.client.call("/completion", body)["completion_probabilities"]
        self.client.events.count_tokens(self.client.name, len(before), 1)
        if found["id"] != token:
            raise ConnectionError(f"{self.client.name} did not write the token that it was told to")
        return found
