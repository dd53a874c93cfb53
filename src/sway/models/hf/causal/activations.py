"""Reading a language model's activations, and replacing them."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from sway.errors import InputError, quoted
from sway.models.hf.batching import Batch
from sway.models.hf.causal.hooks import Site, has_layer_norm, resolve, same_place
from sway.models.hf.causal.reader import CurrentView, Reader
from sway.models.hf.chunks import Tensors, by_chunk, to_host
from sway.models.hf.tokens import Tokens
from sway.models.requests import Activations, Columns, SplicedLoss
from sway.stats.arrays import Ints, objects
from sway.suite.items import Items


class _Enough(Exception):
    """Ends a forward pass once the last wanted activation has passed."""


class ActivationsReader(Reader[Activations]):
    needs_base = False

    def adapted(self, tokenizer: Any) -> Activations:
        bos, request = tokenizer.bos_token, self.request
        if (
            bos is None
            or not request.prepend_bos
            or tokenizer.bos_token_id in tokenizer("a").input_ids
        ):
            return request
        rows = []
        for item in request.items:
            name = "text" if item.text is not None else "prompt"
            start = getattr(item, name)
            plain = isinstance(start, str) and not isinstance(item.completion, list)
            rows.append(
                item.model_copy(update={name: bos + start.removeprefix(bos)} if plain else {})
            )
        return replace(request, items=Items(rows, request.items.places))

    def positions_in(self, tokens: Tokens) -> Ints:
        return np.arange(1, len(tokens.ids))

    def observe(self, model: CurrentView, batch: Batch) -> Columns:
        network, hooks, alias = model.network, self.request.hooks, self.request.alias
        columns = {"token_ids": objects(p.item.ids[p.item.positions] for p in batch.pieces)}
        if not hooks:
            return columns
        for hook, x in _read(model, batch, [resolve(network, hook) for hook in hooks]).items():
            columns[hook] = objects(np.split(x.cpu().numpy(), batch.starts[1:]))
        same = alias is None or same_place(network, hooks[0], alias)
        facts = {"same_site": same, "layer_norm": has_layer_norm(network)}
        return columns | {name: np.full(len(batch.pieces), fact) for name, fact in facts.items()}


class SpliceReader(Reader[SplicedLoss]):
    needs_base = False

    def positions_in(self, tokens: Tokens) -> Ints:
        return np.arange(1, len(tokens.ids))

    def observe(self, model: CurrentView, batch: Batch) -> Columns:
        (cells, wanted), by = _wanted_cells(model, batch), self.request.replacement

        def splice(x: Tensor) -> Tensor:
            flat, at = x.reshape(cells, -1).clone(), wanted.to(x.device)
            if not isinstance(by, str):
                flat[at] = by.to(x.device).reconstruct(flat[at].float()).to(flat)
            elif by == "zeros":
                flat.index_fill_(0, at, 0)
            return flat.reshape(x.shape)

        with resolve(model.network, self.request.hook).tapped(splice):
            logits = model.logits_by_rows(batch)
        following = np.concatenate([np.append(p.item.ids[2:], -1) for p in batch.pieces])
        following[following >= logits.shape[-1]] = -1
        targets = torch.tensor(following, device=logits.device).long()

        def losses(rows: slice) -> Tensors:
            found = logits[rows].float()
            return {"loss": cross_entropy(found, targets[rows], ignore_index=-1, reduction="none")}

        return {"loss": batch.sum_by_item(to_host(by_chunk(logits, losses))["loss"])}


def _wanted_cells(model: CurrentView, batch: Batch) -> tuple[int, Tensor]:
    """How many cells the batch has, and which are wanted. A mask would make each hook wait."""
    wanted = batch.grid().wanted
    return wanted.size, torch.tensor(np.flatnonzero(wanted), device=model.forward.device)


def _read(model: CurrentView, batch: Batch, sites: Sequence[Site]) -> dict[str, Tensor]:
    cells, wanted = _wanted_cells(model, batch)
    found: dict[str, Tensor] = {}

    def keep(name: str, x: Any) -> Any:
        if isinstance(x, Tensor) and x.shape[:-1].numel() == cells:
            found[name] = x.reshape(cells, -1)[wanted.to(x.device)].float()
        if len(found) == len(sites):
            raise _Enough
        return x

    with ExitStack() as taps, suppress(_Enough):
        for site in sites:
            taps.enter_context(site.tapped(partial(keep, site.name)))
        model.forward(batch, logits=False)
    for site in sites:
        if site.name not in found:
            raise InputError(
                f"The hook {quoted(site.name)} does not give one vector for each token. "
                "Name a block, or its MLP."
            )
    return found
