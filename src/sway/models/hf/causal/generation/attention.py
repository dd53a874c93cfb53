"""Attention functions that keep the keys and values themselves, for transformers to call.

They serve a model whose tokens meet only in plain causal attention, as a check on first use shows.
A start that all prompts share, the prefix, is run and stored once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import embedding_bag, scaled_dot_product_attention
from transformers import AttentionInterface

from sway.models.hf.causal.generation.pages import KeysAndValues, PagePool, PageTable
from sway.models.hf.kernels import lacks_flash_attention, product_in_fp32
from sway.stats.arrays import Ints

_NAME = "sway_paged"
_MOST_PADDING = 1.5
"""Prompts attend side by side if the longest has at most so many times the shortest's tokens."""

Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
"""From a layer's number, its queries, keys, values and scale, to [rows, tokens, heads, width]."""
Prefix = dict[int, KeysAndValues]
"""By layer, [heads, tokens, width]."""


@contextmanager
def attending_by(attend: Attend, network: Any) -> Iterator[None]:
    """For one forward pass."""
    config, layers = network.config.get_text_config(), count()

    def attention(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, **how: Any) -> Any:
        extras = (mask, *map(how.get, ("softcap", "s_aux", "position_bias")))
        if any(extra is not None for extra in extras):
            raise ValueError("its attention is not plain causal attention")
        scale = how.get("scaling") or q.shape[-1] ** -0.5
        return attend(next(layers), q, k, v, scale).contiguous(), None

    AttentionInterface.register(_NAME, attention)
    usual, config._attn_implementation = config._attn_implementation, _NAME
    try:
        yield
    finally:
        config._attn_implementation = usual
        AttentionInterface.register(_NAME, None)  # which would keep every key and value alive


def for_prefix(prefix: Prefix) -> Attend:
    def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        prefix[layer] = k[0].contiguous(), v[0].contiguous()
        return _causally(q, k, v, scale)

    return attend


def for_prompts(
    pool: PagePool, prefix: Prefix, cells: Sequence[Ints], shared: int, most_tokens: int
) -> Attend:
    """The prompts lie end to end in one row, longest first. Only attention sees them padded."""
    places = np.divmod(np.concatenate(cells), pool.page_tokens)
    groups = list(_padded_groups([len(own) for own in cells], shared, most_tokens))

    @cache
    def on(device: torch.device) -> list[list[Tensor]]:
        return [[torch.as_tensor(x, device=device) for x in two] for two in (places, *groups)]

    def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        (pages, places), *groups = on(q.device)
        q, k, v = (x[0].transpose(0, 1) for x in (q, k, v))
        pool.write(layer, pages, places, (k, v))
        parts = []
        for grid, real in groups:
            queries, *own = (x[grid].transpose(1, 2) for x in (q, k, v))
            if layer in prefix:
                pairs = zip(prefix[layer], own, strict=True)
                own = [torch.cat([a.expand(len(grid), -1, -1, -1), b], 2) for a, b in pairs]
            parts.append(_causally(queries, own[0], own[1], scale).flatten(0, 1)[real])
        return torch.cat(parts)[None]

    return attend


def _padded_groups(
    lengths: Sequence[int], shared: int, most_tokens: int
) -> Iterator[tuple[Ints, Ints]]:
    """Each group's tokens as [prompts, longest], and which cells of that are not padding."""
    sizes, first = np.array(lengths), 0
    starts = np.cumsum(sizes) - sizes
    while first < len(sizes):
        width = sizes[first]
        alike = np.sum(_MOST_PADDING * (shared + sizes[first:]) >= shared + width)
        own = slice(first, first + max(1, min(alike, most_tokens // (shared + width))))
        real = np.arange(width) < sizes[own, None]
        yield starts[own, None] + np.arange(width) * real, np.flatnonzero(real)
        first = own.stop


def _causally(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """The queries are the last of the tokens."""
    if lacks_flash_attention(q.device, q.dtype):
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    mask = causal_lower_right(q.shape[2], k.shape[2])
    return scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True).transpose(1, 2)


class _Step(NamedTuple):
    pages: Tensor
    places: Tensor
    hidden: Tensor
    """[pages, 1, 1, places]: 0 where the page's row has a token, and otherwise −∞."""
    owners: Tensor
    order: Tensor
    offsets: Tensor

    def by_row(self, by_page: Tensor, mode: str) -> Tensor:
        """Unlike `index_add`, this adds in a fixed order on CUDA, so that a rerun is the same."""
        found = embedding_bag(self.order, by_page.flatten(1), self.offsets, mode=mode)
        return found.view(-1, *by_page.shape[1:])


def for_step(pool: PagePool, prefix: Prefix, table: PageTable, at: Tensor, idle: Tensor) -> Attend:
    """One token a row, which follows `at` tokens of the row's own."""
    size, num_pages = pool.page_tokens, len(table.order)
    page = table.order[(table.offsets + at // size).clamp(max=num_pages - 1)]
    positions = table.positions[:, None] + torch.arange(size, device=at.device)
    hidden = torch.where(positions > at[table.owners, None], -torch.inf, 0.0)[:, None, None]
    written = page.masked_fill(idle, pool.capacity), at % size
    tensors = (*written, hidden, table.owners, table.order, table.offsets)
    on = cache(lambda device: _Step(*(x.to(device) for x in tensors)))

    def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        step = on(q.device)
        keys, values = pool.write(layer, step.pages, step.places, (k[:, :, 0], v[:, :, 0]))
        own = keys[:num_pages], values[:num_pages]
        return _attend_to_pages(q, own, step, prefix.get(layer), scale)

    return attend


def _attend_to_pages(
    q: Tensor, own: KeysAndValues, step: _Step, prefix: KeysAndValues | None, scale: float
) -> Tensor:
    """Each page is given its row's query, so no key or value is ever copied, and the softmax is
    put together row by row. Heads that share their keys are multiplied as one matrix.

    Scores are never rounded to half precision: Qwen2's lie in the thousands, and differ by a few.
    """
    rows, heads, _, width = q.shape
    q = q.reshape(rows, own[0].shape[1], -1, width)
    scores = step.hidden.add(product_in_fp32(q[step.owners], own[0].mT), alpha=scale)
    top = step.by_row(scores.amax(-1, keepdim=True), "max")
    if prefix:
        before = product_in_fp32(q.transpose(0, 1).flatten(1, 2), prefix[0].mT).mul_(scale)
        before = before.unflatten(1, (rows, -1)).transpose(0, 1)
        top = top.maximum(before.amax(-1, keepdim=True))
        before = (before - top).exp_()
    weights = scores.sub_(top[step.owners]).exp_()
    total = step.by_row(weights.sum(-1, keepdim=True), "sum")
    if prefix:
        total += before.sum(-1, keepdim=True)
    mixed = step.by_row(weights.div_(total[step.owners]).to(q.dtype) @ own[1], "sum")
    if prefix:
        mixed += torch.einsum("rhgt,htd->rhgd", before.div_(total).to(q.dtype), prefix[1])
    return mixed.view(rows, 1, heads, -1)
