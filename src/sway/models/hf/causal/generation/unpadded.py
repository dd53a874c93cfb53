"""Generation with no padding, through an attention function that keeps the keys and values itself.

A start that all prompts share is run and stored once, and a finished row leaves at once. It serves
a model whose tokens meet only in plain causal attention, as a check on first use shows.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, RepetitionPenaltyLogitsProcessor

from sway.models.hf.causal.forward import Forward
from sway.models.hf.causal.generation.sequences import Draft, Drafts

_NAME = "sway_unpadded"
_GROWTH = 32
"""Tokens by which a store grows, so that it is not copied at every step."""

KeysAndValues = tuple[Tensor, Tensor]


@dataclass
class _Band:
    """Rows of similar length. Each layer stores [rows, heads, tokens after the prefix, width]."""

    rows: list[Draft]
    stores: dict[int, KeysAndValues] = field(default_factory=dict)

    def store(self, layer: int, like: KeysAndValues, tokens: int) -> KeysAndValues:
        """With room for so many tokens."""
        if layer not in self.stores:
            k, v = (x.new_zeros(len(self.rows), x.shape[1], 0, x.shape[3]) for x in like)
        else:
            k, v = (x[: len(self.rows)] for x in self.stores[layer])
        if k.shape[2] < tokens:
            k, v = (pad(x, (0, 0, 0, tokens + _GROWTH - x.shape[2])) for x in (k, v))
        self.stores[layer] = k, v
        return k, v

    def drop_finished(self) -> None:
        """The last rows move into the gaps, so only they are copied."""
        count = sum(row.finish is None for row in self.rows)
        gaps = [at for at, row in enumerate(self.rows[:count]) if row.finish]
        movers = [at for at, row in enumerate(self.rows) if at >= count and not row.finish]
        for gap, mover in zip(gaps, movers, strict=True):
            self.rows[gap] = self.rows[mover]
        for stored in (x for both in self.stores.values() for x in both) if gaps else ():
            stored[gaps] = stored[movers]
        del self.rows[count:]


class Decoder:
    def __init__(self, forward: Forward, rows: Sequence[Draft]) -> None:
        self._forward = forward
        shared = commonprefix([row.prompt[:-1] for row in rows]) if len(rows) > 1 else []  # noqa: RUF071
        self._shared, self._skip = list(shared), len(shared)
        self._prefix: dict[int, KeysAndValues] = {}
        self._bands: list[_Band] = []
        for row in sorted(rows, key=lambda row: len(row.prompt)):
            if not self._bands or self._own(row) > 2 * self._own(self._bands[-1].rows[0]) + _GROWTH:
                self._bands.append(_Band([]))
            self._bands[-1].rows.append(row)

    @property
    def rows(self) -> list[Draft]:
        """In the order of the logits."""
        return [row for band in self._bands for row in band.rows]

    def read_prompts(self, batch_tokens: int) -> Tensor:
        """The logits after each prompt. Prompts lie end to end, so many tokens in a pass."""
        if self._shared:
            self._run(self._attend_prefix, [self._shared], [range(self._skip)], [0])
        passes: list[list[tuple[_Band, int]]] = [[]]
        size = 0
        for band, at in [(one, n) for one in self._bands for n in range(len(one.rows))]:
            if size and size + self._own(band.rows[at]) > batch_tokens:
                passes.append([])
                size = 0
            passes[-1].append((band, at))
            size += self._own(band.rows[at])
        return torch.cat([self._read(slots) for slots in passes])

    def step(self) -> Tensor:
        """The logits after the newest token of each unfinished row."""
        for band in self._bands:
            band.drop_finished()
        self._bands = [band for band in self._bands if band.rows]
        places = [[self._own(row) + len(row.new) - 1 for row in band.rows] for band in self._bands]
        masks = [
            (
                torch.arange(len(at)),
                torch.tensor(at),
                torch.arange(max(at) + 1) > torch.tensor(at)[:, None],
            )
            for at in places
        ]

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
            sizes, parts = [len(band.rows) for band in self._bands], []
            pieces = (x.split(sizes) for x in (q * scale, k, v))
            for band, (rows, at, unseen), query, key, value in zip(
                self._bands, masks, *pieces, strict=True
            ):
                length = unseen.shape[1]
                keys, values = band.store(layer, (key, value), length)
                keys[rows, :, at], values[rows, :, at] = key[:, :, 0], value[:, :, 0]
                own = keys[:, :, :length], values[:, :, :length]
                parts.append(_attend_one(query, own, unseen.to(q.device), self._prefix.get(layer)))
            return torch.cat(parts)

        rows = self.rows
        return self._run(
            attend,
            [row.new[-1:] for row in rows],
            [[self._skip + at] for band in places for at in band],
        )

    def _own(self, row: Draft) -> int:
        return len(row.prompt) - self._skip

    def _attend_prefix(self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        self._prefix[layer] = k.contiguous(), v.contiguous()
        return _attend_causally(q, k, v, scale)

    def _read(self, slots: Sequence[tuple[_Band, int]]) -> Tensor:
        prompts = [band.rows[at].prompt[self._skip :] for band, at in slots]
        sizes = [len(prompt) for prompt in prompts]

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
            parts = []
            pieces = (x.split(sizes, 2) for x in (q, k, v))
            for (band, at), query, key, value in zip(slots, *pieces, strict=True):
                keys, values = band.store(layer, (key, value), self._own(band.rows[-1]))
                keys[at, :, : key.shape[2]], values[at, :, : key.shape[2]] = key[0], value[0]
                if before := self._prefix.get(layer):
                    key, value = torch.cat([before[0], key], 2), torch.cat([before[1], value], 2)
                parts.append(_attend_causally(query, key, value, scale))
            return torch.cat(parts, 2)

        ids = [token for prompt in prompts for token in prompt]
        positions = [self._skip + at for size in sizes for at in range(size)]
        return self._run(attend, [ids], [positions], [end - 1 for end in accumulate(sizes)])

    def _run(
        self, attend: Any, ids: Any, positions: Any, wanted: list[int] | None = None
    ) -> Tensor:
        forward, layers = self._forward, iter(range(2**31))

        def attention(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, **how: Any) -> Any:
            if mask is not None or any(
                how.get(n) is not None for n in ("softcap", "s_aux", "position_bias")
            ):
                raise ValueError("this is not plain causal attention")
            scale = how.get("scaling") or q.shape[-1] ** -0.5
            return attend(next(layers), q, k, v, scale).transpose(1, 2).contiguous(), None

        inputs = {"input_ids": ids, "position_ids": positions}
        inputs |= {"logits_to_keep": wanted} if wanted and forward.selects else {}
        tensors = {name: torch.tensor(x, device=forward.device) for name, x in inputs.items()}
        with _attending_by(attention, forward.network):
            logits: Tensor = forward.network(**tensors, use_cache=False).logits.flatten(0, 1)
        return logits if forward.selects or not wanted else logits[wanted]


def generate_unpadded(forward: Forward, drafts: Drafts, config: Any, batch_tokens: int) -> None:
    decoder = Decoder(forward, drafts.rows)
    scores = decoder.read_prompts(batch_tokens)
    while True:
        rows = decoder.rows
        if (penalty := float(config.repetition_penalty or 1)) != 1:
            width = max(len(row.tokens) for row in rows)
            seen = [row.tokens[:1] * (width - len(row.tokens)) + row.tokens for row in rows]
            history = torch.tensor(seen, device=scores.device)
            scores = RepetitionPenaltyLogitsProcessor(penalty)(history, scores.float())
        drafts.extend(rows, scores)
        if not drafts.unfinished:
            return
        scores = decoder.step()


@contextmanager
def _attending_by(function: Any, network: Any) -> Iterator[None]:
    config = network.config.get_text_config()
    AttentionInterface.register(_NAME, function)
    usual, config._attn_implementation = config._attn_implementation, _NAME
    try:
        yield
    finally:
        config._attn_implementation = usual
        AttentionInterface.register(_NAME, None)  # which would keep every key and value alive


def _attend_causally(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """The queries are the last of the tokens."""
    ahead = k.shape[2] - q.shape[2]
    mask = q.new_ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(ahead) if ahead else None
    return scaled_dot_product_attention(
        q, k, v, mask, is_causal=not ahead, scale=scale, enable_gqa=True
    )


def _attend_one(
    q: Tensor, own: KeysAndValues, unseen: Tensor, prefix: KeysAndValues | None
) -> Tensor:
    """One query a row. Heads that share their keys are multiplied as one matrix, and all rows
    are multiplied with the prefix as one, so no key or value is ever copied."""
    rows, heads = q.shape[:2]
    q = q.reshape(rows, own[0].shape[1], -1, q.shape[-1])
    scores = (q @ own[0].mT).masked_fill_(unseen[:, None, None], -torch.inf)
    if prefix is not None:
        scores = torch.cat([scores, torch.einsum("rhgd,htd->rhgt", q, prefix[0][0])], -1)
    weights, length = scores.softmax(-1, dtype=torch.float32).to(q.dtype), unseen.shape[1]
    mixed = weights[..., :length] @ own[1]
    if prefix is not None:
        mixed += torch.einsum("rhgt,htd->rhgd", weights[..., length:], prefix[1][0])
    return mixed.reshape(rows, heads, 1, -1)
