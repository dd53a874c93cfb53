"""Answering `Generate`: the prompts, the budget, the stop tokens, and the way to generate."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sway.errors import InputError
from sway.models.hf import versions
from sway.models.hf.batching import Batch, Piece, Prompts
from sway.models.hf.causal.generation.checks import Way
from sway.models.hf.causal.generation.decoder import Decoder
from sway.models.hf.causal.generation.messages import hidden_tokens, parsed_message
from sway.models.hf.causal.generation.padded import generate_padded
from sway.models.hf.causal.generation.planning import room_for, rows_of_batches
from sway.models.hf.causal.generation.sampling import Sampler
from sway.models.hf.causal.generation.sequences import Draft, Drafts
from sway.models.hf.causal.reader import CurrentView, Reader
from sway.models.hf.tokens import Encoded, Tokens
from sway.models.requests import PROMPT_END_TOKENS, Columns, Generate
from sway.stats.arrays import Ints, generator, objects
from sway.suite.items import Item

_OWN_DECODERS = ("graph", "paged")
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
        context, request = model.item_tokenizer.limits.context, self.request
        if full := [i for i, item in enumerate(encoded) if context and len(item.ids) >= context]:
            raise InputError(
                f"{request.items.places[full[0]]}: the prompt fills the model's context of "
                f"{context:,} tokens, which leaves no room for an answer. Shorten it."
            )
        budget = self._budget(model.item_tokenizer.tokenizer)
        lengths = [min(len(item.ids) + budget, context or sys.maxsize) for item in encoded]
        by_way: dict[Way, list[int]] = {}
        for index, way in enumerate(self._ways(model, lengths)):
            by_way.setdefault(way, []).append(index)
        planned: list[list[int]] = []
        for way, indices in by_way.items():
            batches = rows_of_batches(
                [encoded[index] for index in indices],
                budget,
                model.network,
                batch_tokens,
                fewest=len(indices) if way.decoder == "solo" else fewest,
                refills=way.decoder in _OWN_DECODERS,
            )
            planned += [[indices[row] for row in rows] for rows in batches]
        return self._batches(encoded, planned, batch_tokens)

    def _ways(self, model: CurrentView, lengths: Sequence[int]) -> list[Way]:
        """For prompts that with their answers may reach so many tokens."""
        base, checked = model.base, model.way
        configs = map(self._settings, model.generation_configs.values())
        if name := next(filter(None, map(_particular_setting, configs)), None):
            return [Way("solo", f'a generation config sets "{name}"')] * len(lengths)

        def way(length: int) -> Way:
            # LongRoPE and sparse attention go by the longest row, which would change the others.
            if length > (limit := min(base.rope_switch, base.dense_up_to)):
                return Way("solo", f"the model attends in another way past {limit:,} tokens")
            if length > base.window and checked.decoder in _OWN_DECODERS:
                reason = f"they may outgrow its attention window of {base.window:,} tokens"
                return Way("padded", reason)
            return checked

        return list(map(way, lengths))

    def _settings(self, config: Any) -> Any:
        if self.request.penalties:
            return config
        return type(config)(eos_token_id=config.eos_token_id, stop_strings=config.stop_strings)

    def _batches(
        self, encoded: Sequence[Encoded], planned: list[list[int]], batch_tokens: int
    ) -> list[Batch]:
        request = self.request
        return [
            Prompts(
                [[Piece(i, encoded[i], 0, len(encoded[i].ids))] for i in rows],
                salts=[repr(request.items.ids[i]) if request.temperature else "" for i in rows],
                batch_tokens=batch_tokens,
            )
            for rows in planned
        ]

    def observe(self, model: CurrentView, batch: Batch) -> Columns:
        assert isinstance(batch, Prompts)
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
        way = self._write(model, drafts, config, batch.batch_tokens)
        columns: Columns = {
            "text": objects(map(drafts.text, rows)),
            "token_ids": objects(np.array(row.new, np.int32) for row in rows),
            "finish": np.array([row.finish for row in rows], "U6"),
            "prompt_ids": objects(np.array(row.prompt, np.int32) for row in rows),
            "prompt_end": objects(model.decode(row.prompt[-PROMPT_END_TOKENS:]) for row in rows),
            "max_new_tokens": np.full(len(rows), budget),
            "stop_tokens": np.tile(np.array(drafts.stop_tokens, int), (len(rows), 1)),
            "decoder": objects([way.decoder] * len(rows)),
            "decoder_reason": objects([way.reason] * len(rows)),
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

    def _write(self, model: CurrentView, drafts: Drafts, config: Any, batch_tokens: int) -> Way:
        (way,) = self._ways(model, [max(len(row.prompt) + row.budget for row in drafts.rows)])
        device, rows = model.forward.device, range(len(drafts.rows))
        if way.decoder in _OWN_DECODERS:
            sampler = Sampler(drafts, device, float(config.repetition_penalty or 1))
            pace = model.base.pace
            pace = pace if way.decoder == "graph" else replace(pace, capture=None)
            room = room_for(model.network, device, batch_tokens)
            Decoder(model.forward, sampler, pace, room).run()
            return way
        sampler = Sampler(drafts, device)
        for together in [[row] for row in rows] if way.decoder == "solo" else [list(rows)]:
            generate_padded(model.network, sampler, together, config)
        return way

    def _budget(self, tokenizer: Any) -> int:
        return self.request.budget(lambda text: len(tokenizer.tokenize(text)))


def _message(model: CurrentView, item: Item, row: Draft, drafts: Drafts, hidden: list[str]) -> str:
    """The parser is for chats: it would take a plain prompt for the start of the answer."""
    if not model.item_tokenizer.is_chat(item) or drafts.met_a_stop_string(row):
        return ""
    return parsed_message(model.item_tokenizer.tokenizer, row.prompt, row.new, item.tools, hidden)


def _particular_setting(config: Any) -> str | None:
    if getattr(config, "encoder_repetition_penalty", None) not in (None, 1):
        return "encoder_repetition_penalty"
    return next((name for name in _ONE_AT_A_TIME if getattr(config, name, None)), None)


def as_list(value: Any) -> list[Any]:
    """A setting of a generation config, which may hold none, one or several."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
