"""How far a view's next-token distribution lies from the base's, exactly."""

import numpy as np
import torch
from torch import Tensor

from sway.models.hf.batching import Batch
from sway.models.hf.causal.reader import Reader
from sway.models.hf.chunks import IMPOSSIBLE, Tensors, by_chunk, log_probs_of, to_host
from sway.models.hf.output_layer import Logits
from sway.models.hf.tokens import Tokens
from sway.models.requests import Columns, NextTokenDivergence
from sway.stats.arrays import Ints

SHIFTS_KEPT = 3


class DivergenceReader(Reader[NextTokenDivergence]):
    def positions_in(self, tokens: Tokens) -> Ints:
        if self.request.positions == "all":
            return np.arange(len(tokens.ids))
        if self.request.positions is None and tokens.answer is not None:
            return np.flatnonzero(tokens.answer[1:])
        return np.arange(len(tokens.ids))[-1:]

    def reduce(self, base: Logits, view: Logits, batch: Batch) -> Columns:
        shared = min(base.shape[-1], view.shape[-1])
        within = np.minimum(np.arange(batch.counts.max()), batch.counts[:, None] - 1)
        places = torch.from_numpy(batch.starts[:, None] + within).to(base.device)
        at = by_chunk(base, lambda rows: self._at_positions(base[rows], view[rows], shared))
        peaks = places.gather(1, at["js"][places].argmax(1, keepdim=True))[:, 0]
        before, after = base[peaks][:, :shared], view[peaks][:, :shared]
        shifts = by_chunk(before, lambda rows: _shifts(before[rows], after[rows]))
        columns: Columns = {name: batch.mean_by_item(x) for name, x in to_host(at).items()}
        columns["top_token_changed"] = columns["top_token_changed"] > 0
        return columns | to_host(shifts)

    def _at_positions(self, base: Tensor, view: Tensor, shared: int) -> Tensors:
        log_p, log_q = log_probs_of(base[:, :shared]), log_probs_of(view[:, :shared])
        changed = log_p.argmax(-1) != log_q.argmax(-1)
        new_mass = log_p.new_zeros(len(log_p))
        if view.shape[-1] > shared:
            new_mass = view.float().softmax(-1)[:, shared:].sum(-1)
        if (k := self.request.top_k) is not None and k < shared:
            top = log_p.topk(k).indices
            log_p, log_q = _bucketed(log_p, top), _bucketed(log_q, top)
        js, kl = divergences(log_p, log_q)
        return {"js": js, "kl": kl, "top_token_changed": changed, "new_token_mass": new_mass}


def divergences(log_p: Tensor, log_q: Tensor) -> tuple[Tensor, Tensor]:
    """JS(p, q) and KL(p‖q) along the last axis.

    Both are written as sums of terms that are each non-negative and second-order in q − p. The
    textbook sums cancel, and in fp32 lose any divergence below about 1e-7.
    """
    p, q, d = log_p.exp(), log_q.exp(), log_q - log_p
    kl = (p * (d.clamp(max=1).expm1() - d)).where(d < 1, q - p - p * d).sum(-1)
    t = (d / 2).tanh().clamp(-1 + 1e-7, 1 - 1e-7)
    js = ((p + q) * ((1 + t) * t.log1p() + (1 - t) * (-t).log1p())).sum(-1) / 4
    return js.clamp(min=0), kl.clamp(min=0)


def _bucketed(log_probs: Tensor, top: Tensor) -> Tensor:
    rest = log_probs.scatter(-1, top, IMPOSSIBLE).logsumexp(-1, keepdim=True)
    return torch.cat([log_probs.gather(-1, top), rest], -1)


def _shifts(base: Tensor, view: Tensor) -> Tensors:
    """The tokens that gained and lost most probability, with their probabilities."""
    p, q = base.float().softmax(-1), view.float().softmax(-1)
    columns, change = {}, q - p
    for side in ("gained", "lost"):
        ids = change.topk(min(SHIFTS_KEPT, p.shape[-1]), largest=side == "gained").indices
        for name, values in {"id": ids, "base": p.gather(-1, ids), "ft": q.gather(-1, ids)}.items():
            columns[f"{side}_{name}"] = values
    return columns
