"""How often each expert is selected, and with what weight."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.models.hf.batching import Batch
from sway.models.hf.causal.reader import CurrentView, Reader
from sway.models.hf.causal.routers import Selection, selections
from sway.models.hf.tokens import Tokens
from sway.models.requests import Columns, ExpertCounts
from sway.stats.arrays import Ints


class CountsReader(Reader[ExpertCounts]):
    needs_base = reads_logits = False

    def positions_in(self, tokens: Tokens) -> Ints:
        if self.request.only_answers and tokens.answer is not None:
            return np.flatnonzero(tokens.answer)
        return np.arange(len(tokens.ids))

    def observe(self, model: CurrentView, batch: Batch) -> list[Selection]:
        return selections(model, batch)

    def reduce(self, base: Any, view: list[Selection], batch: Batch) -> Columns:
        each = len(batch.counts), 1
        gated = self.request.gates and all(selection.gates is not None for selection in view)
        return {
            **({"gates": _sums(view, batch, gated=True).astype(np.float32)} if gated else {}),
            "counts": _counts(view, batch),
            "tokens": batch.counts,
            "layers": np.tile([selection.layer for selection in view], each),
            "sizes": np.tile([selection.size for selection in view], each),
        }


class ReroutingReader(CountsReader):
    needs_base = True

    def reduce(self, base: list[Selection], view: list[Selection], batch: Batch) -> Columns:
        changed = [
            (after.experts[:, :, None] != before.experts[:, None, :]).all(-1).mean(-1)
            for before, after in zip(base, view, strict=True)
        ]
        return super().reduce(base, view, batch) | {
            "base_counts": _counts(base, batch),
            "changed": batch.mean_by_item(np.column_stack(changed)),
        }


def _counts(selections: list[Selection], batch: Batch) -> NDArray[Any]:
    """In the narrowest type that holds them, since every item and view keeps its own."""
    counts = _sums(selections, batch, gated=False)
    return counts.astype(np.min_scalar_type(counts.max()))


def _sums(selections: list[Selection], batch: Batch, *, gated: bool) -> NDArray[Any]:
    items, width = len(batch.counts), max(selection.size for selection in selections)
    offsets = np.repeat(np.arange(items) * width, batch.counts)[:, None]
    layers = []
    for selection in selections:
        gates = selection.gates.ravel() if gated and selection.gates is not None else None
        layers.append(np.bincount((offsets + selection.experts).ravel(), gates, items * width))
    return np.stack([layer.reshape(items, width) for layer in layers], axis=1)
