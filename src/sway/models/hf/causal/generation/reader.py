"""Answering `Generate`: the prompts, the budget, the stop tokens, and the way to generate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sway.errors import InputError
from sway.models.hf import versions
from sway.models.hf.batching import Batch, Piece, Prompts
from sway.models.hf.causal.generation.messages import hidden_tokens, parsed_message
from sway.models.hf.causal.generation.padded import generate_padded
from sway.models.hf.causal.generation.planning import rows_of_batches
from sway.models.hf.causal.generation.sequences import Draft, Drafts
from sway.models.hf.causal.generation.unpadded import generate_unpadded
from sway.models.hf.causal.reader import CurrentView, Reader
from sway.models.hf.tokens import Encoded, Tokens
from sway.models.requests import PROMPT_END_TOKENS, Columns, Generate
from sway.stats.arrays import Ints, generator, objects
from sway.suite.items import Item

_ONE_AT_A_TIME = (
    "no_repeat_ngram_size", "min_length", "min_new_tokens", "suppress_tokens", "sequence_bias",
    "begin_suppress_tokens", "bad_words_ids", "forced_bos_token_id", "forced_eos_token_id",
    "exponential_decay_length_penalty", "guidance_scale", "encoder_no_repeat_ngram_size",
)  # fmt: skip
"""Settings of a generation config that only `generate` applies, some by a row's padded length."""


class GenerationReader(Reader[Generate]):
    needs_base = False

    def adapted(self, tokenizer: Any) -> Generate:
        return self.request.as_asked(has_chat_template=bool(tokenizer.chat_template))

    def positions_in(self, tokens: Tokens) -> Ints:
        return np.arange(len(tokens.ids))[-1:]

    def plan(
        self, model: CurrentView, encoded: Sequence[Encoded], batch_tokens: int, fewest: int
    ) -> list[Batch]:
        settings = map(self._settings, model.generation_configs.values())
        context, request = model.item_tokenizer.limits.context, self.request
        if full := [i for i, item in enumerate(encoded) if context and len(item.ids) >= context]:
            raise InputError(
                f"{request.items.places[full[0]]}: the prompt fills the model's context of "
                f"{context:,} tokens, which leaves no room for an answer. Shorten it."
            )
        budget = self._budget(model.item_tokenizer.tokenizer)
        # LongRoPE and sparse attention go by the longest row, which would change the others.
        longest = max(len(item.ids) for item in encoded) + budget
        by_length = longest > min(model.base.rope_switch, model.base.dense_up_to)
        if by_length or model.base.generation == "solo" or any(map(_is_particular, settings)):
            fewest = len(encoded)
        planned = rows_of_batches(encoded, budget, model.network, batch_tokens, fewest=fewest)
        return self._batches(encoded, planned)

    def _settings(self, config: Any) -> Any:
        if self.request.penalties:
            return config
        return type(config)(eos_token_id=config.eos_token_id, stop_strings=config.stop_strings)

    def _batches(self, encoded: Sequence[Encoded], planned: list[list[int]]) -> list[Batch]:
        request = self.request
        return [
            Prompts(
                [[Piece(i, encoded[i], 0, len(encoded[i].ids))] for i in rows],
                salts=[repr(request.items.ids[i]) if request.temperature else "" for i in rows],
            )
            for rows in planned
        ]

    def observe(self, model: CurrentView, batch: Batch) -> Columns:
        request, tokenizer = self.request, model.item_tokenizer.tokenizer
        config = self._settings(model.generation_config)
        budget = self._budget(tokenizer)
        rows = [
            self._draft(
                model, piece, budget, generator(request.seed, request.items.ids[piece.index])
            )
            for piece in batch.pieces
        ]
        special = {t.content: n for n, t in tokenizer.added_tokens_decoder.items() if t.special}
        unseen = hidden_tokens(special)
        hidden = set(unseen.values())
        asked = request.stops(has_chat_template=bool(tokenizer.chat_template))
        stops = [*asked, *as_list(config.stop_strings)]
        ends = as_list(config.eos_token_id) or as_list(tokenizer.eos_token_id)
        drafts = Drafts(
            rows,
            request,
            stop_tokens=list(dict.fromkeys([*ends, *(special[s] for s in stops if s in special)])),
            stop_strings=[stop for stop in stops if stop not in special],
            vocabulary=model.num_outputs,
            decode=lambda ids: model.decode([token for token in ids if token not in hidden]),
            progress=model.progress,
        )
        self._write(model, drafts, config)
        columns: Columns = {
            "text": objects(map(drafts.text, rows)),
            "token_ids": objects(np.array(row.new, np.int32) for row in rows),
            "finish": np.array([row.finish for row in rows], "U6"),
            "prompt_ids": objects(np.array(row.prompt, np.int32) for row in rows),
            "prompt_end": objects(model.decode(row.prompt[-PROMPT_END_TOKENS:]) for row in rows),
            "max_new_tokens": np.full(len(rows), budget),
            "stop_tokens": np.tile(np.array(drafts.stop_tokens, int), (len(rows), 1)),
        }
        if versions.has_response_parser(tokenizer):
            columns["message"] = objects(
                _message(model, request.items[piece.index], row, drafts, list(unseen))
                for piece, row in zip(batch.pieces, rows, strict=True)
            )
        return columns

    def _draft(
        self, model: CurrentView, piece: Piece, budget: int, rng: np.random.Generator
    ) -> Draft:
        context = model.item_tokenizer.limits.context or np.inf
        return Draft(piece.item.ids.tolist(), int(min(budget, context - piece.stop)), rng)

    def _write(self, model: CurrentView, drafts: Drafts, config: Any) -> None:
        longest = max(len(row.prompt) + row.budget for row in drafts.rows)
        fits = longest <= min(model.base.window, model.base.rope_switch)
        if fits and model.base.generation == "unpadded" and not _is_particular(config):
            generate_unpadded(model.forward, drafts, config, model.batch_tokens)
        else:
            generate_padded(model.network, drafts, config, model.forward.device)

    def _budget(self, tokenizer: Any) -> int:
        return self.request.budget(lambda text: len(tokenizer.tokenize(text)))


def _message(model: CurrentView, item: Item, row: Draft, drafts: Drafts, hidden: list[str]) -> str:
    """The parser is for chats: it would take a plain prompt for the start of the answer."""
    if not model.item_tokenizer.is_chat(item) or drafts.met_a_stop_string(row):
        return ""
    return parsed_message(model.item_tokenizer.tokenizer, row.prompt, row.new, item.tools, hidden)


def _is_particular(config: Any) -> bool:
    favours_the_prompt = getattr(config, "encoder_repetition_penalty", None) not in (None, 1)
    return favours_the_prompt or any(getattr(config, name, None) for name in _ONE_AT_A_TIME)


def as_list(value: Any) -> list[Any]:
    """A setting of a generation config, which may hold none, one or several."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
