"""Answering a judge's requests: its likeliest first tokens, and its reply in full."""

import json
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sway.models.hf.batching import Batch
from sway.models.hf.causal.generation.reader import GenerationReader
from sway.models.hf.causal.reader import CurrentView, Reader
from sway.models.hf.chunks import Tensors, by_chunk, log_probs_of, to_host
from sway.models.hf.tokens import Encoded, ItemTokenizer, Tokens
from sway.models.protocol import Remarks
from sway.models.quoting import as_question
from sway.models.requests import PROMPT_END_TOKENS, Columns, Decide, Generate, Request
from sway.stats.arrays import Ints, objects
from sway.suite.items import Items

R = TypeVar("R", bound=Request)


class DecisionReader(Reader[Decide]):
    needs_base = False

    def adapted(self, tokenizer: Any) -> Decide:
        return replace(_as_questions(self.request, tokenizer), truncate=True)

    def positions_in(self, tokens: Tokens) -> Ints:
        return np.arange(len(tokens.ids))[-1:]

    def encode(self, item_tokenizer: ItemTokenizer) -> tuple[list[Encoded], Remarks]:
        """A question that fills the context is not worth a pass, so one token stands in for it."""
        encoded, remarks = super().encode(item_tokenizer)
        context = item_tokenizer.limits.context or np.inf
        return [
            item if len(item.ids) < context else Encoded(item.ids[:1], np.zeros(1, int))
            for item in encoded
        ], remarks

    def observe(self, model: CurrentView, batch: Batch) -> Columns:
        logits = model.logits_by_rows(batch)

        def likeliest(rows: slice) -> Tensors:
            top = log_probs_of(logits[rows]).topk(min(self.request.top, logits.shape[-1]))
            return {"ids": top.indices, "log_probs": top.values}

        top = to_host(by_chunk(logits, likeliest))
        prompts = [piece.item.ids for piece in batch.pieces]
        if not np.isfinite(top["log_probs"]).all():
            raise FloatingPointError(
                'the judge\'s logits are not finite: set its "dtype" to fp32 or bf16'
            )
        return {
            "likeliest": objects(
                json.dumps([(model.decode([n]), p) for n, p in zip(ids, own, strict=True)])
                for ids, own in zip(top["ids"].tolist(), top["log_probs"].tolist(), strict=True)
            ),
            "text": objects([""] * len(prompts)),
            "finish": np.full(len(prompts), "length"),
            "prompt_end": objects(
                model.decode(ids[-PROMPT_END_TOKENS:].tolist()) for ids in prompts
            ),
            "fits": np.array([len(ids) > 1 for ids in prompts]),
        }


class DeliberationReader(GenerationReader):
    def adapted(self, tokenizer: Any) -> Generate:
        return _as_questions(self.request, tokenizer)


def _as_questions(request: R, tokenizer: Any) -> R:
    """Tags such as <think> steer a model too, though few tokenizers call them special."""
    special = [
        token.content
        for token in tokenizer.added_tokens_decoder.values()
        if token.special or token.content.startswith(("<", "["))
    ]
    chats = bool(tokenizer.chat_template)
    rows = [as_question(item, special, has_chat_template=chats) for item in request.items]
    return replace(request, items=Items(rows, request.items.places))
