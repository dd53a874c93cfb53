"""The log-probability of items' own tokens: the one scoring path of the log-likelihood probes."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sway.models.hf.batching import Batch
from sway.models.hf.causal.reader import CurrentView, Reader
from sway.models.hf.chunks import Tensors, by_chunk, log_prob_at, log_probs_of, to_host
from sway.models.hf.tokens import Tokens
from sway.models.recall import recall_columns
from sway.models.requests import TEMPERATURES, Columns, LogLikelihood
from sway.stats.arrays import Ints, objects
from sway.suite.items import Items

MIN_K_SHARE = 0.2


class _Scores(NamedTuple):
    """They stay on the device until the base's pass is queued too."""

    on_device: Tensors
    tokens: Columns


class LikelihoodReader(Reader[LogLikelihood]):
    def adapted(self, tokenizer: Any) -> LogLikelihood:
        request, eos = self.request, tokenizer.eos_token
        if not (request.add_eos and eos):
            return request
        rows = [
            item.model_copy(update={"completion": item.completion.removesuffix(eos) + eos})
            if isinstance(item.completion, str) and isinstance(item.prompt, str)
            else item
            for item in request.items
        ]
        return replace(request, items=Items(rows, request.items.places))

    def positions_in(self, tokens: Tokens) -> Ints:
        scored = tokens.known & (tokens.own if tokens.answer is None else tokens.answer)
        return np.flatnonzero(scored[1:])

    def observe(self, model: CurrentView, batch: Batch) -> Any:
        ids = np.concatenate([piece.item.ids[piece.item.positions + 1] for piece in batch.pieces])
        targets = torch.from_numpy(ids).long().to(model.base.device)  # later, this would wait
        logits = model.logits_by_rows(batch)
        targets = targets.to(logits.device)
        found = by_chunk(logits, lambda rows: self._at_positions(logits[rows], targets[rows]))
        return _Scores(found, {"ids": ids, "special": np.isin(ids, special_ids(model))})

    def _at_positions(self, logits: Tensor, targets: Tensor) -> Tensors:
        own, likeliest = log_prob_at(logits, targets)
        found = {"log_prob": own, "likeliest": likeliest}
        if not (self.request.memorisation or self.request.tempered):
            return found
        log_probs = log_probs_of(logits)
        if self.request.memorisation:
            probs, finite = log_probs.exp(), log_probs.clamp(min=-1e4)
            mean = (probs * finite).sum(-1)
            spread = (probs * (finite - mean[:, None]) ** 2).sum(-1).sqrt()
            found["standardised"] = (own - mean) / spread.clamp(min=1e-6)
        if self.request.tempered:
            found["tempered"] = _tempered(log_probs, own)
        return found

    def reduce(self, base: Any, view: Any, batch: Batch) -> Columns:
        base, view = (to_host(scores.on_device) | scores.tokens for scores in (base, view))
        columns: Columns = {
            "tokens": batch.counts,
            "base": batch.sum_by_item(base["log_prob"]),
            "view": batch.sum_by_item(view["log_prob"]),
            "repaired": batch.sum_by_item(view["likeliest"] & ~base["likeliest"]),
            "broken": batch.sum_by_item(base["likeliest"] & ~view["likeliest"]),
        }
        by_token = {
            "token_ids": view["ids"],
            "base_tokens": base["log_prob"],
            "view_tokens": view["log_prob"],
            "view_likeliest": view["likeliest"],
        }
        columns |= {name: objects(np.split(x, batch.starts[1:])) for name, x in by_token.items()}
        columns["ends"] = view["special"][batch.starts + batch.counts - 1]
        columns["gain"] = (columns["view"] - columns["base"]) / batch.counts
        if self.request.tempered:
            columns["base_tempered"] = batch.sum_by_item(base["tempered"])
            columns["view_tempered"] = batch.sum_by_item(view["tempered"])
        if self.request.memorisation:
            for name, observed in (("base", base), ("view", view)):
                columns |= self._memorisation(name, observed, batch)
        return columns

    def _memorisation(self, name: str, observed: Columns, batch: Batch) -> Columns:
        def by_item(column: str) -> list[Any]:
            return np.split(observed[column], batch.starts[1:])

        lowest = [
            np.sort(scores)[: math.ceil(MIN_K_SHARE * len(scores))].mean()
            for scores in by_item("standardised")
        ]
        prompted = [piece.item.positions[0] > 0 for piece in batch.pieces]
        recalled = recall_columns(name, by_item("likeliest"), prompted)
        return {f"{name}_min_k": np.array(lowest), **recalled}


def _tempered(log_probs: Tensor, own: Tensor) -> Tensor:
    """[positions, temperatures]. The likeliest token alone keeps each sum far from underflow."""
    return torch.stack([own / t - (log_probs / t).exp_().sum(-1).log() for t in TEMPERATURES], -1)


def special_ids(model: CurrentView) -> list[int]:
    return [
        n
        for n, token in model.item_tokenizer.tokenizer.added_tokens_decoder.items()
        if token.special
    ]
