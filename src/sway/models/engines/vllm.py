"""vLLM and SGLang, which score a whole prompt in one request."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

from sway.models.engines.client import Client
from sway.models.engines.listing import Listing
from sway.models.engines.prompts import Chat, Prompt
from sway.models.engines.replies import Reply
from sway.models.engines.server import LOOKS_SPECIAL, Scored, ScoringServer
from sway.models.hf.causal.generation.messages import is_marker


class Vllm(ScoringServer):
    samplers: ClassVar = {
        "top_k": -1, "min_p": 0, "repetition_penalty": 1,
        "skip_special_tokens": False, "spaces_between_special_tokens": False,
    }  # fmt: skip

    def __init__(self, client: Client, listing: Listing, slots: int) -> None:
        super().__init__(client, listing, slots)
        self.context = listing.own.get("max_model_len") or listing.parent.get("max_model_len")
        self._is_hidden = cache(self._is_skipped)

    def tokenize(self, prompt: Prompt, *, reply: bool = True) -> list[int]:
        if not isinstance(prompt, Chat):
            return self._tokens({"prompt": prompt})
        ids = self._tokens(prompt.body | {"add_generation_prompt": reply})
        return ids if reply else self._as_a_last_turn(ids)

    def _as_a_last_turn(self, ids: list[int]) -> list[int]:
        """vLLM renders gpt-oss's chats with Harmony, which always opens another turn, and so ends
        the answer as an earlier one. The model itself ends it with <|return|>."""
        if [*map(self.piece, ids[-2:])] != ["<|start|>", "assistant"]:
            return ids
        *turn, end = ids[:-2]
        return [*turn, *(self.encode("<|return|>") if self.piece(end) == "<|end|>" else [end])]

    def encode(self, text: str) -> list[int]:
        return self._tokens({"prompt": text, "add_special_tokens": False})

    def _tokens(self, body: dict[str, Any]) -> list[int]:
        return list(self.client.call("/tokenize", {"model": self.model, **body})["tokens"])

    def decode(self, ids: Sequence[int]) -> str:
        body = {"model": self.model, "tokens": list(map(int, ids))}
        return str(self.client.call("/detokenize", body)["prompt"])

    def score(self, ids: list[int], start: int) -> list[Scored]:
        reply = self.complete(ids, self.sampling() | {"max_tokens": 1, "prompt_logprobs": 0})
        found = reply["choices"][0]["prompt_logprobs"]
        own = (found[at][str(ids[at])] for at in range(start, len(ids)))
        return [(token["logprob"], token["rank"] == 1) for token in own]

    def _write(self, prompt: Prompt, fields: dict[str, Any]) -> Reply:
        """Special tokens are asked for, since they may end an answer or frame its thinking. The
        others are then left out, as they are of a local model's answers."""
        reply = super()._write(prompt, fields)
        text = LOOKS_SPECIAL.sub(lambda tag: "" if self._is_hidden(tag[0]) else tag[0], reply.text)
        return replace(reply, text=text or reply.text)

    def _is_skipped(self, tag: str) -> bool:
        """Some vocabularies have tags such as <b> as ordinary tokens, so it is made to write it."""
        if is_marker(tag) or tag == "<|end|>" or not self._shows_prompts:
            return False
        if (token := self.token_of(tag)) is None:
            return False
        forced = {"max_tokens": 1, "logit_bias": {str(token): 100}, "skip_special_tokens": True}
        return not self.complete([token], self.sampling() | forced)["choices"][0]["text"]


class Sglang(Vllm):
    def decode(self, ids: Sequence[int]) -> str:
        body = {"model": self.model, "tokens": list(map(int, ids)), "skip_special_tokens": False}
        return str(self.client.call("/detokenize", body)["text"])

    def score(self, ids: list[int], start: int) -> list[Scored]:
        reply = self.complete(ids, self.sampling() | {"max_tokens": 1, "echo": True, "logprobs": 1})
        found = reply["choices"][0]["logprobs"]
        own, top = found["token_logprobs"], found["top_logprobs"]
        return [(own[at], own[at] >= max(top[at].values())) for at in range(start, len(ids))]
